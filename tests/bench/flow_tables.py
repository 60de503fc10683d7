"""Builds training tables from corpus rows resampled with noise, and runs ntc-train on them."""
import csv
import json
import re
import subprocess
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Sequence

from harness import Bench, require

Report = dict[str, Any]
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "pml", "ob1", "--mca", "btl", "self,vader",
          "--mca", "oob_tcp_if_include", "lo"]


@dataclass
class Rows:
    names: list[str]
    values: Any  # A numpy array of floats; NaN is missing.
    classes: Any
    groups: Any

    def select_rows(self, selector: Any) -> "Rows":
        return Rows(self.names, self.values[selector], self.classes[selector], self.groups[selector])

    def select_columns(self, names: Sequence[str]) -> "Rows":
        return Rows(list(names), self.values[:, [self.names.index(name) for name in names]], self.classes, self.groups)

    def resample(self, count: float) -> "Rows":
        """Returns `count` rows sampled with 5% Gaussian noise. Each keeps its group, so no split leaks it."""
        import numpy
        rng = numpy.random.default_rng(1)
        samples = self.select_rows(rng.integers(len(self.classes), size=max(int(count), 100)))
        is_integer = (numpy.isnan(self.values) | (self.values == self.values.round())).all(axis=0)
        noise_scale = numpy.array([0 if name.endswith("_port") else 0.05 for name in self.names], numpy.float32)
        for block in numpy.array_split(samples.values, len(samples.values) // 4096 + 1):
            block *= 1 + noise_scale * rng.standard_normal(block.shape, numpy.float32)
            numpy.rint(block, out=block, where=is_integer)
        return samples

    def write(self, bench: Bench, name: str) -> Path:
        import numpy
        path = bench.work_directory / name
        path.write_text(",".join([*self.names, "group", "class"]) + "\n")
        matrix = numpy.ascontiguousarray(numpy.column_stack([self.values, self.groups, self.classes]))
        with path.open("ab") as file:
            subprocess.run([bench.get_program("bench_csv"), str(matrix.shape[1])], input=matrix.data.cast("B"),
                           stdout=file, check=True)
        return path


def export_corpus(bench: Bench) -> Path:
    """Exports all features (--window all) and the label of each corpus flow. Returns the path of the table."""
    table = bench.work_directory / "corpus.csv"
    require(bench.corpus, "this part requires --corpus, with labels.csv")
    if bench.corpus and not table.exists():
        # Truncated captures cause a nonzero exit status, but their flows are exported.
        subprocess.run([bench.get_program("ntcd"), "-r", *bench.list_captures(), "--features", table, "--window", "all",
                        "--labels", bench.corpus / "labels.csv"], capture_output=True, check=False)
    require(table.exists(), "ntcd exported nothing")
    return table


def load_moore_rows(bench: Bench) -> tuple[Rows, Rows]:
    """Returns the training and test rows of the 248 Moore features. 25% of the groups form the test set."""
    import numpy
    with export_corpus(bench).open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["label"]]
    columns = [name for name in rows[0] if re.match(r"m\d{3}_", name)]
    classes, groups = (numpy.unique([row[name] for row in rows], return_inverse=True)[1].astype(numpy.float32)
                       for name in ("label", "group"))
    values = numpy.array([[float(row[name] or "nan") for name in columns] for row in rows], numpy.float32)
    # Rename the columns, so that ntc-train cannot use feature metadata that the other learners lack.
    all_rows = Rows([name[1:] for name in columns], values, classes, groups)
    is_test = numpy.array([zlib.crc32(row["group"].encode()) % 4 == 0 for row in rows])
    return all_rows.select_rows(~is_test), all_rows.select_rows(is_test)


def make_train_command(bench: Bench, program: Sequence[object], table: Path, *options: object) -> list[object]:
    return [*program, "--table", table, "-o", bench.work_directory / "trained.model", "--json", *options]


def train_model(bench: Bench, table: Path, *options: object, repeats: int = 1) -> Report:
    """Returns the training report of the fastest of `repeats` runs, with its peak RSS as "megabytes"."""
    measurement = bench.run_fastest(make_train_command(bench, [bench.get_program("ntc-train")], table, *options),
                                    repeats=repeats)
    return json.loads(measurement.stdout) | {"megabytes": measurement.megabytes}


def train_instrumented(bench: Bench, mode: str, table: Path, *options: object) -> Report:
    """Returns the report of a single-process run, with the task timings that bench_pool prints as "runs"."""
    command = make_train_command(bench, [bench.get_program("bench_pool"), mode], table, "--workers", 1, *options)
    report, runs = map(json.loads, bench.run_once(command).stdout.splitlines())
    return report | {"runs": runs}


def sum_stage_seconds(report: Report, *stages: str) -> float:
    return sum(report["seconds"][stage] for stage in stages)


def measure_classify_us(bench: Bench, table: Path) -> float:
    """Returns the microseconds per row that the most recently trained model takes to classify `table`."""
    model = bench.work_directory / "trained.model"
    return float(bench.run_once([bench.get_program("bench_rows"), model, table]).stdout)
