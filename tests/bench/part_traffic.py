"""Other traffic mixes, a 10x trace, compressed files and many small files."""
import shutil
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO, Optional

from harness import MIXES, Bench, Trace, query_first_row, remove_database, require
from part_export import time_export
from part_file import time_ndpi, time_nfpcapd, time_ntcd, time_raw_read

PEERS = {"nfpcapd": time_nfpcapd, "ndpiReader": time_ndpi}
TARGETS: dict[str, dict[str, Optional[float]]] = {
    "phone": {"nfpcapd": 3, "ndpiReader": 12}, "huge": {"nfpcapd": 3}, "tiny": {"nfpcapd": 2.5}}


def compare_with_peers(bench: Bench, title: str, trace: Trace, db: Path, targets: dict[str, Optional[float]]) -> None:
    """`targets` has the minimum ratio for each peer to run."""
    ntcd_run, *peer_runs = bench.run_interleaved(partial(time_ntcd, trace=trace, db=db),
                                                 *(partial(PEERS[name], trace=trace) for name in targets))
    for (name, target), peer_run in zip(targets.items(), peer_runs):
        bench.print_comparison(title, ntcd_run.seconds, name, peer_run.seconds, target=target)


def measure_mixes(bench: Bench) -> None:
    db = bench.work_directory / "mix.db"
    for mix in MIXES[1:]:
        trace = bench.get_trace(mix)
        title = f"{mix}: {trace.packets:,} packets, {trace.flows:,} flows"
        if mix == "tunnel":  # nfpcapd would count only the outer flows.
            bench.print_metric(title, time_ntcd(bench, trace, db).seconds)
        else:
            compare_with_peers(bench, title, trace, db, TARGETS.get(mix, {"nfpcapd": None}))
        exported = time_export(replace(bench, repeats=1), trace)
        bench.print_metric(f"{mix}: all features to CSV", exported.seconds, note=f"{exported.megabytes:.0f} MB")
        trace.path.unlink()
    remove_database(db)


def measure_scaling(bench: Bench) -> None:
    db = bench.work_directory / "growth.db"
    baseline, large = bench.get_trace(), bench.get_trace(multiplier=10)
    bench.print_metric("reading the file alone, with no ntcd", time_raw_read(bench, baseline).seconds)
    bench.print_metric("the same, tenfold", time_raw_read(bench, large).seconds)
    bench.print_scaling("to rows", time_ntcd(bench, baseline, db), time_ntcd(bench, large, db))
    single_run_bench = replace(bench, repeats=1)
    bench.print_scaling("all features to CSV", time_export(single_run_bench, baseline),
                        time_export(single_run_bench, large))
    bench.print_metric("early features to ARFF", time_export(single_run_bench, baseline, "features.arff", "4").seconds)
    large.path.unlink()
    remove_database(db)


def measure_compressed(bench: Bench) -> None:
    trace, db = bench.get_trace(multiplier=0.25), bench.work_directory / "compressed.db"
    for tool in ("gzip", "zstd"):
        compressed = replace(trace, path=bench.work_directory / f"trace.pcap.{tool}")
        bench.run_once([tool, "-1", "-c", trace.path], output=compressed.path)
        bench.print_comparison(f"{trace.packets:,} packets from {tool}", time_ntcd(bench, compressed, db).seconds,
                               f"{tool} -t alone", bench.run_fastest([tool, "-t", compressed.path]).seconds)
        compressed.path.unlink()
    trace.path.unlink()
    remove_database(db)


def read_packet(capture: BinaryIO) -> bytes:
    record = capture.read(16)
    return record + capture.read(int.from_bytes(record[8:12], sys.byteorder))


def measure_small_files(bench: Bench) -> None:
    directory, db = bench.work_directory / "small", bench.work_directory / "small.db"
    directory.mkdir()
    files = [directory / f"{index}.pcap" for index in range(5000)]
    with bench.get_trace().path.open("rb") as trace:
        header = trace.read(24)
        for file in files:
            file.write_bytes(header + b"".join(read_packet(trace) for _ in range(40)))
    runs = []
    for subset in (files[:len(files) // 10], files):
        runs.append(bench.run_fastest([bench.get_program("ntcd"), "--db", db, "-r", *subset],
                                      lambda: remove_database(db)))
        require(query_first_row(db, "SELECT count(DISTINCT source) FROM flows")[0] > 1, "ntcd skipped files")
    bench.print_scaling(f"{len(files) // 10:,} small files", *runs)
    shutil.rmtree(directory)
    remove_database(db)


def run(bench: Bench) -> None:
    for measure in (measure_mixes, measure_scaling, measure_compressed, measure_small_files):
        measure(bench)
