"""A model file holds no payload value that few flows or few groups showed, however it was trained."""
import io
import random
import shutil
import struct
from pathlib import Path

import pytest

from daemons import Daemon
from packets import S, T0, ConnectionBuilder, Endpoint, merge_packets, write_pcap
from programs import SOURCE, query_database, run_program
from training import LABEL_HEADER, train_model, write_csv

PINS = [b"%04d" % pin for pin in random.Random(1).sample(range(1000, 10000), 30)]
PASSWORD = b"s3Kr"
MAGIC = b"\xd1\x7e\x42\x99"
MODEL_HEADER_SIZE, OVERRIDE_ENSEMBLE_FIELD, LENGTH_DELIMITED = 20, 3, 2  # See proto/model.proto.


def write_flows():
    """Writes flows.pcap and labels.csv. Each PIN starts one flow, PASSWORD 30 flows to two servers, and MAGIC 30 flows
    to ten servers."""
    classes = [("DOOR", PINS, 10), ("LOGIN", [PASSWORD] * 30, 2), ("ROBOT", [MAGIC] * 30, 10)]
    captures, labels = [], []
    for class_index, (name, prefixes, server_count) in enumerate(classes):
        for index, prefix in enumerate(prefixes):
            client = Endpoint("10.1.0.1", 40000 + 100 * class_index + index)
            server = Endpoint(f"10.2.{class_index}.{1 + index % server_count}", 7300)
            builder = ConnectionBuilder(client, server, T0 + index * S).open()
            captures.append(builder.exchange(prefix + b" open", prefix + b" done").close().packets)
            labels.append(["flows.pcap", server.ip, "tcp", *client, *server, name])
    write_pcap("flows.pcap", merge_packets(*captures))
    write_csv("labels.csv", LABEL_HEADER, labels)


def encode_varint(value):
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + encode_varint(value >> 7)


def contains_value(model, payload):
    """Searches for `payload` as a table key, a replay value, a split threshold, raw bytes and report text."""
    value = int.from_bytes(payload, "big")
    encodings = [encode_varint(value), struct.pack("<d", value), struct.pack("<f", value), b"%d" % value]
    return any(encoding in model for encoding in encodings + [payload] * (not payload.isdigit()))


def store_labelled_flows():
    run_program("ntcd", "-r", "flows.pcap", "--db", "flows.db")
    run_program("ntcctl", "--db", "flows.db", "label", "import", "labels.csv")
    return ["--db", "flows.db"]


def export_table():
    run_program("ntcd", "-r", "flows.pcap", "--features", "table.csv", "--labels", "labels.csv", "--window", "4")
    return ["--table", "table.csv", "--group", "group"]


@pytest.mark.parametrize("get_arguments", [
    lambda: ["--labels", "labels.csv"],
    lambda: ["--labels", "labels.csv", "--paper", "--shards", "2", "--lambda", "0"],
    lambda: ["--labels", "labels.csv", "--all-features"],
    export_table,
    store_labelled_flows,
    lambda: [*store_labelled_flows(), "--from-scratch"],
], ids=["labels", "paper", "all_features", "table", "retraining", "from_scratch"])
def test_model_holds_only_common_payload_values(get_arguments):
    write_flows()
    train_model(*get_arguments())
    model = Path("out.model").read_bytes()
    assert [secret for secret in [*PINS, PASSWORD] if contains_value(model, secret)] == []
    assert contains_value(model, MAGIC), "the search must be able to find a value"


def read_varint(stream):
    byte, = stream.read(1)
    return byte if byte < 0x80 else byte & 0x7F | read_varint(stream) << 7


def read_override_ensemble(path):
    """Returns the encoded field Model.override_ensemble of the model file at `path`."""
    stream = io.BytesIO(Path(path).read_bytes()[MODEL_HEADER_SIZE:])
    while True:
        field_number, wire_type = divmod(read_varint(stream), 8)
        value = read_varint(stream)
        content = stream.read(value) if wire_type == LENGTH_DELIMITED else None
        if field_number == OVERRIDE_ENSEMBLE_FIELD:
            return content


def test_retraining_version_1_override_keeps_its_class_and_drops_its_payload_values():
    fixture, clock_prefix = SOURCE / "tests/fixtures/version-1", b"\1\2pi"
    Path("state").mkdir()
    shutil.copy(fixture / "flows.db", "state")
    with Daemon() as ntcd:
        ntcd.ctl("model", "export", "old.model")
    assert contains_value(read_override_ensemble("old.model"), clock_prefix)

    write_flows()
    assert train_model(*store_labelled_flows(), "--model", "old.model")["site"]["no_worse"]
    override = read_override_ensemble("out.model")
    assert [secret for secret in [*PINS, PASSWORD, clock_prefix] if contains_value(override, secret)] == []
    assert contains_value(override, MAGIC)

    def classify_capture(capture, model):
        run_program("ntcd", "-r", capture, "--db", f"{model}.db", "--model", model)
        return [row["label"] for row in query_database(f"{model}.db")]

    old_labels = classify_capture(fixture / "flows.pcap", "old.model")
    assert old_labels.count("CLOCK") == 30
    assert classify_capture(fixture / "flows.pcap", "out.model") == old_labels
