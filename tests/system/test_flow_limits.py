"""Flow table limits: floods, memory use over long runs, and flows of one or two packets."""
import math
import struct
import subprocess
from pathlib import Path

import pytest
from metering import export_features, get_side_values, make_setting_options, meter_capture, write_capture
from packets import (ACK, CLIENT, MS, PSH, S, SERVER, SYN, T0, US, ConnectionBuilder, Endpoint, Packet, encode_pcap,
                     make_connection, merge_packets)
from programs import BIN, query_database, run_program

CLIENT_IP_OFFSET = {"C": 26, "S": 30}  # Keyed by the side that sent the frame.
SYN_FRAME = ConnectionBuilder().tcp("C", SYN).packets[0].data


def replace_client_ip(index, frame):
    """Returns `frame` with the client address set to 10.0.0.0 + `index`."""
    offset = CLIENT_IP_OFFSET["C" if frame[26] == 203 else "S"]
    return frame[:offset] + struct.pack("!I", 0x0A000000 + index) + frame[offset + 4:]


def make_syn_flood(first_index, count, interval):
    return [Packet(T0 + 50 * MS + index * interval, replace_client_ip(index, SYN_FRAME))
            for index in range(first_index, first_index + count)]


def make_established_flow(seconds):
    builder = ConnectionBuilder().open().tcp("C", PSH | ACK, 100)
    for offset in range(2, seconds + 1, 2):
        builder.tcp("C", PSH | ACK, 100, at=offset * S)
    return builder.packets


def measure_peak_megabytes(batches, *settings):
    """Pipes each packet list in `batches` into ntcd, and returns its peak RSS in MB after each."""
    peaks = []
    with subprocess.Popen([BIN / "ntcd", "-r", "-", *make_setting_options(settings)], stdin=subprocess.PIPE) as ntcd:
        ntcd.stdin.write(encode_pcap([]))
        for packets in batches:
            ntcd.stdin.write(encode_pcap(packets)[24:])
            peaks.append(int(Path(f"/proc/{ntcd.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024)
    assert ntcd.returncode == 0
    print("peak MB:", peaks[len(peaks) // 4], peaks[-1])
    return peaks


def query_totals():
    return query_database("flows.db",
                          "SELECT count(*) AS flows, sum(client_packets + server_packets) AS packets FROM flows")[0]


def test_minimal_flows_are_stored_and_exported():
    builders = [ConnectionBuilder(Endpoint(CLIENT.ip, 1), step=0).udp("C", 9),
                ConnectionBuilder(Endpoint(CLIENT.ip, 2), step=0).udp("C", 9).udp("C", 9),
                ConnectionBuilder(Endpoint(CLIENT.ip, 3)).tcp("C", SYN)]
    packets = merge_packets(*(builder.packets for builder in builders))
    rows = meter_capture(packets).rows
    assert [sum(get_side_values(row, "packets")) for row in rows] == [1, 2, 1]
    assert all(0 <= row["confidence"] <= 1 and row["best_guess"] for row in rows)
    assert rows[2]["label"] == "UNKNOWN"
    for row in export_features(packets):
        assert all(math.isfinite(float(text)) for text in list(row.values())[9:] if text not in ("", "Y", "N"))


def test_flood_evicts_unanswered_flows_first():
    capture = write_capture(merge_packets(make_established_flow(10), make_syn_flood(0, 200000, 50 * US)))
    completed = run_program("ntcd", "-r", capture, "-o", "flow.max_flows=10000")
    assert "190001 flows were evicted" in completed.stdout
    assert query_database("flows.db", "SELECT end_reason, count(*) AS n FROM flows GROUP BY 1 ORDER BY 1") == [
        {"end_reason": "eof", "n": 10000}, {"end_reason": "evicted", "n": 190001}]
    [row] = query_database("flows.db", "SELECT * FROM flows WHERE client_ip = ?", [CLIENT.ip])
    assert (get_side_values(row, "packets"), row["end_reason"]) == ((8, 1), "eof")


def test_table_full_of_established_flows_accepts_new_flows():
    builders = [ConnectionBuilder(Endpoint(CLIENT.ip, 40000 + n), start=T0 + n * 15 * MS).open().packets
                for n in range(600)]
    rows = meter_capture(merge_packets(*builders), "flow.max_flows=256").rows
    assert [get_side_values(row, "packets") for row in rows] == [(2, 1)] * 600


def test_idle_established_flows_are_evicted_first():
    busy = ConnectionBuilder(step=100 * MS)
    for _ in range(100):
        busy.udp("C", 10)
    others = [ConnectionBuilder(Endpoint(CLIENT.ip, 50000 + n), start=T0 + n * 30 * MS).udp("C", 1).udp("S", 1)
              for n in range(300)]
    rows = meter_capture(merge_packets(busy.packets, *(builder.packets for builder in others)),
                         "flow.max_flows=64").rows
    assert [row["client_packets"] for row in rows if row["client_port"] == CLIENT.port] == [100]


def test_port_scan_is_one_flow_per_port():
    scan = [ConnectionBuilder(server=Endpoint(SERVER.ip, port), start=T0 + port * US).tcp("C", SYN).packets[0]
            for port in range(1, 1001)]
    assert [(row["server_port"], get_side_values(row, "packets")) for row in meter_capture(scan).rows] == [
        (port, (1, 0)) for port in range(1, 1001)]


@pytest.mark.long
def test_memory_is_constant_over_a_million_connections():
    frames = [packet.data for packet in make_connection()]

    def generate_batches():
        for first_index in range(0, 1000000, 10000):
            yield [Packet(T0 + index * MS + step * 100 * US, replace_client_ip(index, frame))
                   for index in range(first_index, first_index + 10000) for step, frame in enumerate(frames)]

    peaks = measure_peak_megabytes(generate_batches())
    assert peaks[-1] <= 1.1 * peaks[25] and query_totals() == {"flows": 1000000, "packets": 10000000}


@pytest.mark.long
def test_memory_is_constant_over_one_flow_of_ten_million_packets():
    frames = [ConnectionBuilder().udp("C", 10, ident=ident).packets[0].data for ident in range(50000)]
    peaks = measure_peak_megabytes([Packet(T0 + (first_index + index) * US, frame) for index,
                                    frame in enumerate(frames)] for first_index in range(0, 10000000, len(frames)))
    assert peaks[-1] <= 1.1 * peaks[len(peaks) // 4] and query_totals() == {"flows": 1, "packets": 10000000}


@pytest.mark.long
def test_ten_million_one_packet_flows_stay_under_memory_limit():
    established_packets = make_established_flow(20)
    peaks = measure_peak_megabytes(merge_packets(make_syn_flood(second * 500000, 500000, 2 * US),
                                                 [p for p in established_packets if p.time // S == T0 // S + second])
                                   for second in range(20))
    assert peaks[-1] < 512 and query_totals()["flows"] == 10000001
    [row] = query_database("flows.db", "SELECT * FROM flows WHERE client_ip = ?", [CLIENT.ip])
    assert get_side_values(row, "packets") == (12, 1)
