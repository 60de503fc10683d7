"""`ntcd -r ... --features`: output formats, compatibility with other readers, and errors."""
import gzip
import json
import os
import pty
import re
import subprocess
from pathlib import Path

import pytest

from exports import export_features, read_export
from packets import (CLIENT, MS, S, SERVER, T0, US, ConnectionBuilder, Endpoint, encode_pcap, make_connection,
                     merge_packets, write_pcap)
from programs import BIN, query_database, run_program

IDENTITY_COLUMNS = ("first_seen proto client_ip client_port server_ip server_port source window quality "
                    "server_name").split()
WEKA = Path("/usr/share/java/weka.jar")


def write_labelled_capture(capture="in.pcap", classes=("WEB", "CHAT"), flows=6):
    """Writes `flows` labelled flows of two alternating sizes and one unlabelled flow. Returns ntcd's arguments."""
    builders = [make_connection(request=100 + 900 * (i % 2), client=Endpoint(CLIENT.ip, 40000 + i), start=T0 + i * S)
                for i in range(flows)]
    write_pcap(capture, merge_packets(*builders, ConnectionBuilder(start=T0 + flows * S).udp("C", 5).packets))
    Path("labels.csv").write_text("capture,group,proto,src_ip,src_port,dst_ip,dst_port,label\n" + "".join(
        f'"{capture}",g{i // 2},tcp,{SERVER.ip},443,{CLIENT.ip},{40000 + i},"{classes[i % 2]}"\n'
        for i in range(flows)))
    return ["-r", capture, "--labels", "labels.csv", "--features"]


def test_columns():
    completed = run_program("ntcd", "-r", write_pcap("in.pcap", make_connection(start=T0 + 1000)), "--features", "-")
    header, row = (line.split(",") for line in completed.stdout.splitlines())
    assert header[:10] == IDENTITY_COLUMNS and len(header) == len(row)
    assert [name[:5] for name in header[10:258]] == [f"m{number:03}_" for number in range(1, 249)]
    assert row[:9] == ["1700000000.000001", "6", CLIENT.ip, "40000", SERVER.ip, "443",
                       os.path.realpath("in.pcap"), "4", ""]
    assert completed.stderr == "" and os.listdir() == ["in.pcap"]


def test_source_column_names_each_input_file():
    Path("b.pcap.gz").write_bytes(gzip.compress(encode_pcap(make_connection(start=T0 + 900 * S)[5:])))
    run_program("ntcd", "-r", write_pcap("a.pcap", make_connection()), "b.pcap.gz", "--features", "OUT.CSV", "--window",
                "ALL")
    assert [(Path(row["source"]).name, row["window"], row[31]) for row in read_export("OUT.CSV")] == [
        ("a.pcap", "all", 6), ("b.pcap.gz", "all", 3)]


def test_active_timeout_splits_long_flow():
    builder = ConnectionBuilder(step=7 * S)
    for side in "CS" * 50:
        builder.udp(side, 10)
    assert [(row[31] + row[32], "continued" in row["quality"]) for row in export_features(builder.packets)] == [
        (43, False), (43, True), (14, True)]
    assert [row[212] for row in export_features(builder.packets, "-o", "flow.active_timeout=30d")] == [693]


@pytest.mark.threads
def test_many_short_flows_during_one_long_flow():
    long_flow = ConnectionBuilder(step=100 * US)
    for _ in range(20000):
        long_flow.udp("C", 1)
    short_flows = [ConnectionBuilder(Endpoint(CLIENT.ip, 10000 + i), start=T0 + i * 20 * MS).udp("C", i % 100).packets
                   for i in range(6000)]
    rows = export_features(merge_packets(long_flow.packets, *short_flows))
    assert {int(row["client_port"]): row[47] for row in rows} == {
        CLIENT.port: 20000, **{10000 + i: i % 100 for i in range(6000)}}
    assert len(rows) == 6001


def test_labels():
    run_program("ntcd", *write_labelled_capture(), "out.csv")
    header = Path("out.csv").read_text().splitlines()[0].split(",")
    assert header[:11] == [*IDENTITY_COLUMNS, "group"] and header[-1] == "label"
    rows = sorted(read_export("out.csv"), key=lambda row: row["first_seen"])
    assert [(row["group"], row["label"]) for row in rows[3:]] == [
        ("g1", "CHAT"), ("g2", "WEB"), ("g2", "CHAT"), ("", "")]


