"""Server names from TLS, QUIC, HTTP and DNS, in capture files."""
import random
import struct

import pytest

from metering import export_features, meter_capture
from name_flows import (RESOLVER, make_dns_flow, make_lookup, make_segmented_flow, make_tcp_flow, make_udp_flow,
                        read_names)
from name_messages import (CONNECTION_ID, QUIC_DRAFT_29, QUIC_V1, QUIC_V2, build_client_hello, build_crypto_frame,
                           build_dns_response, build_extension, build_http_request, build_key_share,
                           build_long_header, build_proxy_header, build_quic_0rtt, build_quic_hello,
                           build_quic_initial, build_records, build_tls_hello, prefix_length)
from packets import (ACK, CLIENT, CLIENT6, MS, S, SERVER, SERVER6, SYN, T0, ConnectionBuilder, Endpoint, merge_packets,
                     truncate_packets)

NAME = "www.example.org"
TLS, QUIC, HTTP, DNS = ((NAME, source) for source in ("tls", "quic", "http", "dns"))
NO_NAME = (None, None)
LONGEST_NAME = ".".join(["a" * 63] * 3 + ["b" * 57, "org"])
CONNECT = b"CONNECT Target.example:443 HTTP/1.1\r\nHost: other.example\r\n\r\n"
CONNECTED = ("S", b"HTTP/1.1 200 Connection established\r\n\r\n")
SMTP_DIALOGUE = [("S", b"220 mail ESMTP\r\n"), b"EHLO client\r\n", ("S", b"250 STARTTLS\r\n"), b"NOOP\r\n",
                 ("S", b"250 Ok\r\n"), b"STARTTLS\r\n", ("S", b"220 Ready\r\n")]
# The CRYPTO frame of the sample Initial packets in appendix A.2 of RFC 9001 and RFC 9369.
RFC_CRYPTO_FRAME = bytes.fromhex("""
    060040f1010000ed0303ebf8fa56f12939b9584a3896472ec40bb863cfd3e86804fe3a47f06a2b69484c000004130113
    02010000c000000010000e00000b6578616d706c652e636f6dff01000100000a00080006001d00170018001000070005
    04616c706e000500050100000000003300260024001d00209370b2c9caa47fbabaf4559fedba753de171fa71f50f1ce1
    5d43e994ec74d748002b0003020304000d0010000e0403050306030203080408050806002d00020101001c0002400100
    3900320408ffffffffffffffff05048000ffff07048000ffff0801100104800075300901100f088394c8f03e51570806
    048000ffff""")


def get_client(index):
    return Endpoint(CLIENT.ip, 10000 + index)


def assert_flow_names(make_flow, cases):
    """Each case is the messages of one flow, followed by the expected name and source."""
    flows = [make_flow(*case[:-1], client=get_client(index)) for index, case in enumerate(cases)]
    assert read_names(merge_packets(*flows)) == [case[-1] for case in cases]


def test_names_are_normalized_or_rejected():
    expected_names = {
        "WWW.Example.ORG.": NAME, f" {NAME} \t": NAME, f"{NAME}:8080": NAME, LONGEST_NAME: LONGEST_NAME,
        "xn--bcher-kva.example": "xn--bcher-kva.example", "_service.intranet": "_service.intranet", "3com": "3com",
        **dict.fromkeys(["", ".", "192.0.2.1", "192.0.2.1:80", "0xc0000201", "[2001:db8::1]:8080", "[2001:db8::1]",
                         "2001:db8::1", "a" + LONGEST_NAME, "a..org", ".org", "a b.org", "a,b.org", "<b>.org", "-1+a",
                         "a\x1b[2J.org", "a\0.org", "bücher.example", "a.org:http"])}
    assert_flow_names(make_tcp_flow, [(build(text), (name, name and source))
                                      for build, source in ((build_tls_hello, "tls"), (build_http_request, "http"))
                                      for text, name in expected_names.items()])


