"""Training jobs and model changes in a running daemon."""
import os
import random
import resource
import shutil
import signal
import sqlite3
import threading
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest

from daemons import Daemon
from network import create_veth_namespace
from packets import ConnectionBuilder, Endpoint, write_pcap
from programs import BIN, query_database, run_program, wait_until

# One process runs these tests, so that the fixture retrained_model trains once.
pytestmark = [pytest.mark.threads, pytest.mark.xdist_group("jobs")]

PORT = 7777


def make_telemetry_flow(index):
    """Returns the packets of one flow of a synthetic protocol."""
    rng = random.Random(index)
    builder = ConnectionBuilder(Endpoint("10.1.0.1", 10000 + index % 50000),
                                Endpoint(f"10.2.0.{1 + index % 20}", PORT)).open()
    for _ in range(2):
        builder.exchange(b"\xb7TLM" + rng.randbytes(rng.randint(30, 40)), b"\xb8ACK" + rng.randbytes(8))
    return builder.close().packets


def store_telemetry(directory):
    capture = write_pcap(directory / "site.pcap",
                         [packet for index in range(200) for packet in make_telemetry_flow(index)])
    run_program("ntcd", "-r", capture, "--state-dir", directory / "state")


@pytest.fixture(name="telemetry_database")
def fixture_telemetry_database(tmp_path):
    store_telemetry(tmp_path)


@pytest.fixture(name="retrained_model", scope="module")
def fixture_retrained_model(tmp_path_factory):
    """The path of a model retrained with the synthetic protocol as class TELEMETRY."""
    directory = tmp_path_factory.mktemp("retrained")
    store_telemetry(directory)
    with Daemon(state=directory / "state") as ntcd:
        add_label_rule(ntcd)
        ntcd.ctl("train", "--wait", "--promote")
        ntcd.ctl("model", "export", directory / "retrained.model")
    return directory / "retrained.model"


def add_label_rule(ntcd):
    ntcd.ctl("label", "add", "TELEMETRY", "--port", PORT)


def get_active_model_id(ntcd):
    return ntcd.get_status()["model_id"]


def get_last_job(ntcd):
    return ntcd.ctl_json("train", "status", status=None)


def wait_for_job(ntcd):
    wait_until(lambda: get_last_job(ntcd)["state"] != "running", 120)
    return get_last_job(ntcd)


@contextmanager
def generate_traffic(netns):
    """Sends a new flow every 10 ms from a background thread. Yields the list of the indexes sent."""
    def send_flows():
        while not stop.wait(0.01):
            netns.send(make_telemetry_flow(1000 + len(sent)))
            sent.append(1000 + len(sent))

    sent, stop = [], threading.Event()
    sender = threading.Thread(target=send_flows)
    sender.start()
    try:
        yield sent
    finally:
        stop.set()
        sender.join()


def train_incompatible_model():
    Path("t.csv").write_text("petal,class\n" + "".join(f"{n},{'ab'[n > 100]}\n" for n in range(200)))
    run_program("ntc-train", "--table", "t.csv", "-o", "other.model")
    return "other.model"


def test_rejected_requests_and_retraining_under_traffic(telemetry_database):
    with create_veth_namespace() as netns, Daemon("-i", "tap0", namespace=netns) as ntcd:
        old_model_id = get_active_model_id(ntcd)
        with generate_traffic(netns) as sent:
            assert "petal" in ntcd.ctl("model", "import", train_incompatible_model(), status=1).stderr
            assert "no labelled flows" in ntcd.ctl("train", status=1).stderr
            ntcd.wait_for_rows(1, "source = 'tap0'")
            assert get_active_model_id(ntcd) == old_model_id

            add_label_rule(ntcd)
            ntcd.ctl("train", "--wait", "--promote")
            new_model_id, first_new_index = get_active_model_id(ntcd), len(sent) + 1
            wait_until(lambda: len(sent) > first_new_index + 5)
        assert new_model_id != old_model_id and not any(ntcd.get_status()["dropped"].values())
        ntcd.stop()
        assert get_active_model_id(ntcd.start()) == new_model_id

    rows = ntcd.query("SELECT * FROM flows WHERE source = 'tap0' ORDER BY client_port")
    assert [row["client_packets"] + row["server_packets"] for row in rows] == [14] * len(sent)
    assert rows[0]["model_id"] == old_model_id and {row["model_id"] for row in rows} == {old_model_id, new_model_id}
    assert {(row["model_id"], row["label"]) for row in rows[first_new_index:]} == {(new_model_id, "TELEMETRY")}


