"""Exported Moore features, checked against precomputed values, a numpy reference implementation and tcptrace."""
import math
import random
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest

import tcptrace
from exports import export_features
from packets import (ACK, CLIENT, FIN, MS, PSH, RST, S, SERVER, SYN, URG, US, ConnectionBuilder, Endpoint,
                     build_ethernet, make_connection, merge_packets, truncate_packets, write_pcap)

MSS, WINDOW_SCALE, SACK_OK, TIMESTAMPS = b"\2\4\5\xb4", b"\1\3\3\7", b"\1\1\4\2", b"\1\1\x08\x0a" + bytes(8)
HANDSHAKE_FEATURES = [*range(65, 75), 79, 80, 87, 88, 89, 90, *range(93, 103), 123, 124]


def extract_features(packets, *args, **options):
    [row] = export_features(packets, *args, **options)
    return row


def assert_values(row, expected):
    """`expected` maps a feature number to its value, or to a tuple of the values of consecutive features."""
    for first, values in expected.items():
        for number, value in enumerate(values if isinstance(values, tuple) else (values,), first):
            assert row[number] == (value and pytest.approx(value, rel=1e-9, abs=1e-15)), f"feature {number}"


def get_moore_values(row):
    return [row[number] for number in range(1, 249)]


def build_sack_option(*blocks):
    return bytes([1, 1, 5, 2 + 8 * len(blocks)]) + b"".join(struct.pack("!II", *block) for block in blocks)


def test_precomputed_values():
    builder = ConnectionBuilder().tcp("C", SYN, window=64240).tcp("S", SYN | ACK, window=65160)
    for side, flags, payload in [("C", 0, 0), ("C", PSH, 100), ("S", 0, 0), ("S", PSH, 300), ("C", 0, 0),
                                 ("C", FIN, 0), ("S", FIN, 0), ("C", 0, 0)]:
        builder.tcp(side, flags | ACK, payload, window=502)
    assert_values(extract_features(builder.packets), {
        1: (443, 40000), 3: (0.01,) * 6 + (0,), 13: 94, 20: 80, 24: (40,) * 6 + (0,), 31: (6, 4, 5, 4, 3, 1),
        43: (100, 300, 1, 1, 100, 300, 0, 0), 59: (1,) * 6, 65: (None,) * 10, 79: (0, 0, 100, 300, 100, 300, 99, 299),
        87: (64240, 65160, 502, 502, 0, 0, 11125, 16666), 95: (100, 300, 1, 1, 100, 300, 0, 0),
        109: (0.03, 0.03, 1111, 3333, 3, 3), 115: (0.01,) * 6, 123: (0.01, 0.01, 1, 1), 145: (None,) * 8,
        163: 340 / 6, 184: 115, 195: (0.01, 0.01, 0.02, 0.018, 0.02, 0.03, 70e-6), 205: 0.07 / 3, 212: 0.09})


@pytest.mark.parametrize("swapped", [False, True])
def test_handshake_features_are_missing_mid_stream(swapped):
    endpoints = {"client": Endpoint(SERVER.ip, 40000), "server": Endpoint(CLIENT.ip, 443)} if swapped else {}
    row = extract_features(make_connection(**endpoints)[5:])
    assert "mid-stream" in row["quality"]
    assert_values(row, {1: 443, 31: (3, 2), 47: (0, 300), **dict.fromkeys(HANDSHAKE_FEATURES)})


def test_reordered_handshake_has_same_features():
    packets = make_connection()
    row = extract_features([packets[1], packets[0], *packets[2:]])
    assert row["first_seen"] == "1700000000"
    assert get_moore_values(row) == get_moore_values(extract_features(packets))


def test_side_without_packets_has_counts_but_no_statistics():
    row = extract_features([make_connection()[i] for i in (0, 2, 3, 6, 7, 9)])
    assert_values(row, {31: (6, 0), 46: 0, 82: None, 110: None, 113: (0, 0, None), 174: (None,) * 21, 239: None})


def test_decreasing_constant_and_zero_timestamps():
    packets = make_connection()
    packets[4] = packets[4]._replace(time=packets[3].time - 5 * MS)
    assert_values(extract_features(packets), {3: 0.005, 8: 0.02, 31: (6, 4), 57: (0, 0), 212: 0.09})
    assert_values(extract_features(make_connection(start=0, step=0)),
                  {3: (0,) * 7, 31: (6, 4), 111: None, 212: (0, None)})
    assert get_moore_values(extract_features(make_connection(start=0))) == get_moore_values(
        extract_features(make_connection()))


