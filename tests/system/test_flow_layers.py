"""Link types, tags, tunnels, fragments and protocols other than TCP and UDP."""
import itertools
import random
import struct

import pytest
from metering import FAMILIES, assert_reference_flow, export_features, get_side_values, meter_capture, meter_one_flow
from packets import (ACK, CLIENT, CLIENT6, ESP, FIN, GRE, ICMP, ICMPV6, MS, PSH, S, SERVER, SERVER6, T0, TCP, UDP, URG,
                     US, ConnectionBuilder, Packet, build_ethernet, build_ip, build_udp, encode_pcap, get_ether_type,
                     make_connection, merge_packets)

OUTER = {"ipv4": ("10.0.0.1", "10.0.0.2"), "ipv6": ("fd00::1", "fd00::2")}
both_families = pytest.mark.parametrize("endpoints", FAMILIES.values(), ids=FAMILIES)


def build_mpls_labels(count):
    return b"".join(struct.pack("!I", 100 << 12 | (remaining == 1) << 8 | 64) for remaining in range(count, 0, -1))


def build_ppp(packet):
    return (b"\x00\x21" if get_ether_type(packet) == 0x0800 else b"\x00\x57") + packet


def build_pppoe(packet):
    return struct.pack("!BBHH", 0x11, 0, 7, len(packet) + 2) + build_ppp(packet)


def pack_ether_type(packet):
    return struct.pack("!H", get_ether_type(packet))


def build_wifi(packet, frame_control=b"\x08\1", header_size=24):
    return frame_control.ljust(header_size, b"\0") + b"\xaa\xaa\3\0\0\0" + pack_ether_type(packet) + packet


TAGS = {
    "802.1q": lambda p: build_ethernet(p, tags=[(0x8100, 10)]),
    "802.1ad": lambda p: build_ethernet(p, tags=[(0x88A8, 10), (0x8100, 20)]),
    "802.1q twice": lambda p: build_ethernet(p, tags=[(0x8100, 10), (0x8100, 20)]),
    "mpls": lambda p: build_ethernet(build_mpls_labels(1) + p, 0x8847),
    "mpls three times": lambda p: build_ethernet(build_mpls_labels(3) + p, 0x8847),
    "mpls pseudowire": lambda p: build_ethernet(build_mpls_labels(2) + bytes(4) + build_ethernet(p), 0x8847),
    "pppoe": lambda p: build_ethernet(build_pppoe(p), 0x8864),
    "pppoe in tags": lambda p: build_ethernet(build_pppoe(p), 0x8864, tags=[(0x9100, 10), (0x8100, 20)]),
    "snap": lambda p: build_ethernet(b"\xaa\xaa\x03\0\0\0" + pack_ether_type(p) + p, len(p) + 8),
    "vn-tag": lambda p: build_ethernet(bytes(4) + b"\x81\0\0\7" + pack_ether_type(p) + p, 0x8926),
    "e-tag": lambda p: build_ethernet(bytes(6) + pack_ether_type(p) + p, 0x893F),
    "cisco metadata": lambda p: build_ethernet(b"\1\1\0\1\0\7" + pack_ether_type(p) + p, 0x8909),
    "fabricpath": lambda p: build_ethernet(bytes(2) + build_ethernet(p), 0x8903),
    "isl": lambda p: (b"\1\0\x0c\0\0\0" + bytes(6) + b"\0\x60\xaa\xaa\3\0\0\x0c\0\x14" + bytes(4)
                      + build_ethernet(p)),
    "arista timestamp": lambda p: build_ethernet(b"\0\1\0\x10" + bytes(8) + pack_ether_type(p) + p, 0xD28B),
    "short arista timestamp": lambda p: build_ethernet(b"\0\1\0\x20" + bytes(6) + pack_ether_type(p) + p, 0xD28B),
    "unencrypted macsec": lambda p: build_ethernet(b"\x20" + bytes(13) + pack_ether_type(p) + p + bytes(16), 0x88E5),
    "802.1ah": lambda p: build_ethernet(b"\0\0\0\7" + build_ethernet(p), 0x88E7),
    "trill": lambda p: build_ethernet(b"\0\x45" + bytes(8) + build_ethernet(p), 0x22F3),
    "nsh": lambda p: build_ethernet(b"\x0f\xc6\1\3" + bytes(20) + build_ethernet(p), 0x894F),
    "hsr": lambda p: build_ethernet(bytes(4) + pack_ether_type(p) + p, 0x892F),
}

