"""Shared benchmark code: input traces, timing and result output.

A part is a module part_NAME.py in this directory, with a docstring and a function run(bench: Bench).
"""
import json
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Callable, Optional, Sequence

from phone_flows import write_phone_flows

SOURCE = Path(__file__).resolve().parents[2]
MIXES = ("ordinary", "phone", "tiny", "huge", "ipv6", "tunnel")


class BenchmarkError(Exception):
    """A program failed or produced incomplete output, so its timing is invalid."""


@dataclass
class Trace:
    path: Path
    packets: int
    flows: int

    def matches_flow_count(self, flows: int) -> bool:
        """Allows a 1% deficit: some source flows are tunnels, whose replicas share the same inner flow keys."""
        return flows >= 0.99 * self.flows


@dataclass
class Run:
    seconds: float
    cpu_seconds: float
    megabytes: float  # Peak resident size of the largest process.
    stdout: str
    stderr: str


def require(condition: object, message: str) -> None:
    if not condition:
        raise BenchmarkError(message)


def query_first_row(db: Path, sql: str) -> Any:
    """Runs `sql` on a read-only connection to `db`, and returns the first row."""
    with closing(sqlite3.connect(f"{db.resolve().as_uri()}?mode=ro", uri=True)) as connection:
        return connection.execute(sql).fetchone()


def remove_database(db: Path) -> None:
    for file in db.parent.glob(db.name + "*"):
        file.unlink()


@dataclass
class Bench:
    build: Path
    work_directory: Path  # Temporary; deleted on exit.
    corpus: Optional[Path]  # Holds captures/ and labels.csv.
    scale: float  # Multiplies the size of the inputs.
    repeats: int
    missed_targets: list[str] = field(default_factory=list)
    traces: dict[str, Trace] = field(default_factory=dict)

    def get_program(self, name: str) -> Path:
        """Returns the path of the built program `name`: ntcd, ntcctl, ntc-train or bench_NAME."""
        return self.build / ("tests" if name.startswith("bench_") else "bin") / name

    def list_captures(self) -> list[Path]:
        if self.corpus:
            return sorted(self.corpus.rglob("*.pcap*"))
        return [SOURCE / "etc/sample.pcap"]

    def get_trace(self, mix: str = "ordinary", multiplier: float = 1) -> Trace:
        """Returns a trace of about 3 million * `multiplier` * `scale` packets, generating it if its file is missing."""
        path = self.work_directory / f"{mix}-{multiplier:g}.pcap"
        if not path.exists():
            captures = ([write_phone_flows(self.work_directory / "phone-flows.pcap")] if mix == "phone"
                        else self.list_captures())
            generated = self.run_once([self.get_program("bench_trace"), path, mix, self.scale * multiplier, *captures])
            self.traces[path.name] = Trace(path, **json.loads(generated.stdout))
            subprocess.run(["sync", path], check=True)  # Otherwise writeback would slow the first timed run.
        return self.traces[path.name]

    def run_once(self, command: Sequence[object], output: Optional[Path] = None, status: int = 0) -> Run:
        """Runs a command, with its standard output in Run.stdout or else in the file `output`."""
        usage, stdout = self.work_directory / "usage", output or self.work_directory / "stdout"
        # A child's peak memory starts at its parent's, so the parent must be small: GNU time, not Python.
        timed_command = ["/usr/bin/time", "-q", "-o", str(usage), "-f", "%U %S %M", *map(str, command)]
        with stdout.open("wb") as file:
            start = time.perf_counter()
            completed = subprocess.run(timed_command, stdin=subprocess.DEVNULL, stdout=file, stderr=subprocess.PIPE,
                                       errors="replace", check=False)
            seconds = time.perf_counter() - start
        require(completed.returncode == status,
                f"{command[0]} exited with {completed.returncode}: {completed.stderr[-2000:]}")
        user, system, kilobytes = map(float, usage.read_text().split())
        text = "" if output else stdout.read_text(errors="replace")
        return Run(seconds, user + system, kilobytes / 1024, text, completed.stderr)

    def run_fastest(self, command: Sequence[object], setup: Callable[[], object] = lambda: None,
                    output: Optional[Path] = None, repeats: Optional[int] = None) -> Run:
        """Runs `command` `repeats` times, calling `setup` before each, and returns the fastest run."""
        runs = []
        for _ in range(repeats or self.repeats):
            setup()
            runs.append(self.run_once(command, output))
        return min(runs, key=lambda run: run.seconds)

    def run_interleaved(self, *workloads: Callable[["Bench"], Run]) -> list[Run]:
        """Returns the fastest run of each workload. Runs are interleaved, so background load affects all equally."""
        single = replace(self, repeats=1)
        rounds = [[workload(single) for workload in workloads] for _ in range(self.repeats)]
        return [min(runs, key=lambda run: run.seconds) for runs in zip(*rounds)]

    def print_comparison(self, title: str, value: float, peer_name: str, peer_value: float, unit: str = "s",
                         target: Optional[float] = None, higher_is_better: bool = False) -> None:
        """Prints the ratio by which `value` is better than `peer_value`. `target` is the minimum ratio."""
        ratio = value / peer_value if higher_is_better else peer_value / value
        details = f"{peer_name} {_format_quantity(peer_value, unit)}: {ratio:.1f}x"
        self._print_row(title, _format_quantity(value, unit), details, target and f"{target:g}x",
                        not target or ratio >= target)

    def print_metric(self, title: str, value: float, unit: str = "s", note: str = "",
                     maximum: Optional[float] = None, minimum: Optional[float] = None) -> None:
        """Prints `value`, and whether it meets the target `maximum` or `minimum`."""
        if maximum is not None:
            self._print_row(title, _format_quantity(value, unit), note, f"<= {_format_quantity(maximum, unit)}",
                            value <= maximum)
        elif minimum is not None:
            self._print_row(title, _format_quantity(value, unit), note, f">= {_format_quantity(minimum, unit)}",
                            value >= minimum)
        else:
            self._print_row(title, _format_quantity(value, unit), note, None, True)

    def print_scaling(self, title: str, baseline: Run, scaled: Run) -> None:
        """Prints the time of `baseline`, and whether `scaled`, on 10x the input, takes at most 12x as long."""
        factor = scaled.seconds / baseline.seconds
        details = (f"tenfold {_format_quantity(scaled.seconds, 's')} ({factor:.1f}x); "
                   f"{baseline.megabytes:.0f} to {scaled.megabytes:.0f} MB")
        self._print_row(title, _format_quantity(baseline.seconds, "s"), details, "<= 12x", factor <= 12)

    def _print_row(self, title: str, value_text: str, details: str, target: object, is_met: bool) -> None:
        outcome = f"target {target}: {'met' if is_met else 'MISSED'}" if target else ""
        print(f"  {title:<46} {value_text:>12}   {details:<40} {outcome}".rstrip())
        sys.stdout.flush()
        if not is_met:
            self.missed_targets.append(title)


def _format_quantity(value: float, unit: str) -> str:
    if not unit:
        return f"{value:.4f}"
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"
