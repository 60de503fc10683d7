"""export.json: finished rows and events as JSON lines."""
import json
import os
import resource
import signal
import stat
from pathlib import Path

import pytest

from attack_traffic import make_scan
from daemons import Daemon
from export_traffic import make_mixed_traffic
from flow_generator import write_flows
from network import create_veth_namespace
from packets import ConnectionBuilder, Endpoint, make_connection, write_pcap
from programs import query_database, run_program, wait_until

SETTINGS = {"export.json": "flows.json", "flow.linger": "100ms", "detect.attacks": "no"}


def read_objects(path="flows.json"):
    """Returns the objects of the complete lines."""
    return [json.loads(line) for line in Path(path).read_text().split("\n")[:-1]]


def export_capture(capture, path="flows.json", **options):
    return run_program("ntcd", "-r", capture, "-o", f"export.json={path}", **options)


def send_connection(namespace, client_port):
    namespace.send(make_connection(client=Endpoint("10.0.0.1", client_port)))


@pytest.fixture(name="namespace")
def fixture_namespace():
    with create_veth_namespace() as namespace:
        yield namespace


def test_lines_equal_the_stored_rows():
    run_program("ntcd", "-r", write_pcap("first.pcap", make_connection(start=10**9)))
    run_program("ntcctl", "--db", "flows.db", "label", "add", 'Vidéo "1"', "--domain", "youtube.com")
    run_program("ntcd", "-r", write_pcap('a "b"\\\n.pcap', make_mixed_traffic()), "-o", "export.json=flows.json",
                "-o", "detect.attacks=no", umask=0o022)
    stored_lines = run_program("ntcctl", "--db", "flows.db", "flows", "--json").stdout.splitlines()
    expected = sorted(map(json.loads, stored_lines), key=lambda row: row["id"])[1:]
    assert 'Vidéo "1"' in {row["known_label"] for row in expected}
    assert read_objects() == [{**row, "confidence": pytest.approx(row["confidence"], abs=1e-3)} for row in expected]
    assert set(expected[0]) >= set(query_database("flows.db")[0])
    assert stat.S_IMODE(os.stat("flows.json").st_mode) == 0o640


def test_event_is_one_line():
    export_capture(write_pcap("scan.pcap", make_scan("syn", True, 300)))
    events = [line for line in read_objects() if "kind" in line]
    assert [(event["id"], event["kind"], event["client_ip"]) for event in events] == [
        tuple(row.values()) for row in query_database("flows.db", "SELECT id, kind, client_ip FROM events")]
    assert len(events) == 1 and len(read_objects()) == 1 + len(query_database("flows.db"))


def test_existing_lines_are_kept_and_an_incomplete_line_is_ended():
    Path("flows.json").write_text('{"id":1}\n{"id":')
    export_capture(write_pcap("a.pcap", make_connection()))
    lines = Path("flows.json").read_text().splitlines()
    assert lines[:2] == ['{"id":1}', '{"id":'] and [json.loads(line)["packets"] for line in lines[2:]] == [10]


@pytest.mark.parametrize("path", ["a.pcap", "link.pcap", "flows.db", "flows.db-wal", "flows.db-shm", "ntcd.conf",
                                  "missing/flows.json", "."])
def test_unusable_path_is_rejected_before_any_row_is_stored(path):
    capture = Path(write_pcap("a.pcap", make_connection())).read_bytes()
    os.symlink("a.pcap", "link.pcap")
    Path("ntcd.conf").write_text(f"export.json = {path}\n")
    completed = run_program("ntcd", "-c", "ntcd.conf", "-r", "a.pcap", status=None)
    assert completed.returncode != 0 and "export.json" in completed.stderr
    assert Path("a.pcap").read_bytes() == capture and Path("ntcd.conf").read_text() == f"export.json = {path}\n"
    assert query_database("flows.db") == []