def test_decreasing_timestamp_in_one_direction_is_not_reordering():
    builder = ConnectionBuilder().open()
    for at in (50, 40, 45, 60):
        builder.tcp("C", ACK, 10, at=at * MS)
    assert_values(extract_features(builder.packets), {3: 0.005, 49: 0, 57: 0, 107: 0.02})


def test_short_snap_length_affects_only_truncated_fields():
    untruncated = extract_features(make_connection())
    for snaplen, truncated_counts in (96, (58, 258, 1, 1)), (54, (100, 300, 1, 1)):
        assert get_moore_values(extract_features(truncate_packets(make_connection(), snaplen))) == get_moore_values(
            {**untruncated, **dict(zip(range(103, 107), truncated_counts))})
    with_options = ConnectionBuilder().open(options=MSS + WINDOW_SCALE + TIMESTAMPS).exchange().close().packets
    assert_values(extract_features(truncate_packets(with_options, 54)),
                  {31: (6, 4), 47: (100, 300), 65: (None,) * 10, 79: (None, 0)})
    for row in export_features(truncate_packets(make_connection(), 38)):
        assert_values(row, {33: (None,) * 12, 59: (None,) * 22})


def test_undefined_features_of_short_flows_are_missing():
    single_packet = extract_features(ConnectionBuilder().udp("C", 10).packets)
    assert_values(single_packet, {3: (None,) * 7, 17: (38,) * 6 + (0,), 31: (1, 0, None), 45: (1, 0, 10, 0, None),
                                  107: (0, None, 0, None, None), 212: 0, 216: None,
                                  219: (0, math.atan(250), math.atan(500), None)})
    assert_values(extract_features(ConnectionBuilder(step=0).udp("C", 10).udp("C", 20).packets),
                  {3: (0,) * 7, 111: None, 213: None})
    assert_values(extract_features(ConnectionBuilder().tcp("C", SYN).packets),
                  {61: (1, 0, 0, 0), 79: (0, None), 87: (64240, None), 95: (0, None), 113: (0, 0, None), 123: None})


def test_tags_and_padding_change_no_feature():
    tagged_and_padded = make_connection(wrap=lambda packet: build_ethernet(packet, tags=[(0x8100, 7)])
                                        .ljust(64, b"\xaa"))
    assert get_moore_values(extract_features(tagged_and_padded)) == get_moore_values(
        extract_features(make_connection()))


def test_options_and_scaled_windows():
    builder = ConnectionBuilder().tcp("C", SYN, options=MSS + WINDOW_SCALE + SACK_OK
                                      + TIMESTAMPS).tcp("S", SYN | ACK, options=WINDOW_SCALE)
    builder.tcp("C", ACK, window=100).tcp("C", ACK | URG, 9, window=300, urgent=4).tcp("C", RST | ACK)
    assert_values(extract_features(builder.packets), {65: (1, 1, 1, 0, 7, 7, 1, 0, 0, 0, 1, 0, 4, 0, 1460, 0),
                                                      87: (38400, 64240, 12800, 64240, 0, 0, 17066, 64240)})
    not_negotiated = ConnectionBuilder().open(options=WINDOW_SCALE).packets
    assert_values(extract_features(not_negotiated), {65: (1, 0, 0, 0, 0, 0), 87: 64240})
    assert_values(extract_features(not_negotiated[:1]), {65: (1, 0, None, None, 7, None)})


def test_loss_and_recovery():
    builder = ConnectionBuilder(isn=(2**32 - 151, 5000))
    builder.tcp("C", SYN, options=SACK_OK).tcp("S", SYN | ACK).tcp("C", ACK)
    first = builder.seq["C"]
    for _ in range(5):
        builder.tcp("C", ACK, 100)
    del builder.packets[6]  # Segment 4 is lost before the capture point, and segment 2 after it.
    builder.tcp("S", ACK, ack=first + 100)
    for _ in range(3):
        builder.tcp("S", ACK, ack=first + 100, options=build_sack_option((50, 150), (250, 350)))
    builder.tcp("C", ACK, 100, seq=first + 100).tcp("C", ACK, 100, seq=first + 300).tcp("S", ACK)
    assert_values(extract_features(builder.packets), {
        38: 3, 40: 0, 42: 2, 43: 500, 47: 600, 49: (1, 0, 100), 57: 1, 95: 400, 113: 2, 117: 0.05,
        135: (1, 0, 3, 0, 3, 0, 1, 0, 1, 0, 0.08, None)})


