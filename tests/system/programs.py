"""Runs the built programs and queries their databases."""
import os
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("NTC_BUILD", SOURCE / "build")).resolve()
BIN = BUILD / "bin"


def run_program(program, *args, status=0, timeout=300, text=True, **options):
    """Runs `program` and asserts that it exits with `status`, unless that is None, and prints no sanitizer report."""
    completed = subprocess.run([BIN / program, *map(str, args)], capture_output=True, text=text, timeout=timeout,
                               check=False, **options)
    assert_no_sanitizer_report(completed.stderr if text else completed.stderr.decode(errors="replace"))
    assert status is None or completed.returncode == status, \
        f"{program} exited {completed.returncode}: {completed.stderr}"
    return completed


def assert_no_sanitizer_report(log):
    assert "Sanitizer" not in log and "runtime error" not in log, log


def query_database(db, sql="SELECT * FROM flows ORDER BY first_seen, id", parameters=()):
    """Runs `sql` on a read-only connection to `db`, and returns the rows as dictionaries."""
    with closing(sqlite3.connect(f"{Path(db).resolve().as_uri()}?mode=ro", uri=True, timeout=10)) as connection:
        connection.row_factory = sqlite3.Row
        return [dict(row) for row in connection.execute(sql, parameters)]


def wait_until(condition, timeout=30):
    """Polls condition() and returns its first truthy result. Fails after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out after {timeout} s waiting for the condition"
        time.sleep(0.02)
    return result
