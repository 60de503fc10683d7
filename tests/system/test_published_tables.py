"""ntc-train on generated tables in the layouts of published data sets, and on exports without a group column."""
import csv
import json
import random
from pathlib import Path

import pytest

from packets import CLIENT, Endpoint, make_connection, merge_packets, write_pcap
from programs import run_program
from training import CLASSES, train_model, write_csv

ROW_COUNT = 1200  # More than the rows from which the column types are inferred.
FAST_OPTIONS = ["--all-features", "--shards", 4]


def make_rows(format_row):
    """Returns the lines of format_row(index, is_attack, size); `size` determines the class."""
    return "".join(format_row(index, index % 2, 100 + 900 * (index % 2) + index % 50) + "\n"
                   for index in range(ROW_COUNT))


def make_zeek_log(gap):
    header = ("#separator \\x09\n#set_separator\t,\n#empty_field\t(empty)\n#unset_field\t-\n#path\tconn\n"
              f"#fields\tts\tuid\tid.orig_h\tid.resp_p\tapp\torig_bytes\ttunnel_parents{gap}label{gap}detailed-label\n"
              f"#types\ttime\tstring\taddr\tport\tstring\tcount\tset[string]{gap}string{gap}string\n")
    return header + make_rows(lambda index, is_attack, size: (
        f"{1700000000 + index}.5\tC{index}\t10.0.0.1\t80\t{'http' if index > 1100 else '-'}\t{size}\t(empty)"
        f"{gap}{['Benign', 'Malicious'][is_attack]}{gap}{['-', 'PortScan'][is_attack]}")) + "#close\t2023-11-14\n"


def make_cic_table():
    header = "\ufeffFlow ID, Source IP, Source Port, Destination Port, Timestamp,Flow Bytes/s, Size, Size, Label\r\n"
    return header + make_rows(lambda index, is_attack, size: (
        f"f{index},10.0.0.1,{index},80,5/7/2017 2:{index % 60:02},{['Infinity', 'NaN', 1.5][index % 3]},{size},{size},"
        f"{['BENIGN', 'Web Attack - XSS'][is_attack]}\r")) + ",,,,,,,,\r\n"


def make_ctu_table():
    return "StartTime,Proto,SrcAddr,Sport,Dir,DstAddr,Dport,sTos,TotBytes,Label\n" + make_rows(
        lambda index, is_attack, size: f"2011/08/10 09:46:{index % 60:02}.6,tcp,10.0.0.1,0x0303,   ->,10.0.0.2,"
        f"{'0x5000' if index % 7 == 0 else 80},,{size},{['flow=Background', 'flow=From-Botnet-V42'][is_attack]}")


def make_unsw_table():
    return "\ufeff" + make_rows(lambda index, is_attack, size: ",".join(map(str, [
        "59.166.0.1", index, "149.171.126.6", ["0x000b", "-", 53, 53, 53][index % 5], "udp", "CON", 0.001, size,
        *[0] * 5, "dns" if index > 1100 else "-", *[0] * 14, index, index, *[0] * 9, " ", *[1] * 7,
        ["", " Fuzzers "][is_attack], is_attack])))


def make_nsl_kdd_table():
    return make_rows(lambda index, is_attack, size: ",".join(map(str, [
        0, "tcp", "http", "SF", size, *[0] * 36, ["normal", "neptune"][is_attack], index % 22])))


def make_moore_table():
    header = "@relation FullStat \n@attribute 4 numeric\n@attribute 77 {Y,N}\n@attribute 266 {WWW,ATTACK}\n\n@data\n"
    return header + make_rows(
        lambda index, is_attack, size: f"{size},{'YN?'[index % 3]},{['WWW', 'ATTACK'][is_attack]}")


@pytest.mark.parametrize("copies", [1, 2])
@pytest.mark.parametrize("text, classes, column_count", [
    pytest.param(make_zeek_log("\t"), ["Benign", "Malicious"], 3, id="zeek"),
    pytest.param(make_zeek_log("   "), ["Benign", "Malicious"], 3, id="iot-23"),
    pytest.param(make_cic_table(), ["BENIGN", "Web Attack - XSS"], 4, id="cic-ids"),
    pytest.param(make_ctu_table(), ["flow=Background", "flow=From-Botnet-V42"], 5, id="ctu-13"),
    pytest.param(make_unsw_table(), ["0", "1"], 42, id="unsw-nb15"),
    pytest.param(make_nsl_kdd_table(), ["neptune", "normal"], 41, id="nsl-kdd"),
    pytest.param(make_moore_table(), ["ATTACK", "WWW"], 2, id="moore"),
])
def test_published_layout_trains_without_identifiers_and_other_labels(text, classes, column_count, copies):
    Path("table").write_bytes(text.encode() * copies)
    report = train_model("--table", "table", *FAST_OPTIONS)
    assert (report["classes"], report["columns"], report["test"]["accuracy"]) == (classes, column_count, 1)
    assert report["rows"]["train"] + report["rows"]["test"] == copies * ROW_COUNT


