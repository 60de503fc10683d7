"""Services learned from names: recall, precision, and the rejection of untaught services. Requires the sessions."""
import json
import sqlite3
import zlib
from contextlib import closing
from pathlib import Path
from typing import Any

from harness import Bench, remove_database
from programs import query_database

OMITTED_DIVISOR = 4


def store_directory(bench: Bench, directory: Path, *options: object) -> Path:
    db = bench.work_directory / f"{directory.name}.db"
    remove_database(db)
    bench.run_once([bench.get_program("ntcd"), "-r", *sorted(directory.iterdir()), "--db", db, *options])
    return db


def read_services(db: Path, condition: str = "1") -> dict[Any, str | None]:
    """Returns the service of each connection that meets the SQL `condition`."""
    return {(flow["first_seen"], flow["client_port"], flow["server_ip"]): flow["service"]
            for flow in query_database(db, f"SELECT * FROM flows WHERE continues IS NULL AND {condition}")}


def measure_untaught_services(bench: Bench, sessions: Path) -> None:
    """Omits the services whose name hashes to one residue from training, for each residue in turn."""
    expected = read_services(store_directory(bench, sessions / "test"), "server_name_source IN ('tls', 'quic')")
    model, predictions = bench.work_directory / "services.model", []
    for residue in range(OMITTED_DIVISOR):
        db = store_directory(bench, sessions / "train")
        with closing(sqlite3.connect(db)) as connection, connection:
            connection.executemany("DELETE FROM flow_row WHERE id = ?", [
                (flow_id,) for flow_id, service in connection.execute("SELECT id, service FROM flows").fetchall()
                if service and zlib.crc32(service.encode()) % OMITTED_DIVISOR == residue])
        bench.run_once([bench.get_program("ntc-train"), "--db", db, "-o", model])
        predicted = read_services(store_directory(bench, sessions / "hidden", "--model", model))
        predictions += [predicted[key] for key, service in expected.items()
                        if service and zlib.crc32(service.encode()) % OMITTED_DIVISOR == residue]
    bench.print_metric("untaught services: fraction with no service", predictions.count(None) / len(predictions), "",
                       f"of {len(predictions)} flows", minimum=0.95)


def run(bench: Bench) -> None:
    if not bench.corpus or not (sessions := bench.corpus.parent / "sessions").is_dir():
        print("  skipped: it needs the directory sessions beside the corpus")
        return
    score = json.loads(bench.run_once([sessions / "score", bench.build / "bin"]).stdout)["hidden"]
    bench.print_metric("recall", score["recall"], "", f"{score['flows']} flows of {score['services']} services",
                       minimum=0.9)
    bench.print_metric("precision", score["precision"], "", minimum=0.98)
    measure_untaught_services(bench, sessions)
