"""ntcctl with a running daemon, and the shell examples of the manual."""
import csv
import io
import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from ctl_support import (SAMPLE, create_database, get_frames, make_backup_flows, make_http_flows, make_syn_scan,
                         parse_json_lines, run_ntcctl)
from daemons import Daemon
from network import create_veth_namespace
from packets import Endpoint
from programs import BIN, SOURCE, run_program, wait_until
from terminal import Terminal


def create_site_database():
    Path("state").mkdir()
    run_program("ntcd", "-r", SAMPLE, "--state-dir", "state")
    create_database(make_backup_flows(60), db="state/flows.db")


def parse_metrics(text):
    return dict(line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))


def validate_and_parse_metrics(text):
    completed = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True, text=True,
                               check=False)
    assert completed.returncode == 0, completed.stdout + completed.stderr
    return parse_metrics(text)


with_and_without_promtool = pytest.mark.parametrize(
    "check_metrics", [parse_metrics, pytest.param(validate_and_parse_metrics, marks=pytest.mark.peers)])


def run_manual_page(ntcd, page):
    """Runs the sh blocks of docs/`page` in order against `ntcd`, and returns their standard output."""
    blocks = re.findall(r"^```sh\n(.*?)^```", (SOURCE / "docs" / page).read_text(), re.MULTILINE | re.DOTALL)
    script = 'set -e; ntcctl() { "$NTCCTL" --socket "$SOCKET" "$@"; }\n' + "".join(blocks)
    completed = subprocess.run(["bash", "-c", script], env={
        **os.environ, "NTCCTL": BIN / "ntcctl", "SOCKET": ntcd.socket}, capture_output=True, text=True, check=False)
    assert completed.returncode == 0, completed.stderr
    return completed.stdout


def test_retraining_manual_examples():
    create_site_database()
    with Daemon() as ntcd:
        bundled_model_id = ntcd.get_status()["model_id"]
        output = run_manual_page(ntcd, "teaching.md")
        assert "label add NAME --host 10.0.7.5 --port 9102 --proto tcp" in output
        assert "60 flows matched" in output and "predicts BACKUP" in output
        assert ntcd.get_status()["model_id"] != bundled_model_id
        job = ntcd.ctl_json("train", "status")
    assert job["promoted"] and json.loads(run_ntcctl("train", "status", "--json", db=ntcd.db).stdout) == job
    create_database(make_backup_flows(10, 500) + make_http_flows(10, 600), "--model", "site.model")
    assert sorted(row["label"]
                  for row in parse_json_lines(run_ntcctl("flows", "--json"))) == ["BACKUP"] * 10 + ["WWW"] * 10


def test_monitoring_manual_examples():
    create_site_database()
    with Daemon() as ntcd:
        output = run_manual_page(ntcd, "monitoring.md")
    assert "community_id" in output and "ntcd_up 1" in output and Path("week.html").exists()


def test_suggested_command_labels_unknown_traffic():
    Path("state").mkdir()
    create_database(make_syn_scan(7, Endpoint("10.9.9.9", 81)), db="state/flows.db")
    with Daemon() as ntcd:
        arguments = shlex.split(ntcd.ctl_json("flows", "--unknown")["command"].replace("NAME", "PROBE"))
        assert "7 flows matched" in run_program(*arguments).stdout
        assert ntcd.ctl("flows", "--unknown").stdout == ""
        [label] = ntcd.ctl_json("label", "list")
        assert (label["name"], label["host"], label["port"], label["flows"]) == ("PROBE", "10.9.9.9", 81, 7)
        ntcd.ctl("label", "remove", "PROBE")
        assert ntcd.ctl_json("label", "list") == []


def test_database_of_another_daemon_is_rejected():
    create_database(make_http_flows(1))
    with Daemon() as ntcd:
        assert "the daemon on that socket uses" in ntcd.ctl("--db", "flows.db", "prune", status=2).stderr


