"""The detector of scans, floods and password guessing, through the real programs."""
import json
import random
import re
from pathlib import Path

import attack_traffic as traffic
import pytest
from attack_traffic import ATTACKER, ATTACKER6, VICTIM, VICTIM6, make_background
from daemons import Daemon
from metering import meter_capture
from network import create_veth_namespace
from packets import MS, T0, S, merge_packets
from programs import SOURCE, query_database, run_program, wait_until

DB = "flows0.db"


def detect_events(*captures, settings=()):
    result = meter_capture(merge_packets(*captures), *settings)
    events = query_database(DB, "SELECT * FROM events ORDER BY id")
    assert result.stderr.count("event ") == len(events)
    attack_rows = [row for row in result.rows if row["label"] == "ATTACK"]
    assert all(row["label_source"] == "detector" for row in attack_rows)
    assert sum(event["flows"] for event in events) == len(attack_rows)
    totals = query_database(DB, "SELECT total(flows) AS flows FROM traffic WHERE label = 'ATTACK'")
    assert totals == [{"flows": len(attack_rows)}]
    return events, result.rows


def assert_labelled(rows, is_attack):
    """Asserts that at least 95% of the rows for which is_attack(row) is true are ATTACK, and no others."""
    labels = [row["label"] for row in rows if is_attack(row)]
    assert labels and labels.count("ATTACK") >= 0.95 * len(labels)
    assert not [row for row in rows if row["label"] == "ATTACK" and not is_attack(row)]


def has_address(row, *addresses):
    return row["client_ip"] in addresses or row["server_ip"] in addresses


def get_identity(event):
    return event["kind"], event["client_ip"], event["server_ip"], event["server_port"]


@pytest.mark.parametrize("is_v6", [False, True])
@pytest.mark.parametrize("method, is_vertical", [(method, is_vertical) for is_vertical in (True, False)
                                                 for method in ("syn", "connect", "fin", "null", "xmas", "udp")]
                         + [("icmp", False)])
def test_scan_is_one_event_within_30_probes(method, is_vertical, is_v6):
    failure = "filtered" if method == "udp" else "closed"
    events, rows = detect_events(make_background(),
                                 traffic.make_scan(method, is_vertical, 30, is_v6=is_v6, failure=failure))
    port = None if is_vertical or method == "icmp" else 161 if method == "udp" else 445
    victim = (VICTIM6 if is_v6 else VICTIM) if is_vertical else None
    assert list(map(get_identity, events)) == [("scan", ATTACKER6 if is_v6 else ATTACKER, victim, port)]
    assert_labelled(rows, lambda row: has_address(row, ATTACKER, ATTACKER6))


@pytest.mark.parametrize("failure", ["closed", "filtered"])
@pytest.mark.parametrize("is_vertical", [True, False])
@pytest.mark.parametrize("count, interval", [(60, 10 * S), (3000, MS)])
def test_slow_and_fast_scans_leave_the_scanners_other_flows_alone(count, interval, is_vertical, failure):
    events, rows = detect_events(make_background(count * interval, client=ATTACKER),
                                 traffic.make_scan("syn", is_vertical, count, interval, failure=failure))
    assert [event["kind"] for event in events] == ["scan"]
    assert events[0]["last_seen"] - events[0]["first_seen"] == pytest.approx(count * interval / S, rel=0.05)
    assert_labelled(rows, lambda row: row["client_payload"] == 0)


def test_scan_of_many_hosts_and_ports_is_one_event():
    probes = [packet for host in range(40) for port in range(1, 41)
              for packet in traffic.make_probe("syn", ATTACKER, f"10.1.2.{host}", port, T0 + (host * 40 + port) * MS,
                                               "closed")]
    events, rows = detect_events(make_background(), probes)
    assert list(map(get_identity, events)) == [("scan", ATTACKER, None, None)]
    assert_labelled(rows, lambda row: has_address(row, ATTACKER))


def test_scan_of_few_hosts_and_ports_is_one_event():
    ports = [21, 22, 80, 443, 445, 3389]
    probes = [packet for i in range(30)
              for packet in traffic.make_probe("syn", ATTACKER, f"10.1.2.{1 + i // 6}", ports[i % 6], T0 + i * MS,
                                               "closed")]
    events, rows = detect_events(make_background(), probes)
    assert list(map(get_identity, events)) == [("scan", ATTACKER, None, None)]
    assert_labelled(rows, lambda row: has_address(row, ATTACKER))


