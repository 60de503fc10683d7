"""The cost of JSON and IPFIX export, and whether real collectors receive the totals of the view `flows`."""
import json
import re

from collectors import URL, read_nfacctd_rows, read_nfcapd_records, run_nfacctd, run_nfcapd
from harness import Bench, Run, query_first_row, remove_database, require
from ipfix import Collector
from network import Namespace

Totals = tuple[int, ...]  # Packets and bytes.


def run_export(bench: Bench, *settings: str) -> Run:
    db = bench.work_directory / "export.db"
    remove_database(db)
    options = [word for setting in settings for word in ("-o", setting)]
    return bench.run_once([bench.get_program("ntcd"), "-r", bench.get_trace().path, "--db", db, *options])


def report_export(bench: Bench, title: str, measurement: Run, totals: Totals) -> None:
    expected = query_first_row(bench.work_directory / "export.db", "SELECT sum(packets), sum(bytes) FROM flows")
    require(totals == expected, f"{title}: received {totals} packets and bytes, expected {expected}")
    bench.print_metric(f"{title}, processor time", measurement.cpu_seconds,
                       note=f"{measurement.seconds:.1f} s elapsed; totals equal")


def measure_json(bench: Bench) -> None:
    path = bench.work_directory / "flows.json"
    measurement = run_export(bench, f"export.json={path}")
    with path.open() as lines:
        counters = [(row["packets"], row["bytes"]) for row in map(json.loads, lines) if "kind" not in row]
    report_export(bench, "JSON lines", measurement, tuple(map(sum, zip(*counters))))
    bench.print_metric("JSON for each row", path.stat().st_size / len(counters), "bytes")
    path.unlink()


def measure_tcp(bench: Bench) -> None:
    path = bench.work_directory / "stream.ipfix"
    with Collector("tcp") as collector:
        measurement = run_export(bench, f"export.ipfix={collector.url}")
    path.write_bytes(b"".join(message.data for message in collector.get_messages()))
    dump = bench.run_once(["ipfixDump", "--in", path, "--data"])
    require(not dump.stderr, f"ipfixDump: {dump.stderr}")
    totals = tuple(sum(map(int, re.findall(rf"{unit}DeltaCount : (\d+)", dump.stdout))) for unit in ("packet", "octet"))
    report_export(bench, "IPFIX over TCP to ipfixDump", measurement, totals)
    bench.print_metric("IPFIX for each row", path.stat().st_size / bench.get_trace().flows, "bytes")


def measure_udp(bench: Bench, namespace: Namespace) -> None:
    directory = bench.work_directory / "nfcapd"
    with run_nfcapd(namespace, directory), namespace.enter():
        measurement = run_export(bench, f"export.ipfix={URL}")
    totals = tuple(sum(map(int, column)) for column in zip(*read_nfcapd_records(directory, "%pkt %byt")))
    report_export(bench, "IPFIX over UDP to nfcapd", measurement, totals)

    directory = bench.work_directory / "nfacctd"
    with run_nfacctd(namespace, directory), namespace.enter():
        measurement = run_export(bench, f"export.ipfix={URL}")
    totals = tuple(sum(int(row[column]) for row in read_nfacctd_rows(directory)) for column in ("PACKETS", "BYTES"))
    report_export(bench, "IPFIX over UDP to nfacctd", measurement, totals)


def run(bench: Bench) -> None:
    bench.print_metric(f"{bench.get_trace().flows:,} flows without export, processor time",
                       run_export(bench).cpu_seconds)
    measure_json(bench)
    measure_tcp(bench)
    with Namespace() as namespace:
        measure_udp(bench, namespace)
