"""Flow tracking: direction, connection termination, timestamps, sizes and deduplication."""
import os
import struct
import threading
import time

import pytest
from metering import (FAMILIES, assert_reference_flow, export_features, get_duration_ms, get_moore_features,
                      get_quality_flags, get_side_values, meter_capture, meter_one_flow, read_captures, write_capture)
from packets import (ACK, CLIENT, FIN, MS, PSH, RST, S, SERVER, SYN, T0, US, ConnectionBuilder, Endpoint, encode_pcap,
                     make_connection, merge_packets, truncate_packets)

SYN_OPTIONS = struct.pack("!BBHBBBBIIBBBB", 2, 4, 1460, 4, 2, 8, 10, 1, 0, 1, 3, 3, 7)


def select_packets(packets, *numbers):
    return [packets[number - 1] for number in numbers]


def shift_packets(packets, delay):
    return [packet._replace(time=packet.time + delay) for packet in packets]


def strip_run_columns(row):
    return {name: value for name, value in row.items() if name not in ("source", "stored_at")}


@pytest.mark.parametrize("endpoints", FAMILIES.values(), ids=FAMILIES)
def test_complete_connection(endpoints):
    row = meter_one_flow(make_connection(**endpoints))
    assert_reference_flow(row, **endpoints)
    assert row["first_seen"] == T0 / S and not get_quality_flags(row) and row["source"] == os.path.realpath("in.pcap")


@pytest.mark.parametrize("ports", [(40000, 443), (80, 50000), (5000, 5000)])
@pytest.mark.parametrize("first", [0, 1])
def test_handshake_determines_client_regardless_of_ports(first, ports):
    row = meter_one_flow(make_connection(client=Endpoint(CLIENT.ip, ports[0]),
                                         server=Endpoint(SERVER.ip, ports[1]))[first:])
    assert (row["client_ip"], get_side_values(row, "packets"),
            get_side_values(row, "payload")) == (CLIENT.ip, (6 - first, 4), (100, 300))
    assert get_quality_flags(row) == ({"no-syn"} if first else set())


@pytest.mark.parametrize("port", [443, 10450])
@pytest.mark.parametrize("ips", [(CLIENT.ip, SERVER.ip), (SERVER.ip, CLIENT.ip)])
def test_ports_determine_client_mid_stream(ips, port):
    packets = make_connection(client=Endpoint(ips[0], 40000), server=Endpoint(ips[1], port))[5:]
    row = meter_one_flow(packets)
    assert (get_side_values(row, "ip"), get_side_values(row, "packets"),
            get_side_values(row, "payload")) == (ips, (3, 2), (0, 300))
    assert get_quality_flags(row) == {"mid-stream"}
    assert [get_moore_features(packets)[number] for number in (79, 80, 123, 124)] == [None] * 4


@pytest.mark.parametrize("source, destination, sender_is_client", [
    (CLIENT, Endpoint(SERVER.ip, 53), True),
    (Endpoint(SERVER.ip, 53), CLIENT, False),
    (Endpoint(SERVER.ip, 10060), CLIENT, False),
    (Endpoint(CLIENT.ip, 1030), Endpoint(SERVER.ip, 5060), True),
    (Endpoint(CLIENT.ip, 800), Endpoint(SERVER.ip, 2049), True),
    (Endpoint(CLIENT.ip, 123), Endpoint(SERVER.ip, 123), True),
    (Endpoint(CLIENT.ip, 137), Endpoint("239.255.255.250", 40000), True),
    (Endpoint(SERVER.ip, 67), Endpoint("255.255.255.255", 68), True),
])
def test_udp_client_detection(source, destination, sender_is_client):
    row = meter_one_flow(ConnectionBuilder(source, destination).udp("C", 10).packets)
    assert Endpoint(row["client_ip"], row["client_port"]) == (source if sender_is_client else destination)


@pytest.mark.parametrize("order", [(2, 1, 3, 4), (3, 2, 1, 4), (4, 1, 2, 3)])
@pytest.mark.parametrize("endpoints", [(CLIENT, SERVER), (Endpoint(CLIENT.ip, 20), Endpoint(SERVER.ip, 50000))])
def test_reordered_handshake(order, endpoints):
    packets = select_packets(make_connection(client=endpoints[0], server=endpoints[1]), *order, *range(5, 11))
    row = meter_one_flow(packets)
    assert_reference_flow(row, *endpoints)
    assert row["first_seen"] == T0 / S and not get_quality_flags(row)
    features = get_moore_features(packets)
    assert features[3] >= 0 and (features[47], features[48]) == (100, 300)


