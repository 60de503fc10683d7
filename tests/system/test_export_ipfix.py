"""IPFIX export, read back by the decoder in ipfix.py."""
import os
import time
from collections import Counter

import pytest

from daemons import Daemon
from export_traffic import LONGEST_NAME, make_mixed_traffic, sum_counters
from flow_generator import write_flows
from ipfix import Collector
from network import create_veth_namespace
from packets import ICMP, ICMPV6, ConnectionBuilder, Endpoint, make_connection, write_pcap
from programs import query_database, run_program, wait_until

END_REASONS = {"idle": 1, "active": 2, "fin": 3, "rst": 3, "eof": 4, "shutdown": 4, "evicted": 5}
ICMP_TYPE_CODES = {(8, 0): (0x0800, 0), (128, 129): (0x8000, 0x8100), (3, 1): (0x0301, None)}
SHORT_TIMEOUTS = {"flow.linger": "100ms", "flow.idle_timeout": "1s", "detect.attacks": "no"}


def export_capture(url, *settings, capture=None, db="flows.db", status=0):
    capture = capture or write_pcap("mixed.pcap", make_mixed_traffic())
    options = [word for setting in (f"export.ipfix={url}", *settings) for word in ("-o", setting)]
    return run_program("ntcd", "-r", capture, "--db", db, "-o", "detect.attacks=no", *options, status=status)


def get_expected_record(row, source, destination):
    record = {"id": row["id"], "proto": row["proto"], "vlan": row["vlan"] or 0,
              "source": row[f"{source}_ip"], "destination": row[f"{destination}_ip"],
              "packets": row[f"{source}_packets"], "bytes": row[f"{source}_bytes"],
              "start_ms": round(row["first_seen"] * 1000), "end_ms": round(row["last_seen"] * 1000),
              "end_reason": END_REASONS[row["end_reason"]], "names": (row["application"] or row["label"], row["label"]),
              **{key: row[key] for key in ("application", "label", "service", "server_name")}}
    if row["proto"] in (ICMP, ICMPV6):
        type_code = ICMP_TYPE_CODES[row["client_port"], row["server_port"]][source == "server"]
        return {**record, "icmp_v4" if row["proto"] == ICMP else "icmp_v6": type_code}
    return {**record, "source_port": row[f"{source}_port"], "destination_port": row[f"{destination}_port"]}


def get_expected_records(rows):
    return [get_expected_record(row, source, destination) for row in sorted(rows, key=lambda row: row["id"])
            for source, destination in (("client", "server"), ("server", "client")) if row[f"{source}_packets"]]


def remove_keys(records, *keys):
    return [{key: value for key, value in record.items() if key not in keys} for record in records]


def make_connections(first_index, count):
    return [packet for index in range(first_index, first_index + count)
            for packet in make_connection(client=Endpoint(f"10.0.{index >> 8}.{index & 255}", 40000))]


@pytest.fixture(name="namespace")
def fixture_namespace():
    with create_veth_namespace() as namespace:
        yield namespace


def create_daemon(namespace, url, settings=None):
    return Daemon("-i", "tap0", namespace=namespace,
                  settings={"export.ipfix": url, **SHORT_TIMEOUTS, **(settings or {})})


@pytest.mark.parametrize("transport, settings, message_size", [
    ("udp", [], 1400), ("tcp", [], 1400), ("udp", ["export.ipfix_fixed_strings=yes"], 1400),
    ("udp", ["export.ipfix_message_size=1200"], 1200), ("tcp", ["export.ipfix_message_size=65000"], 65000)])
def test_each_direction_of_each_row_is_one_record(transport, settings, message_size):
    with Collector(transport) as collector:
        export_capture(collector.url, *settings)
    rows = query_database("flows.db")
    assert {"active", "fin", "rst", "idle"} <= {row["end_reason"] for row in rows}
    assert LONGEST_NAME in {row["server_name"] for row in rows}
    assert remove_keys(collector.decode_records(), "application_id") == get_expected_records(rows)
    assert max(len(message.data) for message in collector.get_messages()) <= message_size