# Each function maps (inner IP packet, direction index) to (outer protocol, outer payload).
TUNNELS = {
    "ip in ip": lambda p, n: (4 if get_ether_type(p) == 0x0800 else 41, p),
    "gre": lambda p, n: (GRE, b"\0\0" + pack_ether_type(p) + p),
    "gre with key": lambda p, n: (GRE, b"\x20\0" + pack_ether_type(p) + struct.pack("!I", n) + p),
    "gre with all fields": lambda p, n: (GRE, b"\xb0\0" + pack_ether_type(p) + bytes(12) + p),
    "gre bridge": lambda p, n: (GRE, b"\0\0\x65\x58" + TAGS["802.1q"](p)),
    "mpls in gre": lambda p, n: (GRE, b"\0\0\x88\x47" + build_mpls_labels(1) + p),
    "erspan 1": lambda p, n: (GRE, b"\0\0\x88\xbe" + build_ethernet(p)),
    "erspan 2": lambda p, n: (GRE, b"\x10\0\x88\xbe" + bytes(4) + b"\x10" + bytes(7) + build_ethernet(p)),
    "erspan 3": lambda p, n: (
        GRE, b"\x10\0\x22\xeb" + bytes(4) + b"\x20" + bytes(10) + b"\1" + bytes(8) + build_ethernet(p)),
    "vxlan": lambda p, n: (UDP, build_udp(50000 + n, 4789, b"\x08\0\0\0\0\0\7\0" + build_ethernet(p))),
    "geneve": lambda p, n: (UDP, build_udp(50000 + n, 6081, b"\x02\0\x65\x58\0\0\7\0" + bytes(8) + build_ethernet(p))),
    "geneve of ip": lambda p, n: (UDP, build_udp(50000 + n, 6081, b"\0\0" + pack_ether_type(p) + bytes(4) + p)),
    "gtp": lambda p, n: (UDP, build_udp(2152, 2152, struct.pack("!BBHI", 0x30, 255, len(p), n) + p)),
    "gtp with sequence": lambda p, n: (
        UDP, build_udp(2152, 2152, struct.pack("!BBHII", 0x32, 255, len(p) + 4, n, 0x85) + p)),
    "gtp with extension": lambda p, n: (
        UDP, build_udp(2152, 2152, struct.pack("!BBHIII", 0x34, 255, len(p) + 8, n, 0x85, 0x01100900) + p)),
    "vxlan-gpe": lambda p, n: (
        UDP, build_udp(50000 + n, 4790, bytes([12, 0, 0, 1 if p[0] >> 4 == 4 else 2, 0, 0, 7, 0]) + p)),
    "gre in udp": lambda p, n: (UDP, build_udp(50000 + n, 4754, b"\0\0" + pack_ether_type(p) + p)),
    "mpls in udp": lambda p, n: (UDP, build_udp(50000 + n, 6635, build_mpls_labels(1) + p)),
    "pptp": lambda p, n: (GRE, b"\x30\x81\x88\x0b" + struct.pack("!HH8x", len(p) + 2, n) + build_ppp(p)),
    "l2tp": lambda p, n: (UDP, build_udp(1701, 1701, struct.pack("!HHH", 2, 7, n) + b"\xff\x03" + build_ppp(p))),
    "l2tp with all fields": lambda p, n: (
        UDP, build_udp(1701, 50000, struct.pack("!7H2x", 0x4A02, len(p) + 18, 7, n, 0, 0, 2) + build_ppp(p))),
    "l2tp 3": lambda p, n: (115, b"\0\0\0\7" + bytes(8) + build_ethernet(p)),
    "l2tp 3 in udp": lambda p, n: (
        UDP, build_udp(1701, 1701, b"\0\3\0\0\0\0\0\7" + bytes(4) + build_ethernet(p))),
    "tzsp": lambda p, n: (UDP, build_udp(50000, 37008, b"\1\0\0\1\0\x29\2\1\1\1" + build_ethernet(p))),
    "capwap": lambda p, n: (UDP, build_udp(50000, 5247, b"\0\x10\2\0" + bytes(4) + build_ethernet(p))),
    "etherip": lambda p, n: (97, b"\x30\0" + build_ethernet(p)),
}