def test_window_probes_are_not_retransmissions():
    builder = ConnectionBuilder().open().tcp("C", ACK, 100).tcp("S", ACK, window=0)
    for _ in range(2):
        builder.tcp("C", ACK, 1, seq=1101).tcp("S", ACK, window=0)
    assert_values(extract_features(builder.packets), {43: 100, 49: 0, 53: (2, 0, 2, 0), 92: 3})


def test_full_size_rtt_uses_largest_segments():
    builder = ConnectionBuilder().open()
    for at, size, delay in (100, 500, 1), (200, 1000, 2), (300, 1000, 4), (400, 20, 30), (500, 1000, 9):
        builder.tcp("C", ACK, size, at=at * MS).tcp("S", ACK, at=(at + delay) * MS)
    assert_values(extract_features(builder.close().packets),
                  {113: 7, 125: 3, 127: 0.002, 129: 0.009, 131: 0.005, 133: math.sqrt(13) / 1000})


def test_feature_209_follows_flow_start_order():
    def make_flow(at, **endpoints):
        return make_connection(start=at * S, **endpoints)

    long_flow = make_connection(start=0, step=2 * S)
    rows = export_features(merge_packets(
        long_flow, make_flow(2, client=Endpoint(CLIENT.ip, 40001)), make_flow(3, client=Endpoint("10.0.0.1", 40002)),
        make_flow(7, client=Endpoint(SERVER.ip, 40003), server=Endpoint(CLIENT.ip, 22))))
    assert [row[209] for row in rows] == [None, 2, None, 5]


def test_window_limits_packets_used_for_features():
    packets = ConnectionBuilder().open().exchange().exchange().exchange().close().packets
    assert_values(extract_features(packets, window=3), {31: (5, 3), 45: (2, 1), 62: 0, 212: 0.07})


def compute_statistics(values):
    if not len(values):
        return (None,) * 7
    minimum, q1, median, q3, maximum = np.percentile(values, [0, 25, 50, 75, 100])
    return minimum, q1, median, np.mean(values), q3, maximum, np.var(values, ddof=1) if len(values) > 1 else 0


def compute_bandwidth(times, frame_lengths):
    rates, window_start = [], 0
    for i in range(1, len(times)):
        if times[i] - times[window_start] >= 100 * MS:
            rates.append(sum(frame_lengths[window_start + 1:i + 1]) * S / (times[i] - times[window_start]))
            window_start = i
    return max(rates, default=None)


