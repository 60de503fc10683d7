"""The daemon without traffic: its command line, settings, socket, access rules and systemd protocol."""
import grp
import os
import signal
import socket
import stat
import struct
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from daemons import Daemon
from network import LIBC, create_veth_namespace
from packets import make_connection, write_pcap
from programs import BIN, query_database, run_program, wait_until

NOBODY = 65534
PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT, WAIT_FOR_THREADS = 17, 0x4206, 0x4207, 0x40000000
STATUS_REQUEST = bytes.fromhex("00000002 0a00")


@pytest.mark.parametrize("args, message", [
    (["--sokcet", "x"], "did you mean --socket?"),
    (["-r"], "-r needs a value: CAPTURE"),
    (["a.pcap"], "-r reads a capture"),
    (["-r", "a.pcap", "-i", "x"], "only one of them"),
    (["-r", "a.pcap", "--window", "4"], "--window needs --features"),
    (["-r", "a.pcap", "--db", ""], "--db is empty"),
    (["--features", "x.csv"], "give them with -r"),
    (["-o", "flow.linger"], "expected KEY=VALUE"),
    (["-o", "flow.lingr=1"], "did you mean flow.linger?"),
    (["-o", "flow.max_flows=lots"], "flow.max_flows: 'lots'"),
])
def test_usage_error_messages(args, message):
    completed = run_program("ntcd", "--check", "-c", os.devnull, *args, status=2)
    assert message in completed.stderr and not completed.stdout


def test_check_option_creates_no_files():
    Path("good.conf").write_text("[store]\nstate_dir = state\n")
    Path("bad.conf").write_text("\n\nstore.maxsize = 1 GB\n")
    Path("model.conf").write_text("model.file = good.conf\n")
    assert "valid" in run_program("ntcd", "--check", "-c", "good.conf").stdout
    assert "bad.conf:3: " in run_program("ntcd", "--check", "-c", "bad.conf", status=1).stderr
    assert "good.conf" in run_program("ntcd", "--check", "-c", "model.conf", status=1).stderr
    assert "missing.conf" in run_program("ntcd", "--check", "-c", "missing.conf", status=1).stderr
    assert not Path("state").exists()


def test_command_line_overrides_configuration_file():
    Path("ntcd.conf").write_text("store.db = from-file.db\n")
    write_pcap("a.pcap", make_connection())
    run_program("ntcd", "-r", "a.pcap", "-c", "ntcd.conf")
    run_program("ntcd", "-r", "a.pcap", "-c", "ntcd.conf", "--state-dir", "new/state")
    run_program("ntcd", "--db", "given.db", "--state-dir", "unused", "-r", "a.pcap")
    run_program("ntcd", "-r", "a.pcap")
    assert [len(query_database(db)) for db in ("from-file.db", "new/state/flows.db", "given.db", "flows.db")] == [1] * 4


@pytest.mark.threads
def test_reload_is_atomic():
    config = Path("ntcd.conf")
    config.write_text("")
    with Daemon(config=config) as ntcd:
        for invalid_line, message in (("flow.lingr = 1", "ntcd.conf:2"),
                                      ("model.file = missing.model", "missing.model")):
            config.write_text(f"store.max_size = 1 GB\n{invalid_line}\n")
            assert message in ntcd.ctl("reload", status=1).stderr
        ntcd.process.send_signal(signal.SIGHUP)
        wait_until(lambda: ntcd.read_log().count("not reloaded") == 3)

        config.write_text("store.max_size = 1 GB\ncapture.threads = 2\n")
        assert ntcd.ctl_json("reload") == {"applied": ["store.max_size"], "needs_restart": ["capture.threads"]}
        assert ntcd.ctl_json("reload") == {"applied": [], "needs_restart": ["capture.threads"]}


def test_second_daemon_is_rejected():
    with Daemon() as first:
        for state, socket_path in ((first.state, "other.sock"), (first.state, first.socket), ("other", first.socket)):
            completed = run_program("ntcd", "-c", os.devnull, "--state-dir", state, "--socket", socket_path, status=1)
            assert "another" in completed.stderr
        assert first.get_status()["packets"] == 0


def test_regular_file_at_socket_path_is_kept():
    Path("notes").write_text("precious")
    assert "not a socket" in run_program("ntcd", "-c", os.devnull, "--state-dir", "s", "--socket", "notes",
                                         status=1).stderr
    assert Path("notes").read_text() == "precious"


def test_files_are_not_world_accessible():
    with Daemon() as ntcd:
        assert stat.S_IMODE(ntcd.socket.stat().st_mode) == 0o660
        assert stat.S_IMODE(ntcd.state.stat().st_mode) == 0o750
        assert {stat.S_IMODE(file.stat().st_mode) for file in ntcd.state.iterdir()} == {0o640}


@pytest.mark.skipif(os.geteuid() != 0 or "4294967295" not in Path("/proc/self/uid_map").read_text(),
                    reason="needs a second user")
