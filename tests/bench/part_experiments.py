"""The experiments of the FSMS and PNTC-SE-DM papers, as tables and plots, for --paper and the default.

NTC_TABLES lists additional tables for the accuracy experiments, such as the Moore files. Plots are written to the build
directory.
"""
import os
import statistics
from pathlib import Path
from typing import Sequence

from flow_tables import (Report, Rows, export_corpus, load_moore_rows, measure_classify_us, sum_stage_seconds,
                         train_instrumented, train_model)
from harness import Bench
from plots import Curves, print_table, write_plot

METHODS: dict[str, list[str]] = {"paper": ["--paper"], "default": []}
VARIANTS = {"pntc": "PNTC", "pntc_se": "PNTC-SE", "pntc_se_dm": "PNTC-SE-DM"}
GROUP_OPTIONS = ["--group", "group"]
SEARCH_SIZES = (24_000, 144_000, 288_000, 576_000)
ENSEMBLE_SIZES = (300_000, 600_000, 900_000, 1_200_000, 1_500_000, 2_265_156)
RANKS = (1, 2, 4, 8, 16, 32)
LINK_BYTES_PER_SECOND, LINK_SECONDS_PER_MESSAGE = 117e6, 1e-4  # Gigabit Ethernet.

Tables = dict[str, list[object]]  # For each name, the table and its options.


def measure_accuracy_by_feature_count(bench: Bench, tables: Tables) -> None:
    panels: dict[str, Curves] = {name: {} for name in tables}
    rows, costs = [], []
    for name, (table, *options) in tables.items():
        for method, flags in METHODS.items():
            path, common = Path(str(table)), [*options, *flags]
            curve = train_model(bench, path, *common, "--curve", "--max-features", 24, "--alpha", 1)["curve"]
            selected = train_model(bench, path, *common, "--workers", 1)
            selected_us = measure_classify_us(bench, path)
            all_features = train_model(bench, path, *common, "--workers", 1, "--all-features")
            accuracy = {point["features"]: point["accuracy"] for point in curve}
            panels[name] |= {
                method: accuracy,
                f"{method}, all features": dict.fromkeys(accuracy, all_features["test"]["accuracy"])
            }
            rows.append([name, method, *(accuracy.get(count) for count in (1, 2, 4, 8, 16, max(accuracy))),
                         all_features["test"]["accuracy"]])
            costs.append([
                name, method, all_features["columns"],
                len(selected["features"]),
                sum_stage_seconds(selected, "filter", "search"),
                sum_stage_seconds(all_features, "grow"),
                sum_stage_seconds(selected, "grow"),
                measure_classify_us(bench, path), selected_us
            ])
    print_table("Accuracy by the number of features", ["table", "method", 1, 2, 4, 8, 16, "last (24)", "all"], rows)
    print_table("Cost with all features and with the chosen ones, on one core",
                ["table", "method", "all", "chosen", "choosing, s", "growing on all, s", "on chosen, s",
                 "classifying on all, us", "on chosen, us"], costs)
    write_plot(bench, "features", panels, "features", "accuracy")


def compare_ensembles(bench: Bench, tables: Tables) -> None:
    panels: dict[str, Curves] = {}
    rows = []
    for method, flags in METHODS.items():
        for name, (table, *options) in tables.items():
            variants = train_model(bench, Path(str(table)), *options, *flags, "--test-sets", 5)["variants"]
            sets = {title: variants[key]["sets"] for key, title in VARIANTS.items()}
            panels[f"{name}, {method}"] = {title: dict(enumerate(scores, 1)) for title, scores in sets.items()}
            rows.append([
                name, method, " / ".join(str(variants[key]["trees"]) for key in VARIANTS),
                *(f"{statistics.mean(scores):.3f} ± {statistics.stdev(scores):.3f}" for scores in sets.values())
            ])
    print_table("Accuracy on five test sets: mean and standard deviation",
                ["table", "method", "trees", *VARIANTS.values()], rows)
    write_plot(bench, "ensembles", panels, "test set", "accuracy", columns=len(tables))


def compare_with_fsmm(bench: Bench, corpus_rows: Rows) -> None:
    table = corpus_rows.resample(SEARCH_SIZES[1] * bench.scale).write(bench, "rows.csv")
    rows = [[method, *(sum_stage_seconds(train_instrumented(bench, mode, table, *GROUP_OPTIONS, *flags),
                                         "filter", "search") for mode in ("memory", "disk", "text"))]
            for method, flags in METHODS.items()]
    print_table(f"Seconds to choose features from {SEARCH_SIZES[1] * bench.scale:,.0f} rows, on one core",
                ["method", "FSMS", "FSMM, binned file", "FSMM, text"], rows)