def test_tls_extensions_are_skipped_by_length():
    grease, encrypted_hello = build_extension(0x4A4A, b"\0"), build_extension(0xFE0D, bytes(200))
    assert_flow_names(make_tcp_flow, [
        (build_tls_hello(NAME, before=grease + encrypted_hello), TLS),
        (build_tls_hello(NAME, after=encrypted_hello), TLS),
        (build_tls_hello(None, before=encrypted_hello), NO_NAME),
        (build_tls_hello(NAME, before=build_key_share(16000)), TLS),
        (build_tls_hello(NAME, before=build_key_share(16400)), NO_NAME),
        (build_tls_hello(NAME, before=struct.pack("!HH", 51, 5000)), NO_NAME)])


def test_tls_hello_after_other_data():
    hello = build_tls_hello(NAME)
    assert_flow_names(make_tcp_flow, [
        (CONNECT, CONNECTED, hello, TLS),
        (CONNECT + hello, TLS),
        (CONNECT, CONNECTED, build_tls_hello(None), ("target.example", "http")),
        (CONNECT, CONNECTED, build_http_request(NAME), ("target.example", "http")),
        (*SMTP_DIALOGUE, hello, TLS),
        (bytes.fromhex("0000000804d2162f"), ("S", b"S"), hello, TLS),
        (build_proxy_header(1) + hello, TLS),
        (build_proxy_header(2, tlv_size=300), *SMTP_DIALOGUE, hello, TLS),
        (*[b"\1" * 1000] * 16, hello, TLS),
        (*[b"\1" * 1000] * 17, hello, NO_NAME),
        (("S", hello), NO_NAME)])


def test_http_requests():
    assert_flow_names(make_tcp_flow, [
        (f"PROPFIND /a HTTP/1.1\nX-Host: a.example\nhOsT:{NAME}\n\n".encode(), HTTP),
        (f"GET http://user:secret@{NAME}:81/a@b HTTP/1.0\r\n\r\n".encode(), HTTP),
        (f"GET /HTTP/1.\r\nHost: {NAME}\r\n\r\n".encode(), HTTP),
        (build_http_request(NAME), build_http_request("second.example"), HTTP),
        (build_http_request(SERVER.ip), build_http_request("second.example"), NO_NAME),
        (b"POST / HTTP/1.0\r\n\r\n", build_http_request("body.example"), NO_NAME),
        (b"POST / HTTP/1.0\r\n\r\nHost: body.example\r\n", NO_NAME),
        (b"OPTIONS * RTSP/1.0\r\nHost: camera.example\r\n\r\n", NO_NAME)])


@pytest.mark.parametrize("message", [build_tls_hello(NAME), build_http_request(NAME)], ids=["tls", "http"])
def test_gap_or_snap_length_gives_whole_name_or_none(message):
    name_end = message.index(NAME.encode()) + len(NAME) + (2 if message.startswith(b"GET") else 0)
    sizes = range(1, len(message))
    truncated = [truncate_packets(make_tcp_flow(message, client=get_client(size)), 54 + size) for size in sizes]
    with_gap = [make_segmented_flow([(0, message[:size]), (size + 1, message[size + 1:])], client=get_client(size))
                for size in sizes]
    for flows in (truncated, with_gap):
        assert [name for name, _ in read_names(merge_packets(*flows))] == [NAME if size >= name_end else None
                                                                           for size in sizes]


def test_hello_in_syn_or_without_handshake():
    hello = build_tls_hello(NAME, before=build_key_share(1500))
    in_syn = ConnectionBuilder().open(payload=hello[:1000]).tcp("C", ACK, hello[1000:]).packets
    mid_stream = make_tcp_flow(hello[:1000], hello[1000:], client=get_client(1))[3:]
    without_syn = make_segmented_flow([(1000, hello[1000:]), (0, hello[:1000])], client=get_client(2))[1:]
    late_syn = (ConnectionBuilder(client=get_client(3)).tcp("C", ACK, hello[:1000], seq=1001).tcp("C", SYN)
                .tcp("C", ACK, hello[1000:], seq=2001).packets)
    after_loss = make_segmented_flow([(10, hello)], client=get_client(4))
    names = read_names(merge_packets(in_syn, mid_stream, without_syn, late_syn, after_loss))
    assert [name for name in names if name != NO_NAME] == [TLS] * 5


