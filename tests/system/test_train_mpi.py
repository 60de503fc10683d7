"""ntc-train-mpi under mpirun: the same model as ntc-train, and clean failures."""
import os
import shutil
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from network import Namespace
from programs import BIN, assert_no_sanitizer_report, run_program, wait_until
from service_sessions import SERVICES, write_sessions
from training import (get_child_pids, is_running, read_proc, start_labelled_daemon, train_model,
                      write_labelled_captures, write_slow_table, write_table)

PROGRAM = BIN / "ntc-train-mpi"
pytestmark = pytest.mark.skipif(not (PROGRAM.exists() and shutil.which("mpirun")), reason="built without MPI")

MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "pml", "ob1", "--mca", "btl", "self,tcp"]
LOOPBACK = ["--mca", "btl_tcp_if_include", "lo", "--mca", "oob_tcp_if_include", "lo"]
# Open MPI does not free all that it allocates.
ENVIRONMENT = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}


def run_mpirun(*args, status=0):
    completed = subprocess.run([*MPIRUN, *map(str, args)], env=ENVIRONMENT, stdin=subprocess.DEVNULL,
                               capture_output=True, text=True, timeout=300, check=False)
    assert_no_sanitizer_report(completed.stderr)
    assert completed.returncode == status, completed.stderr
    return completed


@pytest.mark.parametrize("ranks, args", [
    (1, "--table table.csv"), (2, "--table table.csv --paper"), (4, "--labels labels.csv --seed 3"),
    (2, "--table table.csv --cross-validate 2"),
])
def test_mpi_model_equals_local_model(ranks, args):
    write_table()
    write_labelled_captures()
    train_model(*args.split())
    completed = run_mpirun(*LOOPBACK, "-n", ranks, PROGRAM, *args.split(), "-o", "mpi.model")
    assert Path("mpi.model").read_bytes() == Path("out.model").read_bytes()
    assert completed.stdout.count("Confusion") == 1


def test_backup_mpi_training_and_import_round_trip():
    with start_labelled_daemon() as ntcd:
        ntcd.ctl("backup", "site.db")
        run_mpirun(*LOOPBACK, "-n", 2, PROGRAM, "--db", "site.db", "-o", "site.model")
        ntcd.ctl("model", "import", "site.model")
        ntcd.ctl("model", "promote")
        assert ntcd.get_status()["model_id"] == train_model("--db", "site.db")["model_id"]


def test_mpi_service_ensemble_equals_local_one():
    run_program("ntcd", "-r", write_sessions("named.pcap", SERVICES, 20), "--db", "named.db")
    assert train_model("--db", "named.db", "--workers", 2)["services"]["services"] == len(SERVICES)
    run_mpirun(*LOOPBACK, "-n", 3, PROGRAM, "--db", "named.db", "-o", "mpi.model")
    assert Path("mpi.model").read_bytes() == Path("out.model").read_bytes()


def test_ranks_on_separate_hosts(tmp_path):
    """Each host is a network namespace with its own host name. All but the first have an empty working directory."""
    write_table()
    train_model("--table", "table.csv")
    (tmp_path / "empty").mkdir()
    with ExitStack() as stack:
        bridge, *hosts = (stack.enter_context(Namespace()) for _ in range(4))
        bridge.ip("link add net0 type bridge", "address add 10.9.0.100/24 dev net0", "link set net0 up")
        agent = "#!/bin/sh\ncase $1 in\n"
        for number, host in enumerate(hosts, 1):
            bridge.add_veth(f"port{number}", "net0", host)
            bridge.ip(f"link set port{number} master net0")
            host.ip(f"address add 10.9.0.{number}/24 dev net0")
            agent += f"10.9.0.{number}) name=node{number} net=/proc/{os.getpid()}/fd/{host.fd};;\n"
        Path("agent").write_text(agent +
                                 'esac\nshift\nexec nsenter --net=$net unshare --uts sh -c "hostname $name; $*"\n')
        Path("agent").chmod(0o755)
        command = [PROGRAM, "--table", "table.csv", "-o", "mpi.model"]
        with bridge.enter():
            run_mpirun("--mca", "plm_rsh_agent", tmp_path / "agent", "--mca", "plm_rsh_no_tree_spawn", 1,
                       "--mca", "btl_tcp_if_include", "net0", "--mca", "oob_tcp_if_include", "net0",
                       "-n", 1, "--host", "10.9.0.1", *command, ":",
                       "-n", 3, "--host", "10.9.0.2:2,10.9.0.3", "--wdir", tmp_path / "empty", *command)
    assert Path("mpi.model").read_bytes() == Path("out.model").read_bytes()


@pytest.mark.parametrize("args, status, message", [
    ("--table bad.csv", 1, "line 4, column 1"), ("--tabel bad.csv", 2, "did you mean"),
])
def test_invalid_input_prints_one_error(args, status, message):
    Path("bad.csv").write_text("a,class\n1,X\n2,Y\nthree,X\n")
    completed = run_mpirun(*LOOPBACK, "-n", 3, PROGRAM, *args.split(), "-o", "out.model", status=status)
    assert completed.stderr.count(message) == 1
    assert os.listdir() == ["bad.csv"]


def test_killed_rank_fails_job():
    command = [*MPIRUN, *LOOPBACK, "-n", "2", PROGRAM, *write_slow_table(), "-o", "out.model"]
    with subprocess.Popen(command, env=ENVIRONMENT, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as job:
        try:
            wait_until(lambda: sum("osc_sm" in read_proc(f"/proc/{pid}/maps").replace("mca_osc_sm", "")
                                   for pid in get_child_pids(job.pid)) == 2, 120)
            ranks = get_child_pids(job.pid)
            os.kill(ranks[1], signal.SIGKILL)
            assert job.wait(120) != 0
        finally:
            job.terminate()
    wait_until(lambda: not any(map(is_running, ranks)))
    assert os.listdir() == ["slow.csv"]
