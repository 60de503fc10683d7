"""Retraining learns the labelled classes without changing the active model's predictions for other traffic."""
import json
import random
import struct
from pathlib import Path

import pytest

from daemons import Daemon
from packets import ACK, PSH, S, SYN, T0, ConnectionBuilder, Endpoint, merge_packets, write_pcap
from programs import SOURCE, query_database, run_program

SAMPLE = SOURCE / "etc/sample.pcap"


def generate_synthetic_protocol(builder, rng, magic=b"\xd1\x7e"):
    """Appends a binary protocol with a magic number, a length field, and a counter that the reply echoes."""
    def build_message(message_type, counter):
        body = rng.randbytes(rng.randrange(20, 300))
        return magic + struct.pack("!BBHI", 1, message_type, len(body), counter) + body
    for _ in range(2):
        counter = rng.randrange(5000)
        builder.udp("C", build_message(1, counter)).udp("S", build_message(2, counter))


def generate_ntp(builder, rng):
    version = rng.choice([3, 4]) << 3
    builder.udp("C", bytes([rng.choice([0, 0xC0]) | version | 3]) + bytes(39) + rng.randbytes(8))
    builder.udp("S", bytes([version | 4, rng.randrange(1, 4), 6, 0xE9, 0, 0, 1, 9, 0, 0, 2, 7]) + rng.randbytes(36))


def generate_tls(builder, rng, sizes=(183, 931)):
    builder.open()
    for side, message_type, size in zip("CS", (1, 2), sizes):
        builder.tcp(side, PSH | ACK, struct.pack("!BHHBBHH", 22, 0x303, size - 5, message_type, 0, size - 9, 0x303)
                    + rng.randbytes(size - 11))
    builder.tcp("C", PSH | ACK, b"\x17\x03\x03\x00\x40" + rng.randbytes(64)).close()


def generate_syn(builder, _):
    builder.tcp("C", SYN)