def measure_scaling(bench: Bench, name: str, corpus_rows: Rows, sizes: Sequence[int], stages: Sequence[str],
                    *options: object) -> None:
    """Speedup is T(1) / T(2), and sizeup T(2, mD) / T(2, D)."""
    times: dict[str, dict[float, list[float]]] = {method: {} for method in METHODS}
    for size in sizes:
        table = corpus_rows.resample(size * bench.scale).write(bench, "rows.csv")
        for method, flags in METHODS.items():
            times[method][size * bench.scale] = [
                sum_stage_seconds(train_model(bench, table, *GROUP_OPTIONS, *options, *flags, "--workers", workers),
                                  *stages)
                for workers in (1, 2)]
    speedup = {
        method: {size / 1000: one / two
                 for size, (one, two) in by_size.items()}
        for method, by_size in times.items()
    }
    first = sizes[0] * bench.scale
    sizeup = {method: {size / 1000: two / by_size[first][1] for size, (_, two) in by_size.items()}
              for method, by_size in times.items()}
    print_table(
        f"Scaling of the {name}", ["method", "rows", "1 worker, s", "2 workers, s", "speedup", "m", "sizeup"],
        [[method, f"{size:,.0f}", *pair, speedup[method][size / 1000], size / first, sizeup[method][size / 1000]]
         for method, by_size in times.items() for size, pair in by_size.items()])
    linear = {"linear": {size: 1000 * size / first for size in sizeup["paper"]}}
    write_plot(bench, name, {"speedup on 2 workers": speedup, "sizeup": sizeup | linear}, "thousand rows", "")


def project_seconds(report: Report, ranks: int) -> float:
    """Returns the projected run time on `ranks` hosts, with tasks assigned round-robin as in ntc-train-mpi."""
    tasks = sum(sum(run["seconds"]) for run in report["runs"])
    total = sum_stage_seconds(report, *report["tasks"]) - tasks
    for run in report["runs"]:
        total += max(sum(run["seconds"][rank::ranks]) for rank in range(ranks))
        total += (ranks - 1) * (run["bytes"] / ranks / LINK_BYTES_PER_SECOND + 4 * LINK_SECONDS_PER_MESSAGE)
    # A large broadcast is pipelined, and takes about as long as sending the data twice.
    return total + min(ranks - 1, 2) * report["dataset_bytes"] / LINK_BYTES_PER_SECOND


def print_projection(bench: Bench, corpus_rows: Rows) -> None:
    table = corpus_rows.resample(SEARCH_SIZES[-1] * bench.scale).write(bench, "rows.csv")
    reports = {method: train_instrumented(bench, "memory", table, *GROUP_OPTIONS, *flags)
               for method, flags in METHODS.items()}
    print_table(f"PROJECTED seconds by ranks, for {SEARCH_SIZES[-1] * bench.scale:,.0f} rows once they are read",
                ["method", "tasks", "dataset, MB", "messages, MB", *RANKS], [[
                    method,
                    sum(report["tasks"].values()), report["dataset_bytes"] / 1e6,
                    sum(run["bytes"] for run in report["runs"]) / 1e6, *(project_seconds(report, ranks)
                                                                         for ranks in RANKS)
                ] for method, report in reports.items()])


def find_tables(bench: Bench) -> Tables:
    tables: Tables = {"corpus": [export_corpus(bench)]}
    public: dict[str, list[str]] = {
        "vpn2016-B-15s.arff": [], "tor2016-B-5s.csv": ["--ignore", "1-4"], "nims-22-features.csv": []}
    for name, options in public.items():
        for path in Path(str(bench.corpus)).parent.glob(f"tables/{name}*"):
            tables[name.partition("-")[0]] = [path, *options]
    return tables | {
        path.name.partition(".")[0]: [path]
        for path in map(Path,
                        os.environ.get("NTC_TABLES", "").split())
    }


def run(bench: Bench) -> None:
    if not bench.corpus:
        print("  skipped: it needs --corpus")
        return
    tables = find_tables(bench)
    measure_accuracy_by_feature_count(bench, tables)
    compare_ensembles(bench, tables)

    corpus_rows, _ = load_moore_rows(bench)
    compare_with_fsmm(bench, corpus_rows)
    measure_scaling(bench, "search", corpus_rows, SEARCH_SIZES, ["filter", "search"])
    corpus_table = corpus_rows.write(bench, "real.csv")
    selected = train_model(bench, corpus_table, *GROUP_OPTIONS, "--paper", "--alpha", 1)["features"]
    measure_scaling(bench, "ensemble", corpus_rows.select_columns(selected), ENSEMBLE_SIZES, ["grow", "prune"],
                    "--all-features")
    print_projection(bench, corpus_rows)
