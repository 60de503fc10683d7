"""The column `application`: learned by the ensemble, or given by the IP protocol or a registered TLS port."""
import csv
import random
import re
import struct
from pathlib import Path

import pytest
from ctl_support import create_database, make_http_flows
from daemons import Daemon
from metering import meter_capture, meter_one_flow, read_captures
from name_messages import build_http_request, build_tls_hello
from packets import (ACK, CLIENT, CLIENT6, PSH, S, SERVER, SERVER6, T0, ConnectionBuilder, Endpoint, merge_packets,
                     truncate_packets, write_pcap)
from programs import SOURCE, query_database, run_program

with (SOURCE / "etc/applications.csv").open() as table_file:
    APPLICATIONS = [row for row in csv.DictReader(line for line in table_file if not line.startswith("#"))
                    if row["application"]]
CLASSES = {row["application"]: row["class"] for row in APPLICATIONS}
SSH_VERSION = b"SSH-2.0-OpenSSH_9.6p1 Ubuntu-3\r\n"


def make_dialogue(port, *messages, index=0):
    """Returns the packets of a TCP connection to `port`. Each message is a pair of a side and a payload."""
    builder = ConnectionBuilder(Endpoint(CLIENT.ip, 40000 + index), Endpoint(SERVER.ip, port), T0 + index * S).open()
    for side, payload in messages:
        builder.tcp(side, PSH | ACK, payload)
    return builder.close().packets


def make_tls_flow(port, index=0):
    rng = random.Random(index)
    server_hello = b"\x16\3\3\0\x7a\2\0\0\x76\3\3" + rng.randbytes(32) + b"\x20" + rng.randbytes(83)
    return make_dialogue(port, ("C", build_tls_hello("host.example.org")), ("S", server_hello + rng.randbytes(1300)),
                         ("S", rng.randbytes(1100)), ("C", b"\x14\3\3\0\1\1\x17\3\3\0\x35" + rng.randbytes(53)),
                         index=index)


def get_result(row):
    return row["application"], row["label"], row["label_source"]


def test_table_has_unique_names_and_ports():
    assert len(CLASSES) == len(APPLICATIONS) and len(set(CLASSES.values())) == 12
    for column in ("ip_protocol", "tls_ports", "monitor_names"):
        values = [value for row in APPLICATIONS for value in row[column].split()]
        assert len(values) == len(set(values))


def test_manual_lists_every_application_under_its_class():
    rows = re.findall(r"^\| ([A-Z2]+) \| [^|]+ \| ([^|]+) \|$", (SOURCE / "docs/applications.md").read_text(), re.M)
    assert {name: class_name for class_name, names in rows for name in names.split(", ")} == CLASSES


def test_tls_on_registered_port_has_that_application():
    expected = {int(port): (row["application"], row["class"]) for row in APPLICATIONS
                for port in row["tls_ports"].split()} | {443: ("TLS", "WWW"), 18443: ("TLS", "WWW")}
    rows = meter_capture(merge_packets(*(make_tls_flow(port, index) for index, port in enumerate(expected)))).rows
    assert {row["server_port"]: get_result(row)[:2] for row in rows} == expected
    assert {row["label_source"] for row in rows if row["model_label"] != row["label"]} == {"application"}


def test_tls_port_applies_without_payload():
    assert meter_one_flow(truncate_packets(make_tls_flow(993), 54))["label"] == "MAIL"


def test_tls_port_does_not_apply_to_other_protocols():
    response = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n" + b"a" * 500
    row = meter_one_flow(make_dialogue(8883, ("C", build_http_request("example.org")), ("S", response)))
    assert get_result(row) == ("HTTP", "WWW", "model")


@pytest.mark.parametrize("protocol, application, class_name", [
    (1, "ICMP", "SERVICES"), (2, "IGMP", "SERVICES"), (50, "ESP", "VPN"), (58, "ICMPv6", "SERVICES"),
    (89, "OSPF", "SERVICES"), (112, "VRRP", "SERVICES"), (253, None, "UNKNOWN")])
def test_ip_protocol_is_the_application(protocol, application, class_name):
    builder = ConnectionBuilder(*((CLIENT6, SERVER6) if protocol == 58 else (CLIENT, SERVER)))
    row = meter_one_flow(builder.ip("C", protocol, b"\x08\0\0\0\0\1\0\1" + bytes(32)).packets)
    assert get_result(row) == (application, class_name, application and "application")


@pytest.mark.parametrize("port, greeting, class_name", [
    (22, SSH_VERSION, "INTERACTIVE"), (2222, SSH_VERSION, "INTERACTIVE"), (5900, b"RFB 003.008\n", "INTERACTIVE"),
    (25, b"220 mail.example.org ESMTP Postfix\r\n", "MAIL"), (110, b"+OK Dovecot ready.\r\n", "MAIL"),
    (143, b"* OK [CAPABILITY IMAP4rev1] ready.\r\n", "MAIL"), (21, b"220 (vsFTPd 3.0.3)\r\n", "BULK")])
def test_web_probe_to_another_server_is_not_www(port, greeting, class_name):
    probes = [build_http_request("example.org"), build_tls_hello("example.org")]
    rows = meter_capture(merge_packets(*(make_dialogue(port, ("C", probe), ("S", greeting), index=index)
                                         for index, probe in enumerate(probes)))).rows
    assert len(rows) == 2 and {row["label"] for row in rows} <= {class_name, "UNKNOWN"}