LINKS = {
    "cooked": (113, lambda p: bytes(14) + pack_ether_type(p) + p),
    "cooked with tag": (113, lambda p: bytes(14) + b"\x81\0\0\7" + pack_ether_type(p) + p),
    "cooked 2": (276, lambda p: pack_ether_type(p) + bytes(18) + p),
    "raw": (101, bytes),
    "null": (0, lambda p: struct.pack("<I", 2 if get_ether_type(p) == 0x0800 else 30) + p),
    "null from a big-endian host": (0, lambda p: struct.pack(">I", 2 if get_ether_type(p) == 0x0800 else 28) + p),
    "loop": (108, lambda p: struct.pack("!I", 2 if get_ether_type(p) == 0x0800 else 24) + p),
    "ppp": (9, lambda p: b"\xff\x03" + build_ppp(p)),
    "pppoe": (51, build_pppoe),
    "cisco hdlc": (104, lambda p: b"\x0f\0" + pack_ether_type(p) + p),
    "cisco hdlc as serial ppp": (50, lambda p: b"\x0f\0" + pack_ether_type(p) + p),
    "802.11": (105, build_wifi),
    "802.11 with four addresses and qos": (105, lambda p: build_wifi(p, b"\x88\3", 32)),
    "radiotap": (127, lambda p: struct.pack("<HHI", 0, 8, 0) + build_wifi(p)),
    "radiotap with padding": (127, lambda p: struct.pack("<HHIQB", 0, 17, 3, 0, 0x20) + build_wifi(p, b"\x88\1", 28)),
    "prism": (119, lambda p: struct.pack("<II136x", 0x44, 144) + build_wifi(p)),
    "ppi": (192, lambda p: struct.pack("<HHI", 0, 8, 105) + build_wifi(p)),
    "pktap": (258, lambda p: struct.pack("<III96x", 108, 1, 1) + build_ethernet(p)),
    "pflog": (117, lambda p: b"\x3d" + bytes(63) + p),
    "nflog": (239, lambda p: bytes(4) + struct.pack("<HH4xHH", 5, 10, 4 + len(p), 9) + p),
    "nflog from a big-endian host": (239, lambda p: bytes(4) + struct.pack(">HH4xHH", 8, 1, 4 + len(p), 9) + p),
}


def is_from_server(packet):
    return packet[12:16] == bytes([192, 0, 2, 1]) or packet[8:24].endswith(bytes(11) + b"\1")


def encapsulate(packet, *tunnels, outer=OUTER["ipv4"]):
    is_reverse = is_from_server(packet)
    for tunnel in tunnels:
        packet = build_ip(*outer[::-1 if is_reverse else 1], *TUNNELS[tunnel](packet, int(is_reverse)))
    return build_ethernet(packet)


def make_frames(*ip_packets, step=MS):
    return [Packet(T0 + index * step, build_ethernet(packet)) for index, packet in enumerate(ip_packets)]


