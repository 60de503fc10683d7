"""Live capture on a veth pair, compared with ndpiReader: maximum lossless rate, and CPU time per packet."""
import os
import re
import signal
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Iterator, Optional, Sequence

from daemons import Daemon
from harness import Bench, Trace, query_first_row, remove_database, require
from network import Namespace, create_veth_namespace

SEARCH_STEPS = 4


@dataclass
class Replay:
    sent: int
    rate: float  # Packets a second.
    received: int = 0
    cpu_seconds: float = 0


def replay_trace(netns: Namespace, trace: Trace, rate: Optional[float]) -> Replay:
    """Sends `trace` from memory at `rate` packets per second, or at top speed if `rate` is None."""
    speed = [f"--pps={rate:.0f}", "--pps-multi=32"] if rate else ["--topspeed"]
    with netns.enter():
        report = subprocess.run(["tcpreplay", "--quiet", "--preload-pcap", "--no-flow-stats", *speed, "--intf1=wire0",
                                 str(trace.path)], capture_output=True, text=True, check=True).stdout
    result = Replay(int(find_last_match(r"Actual: (\d+) packets", report)),
                    float(find_last_match(r"([\d.]+) pps", report)))
    time.sleep(1)  # For the last block of packets to leave the kernel.
    return result


def find_last_match(pattern: str, text: str) -> str:
    matches = re.findall(pattern, text)
    require(matches, f"no '{pattern}' in: {text}")
    return str(matches[-1])


def stop_and_get_cpu_seconds(process: "subprocess.Popen[bytes]") -> float:
    """Sends SIGINT to `process`, and returns its total CPU time, including shutdown."""
    process.send_signal(signal.SIGINT)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    require(process.returncode == 0, f"{process.args!r} exited with {process.returncode}")
    return usage.ru_utime + usage.ru_stime


def replay_to_ntcd(bench: Bench, netns: Namespace, trace: Trace, rate: Optional[float]) -> Replay:
    with Daemon("-i", "tap0", namespace=netns, state=bench.work_directory / "live") as ntcd:
        result = replay_trace(netns, trace, rate)
        status = ntcd.get_status()
        result.cpu_seconds = stop_and_get_cpu_seconds(ntcd.process)
        ntcd.process = None
    result.received = status["packets"] if status["dropped"]["store_queue"] == 0 else 0
    stored = query_first_row(ntcd.db, "SELECT sum(client_packets + server_packets) FROM flows")[0]
    require(stored > 0.9 * result.received, "ntcd stored too few packets")
    remove_database(ntcd.db)
    return result


@contextmanager
def start_peer(netns: Namespace, command: Sequence[object], output: Path,
               environment: Optional[dict[str, str]] = None) -> Iterator["subprocess.Popen[bytes]"]:
    """Yields the process of `command` once it captures."""
    with output.open("wb") as file, netns.enter():
        peer = subprocess.Popen(list(map(str, command)), stdout=file, stderr=subprocess.STDOUT,
                                env=os.environ | (environment or {}))
    try:
        while "socket" not in Path(f"/proc/{peer.pid}/maps").read_text():
            require(peer.poll() is None, output.read_text())
            time.sleep(0.1)
        time.sleep(1)  # It loads its tables after it has opened the interface.
        yield peer
    finally:
        peer.kill()


def replay_to_ndpi(bench: Bench, netns: Namespace, trace: Trace, rate: Optional[float]) -> Replay:
    output = bench.work_directory / "ndpi.txt"
    with start_peer(netns, ["ndpiReader", "-i", "tap0"], output) as reader:
        result = replay_trace(netns, trace, rate)
        result.cpu_seconds = stop_and_get_cpu_seconds(reader)
    result.received = int(find_last_match(r"of (\d+) packets total", output.read_text()))
    return result


def find_max_lossless_rate(replay_at_rate: Callable[[Optional[float]], Replay]) -> tuple[Replay, bool]:
    """Bisects for the highest lossless rate. Returns that run, and whether the sender was the bottleneck."""
    result = replay_at_rate(None)
    if result.received >= result.sent:
        return result, True
    best, low, high = None, 0.0, result.rate
    for _ in range(SEARCH_STEPS):
        rate = (low + high) / 2
        result = replay_at_rate(rate)
        if result.received >= result.sent:
            best, low = result, rate
        else:
            high = rate
    require(best, f"packets were lost even at {high:.0f} a second")
    return best or result, False


def run(bench: Bench) -> None:
    if os.geteuid() != 0:
        print("  skipped: network namespaces need root")
        return
    trace = bench.get_trace(multiplier=0.5)
    with create_veth_namespace() as netns:
        netns.ip("link set tap0 mtu 65535", "link set wire0 mtu 65535")
        ntcd_result, at_limit = find_max_lossless_rate(lambda rate: replay_to_ntcd(bench, netns, trace, rate))
        ndpi_result, _ = find_max_lossless_rate(lambda rate: replay_to_ndpi(bench, netns, trace, rate))
    bench.print_comparison("Live, no loss" + (" (the sender's limit)" if at_limit else ""), ntcd_result.rate / 1000,
                           "ndpiReader", ndpi_result.rate / 1000, "kpps", target=None if at_limit else 2,
                           higher_is_better=True)
    bench.print_comparison("Live, processor time per packet", 1e9 * ntcd_result.cpu_seconds / ntcd_result.sent,
                           "ndpiReader", 1e9 * ndpi_result.cpu_seconds / ndpi_result.sent, "ns", target=4)