def write_traffic(name, generate_packets, port, count=30, servers=1):
    """Writes `count` flows to `name`.pcap and returns its path. `name` is also the random seed."""
    rng = random.Random(name)
    builders = [ConnectionBuilder(Endpoint(f"10.1.0.{rng.randrange(1, 4)}", 33000 + i),
                                  Endpoint(f"10.2.0.{1 + i % servers}", port),
                                  start=T0 + rng.randrange(10**6) * S // 1000) for i in range(count)]
    for builder in builders:
        generate_packets(builder, rng)
    return write_pcap(f"{name}.pcap", merge_packets(*(builder.packets for builder in builders)))


def classify_capture(capture, model=None):
    db = Path("classified.db")
    for stale_file in Path().glob("classified.db*"):
        stale_file.unlink()
    run_program("ntcd", "-r", capture, "--db", db, *(["--model", model] if model else []))
    return [row["label"] for row in query_database(db)]


class Deployment:
    def __init__(self, state="state"):
        self.state = Path(state)
        self.state.mkdir()

    def add_labelled_flows(self, name, port, *captures):
        run_program("ntcd", "-r", *captures, "--state-dir", self.state)
        with Daemon(state=self.state) as ntcd:
            ntcd.ctl("label", "add", name, "--port", port)
        return self

    def train(self, output, active_model=None):
        return json.loads(run_program("ntc-train", "--db", self.state / "flows.db", "-o", output, "--json",
                                      *(["--model", active_model] if active_model else [])).stdout)["site"]


def test_thirty_flows_train_new_class_without_changing_others():
    report = Deployment().add_labelled_flows("ROBOT", 7301,
                                             write_traffic("training", generate_synthetic_protocol, 7301)).train("new")
    assert report["no_worse"] and report["overruled"] == []
    assert report["classes"] == [{"class": "ROBOT", "flows": 30, "new": True}]
    assert classify_capture(write_traffic("test", generate_synthetic_protocol, 7301, 100, servers=9),
                            "new").count("ROBOT") >= 98
    assert classify_capture(write_traffic("moved", generate_synthetic_protocol, 19000, 100), "new").count("ROBOT") >= 95
    assert classify_capture(SAMPLE, "new") == classify_capture(SAMPLE)


def test_label_overrides_previous_prediction():
    test_capture = write_traffic("test", generate_ntp, 123, servers=5)
    assert set(classify_capture(test_capture)) == {"SERVICES"}
    Deployment().add_labelled_flows("TIME", 123, write_traffic("training", generate_ntp, 123, servers=6),
                                    SAMPLE).train("new")
    assert set(classify_capture(test_capture, "new")) == {"TIME"}
    assert sorted(set(zip(classify_capture(SAMPLE), classify_capture(SAMPLE, "new"))) - {
        (x, x) for x in classify_capture(SAMPLE)}) == [("SERVICES", "TIME")]


def test_labelled_tls_server_does_not_relabel_all_tls():
    report = Deployment().add_labelled_flows("BACKUP", 443, write_traffic("training", generate_tls, 443)).train("new")
    assert report["overruled"] == []
    assert set(classify_capture(write_traffic("test", generate_tls, 443), "new")) == {"BACKUP"}
    assert "BACKUP" not in classify_capture(SAMPLE, "new")
    browser = write_traffic("browser", lambda builder, rng: generate_tls(builder, rng, (517, 1448)), 443)
    assert set(classify_capture(browser, "new")) == {"WWW"}


def test_scans_matching_a_rule_do_not_relabel_all_scans():
    Deployment().add_labelled_flows("BACKUP", 8443, write_traffic("training", generate_tls, 8443),
                                    write_traffic("scans", generate_syn, 8443)).train("new")
    for port in (22, 445, 50000):
        assert set(classify_capture(write_traffic("other", generate_syn, port), "new")) == {"UNKNOWN"}


def test_class_from_another_database_persists_until_relabelled():
    training_capture = write_traffic("robots", generate_synthetic_protocol, 7301)
    test_capture = write_traffic("test", generate_synthetic_protocol, 7301)
    Deployment("here").add_labelled_flows("ROBOT", 7301, training_capture).train("first")
    report = Deployment("there").add_labelled_flows("TIME", 123,
                                                    write_traffic("time", generate_ntp, 123)).train("second", "first")
    assert {"class": "ROBOT", "flows": 0, "new": False} in report["classes"]
    assert set(classify_capture(test_capture, "second")) == {"ROBOT"}

    report = Deployment("renamed").add_labelled_flows("ARM", 7301, training_capture).train("third", "second")
    assert {entry["class"] for entry in report["classes"]} == {"ARM", "TIME"}
    assert set(classify_capture(test_capture, "third")) == {"ARM"}


@pytest.mark.parametrize("count", [1, 2])
def test_too_few_test_flows_fail_promotion_gate(count):
    capture = write_traffic("training", generate_synthetic_protocol, 7301, count)
    report = Deployment().add_labelled_flows("ROBOT", 7301, capture).train("new")
    assert not report["no_worse"] and "too few" in report["reason"]
    assert "ROBOT" not in classify_capture(SAMPLE, "new")


def test_repeated_retraining_keeps_accuracy_and_model_size():
    deployment, active_model, sizes = Deployment(), None, []
    protocols = [lambda builder, rng, n=n: generate_synthetic_protocol(builder, rng, bytes([0xD0 + n, 0x11 * n]))
                 for n in range(5)]
    for n, generate_packets in enumerate(protocols):
        capture = write_traffic(f"taught{n}", generate_packets, 7300 + n)
        report = deployment.add_labelled_flows(f"APP{n}", 7300 + n, capture).train(f"model{n}", active_model)
        assert report["no_worse"]
        active_model = f"model{n}"
        sizes.append(Path(active_model).stat().st_size)
    for n, generate_packets in enumerate(protocols):
        assert set(classify_capture(write_traffic(f"unseen{n}", generate_packets, 7300 + n),
                                    active_model)) == {f"APP{n}"}
    assert classify_capture(SAMPLE, active_model) == classify_capture(SAMPLE)
    assert max(sizes) < 1.15 * sizes[0]

    assert deployment.train("again", active_model)["no_worse"]
    assert Path("again").stat().st_size < 1.01 * sizes[-1]


def generate_variable_tls(builder, rng):
    generate_tls(builder, rng, (rng.randrange(500, 520), rng.randrange(1300, 1400)))


def test_server_that_resembles_its_neighbours_is_left_to_its_rule():
    run_program("ntcd", "-r", write_traffic("sites", generate_variable_tls, 443, 90, servers=3), "--db", "flows.db")
    run_program("ntcctl", "--db", "flows.db", "label", "add", "CRM", "--host", "10.2.0.1")
    report = run_program("ntc-train", "--db", "flows.db", "-o", "new").stdout
    assert report.startswith("Promotion gate failed: the model cannot separate CRM from other traffic, but the rule")
    assert set(classify_capture(write_traffic("test", generate_variable_tls, 443, servers=3), "new")) == {"WWW"}


@pytest.mark.parametrize("keeps_flows", [True, pytest.param(False, marks=pytest.mark.long)])
def test_classes_persist_without_labels_until_forgotten(keeps_flows):
    def write_protocol(name, n):
        return write_traffic(f"{name}{n}", lambda builder, rng: generate_synthetic_protocol(
            builder, rng, bytes([0xD0 + n, 0x11 * n])), 7300 + n, 40)

    def train(db, *options):
        report = json.loads(run_program("ntc-train", "--db", db, "-o", "new", "--json", *options).stdout)["site"]
        assert report["no_worse"], report["reason"]
        Path("new").replace("active")

    def teach(db, numbers, *options):
        for n in numbers:
            run_program("ntcd", "-r", write_protocol("taught", n), "--db", db)
            run_program("ntcctl", "--db", db, "label", "add", f"APP{n}", "--port", 7300 + n)
        train(db, *options)
        for n in numbers:
            run_program("ntcctl", "--db", db, "label", "remove", f"APP{n}")

    teach("flows.db", range(6))
    test_captures = [write_protocol("test", n) for n in range(6)]
    for n in range(6, 11):
        teach("flows.db" if keeps_flows else f"{n}.db", [n], "--model", "active")
    counts = [classify_capture(capture, "active").count(f"APP{n}") for n, capture in enumerate(test_captures)]
    assert sum(counts) >= 0.98 * 240, counts

    train("flows.db", "--model", "active", "--forget", "app0")
    assert "APP0" not in classify_capture(test_captures[0], "active")
    assert classify_capture(test_captures[1], "active").count("APP1") >= 39


def test_daemon_forgets_only_a_taught_class_without_labels():
    capture = write_traffic("robots", generate_synthetic_protocol, 7301)
    deployment = Deployment().add_labelled_flows("ROBOT", 7301, capture)
    with Daemon(state=deployment.state) as ntcd:
        assert ntcd.ctl_json("train", "--wait", "--promote")["promoted"]
        assert "label remove ROBOT" in ntcd.ctl("train", "--wait", "--forget", "ROBOT", status=1).stderr
        assert "no retraining taught" in ntcd.ctl("train", "--wait", "--forget", "WWW", status=1).stderr
        ntcd.ctl("label", "remove", "ROBOT")
        assert ntcd.ctl_json("train", "--wait", "--promote", "--forget", "ROBOT")["promoted"]
        ntcd.ctl("model", "export", "new")
    assert "ROBOT" not in classify_capture(capture, "new")


def test_imported_labels_stay_within_size_limit():
    flows = [("10.3.0.1", 10000 + i, "10.2.0.1", 7301) for i in range(48000)]
    for start in range(0, len(flows), 3000):
        batch = flows[start:start + 3000]
        write_pcap("week.pcap", [packet for i, flow in enumerate(batch, start) for packet in ConnectionBuilder(
            Endpoint(*flow[:2]), Endpoint(*flow[2:]), T0 + i * S // 100).udp("C", b"request").packets])
        run_program("ntcd", "-r", "week.pcap", "--db", "flows.db", "-o", "store.max_size=8M")
        Path("labels.csv").write_text("proto,src_ip,src_port,dst_ip,dst_port,label\n" + "".join(
            "udp,%s,%d,%s,%d,ROBOT\n" % flow for flow in batch))
        run_program("ntcctl", "--db", "flows.db", "label", "import", "labels.csv")
    assert Path("flows.db").stat().st_size <= 8 << 20
    labelled_ids = [row["flow_id"] for row in query_database("flows.db", "SELECT flow_id FROM flow_labels ORDER BY 1")]
    assert labelled_ids[0] > 1 and labelled_ids[-3000:] == list(range(45001, 48001))
    assert query_database("flows.db", "SELECT sum(flows) AS n FROM label")[0]["n"] == len(labelled_ids)