def fragment_datagram(src, dst, proto, data, ident=7):
    size = 1448 if ":" in src else 1480
    fragments = [(offset, offset + size < len(data), data[offset:offset + size])
                 for offset in range(0, len(data), size)]
    if ":" in src:
        return [build_ip(src, dst, 44, struct.pack("!BxHI", proto, offset | more_fragments, ident) + fragment)
                for offset, more_fragments, fragment in fragments]
    return [build_ip(src, dst, proto, fragment, ident, more_fragments << 13 | offset // 8)
            for offset, more_fragments, fragment in fragments]


@both_families
@pytest.mark.parametrize("tag", TAGS)
def test_vlan_tags_and_mpls_labels_do_not_affect_flow(tag, endpoints):
    packets = make_connection(wrap=TAGS[tag], **endpoints)
    assert_reference_flow(meter_one_flow(packets), **endpoints)
    assert export_features(packets) == export_features(make_connection(**endpoints))


def test_vlan_in_key_separates_flows():
    packets = merge_packets(*(make_connection(wrap=lambda p, id=vlan: build_ethernet(p, tags=[(0x8100, 0xA000 | id)]))
                              for vlan in (10, 20)))
    rows = meter_capture(packets, "flow.vlan_in_key=yes").rows
    assert sorted(row["vlan"] for row in rows) == [10, 20]
    for row in rows:
        assert_reference_flow(row)


def test_vlan_is_not_in_key_by_default():
    row = meter_one_flow(
        make_connection(wrap=lambda p: build_ethernet(p, tags=[] if is_from_server(p) else [(0x8100, 10)])))
    assert_reference_flow(row)
    assert row["vlan"] == 10


@pytest.mark.parametrize("inner, outer", [("ipv4", "ipv4"), ("ipv6", "ipv4"), ("ipv4", "ipv6")])
@pytest.mark.parametrize("tunnel", TUNNELS)
def test_tunnel_does_not_affect_flow(tunnel, inner, outer):
    endpoints = FAMILIES[inner]
    packets = make_connection(wrap=lambda p: encapsulate(p, tunnel, outer=OUTER[outer]), **endpoints)
    assert_reference_flow(meter_one_flow(packets), **endpoints)
    assert export_features(packets) == export_features(make_connection(**endpoints))


@pytest.mark.parametrize("tunnel", ["gre", "vxlan", "gtp", "ip in ip"])
def test_disabled_decapsulation_stores_outer_flows(tunnel):
    rows = meter_capture(make_connection(wrap=lambda p: encapsulate(p, tunnel)), "flow.decapsulate=no").rows
    assert {frozenset(get_side_values(row, "ip")) for row in rows} == {frozenset(OUTER["ipv4"])}


def test_tunnel_nesting_limit_is_eight():
    assert_reference_flow(
        meter_one_flow(make_connection(wrap=lambda p: encapsulate(p, *["gtp", "vxlan", "erspan 2", "ip in ip"] * 2))))
    row = meter_one_flow(make_connection(wrap=lambda p: encapsulate(p, *["gre"] * 30)))
    assert (row["proto"], get_side_values(row, "packets")) == (GRE, (6, 4))


@pytest.mark.parametrize("port", [2152, 4789, 6081])
def test_other_traffic_on_a_tunnel_port_is_an_ordinary_flow(port):
    row = meter_one_flow(ConnectionBuilder(server=SERVER._replace(port=port)).udp("C", 200).udp("S", 3).packets)
    assert (row["server_port"], get_side_values(row, "payload")) == (port, (200, 3))


def test_a_fragmented_tunnel_packet_counts_once():
    inner = build_ip(CLIENT.ip, SERVER.ip, UDP, build_udp(40000, 443, bytes(1472)))
    result = meter_capture(make_frames(*fragment_datagram(*OUTER["ipv4"], *TUNNELS["gtp"](inner, 1))))
    assert [(row["client_packets"], row["client_payload"]) for row in result.rows] == [(1, 1472)]
    assert result.skipped == {"tunnel_fragments": 1}


@both_families
@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_fragments_join_flow_in_any_order(order, endpoints):
    fragments = fragment_datagram(endpoints["client"].ip, endpoints["server"].ip, UDP,
                                  build_udp(40000, 443, b"\1" * 3000))
    row = meter_one_flow(make_frames(*(fragments[index] for index in order)))
    assert (get_side_values(row, "port"), get_side_values(row, "packets"),
            get_side_values(row, "payload")) == ((40000, 443), (3, 0), (3000, 0))


@both_families
def test_fragment_without_first_fragment_is_counted(endpoints):
    first, middle, _ = fragment_datagram(endpoints["client"].ip, endpoints["server"].ip, UDP,
                                         build_udp(40000, 443, b"\1" * 3000))
    assert meter_capture(make_frames(middle))[:2] == ([], {"unmatched_fragments": 1})
    assert meter_capture(make_frames(first, middle, step=40 * S)).skipped == {"unmatched_fragments": 1}


def test_flood_of_unmatched_fragments_is_counted():
    unmatched = [build_ip(CLIENT.ip, SERVER.ip, UDP, bytes(8), ident, 1 + index) for ident in range(9000)
                 for index in (0, 1)]
    unmatched += [build_ip(CLIENT.ip, SERVER.ip, UDP, bytes(8), 9999, 1 + index) for index in range(500)]
    assert meter_capture(make_frames(*unmatched)).skipped == {"unmatched_fragments": len(unmatched)}


def test_ipv6_extension_headers():
    def add_extension_headers(packet):
        headers = struct.pack("!B7xB7x", 60, TCP)
        return build_ethernet(packet
                              if is_from_server(packet) else build_ip(CLIENT6.ip, SERVER6.ip, 0, headers + packet[40:]))

    assert_reference_flow(meter_one_flow(make_connection(client=CLIENT6, server=SERVER6, wrap=add_extension_headers)),
                          CLIENT6, SERVER6, extra=(96, 0))


@pytest.mark.parametrize("packet", [
    build_ip(CLIENT6.ip, SERVER6.ip, 60, struct.pack("!BB6x", TCP, 9) + bytes(20)),
    build_ip(CLIENT6.ip, SERVER6.ip, 60, struct.pack("!B7x", 60) * 100),
    build_ip(CLIENT.ip, SERVER.ip, TCP, bytes(20)),
    build_ip(CLIENT.ip, SERVER.ip, TCP, b"\xff" * 20),
    build_ip(CLIENT.ip, SERVER.ip, UDP, bytes(8), length=19),
    build_ip(CLIENT.ip, SERVER.ip, UDP, bytes(7)),
    build_ip(CLIENT.ip, SERVER.ip, 0, bytes(20)),
    b"\x44" + build_ip(CLIENT.ip, SERVER.ip, UDP, bytes(8))[1:],
], ids=range(8))
def test_malformed_headers_are_counted(packet):
    assert meter_capture(make_frames(packet))[:2] == ([], {"malformed": 1})


def test_ipv4_options_are_not_payload():
    row = meter_one_flow(ConnectionBuilder().udp("C", 10, options=b"\x94\x04\0\0").packets)
    assert (get_side_values(row, "port"), row["client_bytes"], row["client_payload"]) == ((40000, 443), 42, 10)


@pytest.mark.parametrize("family, proto, types", [("ipv4", ICMP, (8, 0)), ("ipv6", ICMPV6, (128, 129))])
def test_icmp_echo_is_one_flow_per_identifier(family, proto, types):
    builder = ConnectionBuilder(**FAMILIES[family])
    for identifier, index in [(7, 1), (7, 2), (7, 3), (8, 1)]:
        for side, icmp_type in zip("CS", types):
            builder.ip(side, proto, struct.pack("!BxxxHH", icmp_type, identifier, index) + bytes(56))
    rows = meter_capture(builder.packets).rows
    assert [(row["proto"], get_side_values(row, "port"), get_side_values(row, "packets")) for row in rows] == [
        (proto, types, (3, 3)), (proto, types, (1, 1))]
    row = meter_one_flow(builder.packets[1:6])
    assert (row["client_ip"], get_side_values(row, "packets")) == (FAMILIES[family]["client"].ip, (2, 3))


def test_icmp_error_is_separate_flow():
    builder = ConnectionBuilder().udp("C", 10)
    rows = meter_capture(builder.ip("S", ICMP, b"\3\3" + bytes(6) + builder.packets[0].data[14:]).packets).rows
    assert [(row["proto"], row["client_ip"], get_side_values(row, "packets")) for row in rows] == [
        (UDP, CLIENT.ip, (1, 0)), (ICMP, SERVER.ip, (1, 0))]


def test_esp_sctp_and_non_ip_packets():
    builder = ConnectionBuilder().ip("C", ESP, b"\1" * 40).ip("C", 132, struct.pack("!HH8x", 40000, 2905) + bytes(16))
    result = meter_capture(builder.packets + [Packet(T0 + S, build_ethernet(bytes(28), 0x0806))])
    assert [(row["proto"], row["server_port"] or 0) for row in result.rows] == [(ESP, 0), (132, 2905)]
    assert result.skipped == {"non_ip": 1}


@both_families
@pytest.mark.parametrize("name", LINKS)
def test_link_types(name, endpoints):
    link, wrap = LINKS[name]
    assert_reference_flow(meter_one_flow(encode_pcap(make_connection(wrap=wrap, **endpoints), link=link)), **endpoints)


@pytest.mark.parametrize("family, link", [("ipv4", 228), ("ipv6", 229)])
def test_single_family_raw_link_types(family, link):
    assert_reference_flow(meter_one_flow(encode_pcap(make_connection(wrap=bytes, **FAMILIES[family]), link=link)),
                          **FAMILIES[family])


def make_random_flows(seed, wrap):
    """Returns TCP and UDP flows with retransmissions and random flags. Their IP packets depend only on `seed`."""
    rng = random.Random(seed)
    builders = [ConnectionBuilder(endpoints["client"]._replace(port=40000 + index), endpoints["server"], wrap=wrap,
                                  step=rng.randrange(1, 10**5) * US)
                for index, endpoints in enumerate(rng.choices(list(FAMILIES.values()), k=30))]
    for builder in builders[:20]:
        if rng.random() < 0.8:
            builder.open()
        for _ in range(rng.randrange(1, 30)):
            side = rng.choice("CS")
            builder.tcp(side,
                        ACK | rng.choice([0, 0, 0, PSH, PSH, URG, FIN]), rng.randbytes(rng.choice([0, 1, 70, 1400])),
                        seq=builder.seq[side] - 70 if rng.random() < 0.1 else None, window=rng.randrange(3) * 1000)
    for builder in builders[20:]:
        for _ in range(rng.randrange(1, 10)):
            builder.udp(rng.choice("CS"), rng.randbytes(rng.randrange(300)))
    return merge_packets(*(builder.packets for builder in builders))


@pytest.mark.parametrize("seed", range(8))
def test_random_encapsulation_does_not_affect_features(seed):
    rng = random.Random(seed)
    tunnels, tag = rng.choices(list(TUNNELS), k=seed % 4), rng.choice(["802.1q", "802.1ad", "mpls", "pppoe in tags"])
    wrapped = make_random_flows(seed, lambda p: TAGS[tag](encapsulate(p, *tunnels)[14:]))
    assert len(meter_capture(wrapped).rows) >= 30
    assert export_features(wrapped) == export_features(make_random_flows(seed, build_ethernet))