@pytest.mark.parametrize("numbers, counts", [((1, 3, 4, 7, 8, 10), (6, 0)), ((2, 5, 6, 9), (0, 4))])
def test_one_way_traffic(numbers, counts):
    result = meter_capture(select_packets(make_connection(), *numbers))
    [row] = result.rows
    assert (row["client_ip"],
            get_side_values(row, "packets")) == (CLIENT.ip, counts) and "one-way" in get_quality_flags(row)
    assert "1 TCP flows were seen in one direction only" in result.stdout


def test_late_packets_join_closed_connection():
    row = meter_one_flow(make_connection() + shift_packets(select_packets(make_connection(), 9, 10), S))
    assert (get_side_values(row, "packets"), row["end_reason"]) == ((7, 5), "fin")


def test_half_close_does_not_end_connection():
    builder = ConnectionBuilder().open().tcp("C", PSH | ACK, 100).tcp("S", ACK).tcp("C", FIN | ACK)
    for at in (8, 16, 24):
        builder.tcp("S", PSH | ACK, 300, at=at * S)
    row = meter_one_flow(builder.tcp("S", FIN | ACK).tcp("C", ACK).packets)
    assert (get_side_values(row, "packets"), get_side_values(row, "payload"),
            row["end_reason"]) == ((5, 6), (100, 900), "fin")


def test_packets_in_flight_after_reset():
    builder = ConnectionBuilder().open().tcp("C", PSH | ACK, 100).tcp("S", ACK).tcp("S", PSH | ACK, 300).tcp("C", RST)
    row = meter_one_flow(builder.tcp("S", PSH | ACK, 300, at=61 * MS).tcp("C", RST, at=62 * MS).packets)
    assert (get_side_values(row, "packets"), get_side_values(row, "payload"),
            row["end_reason"]) == ((5, 4), (100, 600), "rst")


def test_refused_connection_is_stored_after_linger_timeout():
    older = ConnectionBuilder(start=T0 - S).udp("C", 1).udp("C", 1, at=7 * S).packets
    rows = meter_capture(merge_packets(older, ConnectionBuilder().tcp("C", SYN).tcp("S", RST | ACK).packets)).rows
    assert (get_side_values(rows[1], "packets"), rows[1]["end_reason"]) == ((1, 1), "rst")
    assert rows[1]["id"] < rows[0]["id"]


@pytest.mark.parametrize("numbers", [{"isn": (900000, 700000)}, {}], ids=["different ISNs", "same ISNs"])
def test_port_reuse_starts_new_flow(numbers):
    first, second = meter_capture(make_connection() + make_connection(start=T0 + S, **numbers)).rows
    assert_reference_flow(first)
    assert_reference_flow(second)
    assert first["id"] != second["id"] and second["label"]


def test_port_reuse_without_fin_or_syn():
    rows = meter_capture(make_connection()[:7] + make_connection(start=T0 + S, isn=(900000, 700000))[1:]).rows
    assert [(get_side_values(row, "packets"), row["end_reason"])
            for row in rows] == [((4, 3), "reused"), ((5, 4), "fin")]


def test_retransmitted_syn_joins_same_connection():
    builder = ConnectionBuilder()
    for at in (0, 1, 3, 7):
        builder.tcp("C", SYN, seq=1000, at=at * S)
    assert get_side_values(meter_one_flow(builder.packets), "packets") == (4, 0)


def test_simultaneous_open_is_one_connection():
    builder = ConnectionBuilder().tcp("C",
                                      SYN).tcp("S", SYN).tcp("C", SYN | ACK, seq=1000).tcp("S", SYN | ACK, seq=5000)
    row = meter_one_flow(builder.exchange().close().packets)
    assert (row["client_ip"], get_side_values(row, "packets")) == (CLIENT.ip, (6, 5))


def test_idle_timeout_uses_packet_time():
    data = encode_pcap(ConnectionBuilder().udp("C", 10).udp("C", 10, at=59 * S).udp("C", 10, at=120 * S).packets)
    rows = meter_capture(data).rows
    assert [(row["client_packets"], row["last_seen"] - T0 / S, row["end_reason"]) for row in rows] == [
        (2, 59, "idle"), (1, 120, "eof")]

    def write_pipe_slowly():
        with open("pipe", "wb", buffering=0) as pipe:
            for offset in range(0, len(data), 50):
                pipe.write(data[offset:offset + 50])
                time.sleep(0.3)

    os.mkfifo("pipe")
    threading.Thread(target=write_pipe_slowly, daemon=True).start()
    assert list(map(strip_run_columns, read_captures("pipe").rows)) == list(map(strip_run_columns, rows))