def test_ssh_probe_to_web_server_is_not_interactive():
    row = meter_one_flow(make_dialogue(22, ("C", SSH_VERSION), ("S", b"HTTP/1.1 400 Bad Request\r\n\r\n")))
    assert row["label"] in ("WWW", "UNKNOWN")


@pytest.mark.parametrize("payload_type, size", [(9, 160), (18, 20), (3, 33), (111, 70), (96, 1188)])
def test_rtp_of_any_codec_is_multimedia(payload_type, size):
    rng = random.Random(payload_type)
    builder = ConnectionBuilder(Endpoint(CLIENT.ip, 41234), Endpoint(SERVER.ip, 17562))
    source_id = rng.getrandbits(32)
    for index in range(8):
        header = struct.pack("!BBHII", 0x80, payload_type, 21000 + index, 987654321 + 160 * index, source_id)
        builder.udp("C", header + rng.randbytes(size))
    assert get_result(meter_one_flow(builder.packets))[:2] == ("RTP", "MULTIMEDIA")


def test_bundled_model_names_the_applications_of_the_sample():
    """The sample was recorded apart from the training sessions, and has services on random ports."""
    with (SOURCE / "etc/sample.csv").open() as source:
        expected = {frozenset((int(row["src_port"]), int(row["dst_port"]))): row["application"]
                    for row in csv.DictReader(source) if row["application"] in CLASSES}
    rows = read_captures(SOURCE / "etc/sample.pcap").rows
    actual = {frozenset((row["client_port"], row["server_port"])): row["application"] for row in rows}
    assert len(expected) >= 30
    # The corpus labels SMTP that starts TLS as SMTPS.
    correct_count = sum(actual[ports] == name or (name, actual[ports]) == ("SMTP", "SMTPS")
                        for ports, name in expected.items())
    assert correct_count >= 0.95 * len(expected)


def write_labelled_protocols(labels):
    """Writes 12 flows of one synthetic protocol for each (class, application) of `labels`, and labels.csv."""
    rng, flows, lines = random.Random(1), [], ["capture,group,proto,src_ip,src_port,dst_ip,dst_port,label,application"]
    for number, (class_name, application) in enumerate(labels):
        for index in range(12 * number, 12 * number + 12):
            request = struct.pack("!HH", 7 * number + 1, number) + rng.randbytes(10 + 3 * number)
            flows.append(make_dialogue(7000 + number, ("C", request), ("S", request[::-1]), index=index))
            lines.append(f"train.pcap,{index},tcp,{CLIENT.ip},{40000 + index},{SERVER.ip},{7000 + number},"
                         f"{class_name},{application}")
    write_pcap("train.pcap", merge_packets(*flows))
    Path("labels.csv").write_text("\n".join(lines) + "\n")


def classify_training_flows(*options):
    run_program("ntc-train", "--labels", "labels.csv", "-o", "out.model", *options)
    run_program("ntcd", "-r", "train.pcap", "--model", "out.model")
    return query_database("flows.db", "SELECT DISTINCT server_port, label, application FROM flows ORDER BY 1")


def test_applications_are_learned_and_default_to_the_class():
    write_labelled_protocols([("ERP", "Ledger"), ("ERP", "Stock"), ("ERP", ""), ("BACKUP", "Unknown")])
    assert [(row["label"], row["application"]) for row in classify_training_flows()] == [
        ("ERP", "Ledger"), ("ERP", "Stock"), ("ERP", "ERP"), ("BACKUP", "BACKUP")]


def test_class_without_application_when_applications_are_indistinguishable():
    write_labelled_protocols([("ERP", "?"), ("BACKUP", "Tape")])
    lines = Path("labels.csv").read_text().splitlines()
    Path("labels.csv").write_text("".join(line.replace("?", f"App{index % 6}") + "\n"
                                          for index, line in enumerate(lines)))
    run_program("ntc-train", "--labels", "labels.csv", "-o", "out.model")
    request = struct.pack("!HH", 1, 0) + random.Random(2).randbytes(10)
    create_database(make_dialogue(7000, ("C", request), ("S", request[::-1])), "--model", "out.model")
    assert [get_result(row) for row in query_database("flows.db")] == [(None, "ERP", "model")]


def test_version_1_model_has_no_applications():
    fixture = SOURCE / "tests/fixtures/version-1"
    run_program("ntcd", "-r", fixture / "flows.pcap", "--model", fixture / "small.model")
    assert {get_result(row) for row in query_database("flows.db")} == {(None, "ASK", "model"), (None, "PING", "model")}


def test_import_keeps_the_application():
    create_database(make_http_flows(2))
    Path("eve.json").write_text("".join(
        f'{{"event_type":"flow","timestamp":"2023-11-14T22:13:25Z","src_ip":"{row["client_ip"]}",'
        f'"src_port":{row["client_port"]},"dest_ip":"{row["server_ip"]}","dest_port":80,"proto":"TCP",'
        f'"app_proto":"{name}","flow":{{"start":"2023-11-14T22:13:20Z","end":"2023-11-14T22:13:25Z"}}}}\n'
        for row, name in zip(query_database("flows.db"), ("http", "pgsql"))))
    with Daemon(state=".") as ntcd:
        ntcd.ctl("label", "import", "eve.json")
        assert ntcd.query("SELECT label, application FROM flow_labels ORDER BY flow_id") == [
            {"label": "WWW", "application": "HTTP"}, {"label": "DATABASE", "application": "PostgreSQL"}]