def test_reused_ports_get_their_own_names():
    assert read_names(make_tcp_flow(build_tls_hello("first.example"))
                      + make_tcp_flow(build_tls_hello(NAME), isn=(90000, 70000), start=T0 + S)
                      + make_udp_flow(build_quic_hello("first.example"), start=T0 + 2 * S)
                      + make_udp_flow(build_quic_hello(NAME, connection_id=b"12345678"), start=T0 + 70 * S)) == [
        ("first.example", "tls"), TLS, ("first.example", "quic"), QUIC]


@pytest.mark.parametrize("version, header, tag", [
    (QUIC_V1, "c000000001088394c8f03e5157080000449e7b9aec34", "e221af44860018ab0856972e194cd934"),
    (QUIC_V2, "d76b3343cf088394c8f03e5157080000449ea0c95e82", "a18b2faa745b6fe189cf772a9f84cbfc")], ids=["v1", "v2"])
def test_quic_sample_packets_of_the_rfcs(version, header, tag):
    packet = build_quic_initial(RFC_CRYPTO_FRAME, version, number=2)
    assert packet.hex().startswith(header) and packet.hex().endswith(tag)
    assert read_names(make_udp_flow(packet)) == [("example.com", "quic")]


@pytest.mark.parametrize("version", [QUIC_V1, QUIC_V2, QUIC_DRAFT_29], ids=["v1", "v2", "draft29"])
def test_quic_packet_sequences(version):
    def build_initial(frames, **options):
        return build_quic_initial(frames, version, **options)

    hello = build_client_hello(NAME, before=build_key_share(1200))
    first, second = build_crypto_frame(hello[:1000]), build_crypto_frame(hello[1000:], 1000)
    abandoned = build_crypto_frame(build_client_hello("abandoned.example", before=build_key_share(1100))[:1000])
    server_id, unknown_version = b"server-id", version._replace(number=0x12345678)
    retry = ("S", build_long_header(version, 3, b"") + b"token" + bytes(16))
    negotiation = ("S", b"\xc0" + bytes(4) + b"\0" + prefix_length(CONNECTION_ID, 1) + b"\0\0\0\1")
    whole = build_quic_hello(NAME, version=version)
    assert_flow_names(make_udp_flow, [
        (build_quic_0rtt(version), whole, QUIC),
        (build_quic_0rtt(version) + whole, QUIC),
        (build_initial(second, payload_size=0) + build_initial(first, number=1) + bytes(50), QUIC),
        (build_initial(first), ("S", build_initial(b"\1", sender=b"server")),
         build_initial(second, connection_id=server_id, key_id=CONNECTION_ID, number=1), QUIC),
        (build_initial(abandoned), retry, build_initial(second, connection_id=server_id, token=bytes(70), number=2),
         build_initial(first, connection_id=server_id, token=bytes(70), number=1), QUIC),
        (build_quic_hello("abandoned.example", version=unknown_version), negotiation, whole, QUIC),
        (whole[:-1] + bytes([whole[-1] ^ 1]), NO_NAME),
        (whole[:600], NO_NAME),
        (build_initial(second), NO_NAME)])


def split_randomly(rng, data):
    """Returns (offset, bytes) pairs that cover `data` in random order, with repeated and overlapping ranges."""
    cut_limits = rng.choices([12, len(data), len(data)], k=rng.randrange(12))  # 12: inside the first headers.
    cuts = sorted({0, len(data), *map(rng.randrange, cut_limits)})
    ranges = list(zip(cuts, cuts[1:]))
    ranges += [sorted(rng.sample(range(len(data) + 1), 2)) for _ in range(rng.randrange(3))]
    ranges += rng.choices(ranges, k=rng.randrange(3))
    rng.shuffle(ranges)
    return [(start, data[start:end]) for start, end in ranges]


def choose_prefix(rng):
    return rng.choice([b"", b"", build_proxy_header(1), build_proxy_header(2, rng.randrange(200))])


def choose_isn(rng):
    return rng.choice([rng.randrange(2**32), 2**32 - rng.randrange(1, 2000)])


def make_random_tls_flow(rng, name, client):
    hello = build_client_hello(name, before=build_key_share(rng.randrange(2500)), after=build_extension(21, bytes(99)))
    stream = choose_prefix(rng) + rng.choice([b"", CONNECT]) + build_records(hello, rng.choice([1, 7, 500, 16384]))
    return make_segmented_flow(split_randomly(rng, stream), client=client, isn=(choose_isn(rng), 1))


