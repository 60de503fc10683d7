"""Synthetic tables and labelled captures for training, and helpers that inspect training processes."""
import csv
import json
import random
from contextlib import contextmanager
from pathlib import Path

from daemons import Daemon
from packets import S, T0, ConnectionBuilder, Endpoint, write_pcap
from programs import run_program

CLASSES = ["BULK", "CHAT", "VOIP"]
HEADER = ["size", "noise", "gap", "kind", "class"]
LABEL_HEADER = ["capture", "group", "proto", "src_ip", "src_port", "dst_ip", "dst_port", "label"]


def make_table_rows(count=600, seed=1, overlap=0.25):
    """Returns `count` rows. `size` and `gap` together determine the class; `noise` and `kind` are independent of it."""
    rng = random.Random(seed)
    return [[round(rng.gauss(index % 3 == 0, overlap), 4), round(rng.random(), 4),
             round(rng.gauss(index % 3 == 1, overlap), 4), rng.choice(["tcp", "udp"]), CLASSES[index % 3]]
            for index in range(count)]


def write_csv(path, header, rows):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def write_table(path="table.csv", **options):
    return write_csv(path, HEADER, make_table_rows(**options))


def write_slow_table(path="slow.csv"):
    """Writes a large table, and returns ntc-train options whose run time exceeds every test timeout."""
    rng = random.Random(1)
    rows = [[*(rng.randrange(1000) for _ in range(40)), rng.choice(CLASSES)] for _ in range(20000)]
    write_csv(path, [f"c{index}" for index in range(41)], rows)
    return ["--table", path, "--all-features", "--shards", "4096"]


def write_labelled_captures(directory=Path("."), groups=12):
    """Writes labels.csv and one capture per group, with three flows of each class. Returns the label rows."""
    rng = random.Random(1)
    rows = []
    for group in range(groups):
        packets = []
        for index in range(9):
            class_index = index % 3
            client, server = Endpoint("10.0.0.1",
                                      40000 + index), Endpoint(f"10.1.{group}.{class_index + 1}", 7000 + class_index)
            request = CLASSES[class_index].encode() + bytes(100 * class_index + rng.randrange(30))
            packets += ConnectionBuilder(client, server,
                                         T0 + (9 * group + index) * S).open().exchange(request).close().packets
            rows.append([f"{group}.pcap", f"site{group}", "tcp", *client, *server, CLASSES[class_index]])
        write_pcap(directory / f"{group}.pcap", packets)
    write_csv(directory / "labels.csv", LABEL_HEADER, rows)
    return rows


@contextmanager
def start_labelled_daemon():
    write_labelled_captures()
    run_program("ntcd", "-r", *sorted(Path().glob("*.pcap")), "--state-dir", "state")
    with Daemon() as ntcd:
        ntcd.ctl("label", "import", "labels.csv")
        yield ntcd


def train_model(*args, model="out.model", **options):
    return json.loads(run_program("ntc-train", *args, "-o", model, "--json", **options).stdout)


def get_child_pids(pid):
    return [int(child) for task in Path(f"/proc/{pid}/task").glob("*/children") for child in read_proc(task).split()]


def read_proc(path):
    """Returns the content of a /proc file, or "" if the process has exited."""
    try:
        return Path(path).read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""


def is_running(pid):
    return read_proc(f"/proc/{pid}/stat").rpartition(")")[2].split()[:1] not in ([], ["Z"])
