"""Runs ntcd in the background, with a private state directory and control socket."""
import json
import os
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager, nullcontext
from pathlib import Path

from programs import BIN, assert_no_sanitizer_report, query_database, run_program, wait_until


class Daemon:
    """`with Daemon("-i", "tap0", namespace=netns) as ntcd:` starts ntcd and waits until it serves requests. Leaving the
    block stops it and asserts exit status 0. start() restarts it on the same state directory."""

    def __init__(self, *args, namespace=None, state="state", settings=None, config=os.devnull, env=None,
                 program=BIN / "ntcd"):
        assert namespace or "-i" not in args, "capture only in a namespace that the test made"
        self.state = Path(state).resolve()
        self.db = self.state / "flows.db"
        # A Unix socket path is limited to 107 bytes, which a path under tmp_path may exceed.
        self.runtime_directory = tempfile.TemporaryDirectory(prefix="ntcd-")
        self.socket = Path(self.runtime_directory.name) / "ntcd.sock"
        self.log_path = Path(self.runtime_directory.name) / "log"
        self.args = [program, "-c", config, "--state-dir", self.state, "--socket", self.socket, *args]
        for key, value in (settings or {}).items():
            self.args += ["-o", f"{key}={value}"]
        self.namespace = namespace
        self.env = {**os.environ, **(env or {})}
        self.process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, exception_type, *_):
        with self.runtime_directory:
            try:
                if self.process and not exception_type:
                    self.stop()
            finally:
                if self.process:
                    self.kill()
                if exception_type:
                    print(self.read_log())

    def spawn(self):
        """Starts the process without waiting for its control socket."""
        with open(self.log_path, "ab") as log, self.namespace.enter() if self.namespace else nullcontext():
            self.process = subprocess.Popen(list(map(str, self.args)), stdin=subprocess.DEVNULL,
                                            stderr=log, env=self.env)

    def start(self):
        self.spawn()
        try:
            wait_until(self.is_listening)
            self.get_status()
        except BaseException:
            self.kill()
            raise
        return self

    def is_listening(self):
        assert self.process.poll() is None, self.read_log()
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self.socket)) == 0

    def wait(self, status=0):
        """Waits for the process to exit and asserts that its exit status is `status`."""
        assert self.process.wait(timeout=60) == status, self.read_log()
        self.process = None
        assert_no_sanitizer_report(self.read_log())

    def stop(self, signal_number=signal.SIGTERM):
        self.process.send_signal(signal_number)
        self.wait()

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process = None

    def read_log(self):
        return self.log_path.read_text(errors="replace")

    def ctl(self, *args, **options):
        return run_program("ntcctl", "--socket", self.socket, *args, **options)

    def ctl_json(self, *args, **options):
        return json.loads(self.ctl("--json", *args, **options).stdout)

    def get_status(self):
        return self.ctl_json("status")

    def query(self, *args):
        return query_database(self.db, *args)

    def wait_for_packets(self, count):
        """Waits until the packet counter reaches `count`, and returns the daemon's status."""
        wait_until(lambda: self.get_status()["packets"] >= count)
        return self.get_status()

    def wait_for_rows(self, count, condition="1"):
        """Waits until `count` flows match the SQL expression `condition`, and returns their rows."""
        sql = f"SELECT * FROM flows WHERE {condition} ORDER BY first_seen, id"
        wait_until(lambda: len(self.query(sql)) >= count)
        return self.query(sql)

    def read_proc(self, name):
        return Path(f"/proc/{self.process.pid}/{name}").read_text()

    @contextmanager
    def pause(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)
