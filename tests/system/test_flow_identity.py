"""A flow is one connection, whatever tags or stray timestamps surround it."""
import struct

import pytest
from metering import FAMILIES, assert_reference_flow, get_quality_flags, get_side_values, meter_capture, meter_one_flow
from packets import (CLIENT, GRE, MS, S, SERVER, T0, UDP, US, ConnectionBuilder, Endpoint, Packet, build_ethernet,
                     build_ip, build_udp, make_connection, merge_packets)
from test_flow_layers import fragment_datagram, is_from_server, pack_ether_type

NTP_SERVER = Endpoint(SERVER.ip, 123)


def wrap_in_tunnel(proto, payload):
    return build_ethernet(build_ip("10.0.0.1", "10.0.0.2", proto, payload))


# Each function maps (IP packet, network id) to a frame.
NETWORKS = {
    "vlan": lambda p, n: build_ethernet(p, tags=[(0x8100, n)]),
    "inner vlan": lambda p, n: build_ethernet(p, tags=[(0x88A8, 5), (0x8100, n)]),
    "native vlan": lambda p, n: build_ethernet(p, tags=[] if n == 10 else [(0x8100, n)]),
    "mpls": lambda p, n: build_ethernet(struct.pack("!I", 100 + n << 12 | 0x140) + p, 0x8847),
    "vxlan": lambda p, n: wrap_in_tunnel(
        UDP, build_udp(50000, 4789, struct.pack("!II", 8 << 24, n << 8) + build_ethernet(p))),
    "geneve": lambda p, n: wrap_in_tunnel(
        UDP, build_udp(50000, 6081, b"\0\0" + pack_ether_type(p) + struct.pack("!I", n << 8) + p)),
    "gre key": lambda p, n: wrap_in_tunnel(GRE, b"\x20\0" + pack_ether_type(p) + struct.pack("!I", n) + p),
}
all_networks = pytest.mark.parametrize("wrap", NETWORKS.values(), ids=NETWORKS)


def decrement_ttl(packet):
    offset = 8 if packet[0] >> 4 == 4 else 7
    return packet[:offset] + bytes([packet[offset] - 1]) + packet[offset + 1:]


def forward_packets(ip_packets, wrap, delay, forward=decrement_ttl):
    """Returns each of `ip_packets` in the network of its sender, and `delay` later in that of its receiver."""
    frames = []
    for time, data, _ in ip_packets:
        source, destination = (20, 10) if is_from_server(data) else (10, 20)
        frames += [Packet(time, wrap(data, source)), Packet(time + delay, wrap(forward(data), destination))]
    return frames


@all_networks
@pytest.mark.parametrize("delay, isn", [(0, (1000, 5000)), (3 * MS, (1000, 5000)), (3 * MS, (2**30, 2**31))])
def test_connections_in_two_networks_are_separate(wrap, delay, isn):
    requests = [b"GET / HTTP/1.1\r\nHost: %s\r\n\r\n" % name for name in (b"a.example.com", b"bb.example.com")]
    result = meter_capture(merge_packets(
        make_connection(requests[0], 300, wrap=lambda p: wrap(p, 10)),
        make_connection(requests[1], 400, wrap=lambda p: wrap(p, 20), start=T0 + delay, isn=isn)))
    assert sorted((row["server_payload"], get_side_values(row, "packets"), row["server_name"]) for row in result.rows
                  ) == [(300, (6, 4), "a.example.com"), (400, (6, 4), "bb.example.com")]


@pytest.mark.parametrize("network, count, delay", [("vxlan", 5, 0), ("vlan", 5, 2 * MS), ("vxlan", 300, US)])
def test_datagrams_in_many_networks_are_separate(network, count, delay):
    builders = [ConnectionBuilder(server=NTP_SERVER, start=T0 + index * delay, step=S,
                                  wrap=lambda p, n=index + 1: NETWORKS[network](p, n)).udp("C", 48).udp("S", 48)
                for index in range(count)]
    rows = meter_capture(merge_packets(*(builder.udp("C", 48).packets for builder in builders))).rows
    assert [get_side_values(row, "packets") for row in rows] == [(2, 1)] * count