@pytest.mark.parametrize("port", [23, 443, 8080])
def test_scan_of_unrelated_networks_is_one_event(port):
    rng = random.Random(9)
    servers = [traffic.make_public_address(rng) for _ in range(30)]
    events, rows = detect_events(make_background(), traffic.make_unanswered_syns(ATTACKER, servers, port))
    assert list(map(get_identity, events)) == [("scan", ATTACKER, None, port)]
    assert_labelled(rows, lambda row: has_address(row, ATTACKER))


@pytest.mark.parametrize("port", [53, 123, 161, 1900])
def test_udp_scan_of_unrelated_networks_is_one_event(port):
    events, rows = detect_events(make_background(), traffic.make_unanswered_datagrams(port, lambda _: 28))
    assert list(map(get_identity, events)) == [("scan", ATTACKER, None, port)]
    assert_labelled(rows, lambda row: has_address(row, ATTACKER))


@pytest.mark.parametrize("is_v6", [False, True])
@pytest.mark.parametrize("count, interval", [(29, MS), (29, 10 * S), (3000, MS)])
def test_port_unreachables_show_a_udp_scan_in_a_capture_without_other_traffic(count, interval, is_v6):
    attacker, victim = (ATTACKER6, VICTIM6) if is_v6 else (ATTACKER, VICTIM)
    probes = [packet for i in range(count)
              for packet in traffic.make_probe("udp", attacker, victim, i + 1, T0 + i * interval, "closed")]
    events, rows = detect_events(probes)
    assert list(map(get_identity, events)) == [("scan", attacker, victim, None)]
    assert_labelled(rows, lambda row: row["proto"] == 17)


@pytest.mark.parametrize("first_port, has_ftp_session", [(1, True), (30000, False)])
def test_ftp_session_exempts_only_high_ports_of_its_server(first_port, has_ftp_session):
    probes = [packet for i in range(30)
              for packet in traffic.make_probe("syn", ATTACKER, VICTIM, first_port + i, T0 + i * MS, "closed")]
    ftp_client = ATTACKER if has_ftp_session else "10.1.1.7"
    session = traffic.make_sessions(21, traffic.FAILED_LOGINS[21], 1, client=ftp_client)
    events, rows = detect_events(traffic.make_busy_link(600 * S), probes, session)
    assert list(map(get_identity, events)) == [("scan", ATTACKER, VICTIM, None)]
    assert_labelled(rows, lambda row: row["client_payload"] == 0)


@pytest.mark.parametrize("is_forged", [False, True])
@pytest.mark.parametrize("method, port", [("syn", 80), ("udp", None), ("reflection", 4444), ("syn-ack", None)])
def test_flood_is_one_event(method, port, is_forged):
    events, rows = detect_events(make_background(), traffic.make_flood(method, is_forged))
    client = None if is_forged or method in ("reflection", "syn-ack") else ATTACKER
    assert list(map(get_identity, events)) == [("flood", client, VICTIM, port)]
    assert method.lower() in events[0]["evidence"].lower()
    assert_labelled(rows, lambda row: has_address(row, VICTIM))


def test_long_flood_is_one_event():
    events, rows = detect_events(make_background(300 * S), traffic.make_flood("syn", True, 45000, 6 * MS))
    assert [event["kind"] for event in events] == ["flood"]
    assert_labelled(rows, lambda row: has_address(row, VICTIM))


@pytest.mark.parametrize("port", traffic.FAILED_LOGINS)
def test_password_guessing_is_one_event(port):
    events, rows = detect_events(make_background(client=ATTACKER),
                                 traffic.make_sessions(port, traffic.FAILED_LOGINS[port]))
    assert list(map(get_identity, events)) == [("brute_force", ATTACKER, VICTIM, port)]
    assert_labelled(rows, lambda row: has_address(row, VICTIM))


@pytest.mark.parametrize("has_failed", [False, True])
@pytest.mark.parametrize("port, lines, success, failure", [
    (110, ["+OK ready", "USER bob", "+OK", "PASS secret"], "+OK Logged in", "-ERR Authentication failed"),
    (21, ["220 ready", "USER bob", "331 Password", "PASS secret"], "230 Logged in", "530 Login incorrect")])
def test_status_code_separates_polling_from_password_guessing(port, lines, success, failure, has_failed):
    events, _ = detect_events(traffic.make_text_sessions(port, lines + [failure if has_failed else success, "QUIT"]))
    assert list(map(get_identity, events)) == [("brute_force", ATTACKER, VICTIM, port)] * has_failed


@pytest.mark.parametrize("error", ["-WRONGPASS invalid username-password pair or user is disabled.",
                                   "-ERR invalid password"])