def make_random_http_flow(rng, name, client):
    stream = (choose_prefix(rng) + build_http_request(name, f"Cookie: {'c' * rng.randrange(3000)}\r\n")
              + build_http_request("second.example"))
    return make_segmented_flow(split_randomly(rng, stream), client=client, isn=(choose_isn(rng), 1))


def make_random_quic_flow(rng, name, client):
    version, connection_id = rng.choice([QUIC_V1, QUIC_V2]), rng.randbytes(rng.randint(8, 20))
    other_frames = [b"", b"\1", bytes(rng.randrange(40)), b"\2\5\0\1\0\1\1", b"\3\5\0\0\0\1\2\3"]
    payloads = [b""] * rng.randint(1, 4)
    for offset, data in split_randomly(rng, build_client_hello(name, before=build_key_share(rng.randrange(2000)))):
        payloads[rng.randrange(len(payloads))] += rng.choice(other_frames) + build_crypto_frame(data, offset)
    packets = [build_quic_initial(payload, version, connection_id, number=number, number_length=rng.randint(1, 4),
                                  payload_size=4) for number, payload in enumerate(payloads)]
    packets += rng.choices(packets, k=rng.randrange(2))
    rng.shuffle(packets)
    return make_udp_flow(*rng.choice([packets, [b"".join(packets)]]), client=client)


def make_random_dns_flows(rng, name, client):
    server = Endpoint(f"10.1.{client.port >> 8}.{client.port & 255}", 443)
    records = [(name, "a.cdn.example"), ("a.cdn.example", "b.cdn.example"), ("b.cdn.example", server.ip),
               ("b.cdn.example", bytes(rng.randrange(600))), ("unrelated.example", server.ip)]
    responses = [build_dns_response("other.example", ("other.example", "10.0.0.1")),
                 build_dns_response(name, *rng.sample(records, len(records)))]
    stream = b"".join(prefix_length(response, 2) for response in responses)
    return (make_segmented_flow(split_randomly(rng, stream), "S", client=client, server=RESOLVER,
                                isn=(1, choose_isn(rng)))
            + make_udp_flow(b"data", client=client, server=server, start=T0 + S))


@pytest.mark.parametrize("source, make_flow", [("tls", make_random_tls_flow), ("http", make_random_http_flow),
                                               ("quic", make_random_quic_flow), ("dns", make_random_dns_flows)])
def test_splitting_reordering_and_repeating_never_changes_a_name(source, make_flow):
    rng = random.Random(source)
    names = [f"host{index}.example.org" for index in range(500)]
    flows = [make_flow(rng, name, get_client(index)) for index, name in enumerate(names)]
    assert read_names(merge_packets(*flows)) == [(name, source) for name in names]


LOOP_RESPONSE = build_dns_response(NAME, (NAME, SERVER.ip)).replace(b"\xc0\x0c", b"\xc0\x21")


@pytest.mark.parametrize("response, expected", [
    (build_dns_response("WWW.Example.org", ("cdn.EXAMPLE", SERVER.ip), (NAME, "CDN.example")), DNS),
    (build_dns_response(NAME, (NAME, bytes(400)), (NAME, "cdn.example"), ("cdn.example", SERVER.ip)), DNS),
    (build_dns_response(NAME, (NAME, SERVER.ip), (NAME, "192.0.2.2"))[:-3], DNS),
    (build_dns_response(NAME, (NAME, SERVER.ip))[:-1], NO_NAME),
    (build_dns_response(NAME, ("unrelated.example", SERVER.ip)), NO_NAME),
    (build_dns_response(NAME, (NAME, "a.example"), ("a.example", NAME), ("b.example", SERVER.ip)), NO_NAME),
    (build_dns_response(NAME, (NAME, SERVER.ip), flags=0x8183), NO_NAME),
    (build_dns_response(NAME, (NAME, SERVER.ip), flags=0x0100), NO_NAME),
    (build_dns_response("a b.example", ("a b.example", SERVER.ip)), NO_NAME),
    (LOOP_RESPONSE, NO_NAME)],
    ids=["reversed_chain", "high_pointer", "truncated_later_record", "truncated_record", "outside_chain", "cname_loop",
         "nxdomain", "query", "invalid_name", "pointer_loop"])