def test_model_changes_apply_immediately_and_persist(retrained_model):
    def get_classifying_model_id(index):
        netns.send(make_telemetry_flow(index))
        return ntcd.wait_for_rows(1, f"client_port = {10000 + index}")[0]["model_id"]

    with create_veth_namespace() as netns, Daemon("-i", "tap0", namespace=netns) as ntcd:
        bundled_model_id = get_active_model_id(ntcd)
        ntcd.ctl("model", "rollback", status=1)
        ntcd.ctl("model", "import", retrained_model)
        ntcd.ctl("model", "shadow", "candidate")
        assert get_classifying_model_id(1) == bundled_model_id
        ntcd.ctl("model", "promote")
        new_model_id = get_active_model_id(ntcd)
        assert get_classifying_model_id(2) == new_model_id != bundled_model_id
        ntcd.kill()
        ntcd.start()
        assert get_classifying_model_id(3) == new_model_id
        ntcd.ctl("model", "rollback")
        assert get_classifying_model_id(4) == bundled_model_id
        ntcd.stop()
        assert get_active_model_id(ntcd.start()) == bundled_model_id


def test_only_changed_model_file_overrides_promotion(retrained_model):
    with Daemon() as ntcd:
        bundled_model_id = get_active_model_id(ntcd)
        ntcd.ctl("model", "export", "bundled.model")
    with Daemon("--model", retrained_model) as ntcd:
        assert get_active_model_id(ntcd) != bundled_model_id
        ntcd.ctl("model", "promote", bundled_model_id)
        ntcd.stop()
        assert get_active_model_id(ntcd.start()) == bundled_model_id
    with Daemon() as ntcd:
        assert get_active_model_id(ntcd) == bundled_model_id
    with Daemon("--model", retrained_model) as ntcd:
        assert get_active_model_id(ntcd) != bundled_model_id


def test_file_mode_uses_active_model_of_database(retrained_model):
    with Daemon() as ntcd:
        ntcd.ctl("model", "import", retrained_model)
        ntcd.ctl("model", "promote")
    run_program("ntcd", "-r", write_pcap("later.pcap", make_telemetry_flow(1)), "--state-dir", "state")
    assert [row["label"] for row in query_database("state/flows.db")] == ["TELEMETRY"]


