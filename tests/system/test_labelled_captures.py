"""Labels for whole captures, background traffic, label times, and captures that are read separately."""
import gzip
import json
import os
import time
from collections import Counter
from pathlib import Path

import pytest

from exports import read_export
from name_messages import build_http_request
from packets import (ACK, CLIENT, MS, S, SERVER, T0, ConnectionBuilder, Endpoint, encode_pcap, make_connection,
                     merge_packets, write_pcap)
from programs import query_database, run_program
from training import CLASSES, train_model, write_csv

UTC_ENVIRONMENT = {**os.environ, "TZ": "UTC"}
JULY_5_NOON = 1499256000 * S  # 2017-07-05 12:00 UTC
HOUR = 3600 * S


def make_datagram(ip, port, client_port=50000):
    return ConnectionBuilder(Endpoint(CLIENT.ip, client_port), Endpoint(ip, port)).udp("C", 40).packets


def make_background_flows():
    return [make_datagram("10.0.0.53", 53), make_datagram("224.0.0.251", 5353), make_datagram("239.255.255.250", 1900),
            make_datagram("10.0.0.255", 17500), ConnectionBuilder(Endpoint(CLIENT.ip, 50001)).open().close().packets]


def write_capture_directory(captures_per_class=4):
    """Every capture has three flows of its class and five background flows, all with the same 5-tuples and times."""
    for class_index, name in enumerate(CLASSES):
        Path("captures", name).mkdir(parents=True)
        for index in range(captures_per_class):
            flows = [make_connection(100 + 400 * class_index + index, client=Endpoint(CLIENT.ip, 40000 + port))
                     for port in range(3)]
            write_pcap(f"captures/{name}/{index}.pcap", merge_packets(*flows, *make_background_flows()))


def export_rows(*args):
    run_program("ntcd", "-r", *args, "--features", "out.csv", env=UTC_ENVIRONMENT)
    return read_export("out.csv")


def test_directory_to_cross_validated_report_in_one_command():
    write_capture_directory()
    Path("captures/README.txt").write_text("Not a capture.")
    Path("captures/CHAT/._0.pcap").write_text("Metadata that macOS adds.")
    result = run_program("ntc-train", "--captures", "captures", "--cross-validate", 4, "--json")
    report = json.loads(result.stdout)
    assert [(fold["rows"], fold["groups"]) for fold in report["cross_validation"]["folds"]] == [(9, 3)] * 4
    assert [(entry["class"], entry["rows"], entry["recall"]) for entry in report["by_class"]] == [
        (name, 12, 1) for name in CLASSES]
    assert "left out 60 of 96 flows as background traffic: 12 DNS, 36 multicast" in result.stderr


def test_capture_label_file_equals_directory():
    write_capture_directory(3)
    rows = [[f"captures\\{name}\\{index}.pcap", name] for name in CLASSES for index in range(3)]
    write_csv("labels.csv", ["Capture", "Label"], rows)
    options = ["--all-features", "--shards", 8]
    expected = train_model("--captures", "captures/", *options)
    for option in ["--captures", "--labels"]:
        report = train_model(option, "labels.csv", *options)
        assert [report[key] for key in ["rows", "groups", "confusion"]] == [
            expected[key] for key in ["rows", "groups", "confusion"]]
    report = train_model("--captures", "captures", "--keep-background", *options)
    assert report["rows"]["train"] + report["rows"]["test"] == 72


def test_export_of_directory_has_labels_and_groups():
    write_capture_directory(1)
    Path("captures/VOIP/more").mkdir()
    Path("captures/VOIP/more/trace").write_bytes(gzip.compress(encode_pcap(make_datagram("239.1.2.3", 5004))))
    assert Counter((row["group"], row["label"]) for row in export_rows("captures")) == {
        **{(f"{name}/0.pcap", name): 3 for name in CLASSES}, ("VOIP/more/trace", "VOIP"): 1}
    assert len(export_rows("captures", "--keep-background")) == 25


def test_class_with_only_background_traffic_keeps_it():
    write_capture_directory(1)
    Path("captures/DNS").mkdir()
    write_pcap("captures/DNS/0.pcap", merge_packets(*(make_datagram("10.0.0.53", 53, port) for port in (7000, 7001))))
    assert Counter(row["label"] for row in export_rows("captures")) == {**dict.fromkeys(CLASSES, 3), "DNS": 2}


