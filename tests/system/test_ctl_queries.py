"""The commands that read a database file, with no daemon."""
import csv
import io
import json
import os
import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from ctl_support import (SAMPLE, create_database, make_backup_flows, make_http_flows, make_syn_scan, parse_json_lines,
                         run_ntcctl)
from packets import ICMP, S, T0, ConnectionBuilder, Endpoint, make_connection, merge_packets
from programs import BIN, query_database, run_program
from terminal import Terminal


@pytest.fixture
def sample_database():
    run_program("ntcd", "-r", SAMPLE, "--db", "flows.db")


def test_json_and_csv_have_the_columns_of_the_view(sample_database):
    view = query_database("flows.db", "SELECT * FROM flows ORDER BY id")
    rows = parse_json_lines(run_ntcctl("--json", "flows"))
    assert [{column: row[column] for column in view[0]} for row in rows] == view
    table = list(csv.DictReader(io.StringIO(run_ntcctl("flows", "--csv").stdout)))
    assert table == [{key: "" if value is None else str(value).removesuffix(".0") for key, value in row.items()}
                     for row in rows]


def test_filters_match_sql(sample_database):
    [middle] = query_database("flows.db", "SELECT cast(avg(first_seen) AS INTEGER) AS time FROM flows")
    host = query_database("flows.db", "SELECT server_ip FROM flows WHERE server_port = 80")[0]["server_ip"]
    for options, condition in {
        "--class www": "label = 'WWW'",
        f"--host {host}": f"'{host}' IN (client_ip, server_ip)",
        "--host 192.0.2.0/25 --port 80": "server_port = 80",
        "--proto UDP": "proto = 17",
        f"--since {middle['time']}": f"last_seen >= {middle['time']}",
        f"--until {middle['time']}": f"first_seen <= {middle['time']}",
        "--limit 2": "id > (SELECT max(id) - 2 FROM flows)",
    }.items():
        expected = [row["id"]
                    for row in query_database("flows.db", f"SELECT id FROM flows WHERE {condition} ORDER BY id")]
        assert expected and [row["id"]
                             for row in parse_json_lines(run_ntcctl("flows", "--json", *options.split()))] == expected


def test_confidence_and_time_filter_syntax():
    create_database(make_http_flows(3) + make_syn_scan(2, Endpoint("10.9.9.9", 1), 10, start=T0 + 86400 * S))

    def get_predicted_classes(*options):
        return [row["label"] for row in parse_json_lines(run_ntcctl("flows", "--json", *options, env={"TZ": "UTC"}))]

    assert get_predicted_classes("--min-confidence",
                                 "0.9") == get_predicted_classes("--until", "2023-11-15") == ["WWW"] * 3
    assert get_predicted_classes("--max-confidence",
                                 "0.9") == get_predicted_classes("--since", "2023-11-15 22:13") == ["UNKNOWN"] * 2
    assert get_predicted_classes("--since", "1h") == []


def test_empty_result_prints_suggestion_on_stderr(sample_database):
    completed = run_ntcctl("flows", "--class", "MIAL", "--csv")
    assert "did you mean --class MAIL?" in completed.stderr
    assert completed.stdout.startswith("id,source,") and completed.stdout.count("\n") == 1


def test_community_ids_match_published_vectors():
    ping = ConnectionBuilder(Endpoint("192.168.0.89", 0),
                             Endpoint("192.168.0.1", 0)).ip("C", ICMP, b"\x08\0\0\0\0\1\0\1")
    expired = ConnectionBuilder(Endpoint("10.0.0.1", 0), Endpoint("10.0.0.2", 0)).ip("C", ICMP, b"\x0b" + bytes(35))
    connection = make_connection(client=Endpoint("128.232.110.120", 34855), server=Endpoint("66.35.250.204", 80))
    create_database(merge_packets(connection, expired.packets, ping.ip("S", ICMP, b"\0\0\0\0\0\1\0\1").packets))
    assert {row["community_id"] for row in parse_json_lines(run_ntcctl("flows", "--json"))} == {
        "1:LQU9qZlK+B5F3KDmev6m5PMibrg=", "1:X0snYXpgwiv9TZtqg64sgzUn6Dk=", "1:YHxtAirCG//0OzkcVAukqKQN9xM="}