def test_redis_password_guessing_leaves_the_clients_requests_alone(error):
    guesses = traffic.make_redis_sessions(["AUTH hunter2", error], 300)
    requests = traffic.make_redis_sessions(["AUTH secret", "+OK", "GET counter", ":1"], 20, first_port=50000)
    events, rows = detect_events(guesses, requests)
    assert list(map(get_identity, events)) == [("brute_force", ATTACKER, VICTIM, 6379)]
    assert_labelled(rows, lambda row: row["client_port"] < 50000)


def keep_client_packets(packets):
    """Returns the packets that a mirror port of the outbound direction captures."""
    return [packet for packet in packets if packet.data[26] == 10 and packet.data[26:30] != bytes([10, 1, 0, 53])]


ORDINARY_TRAFFIC = {
    "bittorrent": traffic.make_bittorrent,
    "bittorrent_low_ports": lambda: traffic.make_bittorrent([1, 22, 53, 80, 443], "{}.{}.0.9"),
    "bittorrent_low_ports_in_one_network": lambda: traffic.make_bittorrent([1, 22, 53, 80, 443]),
    "bittorrent_only_low_ports": lambda: traffic.make_bittorrent(range(1, 1024), "198.18.0.{1}", 1),
    "passive_ftp_dropped": lambda: traffic.make_blocked_ftp(True, "filtered") + traffic.make_busy_link(250 * S),
    "passive_ftp_refused": lambda: traffic.make_blocked_ftp(True, "closed") + traffic.make_busy_link(250 * S),
    "active_ftp_refused": lambda: traffic.make_blocked_ftp(False, "closed"),
    "blocked_provider": traffic.make_blocked_provider,
    "resolver": traffic.make_resolver,
    "resolver_outage": traffic.make_resolver_outage,
    "resolver_outage_without_clients": lambda: traffic.make_unanswered_datagrams(53, lambda i: 30 + i * i % 11, 600),
    "ntp_pool_blocked": lambda: traffic.make_unanswered_datagrams(123, lambda _: 48),
    "stun_blocked": lambda: traffic.make_unanswered_datagrams(3478, lambda _: 20),
    "mail_server_without_ipv6": lambda: traffic.make_unanswered_syns(ATTACKER6,
                                                                     [f"2001:db8:{i}::1" for i in range(60)], 25),
    "monitoring_site_down": lambda: traffic.make_poll_with_site_down() + traffic.make_busy_link(60 * S),
    "nat": traffic.make_nat_gateway,
    "monitoring": traffic.make_monitoring,
    "retries": lambda: traffic.make_retries("10.4", 200, ["closed"] * 15 + ["filtered"] * 15),
    "retries_of_a_site": lambda: traffic.make_retries("10.4", 800, ["filtered"] * 8),
    "retries_of_remote_clients": lambda: traffic.make_retries("198.18", 800, ["closed"] * 8 + ["filtered"] * 4),
    "traceroute": traffic.make_traceroute,
    "tcp_traceroute": traffic.make_tcp_traceroutes,
    "other_protocol_on_a_login_port": lambda: traffic.make_sessions(25, [68, -68]),
    "ice": traffic.make_ice_checks,
    "ssh_commands": lambda: traffic.make_sessions(22, traffic.SSH_COMMAND, 200, 300 * MS),
    "git": lambda: traffic.make_sessions(22, traffic.SSH_COMMAND + [-1400] * 20, 100),
    "database_queries": lambda: traffic.make_sessions(3306, [-78, None, -11, 40, -90, 5], 200, 100 * MS),
    "mail_polling": lambda: traffic.make_sessions(110, [-24, 12, -5, 16, -16, 6, -9, 6, -18], 40, 60 * S),
    "health_checks": lambda: traffic.make_sessions(25, [-40, 6, -15], 100),
    "ssh_keyscan": lambda: traffic.make_sessions(22, [-41, 25, 1056, -816, 48, -208]),
    "pg_isready": lambda: traffic.make_sessions(5432, [8, -1, 80, -24]),
    "sql_server_queries": lambda: traffic.make_sessions(1433, [52, -43, 250, -1200, 101, -59, 300, -420, 60, -40]),
    "redis_cache_misses": lambda: traffic.make_redis_sessions(["GET session:1234567890", "$-1"]),
    "redis_health_checks": lambda: traffic.make_redis_sessions(["PING", "-NOAUTH Authentication required."]),
    "redis_overloaded": lambda: traffic.make_redis_sessions(["GET a", "-ERR max number of clients reached"]),
    "resolver_down": lambda: traffic.make_unanswered_requests(53, 500),
    "statsd": lambda: traffic.make_unanswered_requests(8125, 5),
    "happy_eyeballs": lambda: traffic.make_unanswered_syns(ATTACKER6, [f"2001:db8:{i}::1" for i in range(60)], 443),
    "update_peers": lambda: traffic.make_unanswered_syns("10.1.1.7", [f"10.1.2.{i}" for i in range(1, 60)], 7680),
}


