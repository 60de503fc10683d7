"""The service ensemble learns from named flows, and recognises the same services without a name."""
import json
import time
from collections import Counter
from pathlib import Path

from daemons import Daemon
from name_messages import build_tls_hello
from packets import ConnectionBuilder, Endpoint, merge_packets, write_pcap
from programs import query_database, run_program, wait_until
from service_sessions import SERVICES, write_sessions
from training import train_model

UNTAUGHT_SERVICES = [f"other{index}.example" for index in range(40)]
NAMELESS_HELLO = b"\x16\x03\x01\x00\xc3" + bytes(195)


def train_services(capture, db="named.db", output="site.model", *options):
    run_program("ntcd", "-r", capture, "--db", db)
    return json.loads(run_program("ntc-train", "--db", db, "-o", output, "--json", *options).stdout)


def classify_capture(capture, *options):
    db = f"{capture}.db"
    run_program("ntcd", "-r", capture, "--db", db, "--model", "site.model", *options)
    return query_database(db)


def count_correct(rows):
    return sum((row["service"], row["service_source"]) == (SERVICES[index % len(SERVICES)], "model")
               for index, row in enumerate(rows))


def test_services_are_recognised_without_their_names():
    report = train_services(write_sessions("named.pcap", SERVICES, 40))
    assert report["site"]["no_worse"] and report["services"]["services"] == len(SERVICES)
    nameless = write_sessions("nameless.pcap", SERVICES, 10, lambda _: NAMELESS_HELLO)
    assert count_correct(classify_capture(nameless)) >= 74
    ech = write_sessions("ech.pcap", SERVICES, 10, lambda _: build_tls_hello("cloudflare-ech.com"), mss=65000)
    assert count_correct(classify_capture(ech)) >= 74

    visible = classify_capture(write_sessions("visible.pcap", SERVICES, 1, lambda _: build_tls_hello("www.a.example")))
    assert {(row["service"], row["service_source"]) for row in visible} == {("a.example", "domain")}
    untaught = classify_capture(write_sessions("untaught.pcap", UNTAUGHT_SERVICES, 2, lambda _: NAMELESS_HELLO))
    assert Counter(row["service"] for row in untaught)[None] >= 0.95 * len(untaught)

    explanation = json.loads(run_program("ntcctl", "--db", "ech.pcap.db", "explain", "1", "--json").stdout)
    assert explanation["service_prediction"]["service"] == explanation["flow"]["service"]
    assert explanation["service_prediction"]["features"]
    result = run_program("ntc-train", "--db", "ech.pcap.db", "-o", "second.model", status=1)
    assert "have a server name" in result.stderr, "the ensemble's own answers are not training data"


def test_at_most_250_services_are_learned():
    capture = write_sessions("named.pcap", [f"site{index}.example" for index in range(253)], 5)
    assert train_services(capture, "named.db", "site.model", "--shards", "4", "--all-features")["services"][
        "services"] == 250


def test_doctor_reports_stale_services():
    train_services(write_sessions("named.pcap", SERVICES, 40))
    for version, expected in enumerate(["ok   services", "is stale"]):
        classify_capture(write_sessions(f"{version}.pcap", SERVICES, 10, version=version))
        assert expected in run_program("ntcctl", "--db", f"{version}.pcap.db", "doctor", status=None).stdout


def test_regression_of_one_service_is_rejected_and_does_not_block_labels():
    train_services(write_sessions("named.pcap", SERVICES, 40))
    # Storage times are whole seconds, and the gate takes flows up to the model's newest as its training flows.
    trained_second = int(time.time())
    wait_until(lambda: int(time.time()) > trained_second)
    sizes_of_first_service = write_sessions("impostor.pcap", SERVICES[:1], 300, lambda _: build_tls_hello("a.example"))
    run_program("ntcd", "-r", sizes_of_first_service, "--db", "later.db")
    site = train_services(write_sessions("later.pcap", SERVICES, 80), "later.db", "later.model",
                          "--model", "site.model")["site"]
    assert not site["no_worse"] and f"flows of the service {SERVICES[0]}" in site["reason"]

    robots = [ConnectionBuilder(Endpoint("10.1.0.1", 20000 + index), Endpoint("10.2.0.2", 7301)).udp("C", b"move")
              for index in range(20)]
    run_program("ntcd", "-r", write_pcap("robots.pcap", merge_packets(*(builder.packets for builder in robots))),
                "--db", "later.db")
    run_program("ntcctl", "--db", "later.db", "label", "add", "ROBOT", "--port", 7301)
    site = train_model("--db", "later.db", "--model", Path("site.model").rename("active.model"),
                       model="site.model")["site"]
    assert site["no_worse"] and "the new service ensemble is left out" in site["reason"]
    assert {row["label"] for row in classify_capture("robots.pcap")} == {"ROBOT"}
    assert count_correct(classify_capture(write_sessions("nameless.pcap", SERVICES, 10,
                                                         lambda _: NAMELESS_HELLO))) >= 74


def test_daemon_learns_services_without_labels():
    Path("state").mkdir()
    run_program("ntcd", "-r", write_sessions("named.pcap", SERVICES, 40), "--state-dir", "state")
    with Daemon() as ntcd:
        for _ in range(2):
            assert ntcd.ctl_json("train", "--wait", "--promote")["message"].startswith("promoted")
        assert ntcd.ctl("model", "show").stdout.count("Services: 8 learned") == 1