def test_unknown_traffic_is_grouped_in_descending_size():
    create_database(merge_packets(make_http_flows(5), make_syn_scan(3, Endpoint("10.9.9.9", 81), 10),
                                  make_syn_scan(20, Endpoint("10.9.9.9", 82), 20)))
    groups = parse_json_lines(run_ntcctl("flows", "--unknown", "--json"))
    assert [(group["server_port"], group["flows"], group["clients"]) for group in groups] == [(82, 20, 12), (81, 3, 3)]
    assert "ntcctl label add NAME --host 10.9.9.9 --port 82 --proto tcp" in run_ntcctl("flows", "--unknown").stdout


def test_explain_reproduces_stored_predictions(sample_database):
    for row in query_database("flows.db")[::4]:
        explanation = json.loads(run_ntcctl("explain", row["id"], "--json").stdout)
        assert (explanation["label"], explanation["best_guess"]) == (row["model_label"], row["best_guess"])
        assert explanation["confidence"] == pytest.approx(row["confidence"], abs=1e-3)
        assert sum(vote["share"] for vote in explanation["votes"]) == pytest.approx(1, abs=0.02)
        assert explanation["features"] and explanation["packets"][0]["from"] == "client"
    assert "999" in run_ntcctl("explain", 999, status=1).stderr


def test_explain_follows_a_continued_row_to_the_first_packets():
    builder = ConnectionBuilder(step=20 * S).open()
    for _ in range(6):
        builder.exchange(b"GET / HTTP/1.1\r\n\r\n")
    create_database(builder.packets)
    [row] = query_database("flows.db", "SELECT * FROM flows WHERE continues")
    text = run_ntcctl("explain", row["id"]).stdout
    assert f"continues flow {row['continues']}" in text and "SYN,ACK" in text and "47 45 54 20" in text


def test_status_top_and_models_of_a_file(sample_database):
    [totals] = query_database(
        "flows.db", "SELECT count(*) AS flows, sum(bytes) AS bytes, max(bytes) AS max_bytes, model_id FROM flows")
    status, top = (json.loads(run_ntcctl(command, "--json").stdout) for command in ("status", "top"))
    assert (status["stored_flows"], status["model_id"]) == (totals["flows"], totals["model_id"])
    assert sum(row["bytes"]
               for row in top["classes"]) == totals["bytes"] and top["flows"][0]["bytes"] == totals["max_bytes"]
    assert "WWW" in json.loads(run_ntcctl("model", "show", "--json").stdout)["classes"]
    run_ntcctl("model", "export", "out.model")
    run_program("ntcd", "-r", SAMPLE, "--db", "again.db", "--model", "out.model")
    assert query_database("again.db")[0]["model_id"] == totals["model_id"]


@pytest.mark.parametrize("command", ["report -o", "metrics -o", "model export", "backup"])
def test_output_never_overwrites_the_database(sample_database, command):
    assert "also an input" in run_ntcctl(*command.split(), "./flows.db", status=2).stderr
    assert query_database("flows.db")


def test_full_output_device_is_an_error(sample_database):
    with open("/dev/full", "wb") as full_device:
        completed = subprocess.run([BIN / "ntcctl", "--db", "flows.db", "flows"], stdout=full_device,
                                   stderr=subprocess.PIPE, check=False)
    assert completed.returncode == 1 and b"No space" in completed.stderr


def test_file_name_is_escaped():
    name = os.fsdecode(b'=a,"b"\x1b[2J\xc2\x9b\n\xff.pcap')
    create_database(make_http_flows(1), name=name)
    [row] = csv.DictReader(io.StringIO(run_ntcctl("flows", "--csv").stdout))
    assert '=a,"b"' in row["source"] and row["label"] == "WWW"
    run_ntcctl("backup", name)
    as_json = run_ntcctl("status", "--json", db=name).stdout
    assert as_json.isascii() and json.loads(as_json)["database"] == '=a,"b"\x1b[2J\x9b\n\ufffd.pcap'
    assert '\\x1b[2J\\xc2\\x9b\\x0a\\xff' in run_ntcctl("status", db=name).stdout


