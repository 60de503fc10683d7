"""Generated traffic for the tests of IPFIX and JSON export."""
import random
import struct

from name_messages import build_http_request, build_tls_hello
from packets import (CLIENT, CLIENT6, ESP, ICMP, ICMPV6, MS, RST, SERVER, SERVER6, SYN, T0, ConnectionBuilder,
                     Endpoint, S, build_ethernet, merge_packets)

LONGEST_NAME = ".".join(["a" * 63, "b" * 63, "c" * 61, "d" * 59, "org"])


def build_icmp(icmp_type, code=0):
    return struct.pack("!BBHHH", icmp_type, code, 0, 7, 1) + bytes(32)


def make_mixed_traffic(flow_count=300, seed=1):
    """Returns IPv4 and IPv6 flows of several protocols, with and without names, replies and VLAN tags."""
    rng = random.Random(seed)
    captures = []
    for index in range(flow_count):
        is_ipv6, vlan = rng.random() < 0.4, rng.choice([0, 0, 12])
        builder = ConnectionBuilder(
            client=Endpoint(f"2001:db8:1::{index + 1:x}" if is_ipv6 else f"10.1.{index >> 8}.{index & 255}", 40000),
            server=SERVER6 if is_ipv6 else SERVER, start=T0 + index * 37 * MS,
            wrap=lambda packet, vlan=vlan: build_ethernet(packet, tags=[(0x8100, vlan)] if vlan else ()))
        name = rng.choice(["www.youtube.com", LONGEST_NAME, f"{'h' * rng.randrange(1, 60)}.example.org"])
        icmp, echo_request, echo_reply = (ICMPV6, 128, 129) if is_ipv6 else (ICMP, 8, 0)
        match rng.randrange(7):
            case 0:
                builder.open().exchange(build_tls_hello(name), rng.randrange(1, 1400)).close()
            case 1:
                builder.open().exchange(build_http_request(name), b"HTTP/1.1 200 OK\r\n\r\n").close()
            case 2:
                builder.tcp("C", SYN).tcp("S", RST)
            case 3:
                builder.udp(rng.choice("CS"), rng.randrange(1200))
            case 4:
                builder.ip("C", icmp, build_icmp(echo_request)).ip("S", icmp, build_icmp(echo_reply))
            case 5:
                builder.ip("C", icmp, build_icmp(3, 1))
            case 6:
                builder.ip("C", ESP, bytes(80)).ip("S", ESP, bytes(96))
        captures.append(builder.packets)
    for client, server in (CLIENT, SERVER), (CLIENT6, SERVER6):  # These span three active timeouts.
        builder = ConnectionBuilder(client=client, server=server, step=20 * S).open()
        for _ in range(12):
            builder.exchange()
        captures.append(builder.close().packets)
    return merge_packets(*captures)


def sum_counters(rows):
    """Returns (packets, bytes) of rows or records."""
    return sum(row["packets"] for row in rows), sum(row["bytes"] for row in rows)
