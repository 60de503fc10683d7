"""Runs `ntcd -r` on generated packets, and checks that the packet counters match the stored rows."""
import csv
import io
import re
from collections import namedtuple
from pathlib import Path

from packets import CLIENT, CLIENT6, SERVER, SERVER6, encode_pcap
from programs import query_database, run_program

TEST_SETTINGS = ("flow.idle_timeout=60", "flow.active_timeout=300", "flow.linger=5")
FAMILIES = {"ipv4": {"client": CLIENT, "server": SERVER}, "ipv6": {"client": CLIENT6, "server": SERVER6}}

Result = namedtuple("Result", "rows skipped stdout stderr")


def make_setting_options(settings):
    return [argument for setting in (*TEST_SETTINGS, *settings) for argument in ("-o", setting)]


def read_captures(*paths, settings=(), status=0, **run_options):
    """Reads `paths` into a new database. Result.skipped counts the packets that are in no flow, by drop reason."""
    db = f"flows{len(list(Path().glob('*.db')))}.db"
    completed = run_program("ntcd", "-r", *paths, "--db", db, *make_setting_options(settings), status=status,
                            **run_options)
    rows = query_database(db)
    line = re.search(r"^packets: (.*)", completed.stdout, re.MULTILINE)[1]
    counts = {name: int(count) for count, name in map(str.split, line.split(", "))}
    assert counts.pop("read") == sum(counts.values())
    assert counts.pop("in_flows") == sum(sum(get_side_values(row, "packets")) for row in rows)
    return Result(rows, counts, completed.stdout, completed.stderr)


def write_capture(capture, name="in.pcap"):
    """Writes `capture`, a list of packets or the bytes of a file, to the file `name`."""
    Path(name).write_bytes(capture if isinstance(capture, bytes) else encode_pcap(capture))
    return name


def meter_capture(capture, *settings, status=0):
    return read_captures(write_capture(capture), settings=settings, status=status)


def meter_one_flow(capture, *settings):
    result = meter_capture(capture, *settings)
    assert len(result.rows) == 1 and not result.skipped
    return result.rows[0]


def export_features(capture, *settings):
    """Returns the rows that `--features --window all` exports for `capture`."""
    run_program("ntcd", "-r", write_capture(capture), "--features", "out.csv", "--window", "all",
                *make_setting_options(settings))
    return list(csv.DictReader(io.StringIO(Path("out.csv").read_text())))


def get_moore_features(capture, *settings):
    """Returns the Moore features of the only flow in `capture`, keyed by number. A missing value is None."""
    [row] = export_features(capture, *settings)
    values = {"": None, "Y": 1, "N": 0}
    return {int(name[1:4]): values[text] if text in values else float(text)
            for name, text in row.items() if re.match(r"m\d{3}_", name)}


def get_side_values(row, column):
    return row[f"client_{column}"], row[f"server_{column}"]


def get_quality_flags(row):
    return set(re.findall(r"[a-z-]+", row["quality"] or ""))


def get_duration_ms(row):
    return round((row["last_seen"] - row["first_seen"]) * 1000, 2)


def assert_reference_flow(row, client=CLIENT, server=SERVER, extra=(0, 0)):
    """Asserts that `row` is the flow of packets.make_connection(). `extra` is the additional IP header bytes of the
    client and the server."""
    ip_bytes = (460, 540) if ":" in client.ip else (340, 460)
    assert (row["proto"], get_side_values(row, "ip"),
            get_side_values(row, "port")) == (6, (client.ip, server.ip), (client.port, server.port))
    assert (get_side_values(row, "packets"), get_side_values(row, "payload")) == ((6, 4), (100, 300))
    assert get_side_values(row, "bytes") == (ip_bytes[0] + extra[0], ip_bytes[1] + extra[1])
    assert (get_duration_ms(row), row["end_reason"]) == (90, "fin")
