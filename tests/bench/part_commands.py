"""The commands of ntcctl on the flows of the trace, and on ten times as many."""
import shutil
from pathlib import Path

from daemons import Daemon
from harness import Bench, Run, query_first_row, require

QUERY_COMMANDS = (
           "status", "metrics", "top --count 1 --interval 1ms", "flows", "flows --limit 0", "flows --limit 0 --csv",
           "flows --limit 0 --json", "flows --host 198.18.0.7", "flows --class MAIL --port 25", "flows --unknown",
           "explain 1000", "model show", "label list", "events", "traffic --by service", "traffic --by host",
           "traffic --by client --class WWW", "flows --domain example.com", "flows --service Google",
       )


def write_labels(bench: Bench, db: Path) -> Path:
    """Writes a label file that labels every second flow of `db` with its best_guess column."""
    labels = bench.work_directory / "labels.csv"
    bench.run_once(["sqlite3", "-readonly", "-csv", "-header", db, """
        SELECT proto, client_ip AS src_ip, client_port AS src_port, server_ip AS dst_ip, server_port AS dst_port,
               best_guess AS label FROM flows WHERE id % 2 AND best_guess != 'UNKNOWN'"""], output=labels)
    return labels


def time_commands(bench: Bench, multiplier: int) -> dict[str, Run]:
    trace = bench.get_trace(multiplier=multiplier)
    state, output_path = bench.work_directory / "state", bench.work_directory / "output"
    bench.run_once([bench.get_program("ntcd"), "-r", trace.path, "--state-dir", state])
    if multiplier > 1:
        trace.path.unlink()
    runs = {}
    with Daemon(state=state) as daemon:
        ctl = [bench.get_program("ntcctl"), "--socket", daemon.socket]
        for command in QUERY_COMMANDS:
            runs[command] = bench.run_fastest([*ctl, *command.split()], output=output_path, repeats=2)
            require(output_path.stat().st_size > 0 or command in ("label list", "events"), f"{command} printed nothing")
        for command, argument in (("report -o", state / "report.html"), ("backup", state / "backup.db"),
                                  ("label import", write_labels(bench, daemon.db)), ("label add TIME --port", 123),
                                  ("label remove", 1), ("prune --before", "2030-01-01")):
            runs[command] = bench.run_once([*ctl, *command.split(), argument])
        require(trace.matches_flow_count(*query_first_row(state / "backup.db", "SELECT count(*) FROM flows")),
                "the backup lacks flows")
        require(query_first_row(daemon.db, "SELECT count(*) FROM flows")[0] < trace.flows / 2, "prune left the flows")
    shutil.rmtree(state)
    return runs


def run(bench: Bench) -> None:
    baseline, scaled = time_commands(bench, 1), time_commands(bench, 10)
    for command in baseline:
        bench.print_scaling(command, baseline[command], scaled[command])
