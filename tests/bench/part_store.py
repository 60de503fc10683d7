"""Insert cost, and the manual's queries and ntcctl's query commands on ten million rows."""
import os
import time
from pathlib import Path

from harness import SOURCE, Bench, query_first_row, remove_database, require
from manual_queries import read_manual_queries

DAY = 86400
CLIENT_COUNT = 2000
TARGETED_QUERIES = 3  # The first ones: the last hour by class, top talkers, one flow.


def fill_database(bench: Bench, db: Path, row_count: int, start: int, span: int) -> float:
    """Inserts `row_count` rows over `span` seconds from `start`, and returns the writer's CPU seconds."""
    return float(bench.run_once([bench.get_program("bench_store"), db, row_count, start, span, CLIENT_COUNT]).stdout)


def time_queries(bench: Bench, db: Path, count: int, note: str) -> None:
    for index, (title, sql) in enumerate(list(read_manual_queries().items())[:count]):
        measurement = bench.run_fastest(["sqlite3", "-init", os.devnull, "-readonly", db, sql])
        has_target = index < TARGETED_QUERIES
        require(measurement.stdout or not has_target, f"query returned no rows: {title}")
        bench.print_metric(title[:46], measurement.seconds * 1000, "ms", note, maximum=100 if has_target else None)


def time_commands(bench: Bench, db: Path) -> None:
    # Stores a model in db, which `ntcctl report` requires.
    bench.run_once([bench.get_program("ntcd"), "-r", SOURCE / "etc/sample.pcap", "--db", db])
    groupings = [["traffic", "--by", key, "--since", period] for period in ("1d", "30d")
                 for key in ("class", "application", "service", "domain", "client", "server", "host", "direction")]
    for command in (*groupings, ["flows", "--since", "1h"], ["flows", "--host", "10.0.0.7"], ["flows", "--unknown"],
                    ["report", "-o", str(bench.work_directory / "report.html")],
                    ["backup", str(bench.work_directory / "store.db-copy")]):
        measurement = bench.run_fastest([bench.get_program("ntcctl"), "--db", db, *command], repeats=1)
        bench.print_metric("ntcctl " + " ".join(word for word in command if "/" not in word), measurement.seconds)


def run(bench: Bench) -> None:
    db, row_count = bench.work_directory / "store.db", int(10_000_000 * bench.scale)
    old_row_count = row_count // 10
    # The same row count over 1 day and over 30 days. The last 10% of the rows are 400 days old.
    for note, span in (("rows of one day", DAY), ("rows of 30 days", 30 * DAY)):
        now = int(time.time())
        seconds = fill_database(bench, db, row_count - old_row_count, now - span, span + 300)
        seconds += fill_database(bench, db, old_row_count, now - 400 * DAY, DAY)
        require(query_first_row(db, "SELECT count(*) FROM flows") == (row_count,), "the writer lost rows")
        bench.print_metric("the writer's processor time for a row", seconds / row_count * 1e6, "us", note)
        bench.print_metric("disk for a row", db.stat().st_size / row_count, "B", note)
        time_queries(bench, db, TARGETED_QUERIES if span == DAY else len(read_manual_queries()), note)
        if span != DAY:
            time_commands(bench, db)
        remove_database(db)
