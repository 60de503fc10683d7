"""Cross-validated scores, held-out classes, pruning, and public tables. Requires the corpus."""
import json
import statistics
import subprocess
from pathlib import Path

from corpus import predict_rows, read_labels, train_on_rows
from harness import Bench

METHODS: dict[str, list[str]] = {"default": [], "--paper": ["--paper"]}
VIEW_TARGETS = {"plain": (0.955, 0.84), "moved": (0.94, 0.80), "headers": (0.93, 0.77)}
# For each file in tables/ next to the corpus: its ntc-train options, and the accuracy of a random forest.
TABLES: dict[str, tuple[list[str], float]] = {
    "vpn2016-B-15s.arff": ([], 0.862),
    "tor2016-B-5s.csv": (["--ignore", "1-4"], 0.850),
    "nims-22-features.csv": ([], 0.997),
}


def cross_validate(bench: Bench, corpus: Path) -> None:
    for method, options in METHODS.items():
        scores = json.loads(bench.run_once([corpus / "score", bench.build / "bin", "--cross-validate", "--json",
                                            *(f"--train-option={option}" for option in options)]).stdout)
        for view, (accuracy, macro_f1) in VIEW_TARGETS.items():
            score = scores[view]
            note = f"answered {score['coverage']:.3f} at {score['answered_accuracy']:.3f}; {score['missing']} missing"
            bench.print_metric(f"{method}, {view}: accuracy", score["accuracy"], "", note,
                               minimum=None if options else accuracy)
            bench.print_metric(f"{method}, {view}: macro-F1", score["macro_f1"], "",
                               minimum=None if options else macro_f1)
            if not options:
                bench.print_metric(f"{method}, {view}: application recall", score["application_recall"], "",
                                   f"precision {score['application_precision']:.3f}")
        print(f"  {method}, F1:", ", ".join(f"{name} {f1:.2f}" for name, f1 in scores["plain"]["f1"].items()))


def leave_classes_out(bench: Bench, corpus: Path) -> None:
    rows, unknown_fractions = read_labels(corpus), {}
    for name in sorted({row["label"] for row in rows}):
        model = train_on_rows(bench, [row for row in rows if row["label"] != name])
        predictions = predict_rows(bench, [row for row in rows if row["label"] == name], model, "model_label")
        unknown_fractions[name] = predictions.count("UNKNOWN") / len(predictions)
    bench.print_metric("held-out class: mean fraction UNKNOWN", statistics.mean(unknown_fractions.values()), "",
                       minimum=0.85)
    print("  by class:", ", ".join(f"{name} {fraction:.2f}" for name, fraction in unknown_fractions.items()))


def split_table(bench: Bench, compressed: Path) -> tuple[Path, Path]:
    """Every fourth data row is a test row."""
    lines = subprocess.run(["zstd", "-dc", compressed], capture_output=True,
                           check=True).stdout.splitlines(keepends=True)
    start = next((i for i, line in enumerate(lines) if line.upper().startswith(b"@DATA")), 0) + 1
    train, test = bench.work_directory / f"train-{compressed.stem}", bench.work_directory / f"test-{compressed.stem}"
    train.write_bytes(b"".join(lines[:start] + [line for i, line in enumerate(lines[start:]) if i % 4 != 3]))
    test.write_bytes(b"".join(lines[:start] + lines[start + 3::4]))
    return train, test


def score_table(bench: Bench, compressed: Path, table_options: list[str], forest_accuracy: float) -> None:
    train, test = split_table(bench, compressed)
    for method, options in METHODS.items():
        completed = bench.run_once([bench.get_program("ntc-train"), "--table", train, "--test", test, "--json",
                                    "-o", bench.work_directory / "table.model", *table_options, *options])
        report = json.loads(completed.stdout)
        unpruned, pruned = report["variants"]["pntc"], report["variants"]["pntc_se_dm"]
        bench.print_metric(f"{compressed.stem}, {method}", pruned["accuracy"],
                           "", f"F1 {pruned['macro_f1']:.3f}, {pruned['trees']} trees; all {unpruned['trees']}: "
                           f"{unpruned['accuracy']:.3f}; {completed.seconds:.1f} s",
                           minimum=None if options else forest_accuracy)


def run(bench: Bench) -> None:
    if not bench.corpus:
        return
    for name, (table_options, forest_accuracy) in TABLES.items():
        if (compressed := bench.corpus.parent / "tables" / f"{name}.zst").exists():
            score_table(bench, compressed, table_options, forest_accuracy)
    leave_classes_out(bench, bench.corpus)
    cross_validate(bench, bench.corpus)
