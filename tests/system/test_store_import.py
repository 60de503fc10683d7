"""`ntcctl label import`, through the daemon. tests/unit/ctl/test_label_import.c has the formats in detail."""
import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone
from pathlib import Path

import pytest

from daemons import Daemon
from flow_generator import get_client_endpoint, get_start_time, write_flows
from network import create_veth_namespace
from packets import SERVER, make_connection
from programs import query_database, run_program

ZEEK_FIELDS = ["ts", "id.orig_h", "id.orig_p", "id.resp_h", "id.resp_p", "proto", "service"]


def make_zeek_rows(count):
    return ([get_start_time(index), *get_client_endpoint(index), *SERVER, "tcp", "ssh"] for index in range(count))


def make_zeek_tsv(count):
    return "".join("\t".join(map(str, row)) + "\n" for row in [["#fields", *ZEEK_FIELDS], *make_zeek_rows(count)])


def make_zeek_json(count):
    return "".join(json.dumps(dict(zip(ZEEK_FIELDS, row))) + "\n" for row in make_zeek_rows(count))


def make_eve_json(count):
    def make_event(start, src_ip, src_port, dest_ip, dest_port, *_):
        time = datetime.fromtimestamp(start, timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%f%z")
        return {"event_type": "flow", "src_ip": src_ip, "src_port": src_port, "dest_ip": dest_ip,
                "dest_port": dest_port, "proto": "TCP", "app_proto": "ssh", "flow": {"start": time, "end": time}}
    return "".join(json.dumps(make_event(*row)) + "\n" for row in make_zeek_rows(count))


def count_labels(db):
    return query_database(db, "SELECT label, count(*) AS flows FROM flow_labels GROUP BY label")


@pytest.mark.parametrize("make_log", [make_zeek_tsv, make_zeek_json, make_eve_json])
def test_import_is_idempotent_and_truncated_log_imports_nothing(make_log):
    run_program("ntcd", "-r", write_flows("a.pcap", 2000), "--state-dir", "state")
    compressed = gzip.compress(make_log(2005).encode())
    Path("truncated.gz").write_bytes(compressed[:-100])
    Path("complete.gz").write_bytes(compressed)
    with Daemon() as ntcd:
        assert "truncated.gz" in ntcd.ctl("label", "import", "truncated.gz", status=1).stderr
        assert count_labels(ntcd.db) == []
        first = ntcd.ctl_json("label", "import", "complete.gz")
        assert (first["matched"], first["unmatched"], first["refused"], first["changed"]) == (2000, 5, 0, True)
        assert not ntcd.ctl_json("label", "import", "-", input=make_log(2005))["changed"]
        assert count_labels(ntcd.db) == [{"label": "INTERACTIVE", "flows": 2000}]


@pytest.mark.parametrize("make_log", [make_zeek_json, make_eve_json])
def test_json_array_log_is_rejected(make_log):
    Path("array.json").write_text(json.dumps([json.loads(line) for line in make_log(3).splitlines()], indent=2))
    with Daemon() as ntcd:
        assert "JSON array" in ntcd.ctl("label", "import", "array.json", status=1).stderr


def test_spreadsheet_day_number_is_rejected_as_timestamp():
    rows = "first_seen,proto,src_ip,src_port,dst_ip,dst_port,label\n46391.97,tcp,10.0.0.1,5000,10.0.0.2,80,WWW\n"
    with Daemon() as ntcd:
        assert "day number" in ntcd.ctl("label", "import", "-", input=rows, status=1).stderr


@pytest.mark.long
def test_a_million_rows_do_not_stall_capture():
    run_program("ntcd", "-r", write_flows("a.pcap", 1_000_000), "--state-dir", "state")
    Path("conn.log").write_text(make_zeek_tsv(1_000_000))
    with create_veth_namespace() as netns, Daemon("-i", "tap0", namespace=netns) as ntcd, ThreadPoolExecutor() as pool:
        import_future = pool.submit(ntcd.ctl_json, "label", "import", "conn.log")
        flow_count = 0
        while not import_future.done():
            for _ in range(100):
                netns.send(make_connection(client=get_client_endpoint(flow_count)))
                flow_count += 1
            ntcd.wait_for_packets(10 * flow_count)
        assert import_future.result()["matched"] == 1_000_000
        assert not any(ntcd.get_status()["dropped"].values())
    assert query_database(ntcd.db, "SELECT count(*) AS n FROM flows WHERE source = 'tap0'") == [{"n": flow_count}]
