"""ntc-train --evaluate and --cross-validate."""
import json
import random
import re
import statistics
from pathlib import Path

import pytest

from programs import run_program
from training import CLASSES, HEADER, make_table_rows, train_model, write_csv, write_labelled_captures, write_table


def get_report(*args):
    return json.loads(run_program("ntc-train", *args, "--json").stdout)


def test_evaluation_of_saved_model_equals_training_report():
    write_table(overlap=0.5)
    rows = make_table_rows(300, seed=2, overlap=0.5)
    write_csv("test.csv", HEADER, rows)
    expected = train_model("--table", "table.csv", "--test", "test.csv")
    report = get_report("--table", "test.csv", "--model", "out.model", "--evaluate")
    assert 0.5 < report["test"]["accuracy"] < 1
    for key in ["accuracy", "macro_f1", "answered", "accuracy_interval"]:
        assert report["test"][key] == pytest.approx(expected["test"][key], abs=1e-5)
    assert report["confusion"] == expected["confusion"]

    write_csv("reversed.csv", HEADER[::-1], [[row[-1].lower(), *row[-2::-1]] for row in rows])
    reordered = get_report("--table", "reversed.csv", "--class", "class", "--model", "out.model", "--evaluate")
    assert reordered["confusion"] == expected["confusion"]


def test_class_that_model_lacks_counts_as_errors():
    write_table(overlap=0.01)
    train_model("--table", "table.csv")
    rows = make_table_rows(90, overlap=0.01)
    write_csv("test.csv", HEADER, rows + [[*row[:-1], "GAMES"] for row in rows[:10]])
    result = run_program("ntc-train", "--table", "test.csv", "--model", "out.model", "--evaluate", "--json")
    assert json.loads(result.stdout)["test"]["accuracy"] == 0.9
    assert "no class GAMES" in result.stderr


def test_evaluation_on_captures_uses_model_window_and_shows_uncertainty():
    write_labelled_captures(groups=6)
    train_model("--labels", "labels.csv", "--window", 1, "--all-features", "--shards", 8)
    report = get_report("--labels", "labels.csv", "--model", "out.model", "--evaluate")
    assert [(entry["class"], entry["rows"]) for entry in report["by_class"]] == [(name, 18) for name in CLASSES]
    assert report["test"]["accuracy"] == 1
    assert report["test"]["accuracy_interval"] == pytest.approx([6 / (6 + 1.96 ** 2), 1])
    text = run_program("ntc-train", "--labels", "labels.csv", "--model", "out.model", "--evaluate").stdout
    assert "0.61 to 1.00, from 6 groups" in text and "Confusion" in text
    assert not re.search(r"\d\.\d{4}", text)


def test_cross_validation_keeps_groups_in_one_fold():
    """A group's rows are near-duplicates with a random class, so only a leak can score above chance."""
    rng = random.Random(1)
    groups = [(rng.random(), rng.choice(CLASSES)) for _ in range(90)]
    write_csv("table.csv", ["value", "host", "class"],
              [[value + copy * 1e-6, f"h{index}", name]
               for copy in range(6) for index, (value, name) in enumerate(groups)])
    assert get_report("--table", "table.csv", "--ignore", "host", "--cross-validate", 3)["test"]["accuracy"] > 0.9
    report = get_report("--table", "table.csv", "--group", "host", "--cross-validate", 3)
    summary = report["cross_validation"]
    accuracies = [fold["accuracy"] for fold in summary["folds"]]
    assert [(fold["rows"], fold["groups"]) for fold in summary["folds"]] == [(180, 30)] * 3
    assert summary["accuracy"] == pytest.approx(
        {"mean": statistics.mean(accuracies), "sd": statistics.stdev(accuracies)})
    assert report["test"]["accuracy"] == pytest.approx(statistics.mean(accuracies))
    assert report["test"]["accuracy"] < 0.55
    assert sum(map(sum, report["confusion"]["rows"])) == 540
    assert not list(Path().glob("*.model"))


def test_cross_validation_with_output_also_writes_ordinary_model():
    write_table()
    assert train_model("--table", "table.csv", "--cross-validate", 2)["model_id"] == train_model(
        "--table", "table.csv", model="plain.model")["model_id"]


@pytest.mark.parametrize("args, status, message", [
    (["--cross-validate", 1], 2, "--cross-validate"),
    (["--cross-validate", 3, "--group", "kind"], 1, "3 folds need at least 3 groups, and the input has 2"),
    (["--cross-validate", 3, "--test", "table.csv"], 2, "cannot be used with --test"),
    (["--evaluate", "-o", "out.model"], 2, "--output cannot be used with --table --evaluate"),
    (["--evaluate"], 1, "has no column"),
])
def test_invalid_evaluation_is_rejected(args, status, message):
    write_table()
    assert message in run_program("ntc-train", "--table", "table.csv", *args, status=status).stderr
