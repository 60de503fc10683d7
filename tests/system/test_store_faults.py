"""The database under lock contention, a full disk, retention limits and SIGKILL."""
import ctypes
import itertools
import os
import random
import sqlite3
import subprocess
import threading
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest

from daemons import Daemon
from flow_generator import PCAP_HEADER, get_client_endpoint, get_start_time, make_pcap_records, write_flows
from network import check_libc_result, create_veth_namespace
from packets import SERVER, UDP, build_ethernet, build_ip, build_udp
from programs import BIN, SOURCE, query_database, run_program, wait_until

SHORT_IDLE_TIMEOUT = {"flow.idle_timeout": "1s"}
CLONE_NEWNS = 0x20000


@pytest.fixture(name="netns")
def fixture_netns():
    with create_veth_namespace() as namespace:
        yield namespace


def generate_datagrams(indexes):
    """Yields one UDP frame per index, each with a distinct flow key."""
    for client in map(get_client_endpoint, indexes):
        yield build_ethernet(build_ip(client.ip, SERVER.ip, UDP, build_udp(client.port, 900, b"hello")))


def count_flows(db, condition="1"):
    return query_database(db, f"SELECT count(*) AS n FROM flows WHERE {condition}")[0]["n"]


def get_disk_bytes(db):
    return sum(file.stat().st_size for file in db.parent.glob(db.name + "*"))


def assert_consistent(db):
    assert query_database(db, "PRAGMA integrity_check") == [{"integrity_check": "ok"}]
    assert not query_database(db, "SELECT 1 FROM flows GROUP BY client_ip, client_port, proto HAVING count(*) > 1")
    sums = [query_database(db, f"SELECT sum(bytes) AS n FROM {view}") for view in ("flows", "traffic", "talkers")]
    assert sums[0] == sums[1] == sums[2]


@contextmanager
def hold_transaction(db, statements):
    with closing(sqlite3.connect(db, isolation_level=None, timeout=30)) as lock_holder:
        for statement in statements:
            lock_holder.execute(statement).fetchall()
        yield


HOLD_SECONDS = [0, pytest.param(30, marks=pytest.mark.long)]


@pytest.mark.threads
@pytest.mark.parametrize("seconds", HOLD_SECONDS)
def test_writes_continue_during_read_transaction(netns, seconds):
    with Daemon("-i", "tap0", namespace=netns, settings=SHORT_IDLE_TIMEOUT) as ntcd:
        with hold_transaction(ntcd.db, ["BEGIN", "SELECT count(*) FROM flows"]):
            time.sleep(seconds)
            netns.send(generate_datagrams(range(1000)))
            assert len(ntcd.wait_for_rows(1000, "end_reason = 'idle'")) == 1000
            assert ntcd.get_status()["packets"] == 1000


@pytest.mark.threads
@pytest.mark.parametrize("seconds", HOLD_SECONDS)
def test_rows_are_queued_while_write_lock_is_held(netns, seconds):
    with Daemon("-i", "tap0", namespace=netns, settings=SHORT_IDLE_TIMEOUT) as ntcd:
        with hold_transaction(ntcd.db, ["BEGIN IMMEDIATE"]):
            netns.send(generate_datagrams(range(1000)))
            ntcd.wait_for_packets(1000)
            assert "locked" in ntcd.ctl("label", "add", "OURS", "--port", "900", status=1).stderr
            wait_until(lambda: "queuing flows" in ntcd.read_log())
            time.sleep(seconds)
            assert ntcd.get_status()["stored_flows"] == 0
        assert len(ntcd.wait_for_rows(1000, "end_reason = 'idle'")) == 1000
        wait_until(lambda: "writes resumed" in ntcd.read_log())
        assert ntcd.read_log().count("queuing flows") == 1
        assert_consistent(ntcd.db)


def test_shutdown_while_locked_reports_lost_flows(netns):
    with Daemon("-i", "tap0", namespace=netns) as ntcd, hold_transaction(ntcd.db, ["BEGIN IMMEDIATE"]):
        netns.send(generate_datagrams(range(10)))
        ntcd.wait_for_packets(10)
        ntcd.process.terminate()
        ntcd.wait(status=1)
        assert "0 flows were stored" in ntcd.read_log()


@pytest.fixture(name="small_disk")
def fixture_small_disk(tmp_path):
    """A 16 MB tmpfs, in a mount namespace private to this thread and its child processes."""
    libc, directory = ctypes.CDLL(None, use_errno=True), tmp_path / "disk"
    directory.mkdir()
    with open("/proc/thread-self/ns/mnt", "rb") as original_namespace:
        if libc.unshare(CLONE_NEWNS) != 0:
            pytest.skip("a mount namespace needs root")
        try:
            subprocess.run(["mount", "--make-rprivate", "/"], check=True)
            subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", directory], check=True)
            yield directory
        finally:
            check_libc_result(libc.setns(original_namespace.fileno(), CLONE_NEWNS))
            os.chdir(tmp_path)