@pytest.mark.parametrize("labels, message", [
    ("capture,label\na.pcap,A\na.pcap,B\n", "line 3: the capture has two labels, A and B"),
    ("capture,label\n,A\n", "line 2: column 1 (capture): the capture is empty"),
    ("capture,label\nabsent.pcap,A\n", "line 2: "),
    ("capture,src_ip,label\na.pcap,10.0.0.1,A\n", "column named 'proto'"),
])
def test_invalid_capture_label_file_is_rejected(labels, message):
    write_pcap("a.pcap", make_connection())
    Path("labels.csv").write_text(labels)
    assert message in run_program("ntc-train", "--labels", "labels.csv", "-o", "out.model", status=1).stderr


def test_directory_without_class_subdirectories_is_rejected():
    write_pcap("a.pcap", make_connection())
    assert "class subdirectory" in run_program("ntc-train", "--captures", ".", "-o", "out.model", status=1).stderr


def test_separate_captures_do_not_share_flows():
    paths = [write_pcap(f"{index}.pcap", make_datagram(SERVER.ip, 7000)) for index in range(3)]
    assert len(export_rows(*paths)) == 1
    assert [Path(row["source"]).name for row in export_rows(*paths, "--separate")] == ["0.pcap", "1.pcap", "2.pcap"]
    write_csv("labels.csv", "capture proto src_ip src_port dst_ip dst_port label".split(),
              [[path, "udp", CLIENT.ip, 50000, SERVER.ip, 7000, name] for path, name in zip(paths, CLASSES)])
    assert [row["label"] for row in export_rows(*paths, "--labels", "labels.csv")] == CLASSES


def test_export_has_server_name_and_packet_sequence():
    request = build_http_request("www.example.org")
    builder = ConnectionBuilder(start=T0, step=10 * MS).open().tcp("C", ACK, request).tcp("S", ACK).tcp("S", ACK, 300)
    (row,) = export_rows(write_pcap("a.pcap", builder.packets), "--packets", 3)
    assert row["server_name"] == "www.example.org"
    assert [row[f"packet_size_{number}"] for number in (1, 2, 3)] == [str(len(request)), "-300", ""]
    assert [row[f"packet_gap_{number}"] for number in (1, 2, 3)] == ["0.03", "0.02", ""]
    assert "packet_size_4" not in row and "packet_gap_10" in export_rows("a.pcap", "--window", 10)[0]
    assert "raise --window" in run_program("ntcd", "-r", "a.pcap", "--features", "-", "--packets", 5, status=2).stderr