def test_active_timeout_rows_keep_client_and_prediction():
    builder = ConnectionBuilder(server=Endpoint(SERVER.ip, 40001), step=7 * S)
    for number in range(100):
        builder.udp("CS"[number % 2], 50 if number < 43 else 1000)
    rows = meter_capture(builder.packets).rows
    assert [get_side_values(row, "packets") for row in rows] == [(22, 21), (21, 22), (7, 7)]
    assert [row["end_reason"] for row in rows] == ["active", "active", "eof"]
    assert [get_quality_flags(row) for row in rows] == [set(), {"continued"}, {"continued"}]
    assert [row["continues"] for row in rows] == [None, rows[0]["id"], rows[0]["id"]]
    assert len({(row["client_ip"], row["label"], row["best_guess"], row["confidence"]) for row in rows}) == 1


@pytest.mark.parametrize("time_step, duration", [(15 * MS, 90), (40 * MS + 3600 * S, 3600090)])
def test_backward_time_step_expires_no_flow(time_step, duration):
    packets = make_connection()
    packets[4] = shift_packets(packets, -time_step)[4]
    row = meter_one_flow(packets)
    assert (get_side_values(row, "packets"), get_duration_ms(row)) == ((6, 4), duration)
    features = get_moore_features(packets)
    assert 0 <= features[3] <= features[8] <= duration / 1000


def test_flows_time_out_after_backward_clock_step():
    builder = ConnectionBuilder().udp("C", 1).udp("C", 1, at=-3600 * S).udp("C", 1, at=-3500 * S)
    assert sorted(row["client_packets"] for row in meter_capture(builder.packets).rows) == [1, 2]


@pytest.mark.parametrize("start, step", [(0, 0), (0, 10 * MS), (2**31 * S - 50 * MS, 10 * MS)])
def test_timestamps_at_epoch_and_2038(start, step):
    row = meter_one_flow(make_connection(start=start, step=step))
    assert (get_side_values(row, "packets"), get_duration_ms(row)) == ((6, 4), 9 * step / MS)
    assert row["first_seen"] == pytest.approx(start / S, abs=1e-5)


def test_timestamp_resolution_and_byte_order_do_not_affect_rows():
    rows = [meter_one_flow(encode_pcap(make_connection(), nano=nano, order=order)) for nano in (False, True)
            for order in "<>"]
    assert_reference_flow(rows[0])
    assert list(map(strip_run_columns, rows)) == [strip_run_columns(rows[0])] * 4
    fast = encode_pcap(make_connection(step=250 * US), nano=True)
    assert get_duration_ms(meter_one_flow(fast)) == 2.25 and get_moore_features(fast)[6] == pytest.approx(0.00025)


def test_padding_is_not_payload():
    def pad_frames(packets):
        return [packet._replace(data=packet.data.ljust(60, b"\xaa")) for packet in packets]

    assert_reference_flow(meter_one_flow(pad_frames(make_connection())))
    assert export_features(pad_frames(make_connection())) == export_features(make_connection())
    assert meter_one_flow(pad_frames(ConnectionBuilder().udp("C", 1).packets))["client_payload"] == 1


@pytest.mark.parametrize("endpoints", FAMILIES.values(), ids=FAMILIES)
@pytest.mark.parametrize("size, length", [(20000, 0), (100000, 0), (20000, None)])
def test_offloaded_segments(size, length, endpoints):
    builder = ConnectionBuilder(**endpoints).open().tcp("C", PSH | ACK, 100).tcp("S", ACK)
    result = meter_capture(builder.tcp("S", PSH | ACK, size, ip_fields={"length": length}).tcp("C", ACK).close()
                           .packets)
    [row] = result.rows
    assert (get_side_values(row, "packets"), get_side_values(row, "payload"),
            get_quality_flags(row)) == ((6, 4), (100, size), {"offloaded"})
    assert "1 packets are oversized" in result.stdout


def test_jumbo_frames_are_not_flagged_as_offloaded():
    builder = ConnectionBuilder().open(options=struct.pack("!BBH", 2, 4, 8960)).exchange(response=8960)
    assert not get_quality_flags(meter_one_flow(builder.packets))


@pytest.mark.parametrize("snaplen", [96, 54])
def test_short_snap_length_preserves_sizes(snaplen):
    row = meter_one_flow(encode_pcap(truncate_packets(make_connection(), snaplen), snaplen=snaplen))
    assert_reference_flow(row)
    assert get_quality_flags(row) == {"truncated"}


