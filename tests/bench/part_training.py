"""Training, feature selection and inference against scikit-learn, LightGBM and Spark; parallel speedup.

LightGBM and Spark run if NTC_PEERS names a conda-forge environment with lightgbm, pyspark and openjdk.
"""
import json
import os
import sys
from pathlib import Path
from typing import Callable

from flow_tables import (MPIRUN, Report, Rows, load_moore_rows, make_train_command, measure_classify_us,
                         sum_stage_seconds, train_instrumented, train_model)
from harness import Bench, Run, require

ROW_COUNT = 576_000
PEERS = os.environ.get("NTC_PEERS")
GROUP_OPTIONS = ["--group", "group"]
ENSEMBLES: dict[str, list[str]] = {"choosing features, then 32 trees": [],
                                   "32 trees on every feature": ["--all-features"]}


def run_peer_learners(bench: Bench, learners: dict[str, str], rows: Rows, test: Rows) -> dict[str, Report]:
    """The first learner is scikit-learn's; the second needs NTC_PEERS."""
    import numpy
    file = bench.work_directory / "rows.npz"
    numpy.savez(file, values=numpy.nan_to_num(rows.values, nan=-1), classes=rows.classes,
                test_values=numpy.nan_to_num(test.values, nan=-1), test_classes=test.classes)
    pythons = [[sys.executable]]
    if PEERS:
        pythons.append(["env", f"PATH={PEERS}/bin:{os.environ['PATH']}", f"JAVA_HOME={PEERS}/lib/jvm", "python"])
    script = Path(__file__).with_name("peer_learners.py")
    return {name: json.loads(bench.run_once([*python, script, learner, file]).stdout.splitlines()[-1])
            for (name, learner), python in zip(learners.items(), pythons)}


def measure_ensemble(bench: Bench, rows: Rows, test: Rows, tables: tuple[Path, Path]) -> None:
    """Times exclude reading the tables. The accuracy target is that of the fastest peer."""
    peer_reports = run_peer_learners(bench, {"scikit-learn": "extra_trees", "LightGBM": "lightgbm"}, rows, test)
    fastest = min(peer_reports, key=lambda name: peer_reports[name]["seconds"])
    for title, options in ENSEMBLES.items():
        ntcd_result = train_model(bench, tables[0], "--test", tables[1], *GROUP_OPTIONS, "--shards", 32, *options,
                                  repeats=bench.repeats)
        classify_us = measure_classify_us(bench, tables[1])
        print(f"  {len(rows.classes):,} x 248, {title}")
        for name, peer in peer_reports.items():
            bench.print_comparison("  training", sum_stage_seconds(ntcd_result, *ntcd_result["tasks"]), name,
                                   peer["seconds"], target=5)
            bench.print_metric("  test accuracy",
                               100 * ntcd_result["test"]["accuracy"], "%", f"{name} {peer['accuracy']:.1%}",
                               minimum=100 * peer["accuracy"] if name == fastest else None)
            bench.print_comparison("  classifying one row", classify_us, name, peer["microseconds"], "us", target=4)
    read_seconds = sum_stage_seconds(ntcd_result, "total") - sum_stage_seconds(ntcd_result, *ntcd_result["tasks"])
    bench.print_metric("reading the tables", sum(table.stat().st_size for table in tables) / 1e6 / read_seconds, "MB/s")
    bench.print_metric("peak memory for each row",
                       2**20 * ntcd_result["megabytes"] / (len(rows.classes) + len(test.classes)), "bytes")


def measure_candidate(bench: Bench, rows: Rows, test: Rows) -> None:
    """The last round of a search over 16 columns has one candidate: a tree on them all."""
    report = train_instrumented(bench, "memory", rows.write(bench, "narrow.csv"), "--test",
                                test.write(bench, "narrow-test.csv"), *GROUP_OPTIONS, "--paper", "--alpha", 1)
    require(len(report["search"]) == 16, "the search stopped early")
    ntcd_result, = report["runs"][16]["seconds"]
    for name, peer in run_peer_learners(bench, {"scikit-learn": "decision_tree", "Spark": "spark_tree"}, rows,
                                        test).items():
        bench.print_comparison(f"one candidate on {len(rows.classes):,} x 16, one core", ntcd_result, name,
                               peer["seconds"], target=20 if name == "Spark" else None)


def measure_parallelism(bench: Bench, tables: tuple[Path, Path], small_table: Path) -> None:
    """Times complete runs of the default method with 1 and 2 workers, and 1 and 2 MPI ranks."""
    def make_workload(program: list[object], table: Path, *options: object) -> Callable[[Bench], Run]:
        return lambda single_run_bench: single_run_bench.run_fastest(
            make_train_command(single_run_bench, program, table, "--test", tables[1], *GROUP_OPTIONS, *options))

    local, mpi = bench.get_program("ntc-train"), bench.get_program("ntc-train-mpi")
    workloads = [make_workload([local], small_table, "--workers", 2),
                 *(make_workload([local], tables[0], "--workers", n) for n in (1, 2))]
    if mpi.exists():
        workloads += [make_workload([*MPIRUN, "-n", n, mpi], tables[0]) for n in (1, 2)]
    small, one_worker, two_workers, *ranks = bench.run_interleaved(*workloads)
    require(len({json.loads(completed.stdout)["model_id"] for completed in (one_worker, two_workers, *ranks)}) == 1,
            "the number of workers or ranks changed the model")
    bench.print_comparison("two workers", two_workers.seconds, "one", one_worker.seconds, target=1.8)
    bench.print_metric("time for ten times the rows", two_workers.seconds / small.seconds, "times", maximum=12)
    if ranks:
        bench.print_comparison("two ranks", ranks[1].seconds, "one", ranks[0].seconds, target=1.8)


def run(bench: Bench) -> None:
    if not bench.corpus:
        print("  skipped: it needs --corpus")
        return
    corpus_rows, corpus_test_rows = load_moore_rows(bench)
    rows, test = corpus_rows.resample(ROW_COUNT * bench.scale), corpus_test_rows.resample(ROW_COUNT * bench.scale / 20)
    tables = rows.write(bench, "train.csv"), test.write(bench, "test.csv")
    measure_ensemble(bench, rows, test, tables)
    corpus_table = corpus_rows.write(bench, "real.csv")
    selected = train_model(bench, corpus_table, *GROUP_OPTIONS, "--paper", "--alpha", 1)["features"]
    measure_candidate(bench, rows.select_columns(selected), test.select_columns(selected))
    measure_parallelism(bench, tables, corpus_rows.resample(ROW_COUNT * bench.scale / 10).write(bench, "tenth.csv"))
