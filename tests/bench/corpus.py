"""Trains on a subset of the labelled corpus flows, and reads ntcd's predictions for other flows."""
import csv
import ipaddress
from pathlib import Path
from typing import Any

from harness import Bench, remove_database
from programs import query_database, run_program

Row = dict[str, str]


def read_labels(corpus: Path) -> list[Row]:
    with (corpus / "labels.csv").open(newline="") as file:
        return [row | {"capture": str((corpus / row["capture"]).resolve())} for row in csv.DictReader(file)]


def write_labels(path: Path, rows: list[Row]) -> Path:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def train_on_rows(bench: Bench, rows: list[Row]) -> Path:
    model = bench.work_directory / "base.model"
    bench.run_once([bench.get_program("ntc-train"), "--labels", write_labels(bench.work_directory / "train.csv", rows),
                    "-o", model])
    return model


def store_captures(rows: list[Row], db: Path, model: Path) -> None:
    captures = sorted({row["capture"] for row in rows})
    run_program("ntcd", "-r", *captures, "--db", db, "--model", model, status=None)  # Some captures are truncated.


def make_flow_key(*parts: Any) -> frozenset[tuple[Any, int]]:
    return frozenset((ipaddress.ip_address(parts[i]), int(parts[i + 1])) for i in (0, 2))


def predict_in_one_run(bench: Bench, rows: list[Row], model: Path, column: str) -> list[str]:
    db = bench.work_directory / "scored.db"
    remove_database(db)
    store_captures(rows, db, model)
    predictions = {}
    for flow in query_database(db, "SELECT * FROM flows WHERE client_payload + server_payload > 0 "
                                   "ORDER BY first_seen DESC"):
        key = make_flow_key(flow["client_ip"], flow["client_port"], flow["server_ip"], flow["server_port"])
        predictions[flow["source"], key] = flow[column]
    keys = [make_flow_key(row["src_ip"], row["src_port"], row["dst_ip"], row["dst_port"]) for row in rows]
    return [predictions.get((row["capture"], key), "") for row, key in zip(rows, keys)]


def predict_rows(bench: Bench, rows: list[Row], model: Path, column: str = "best_guess") -> list[str]:
    """Returns, for each of `rows`, `column` of the earliest flow that has its endpoints and a payload.

    In one run, a flow continues an earlier capture's flow with the same endpoints. Its capture is then read alone."""
    return [prediction or predict_in_one_run(bench, [row], model, column)[0]
            for row, prediction in zip(rows, predict_in_one_run(bench, rows, model, column))]
