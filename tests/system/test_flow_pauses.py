"""Keepalives, retransmissions and pauses do not change the label of a connection."""
import pytest
from metering import get_quality_flags, get_side_values, meter_capture, meter_one_flow
from packets import ACK, CLIENT, MS, PSH, S, SERVER, T0, ConnectionBuilder, Endpoint, make_connection, merge_packets

HTTP_SERVER = Endpoint(SERVER.ip, 80)
REQUEST = b"GET /index.html HTTP/1.1\r\nHost: www.example.com\r\nUser-Agent: example/1.0\r\nAccept: */*\r\n\r\n"
RESPONSE = b"HTTP/1.1 200 OK\r\nServer: example\r\nContent-Type: text/html\r\n\r\n" + b"<p>example</p>" * 30


def add_keepalives(builder, count, payload=b"\0", side="C", interval=5 * S):
    for _ in range(count):
        builder.tcp(side, ACK, payload, seq=builder.seq[side] - 1,
                    at=builder.packets[-1].time - builder.start + interval).tcp("S" if side == "C" else "C", ACK)
    return builder


def add_exchange_after(builder, pause, request=REQUEST, response=RESPONSE):
    builder.tcp("C", PSH | ACK, request, at=builder.packets[-1].time - builder.start + pause)
    return builder.tcp("S", PSH | ACK, response).tcp("C", ACK)


def get_identity(row):
    return [row[column] for column in ("client_ip", "client_port", "label", "application", "confidence", "server_name")]


@pytest.mark.parametrize("side", "CS")
@pytest.mark.parametrize("count, payload", [(4, b"\0"), (40, b"\0"), (40, b"")])
def test_keepalives_are_counted_but_not_classified(count, payload, side):
    builder = add_keepalives(ConnectionBuilder(server=HTTP_SERVER).open(), count, payload, side)
    row = meter_one_flow(builder.exchange(REQUEST, RESPONSE).close().packets)
    assert row["model_label"] == "WWW"
    assert sum(get_side_values(row, "packets")) == 10 + 2 * count
    assert sum(get_side_values(row, "payload")) == len(REQUEST + RESPONSE) + count * len(payload)


@pytest.mark.parametrize("first_packet", [0, 3], ids=["with handshake", "mid-stream"])
def test_connection_with_only_keepalives_is_unknown(first_packet):
    builder = add_keepalives(ConnectionBuilder(server=HTTP_SERVER).open(), 6)
    assert meter_one_flow(builder.packets[first_packet:])["label"] == "UNKNOWN"


def test_retransmissions_do_not_fill_window():
    builder = ConnectionBuilder(server=HTTP_SERVER).open().tcp("C", PSH | ACK, REQUEST)
    for _ in range(5):
        builder.tcp("C", PSH | ACK, REQUEST, seq=1001, at=30 * MS)
    row = meter_one_flow(builder.tcp("S", ACK).tcp("S", PSH | ACK, RESPONSE).tcp("C", ACK).close().packets)
    assert get_identity(row) == get_identity(meter_one_flow(make_connection(REQUEST, RESPONSE, server=HTTP_SERVER)))
    assert row["client_payload"] == 6 * len(REQUEST)


def test_rows_after_idle_timeout_continue_first_row():
    builder = ConnectionBuilder(Endpoint(CLIENT.ip, 500), Endpoint(SERVER.ip, 48080)).open().exchange(REQUEST, RESPONSE)
    for pause in (135 * S, 7200 * S):
        add_exchange_after(builder, pause, bytes(range(40)), bytes(9))
    first, *later_rows = meter_capture(builder.close().packets).rows
    assert (first["end_reason"], first["server_name"], len(later_rows)) == ("idle", "www.example.com", 2)
    for row in later_rows:
        assert get_identity(row) == get_identity(first)
        assert (row["continues"], get_quality_flags(row)) == (first["id"], {"continued"})


def test_first_payload_after_idle_timeout_is_classified():
    builder = add_exchange_after(ConnectionBuilder(server=HTTP_SERVER).open(), 200 * S)
    first, second = meter_capture(builder.packets).rows
    assert (first["label"], second["model_label"], second["continues"]) == ("UNKNOWN", "WWW", first["id"])


@pytest.mark.parametrize("first_packet", [0, 3], ids=["with handshake", "mid-stream"])
def test_new_connection_does_not_continue_idle_one(first_packet):
    later_packets = make_connection(start=T0 + 200 * S, isn=(2**30, 2**31))[first_packet:]
    rows = meter_capture(make_connection()[:7] + later_packets).rows
    assert [row["continues"] for row in rows] == [None, None]


@pytest.mark.parametrize("exchange_count, is_continued", [(1, False), (5, True)])
def test_only_udp_sessions_are_continued(exchange_count, is_continued):
    builder = ConnectionBuilder()
    for _ in range(exchange_count):
        builder.udp("C", 50).udp("S", 90)
    first, second = meter_capture(builder.udp("S", 90, at=100 * S).packets).rows
    assert second["continues"] == (first["id"] if is_continued else None)


def test_dormant_flows_are_replaced_before_open_flows():
    captures = [make_connection(client=Endpoint(CLIENT.ip, 40000 + index), start=T0 + index // 16 * 200 * S)[:7]
                for index in range(64)]
    rows = meter_capture(merge_packets(*captures), "flow.max_flows=16").rows
    assert len(rows) == 64 and {row["end_reason"] for row in rows} == {"idle", "eof"}