def test_colour_and_the_row_limit_are_only_for_terminals():
    create_database(make_http_flows(60))
    piped = run_ntcctl("flows").stdout
    assert "\x1b" not in piped and piped.count("WWW") == 60
    with Terminal(f"env -u NO_COLOR {BIN}/ntcctl --db flows.db flows", rows=70) as terminal:
        screen = terminal.wait_for_text("exit status 0", "-e")
    assert "\x1b[1m" in screen and screen.count("WWW") == 50 and "--limit 0 shows all" in screen
    assert "PACKETS" in piped and "PACKETS" not in screen and "SERVER NAME" in screen


def render_report(*options):
    """Returns the <main> element of the HTML report. Asserts that it is well formed and has no external references."""
    run_ntcctl("report", "-o", "page.html", *options)
    page = Path("page.html").read_text(encoding="utf-8")
    assert not re.search(r"<script|<link|\b(src|href)=|url\(|@import|\bnan\b|\binf\b", page)
    return ElementTree.fromstring(page[page.index("<main>"):page.index("</body>")])


def get_cards(page):
    return {card.findtext("h3"): card for card in page.iter("section")}


def test_the_report_shows_the_traffic_and_the_model():
    create_database(merge_packets(make_http_flows(30), make_syn_scan(10, Endpoint("10.9.9.9", 81), 100)))
    page = render_report()
    tiles = {tile[0].text: tile[1].text for tile in page.findall("div[@class='tile']")}
    assert (tiles["Flows"], tiles["Unknown"]) == ("40", "25.0%")
    text = {title: " ".join(card.itertext()) for title, card in get_cards(page).items()}
    training_report = json.loads(run_ntcctl("model", "show", "--json").stdout)["report"]
    assert text["Traffic by class"].count(", WWW: ") == 30
    assert "10.9.9.9:81" in text["Largest unknown services"] and "192.0.2.1" in text["Top talkers: servers"]
    assert all(feature in text["Chosen features"] for feature in training_report["features"])
    assert str(training_report["trees"]) in text["Pruning"]
    counts = [int(cell.text) for cell in get_cards(page)["Confusion matrix"].findall(".//g/g/text")]
    assert counts == [count for row in training_report["confusion"]["rows"] for count in row if count]


@pytest.mark.parametrize("interval", [0, S, 3600 * S, 400 * 86400 * S])
def test_chart_columns_stay_in_bounds_for_any_time_range(interval):
    create_database(merge_packets(make_http_flows(7, interval=interval), make_backup_flows(7, 10, interval=interval)))
    columns = get_cards(render_report())["Traffic by class"].findall(".//rect")
    assert columns
    for column in columns:
        x, y, width, height = (float(column.get(key).rstrip("%")) for key in ("x", "y", "width", "height"))
        assert x >= 0 and y > -0.02 and x + width <= 100 and y + height < 100.02


@pytest.mark.parametrize("interval, labels", [
    (600 * S, ["22:20", "22:30", "22:40", "22:50", "23:00"]),
    (60 * 86400 * S, ["Jan 2024", "Mar 2024", "May 2024", "Jul 2024", "Sep 2024"])])
def test_time_axis_has_labels_at_round_times(interval, labels, monkeypatch):
    monkeypatch.setenv("TZ", "UTC")
    create_database(make_http_flows(7, interval=interval))
    texts = get_cards(render_report())["Traffic by class"].findall(".//text[@dy='18']")
    assert [text.text for text in texts] == labels


def test_query_commands_on_empty_database():
    create_database([])
    assert {"No flows", "Confusion matrix"} <= set(get_cards(render_report()))
    for command in ("status", "top", "flows", "flows --unknown", "doctor", "metrics", "label list", "model list"):
        assert "nan" not in run_ntcctl(*command.split()).stdout
        parse_json_lines(run_ntcctl(*command.split(), "--json"))
