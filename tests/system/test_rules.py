"""Rules take effect at once, on stored and future rows and their totals, and removing them restores both."""
import json
import shlex
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from ctl_support import (create_database, get_frames, make_backup_flows, make_http_flows, make_named_flow,
                         make_syn_scan, parse_json_lines, run_ntcctl)
from daemons import Daemon
from flow_generator import write_flows
from network import create_veth_namespace
from packets import CLIENT6, S, SERVER6, T0, ConnectionBuilder, Endpoint, make_connection, merge_packets, write_pcap
from programs import BIN, SOURCE, query_database, run_program, wait_until

TOTALS = "SELECT label, sum({}) AS flows, sum(bytes) AS bytes FROM {} GROUP BY label HAVING sum(bytes) ORDER BY label"


def count_labels(db="flows.db"):
    """Returns the number of flows of each label, and asserts that the view `traffic` agrees with the rows."""
    totals = query_database(db, TOTALS.format(1, "flows"))
    assert totals == query_database(db, TOTALS.format("flows", "traffic"))
    return {row["label"]: row["flows"] for row in totals}


def create_mixed_database():
    create_database(merge_packets(make_http_flows(10), make_syn_scan(4, Endpoint("10.0.7.5", 873), 20),
                                  make_named_flow("www.netflix.com", 30), make_named_flow("crm.example.org", 31),
                                  make_connection(client=CLIENT6, server=SERVER6)))


@pytest.mark.parametrize("options, condition", [
    ("--host 10.0.7.5 --port 873", "server_port = 873"),
    ("--host 192.0.2.2-192.0.2.4,2001:db8::/32", "server_ip GLOB '192.0.2.[234]' OR server_ip = '2001:db8::1'"),
    ("--port 443,800-900", "server_port IN (443, 873)"),
    ("--domain netflix.com,crm.example.org", "server_name IN ('www.netflix.com', 'crm.example.org')"),
    ("--flow 3", "id = 3"),
])
def test_label_add_changes_only_matching_rows_and_remove_restores_them(options, condition):
    create_mixed_database()
    before, totals_before = query_database("flows.db"), count_labels()
    expected_ids = {row["id"] for row in query_database("flows.db", f"SELECT id FROM flows WHERE {condition}")}
    added = json.loads(run_ntcctl("--json", "label", "add", "OURS", *options.split()).stdout)
    assert added["matched"] == count_labels()["OURS"] == len(expected_ids) > 0
    for old, new in zip(before, query_database("flows.db"), strict=True):
        changes = {"label": "OURS", "label_source": "rule", "application": old["application"] or "OURS"}
        assert new == (old | changes if old["id"] in expected_ids else old)
    run_ntcctl("label", "remove", added["id"])
    assert (query_database("flows.db"), count_labels()) == (before, totals_before)


def test_most_specific_rule_wins_and_its_removal_exposes_the_next():
    create_database(make_named_flow("a.crm.example.org", server=Endpoint("192.0.2.1", 80)))
    rules = ["--flow 1", "--host 192.0.2.0/24 --port 80", "--domain crm.example.org", "--domain example.org",
             "--host 192.0.2.1", "--host 192.0.2.0-192.0.2.9", "--port 80", "--port 1-1023", "--proto tcp"]
    for rank, options in enumerate(rules):
        run_ntcctl("label", "add", f"RANK{rank}", *options.split())
    for rank in range(len(rules)):
        assert count_labels() == {f"RANK{rank}": 1}
        run_ntcctl("label", "remove", f"RANK{rank}")
    assert count_labels() == {"WWW": 1}


def test_rules_apply_to_captures_that_are_read_later():
    create_database(make_http_flows(2))
    run_ntcctl("label", "add", "BACKUP", "--port", 9102)
    summary = run_program("ntcd", "-r", write_pcap("later.pcap", make_backup_flows(3, 10))).stdout
    assert ["BACKUP", "3"] in [line.split()[:2] for line in summary.splitlines()]
    assert count_labels() == {"WWW": 2, "BACKUP": 3}
    assert len(parse_json_lines(run_ntcctl("flows", "--json", "--class", "backup"))) == 3


def test_import_without_a_daemon_is_only_training_data():
    create_database(make_backup_flows(1))
    before = query_database("flows.db")
    Path("labels.csv").write_text("proto,src_ip,src_port,dst_ip,dst_port,label\ntcp,10.0.1.1,50000,10.0.7.5,9102,B\n")
    run_ntcctl("label", "import", "labels.csv")
    assert query_database("flows.db") == before
    assert query_database("flows.db", "SELECT label FROM flow_labels") == [{"label": "B"}]