@pytest.mark.parametrize("path, status", [("flows.json", 0), ("missing/flows.json", 1), (".", 1), ("-", 1)])
def test_check_validates_the_path_and_creates_nothing(path, status):
    completed = run_program("ntcd", "-c", os.devnull, "--check", "-o", f"export.json={path}", status=status)
    assert ("export.json" in completed.stderr) == bool(status) and os.listdir() == []


def test_full_disk_fails_the_run_after_all_rows_are_stored():
    completed = run_program("ntcd", "-r", write_flows("many.pcap", 3000), "-o", "export.json=/dev/full",
                            "-o", "export.queue_size=256KiB", "-o", "detect.attacks=no", status=1)
    assert "3,000 flows not exported" in completed.stderr and "No space left" in completed.stderr
    assert len(query_database("flows.db")) == 3000


@pytest.mark.threads
def test_live_flow_is_written_once_when_it_ends(namespace):
    builder = ConnectionBuilder().open().exchange()
    with Daemon("-i", "tap0", namespace=namespace, settings=SETTINGS) as ntcd:
        namespace.send(builder.packets)
        ntcd.wait_for_rows(1)
        sent_count = len(builder.packets)
        namespace.send(builder.exchange(1000, 1400).close().packets[sent_count:])
        wait_until(read_objects)
    assert [(line["packets"], line["end_reason"]) for line in read_objects()] == [(14, "fin")]


@pytest.mark.threads
def test_reload_reopens_the_file_even_if_the_settings_are_invalid(namespace):
    Path("ntcd.conf").touch()
    with Daemon("-i", "tap0", namespace=namespace, settings=SETTINGS, config="ntcd.conf") as ntcd:
        for port, reload in [(40001, lambda: ntcd.ctl("reload")),
                             (40002, lambda: ntcd.process.send_signal(signal.SIGHUP))]:
            send_connection(namespace, port)
            wait_until(read_objects)
            os.rename("flows.json", f"{port}.json")
            reload()
            wait_until(Path("flows.json").exists)
            Path("ntcd.conf").write_text("no.such.setting = 1\n")
        send_connection(namespace, 40003)
        ntcd.wait_for_packets(30)
    assert [[line["client_port"] for line in read_objects(path)] for path in ("40001.json", "40002.json", "flows.json")
            ] == [[40001], [40002], [40003]]


def test_write_error_leaves_whole_lines_and_writing_resumes(namespace):
    size_limit = 64 << 20
    with open("flows.json", "wb") as file:  # A sparse file with capacity for one line and a part of the next.
        file.seek(size_limit - 1500)
        file.write(b"\n")
    with Daemon("-i", "tap0", namespace=namespace, settings=SETTINGS) as ntcd:
        resource.prlimit(ntcd.process.pid, resource.RLIMIT_FSIZE, (size_limit, resource.RLIM_INFINITY))
        for port in range(40000, 40005):
            send_connection(namespace, port)
        ntcd.wait_for_rows(5, "end_reason IS NOT NULL")
        wait_until(lambda: ntcd.get_status()["export_json_problem"])
        os.rename("flows.json", "full.json")
        wait_until(lambda: ntcd.get_status()["counters"]["exported_json_lines"] == 5)
        assert ntcd.get_status()["dropped"]["export_json"] == 0
    with open("full.json") as file:
        file.seek(size_limit - 1499)
        lines = [json.loads(line) for line in file] + read_objects()
    assert sorted(line["client_port"] for line in lines) == list(range(40000, 40005))


def test_named_pipe_receives_rows_once_it_has_a_reader(namespace):
    os.mkfifo("flows.json")
    with Daemon("-i", "tap0", namespace=namespace, settings=SETTINGS) as ntcd:
        send_connection(namespace, 40001)
        wait_until(lambda: "no process reads" in (ntcd.get_status()["export_json_problem"] or ""))
        with open("flows.json") as pipe:
            assert json.loads(pipe.readline())["client_port"] == 40001
