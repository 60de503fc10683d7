"""No command loses, leaks or doubles data under the default settings."""
import csv
import gzip
import io
import json
import os
import shutil
import signal
import sqlite3
import stat
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from daemons import Daemon
from flow_generator import write_flows
from packets import MS, T0, Endpoint, S, encode_pcap, encode_pcapng, make_connection, merge_packets, write_pcap
from programs import BIN, SOURCE, query_database, run_program, wait_until

DB = "state/flows.db"
DAY = 86400


def store_flows(count, *options):
    return run_program("ntcd", "-r", write_flows(f"{count}.pcap", count), "--state-dir", "state", *options)


def count_flows():
    return query_database(DB, "SELECT count(*) AS flows FROM flows")[0]["flows"]


def execute_sql(script):
    with closing(sqlite3.connect(DB)) as connection:
        connection.executescript(script)


def run_ctl(*args, **options):
    return run_program("ntcctl", "--db", DB, *args, **options)


def make_connections(count, port=443):
    return merge_packets(*(make_connection(client=Endpoint("10.0.0.1", 40000 + i), server=Endpoint("192.0.2.1", port),
                                           start=T0 + i * S) for i in range(count)))


def copy_sample():
    for name in ("sample.pcap", "sample.csv"):
        shutil.copy(SOURCE / "etc" / name, name)


@pytest.mark.parametrize("table", ["flow_row", "flow_row_by_time", "model"])
def test_backup_of_a_corrupt_database_keeps_the_old_backup(table):
    store_flows(2000)
    run_ctl("backup", "nightly.db")
    backup = Path("nightly.db").read_bytes()
    [page] = query_database(DB, "SELECT pgoffset, pgsize FROM dbstat WHERE name = ? ORDER BY path DESC LIMIT 1",
                            [table])
    with open(DB, "r+b") as file:
        file.seek(page["pgoffset"])
        file.write(bytes(page["pgsize"]))
    assert "corrupt" in run_ctl("backup", "nightly.db", status=1).stderr
    assert Path("nightly.db").read_bytes() == backup and not list(Path().glob("*.part-*"))


def test_backup_detects_corrupt_bytes_in_a_stored_model():
    store_flows(5)
    with closing(sqlite3.connect(DB)) as connection, connection:
        [(frame,)] = connection.execute("SELECT zstd FROM model")
        middle = len(frame) // 2
        connection.execute("UPDATE model SET zstd = ?", [frame[:middle] + bytes(8) + frame[middle + 8:]])
    assert "corrupt" in run_ctl("backup", "nightly.db", status=1).stderr
    assert not Path("nightly.db").exists()


def test_feature_table_is_not_replaced_from_a_damaged_capture():
    Path("cut.pcap").write_bytes(encode_pcap(make_connections(3))[:-5])
    run_program("ntcd", "-r", "cut.pcap", "--features", "out.csv", status=1)
    assert len(Path("out.csv").read_text().splitlines()) == 4
    Path("out.csv").write_text("earlier")
    assert "was not replaced" in run_program("ntcd", "-r", "cut.pcap", "--features", "out.csv", status=1).stderr
    assert Path("out.csv").read_text() == "earlier"


def test_reading_a_file_applies_no_default_size_limit():
    store_flows(100)
    # Declares 11 GB of pages in use, in a sparse file.
    with open(DB, "r+b") as file:
        page_size = int.from_bytes(file.read(18)[16:])
        page_count = 11 * 10**9 // page_size
        file.seek(28)
        file.write(page_count.to_bytes(4))
        file.truncate(page_count * page_size)
    run_program("ntcd", "-r", write_pcap("more.pcap", make_connections(5)), "--state-dir", "state")
    assert count_flows() == 105


@pytest.mark.parametrize("line, cause", [("max_age = 6M", "minutes or months"), ("max_age = 6 m", "minutes or months"),
                                         ("max_age = 30", "no unit"), ("max_size = 500000", "no unit"),
                                         ("max_size = 10.000 MB", "thousands")])
def test_ambiguous_retention_setting_is_rejected(line, cause):
    store_flows(100)
    Path("ntcd.conf").write_text("")
    with Daemon(config="ntcd.conf") as ntcd:
        Path("ntcd.conf").write_text(f"store.{line}\n")
        assert cause in ntcd.ctl("reload", status=1).stderr
    assert count_flows() == 100


def test_ambiguous_prune_option_is_rejected():
    store_flows(100)
    with Daemon() as ntcd:
        for option, value in [("--max-size", "2"), ("--max-size", "0"), ("--before", "6M"), ("--before", "30")]:
            assert option in ntcd.ctl("prune", option, value, status=2).stderr
    assert count_flows() == 100