def test_each_layout_has_its_own_template_id():
    templates = {}
    for index, settings in enumerate([(), ("export.ipfix_biflow=yes",), ("export.ipfix_strings=no",),
                                      ("export.ipfix_fixed_strings=yes",)]):
        with Collector() as collector:
            export_capture(collector.url, *settings, db=f"{index}.db")
        for template_id, fields in collector.decode_sessions()[0].templates.items():
            assert templates.setdefault(template_id, fields) == fields
    assert len(templates) == 17


def test_biflow_record_has_the_client_as_source():
    with Collector() as collector:
        export_capture(collector.url, "export.ipfix_biflow=yes")
    assert remove_keys(collector.decode_records(), "application_id") == [
        {**get_expected_record(row, "client", "server"), "biflow_direction": 1,
         "reverse_packets": row["server_packets"], "reverse_bytes": row["server_bytes"]}
        for row in query_database("flows.db", "SELECT * FROM flows ORDER BY id")]


def test_options_records_name_the_class_without_strings():
    with Collector() as collector:
        export_capture(collector.url, "export.ipfix_strings=no")
    expected = remove_keys(get_expected_records(query_database("flows.db")),
                           "application", "label", "service", "server_name")
    assert remove_keys(collector.decode_records(), "application_id") == expected


def test_longest_class_name_fits_the_smallest_message():
    class_name = "é" * 127 + "X"
    write_pcap("first.pcap", make_connection(start=10**9))
    run_program("ntcd", "-r", "first.pcap")
    run_program("ntcctl", "--db", "flows.db", "label", "add", class_name, "--domain", LONGEST_NAME)
    with Collector() as collector:
        export_capture(collector.url, "export.ipfix_message_size=1200")
    records = [record for record in collector.decode_records() if record["server_name"] == LONGEST_NAME]
    assert {(record["label"], record["names"][1]) for record in records} == {(class_name, "é" * 31)}


def test_default_domain_depends_on_the_database_and_ids_do_not():
    sessions = []
    for db, settings in ("a.db", ()), ("b.db", ()), ("c.db", ("export.ipfix_domain=4294967295",)):
        with Collector() as collector:
            export_capture(collector.url, *settings, db=db)
        sessions += collector.decode_sessions()
    assert sessions[0].domains != sessions[1].domains and sessions[2].domains == {4294967295}
    assert sessions[0].applications == sessions[1].applications


def test_udp_export_of_a_file_is_paced_and_complete():
    capture = write_flows("many.pcap", 5000)
    with Collector() as collector:
        start_time = time.monotonic()
        export_capture(collector.url, "export.ipfix_rate=400", "export.queue_size=256KiB", capture=capture)
        duration = time.monotonic() - start_time
    assert duration > 0.95 * len(collector.get_messages()) / 400 > 1
    assert sum_counters(collector.decode_records()) == sum_counters(query_database("flows.db"))


@pytest.mark.parametrize("transport, status", [("udp", 0), ("tcp", 1)])
def test_file_is_stored_without_a_collector(namespace, transport, status):
    capture = write_flows("many.pcap", 5000)
    with namespace.enter():
        completed = export_capture(f"{transport}://127.0.0.1:4739", "export.queue_size=256KiB", capture=capture,
                                   status=status)
    assert "5,000 flows not exported" in completed.stderr and "Connection refused" in completed.stderr
    assert len(query_database("flows.db")) == 5000


@pytest.mark.parametrize("url", ["127.0.0.1:4739", "http://127.0.0.1:1", "udp://:4739", "udp://127.0.0.1:0",
                                 "tcp://127.0.0.1:65536", "udp://::1:4739", "udp://127.0.0.1:1/path",
                                 "udp://127.0.0.1:1 udp://127.0.0.1:2"])
def test_invalid_collector_is_rejected(url):
    completed = run_program("ntcd", "-c", os.devnull, "--check", "-o", f"export.ipfix={url}", status=2)
    assert "export.ipfix" in completed.stderr and "udp://HOST:PORT" in completed.stderr


def test_collector_may_have_an_ipv6_address():
    try:
        collector = Collector(host="::1")
    except OSError:
        pytest.skip("loopback has no IPv6 address")
    with collector:
        export_capture(collector.url)
    assert sum_counters(collector.decode_records()) == sum_counters(query_database("flows.db"))


