"""CSV export of all 248 Moore features with --window all."""
from harness import Bench, Run, Trace, require


def time_export(bench: Bench, trace: Trace, name: str = "features.csv", window: str = "all") -> Run:
    table = bench.work_directory / name
    measurement = bench.run_fastest([bench.get_program("ntcd"), "-r", trace.path, "--features", table, "--window",
                                     window], lambda: table.unlink(missing_ok=True))
    with table.open("rb") as lines:
        rows = sum(line.count(b",") >= 248 for line in lines)
    table.unlink()
    require(trace.matches_flow_count(rows), f"ntcd exported {rows} rows of {trace}")
    return measurement


def time_tcptrace(bench: Bench, trace: Trace) -> Run:
    report = bench.work_directory / "tcptrace.txt"
    measurement = bench.run_fastest(["tcptrace", "-n", "-l", "-r", trace.path], output=report)
    with report.open(errors="replace") as text:
        require(f"{trace.packets} packets seen" in text.read(4096), "tcptrace did not read every packet")
    report.unlink()
    return measurement


def run(bench: Bench) -> None:
    trace = bench.get_trace()
    ntcd_run, tcptrace_run = time_export(bench, trace), time_tcptrace(bench, trace)
    bench.print_comparison(f"{trace.flows:,} flows (tcptrace: TCP only)", ntcd_run.seconds, "tcptrace",
                           tcptrace_run.seconds, target=2)
    bench.print_comparison("peak memory", ntcd_run.megabytes, "tcptrace", tcptrace_run.megabytes, "MB", target=1)
