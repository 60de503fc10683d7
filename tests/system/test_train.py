"""ntc-train on labelled captures and stores: its command line, its report and its workers."""
import os
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from packets import make_connection, write_pcap
from programs import BIN, assert_no_sanitizer_report, query_database, run_program, wait_until
from training import (CLASSES, LABEL_HEADER, get_child_pids, is_running, read_proc, start_labelled_daemon, train_model,
                      write_csv, write_labelled_captures, write_slow_table, write_table)


def test_model_from_labels_classifies_captures(tmp_path):
    (tmp_path / "in").mkdir()
    write_labelled_captures(tmp_path / "in")
    report = train_model("--labels", "in/labels.csv")
    assert report["classes"] == CLASSES
    assert report["rows"]["train"] + report["rows"]["test"] == 108
    assert report["test"]["accuracy"] == 1
    assert report["trees"] == report["variants"]["pntc_se_dm"]["trees"] <= report["variants"]["pntc"]["trees"]

    run_program("ntcd", "-r", "in/3.pcap", "--model", "out.model")
    assert [(row["best_guess"], row["model_id"]) for row in query_database("flows.db")] == [
        (name, report["model_id"]) for name in CLASSES * 3]


def test_text_report_has_every_section():
    write_table()
    report = train_model("--table", "table.csv")
    text = run_program("ntc-train", "--table", "table.csv", "-o", "out.model").stdout
    for expected_text in [*report["features"], *CLASSES, "PNTC ", "PNTC-SE ", "PNTC-SE-DM", "precision",
                          "Confusion", f"{report['test']['accuracy']:.4f}", f"{report['search'][0]['score']:.4f}",
                          report["model_id"]]:
        assert expected_text in text


@pytest.mark.threads
@pytest.mark.parametrize("method", [[], ["--paper"]])
def test_model_depends_on_seed_and_not_on_worker_count(method):
    write_table(count=2500)
    for name, workers, seed in [("a", 1, 5), ("b", 2, 5), ("c", 5, 5), ("d", 2, 6)]:
        train_model("--table", "table.csv", "--workers", workers, "--seed", seed, *method, model=name)
    assert Path("a").read_bytes() == Path("b").read_bytes() == Path("c").read_bytes() != Path("d").read_bytes()


def test_paper_options_apply_in_any_order():
    write_table()
    report = train_model("--shards", 5, "--filter", 3, "--table", "table.csv", "--paper", "--max-features", 2,
                         "--lambda", 0.1)
    assert (report["method"], len(report["filter"]), sorted(report["features"])) == ("paper", 3, ["gap", "size"])
    assert report["pruning"]["grown"] == report["pruning"]["after_accuracy_cut"] == 5


def test_export_trains_a_model_for_the_daemon():
    write_labelled_captures()
    for table in ["flows.csv", "flows.arff"]:
        run_program("ntcd", "-r", *sorted(Path().glob("*.pcap")), "--features", table, "--labels", "labels.csv",
                    "--window", 2)
        report = train_model("--table", table, model=table + ".model")
        assert report["window"] == 2
        assert report["groups"]["train"] + report["groups"]["test"] == 12
        candidates = [entry["feature"] for entry in report["filter"]]
        assert not {"server_port", "client_ip", "source", "group", "m002_client_port"} & set(candidates)
    assert Path("flows.csv.model").read_bytes() == Path("flows.arff.model").read_bytes()
    run_program("ntcd", "-r", "0.pcap", "--model", "flows.csv.model")
    assert [row["best_guess"] for row in query_database("flows.db")] == CLASSES * 3


def test_store_trains_on_top_of_the_active_model_or_from_scratch():
    run_program("ntcd", "-r", write_pcap("unlabelled.cap", make_connection()), "--db", "flows.db")
    assert "ntcctl label" in run_program("ntc-train", "--db", "flows.db", "-o", "out.model", status=1).stderr
    with start_labelled_daemon() as ntcd:
        backup = "backup.db"
        ntcd.ctl("backup", backup)

    assert "new class" in run_program("ntc-train", "--db", backup, "-o", "site.model").stdout
    assert train_model("--db", backup, "--from-scratch", model="scratch.model")["classes"] == CLASSES
    for model in ["site.model", "scratch.model"]:
        run_program("ntcd", "-r", "5.pcap", "--model", model, "--db", model + ".db")
        assert [row["best_guess"] for row in query_database(model + ".db")] == CLASSES * 3