@pytest.mark.parametrize("name", ORDINARY_TRAFFIC)
def test_ordinary_traffic_raises_no_event(name):
    events, _ = detect_events(make_background(), ORDINARY_TRAFFIC[name]())
    assert events == []


def test_one_way_mirror_port_raises_no_event():
    poller = bytes([10, 1, 0, 9])
    polls = [packet for packet in traffic.make_monitoring() if packet.data[26:30] == poller]
    events, rows = detect_events(keep_client_packets(make_background(count=900) + traffic.make_resolver()), polls)
    assert events == [] and all("one-way" in row["quality"] for row in rows)


def test_inbound_mirror_port_raises_no_event():
    gateway = bytes([192, 0, 2, 9])
    preconnects = [packet for i in range(2000)
                   for packet in traffic.make_builder("192.0.2.9", 10000 + i, f"198.18.0.{i % 250}", 443,
                                                      T0 + 5 * S + i * MS).open().packets]
    inbound = [packet for packet in traffic.make_nat_gateway() + preconnects if packet.data[30:34] == gateway]
    assert detect_events(inbound)[0] == []


def test_detection_can_be_disabled():
    events, _ = detect_events(traffic.make_scan("syn", True, 100), settings=["detect.attacks=no"])
    assert events == []


def test_events_appear_in_every_command_and_are_pruned_with_their_flows():
    [event], rows = detect_events(make_background(), traffic.make_scan("syn", True, 100))

    def run_ctl(*args):
        return run_program("ntcctl", "--db", DB, *args).stdout

    assert json.loads(run_ctl("events", "--json")) == event
    assert run_ctl("events", "--csv").startswith("id,kind,first_seen,last_seen,client_ip,server_ip,server_port,")
    assert ATTACKER in run_ctl("events") and ATTACKER not in run_ctl("events", "--since", "1h")
    attack_id = next(row["id"] for row in rows if row["label"] == "ATTACK")
    assert event["evidence"] in run_ctl("explain", attack_id)
    assert json.loads(run_ctl("explain", attack_id, "--json"))["event"] == event
    assert event["evidence"] in run_ctl("report")
    assert 'ntcd_events{kind="scan"} 1\n' in run_ctl("metrics")
    assert VICTIM not in run_ctl("flows", "--unknown")

    with Daemon("--db", Path(DB).resolve()) as ntcd:
        ntcd.ctl("prune", "--before", "1h")
    assert query_database(DB, "SELECT * FROM events") == []


def test_manual_examples():
    with Daemon() as ntcd:
        for command in re.findall(r"^ntcctl (.*)", (SOURCE / "docs/attacks.md").read_text(), re.MULTILINE):
            ntcd.ctl(*command.split())


@pytest.mark.threads
@pytest.mark.parametrize("thread_count", [1, 2])
def test_live_scan_is_labelled_while_its_flows_are_open_unless_a_rule_exempts_it(thread_count):
    exempt_scan = [packet for port in range(1, 101)
                   for packet in traffic.make_probe("syn", "10.0.9.9", VICTIM, port, T0, "closed")]
    with create_veth_namespace() as netns, Daemon("-i", "tap0", namespace=netns,
                                                  settings={"capture.threads": thread_count}) as ntcd:
        ntcd.ctl("label", "add", "AUDIT", "--host", "10.0.9.9")
        netns.send(exempt_scan + traffic.make_scan("syn", True, 100, failure="filtered"))
        rows = ntcd.wait_for_rows(100, "label = 'ATTACK'")
        assert any(row["end_reason"] is None for row in rows)
        netns.send(traffic.make_probe("syn", ATTACKER, VICTIM, 5000, T0, "closed"))
        wait_until(lambda: ntcd.query("SELECT flows FROM events") == [{"flows": 101}])
        ntcd.stop()
        assert list(map(get_identity, ntcd.query("SELECT * FROM events"))) == [("scan", ATTACKER, VICTIM, None)]
        assert ntcd.query("SELECT label, count(*) AS flows FROM flows GROUP BY 1") == [
            {"label": "ATTACK", "flows": 101}, {"label": "AUDIT", "flows": 100}]
        assert ntcd.read_log().count("event 1: scan") == 1