def test_text_cells_are_escaped():
    run_program("ntcd", *write_labelled_capture(classes=("=1+1", "a, b's")), "out.csv")
    assert {row["label"] for row in read_export("out.csv")} == {"'=1+1", "a, b's", ""}
    name = os.fsdecode(b'a"\n\xff,.pcap')
    run_program("ntcd", "-r", write_pcap(name, make_connection()), "--features", "out.csv")
    assert read_export("out.csv")[0]["source"].endswith('/a"\\x0a\\xff,.pcap')


@pytest.mark.peers
def test_pandas_reads_export():
    pandas = pytest.importorskip("pandas")
    run_program("ntcd", *write_labelled_capture("it's 100%, é.pcap"), "out.csv")
    frame = pandas.read_csv("out.csv")
    assert len(frame) == 7 and frame["label"].count() == 6 and frame["source"][0].endswith("it's 100%, é.pcap")
    assert all(pandas.api.types.is_numeric_dtype(dtype) for dtype in frame.dtypes[11:-1])


@pytest.mark.peers
@pytest.mark.skipif(not WEKA.exists(), reason="needs Weka")
@pytest.mark.parametrize("name", ["out.csv", "out.arff"])
def test_weka_reads_export(name):
    run_program("ntcd", *write_labelled_capture("it's 100%, {a}.pcap", ("WEB", "a b's")), name)
    summary = subprocess.run(["java", "-cp", WEKA, "weka.core.Instances", name], capture_output=True, text=True,
                             check=True).stdout
    assert re.search(r"Num Instances: +7\n", summary), summary
    assert re.search(r"m003_min_iat +Num .* 1 / +14%", summary) and re.search(r" label +Nom .* 1 / +14%", summary)


@pytest.mark.parametrize("name", ["out.csv", "out.arff"])
def test_trainer_reads_export(name):
    run_program("ntcd", *write_labelled_capture(flows=120), name, "--window", 2)
    report = json.loads(run_program("ntc-train", "--table", name, "-o", "model", "--json").stdout)
    assert report["test"]["accuracy"] == 1
    assert not {*IDENTITY_COLUMNS, "group", "m002_client_port"} & set(report["features"])
    run_program("ntcd", "-r", "in.pcap", "--model", "model", "--db", "flows.db")
    assert query_database("flows.db",
                          "SELECT count(*) AS n FROM flows WHERE best_guess = 'CHAT' AND proto = 6") == [{"n": 60}]


@pytest.mark.parametrize("args, status, message", [
    (["out.csv", "--window", "0"], 2, "--window"),
    (["out.csv", "--window", "some"], 2, "'all'"),
    (["in.pcap"], 2, ".csv or .arff"),
    (["labels.csv", "--labels", "labels.csv"], 2, "also an input"),
    (["out.csv", "--labels", "absent.csv"], 1, "absent.csv"),
    (["absent/out.csv"], 1, "No such file"),
    (["/dev/full"], 1, "No space"),
])
def test_errors_leave_files_unchanged(args, status, message):
    write_labelled_capture()
    Path("out.csv").write_text("earlier")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in run_program("ntcd", "-r", "in.pcap", "--features", *args, status=status).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_truncated_capture_is_exported_and_invalid_capture_is_not():
    Path("cut.pcap").write_bytes(encode_pcap(make_connection()[:7])[:-5])
    assert "cut.pcap" in run_program("ntcd", "-r", "cut.pcap", "--features", "out.csv", status=1).stderr
    Path("notes.txt").write_text("This is not a capture file at all.")
    run_program("ntcd", "-r", "notes.txt", "--features", "out.csv", status=1)
    assert [(row[31], row[32]) for row in read_export("out.csv")] == [(3, 3)]


def test_progress_bar_on_terminal():
    write_pcap("in.pcap", make_connection()[3:4] * 20000)
    master_fd, slave_fd = pty.openpty()
    with open(master_fd, "rb", buffering=0) as reader, open(slave_fd, "wb") as writer:
        subprocess.run([BIN / "ntcd", "-r", "in.pcap", "--features", "out.csv"], stderr=writer, check=True,
                       env={**os.environ, "TERM": "xterm"})
        os.set_blocking(master_fd, False)
        assert b"Exporting" in (reader.read(4096) or b"")