def test_corrupt_capture_and_unmatched_rows_are_warnings():
    rows = write_labelled_captures()
    Path("0.pcap").write_bytes(Path("0.pcap").read_bytes()[:-7])
    write_csv("labels.csv", LABEL_HEADER, [*rows, ["1.pcap", "x", "udp", "::1", 1, "::2", 2, "CHAT"]])
    completed = run_program("ntc-train", "--labels", "labels.csv", "-o", "out.model")
    assert "0.pcap" in completed.stderr
    assert "1 of 109 rows match no flow that was read, the first on line 110" in completed.stderr


@pytest.mark.parametrize("column, value, message", [
    (0, "gone.pcap", "gone.pcap"), (0, "", "line 2: no capture"), (0, "labels.csv", "labels.csv"),
    (4, "http", "line 2: column 5 (src_port)"), (7, "UNKNOWN", "line 2"),
])
def test_invalid_label_file_keeps_existing_model(column, value, message):
    rows = write_labelled_captures(groups=2)
    rows[0][column] = value
    write_csv("labels.csv", LABEL_HEADER, rows)
    Path("out.model").write_text("old")
    assert message in run_program("ntc-train", "--labels", "labels.csv", "-o", "out.model", status=1).stderr
    assert Path("out.model").read_text() == "old"


@pytest.mark.parametrize("args, status, message", [
    ("", 2, "specify one of"),
    ("--table table.csv", 2, "-o"),
    ("--table table.csv -o m --wrokers 2", 2, "did you mean --workers"),
    ("--table table.csv -o m --workers 0", 2, "--workers"),
    ("--labels table.csv -o m --ignore 1", 2, "--ignore cannot be used with --labels"),
    ("--table table.csv -o table.csv", 2, "overwrite its own input"),
    ("--table table.csv -o m --ignore sise", 2, "did you mean 'size'"),
    ("--table table.csv -o nowhere/m", 1, "nowhere/m: cannot write"),
    ("--table table.csv -o m --max-memory 10k", 1, "--max-memory"),
    ("--table absent.csv -o m", 1, "absent.csv"),
    ("--db table.csv -o m", 1, "table.csv"),
])
def test_error_messages(args, status, message):
    write_table()
    completed = run_program("ntc-train", *args.split(), status=status)
    assert message in completed.stderr and not completed.stdout
    assert os.listdir() == ["table.csv"]


@contextmanager
def start_slow_training(*args, **options):
    """Yields the ntc-train process and the PIDs of its two workers, once both have mapped the dataset."""
    command = [BIN / "ntc-train", *write_slow_table(), "-o", "out.model", "--workers", "2", *args]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            wait_until(lambda: [pid for pid in get_child_pids(process.pid)
                                if "ntc-dataset" in read_proc(f"/proc/{pid}/maps")
                                and "worker" in read_proc(f"/proc/{pid}/cmdline")][1:], 120)
            yield process, get_child_pids(process.pid)
        finally:
            process.kill()


def test_killed_worker_fails_training():
    with start_slow_training() as (process, workers):
        os.kill(workers[0], signal.SIGKILL)
        _, errors = process.communicate(timeout=120)
    assert_no_sanitizer_report(errors)
    assert process.returncode == 1 and f"worker {workers[0]} was killed by signal 9" in errors
    assert not any(map(is_running, workers)) and os.listdir() == ["slow.csv"]


def test_workers_cannot_write_dataset_and_exit_with_parent():
    with start_slow_training() as (process, workers):
        mapping, = [line for line in read_proc(f"/proc/{workers[0]}/maps").splitlines() if "ntc-dataset" in line]
        assert mapping.split()[1] == "r--s"
        with pytest.raises(PermissionError), open(f"/proc/{workers[0]}/fd/4", "r+b", buffering=0) as dataset:
            dataset.write(b"x")
        process.kill()
        wait_until(lambda: not any(map(is_running, workers)))


def test_job_lowers_priority_and_reports_progress():
    with start_slow_training("--job-fd", "1") as (process, workers):
        assert process.stdout.readline().startswith("progress ")
        for pid in [process.pid, *workers]:
            assert os.getpriority(os.PRIO_PROCESS, pid) == 19
            assert read_proc(f"/proc/{pid}/oom_score_adj") == "1000\n"
            assert "CapPrm:\t0000000000000000" in read_proc(f"/proc/{pid}/status")
