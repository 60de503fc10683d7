"""Runs Debian's IPFIX collectors on loopback in a private network namespace, and reads their output."""
import csv
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

from programs import wait_until

PORT = 4739
URL = f"udp://127.0.0.1:{PORT}"
RECEIVE_BUFFER_SIZE = 4 << 20  # The default overflows if the collector is not scheduled for 50 ms.
NFACCTD_CONFIG = f"""
nfacctd_ip: 127.0.0.1
nfacctd_port: {PORT}
nfacctd_pipe_size: {RECEIVE_BUFFER_SIZE}
plugins: print
aggregate_primitives: primitives.lst
aggregate: class, category, service, server_name
print_refresh_time: 1
print_output: csv
print_output_file: totals.csv
print_output_file_append: true
"""
NFACCTD_PRIMITIVES = """
name=category field_type=372 len=32 semantics=str
name=service field_type=374 len=64 semantics=str
name=server_name field_type=460 len=vlen semantics=str
"""


def read_udp_sockets(process):
    return Path(f"/proc/{process.pid}/net/udp").read_text()


@contextmanager
def run_collector(namespace, directory, *command):
    """Runs `command` in `directory` until the block ends and it has read every datagram. Its log is `directory`/log."""
    with namespace.enter(), open(directory / "log", "w") as log:
        process = subprocess.Popen(command, cwd=directory, stdout=log, stderr=log)
    try:
        wait_until(lambda: f":{PORT:04X} " in read_udp_sockets(process))
        yield
        wait_until(lambda: f":{PORT:04X} 00000000:0000 07 00000000:00000000" in read_udp_sockets(process))
    finally:
        process.send_signal(signal.SIGINT)
        process.wait(timeout=60)


def run_nfcapd(namespace, directory):
    (directory / "flows").mkdir(parents=True)
    return run_collector(namespace, directory, "nfcapd", "-w", "flows", "-b", "127.0.0.1", "-p", str(PORT),
                         "-B", str(RECEIVE_BUFFER_SIZE))


def read_nfcapd_records(directory, output_format):
    """Returns the fields of each record, as selected by nfdump's `output_format`."""
    output = subprocess.check_output(["nfdump", "-R", directory / "flows", "-q", "-N", "-6", "-o",
                                      f"fmt:{output_format}"], text=True)
    return [line.split() for line in output.splitlines()]


@contextmanager
def run_nfacctd(namespace, directory):
    directory.mkdir()
    (directory / "nfacctd.conf").write_text(NFACCTD_CONFIG)
    (directory / "primitives.lst").write_text(NFACCTD_PRIMITIVES)
    with run_collector(namespace, directory, "nfacctd", "-f", "nfacctd.conf"):
        # The print plugin is not woken for records that arrive before its first poll, which precedes its first purge.
        wait_until(lambda: all(text in (directory / "log").read_text() for text in ("waiting for", "cache - END")))
        yield


def read_nfacctd_rows(directory):
    """Returns the complete rows that nfacctd has written so far."""
    path = directory / "totals.csv"
    return list(csv.DictReader(path.read_text().split("\n")[:-1])) if path.exists() else []