def fill_disk(path):
    with suppress(OSError), open(path, "wb", buffering=0) as filler:
        while True:
            filler.write(bytes(1 << 20))


def test_full_disk_is_counted_logged_once_and_recovered_from(netns, small_disk):
    settings = {**SHORT_IDLE_TIMEOUT, "store.queue_size": "1MiB"}
    with Daemon("-i", "tap0", namespace=netns, state=small_disk, settings=settings) as ntcd:
        fill_disk(small_disk / "filler")
        for sent in range(1000, 9000, 1000):
            netns.send(generate_datagrams(range(sent - 1000, sent)))
            ntcd.wait_for_packets(sent)
        wait_until(lambda: ntcd.get_status()["dropped"]["store_queue"] > 0
                   and "write queue is full" in ntcd.read_log())
        ntcd.ctl("flows")

        (small_disk / "filler").unlink()
        wait_until(lambda: "writes resumed" in ntcd.read_log())
        netns.send(generate_datagrams([sent]))
        wait_until(lambda: count_flows(ntcd.db, "end_reason = 'idle'")
                   + ntcd.get_status()["dropped"]["store_queue"] == sent + 1)
        wait_until(lambda: count_flows(ntcd.db, "end_reason IS NULL") == 0)
        assert ntcd.read_log().count("disk is full") == ntcd.read_log().count("write queue is full") == 1
        assert_consistent(ntcd.db)


def test_full_disk_in_file_mode_fails_and_keeps_committed_rows(small_disk):
    completed = run_program("ntcd", "-r", write_flows("many.pcap", 80000), "--state-dir", small_disk, status=1)
    stored = count_flows(small_disk / "flows.db")
    assert stored > 10000 and f"the disk is full; {stored} flows were stored" in completed.stderr
    assert_consistent(small_disk / "flows.db")


def test_retention_uses_insertion_time_and_keeps_labelled_flows():
    run_program("ntcd", "-r", write_flows("old.pcap", 3000), "--state-dir", "state")
    with Daemon() as ntcd:
        ntcd.ctl("label", "add", "ONE", "--flow", "7")
        ntcd.ctl("label", "add", "RULED", "--host", "10.0.0.9")
        assert count_flows(ntcd.db) == 3000
    with Daemon(settings={"store.max_age": "1s"}) as ntcd:
        wait_until(lambda: count_flows(ntcd.db) == 4 and ntcd.get_status()["stored_flows"] == 4)
        ntcd.ctl("explain", "7")
        ntcd.ctl("label", "remove", "RULED")
        wait_until(lambda: count_flows(ntcd.db) == 1)
        assert "removing the oldest" in ntcd.read_log()


def test_prune_deletes_unlabelled_flows_by_time_or_size():
    run_program("ntcd", "-r", write_flows("old.pcap", 20000), "--state-dir", "state")
    with Daemon() as ntcd:
        ntcd.ctl("label", "add", "RULED", "--host", "10.0.0.9")
        assert ntcd.ctl_json("prune")["removed_flows"] == 0
        pruned = ntcd.ctl_json("prune", "--before", int(get_start_time(5000)))
        assert (pruned["removed_flows"], pruned["kept_labelled"]) == (4995, 5)
        assert ntcd.ctl_json("prune", "--max-size", "2MB")["database_bytes"] == get_disk_bytes(ntcd.db) <= 2e6
        assert count_flows(ntcd.db,
                           "client_ip = '10.0.0.9'") == 20 < count_flows(ntcd.db) == ntcd.get_status()["stored_flows"]
        assert_consistent(ntcd.db)


def test_rule_matching_all_traffic_is_capped_by_size_limit(netns):
    limit, sent = 2_000_000, 30000
    with Daemon("-i", "tap0", namespace=netns, settings={**SHORT_IDLE_TIMEOUT, "store.max_size": f"{limit}B"}) as ntcd:
        ntcd.ctl("label", "add", "BUSY", "--port", "900")
        for first_index in range(0, sent, 500):
            netns.send(generate_datagrams(range(first_index, first_index + 500)))
            ntcd.wait_for_packets(first_index + 500)
            if first_index < 8000:
                wait_until(lambda: count_flows(ntcd.db, "end_reason IS NULL") < 2000)
        wait_until(lambda: count_flows(ntcd.db, f"id = {sent}") and not count_flows(ntcd.db, "end_reason IS NULL"))
        wait_until(lambda: get_disk_bytes(ntcd.db) <= limit)
        rule, = ntcd.ctl_json("label", "list")
        assert rule["full"] and 1000 <= rule["flows"] == count_flows(ntcd.db, f"id <= {rule['flows']}")
        assert ntcd.read_log().count("reached its quota") == 1


