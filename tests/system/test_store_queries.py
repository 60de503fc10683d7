"""SQL access to the database: the manual's queries, file permissions and format compatibility."""
import json
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from daemons import Daemon
from manual_queries import read_manual_queries
from packets import S, SYN, ConnectionBuilder, Endpoint, make_connection, merge_packets, write_pcap
from programs import SOURCE, query_database, run_program

REQUEST = b"GET /index.html HTTP/1.1\r\nHost: intranet.example\r\nUser-Agent: curl/7.88.1\r\nAccept: */*\r\n\r\n"
RESPONSE = b"HTTP/1.1 200 OK\r\nServer: nginx\r\nContent-Type: text/html\r\nContent-Length: 300\r\n\r\n" + b"<p>" * 100
TEST_GID, TEST_UID = 54321, 54321


def run_sqlite_shell(db, sql, *options, check=True, **user):
    return subprocess.run(["sqlite3", "-init", os.devnull, "-json", *options, db, sql], capture_output=True, text=True,
                          check=check, **user)


def test_manual_queries():
    start = (int(time.time()) - 1800) * S
    http_packets = make_connection(REQUEST, RESPONSE, client=Endpoint("10.0.1.1", 50000),
                                   server=Endpoint("192.0.2.1", 8080), start=start)
    upload = ConnectionBuilder(Endpoint("10.0.1.2", 50000), Endpoint("192.0.2.2", 9000), start + S, step=10 * S)
    for _ in range(41):
        upload.udp("C", 1000)
    scan = [ConnectionBuilder(Endpoint("10.0.1.3", 50000), Endpoint("10.0.2.1", port), start + S).tcp("C", SYN).packets
            for port in range(1, 121)]
    yesterday = make_connection(client=Endpoint("10.0.1.1", 50001), start=start - 90000 * S)
    run_program("ntcd", "-r", write_pcap("now.pcap", merge_packets(http_packets, upload.packets, *scan)), "--db",
                "flows.db")
    run_program("ntcd", "-r", write_pcap("old.pcap", yesterday), "--db", "flows.db")
    with Daemon(state=".") as ntcd:
        ntcd.ctl("label", "add", "INTRANET", "--flow", "1")

    results = [json.loads(run_sqlite_shell("flows.db", sql, "-readonly").stdout)
               for sql in read_manual_queries().values()]
    classes, talkers, single_flow, hours, unknown, host, web_servers, uploads, scanners, disagreements = results[:10]
    services, domain_clients, missing_domains = results[10:13]
    assert [(row["service"], row["label"], row["flows"]) for row in services] == [("intranet.example", "INTRANET", 1)]
    assert [row["client_ip"] for row in domain_clients] == ["10.0.1.1"]
    assert [(row["domain"], row["clients"]) for row in missing_domains] == [("intranet.example", 1)]
    assert sum(row["flows"] for row in classes) == 123
    assert [(row["client_ip"], row["flows"], row["bytes"]) for row in talkers[:2]] == [
        ("10.0.1.2", 2, 41 * 1028), ("10.0.1.3", 120, 120 * 40)]
    assert [(row["server_port"], row["label"], row["model_label"]) for row in single_flow] == [
        (8080, "INTRANET", "WWW")]
    assert sum(row["flows"] for row in hours) == 123 and 0 < max(row["unknown_percent"] for row in hours)
    assert [(row["server_ip"], row["bytes"]) for row in unknown] == [("192.0.2.2", 41 * 1028)]
    assert [row["server_port"] for row in host] == [8080]
    assert {"server_ip": "192.0.2.1", "server_port": 8080, "clients": 1} in web_servers
    assert (uploads[0]["sent"], uploads[0]["seconds"]) == (41000, 400)
    assert [(row["client_ip"], row["flows"]) for row in scanners] == [("10.0.1.3", 120)]
    assert disagreements == [{"known": "INTRANET", "verdict": "WWW", "flows": 1}]


def test_manual_documents_every_column():
    run_program("ntcd", "-r", write_pcap("a.pcap", make_connection()))
    page = (SOURCE / "docs/querying.md").read_text()
    for view in query_database("flows.db", "SELECT name FROM sqlite_schema WHERE type = 'view'"):
        for column in query_database("flows.db", "SELECT name FROM pragma_table_info(?)", [view["name"]]):
            assert f"`{column['name']}`" in page or f"`{column['name'].replace('server', 'client')}`" in page


@pytest.fixture(name="shared_state")
def fixture_shared_state():
    """A state directory whose files belong to group TEST_GID, at a path that other users can access."""
    with tempfile.TemporaryDirectory() as directory:
        try:
            os.chown(directory, -1, TEST_GID)
        except OSError:
            pytest.skip("acting as another user needs root")
        os.chmod(directory, 0o2755)
        yield Path(directory)


@pytest.mark.parametrize("daemon_action", ["running", "stop", "kill"])
def test_group_has_read_only_access(shared_state, daemon_action):
    run_program("ntcd", "-r", write_pcap("a.pcap", make_connection()), "--state-dir", shared_state)
    analyst = {"user": TEST_UID, "group": TEST_GID, "extra_groups": [], "check": False}
    with Daemon(state=shared_state) as ntcd:
        ntcd.ctl("label", "add", "OURS", "--flow", "1")
        if daemon_action != "running":
            getattr(ntcd, daemon_action)()
        select_result = run_sqlite_shell(ntcd.db, "SELECT server_ip, known.label FROM flows, flow_labels AS known",
                                         **analyst)
        assert json.loads(select_result.stdout
                          or "null") == [{"server_ip": "192.0.2.1", "label": "OURS"}], select_result.stderr
        assert "readonly" in run_sqlite_shell(ntcd.db, "DELETE FROM flow_row", **analyst).stderr
        assert "unable to open" in run_sqlite_shell(ntcd.db, "SELECT * FROM flows",
                                                    **{**analyst, "group": TEST_GID + 1}).stderr


@pytest.mark.parametrize("fixture", sorted((SOURCE / "tests/fixtures").glob("version-*")), ids=lambda path: path.name)
def test_fixtures_of_every_format_version_load(fixture):
    shutil.copy(fixture / "flows.db", "flows.db")
    expected = json.loads((fixture / "expected.json").read_text())
    with Daemon(state=".") as ntcd:
        for old, new in zip(expected["flows"], ntcd.query("SELECT * FROM flows ORDER BY id"), strict=True):
            # Version 1 had the model's class in the column label, and its rules changed no row.
            assert old.items() <= (new if "model_label" in old else {**new, "label": new["model_label"]}).items()
        assert ntcd.get_status()["model_id"] == expected["model_id"]
        assert len(ntcd.ctl_json("label", "list")) == expected["labels"]
        assert ntcd.ctl_json("explain", "1")["packets"] == expected["packets"]
        ntcd.ctl("train", "--wait")

    run_program("ntcd", "-r", fixture / "flows.pcap", "--db", "again.db", "--model", fixture / "small.model")
    predictions = [(row["server_port"], row["best_guess"])
                   for row in query_database("again.db", "SELECT * FROM flows ORDER BY id")]
    assert predictions == [(row["server_port"], row["best_guess"]) for row in expected["flows"]]
