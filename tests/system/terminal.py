"""Runs a shell command on a terminal, in a tmux server of its own."""
import subprocess
import tempfile

from programs import wait_until


class Terminal:
    def __init__(self, command, columns=120, rows=40):
        self.directory = tempfile.TemporaryDirectory(prefix="tmux-")
        self.tmux("new-session", "-d", "-x", columns, "-y", rows, f"{command}; echo exit status $?; read _")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.directory:
            self.tmux("kill-server")

    def tmux(self, *args):
        return subprocess.run(["tmux", "-u", "-f", "/dev/null", "-S", f"{self.directory.name}/socket", *map(str, args)],
                              capture_output=True, text=True, check=True).stdout

    def wait_for_text(self, text, *options):
        """Waits until the screen contains `text`, and returns the screen. `options` are passed to capture-pane."""
        return wait_until(lambda: text in (screen := self.tmux("capture-pane", "-p", *options)) and screen)
