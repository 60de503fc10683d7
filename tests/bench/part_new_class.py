"""Retraining with one application as a new class: its F1, and the loss in accuracy. Requires the corpus."""
import shutil
from collections import defaultdict
from pathlib import Path

from corpus import Row, predict_rows, read_labels, store_captures, train_on_rows, write_labels
from daemons import Daemon
from harness import Bench, require

APPLICATIONS = ("NTP", "SSH", "DHCP", "SIP", "Kerberos", "QUIC", "SNMP", "SMTP", "MySQL", "STUN")
SEQUENTIAL_APPLICATIONS = APPLICATIONS[:5]


def retrain_model(bench: Bench, rows: list[Row], state_directory: Path, base_model: Path) -> Path:
    """Stores the captures of `rows`, imports `rows` as labels, retrains, and returns the promoted model's path."""
    is_new = not state_directory.exists()
    state_directory.mkdir(exist_ok=True)
    store_captures(rows, state_directory / "flows.db", base_model)
    model = bench.work_directory / "retrained.model"
    with Daemon(*(["--model", base_model] if is_new else []), state=state_directory) as ntcd:
        ntcd.ctl("label", "import", write_labels(bench.work_directory / "site.csv", rows))
        job = ntcd.ctl_json("train", "--wait", "--promote")
        require(job["promoted"], f"not promoted: {job['message']}")
        ntcd.ctl("model", "export", model)
    return model


def compute_accuracy(labels: list[str], predictions: list[str]) -> float:
    return sum(a == b for a, b in zip(labels, predictions)) / len(labels)


def compute_f1(class_name: str, labels: list[str], predictions: list[str]) -> float:
    true_positive_count = sum(a == b == class_name for a, b in zip(labels, predictions))
    return 2 * true_positive_count / (labels.count(class_name) + predictions.count(class_name))


def relabel_rows(rows: list[Row], applications: tuple[str, ...]) -> list[Row]:
    return [row | {"label": f"MY-{row['application'].upper()}"} if row["application"] in applications else row
            for row in rows]


def evaluate_fold(bench: Bench, train: list[Row], test: list[Row],
                  predictions: dict[tuple[str, ...], list[str]]) -> None:
    """Appends the predictions for `test` to `predictions`, keyed by the sequence of retrained applications."""
    base_model, state_directory = train_on_rows(bench, train), bench.work_directory / "site"
    predictions[()] += predict_rows(bench, test, base_model)
    for sequence in [(application,) for application in APPLICATIONS] + [SEQUENTIAL_APPLICATIONS]:
        for application in sequence:
            training_rows = [row for row in relabel_rows(train, sequence) if row["application"] == application]
            model = retrain_model(bench, training_rows, state_directory, base_model)
        predictions[sequence] += predict_rows(bench, test, model)
        shutil.rmtree(state_directory)


def run(bench: Bench) -> None:
    if not bench.corpus:
        return
    rows = sorted(read_labels(bench.corpus), key=lambda row: row["fold"])
    predictions: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for fold in sorted({row["fold"] for row in rows}):
        evaluate_fold(bench, [row for row in rows if row["fold"] != fold], [row for row in rows if row["fold"] == fold],
                      predictions)
    baseline_accuracy = compute_accuracy([row["label"] for row in rows], predictions.pop(()))
    for sequence, predicted in predictions.items():
        labels = [row["label"] for row in relabel_rows(rows, sequence)]
        min_f1 = min(compute_f1(f"MY-{application.upper()}", labels, predicted) for application in sequence)
        title = ", then ".join(sequence)
        bench.print_metric(f"{title}: {'worst ' * (len(sequence) > 1)}F1", min_f1, "", minimum=0.95)
        bench.print_metric(f"{title}: fall in accuracy", baseline_accuracy - compute_accuracy(labels, predicted), "",
                           f"from {baseline_accuracy:.3f}", maximum=0.01)
