"""Traffic totals: true in time, bounded, kept after their flows, and the commands that show them."""
import json
import random
import re
import shutil
import sqlite3
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from ctl_support import create_database, make_named_flow, parse_json_lines, run_ntcctl
from daemons import Daemon
from network import create_veth_namespace
from packets import MS, S, SYN, T0, ConnectionBuilder, Endpoint, merge_packets
from programs import SOURCE, query_database, run_program, wait_until

DB = "flows.db"
HOUR = T0 // (3600 * S) * 3600  # In seconds.
ETHERNET_HEADER_SIZE = 14
GROUP_COLUMNS = {"class": "label", "application": "application", "service": "service", "client": "client_ip",
                 "server": "server_ip", "direction": "direction"}


def make_steady_flow(start_s, duration_s, client=Endpoint("10.0.0.5", 50000), server=Endpoint("192.0.2.9", 9000)):
    """Returns one datagram of 1,000 IP bytes for each second."""
    builder = ConnectionBuilder(client, server, start_s * S, S)
    for _ in range(duration_s):
        builder.udp("C", 972)
    return builder.packets


def make_random_flows(rng, start_s, port):
    """Returns flows with bursts and pauses, on server ports from `port` up. Some packets are out of order."""
    flows = []
    for index in range(25):
        client = Endpoint(rng.choice(["10.0.0.1", "10.0.0.2", "203.0.113.7"]), 50000 + index)
        builder = ConnectionBuilder(client, Endpoint(rng.choice(["10.9.0.1", "192.0.2.1"]), port + index % 2),
                                    (start_s + rng.randrange(3000)) * S)
        offset = 0
        for _ in range(rng.randrange(1, 80)):
            offset += rng.choice([MS, S, 15 * S, 50 * S]) + rng.randrange(1000) * 1000
            builder.udp(rng.choice("CS"), rng.randrange(1200), at=offset)
        flows.append(builder.packets)
    return [packet._replace(time=packet.time - 5 * S) if rng.random() < 0.1 else packet
            for packet in merge_packets(*flows)]


