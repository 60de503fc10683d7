"""Triggers each finding of `ntcctl doctor`, and checks that normal traffic triggers none."""
import json
import signal
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from ctl_support import (SAMPLE, create_database, get_frames, make_backup_flows, make_http_flows, make_syn_scan,
                         run_ntcctl)
from daemons import Daemon
from network import create_veth_namespace
from packets import MS, S, T0, US, Endpoint, merge_packets, truncate_packets
from programs import BIN, run_program, wait_until


def get_findings(command=run_ntcctl):
    completed = command("doctor", "--json", status=None)
    result = json.loads(completed.stdout)
    assert completed.returncode == (0 if result["healthy"] else 1) == bool(result["findings"])
    assert all(finding["advice"] for finding in result["findings"])
    return {finding["check"] for finding in result["findings"]}


def filter_client_packets(packets):
    return [packet for packet in packets if packet.data[26] == 10]


def duplicate_packets(packets):
    return merge_packets(packets, [packet._replace(time=packet.time + 20 * US) for packet in packets])


def test_normal_traffic_has_no_findings():
    run_program("ntcd", "-r", SAMPLE, "--db", "flows.db")
    create_database(merge_packets(make_http_flows(600, interval=20 * S),
                                  make_syn_scan(30, Endpoint("10.9.9.9", 1), 1000, T0 + 100 * S)), db="steady.db")
    assert get_findings() == set()
    text = run_ntcctl("doctor", db="steady.db").stdout
    assert "ok   drift-inputs" in text and "No check found" in text


@pytest.mark.parametrize("check, make_packets, options", [
    ("one-way", lambda: filter_client_packets(make_http_flows(20)), []),
    ("offloading", lambda: make_http_flows(20, size=20000), []),
    ("snap-length", lambda: truncate_packets(make_http_flows(20), 68), []),
    ("duplicates", lambda: duplicate_packets(make_http_flows(20)), []),
    ("flow-table", lambda: merge_packets(make_http_flows(20), make_syn_scan(100, Endpoint("10.9.9.9", 1), 100)),
     ["-o", "flow.max_flows=16"]),
])
def test_capture_file_fault_is_detected(check, make_packets, options):
    create_database(make_packets(), *options)
    assert get_findings() == {check}


def test_drift_in_unknown_fraction():
    create_database(make_http_flows(600, interval=60 * S)
                    + make_syn_scan(200, Endpoint("10.9.9.9", 1), 1000, T0 + 36000 * S))
    assert "drift-unknown" in get_findings()


def test_drift_in_input_features():
    create_database(make_http_flows(600, interval=60 * S) + make_backup_flows(200, 1000, T0 + 36000 * S))
    assert "drift-inputs" in get_findings()


def test_short_history_is_not_a_drift_baseline():
    create_database(make_http_flows(300) + make_backup_flows(100, 1000, T0 + 300 * S))
    assert get_findings() == set()


def test_daily_periodicity_is_not_drift():
    packets = []
    for day in range(4):
        packets += make_http_flows(300, day * 500, T0 + day * 86400 * S)
        packets += make_backup_flows(200, day * 500 + 300, T0 + (day * 86400 + 43200) * S)
    create_database(packets)
    assert get_findings() == set()


def test_low_disk_space():
    create_database(make_http_flows(5))
    Path("small").mkdir()
    script = 'mount -t tmpfs -o size=20M none small && cp flows.db* small && "$0" --db small/flows.db doctor'
    completed = subprocess.run(["unshare", "--map-root-user", "--mount", "sh", "-c", script, BIN / "ntcctl"],
                               capture_output=True, text=True, check=False)
    assert completed.returncode == 1 and "FIX  disk" in completed.stdout, completed.stderr


def test_live_findings():
    with create_veth_namespace() as netns, Daemon("-i", "tap0", namespace=netns,
                                                  settings={"capture.buffer_size": "2MiB"}) as ntcd:
        netns.send(get_frames(make_http_flows(20)))
        wait_until(lambda: ntcd.get_status()["stored_flows"] == 20)
        assert get_findings(ntcd.ctl) == set()

        netns.send(get_frames(duplicate_packets(make_http_flows(20, 100))))
        wait_until(lambda: "duplicates" in get_findings(ntcd.ctl))

        ntcd.process.send_signal(signal.SIGSTOP)
        netns.send(get_frames(make_http_flows(50, 200, size=1300)) * 100)
        ntcd.process.send_signal(signal.SIGCONT)
        wait_until(lambda: "drops" in get_findings(ntcd.ctl))
        assert 'ntcd_doctor_finding{check="drops"} 1' in ntcd.ctl("metrics").stdout

        netns.ip("link delete tap0")
        wait_until(lambda: "interfaces" in get_findings(ntcd.ctl))


def test_full_flow_table_and_blocked_writer():
    with create_veth_namespace() as netns, Daemon("-i", "tap0", namespace=netns,
                                                  settings={"flow.max_flows": 16}) as ntcd:
        with closing(sqlite3.connect(ntcd.db, timeout=30)) as lock_holder:
            lock_holder.execute("BEGIN IMMEDIATE")
            netns.send(get_frames(make_http_flows(100, interval=MS)))
            wait_until(lambda: {"flow-table", "store"} <= get_findings(ntcd.ctl))
        wait_until(lambda: "store" not in get_findings(ntcd.ctl))


def test_unreachable_daemon_is_an_error():
    assert "no ntcd" in run_program("ntcctl", "--socket", "none.sock", "doctor", status=1).stderr