def test_dns_responses(response, expected):
    assert read_names(make_dns_flow(response) + make_tcp_flow(b"data", start=T0 + S)) == [expected]


def test_dns_names_belong_to_one_client():
    other_client, third_client = Endpoint("203.0.113.10", 40000), Endpoint("203.0.113.11", 40000)
    assert read_names(merge_packets(
        make_lookup("earlier.example"), make_lookup(NAME, start=T0 + MS),
        make_lookup("other.example", client=other_client, start=T0 + 2 * MS),
        make_lookup(NAME, SERVER6.ip, client=CLIENT6),
        make_tcp_flow(build_tls_hello("own.example"), client=get_client(1), start=T0 + 1 * S),
        make_tcp_flow(b"data", start=T0 + 2 * S), make_lookup("later.example", start=T0 + 2 * S + MS),
        make_tcp_flow(b"data", client=other_client, start=T0 + 3 * S),
        make_tcp_flow(b"data", client=third_client, start=T0 + 4 * S),
        make_udp_flow(b"data", client=CLIENT6, server=SERVER6, start=T0 + 5 * S))) == [
            ("own.example", "tls"), DNS, ("other.example", "dns"), NO_NAME, DNS]


@pytest.mark.parametrize("ttl, delay_s, expected", [(0, 599, DNS), (0, 601, NO_NAME), (3600, 4199, DNS),
                                                    (3600, 4201, NO_NAME), (2**31 - 1, 90000, NO_NAME)])
def test_dns_names_expire_after_ttl_and_grace_period(ttl, delay_s, expected):
    assert read_names(make_lookup(NAME, ttl=ttl) + make_tcp_flow(b"data", start=T0 + delay_s * S)) == [expected]


@pytest.mark.parametrize("first_message, expected", [(b"data", DNS), (build_tls_hello(NAME), TLS)], ids=["dns", "tls"])
def test_continuation_rows_keep_the_name(first_message, expected):
    connection = ConnectionBuilder(start=T0 + S).open().tcp("C", ACK, first_message)
    for minute in range(1, 19):
        connection.tcp("S", ACK, 100, at=minute * 60 * S)
    capture = merge_packets(make_lookup(NAME, ttl=1), connection.packets, make_lookup("new.example", start=T0 + 9 * S))
    assert read_names(capture) == [expected] * 4


@pytest.mark.parametrize("setting", ["flow.server_names=no", "flow.payload_bytes=0"])
def test_names_can_be_disabled(setting):
    tcp_flows = [make_tcp_flow(message, client=get_client(index), start=T0 + 2 * S)
                 for index, message in enumerate([build_tls_hello(NAME), build_http_request(NAME), b"data"])]
    capture = merge_packets(make_lookup(NAME), make_udp_flow(build_quic_hello(NAME), start=T0 + S), *tcp_flows)
    assert read_names(capture) == [QUIC, TLS, HTTP, DNS]
    assert read_names(capture, setting) == [NO_NAME] * 4


@pytest.mark.parametrize("header", [build_proxy_header(1), build_proxy_header(2), build_proxy_header(2, 200)],
                         ids=["v1", "v2", "v2_with_tlv"])
@pytest.mark.parametrize("has_own_segment", [False, True])
def test_proxy_header_does_not_change_the_classification(header, has_own_segment):
    request, response = build_http_request(NAME), ("S", b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
    first_messages = [header, request] if has_own_segment else [header + request]
    direct = make_tcp_flow(request, response, request, response, step=0)
    proxied = make_tcp_flow(*first_messages, response, request, response, step=0)
    [direct_row], [proxied_row] = meter_capture(direct).rows, meter_capture(proxied).rows
    assert (proxied_row["label"], proxied_row["server_name"]) == ("WWW", NAME)
    assert proxied_row["client_payload"] == direct_row["client_payload"] + len(header)
    [direct_features], [proxied_features] = export_features(direct), export_features(proxied)
    assert {name for name in direct_features if direct_features[name] != proxied_features[name]} == set()