def test_packets_with_truncated_headers_are_counted():
    result = meter_capture(encode_pcap(truncate_packets(make_connection(), 38), snaplen=38))
    assert (result.rows, result.skipped) == ([], {"truncated": 10})


def test_truncated_tcp_options_are_missing():
    packets = ConnectionBuilder().open(options=SYN_OPTIONS).exchange().close().packets
    assert_reference_flow(meter_one_flow(truncate_packets(packets, 54)), extra=(20, 0))
    assert (get_moore_features(packets)[79], get_moore_features(truncate_packets(packets, 54))[79]) == (1460, None)


def test_mirror_port_duplicates():
    retransmission = ConnectionBuilder().tcp("C", PSH | ACK, 100, at=35 * MS, seq=1001, ack=5001,
                                             ip_fields={"ident": 999}).packets
    packets = merge_packets(make_connection(), shift_packets(make_connection(), 20 * US), retransmission)
    result = meter_capture(packets)
    assert ([get_side_values(row, "packets") for row in result.rows], result.skipped) == ([(7, 4)], {"duplicates": 10})
    assert get_moore_features(packets)[49] == 1
    assert get_side_values(meter_one_flow(packets, "flow.drop_duplicates=no"), "packets") == (13, 8)


def test_deduplication_is_deterministic_when_cache_overflows():
    builders = [ConnectionBuilder(client=Endpoint(CLIENT.ip, 20000 + n)).udp("C", 9, ident=7).packets
                for n in range(1500)]
    packets = [packet for builder in builders for packet in builder]
    first, *others = [meter_capture(packets + shift_packets(packets[::-1], 20 * US)) for _ in range(3)]
    assert first.skipped["duplicates"] > 300
    assert all(list(map(strip_run_columns, other.rows)) == list(map(strip_run_columns, first.rows)) for other in others)


def test_packets_of_ended_flows_in_earlier_file_are_not_duplicates():
    late_packets = shift_packets(ConnectionBuilder().udp("C", 9).packets, 1000 * S)
    result = read_captures(write_capture(make_connection() + late_packets, "a.pcap"),
                           write_capture(make_connection(), "b.pcap"))
    assert [get_side_values(row, "packets") for row in result.rows] == [(6, 4), (6, 4), (1, 0)] and not result.skipped


def test_duplicate_is_detected_across_files():
    packets = merge_packets(make_connection(), shift_packets(make_connection(), 20 * US))
    result = read_captures(write_capture(packets[:7], "a.pcap"), write_capture(packets[7:], "b.pcap"))
    assert ([get_side_values(row, "packets") for row in result.rows], result.skipped) == ([(6, 4)], {"duplicates": 10})


def test_deduplication_without_ip_id_requires_duplicated_syn():
    endpoints = FAMILIES["ipv6"]
    packets = make_connection(**endpoints)
    assert meter_capture(merge_packets(packets, shift_packets(packets, 20 * US))).skipped == {"duplicates": 10}
    builder = ConnectionBuilder(**endpoints,
                                step=20 * US).open().tcp("C", ACK, 100).tcp("S", ACK, ack=1001).tcp("S", ACK, ack=1001)
    assert get_side_values(meter_one_flow(builder.tcp("C", ACK, 100, seq=1001).packets), "packets") == (4, 3)
    builder = ConnectionBuilder(step=20 * US).udp("C", 9, ident=0).udp("C", 9, ident=0)
    assert get_side_values(meter_one_flow(builder.packets), "packets") == (2, 0)


def test_precomputed_feature_values():
    builder = ConnectionBuilder().tcp("C", SYN, window=64240).tcp("S", SYN | ACK, window=65160)
    for side, flags, size in [("C", 0, 0), ("C", PSH, 100), ("S", 0, 0), ("S", PSH, 300), ("C", 0, 0), ("C", FIN, 0),
                              ("S", FIN, 0), ("C", 0, 0)]:
        builder.tcp(side, ACK | flags, size, window=502)
    features = get_moore_features(builder.packets)
    expected = {61: 1, 63: 1, 59: 1, 60: 1, 62: 1, 64: 1, 33: 5, 34: 4, 20: 80, 87: 64240, 88: 65160, 89: 502,
                195: 0.010, 198: 0.018, 200: 0.030, 201: 70e-6, 205: 0.07 / 3}
    assert {number: features[number] for number in expected} == pytest.approx(expected, rel=1e-5)