def test_group_can_query_and_only_admins_can_modify():
    def run_as_user(groups, *args):
        # Execute by file descriptor, because NOBODY may lack search permission on the build directory.
        with open(BIN / "ntcctl", "rb") as program:
            return subprocess.run([f"/proc/self/fd/{program.fileno()}", "--socket", ntcd.socket, *args], user=NOBODY,
                                  group=NOBODY, extra_groups=groups, pass_fds=[program.fileno()], cwd="/",
                                  capture_output=True, text=True, check=False)

    analyst, admin = [os.getegid()], [os.getegid(), grp.getgrnam("adm").gr_gid]
    with Daemon(settings={"control.admin_group": "adm"}) as ntcd:
        ntcd.socket.parent.chmod(0o755)
        assert "no permission to use" in run_as_user([], "status").stderr
        assert run_as_user(analyst, "status").returncode == 0
        for command in ("stop", "reload", "prune", "train", "train cancel", "model rollback", "label remove 1"):
            completed = run_as_user(analyst, *command.split())
            assert completed.returncode == 1 and "no permission to change" in completed.stderr, command
        assert run_as_user(admin, "reload").returncode == 0


def connect_client(ntcd):
    client = socket.socket(socket.AF_UNIX)
    client.connect(str(ntcd.socket))
    return client


def read_reply(client):
    size, = struct.unpack("!I", client.recv(4, socket.MSG_WAITALL))
    return client.recv(size, socket.MSG_WAITALL)


@pytest.mark.parametrize("sent, message", [
    (b"\xff\xff\xff\xff", b"past the limit"),
    (b"GET / HTTP/1.0\r\n\r\n", b"past the limit"),
    (bytes.fromhex("00000000"), b"no command"),
    (bytes.fromhex("00000003 ffffff"), b"malformed"),
    (bytes.fromhex("00000003 fa0100"), b"does not know"),
])
def test_malformed_request_gets_error_and_disconnect(sent, message):
    with Daemon() as ntcd, connect_client(ntcd) as client:
        client.sendall(sent)
        assert message in read_reply(client)
        assert client.recv(1) == b""
        ntcd.get_status()


def test_fragmented_and_pipelined_requests():
    with Daemon() as ntcd, connect_client(ntcd) as client:
        for byte in STATUS_REQUEST:
            client.sendall(bytes([byte]))
            ntcd.get_status()
        client.sendall(STATUS_REQUEST * 3)
        client.shutdown(socket.SHUT_WR)
        assert all(b"flows.db" in read_reply(client) for _ in range(4))


def test_idle_slow_and_non_reading_clients_do_not_block_others():
    with Daemon() as ntcd, ExitStack() as clients:
        for index in range(300):
            client = clients.enter_context(connect_client(ntcd))
            client.setblocking(False)
            with suppress(BlockingIOError):
                client.send([b"", struct.pack("!I", 200000) + bytes(100000), STATUS_REQUEST * 30000][index % 3])
        assert ntcd.get_status()["packets"] == 0
        assert len(os.listdir(f"/proc/{ntcd.process.pid}/fd")) < 100
        # The last client never reads, so the daemon stops reading its requests instead of buffering replies.
        with pytest.raises(BlockingIOError):
            for _ in range(20):
                client.send(STATUS_REQUEST * 30000)


def test_client_disconnects_before_reply():
    with Daemon() as ntcd:
        for request in ("2200", "6a00", "2a0d 0a0141 4a08 0a04706f7274 1850", "4203 0a0178"):
            with connect_client(ntcd) as client:
                body = bytes.fromhex(request)
                client.sendall(struct.pack("!I", len(body)) + body)
        wait_until(lambda: "A" in ntcd.ctl("label", "list").stdout.split())


@contextmanager
def mock_service_manager():
    """Yields the environment variables for a daemon, and the list that collects its sd_notify messages."""
    def receive_notifications():
        while message := notify_socket.recv(4096):
            notifications.extend(message.decode().splitlines())

    notifications = []
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify_socket:
        notify_socket.bind("notify")
        listener = threading.Thread(target=receive_notifications)
        listener.start()
        try:
            yield {"NOTIFY_SOCKET": "/proc/self/cwd/notify", "WATCHDOG_USEC": "400000"}, notifications
        finally:
            notify_socket.shutdown(socket.SHUT_RD)
            listener.join()


@contextmanager
def suspend_thread(ntcd, name):
    """Suspends the daemon's thread `name` with ptrace for the duration of the block."""
    tasks = Path(f"/proc/{ntcd.process.pid}/task")
    thread = next(int(task.name) for task in tasks.iterdir() if (task / "comm").read_text().strip() == name)
    if LIBC.ptrace(PTRACE_SEIZE, thread, None, None) != 0:
        pytest.skip("ptrace is not allowed")
    LIBC.ptrace(PTRACE_INTERRUPT, thread, None, None)
    os.waitpid(thread, WAIT_FOR_THREADS)
    try:
        yield
    finally:
        LIBC.ptrace(PTRACE_DETACH, thread, None, None)


@pytest.mark.parametrize("thread", ["ntcd-capture", "ntcd-store"])
def test_watchdog_keepalive_stops_while_a_thread_hangs(thread):
    with (create_veth_namespace() as netns, mock_service_manager() as (env, notifications),
          Daemon("-i", "tap0", namespace=netns, env=env) as ntcd):
        wait_until(lambda: "WATCHDOG=1" in notifications)
        assert notifications[0] == "READY=1"
        with suspend_thread(ntcd, thread):
            keepalive_count = notifications.count("WATCHDOG=1")
            time.sleep(2.5)
            assert notifications.count("WATCHDOG=1") <= keepalive_count + 2
        wait_until(lambda: notifications.count("WATCHDOG=1") > keepalive_count + 4)
        ntcd.stop()
        wait_until(lambda: "STOPPING=1" in notifications)