@with_and_without_promtool
def test_class_name_is_escaped_and_shadow_model_reports_differences(check_metrics):
    name = '=<b>"a\\\'; --&é'
    create_site_database()
    with create_veth_namespace() as netns, Daemon("-i", "tap0", namespace=netns) as ntcd:
        ntcd.ctl("label", "add", name, "--port", 9102)
        ntcd.ctl("train", "--wait")
        ntcd.ctl("model", "shadow", "candidate")
        netns.send(get_frames(make_backup_flows(5, 100) + make_http_flows(3, 200)))
        wait_until(lambda: ntcd.ctl_json("model", "shadow")["flows"] == 8)
        differences = ntcd.ctl_json("model", "shadow")["differences"]
        assert {row["shadow_label"] for row in differences} == {name} and sum(row["flows"] for row in differences) == 5

        ntcd.ctl("model", "promote")
        ntcd.ctl("label", "remove", name)
        netns.send(get_frames(make_backup_flows(1, 300)))
        wait_until(lambda: ntcd.ctl("flows", "--class", name).stdout)
        assert ntcd.ctl_json("flows", "--class", name)["label"] == name
        [row] = csv.DictReader(io.StringIO(ntcd.ctl("flows", "--class", name, "--csv").stdout))
        assert row["label"] == "'" + name
        assert check_metrics(ntcd.ctl("metrics").stdout)['ntcd_class_flows{class="=<b>\\"a\\\\\'; --&é"}'] == "1"
        page = ntcd.ctl("report").stdout
        assert "=&lt;b&gt;&quot;a" in page and '<b>"a' not in page


def test_follow_prints_each_new_flow_once():
    with create_veth_namespace() as netns, Daemon("-i", "tap0", namespace=netns) as ntcd, open("out", "wb") as out:
        def read_client_ports():
            return sorted(json.loads(line)["client_port"] for line in Path("out").read_text().split("\n")[:-1])

        command = [BIN / "ntcctl", "--socket", ntcd.socket, "flows", "--follow", "--json", "--port", "80"]
        with subprocess.Popen(command, stdout=out) as follower:
            try:
                for first_index in (0, 3):
                    netns.send(get_frames(make_backup_flows(2, 100 + first_index) + make_http_flows(3, first_index)))
                    wait_until(lambda: len(read_client_ports()) >= first_index + 3)
            finally:
                follower.terminate()
        assert read_client_ports() == list(range(50000, 50006))


def test_top_on_a_terminal_and_as_json():
    with create_veth_namespace() as netns, Daemon("-i", "tap0", namespace=netns) as ntcd:
        with Terminal(f"{BIN}/ntcctl --socket {ntcd.socket} top --interval 100ms") as terminal:
            terminal.wait_for_text("No flows yet")
            netns.send(get_frames(make_http_flows(4)))
            screen = terminal.wait_for_text("192.0.2.1:80")
            assert "WWW" in screen and "bit/s" in screen and "DROPS/S" in screen
            terminal.tmux("resize-window", "-x", 20, "-y", 5)
            terminal.tmux("send-keys", "Space")
            terminal.wait_for_text("Paused")
            terminal.tmux("send-keys", "q")
            terminal.wait_for_text("exit status 0")
        snapshots = parse_json_lines(ntcd.ctl("top", "--json", "--count", 2, "--interval", "100ms"))
        assert len(snapshots) == 2 and snapshots[1]["classes"][0]["flows"] == 4 and snapshots[1]["dropped"] == 0


@with_and_without_promtool
def test_metrics_match_status_and_report_stopped_daemon(check_metrics):
    with create_veth_namespace() as netns, Daemon("-i", "tap0", namespace=netns) as ntcd:
        netns.send(get_frames(make_http_flows(4)))
        wait_until(lambda: ntcd.get_status()["stored_flows"] == 4 and ntcd.get_status()["packets"] == 40)
        ntcd.ctl("metrics", "-o", "ntcd.prom")
        metrics = check_metrics(Path("ntcd.prom").read_text())
        assert metrics["ntcd_packets_total"] == metrics['ntcd_interface_packets_total{interface="tap0"}'] == "40"
        assert metrics['ntcd_class_recent_flows{class="WWW"}'] == "4" and len(ntcd.ctl_json("metrics")) == len(metrics)
        ntcd.ctl("stop")
        ntcd.wait()
        ntcd.ctl("metrics", "-o", "ntcd.prom", status=1)
        assert check_metrics(Path("ntcd.prom").read_text()) == {"ntcd_up": "0"}