def count_minutes(packets):
    counts = Counter()
    for packet in packets:
        counts[packet.time // (60 * S) * 60, "packets"] += 1
        counts[packet.time // (60 * S) * 60, "bytes"] += len(packet.data) - ETHERNET_HEADER_SIZE
    return counts


def query_minutes(db=DB):
    rows = query_database(db, "SELECT time, sum(packets) AS packets, sum(bytes) AS bytes FROM traffic GROUP BY time")
    return Counter({(row["time"], column): row[column] for row in rows for column in ("packets", "bytes")})


def query_traffic(group, *options, db=DB):
    rows = parse_json_lines(run_ntcctl("traffic", "--by", group, "--json", *options, db=db))
    return {row[group]: row for row in rows}


def sum_traffic(group, column, *options):
    return sum(row[column] for row in query_traffic(group, *options).values())


def query_all_groups():
    return {group: {key: (row["flows"], row["packets"], row["bytes"]) for key, row in query_traffic(group).items()}
            for group in GROUP_COLUMNS}


def assert_totals_match_flows():
    assert query_all_groups() == {
        group: {row["key"]: (row["f"], row["p"], row["b"]) for row in query_database(
            DB, f"SELECT {column} AS key, count(*) AS f, sum(packets) AS p, sum(bytes) AS b FROM flows GROUP BY 1")}
        for group, column in GROUP_COLUMNS.items()}


def get_counters(text):
    return {name: float(value) for name, value in re.findall(r"^(ntcd_\w+_traffic_\w+_total\S+) (\S+)$", text, re.M)}


@pytest.mark.parametrize("seed", range(3))
def test_minutes_equal_packet_counts_across_restarts_relabelling_and_retention(seed):
    rng = random.Random(seed)
    first, second = make_random_flows(rng, HOUR - 1800, 7000), make_random_flows(rng, HOUR + 20000, 8000)
    create_database(first, "-o", f"flow.active_timeout={rng.choice([90, 300, 9000])}")
    create_database(second, name="second.pcap")
    expected = count_minutes(first + second)
    assert query_minutes() == expected
    assert_totals_match_flows()
    for _ in range(4):
        since = HOUR + rng.randrange(-40, 40) * 60
        until = since + rng.randrange(1, 400) * 60
        assert sum_traffic(rng.choice(list(GROUP_COLUMNS)), "bytes", "--since", since, "--until", until) == sum(
            count for (minute, column), count in expected.items() if column == "bytes" and since <= minute < until)

    run_ntcctl("label", "add", "OURS", "--port", "7000,8001")
    assert "OURS" in query_traffic("class") and query_minutes() == expected
    assert_totals_match_flows()
    run_ntcctl("label", "remove", "OURS")
    assert "OURS" not in query_traffic("class")
    totals = query_all_groups()
    with Daemon(state=".") as ntcd:
        ntcd.ctl("prune", "--before", str(HOUR + 15000))
        assert query_minutes() == count_minutes(second) and query_all_groups() == totals
        ntcd.ctl("prune", "--totals")
        assert_totals_match_flows()


def test_period_within_a_long_flow():
    create_database(make_steady_flow(HOUR - 120, 720))
    assert set(query_minutes().values()) == {60, 60000}
    period = ("--since", HOUR, "--until", HOUR + 120)
    assert json.loads(run_ntcctl("report", "--json", *period).stdout)["bytes"] == 120000
    assert "120 kB" in run_ntcctl("report", *period).stdout
    [connection] = json.loads(run_ntcctl("top", "--json").stdout)["flows"]
    assert connection["bytes"] == 720000


def test_views_and_commands_include_rows_that_are_not_aggregated_yet():
    packets = make_steady_flow(HOUR - 90, 200)
    create_database(packets)
    with closing(sqlite3.connect(DB)) as connection:
        connection.executescript("DELETE FROM label_sum; DELETE FROM client_sum; DELETE FROM period_total;"
                                 "UPDATE flow_row SET end_reason = NULL; PRAGMA trusted_schema = OFF")
        assert connection.execute("SELECT sum(bytes) FROM talkers GROUP BY time").fetchall() == [(90000,), (110000,)]
    assert query_minutes() == count_minutes(packets)
    assert sum_traffic("server", "bytes", "--since", HOUR) == 110000
    with Daemon(state="."):  # It ends the open row.
        pass
    assert query_minutes() == count_minutes(packets)
    assert_totals_match_flows()


def test_directions_and_sides():
    pairs = [("10.0.0.1", "192.0.2.1"), ("192.0.2.2", "172.31.0.1"),
             ("fd00::1", "fe80::2"), ("192.0.2.3", "172.32.0.1")]
    packets = merge_packets(*(ConnectionBuilder(Endpoint(client, 50000), Endpoint(server, 53)).udp("C", 72)
                              .udp("S", 972).packets for client, server in pairs))
    create_database(packets)
    sql = "SELECT client_ip, direction FROM flows"
    expected = dict(zip((client for client, _ in pairs), ["outbound", "inbound", "internal", "external"]))
    assert {row["client_ip"]: row["direction"] for row in query_database(DB, sql)} == expected
    sides = {key: (row["sent_bytes"], row["received_bytes"])
             for group in ("direction", "host") for key, row in query_traffic(group).items()}
    assert sides == {"outbound": (100, 1000), "inbound": (1000, 100), "internal": (120, 1020), "external": (100, 1000),
                     "10.0.0.1": (100, 1000), "172.31.0.1": (1000, 100), "fd00::1": (120, 1020), "fe80::2": (1020, 120)}
    with closing(sqlite3.connect(DB)) as connection:  # The rows of version 1 have neither column.
        connection.executescript("UPDATE flow_row SET model_label = NULL, direction = NULL")
    assert {row["client_ip"]: row["direction"] for row in query_database(DB, sql)} == expected

    create_database(packets, "-o", "network.local=192.0.2.0/30, fd00::/8", db="site.db")
    assert {key: row["flows"] for key, row in query_traffic("direction", db="site.db").items()} == {
        "inbound": 1, "outbound": 3}
    assert "network.local" in run_program("ntcd", "-r", "traffic.pcap", "-o", "network.local=lan", status=2).stderr


def test_compare_shows_new_changed_and_vanished_keys():
    def make_day(start_s, durations):
        return merge_packets(*(make_steady_flow(start_s, duration, Endpoint(f"10.0.0.{host}", 50000))
                               for host, duration in durations.items()))
    create_database(make_day(HOUR - 86400, {1: 100, 2: 30}) + make_day(HOUR, {1: 90, 3: 50}))
    rows = query_traffic("client", "--compare", "1d", "--since", HOUR - 600, "--until", HOUR + 600)
    assert [(key, row["bytes"], row["previous_bytes"], row["change_bytes"]) for key, row in rows.items()] == [
        ("10.0.0.3", 50000, 0, 50000), ("10.0.0.2", 0, 30000, -30000), ("10.0.0.1", 90000, 100000, -10000)]
    assert query_traffic("client", "--compare", "1d") == rows
    assert "whole minutes" in run_ntcctl("traffic", "--compare", "90s", status=2).stderr
    assert "service" in run_ntcctl("traffic", "--by", "colour", status=2).stderr


def test_scan_takes_bounded_space_and_keeps_the_large_keys():
    scan = [ConnectionBuilder(Endpoint(f"10.1.0.{index % 200}", 50000),
                              Endpoint(f"100.64.{index // 250}.{index % 250}", 22),
                              HOUR * S + index * MS).tcp("C", SYN).packets[0] for index in range(5000)]
    create_database(merge_packets(scan, make_steady_flow(HOUR, 30)))
    assert_totals_match_flows()
    with Daemon(state=".") as ntcd:
        ntcd.ctl("prune", "--before", "now")
    servers = query_traffic("server")
    assert len(servers) <= 626 and servers["192.0.2.9"]["bytes"] == 30000 and servers["(other)"]["flows"] > 4000
    assert sum_traffic("server", "bytes") == sum_traffic("class", "bytes") == 30000 + 5000 * 40

    with Daemon(state=".", settings={"store.max_size": "100 kB"}):
        wait_until(lambda: len(query_traffic("server")) == 11)
    assert sum_traffic("server", "bytes") == 30000 + 5000 * 40


def test_services_outlive_flows_until_summary_age_and_domains_do_not():
    create_database(merge_packets(make_named_flow("www.netflix.com"), make_named_flow("a.b.example.org", 1)))
    assert set(query_traffic("domain")) == {"netflix.com", "example.org"}
    top = json.loads(run_ntcctl("top", "--json").stdout)
    assert {row["service"] for row in top["services"]} == {"Netflix", "example.org"}
    assert {row["server_name"] for row in top["flows"]} == {"www.netflix.com", "a.b.example.org"}
    page = run_ntcctl("report").stdout
    assert all(text in page for text in ("Top services", "Netflix", "Top domains", "netflix.com"))
    services, counters = query_traffic("service"), get_counters(run_ntcctl("metrics").stdout)
    assert counters['ntcd_service_traffic_bytes_total{service="Netflix"}'] == services["Netflix"]["bytes"]

    with Daemon(state=".", settings={"store.max_age": "1s"}):
        wait_until(lambda: not query_database(DB))
    assert query_traffic("service") == services and not query_traffic("domain")
    assert set(query_traffic("application", "--class", "multimedia")) == {"HTTP"}
    assert get_counters(run_ntcctl("metrics").stdout) == counters
    assert "only stored flows" in run_ntcctl("traffic", "--port", "80").stderr
    assert "Netflix" in run_ntcctl("report").stdout

    with Daemon(state=".", settings={"store.summary_age": "1s"}):
        wait_until(lambda: not query_traffic("service"))
    assert not query_database(DB, "SELECT * FROM hourly_traffic") and "Netflix" not in run_ntcctl("metrics").stdout


def test_days_agree_with_hours_after_relabelling():
    create_database([ConnectionBuilder(Endpoint(f"10.0.{index % 3}.{index % 100}", 50000), Endpoint("192.0.2.1", 53),
                                       (HOUR + index * 70) * S).udp("C", index % 500).packets[0]
                     for index in range(5000)])
    assert query_database(DB, "SELECT 1 FROM period_total WHERE length = 86400 LIMIT 1")
    run_ntcctl("label", "add", "OURS", "--host", "10.0.1.0/24")
    assert_totals_match_flows()
    since, until = HOUR + 1260, HOUR + 3 * 86400 + 7380
    assert [{"bytes": sum_traffic("host", "bytes", "--since", since, "--until", until)}] == query_database(
        DB, "SELECT sum(bytes) AS bytes FROM flows WHERE last_seen >= ? AND last_seen < ?", (since, until))


def test_version_1_totals_survive_migration_and_pruning():
    shutil.copy(SOURCE / "tests/fixtures/version-1/flows.db", DB)
    minutes, clients = query_minutes(), query_traffic("client")
    assert clients
    with Daemon(state=".") as ntcd:
        wait_until(lambda: ntcd.query("SELECT 1 FROM hourly_traffic"))
        assert query_minutes() == minutes
        ntcd.ctl("prune", "--before", "now")
    assert query_traffic("client") == clients


def test_counters_follow_an_open_flow():
    def get_counted_bytes():
        return sum(value for name, value in get_counters(ntcd.ctl("metrics").stdout).items()
                   if name.startswith("ntcd_class_traffic_bytes"))
    packets = make_steady_flow(int(time.time()), 30)
    with create_veth_namespace() as netns, Daemon("-i", "tap0", namespace=netns) as ntcd:
        for end in (10, 20, 30):
            netns.send(packets[end - 10:end])
            wait_until(lambda expected=end * 1000: get_counted_bytes() == expected)
        assert sum(row["bytes"] for row in query_traffic("server", "--since", "10m", db=ntcd.db).values()) == 30000
    assert sum(value for name, value in get_counters(run_ntcctl("metrics", db=ntcd.db).stdout).items()
               if "bytes" in name) == 30000


def test_model_show_reads_a_file():
    shutil.copy(SOURCE / "etc/bundled.model", "site")
    assert json.loads(run_program("ntcctl", "model", "show", "./site", "--json").stdout)["classes"]
    Path("text.model").write_text("not a model")
    assert "text.model" in run_program("ntcctl", "model", "show", "text.model", status=1).stderr
