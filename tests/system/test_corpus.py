"""Real captures, from the directory NTC_CORPUS (default: ../shared/corpus)."""
import os
import subprocess
from pathlib import Path

import pytest
from metering import get_side_values, read_captures
from programs import SOURCE, run_program

CORPUS = Path(os.environ.get("NTC_CORPUS", SOURCE.parent / "shared/corpus"))
CAPTURES = sorted(path for path in CORPUS.glob("captures/**/*") if path.is_file())

pytestmark = [pytest.mark.long, pytest.mark.skipif(not CAPTURES, reason="there is no corpus")]


def count_packets(path):
    completed = subprocess.run(["tcpdump", "--count", "-r", path], capture_output=True, text=True, check=False)
    return int(completed.stdout.split()[0])


def test_every_packet_of_every_capture_is_in_a_flow_or_a_counter():
    result = read_captures(*CAPTURES, status=None)
    assert all("is truncated" in line for line in result.stderr.splitlines())
    assert {row["source"] for row in result.rows} == {str(path.resolve()) for path in CAPTURES}
    stored_packet_count = sum(sum(get_side_values(row, "packets")) for row in result.rows)
    assert stored_packet_count + sum(result.skipped.values()) == sum(map(count_packets, CAPTURES))


def test_every_capture_is_exported():
    completed = run_program("ntcd", "-r", *CAPTURES, "--features", "out.csv", "--window", "all", status=None)
    assert completed.returncode in (0, 1) and len(Path("out.csv").read_text().splitlines()) > len(CAPTURES)