def test_header_repeated_within_first_rows_is_skipped():
    Path("table").write_text(("size,flag,class\n" + "1,Y,A\n2,N,B\n" * 10) * 3 + '"Size", "Flag","Class"\n3,N,B\n')
    report = train_model("--table", "table", *FAST_OPTIONS)
    assert (report["classes"], report["rows"]["train"] + report["rows"]["test"]) == (["A", "B"], 61)


def test_include_restores_identifier_column():
    Path("table").write_text(make_ctu_table())
    assert "Sport" in train_model("--table", "table", "--include", "sport", *FAST_OPTIONS)["features"]


@pytest.mark.parametrize("text, message", [
    pytest.param(make_moore_table() + make_moore_table().replace("77", "78", 1), "other attributes", id="arff"),
    pytest.param(make_zeek_log("\t") + make_zeek_log("\t").replace("app", "x"), "other fields", id="zeek"),
    pytest.param("a,b,class\n" + "1,2,X\n" * 9 + "b,a,class\n1,2,Y\n", "header of a concatenated table", id="csv"),
    pytest.param('{"ts":1,"label":"A"}\n', "is JSON", id="json"),
    pytest.param("@relation r\n@attribute a real\n@attribute c {X}\n@data\n1,X,{-1}\n", "line 5: the instance weight",
                 id="weight"),
])
def test_error_names_the_cause(text, message):
    Path("table").write_text(text)
    assert message in run_program("ntc-train", "--table", "table", "-o", "out.model", status=1).stderr


@pytest.mark.parametrize("heavy_class, light_class", ["XY", "YX"])
def test_arff_instance_weights_decide_between_equal_rows(heavy_class, light_class):
    Path("table").write_text("@relation r\n@attribute a real\n@attribute c {X,Y}\n@data\n" +
                             f"1,'{heavy_class}', {{20}}\n1,{light_class}\n" * 50)
    train_model("--table", "table", *FAST_OPTIONS)
    output = run_program("ntc-train", "--table", "table", "--model", "out.model").stdout
    assert {row["best_guess"] for row in csv.DictReader(output.splitlines())} == {heavy_class}


def write_labelled_export():
    """Writes an export of 30 servers with 4 flows each and a label column. A server's class is random."""
    rng = random.Random(1)
    classes = [rng.choice(CLASSES) for _ in range(30)]
    write_pcap("a.pcap", merge_packets(*(
        make_connection(100 + index % 30, client=Endpoint(CLIENT.ip, 40000 + index),
                        server=Endpoint(f"10.2.0.{index % 30}", 443)) for index in range(120))))
    header, *rows = csv.reader(run_program("ntcd", "-r", "a.pcap", "--features", "-").stdout.splitlines())
    write_csv("export.csv", ["label", *header], [[classes[int(row[4].split(".")[3])], *row] for row in rows])


def test_export_without_group_column_is_grouped_by_server():
    write_labelled_export()
    report = train_model("--table", "export.csv", *FAST_OPTIONS)
    assert report["groups"]["train"] + report["groups"]["test"] == 30
    assert not [name for name in report["features"] if name.startswith(("packet_size", "packet_gap", "server_name"))]


def test_predictions_have_probabilities_and_identity():
    write_labelled_export()
    train_model("--table", "export.csv", *FAST_OPTIONS)
    args = ["--table", "export.csv", "--model", "out.model", "--probabilities", "--identity"]
    rows = list(csv.DictReader(run_program("ntc-train", *args).stdout.splitlines()))
    objects = list(map(json.loads, run_program("ntc-train", *args, "--json").stdout.splitlines()))
    with open("export.csv", encoding="utf-8") as file:
        assert [row["client_port"] for row in rows] == [row["client_port"] for row in csv.DictReader(file)]
    for row, prediction in zip(rows, objects, strict=True):
        probabilities = {name: float(row[f"probability_{name}"]) for name in CLASSES}
        assert probabilities == prediction["probabilities"]
        assert sum(probabilities.values()) == pytest.approx(1, abs=1e-3)
        assert probabilities[row["best_guess"]] == max(probabilities.values())
        assert (prediction["server_ip"], prediction["server_port"], prediction["server_name"]) == (
            row["server_ip"], 443, None)


def test_label_column_is_the_class_if_last_column_is_an_identifier():
    write_csv("table.csv", ["Label", "size", "Timestamp"], [[CLASSES[n % 3], n % 3, n] for n in range(60)])
    assert train_model("--table", "table.csv", *FAST_OPTIONS)["classes"] == CLASSES
