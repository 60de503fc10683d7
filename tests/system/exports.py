"""Runs `ntcd --features` and reads the result."""
import csv
import re

from packets import write_pcap
from programs import run_program


def read_export(path):
    """Returns the rows of a CSV export. Each Moore feature is also keyed by its number, as a float or None."""
    with open(path, newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        row.update({int(name[1:4]): float(cell) if cell else None
                    for name, cell in row.items() if re.match(r"m\d{3}_", name)})
    return rows


def export_features(packets, *args, window="all"):
    """Exports the features of `packets` and returns the rows sorted by first_seen."""
    run_program("ntcd", "-r", write_pcap("in.pcap", packets, nano=True), "--features", "out.csv", "--window", window,
                *args)
    return sorted(read_export("out.csv"), key=lambda row: float(row["first_seen"]))
