"""Import of a million label rows and retraining on 100,000 flows, during live capture."""
import csv
import os
import sqlite3
import subprocess
import threading
import time
from contextlib import closing, contextmanager
from itertools import cycle, islice
from pathlib import Path
from typing import Any, Iterator

from daemons import Daemon
from harness import Bench, require
from network import Namespace, create_veth_namespace

LABELLED_FLOWS, IMPORTED_ROWS, LIVE_RATE = 100_000, 1_000_000, 20_000


def write_labels(db: Path, path: Path, flow_count: int, row_count: int) -> int:
    """Writes `row_count` labels equal to the predictions, except for new classes on ports 53 and 123. Returns the
    number of flows labelled."""
    with closing(sqlite3.connect(f"{db.as_uri()}?mode=ro", uri=True)) as connection:
        labels = connection.execute("""
            SELECT proto, client_ip, client_port, server_ip, server_port, first_seen, last_seen,
                   CASE server_port WHEN 53 THEN 'RESOLVER' WHEN 123 THEN 'TIME' ELSE best_guess END
            FROM flows WHERE proto IN (6, 17) AND client_payload + server_payload > 0 AND best_guess IS NOT NULL
            LIMIT ?""", (flow_count,)).fetchall()
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["proto", "src_ip", "src_port", "dst_ip", "dst_port", "first_seen", "last_seen", "label"])
        writer.writerows(islice(cycle(labels), row_count))
    return len(labels)


@contextmanager
def generate_traffic(netns: Namespace, capture: Path) -> Iterator[None]:
    with netns.enter():
        sender = subprocess.Popen(["tcpreplay", "--loop=0", "--timer=nano", f"--pps={LIVE_RATE}", "--pps-multi=100",
                                   "--intf1=wire0", str(capture)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        yield
    finally:
        sender.kill()
        sender.wait()


@contextmanager
def measure_status_latency(ntcd: Daemon) -> Iterator[list[float]]:
    def poll_status() -> None:
        while not stop.wait(0.1):
            start = time.perf_counter()
            ntcd.get_status()
            latencies.append(time.perf_counter() - start)

    latencies: list[float] = []
    stop = threading.Event()
    poller = threading.Thread(target=poll_status)
    poller.start()
    try:
        yield latencies
    finally:
        stop.set()
        poller.join()


def count_lost(status: dict[str, Any]) -> int:
    return status["dropped"]["kernel"] + status["dropped"]["store_queue"]


def run(bench: Bench) -> None:
    if os.geteuid() != 0:
        print("  skipped: network namespaces need root")
        return
    trace, state, labels = bench.get_trace(), bench.work_directory / "retrain", bench.work_directory / "labels.csv"
    bench.run_once([bench.get_program("ntcd"), "-r", trace.path, "--state-dir", state])
    row_count = int(IMPORTED_ROWS * bench.scale)
    flows = write_labels(state / "flows.db", labels, int(LABELLED_FLOWS * bench.scale), row_count)

    with create_veth_namespace() as netns, Daemon("-i", "tap0", namespace=netns, state=state) as ntcd:
        netns.ip("link set tap0 mtu 65535", "link set wire0 mtu 65535")
        ntcctl = [bench.get_program("ntcctl"), "--socket", ntcd.socket]
        with generate_traffic(netns, trace.path), measure_status_latency(ntcd) as latencies:
            imported = bench.run_once([*ntcctl, "label", "import", labels])
            trained = bench.run_once([*ntcctl, "train", "--wait"])
        status = ntcd.get_status()
    require(status["packets"] > 0, "no live traffic arrived")
    note = f"while capturing {LIVE_RATE:,} packets a second"
    bench.print_metric(f"Import {row_count:,} label rows", imported.seconds, note=note)
    bench.print_metric(f"Retrain on {flows:,} labelled flows", trained.seconds, note=note, maximum=60)
    bench.print_metric("Slowest ntcctl status meanwhile", 1000 * max(latencies), "ms", maximum=100)
    bench.print_metric("Packets and rows lost meanwhile", count_lost(status), "", maximum=0)