@pytest.mark.threads
def test_live_rows_are_exported_once_and_at_shutdown(namespace):
    with Collector(namespace=namespace) as collector:
        with create_daemon(namespace, collector.url, {"capture.threads": 2, "flow.idle_timeout": "1h"}) as ntcd:
            namespace.send(ConnectionBuilder().open().exchange().packets)
            ntcd.wait_for_rows(1, "end_reason IS NULL")
            namespace.send(make_connections(0, 50))
            wait_until(lambda: len(collector.decode_records()) == 100)
            wait_until(lambda: ntcd.get_status()["counters"]["exported_ipfix_flows"] == 50)
    rows = ntcd.query()
    assert Counter(row["end_reason"] for row in rows) == {"fin": 50, "shutdown": 1}
    assert len(collector.decode_records()) == 102 and sum_counters(collector.decode_records()) == sum_counters(rows)


def test_templates_are_repeated_on_an_idle_link(namespace):
    with Collector(namespace=namespace) as collector:
        with create_daemon(namespace, collector.url, {"export.ipfix_template_interval": "1s"}):
            wait_until(lambda: len(collector.get_messages()) >= 3, timeout=10)
    assert len(collector.decode_sessions()[0].template_times) >= 3


@pytest.mark.threads
@pytest.mark.parametrize("transport", ["udp", "tcp"])
def test_restarted_collector_receives_templates_and_queued_rows(namespace, transport):
    with create_daemon(namespace, f"{transport}://127.0.0.1", {"export.ipfix_template_interval": "1s"}) as ntcd:
        with Collector(transport, 4739, namespace) as first:
            namespace.send(make_connections(0, 10))
            wait_until(lambda: len(first.decode_records()) == 20)
        wait_until(lambda: "refused" in (ntcd.get_status()["export_ipfix_problem"] or ""))
        assert "flows are not being exported" in ntcd.ctl("doctor", status=1).stdout
        namespace.send(make_connections(10, 10))
        ntcd.wait_for_rows(20, "end_reason IS NOT NULL")
        with Collector(transport, 4739, namespace) as second:
            wait_until(lambda: len(second.decode_records()) == 20)
            wait_until(lambda: ntcd.get_status()["export_ipfix_problem"] is None)
            assert ntcd.get_status()["dropped"]["export_ipfix"] == 0
    assert sum_counters(first.decode_records() + second.decode_records()) == sum_counters(ntcd.query())


@pytest.mark.threads
def test_stalled_collector_causes_only_counted_export_drops(namespace):
    with namespace.enter(), open("/proc/sys/net/ipv4/tcp_wmem", "w") as send_buffer_sizes:
        send_buffer_sizes.write("4096 16384 16384")
    with Collector("tcp", namespace=namespace) as collector:
        collector.is_reading.clear()
        with create_daemon(namespace, collector.url, {"export.queue_size": "256KiB"}) as ntcd:
            for first_index in range(0, 4000, 500):
                namespace.send(make_connections(first_index, 500))
                ntcd.wait_for_rows(first_index + 500, "end_reason IS NOT NULL")
            dropped = ntcd.get_status()["dropped"]
            assert dropped["export_ipfix"] > 0 and dropped["kernel"] == dropped["store_queue"] == 0
            assert f'ntcd_dropped_total{{cause="export_ipfix"}} {dropped["export_ipfix"]}' in ntcd.ctl("metrics").stdout
            collector.is_reading.set()
            wait_until(lambda: ntcd.get_status()["counters"]["exported_ipfix_flows"] + dropped["export_ipfix"] == 4000)
    assert len(collector.decode_records()) == 2 * (4000 - dropped["export_ipfix"])


def test_daemon_stops_without_a_collector(namespace):
    with create_daemon(namespace, "tcp://127.0.0.1") as ntcd:
        namespace.send(make_connections(0, 3))
        ntcd.wait_for_packets(30)
        ntcd.stop()
        assert "3 flows not exported" in ntcd.read_log() and len(ntcd.query()) == 3
