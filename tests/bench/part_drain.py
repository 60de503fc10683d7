"""The limit of live capture: the time to drain a capture buffer that filled while the reader was paused."""
import os
import signal
import time
from pathlib import Path

from daemons import Daemon
from harness import Bench, Trace, query_first_row, remove_database, require
from network import Namespace, create_veth_namespace
from part_live import find_last_match, replay_trace, start_peer, stop_and_get_cpu_seconds

TRACE_MULTIPLIERS = {"ordinary": 0.15, "phone": 0.09}  # nfpcapd's buffer is fixed at 256 MB.
SAMPLE_SECONDS = 0.005
IDLE_SECONDS = 0.05
BUSY_FRACTION = 0.3


def read_cpu_seconds(threads: list[Path]) -> float:
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9


def measure_drain(netns: Namespace, trace: Trace, pid: int, thread_name: str = "") -> float:
    """Sends `trace` while process `pid` is stopped. Returns the packets per second from its resumption until the
    threads whose names start with `thread_name` are idle."""
    threads = [thread for thread in Path(f"/proc/{pid}/task").iterdir()
               if (thread / "comm").read_text().startswith(thread_name)]
    os.kill(pid, signal.SIGSTOP)
    try:
        sent = replay_trace(netns, trace, None).sent
        cpu_seconds = read_cpu_seconds(threads)
    finally:
        start = last_busy = time.perf_counter()
        os.kill(pid, signal.SIGCONT)
    while time.perf_counter() - last_busy < IDLE_SECONDS:
        time.sleep(SAMPLE_SECONDS)
        previous_seconds, cpu_seconds = cpu_seconds, read_cpu_seconds(threads)
        if cpu_seconds - previous_seconds > BUSY_FRACTION * SAMPLE_SECONDS:
            last_busy = time.perf_counter()
    return sent / (last_busy - start)


def drain_ntcd(bench: Bench, netns: Namespace, trace: Trace, thread_count: int) -> float:
    settings = {"capture.buffer_size": "512MiB", "capture.threads": thread_count}
    with Daemon("-i", "tap0", namespace=netns, state=bench.work_directory / "drain", settings=settings) as ntcd:
        rate = measure_drain(netns, trace, ntcd.process.pid, "ntcd-capture")
        time.sleep(1)  # For the queued rows.
        status = ntcd.get_status()
    require(status["packets"] >= trace.packets and not any(status["dropped"].values()), f"ntcd lost data: {status}")
    require(query_first_row(ntcd.db, "SELECT sum(packets) FROM flows")[0] > 0.99 * trace.packets,
            "ntcd stored too few packets")
    remove_database(ntcd.db)
    return rate


def drain_ndpi(bench: Bench, netns: Namespace, trace: Trace) -> float:
    library, output = bench.work_directory / "large_ring.so", bench.work_directory / "ndpi.txt"
    bench.run_once(["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("large_ring.c"), "-lpcap"])
    with start_peer(netns, ["ndpiReader", "-i", "tap0"], output, {"LD_PRELOAD": str(library)}) as reader:
        rate = measure_drain(netns, trace, reader.pid)
        stop_and_get_cpu_seconds(reader)
    require(int(find_last_match(r"of (\d+) packets total", output.read_text())) >= trace.packets,
            "ndpiReader lost packets")
    return rate


def drain_nfpcapd(bench: Bench, netns: Namespace, trace: Trace) -> float:
    output = bench.work_directory / "nfpcapd.txt"
    with start_peer(netns, ["nfpcapd", "-i", "tap0", "-w", bench.work_directory], output) as reader:
        rate = measure_drain(netns, trace, reader.pid)
        stop_and_get_cpu_seconds(reader)
    require(int(find_last_match(r"Total: Processed: (\d+)", output.read_text())) >= trace.packets,
            f"nfpcapd lost packets: {output.read_text()}")
    return rate


def run(bench: Bench) -> None:
    if os.geteuid() != 0:
        print("  skipped: network namespaces need root")
        return
    for mix, multiplier in TRACE_MULTIPLIERS.items():
        trace = bench.get_trace(mix, multiplier)
        with create_veth_namespace() as netns:
            netns.ip("link set tap0 mtu 65535", "link set wire0 mtu 65535")
            peer_rates = {"nfpcapd": drain_nfpcapd(bench, netns, trace), "ndpiReader": drain_ndpi(bench, netns, trace)}
            for thread_count in (1, 2):
                rate = drain_ntcd(bench, netns, trace, thread_count)
                for peer, peer_rate in peer_rates.items():
                    bench.print_comparison(f"{mix}, capture.threads = {thread_count}", rate / 1000, peer,
                                           peer_rate / 1000, "kpps", higher_is_better=True)
