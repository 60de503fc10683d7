"""ntc-train on tables: formats, test rows, and predictions."""
import csv
import gzip
import json
import random
from pathlib import Path

import pytest

from packets import make_connection, write_pcap
from programs import run_program
from training import CLASSES, HEADER, make_table_rows, train_model, write_csv, write_table


def predict_table(table, *args, model="out.model"):
    return list(csv.DictReader(run_program("ntc-train", "--table", table, "--model", model, *args).stdout.splitlines()))


def test_equivalent_table_formats_give_same_model():
    plain_csv = Path(write_table()).read_text()
    body = plain_csv.partition("\n")[2]
    declared = "@attribute size real\n@attribute noise real\n@attribute gap real\n@attribute kind {udp,tcp}\n"
    encodings = {
        "table.gz": gzip.compress(plain_csv.encode()),
        "german.csv": ("\ufeffMessung;;;;\r\n\r\n" + plain_csv.replace(",", ";").replace(".", ",")).encode(),
        "table.arff": f"@relation t\n{declared}@attribute class {{VOIP,NONE,CHAT,BULK}}\n@data\n{body}".encode(),
    }
    expected = train_model("--table", "table.csv")["model_id"]
    for name, content in encodings.items():
        Path(name).write_bytes(content)
        assert train_model("--table", name)["model_id"] == expected, name
    assert train_model("--table", "-", input=plain_csv)["model_id"] == expected


def test_moore_arff_layout():
    """Attribute names are numbers unrelated to their index, columns hold Y, N and ?, and one class has no rows."""
    header = "@relation FullStat \n@attribute 4 numeric\n@attribute 77 {Y,N}\n@attribute 2 numeric\n"
    rows = "".join(f"{number},{'YN?'[number % 3]},?,{['ANY', 'NONE', 'FTP-DATA'][number % 3]}\n"
                   for number in range(300))
    Path("entry01.arff").write_text(header + "@attribute 266 {ANY,NONE,FTP-DATA,ADMIN}\n\n@data\n\n" + rows)
    report = train_model("--table", "entry01.arff", "--ignore", 1, "--class", 266)
    assert (report["features"][0], report["columns"], report["test"]["accuracy"]) == ("77", 2, 1)
    assert sorted(report["classes"]) == ["ANY", "FTP-DATA", "NONE"]


@pytest.mark.parametrize("method", [[], ["--paper"]])
def test_test_set_labels_do_not_affect_trees(method):
    write_table(overlap=0.5)
    rows = make_table_rows(300, seed=2, overlap=0.5)
    write_csv("test.csv", HEADER, rows)
    labels = [row[-1] for row in rows]
    random.Random(1).shuffle(labels)
    write_csv("shuffled.csv", HEADER, [[*row[:-1], label] for row, label in zip(rows, labels)])

    unshuffled, shuffled = (train_model("--table", "table.csv", "--test", f"{name}.csv", *method, model=name)
                            for name in ["test", "shuffled"])
    assert unshuffled["test"]["accuracy"] > shuffled["test"]["accuracy"] + 0.1
    assert read_ensemble_bytes("test") == read_ensemble_bytes("shuffled")
    for key in ["filter", "search", "pruning", "sure_support"]:
        assert unshuffled[key] == shuffled[key]


def read_ensemble_bytes(model):
    """Returns the features, trees and calibration: the bytes between the file header and the report's length prefix."""
    content = Path(model).read_bytes()
    report_start = content.rindex(b'{"', 0, content.index(b'"method"') + 1)
    assert report_start > 100
    return content[20:report_start - 3]


def test_groups_do_not_span_train_and_test_sets():
    """Each group has a random class, and `x` identifies the group, so only group leakage gives a high test accuracy."""
    rng = random.Random(1)
    classes = [rng.choice(CLASSES) for _ in range(100)]
    write_csv("table.csv", ["host", "x", "class"], [[f"h{n % 100}", n % 100, classes[n % 100]] for n in range(3000)])
    assert train_model("--table", "table.csv", "--ignore", "host")["test"]["accuracy"] > 0.9
    assert train_model("--table", "table.csv", "--group", "host")["test"]["accuracy"] < 0.7