def get_child_pids(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    return []


def is_running(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] != "Z"
    return False


def start_suspended_job(ntcd):
    """Starts jobs until SIGSTOP suspends one that has workers. Returns its PIDs, the process group leader first."""
    for _ in range(20):
        ntcd.ctl("train")
        for leader in get_child_pids(ntcd.process.pid):
            while is_running(leader) and not get_child_pids(leader):
                pass
            with suppress(ProcessLookupError):
                os.killpg(leader, signal.SIGSTOP)
                if workers := list(filter(is_running, get_child_pids(leader))):
                    return [leader, *workers]
                os.killpg(leader, signal.SIGCONT)
        wait_for_job(ntcd)
    pytest.fail("no job had workers")


@pytest.mark.parametrize("event, state, message", [
    ("worker killed", "failed", "worker"),
    ("leader killed", "failed", "killed by signal 9"),
    ("cancel", "cancelled", "cancelled"),
    ("restart", "interrupted", "stopped"),
    ("crash", "interrupted", "before the job ended"),
])
def test_aborted_job_is_recorded_keeps_model_and_leaves_no_process(telemetry_database, event, state, message):
    with Daemon(settings={"train.workers": 2}) as ntcd:
        old_model_id = get_active_model_id(ntcd)
        add_label_rule(ntcd)
        processes = start_suspended_job(ntcd)
        assert "running already" in ntcd.ctl("train", status=1).stderr
        assert "CapEff:\t0000000000000000" in Path(f"/proc/{processes[1]}/status").read_text()
        if event == "worker killed":
            os.kill(processes[1], signal.SIGKILL)
            os.killpg(processes[0], signal.SIGCONT)
        elif event == "leader killed":
            os.kill(processes[0], signal.SIGKILL)
        elif event == "cancel":
            ntcd.ctl("train", "cancel")
        else:
            (ntcd.stop if event == "restart" else ntcd.kill)()
            ntcd.start()

        job = wait_for_job(ntcd)
        assert job["state"] == state and message in job["message"]
        wait_until(lambda: not any(map(is_running, processes)))
        assert get_active_model_id(ntcd) == old_model_id and not get_child_pids(ntcd.process.pid)
        ntcd.ctl("train", "cancel", status=1)


def make_daemon_with_stub_trainer(script):
    """Returns a Daemon for a copy of ntcd whose ntc-train is the shell script `script`."""
    trainer = Path("ntc-train")
    trainer.write_text("#!/bin/sh\n" + script)
    trainer.chmod(0o755)
    return Daemon(program=Path(shutil.copy(BIN / "ntcd", ".")).resolve())


@pytest.mark.parametrize("script, state, message", [
    ("cat {model} >&5; echo 'better 0 it gets 3 more flows wrong' >&3", "done", "not promoted: it gets 3 more"),
    ("head -c 999 {model} >&5; echo 'better 1 fine' >&3", "failed", "cannot store the model"),
    ("exit 3", "failed", "exited with status 3"),
])
def test_promotion_requires_valid_model_that_passes_gate(retrained_model, script, state, message):
    with make_daemon_with_stub_trainer(script.format(model=retrained_model)) as ntcd:
        old_model_id = get_active_model_id(ntcd)
        add_label_rule(ntcd)
        ntcd.ctl("train", "--promote")
        job = wait_for_job(ntcd)
        assert job["state"] == state and message in job["message"]
        assert get_active_model_id(ntcd) == old_model_id


def test_only_newest_hundred_jobs_are_kept():
    with make_daemon_with_stub_trainer("exit 3") as ntcd:
        add_label_rule(ntcd)
        for _ in range(103):
            ntcd.ctl("train", "--wait", status=1)
        assert get_last_job(ntcd)["job"] == 103
        assert [job["id"] for job in query_database(ntcd.db, "SELECT id FROM job ORDER BY id")] == list(range(4, 104))


@pytest.mark.parametrize("interference", ["lock", "promotion", "full disk"])
def test_job_completion_during_lock_promotion_or_full_disk(retrained_model, interference):
    os.mkfifo("go")
    with make_daemon_with_stub_trainer(f"cat go {retrained_model} >&5; echo 'better 1 fine' >&3") as ntcd:
        old_model_id = get_active_model_id(ntcd)
        add_label_rule(ntcd)
        ntcd.ctl("train", "--promote")
        if interference == "lock":
            with closing(sqlite3.connect(ntcd.db)) as lock_holder:
                lock_holder.execute("BEGIN IMMEDIATE")
                Path("go").write_text("")
                wait_until(lambda: not get_child_pids(ntcd.process.pid))
                assert "locked" in ntcd.ctl("label", "add", "LATE", "--port", 1, status=1).stderr
                assert get_last_job(ntcd)["state"] == "running"
            assert wait_for_job(ntcd)["promoted"] and get_active_model_id(ntcd) != old_model_id
        elif interference == "promotion":
            ntcd.ctl("model", "import", retrained_model)
            ntcd.ctl("model", "promote")
            Path("go").write_text("")
            assert "another model became active" in wait_for_job(ntcd)["message"]
        else:
            limits = resource.prlimit(ntcd.process.pid, resource.RLIMIT_FSIZE)
            resource.prlimit(ntcd.process.pid, resource.RLIMIT_FSIZE, (4096, limits[1]))
            Path("go").write_text("")
            assert wait_for_job(ntcd)["state"] == "failed" and get_active_model_id(ntcd) == old_model_id
            resource.prlimit(ntcd.process.pid, resource.RLIMIT_FSIZE, limits)