@all_networks
def test_directions_in_different_networks_are_one_flow(wrap):
    def wrap_by_direction(packet):
        return wrap(packet, 20 if is_from_server(packet) else 10)

    assert_reference_flow(meter_one_flow(make_connection(wrap=wrap_by_direction)))
    builder = ConnectionBuilder(wrap=wrap_by_direction).udp("C", 9).udp("S", 9).udp("C", 9).udp("S", 9)
    assert get_side_values(meter_one_flow(builder.packets), "packets") == (2, 2)


@pytest.mark.parametrize("endpoints", FAMILIES.values(), ids=FAMILIES)
@pytest.mark.parametrize("network", ["vlan", "native vlan", "vxlan"])
@pytest.mark.parametrize("delay", [50 * US, 3 * MS])
def test_packets_before_and_after_router_are_one_flow(delay, network, endpoints):
    datagrams = ConnectionBuilder(wrap=bytes, **endpoints).udp("C", 9).udp("S", 7).udp("C", 8).udp("S", 6).packets
    for packets in make_connection(wrap=bytes, **endpoints), datagrams:
        result = meter_capture(forward_packets(packets, NETWORKS[network], delay))
        assert len(result.rows) == 1
        assert result.skipped == ({"duplicates": len(packets)} if delay < MS else {})


@pytest.mark.parametrize("network", ["vlan", "native vlan"])
@pytest.mark.parametrize("sizes", [(100, 300), (0, 300), (0, 0)])
def test_packets_before_and_after_bridge_are_one_flow(sizes, network):
    result = meter_capture(forward_packets(make_connection(*sizes, wrap=bytes), NETWORKS[network], 50 * US, bytes))
    assert [(get_side_values(row, "packets"), get_side_values(row, "payload")) for row in result.rows] == [
        ((6, 4), sizes)]


def test_routed_fragments_are_counted_once():
    fragments = fragment_datagram(CLIENT.ip, SERVER.ip, UDP, build_udp(40000, 443, b"\1" * 3000))
    packets = [Packet(T0 + index * MS, fragment) for index, fragment in enumerate(fragments)]
    result = meter_capture(forward_packets(packets, NETWORKS["vlan"], 50 * US))
    assert ([row["client_payload"] for row in result.rows], result.skipped) == ([3000], {"duplicates": 3})


def test_connection_that_moves_to_another_vlan_is_one_flow():
    before, after = (make_connection(wrap=lambda p, n=vlan: NETWORKS["vlan"](p, n)) for vlan in (10, 20))
    assert_reference_flow(meter_one_flow(before[:5] + after[5:]))


@pytest.mark.parametrize("offsets", [[3600], [10**8], [3600] * 20, [-3600, 7200, -600, 200]])
@pytest.mark.parametrize("position", [1, 450, 990])
def test_stray_timestamps_end_no_flow(position, offsets):
    packets = merge_packets(*(make_connection(client=Endpoint(CLIENT.ip, 40000 + index)) for index in range(100)))
    strays = [ConnectionBuilder(server=NTP_SERVER, start=T0 + offset * S).udp("C", index).packets[0]
              for index, offset in enumerate(offsets)]
    if position == 990 and len(strays) > 10:
        position = 900  # The packets after the strays must outnumber them.
    rows = [row for row in meter_capture(packets[:position] + strays + packets[position:]).rows if row["proto"] == 6]
    assert [(get_side_values(row, "packets"), get_quality_flags(row)) for row in rows] == [((6, 4), set())] * 100


@pytest.mark.parametrize("port, size, is_offloaded", [(9000, 14400, True), (443, 3600, True), (2049, 8200, False)])
def test_segmented_udp_is_marked_as_offloaded(port, size, is_offloaded):
    row = meter_one_flow(ConnectionBuilder(server=Endpoint(SERVER.ip, port)).udp("C", size).udp("S", 50).packets)
    assert get_quality_flags(row) == ({"offloaded"} if is_offloaded else set())