def test_predictions_match_report():
    write_table(overlap=0.5)
    rows = make_table_rows(200, seed=2, overlap=0.5)
    write_csv("test.csv", [name.upper() for name in reversed(HEADER)], map(reversed, rows))
    report = train_model("--table", "table.csv", "--test", "test.csv")

    predicted = predict_table("test.csv", "--class", "class")
    assert [(row["row"], row["line"], row["actual"]) for row in predicted] == [
        (str(number), str(number + 1), row[-1]) for number, row in enumerate(rows, 1)]
    assert sum(row["best_guess"] == row["actual"]
               for row in predicted) / 200 == pytest.approx(report["test"]["accuracy"])

    write_csv("unlabelled.csv", HEADER[:-1], [row[:-1] for row in rows])
    lines = run_program("ntc-train", "--table", "unlabelled.csv", "--model", "out.model", "--json").stdout.splitlines()
    assert [json.loads(line)["label"] for line in lines] == [row["label"] for row in predicted]


def test_categorical_column_is_trained_and_predicted():
    write_csv("table.csv", ["service", "class"], [[f"s{n % 9}", CLASSES[n % 3]] for n in range(300)])
    assert train_model("--table", "table.csv")["test"]["accuracy"] == 1
    write_csv("new.csv", ["service", "note"], [["S4", "a"], ["s2", "b"]])
    assert [row["best_guess"] for row in predict_table("new.csv")] == ["CHAT", "VOIP"]


def test_unlabelled_rows_and_singleton_classes_are_warnings():
    write_csv("table.csv", HEADER,
              [*make_table_rows(), *([0, 0, 0, "tcp", name] for name in ["", "?", "UNKNOWN", "CHAT."])])
    errors = run_program("ntc-train", "--table", "table.csv", "-o", "out.model").stderr
    assert "skipped 3 of 604 rows without a class, the first on line 602" in errors
    assert "line 605: no other row has the class 'CHAT.'" in errors


def test_class_names_are_escaped():
    write_csv("table.csv", ["x", "class"], [[n % 2, ["=1+1", 'a,"b"'][n % 2]] for n in range(200)])
    train_model("--table", "table.csv")
    assert [row["best_guess"] for row in predict_table("table.csv")[:2]] == ["'=1+1", 'a,"b"']


def test_model_is_rejected_when_features_are_missing():
    write_table()
    train_model("--table", "table.csv", "--ignore", "noise,kind")
    write_csv("other.csv", ["size", "class"], [[1, "CHAT"]])
    assert "no column 'gap'" in run_program("ntc-train", "--table", "other.csv", "--model", "out.model",
                                            status=1).stderr
    errors = run_program("ntcd", "-r", write_pcap("a.pcap", make_connection()), "--model", "out.model", status=1).stderr
    assert "size" in errors or "gap" in errors


def test_continuous_last_column_is_rejected_as_class():
    Path("table.csv").write_text("kind,size\n" + "".join(f"{'AB'[size % 2]},{size}.5\n" for size in range(60)))
    assert "--class" in run_program("ntc-train", "--table", "table.csv", "-o", "out.model", status=1).stderr
    assert train_model("--table", "table.csv", "--class", "kind")["classes"] == ["A", "B"]


def make_rate_rows(seed):
    """Returns rows whose class depends only on byte_rate / packet_rate. Both rates span six orders of magnitude."""
    rng = random.Random(seed)
    rates = [10 ** rng.uniform(0, 6) for _ in range(900)]
    return [[f"{rate * (100 + 10 * (index % 3) + rng.random()):.3f}", f"{rate:.5f}", CLASSES[index % 3]]
            for index, rate in enumerate(rates)]


def test_ratio_of_two_columns_is_learned_and_applied():
    header = ["byte_rate", "packet_rate", "class"]
    write_csv("train.csv", header, make_rate_rows(1))
    write_csv("test.csv", header[::-1], [row[::-1] for row in make_rate_rows(2)])
    report = train_model("--table", "train.csv", "--test", "test.csv")
    assert report["features"][0] in ("byte_rate / packet_rate", "packet_rate / byte_rate")
    assert report["columns"] == 2 and report["test"]["accuracy"] > 0.98
    predictions = predict_table("test.csv", "--class", "class")
    correct_count = sum(row["best_guess"] == row["actual"] for row in predictions)
    assert correct_count / 900 == pytest.approx(report["test"]["accuracy"], abs=1e-5)
    assert not any("/" in name for name in train_model("--table", "train.csv", "--paper")["features"])
