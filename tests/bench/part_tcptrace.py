"""Agreement of the TCP features with tcptrace, on the corpus and on recorded connections with loss."""
import signal
import socket
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator, Optional

from harness import Bench, require

CLIENT, CLIENT_GATEWAY, SERVER_GATEWAY, SERVER = "10.1.0.2", "10.1.0.1", "10.2.0.1", "10.2.0.2"
LOSS_PERCENT = {5000: 0, 5001: 1, 5002: 3, 5003: 8}  # By the server's port, in both directions.
BYTES_EACH_WAY = 2_000_000
TCPTRACE_SETTINGS = ["-o", "flow.active_timeout=30d", "-o", "flow.idle_timeout=1d", "-o", "flow.drop_duplicates=no"]


def receive_bytes(sock: socket.socket, size: int) -> None:
    while size and (data := sock.recv(min(size, 1 << 16))):
        size -= len(data)


def run_server(listener: socket.socket, delay: float) -> None:
    with listener, listener.accept()[0] as sock:
        time.sleep(delay)  # The receive window fills during the delay.
        receive_bytes(sock, BYTES_EACH_WAY)
        sock.sendall(bytes(BYTES_EACH_WAY))


def run_client(sock: socket.socket, port: int) -> None:
    with sock:
        sock.connect((SERVER, port))
        sock.sendall(bytes(BYTES_EACH_WAY))
        receive_bytes(sock, BYTES_EACH_WAY + 1)


@contextmanager
def capture_interface(interface: str, path: Path) -> Iterator[None]:
    command = ["tcpdump", "-Z", "root", "-B", "65536", "-s", "128", "-i", interface, "-w", str(path), "tcp"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as tcpdump:
        try:
            require(tcpdump.stderr and b"listening" in tcpdump.stderr.readline(), "tcpdump did not start")
            yield
            time.sleep(2)  # The kernel delivers the last ring block after a 1 s timeout.
        finally:
            tcpdump.send_signal(signal.SIGINT)


def record_lossy_connections(path: Path, sack: bool) -> Path:
    """Captures at the client while a router drops packets between two namespaces. Client segments are lost after the
    capture point, and server segments before it."""
    from network import Namespace

    with Namespace() as client, Namespace() as router, Namespace() as server, ThreadPoolExecutor(32) as pool:
        for host, link, address, gateway in [(client, "near", CLIENT, CLIENT_GATEWAY),
                                             (server, "far", SERVER, SERVER_GATEWAY)]:
            host.add_veth("eth0", link, router)
            router.ip(f"addr add {gateway}/24 dev {link}")
            host.ip(f"addr add {address}/24 dev eth0", f"route add default via {gateway}",
                    "link set eth0 gso_max_segs 1")
        drops = "\n".join(f"tcp {end} {port} numgen random mod 100 < {percent} drop"
                          for port, percent in LOSS_PERCENT.items() if percent for end in ("sport", "dport"))
        with router.enter():
            Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
            subprocess.run(["nft", "-f", "-"], text=True, check=True,
                           input="table ip loss { chain lossy { type filter hook forward priority 0\n"
                                 f"{drops}\n}}\n}}")
        with client.enter():
            Path("/proc/sys/net/ipv4/tcp_sack").write_text(str(int(sack)))
            with capture_interface("eth0", path):
                jobs = []
                for port in LOSS_PERCENT:
                    listener = server.socket()
                    listener.bind((SERVER, port))
                    listener.listen()
                    jobs += [pool.submit(run_server, listener, port % 2),
                             pool.submit(run_client, client.socket(), port)]
                for job in jobs:
                    job.result()
    return path


def measure_agreement(bench: Bench, title: str, captures: list[Path], settings: list[str],
                      target: Optional[float]) -> None:
    from exports import read_export
    from tcptrace import COUNTERS, FULL_SIZE, compare_connections

    table = bench.work_directory / "features.csv"
    connections = 0
    differing: Counter[int] = Counter()
    for capture in captures:
        table.write_text("")
        subprocess.run([bench.get_program("ntcd"), "-r", capture, "--features", table, "--window", "all", *settings],
                       capture_output=True, check=False)  # Some captures are truncated.
        for connection in compare_connections(capture, read_export(table)):
            connections += 1
            differing.update(value.number for value in connection.values if not value.is_within_tolerance())
    require(connections, "tcptrace found no complete connection")

    def compute_agreement_percent(numbers: list[int]) -> float:
        return 100 - 100 * sum(differing[number] for number in numbers) / (connections * len(numbers))

    others = [number for number in range(COUNTERS.stop, 153) if number not in FULL_SIZE]
    counters = compute_agreement_percent(list(COUNTERS))
    bench.print_metric(f"{title}: 31-58", counters, "%", f"{counters:.2f} over {connections} connections",
                       minimum=target)
    bench.print_metric(f"{title}: 59-124, 135-152", compute_agreement_percent(others), "%")
    bench.print_metric(f"{title}: 125-134", compute_agreement_percent(list(FULL_SIZE)), "%",
                       "tcptrace is wrong here on 64 bits")
    print("    differences by feature:", *(f"{number}:{count}" for number, count in sorted(differing.items())))


def run(bench: Bench) -> None:
    # tcptrace has no timeouts and counts a mirror port's copies, so the target is for the same settings.
    measure_agreement(bench, "Corpus, as tcptrace", bench.list_captures(), TCPTRACE_SETTINGS, 99.5)
    measure_agreement(bench, "Corpus, default settings", bench.list_captures(), [], None)
    recordings = [record_lossy_connections(bench.work_directory / f"loss-{number}.pcap", sack=number % 2 == 0)
                  for number in range(4)]
    measure_agreement(bench, "Recorded with loss", recordings, TCPTRACE_SETTINGS, 99.5)