@pytest.mark.parametrize("step_days", [365, 3])
def test_clock_step_does_not_empty_the_store(step_days):
    store_flows(100)
    # Moving the stored times back is the same as stepping the clock forward. Ten flows were already too old.
    execute_sql(f"UPDATE flow_row SET stored = stored - {step_days * DAY} - iif(id <= 10, {31 * DAY}, 0);"
                f"UPDATE store_state SET retention_time = retention_time - {step_days * DAY}")
    for _ in range(3):
        with Daemon() as ntcd:
            wait_until(lambda: count_flows() <= 90)
            ntcd.ctl("prune")
            assert ("days ahead" in ntcd.read_log()) == (step_days == 365)
        assert count_flows() == 90


def test_files_with_addresses_are_private_under_a_permissive_umask():
    copy_sample()
    run_program("ntcd", "-r", "sample.pcap", "--state-dir", "state", umask=0)
    run_program("ntcd", "-r", "sample.pcap", "--features", "features.csv", umask=0)
    run_program("ntc-train", "--labels", "sample.csv", "-o", "trained.model", umask=0)
    for command in (("report", "-o", "report.html"), ("model", "export", "exported.model"), ("backup", "backup.db"),
                    ("metrics", "-o", "ntcd.prom")):
        run_ctl(*command, umask=0)
    for name in (DB, "features.csv", "trained.model", "report.html", "exported.model", "backup.db"):
        assert os.stat(name).st_mode & stat.S_IRWXO == 0, name
    assert os.stat("ntcd.prom").st_mode & stat.S_IROTH  # For the node exporter.


@pytest.mark.parametrize("command, target", [
    (("ntc-train", "--labels", "sample.csv", "-o"), "sample.pcap"),
    (("ntc-train", "--labels", "sample.csv", "-o"), "link.pcap"),
    (("ntc-train", "--labels", "sample.csv", "-o"), "sample.csv"),
    (("ntcd", "-r", "sample.pcap", "-c", "settings.csv", "--features"), "settings.csv"),
    (("ntcctl", "--db", DB, "model", "export"), DB),
    (("ntcctl", "--db", DB, "report", "-o"), DB),
    (("ntcctl", "--db", DB, "backup"), DB),
])
def test_no_command_overwrites_its_input(command, target):
    copy_sample()
    os.symlink("sample.pcap", "link.pcap")
    Path("settings.csv").write_text("flow.linger = 5s\n")
    store_flows(10)
    content = Path(target).read_bytes()
    assert "input" in run_program(*command, target, status=2).stderr
    assert Path(target).read_bytes() == content


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_killed_writer_leaves_no_partial_file(signal_number):
    os.mkdir("out")
    with subprocess.Popen([BIN / "ntcd", "-r", "-", "--features", "out/features.csv"], stdin=subprocess.PIPE) as ntcd:
        wait_until(lambda: any("/out/" in os.path.realpath(fd) for fd in Path(f"/proc/{ntcd.pid}/fd").iterdir()))
        ntcd.send_signal(signal_number)
    assert set(os.listdir("out")) <= {"features.csv"}


def test_stopped_database_is_one_file_and_a_restored_backup_regains_group_access():
    store_flows(10)
    with Daemon() as ntcd:
        ntcd.ctl("backup", "backup.db")
    assert os.listdir("state") == ["flows.db"]
    os.replace("backup.db", DB)
    os.chmod("state", 0o750)
    with Daemon():
        assert {stat.S_IMODE(path.stat().st_mode) for path in Path("state").iterdir()} == {0o640}


def test_stored_capture_is_skipped_under_any_name_or_format():
    packets = make_connections(120)
    write_pcap("a.pcap", packets)
    Path("b.pcap.gz").write_bytes(gzip.compress(encode_pcap(packets)))
    Path("c.pcapng").write_bytes(encode_pcapng((1, packets)))
    assert run_program("ntcd", "-r", "a.pcap", "a.pcap", "--state-dir", "state").stderr.count("already stored") == 1
    for name in ("a.pcap", "b.pcap.gz", "c.pcapng", "-"):
        with open("a.pcap", "rb") as stdin:
            assert "already stored" in run_program("ntcd", "-r", name, "--state-dir", "state", stdin=stdin).stderr
    assert count_flows() == 120
    run_program("ntcd", "-r", "a.pcap", "--state-dir", "state", "--force")
    assert count_flows() == 240


@pytest.mark.parametrize("first_count", [3, 70])
def test_grown_capture_adds_only_its_new_packets(first_count):
    for count in (first_count, 200):
        completed = run_program("ntcd", "-r", write_pcap("a.pcap", make_connections(count)), "--state-dir", "state")
    assert f"the first {first_count * 10} packets" in completed.stderr
    assert query_database(DB, "SELECT count(*) AS flows, sum(packets) AS packets FROM flows") == [
        {"flows": 200, "packets": 2000}]


