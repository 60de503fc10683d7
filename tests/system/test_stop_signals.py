"""Every signal that asks to stop stores what was read, and leaves no partial file."""
import array
import fcntl
import os
import resource
import signal
import subprocess
import termios
from contextlib import contextmanager
from pathlib import Path

import pytest
from daemons import Daemon
from metering import write_capture
from network import create_veth_namespace
from packets import CLIENT, Endpoint, encode_pcap, make_connection
from programs import BIN, query_database, wait_until

STOP_SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGXCPU]
PACKETS = [packet for index in range(5) for packet in make_connection(client=Endpoint(CLIENT.ip, 40000 + index))[:7]]


def count_unread_bytes(pipe):
    count = array.array("i", [0])
    fcntl.ioctl(pipe, termios.FIONREAD, count)
    return count[0]


@contextmanager
def start_on_silent_pipe(data, program, *args):
    """Yields a process that has read `data` from its standard input, which stays open."""
    with subprocess.Popen([BIN / program, *args], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL,
                          stderr=subprocess.PIPE, bufsize=0) as process:
        try:
            process.stdin.write(data)
            wait_until(lambda: count_unread_bytes(process.stdin) == 0)
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("signal_number", STOP_SIGNALS)
def test_signal_stores_flows_from_silent_pipe(signal_number):
    with start_on_silent_pipe(encode_pcap(PACKETS + PACKETS[:1])[:-9], "ntcd", "-r", "-") as ntcd:
        ntcd.send_signal(signal_number)
        ntcd.send_signal(signal_number)
        assert ntcd.wait(timeout=60) == 1
        [message] = ntcd.stderr.read().splitlines()
    assert b"interrupted" in message
    assert [row["end_reason"] for row in query_database("flows.db")] == ["shutdown"] * 5


@pytest.mark.parametrize("signal_number", STOP_SIGNALS[:3])
def test_signal_completes_feature_table(signal_number):
    with start_on_silent_pipe(encode_pcap(PACKETS), "ntcd", "-r", "-", "--features", "out.csv") as ntcd:
        ntcd.send_signal(signal_number)
        assert ntcd.wait(timeout=60) == 1
    assert os.listdir() == ["out.csv"] and len(Path("out.csv").read_text().splitlines()) == 1 + 5


def test_closed_standard_error_loses_no_flow():
    paths = [write_capture(b"junk", "a"), write_capture(b"junk", "b")]
    with start_on_silent_pipe(encode_pcap(PACKETS), "ntcd", "-r", "-", *paths) as ntcd:
        ntcd.stderr.close()
        ntcd.stdin.close()
        assert ntcd.wait(timeout=60) == 1
    assert len(query_database("flows.db")) == 5


def test_signal_ends_wait_for_named_pipe():
    os.mkfifo("pipe")
    with start_on_silent_pipe(encode_pcap(PACKETS), "ntcd", "-r", "-", "pipe") as ntcd:
        ntcd.stdin.close()
        wait_until(lambda: any(os.path.realpath(fd).endswith("/pipe") for fd in Path(f"/proc/{ntcd.pid}/fd").iterdir()))
        ntcd.terminate()
        assert ntcd.wait(timeout=60) == 1
    assert len(query_database("flows.db")) == 5


@pytest.mark.parametrize("signal_number", STOP_SIGNALS[:3])
def test_stopped_trainer_leaves_no_file(signal_number):
    with start_on_silent_pipe(b"size,class\n1,a\n", "ntc-train", "--table", "-", "-o", "out.model") as trainer:
        trainer.send_signal(signal_number)
        assert trainer.wait(timeout=60) != 0
    assert not os.listdir()


@pytest.mark.parametrize("signal_number", STOP_SIGNALS[:3])
@pytest.mark.parametrize("command", ["backup", "report -o", "metrics -o", "model export"])
def test_stopped_ntcctl_keeps_the_previous_file_and_leaves_no_other(command, signal_number):
    with Daemon() as ntcd:
        os.mkdir("output")
        Path("output/file").write_text("previous")
        # The signal arrives when the new file is written but not yet renamed.
        completed = subprocess.run(["strace", "-e", "trace=fsync", "-e", f"inject=fsync:signal={signal_number}",
                                    BIN / "ntcctl", "--socket", ntcd.socket, *command.split(), "output/file"],
                                   capture_output=True, check=False)
    assert completed.returncode == -signal_number, completed.stderr
    assert os.listdir("output") == ["file"] and Path("output/file").read_text() == "previous"


@pytest.mark.threads
@pytest.mark.parametrize("signal_number", [signal.SIGQUIT, signal.SIGXCPU])
def test_signal_stores_open_flows_of_daemon(signal_number):
    with create_veth_namespace() as netns, Daemon("-i", "tap0", namespace=netns) as ntcd:
        netns.send(PACKETS)
        ntcd.stop(signal_number)
    assert [row["end_reason"] for row in ntcd.query()] == ["shutdown"] * 5


@pytest.mark.parametrize("kibibytes", [100000, 300000, 400000, 450000])
def test_address_space_limit_is_named(kibibytes):
    if any(name in (BIN / "ntcd").read_bytes() for name in (b"__asan_init", b"__tsan_init")):
        pytest.skip("sanitizers need terabytes of address space")
    completed = subprocess.run([BIN / "ntcd", "-r", write_capture(PACKETS), "--features", "out.csv", "--window", "all"],
                               preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (kibibytes * 1024,) * 2),
                               capture_output=True, text=True, check=False)
    assert (completed.returncode, f"ulimit -v {kibibytes}" in completed.stderr) in ((0, False), (1, True))
    assert Path("out.csv").exists() == (completed.returncode == 0)
