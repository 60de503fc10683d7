"""Time from a capture file to committed, classified rows."""
import re
import shutil
from pathlib import Path

from harness import Bench, Run, Trace, query_first_row, remove_database, require


def time_ntcd(bench: Bench, trace: Trace, db: Path) -> Run:
    """Times ntcd -r, and checks that every packet is in a classified row."""
    measurement = bench.run_fastest([bench.get_program("ntcd"), "-r", trace.path, "--db", db],
                                    lambda: remove_database(db))
    flows, packets = query_first_row(db, "SELECT count(label), sum(client_packets + server_packets) FROM flows")
    require(trace.matches_flow_count(flows) and packets >= 0.99 * trace.packets,  # 1% allows for duplicate packets.
            f"ntcd stored {flows} flows and {packets} packets of {trace}")
    return measurement


def time_raw_read(bench: Bench, trace: Trace) -> Run:
    return bench.run_fastest(["dd", f"if={trace.path}", "of=/dev/null", "bs=256K"])


def time_nfpcapd(bench: Bench, trace: Trace) -> Run:
    directory = bench.work_directory / "nfpcapd"

    def clear_directory() -> None:
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir()

    measurement = bench.run_fastest(["nfpcapd", "-r", trace.path, "-w", directory], clear_directory)
    require(f"Total: Processed: {trace.packets}," in measurement.stderr,
            f"nfpcapd did not read it all: {measurement.stderr}")
    require(any(file.stat().st_size > trace.flows for file in directory.iterdir()), "nfpcapd wrote no flows")
    return measurement


def time_ndpi(bench: Bench, trace: Trace) -> Run:
    return bench.run_fastest(["ndpiReader", "-q", "-i", trace.path])


def check_ndpi(bench: Bench, trace: Trace) -> None:
    """Checks that ndpiReader finds the flows of `trace`. The timed run uses -q, which prints nothing."""
    flows = re.search(r"Unique flows:\s*(\d+)", bench.run_once(["ndpiReader", "-i", trace.path]).stdout)
    require(flows and trace.matches_flow_count(int(flows[1])), f"ndpiReader did not find the flows of {trace}")


def run(bench: Bench) -> None:
    trace, db = bench.get_trace(), bench.work_directory / "file.db"
    title = f"{trace.packets:,} packets, {trace.flows:,} flows"
    read_run = time_raw_read(bench, trace)
    check_ndpi(bench, trace)
    ntcd_run, nfpcapd_run, ndpi_run = bench.run_interleaved(
        lambda single_run_bench: time_ntcd(single_run_bench, trace, db),
        lambda single_run_bench: time_nfpcapd(single_run_bench, trace),
        lambda single_run_bench: time_ndpi(single_run_bench, trace))
    bench.print_metric("reading the file alone", read_run.seconds)
    bench.print_comparison(title, ntcd_run.seconds, "nfpcapd", nfpcapd_run.seconds, target=3)
    bench.print_comparison(title, ntcd_run.seconds, "ndpiReader", ndpi_run.seconds, target=12)
    bench.print_comparison("processor time", ntcd_run.cpu_seconds, "nfpcapd", nfpcapd_run.cpu_seconds)
    bench.print_comparison("peak memory", ntcd_run.megabytes, "ndpiReader", ndpi_run.megabytes, "MB", target=5)
    bench.print_metric("disk for each flow", db.stat().st_size / trace.flows, "bytes")
    remove_database(db)