def test_flow_label_covers_every_row_of_the_connection():
    upload = ConnectionBuilder(step=10 * S)
    for _ in range(100):
        upload.udp("C", 1000)
    create_database(merge_packets(upload.packets, make_http_flows(1, start=T0 + 500 * S)))
    [row] = query_database("flows.db", "SELECT max(id) AS id FROM flows WHERE continues")
    run_ntcctl("label", "add", "UPLOAD", "--flow", row["id"])
    assert count_labels() == {"UPLOAD": 4, "WWW": 1}


def test_suggested_command_for_a_named_server_uses_its_domain():
    request = b"CONNECT backup.example.org:9102 HTTP/1.1\r\n\r\n"
    create_database(make_connection(request))
    with closing(sqlite3.connect("flows.db")) as connection, connection:
        connection.execute("UPDATE flow_row SET label = 1, label_source = NULL")
    command = json.loads(run_ntcctl("flows", "--unknown", "--json").stdout)["command"]
    assert "--domain backup.example.org" in command
    assert "1 flow matched" in run_program(*shlex.split(command)).stdout


@pytest.mark.parametrize("options, message", [
    ("--port 90-80", "ends before it starts"), ("--port 80,", "not a port"), ("--port 65536", "not a port"),
    ("--host 10.0.0.1-::1", "not an address"), ("--domain a..b", "not a domain"),
    ("--port " + ",".join(map(str, range(1001))), "at most 1000 items"),
], ids=range(6))
def test_invalid_lists_are_rejected(options, message):
    create_database(make_http_flows(1))
    assert message in run_ntcctl("label", "add", "OURS", *options.split(), status=2).stderr


def test_database_option_neither_creates_a_file_nor_bypasses_a_daemon():
    assert "cannot read" in run_ntcctl("label", "remove", "OURS", status=1).stderr and not Path("flows.db").exists()
    with Daemon(state="."):
        assert "--socket" in run_ntcctl("label", "add", "OURS", "--port", 80, status=1).stderr


def test_rules_apply_to_open_and_new_flows_of_a_daemon():
    connection = ConnectionBuilder(Endpoint("10.0.1.1", 50000), Endpoint("10.0.7.5", 873)).open().exchange().exchange()
    with create_veth_namespace() as netns, Daemon("-i", "tap0", "-o", "flow.linger=0", namespace=netns) as ntcd:
        netns.send(connection.packets)
        [open_row] = ntcd.wait_for_rows(1, "end_reason IS NULL")
        ntcd.ctl("label", "add", "ONE", "--flow", open_row["id"])
        ntcd.ctl("label", "add", "BACKUP", "--host", "10.0.7.5")
        assert count_labels(ntcd.db) == {"ONE": 1}
        netns.send(connection.close().packets[-3:] + get_frames(make_backup_flows(2, 5)))
        ntcd.wait_for_rows(3, "end_reason IS NOT NULL")
        assert count_labels(ntcd.db) == {"ONE": 1, "BACKUP": 2}
        ntcd.ctl("label", "remove", "BACKUP")
        ntcd.ctl("label", "remove", "ONE")
        assert all(row["label"] == row["model_label"] for row in ntcd.query())


def test_relabelling_that_a_crash_interrupts_finishes_at_the_next_start():
    flow_count = 150000
    run_program("ntcd", "-r", write_flows("many.pcap", flow_count))
    with Daemon(state=".") as ntcd:
        command = [BIN / "ntcctl", "--socket", ntcd.socket, "label", "add", "ALL", "--proto", "tcp"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as client:
            wait_until(lambda: ntcd.query("SELECT 1 FROM flows WHERE id = ? AND label = 'ALL'", [flow_count]))
            ntcd.kill()
            assert client.wait(timeout=60) == 0
        assert sum(count_labels().values()) == flow_count
        ntcd.start()
        wait_until(lambda: ntcd.query("SELECT 1 FROM flows WHERE id = 1 AND label = 'ALL'"), timeout=120)
    assert count_labels() == {"ALL": flow_count}


def test_rules_of_a_version_1_database_take_effect_after_the_migration():
    fixture = SOURCE / "tests/fixtures/version-1"
    shutil.copy(fixture / "flows.db", "flows.db")
    original = {row["id"]: row["label"] for row in json.loads((fixture / "expected.json").read_text())["flows"]}
    with Daemon(state=".") as ntcd:
        ntcd.wait_for_rows(30, "label = 'CLOCK' AND label_source = 'rule'")
        assert count_labels()["CLOCK"] == 30
        assert {row["id"]: row["model_label"] for row in ntcd.query()} == original
        ntcd.ctl("label", "remove", "CLOCK")
        assert {row["id"]: row["label"] for row in ntcd.query()} == original
        assert "CLOCK" not in count_labels()
