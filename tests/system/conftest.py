"""Fixtures shared by the system tests. NTC_BUILD is the path of the build directory."""
import signal

import pytest


@pytest.fixture(autouse=True)
def enter_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True, scope="session")
def restore_ignored_signals():
    """nohup and background jobs ignore these signals, and the programs under test would inherit that."""
    for signal_number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(signal_number) == signal.SIG_IGN:
            signal.signal(signal_number, signal.SIG_DFL)