def test_pruned_capture_can_be_stored_again():
    store_flows(10)
    with Daemon() as ntcd:
        ntcd.ctl("prune", "--before", "now")
    assert "already stored" not in store_flows(10).stderr and count_flows() == 10


def get_imported_labels():
    return [(row["flow_id"], row["label"]) for row in query_database(
        DB, "SELECT flow_id, label, max(label_id) FROM flow_labels GROUP BY flow_id")]


def test_known_label_of_an_exported_table_is_the_label():
    store_flows(5)
    rows = list(csv.DictReader(io.StringIO(run_ctl("flows", "--csv").stdout)))

    def import_rows(status):
        with open("edited.csv", "w", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
        return run_ctl("label", "import", "edited.csv", status=status)

    assert "known_label is empty" in import_rows(status=1).stderr
    rows[2]["known_label"] = "CRM"
    import_rows(status=0)
    assert get_imported_labels() == [(int(rows[2]["id"]), "CRM")]


@pytest.mark.parametrize("decimal_count", [0, 1, 2])
def test_exported_table_matches_after_a_spreadsheet_rounds_its_times(decimal_count):
    packets = make_connection(start=T0 + S - S // 250, step=S // 10000)
    run_program("ntcd", "-r", write_pcap("a.pcap", packets), "--state-dir", "state")
    [row] = csv.DictReader(io.StringIO(run_ctl("flows", "--csv").stdout))
    row |= {key: f"{float(row[key]):.{decimal_count}f}" for key in ("first_seen", "last_seen")}
    row["known_label"] = "CRM"
    Path("edited.csv").write_text(",".join(row) + "\n" + ",".join(row.values()) + "\n")
    run_ctl("label", "import", "edited.csv")
    assert get_imported_labels() == [(1, "CRM")]


def write_label_file(name, *labels):
    Path(name).write_text("proto,src_ip,src_port,dst_ip,dst_port,label\n" + "".join(
        f"tcp,10.0.0.1,{40000 + i},192.0.2.1,443,{label}\n" for i, label in enumerate(labels)))
    return name


def test_class_names_ignore_case_and_never_read_as_ids():
    run_program("ntcd", "-r", write_pcap("a.pcap", make_connections(3)), "--state-dir", "state")
    for name, port in [("www", 80), ("Ärzte", 81), ("ÄRZTE", 82)]:
        run_ctl("label", "add", name, "--port", port)
    run_ctl("label", "import", write_label_file("a.csv", "ärzte"))
    assert [label["name"] for label in json.loads(run_ctl("label", "list", "--json").stdout)] == [
        "WWW", "Ärzte", "Ärzte", None]
    assert get_imported_labels() == [(1, "Ärzte")]
    assert "label id" in run_ctl("label", "add", "3", "--port", 83, status=1).stderr
    run_ctl("label", "remove", "ärzte")
    run_ctl("label", "add", "ÄRZTE", "--port", 81)
    assert [label["name"] for label in json.loads(run_ctl("label", "list", "--json").stdout)] == ["WWW", "ÄRZTE"]


@pytest.mark.parametrize("name", ["mail", "Attack"])
def test_label_add_reports_the_stored_spelling_of_a_known_class(name):
    run_program("ntcd", "-r", write_pcap("a.pcap", make_connections(1)), "--state-dir", "state")
    output = run_ctl("label", "add", name, "--port", 443).stdout
    assert f": {name.upper()} (label 1)" in output and "new class" not in output
    assert query_database(DB, "SELECT label FROM flows") == [{"label": name.upper()}]


def test_backup_keeps_the_format_version_of_its_source():
    shutil.copy(SOURCE / "tests/fixtures/version-1/flows.db", "old.db")
    run_program("ntcctl", "--db", "old.db", "backup", "backup.db")
    assert query_database("backup.db", "PRAGMA user_version") == [{"user_version": 1}]
    assert query_database("backup.db", "SELECT * FROM flows") == query_database("old.db", "SELECT * FROM flows")


def test_last_import_wins():
    run_program("ntcd", "-r", write_pcap("a.pcap", make_connections(1)), "--state-dir", "state")
    changes = [json.loads(run_ctl("label", "import", write_label_file(f"{name}.csv", name), "--json").stdout)["changed"]
               for name in "ABAA"]
    assert changes == [True, True, True, False] and get_imported_labels() == [(1, "A")]


def test_too_many_classes_are_rejected_at_once():
    run_program("ntcd", "-r", write_pcap("a.pcap", make_connections(260)), "--state-dir", "state")
    names = [f"C{i}" for i in range(260)]
    assert "at most 230 classes" in run_ctl("label", "import", write_label_file("a.csv", *names), status=1).stderr
    run_ctl("label", "import", write_label_file("a.csv", *names[:230]))
    assert "at most 230 classes" in run_ctl("label", "add", "NEW", "--port", 1, status=1).stderr
    run_ctl("label", "remove", "C0")
    run_ctl("label", "add", "NEW", "--port", 1)


@pytest.mark.parametrize("port, map_row, expected", [(3389, None, "INTERACTIVE"), (443, None, "WWW"),
                                                     (50443, "tls/50443,ERP", "ERP"), (8443, "ssl/8443,ERP", "ERP")])
@pytest.mark.parametrize("monitor", ["zeek", "suricata"])
def test_server_port_of_the_stored_flow_decides_an_imported_class(monitor, port, map_row, expected):
    run_program("ntcd", "-r", write_pcap("a.pcap", make_connections(1, port)), "--state-dir", "state")
    client, server, start = ("10.0.0.1", 40000), ("192.0.2.1", port), "2023-11-14T22:13:20.000000+0000"
    events = [{"ts": T0 / S, "id.orig_h": client[0], "id.orig_p": client[1], "id.resp_h": server[0],
               "id.resp_p": server[1], "proto": "tcp", "service": "ssl"}] if monitor == "zeek" else [
        {"event_type": "netflow", "src_ip": source[0], "src_port": source[1], "dest_ip": target[0],
         "dest_port": target[1], "proto": "TCP", "app_proto": "tls", "netflow": {"start": start, "end": start}}
        for source, target in [(server, client), (client, server)]]
    Path("log.json").write_text("".join(json.dumps(event) + "\n" for event in events))
    Path("map.csv").write_text(f"application,label\n{map_row or 'other,OTHER'}\n")
    result = json.loads(run_ctl("label", "import", "log.json", "--map", "map.csv", "--json").stdout)
    assert result["refused"] == 0 and get_imported_labels() == [(1, expected)]


def test_models_can_be_removed_and_old_candidates_expire():
    copy_sample()
    with Daemon() as ntcd:
        for seed in range(6):
            run_program("ntc-train", "--labels", "sample.csv", "-o", "site.model", "--seed", seed, "--shards", 4,
                        "--max-features", 2)
            ntcd.ctl("model", "import", "site.model")
        assert len(ntcd.ctl_json("model", "list")) == 5  # The default, the candidate and three earlier candidates.
        assert "active" in ntcd.ctl("model", "remove", "active", status=1).stderr
        ntcd.ctl("model", "remove", "candidate")
        assert len(ntcd.ctl_json("model", "list")) == 4
        assert "no candidate" in ntcd.ctl("model", "promote", status=1).stderr


def copy_version_1_database(script):
    """Copies the version-1 fixture to DB, and changes it with the SQL in `script`."""
    Path(DB).parent.mkdir()
    shutil.copy(SOURCE / "tests/fixtures/version-1/flows.db", DB)
    execute_sql(script)


@pytest.mark.parametrize("change, added_count", [("none", 0), ("grown", 1), ("replaced", 1)])
def test_capture_that_version_1_stored_is_not_stored_again(change, added_count):
    copy_version_1_database(f"UPDATE name SET text = '{Path('a.pcap').resolve()}' WHERE text = 'stdin'")
    stored = (SOURCE / "tests/fixtures/version-1/flows.pcap").read_bytes()
    later_records = encode_pcap(make_connection(start=T0 + 100 * S))[len(encode_pcap([])):]
    Path("a.pcap").write_bytes({"none": stored, "grown": stored + later_records,
                                "replaced": encode_pcap(make_connection(start=T0 + 500 * MS))}[change])
    for _ in range(2):
        run_program("ntcd", "-r", "a.pcap", "--db", DB)
        assert len(query_database(DB)) == 60 + added_count


def test_migration_merges_classes_that_differ_in_letter_case():
    copy_version_1_database("UPDATE label SET name = 'www' WHERE origin = 2;"
                            "UPDATE label SET name = 'Ask' WHERE origin = 3;"
                            "UPDATE flow_label SET class = 'Ask' WHERE label_id = 2;"
                            "UPDATE flow_label SET class = iif(flow_id % 4, 'Ärzte', 'ärzte') WHERE class = 'PING'")
    run_ctl("label", "add", "ÄRZTE", "--port", 9)
    names = [label["name"] for label in json.loads(run_ctl("label", "list", "--json").stdout)]
    assert names == [None, "ASK", "WWW", "Ärzte"]
    assert {row["label"] for row in query_database(DB, "SELECT label FROM flow_labels")} == {"ASK", "Ärzte"}
    assert {row["label"] for row in query_database(DB)} == {"ASK", "WWW"}