def write_timed_labels(start_times, time_format, offset=0, ports=None):
    """Writes a.pcap with a connection at each start time, and labels.csv with a row for each."""
    ports = ports or range(40000, 40000 + len(start_times))
    write_pcap("a.pcap", merge_packets(*(make_connection(client=Endpoint(CLIENT.ip, port), start=start)
                                         for port, start in zip(ports, start_times))))
    labels = [CLASSES[index % 3] for index in range(len(start_times))]
    write_csv("labels.csv", "Source IP,Source Port,Destination IP,Destination Port,Protocol,Timestamp,Label".split(","),
              [[CLIENT.ip, port, *SERVER, 6, time.strftime(time_format, time.gmtime((start + offset) // S)), label]
               for port, start, label in zip(ports, start_times, labels)])
    return labels


@pytest.mark.parametrize("time_format", ["%Y-%m-%d %H:%M", "%Y-%m-%d", "%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M:%S",
                                         "%-d/%-m/%Y %-I:%M", "%m/%d/%Y %I:%M:%S", "%d/%m/%Y %I:%M %p"])
def test_label_time_covers_its_last_unit_in_the_reading_that_fits(time_format):
    labels = write_timed_labels([JULY_5_NOON + hours * HOUR + 42 * S for hours in range(-3, 6)], time_format)
    assert [row["label"] for row in export_rows("a.pcap", "--labels", "labels.csv")] == labels


def test_flow_that_crosses_a_minute_matches_the_row_of_its_start():
    labels = write_timed_labels([JULY_5_NOON + 60 * S - 20 * MS, JULY_5_NOON + 100 * S], "%Y-%m-%d %H:%M", ports=[9, 9])
    assert [row["label"] for row in export_rows("a.pcap", "--labels", "labels.csv")] == labels


def test_time_that_fits_in_two_readings_is_rejected():
    write_timed_labels([JULY_5_NOON - 10 * HOUR, JULY_5_NOON + 2 * HOUR], "%d/%m/%Y %I:%M", ports=[9, 9])
    Path("labels.csv").write_text("".join(Path("labels.csv").read_text().splitlines(True)[:2]))
    result = run_program("ntcd", "-r", "a.pcap", "--labels", "labels.csv", "--features", "out.csv", status=1,
                         env=UTC_ENVIRONMENT)
    assert "line 2: the time is ambiguous" in result.stderr and not Path("out.csv").exists()


@pytest.mark.parametrize("time_format, status",
                         [("%Y-%m-%d %H:%M", 0), ("%Y-%m-%d %H:%M:%S", 0), ("%d/%m/%Y %H:%M", 1)])
def test_warning_gives_time_difference(time_format, status):
    write_timed_labels([JULY_5_NOON + 42 * S], time_format, offset=-3 * HOUR)
    result = run_program("ntcd", "-r", "a.pcap", "--labels", "labels.csv", "--features", "out.csv", status=status,
                         env=UTC_ENVIRONMENT)
    assert "starts 3 h 0 min 0 s (10800 s) later" in result.stderr
    assert ("no reading fits" in result.stderr) == bool(status)


def import_labels(*captures, status=0):
    """Stores `captures`, and imports labels.csv. Returns the completed process and the label of each flow."""
    run_program("ntcd", "-r", *captures, "--db", "import.db")
    completed = run_program("ntcctl", "--db", "import.db", "label", "import", "labels.csv", "--json", status=status,
                            env=UTC_ENVIRONMENT)
    rows = query_database("import.db", "SELECT flow_labels.label FROM flows LEFT JOIN flow_labels ON flow_id = id"
                                       " ORDER BY first_seen")
    return completed, [row["label"] for row in rows]


def test_import_labels_whole_captures_except_their_background_traffic():
    lookup = ConnectionBuilder(CLIENT, Endpoint("192.0.2.53", 53), T0).udp("C", 40).udp("S", 90).packets
    write_pcap("a.pcap", lookup + make_connection(start=T0 + S))
    write_pcap("b.pcap", make_connection(start=T0 + HOUR))
    write_pcap("unlisted.pcap", make_connection(start=T0 + 2 * HOUR))
    write_csv("labels.csv", ["capture", "label"], [["a.pcap", "CHAT"], ["b.pcap", "VIDEO"], ["absent.pcap", "CHAT"]])
    completed, labels = import_labels("a.pcap", "b.pcap", "unlisted.pcap")
    assert labels == [None, "CHAT", "VIDEO", None]
    assert [json.loads(completed.stdout)[key] for key in ("matched", "unmatched", "refused")] == [2, 1, 0]


@pytest.mark.parametrize("time_format", ["%-d/%-m/%Y %-I:%M", "%m/%d/%Y %I:%M:%S"])
def test_import_uses_the_reading_of_ambiguous_times_that_fits(time_format):
    labels = write_timed_labels([JULY_5_NOON + hours * HOUR + 42 * S for hours in range(1, 6)], time_format)
    assert import_labels("a.pcap")[1] == labels


def test_import_rejects_a_time_that_fits_in_two_readings():
    write_timed_labels([JULY_5_NOON - 10 * HOUR, JULY_5_NOON + 2 * HOUR], "%d/%m/%Y %I:%M", ports=[9, 9])
    Path("labels.csv").write_text("".join(Path("labels.csv").read_text().splitlines(True)[:2]))
    completed, labels = import_labels("a.pcap", status=1)
    assert "line 2: the time is ambiguous" in completed.stderr and labels == [None, None]


@pytest.mark.parametrize("number_format", ["{:.1f}", "{:E}", "{:.18e}"])
def test_protocol_and_ports_may_be_written_as_floating_point_numbers(number_format):
    write_pcap("a.pcap", make_connection())
    proto, client_port, server_port = map(number_format.format, (6, CLIENT.port, SERVER.port))
    write_csv("labels.csv", ["proto", "src_ip", "src_port", "dst_ip", "dst_port", "label"],
              [[proto, CLIENT.ip, client_port, SERVER.ip, server_port, "CHAT"]])
    assert import_labels("a.pcap")[1] == ["CHAT"]