def test_file_exceeding_size_limit_prints_warning():
    completed = run_program("ntcd", "-r", write_flows("many.pcap", 60000), "-o", "store.max_size=10MB")
    assert "including flows from this run" in completed.stderr
    assert 5e6 < get_disk_bytes(Path("flows.db")) <= 10e6 and count_flows("flows.db", "id = 60000") == 1


@pytest.mark.long
def test_memory_and_size_are_constant_over_twenty_million_flows():
    total, batch, limit, samples = 20_000_000, 50_000, 200_000_000, []
    with subprocess.Popen([BIN / "ntcd", "-r", "-", "-o", f"store.max_size={limit}B"], stdin=subprocess.PIPE) as ntcd:
        ntcd.stdin.write(PCAP_HEADER)
        for first_index in range(0, total, batch):
            ntcd.stdin.write(make_pcap_records(first_index, batch))
            status = dict(line.split(":") for line in Path(f"/proc/{ntcd.pid}/status").read_text().splitlines())
            samples.append((int(status["VmHWM"].split()[0]), get_disk_bytes(Path("flows.db"))))
    assert ntcd.returncode == 0 and count_flows("flows.db", f"id = {total}") == 1
    print("peak kB and bytes on disk, at each quarter:", samples[len(samples) // 4 - 1::len(samples) // 4])
    memory, size = zip(*samples[len(samples) // 4:])
    assert memory[-1] <= 1.1 * memory[0]
    assert 0.75 * limit <= min(size) and max(size) <= limit


class CrashTester:
    """Kills a daemon during inserts, labelling, promotion and pruning, and checks that committed data persists."""

    def __init__(self, netns, ntcd):
        self.wire, self.ntcd = netns, ntcd
        self.flow_indexes, self.ports = itertools.count(), itertools.count(1)
        self.labels, self.rows = set(), set()
        self.prune_before = 0
        self.stopping = threading.Event()

    def send(self):
        while not self.stopping.wait(0.01):
            self.wire.send(generate_datagrams(itertools.islice(self.flow_indexes, 50)))

    def run_commands(self):
        while not self.stopping.is_set():
            port = next(self.ports) % 800 + 1
            if self.ntcd.ctl("label", "add", f"PORT{port}", "--port", port, status=None).returncode == 0:
                self.labels.add(f"PORT{port}")
            self.ntcd.ctl("model", "import", SOURCE / "tests/fixtures/version-1/small.model", status=None)
            self.ntcd.ctl("model", "promote", status=None)
            self.prune_before = int(time.time()) - 2
            self.ntcd.ctl("prune", "--before", self.prune_before, status=None)
            self.ntcd.ctl("model", "rollback", status=None)

    def kill_after(self, seconds, waits_for_commits):
        self.stopping.clear()
        self.ntcd.spawn()
        threads = [threading.Thread(target=target) for target in (self.send, self.run_commands)]
        for thread in threads:
            thread.start()
        time.sleep(seconds)
        if waits_for_commits:  # On a busy machine, nothing may be committed yet.
            wait_until(lambda: self.labels and query_database(self.ntcd.db, "SELECT 1 FROM store_state WHERE last_id"))
        with suppress(sqlite3.OperationalError):  # The database may not exist yet.
            self.rows |= self.query_stored_rows()
        assert self.ntcd.process.poll() is None, self.ntcd.read_log()
        self.ntcd.kill()
        self.stopping.set()
        for thread in threads:
            thread.join()

    def query_stored_rows(self):
        rows = self.ntcd.query("SELECT first_seen, id, client_ip, client_port FROM flows")
        return {tuple(row.values()) for row in rows}

    def check_recovery(self):
        self.ntcd.start()
        assert_consistent(self.ntcd.db)
        assert count_flows(self.ntcd.db, "end_reason IS NULL") == 0
        self.rows = {row for row in self.rows if row[0] > self.prune_before}
        assert self.rows <= self.query_stored_rows()
        assert self.labels <= {label["name"] for label in self.ntcd.ctl_json("label", "list")}
        assert self.ntcd.ctl_json("model", "show")["id"] == self.ntcd.get_status()["model_id"]
        self.ntcd.kill()


@pytest.mark.parametrize("kill_count", [6, pytest.param(200, marks=pytest.mark.long)])
def test_sigkill_at_random_times_loses_no_committed_data(netns, kill_count):
    rng = random.Random(kill_count)
    ntcd = Daemon("-i", "tap0", namespace=netns, settings=SHORT_IDLE_TIMEOUT)
    tester = CrashTester(netns, ntcd)
    try:
        for index in range(kill_count):
            # Even iterations kill during startup; the first one during database creation.
            tester.kill_after(rng.uniform(1, 2) if index % 2 else rng.uniform(0, 0.06), waits_for_commits=index == 1)
            if index % 2 or rng.random() < 0.5:
                tester.check_recovery()
    finally:
        with ntcd.runtime_directory:
            if ntcd.process:
                ntcd.kill()
    assert tester.labels and query_database(ntcd.db, "SELECT last_id FROM store_state")[0]["last_id"] > 0