def compute_fft_ranks(times):
    if not len(times):
        return (None,) * 10
    counts = np.bincount((times - times[0]) // MS)
    size = 2 ** math.ceil(math.log2(4 * len(counts)))
    magnitudes = np.abs(np.fft.rfft(counts, size))[:32]
    ranked = np.argsort(-np.round(magnitudes / magnitudes[0], 9), kind="stable")
    return (*np.arctan(1000 * ranked / size), *[None] * 10)[:10]


def compute_transfer_modes(times, sides, payloads):
    data = payloads > 0
    runs = np.split(times[data], np.flatnonzero(sides[data][1:] != sides[data][:-1]) + 1)
    bulk = [(run[-1] - run[0]) / S for run in runs if len(run) >= 3]
    duration, idle = (times[-1] - times[0]) / S, sum(interval for interval in np.diff(times) if interval > 2 * S) / S
    bulk_percent, idle_percent = (100 * time / duration if duration else None for time in (sum(bulk), idle))
    return len(bulk) + bool(bulk and len(runs[-1]) < 3), sum(bulk), duration, bulk_percent, idle, idle_percent


def compute_reference_features(times, sides, payloads, headers):
    """Returns the expected values of the features that tcptrace does not print, computed with numpy and a full FFT."""
    expected = {210: compute_transfer_modes(times, sides, payloads)}
    feature_numbers = [("CS", 3, 10, 216, 219), ("C", 195, 153, 217, 229), ("S", 202, 174, 218, 239)]
    for senders, iat_feature, size_feature, rate_feature, fft_feature in feature_numbers:
        mask = np.isin(sides, list(senders))
        lengths = (payloads + headers)[mask]
        expected[iat_feature] = compute_statistics(np.diff(times[mask]) / S)
        expected[size_feature] = (compute_statistics(lengths + 14) + compute_statistics(lengths)
                                  + compute_statistics(headers[mask]))
        expected[rate_feature] = compute_bandwidth(times[mask], lengths + 14)
        expected[fft_feature] = compute_fft_ranks(times[mask])
    return expected


def make_random_flow(rng, port):
    is_tcp, is_ipv6 = rng.random() < 0.5, rng.random() < 0.3
    builder = ConnectionBuilder(Endpoint("2001:db8::9" if is_ipv6 else CLIENT.ip, port),
                                Endpoint("2001:db8::1" if is_ipv6 else SERVER.ip, 443))
    intervals = rng.choice([[10 * MS], [1, 300 * US], [US, MS, 30 * MS, 100 * MS, 3 * S]])
    side, at, columns = "C", 0, []
    for _ in range(rng.choice([1, 2, 3, 5, 12, 40, 200])):
        payload, options = rng.choice([0, rng.randrange(1400), 1400]), b"\1" * rng.choice([0, 12, 40])
        if is_tcp:
            builder.tcp(side, ACK, payload, at, options=options)
        else:
            builder.udp(side, payload, at)
        columns.append((at, side, payload, (40 if is_ipv6 else 20) + (20 + len(options) if is_tcp else 8)))
        interval = rng.choice(intervals)
        at += interval if len(intervals) == 1 else rng.randrange(interval)
        side = rng.choice(["C", "S", side, side])
    return builder.packets, compute_reference_features(*map(np.array, zip(*columns)))


def test_features_match_reference_implementation():
    rng = random.Random(1)
    flows = {port: make_random_flow(rng, port) for port in range(40000, 40300)}
    rows = export_features(merge_packets(*(packets for packets, _ in flows.values())), "-o", "flow.drop_duplicates=no")
    assert len(rows) == len(flows)
    for row in rows:
        assert_values(row, flows[int(row["client_port"])][1])


def make_lossy_connection(rng, port):
    """Returns a bidirectional transfer with random loss, retransmission, segment coalescing and cumulative ACKs."""
    builder = ConnectionBuilder(Endpoint(CLIENT.ip, port), step=rng.randrange(1, 9000) * US,
                                isn=(rng.getrandbits(29), rng.getrandbits(29)))
    builder.tcp("C", SYN, options=MSS + WINDOW_SCALE
                + SACK_OK).tcp("S", SYN | ACK, options=MSS + WINDOW_SCALE + SACK_OK).tcp("C", ACK)
    for sender, receiver in "CS", "SC":
        first, count = builder.seq[sender], rng.randrange(1, 40)
        received, sent, next_expected = set(), 0, 0
        while next_expected < count:
            is_new = sent < count and (sent == next_expected or rng.random() < 0.7)
            start = sent if is_new else rng.randrange(max(next_expected - 1, 0), sent)
            segment_count = 1 if is_new else min(rng.choice([1, 1, 3]), sent - start)
            sent += is_new
            if rng.random() < 0.9:
                builder.tcp(sender, ACK, 100 * segment_count, seq=first + 100 * start)
                received.update(range(start, start + segment_count) if rng.random() < 0.8 else ())
            while next_expected in received:
                next_expected += 1
            if rng.random() < 0.7 or next_expected == count:
                builder.tcp(receiver, ACK, ack=first + 100 * next_expected, window=rng.choice([500] * 5 + [600]))
        builder.seq[sender] = first + 100 * count
    return builder.close().packets


@pytest.mark.skipif(not shutil.which("tcptrace"), reason="needs tcptrace")
def test_features_match_tcptrace_on_lossy_connections():
    rng = random.Random(2)
    packets = merge_packets(*(make_lossy_connection(rng, port) for port in range(40000, 40100)))
    rows = export_features(packets)
    connections = list(tcptrace.compare_connections(Path(write_pcap("micro.pcap", packets)), rows))
    assert len(connections) == 100
    assert [(connection.endpoints, value) for connection in connections for value in connection.values
            if not value.is_within_tolerance() and value.number not in tcptrace.FULL_SIZE] == []
