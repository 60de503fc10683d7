"""Builds packets and capture files. A capture is a list of Packet: a timestamp and the bytes of a frame."""
import ipaddress
import struct
from collections import namedtuple
from pathlib import Path

FIN, SYN, RST, PSH, ACK, URG = 1, 2, 4, 8, 16, 32
ICMP, TCP, UDP, GRE, ESP, ICMPV6 = 1, 6, 17, 47, 50, 58
ETHERNET, RAW = 1, 101
US, MS, S = 10**3, 10**6, 10**9
T0 = 1700000000 * S

Endpoint = namedtuple("Endpoint", "ip port")
CLIENT, SERVER = Endpoint("203.0.113.9", 40000), Endpoint("192.0.2.1", 443)
CLIENT6, SERVER6 = Endpoint("2001:db8::9", 40000), Endpoint("2001:db8::1", 443)

# `time` is in nanoseconds. `length` is the original frame length if `data` is truncated, and otherwise None.
Packet = namedtuple("Packet", "time data length", defaults=[None])


def compute_checksum(data):
    total = sum(struct.unpack(f"!{(len(data) + 1) // 2}H", data + bytes(len(data) % 2)))
    return struct.pack("!H", 0xFFFF - total % 0xFFFF if total % 0xFFFF else 0)


def build_ip(src, dst, proto, payload, ident=0, fragment=0, length=None, ttl=64, options=b""):
    """Returns an IPv4 or IPv6 packet, by the family of `src` and `dst`. `fragment` is the IPv4 flags and offset
    field."""
    addresses = ipaddress.ip_address(src).packed + ipaddress.ip_address(dst).packed
    if len(addresses) == 32:
        start = struct.pack("!IHBB", 6 << 28, len(payload) if length is None else length, proto, ttl)
        return start + addresses + payload
    size = 20 + len(options)
    start = struct.pack("!BBHHHBB", 0x40 | size // 4, 0, size + len(payload) if length is None else length,
                        ident & 0xFFFF, fragment, ttl, proto)
    return start + compute_checksum(start + addresses + options) + addresses + options + payload


def build_tcp(sport, dport, seq, ack, flags, payload=b"", window=64240, options=b"", urgent=0):
    options += bytes(-len(options) % 4)
    return struct.pack("!HHIIBBHHH", sport, dport, seq % 2**32, ack % 2**32, (5 + len(options) // 4) << 4, flags,
                       window, 0, urgent) + options + payload


def build_udp(sport, dport, payload=b""):
    return struct.pack("!HHHH", sport, dport, 8 + len(payload), 0) + payload


def get_ether_type(ip_packet):
    return 0x0800 if ip_packet[0] >> 4 == 4 else 0x86DD


def build_ethernet(payload, ether_type=None, tags=()):
    """Returns an Ethernet frame. `payload` is an IP packet unless `ether_type` is given. `tags` holds (TPID, TCI)
    pairs."""
    return (bytes.fromhex("020000000001 020000000002") + b"".join(struct.pack("!HH", *tag) for tag in tags)
            + struct.pack("!H", ether_type or get_ether_type(payload)) + payload)


def make_payload(payload):
    return b"x" * payload if isinstance(payload, int) else payload


class ConnectionBuilder:
    """Appends the packets of one flow to `packets`. Side "C" is the client and "S" the server.

    A payload is bytes or a length. Each packet follows the previous one by `step` nanoseconds, unless `at` gives its
    offset from `start`. `wrap` encapsulates an IP packet in a frame.
    """

    def __init__(self, client=CLIENT, server=SERVER, start=T0, step=10 * MS, isn=(1000, 5000), wrap=build_ethernet):
        self.endpoints = {"C": (client, server), "S": (server, client)}
        self.seq = dict(zip("CS", isn))
        self.start, self.step, self.wrap = start, step, wrap
        self.packets = []

    def ip(self, side, proto, payload, at=None, **fields):
        src, dst = self.endpoints[side]
        if at is None:
            at = self.packets[-1].time + self.step - self.start if self.packets else 0
        fields.setdefault("ident", 100 + len(self.packets))
        self.packets.append(Packet(self.start + at, self.wrap(build_ip(src.ip, dst.ip, proto, payload, **fields))))
        return self

    def udp(self, side, payload, at=None, **fields):
        src, dst = self.endpoints[side]
        return self.ip(side, UDP, build_udp(src.port, dst.port, make_payload(payload)), at, **fields)

    def tcp(self, side, flags, payload=0, at=None, seq=None, ack=None, ip_fields=None, **fields):
        """Appends a TCP segment. With `seq` it is a retransmission, and does not advance the sequence number of
        `side`."""
        src, dst = self.endpoints[side]
        payload = make_payload(payload)
        if ack is None:
            ack = self.seq["S" if side == "C" else "C"] if flags & ACK else 0
        if seq is None:
            seq = self.seq[side]
            self.seq[side] += len(payload) + bool(flags & (SYN | FIN))
        return self.ip(side, TCP, build_tcp(src.port, dst.port, seq, ack, flags, payload, **fields), at,
                       **(ip_fields or {}))

    def open(self, **syn_fields):
        return self.tcp("C", SYN, **syn_fields).tcp("S", SYN | ACK).tcp("C", ACK)

    def exchange(self, request=100, response=300):
        return self.tcp("C", PSH | ACK, request).tcp("S", ACK).tcp("S", PSH | ACK, response).tcp("C", ACK)

    def close(self):
        return self.tcp("C", FIN | ACK).tcp("S", FIN | ACK).tcp("C", ACK)


def make_connection(request=100, response=300, **options):
    """Returns the reference TCP connection of ten packets: handshake, request, response, close. `options` are passed to
    ConnectionBuilder."""
    return ConnectionBuilder(**options).open().exchange(request, response).close().packets


def merge_packets(*captures):
    return sorted((packet for capture in captures for packet in capture), key=lambda packet: packet.time)


def truncate_packets(packets, snaplen):
    return [Packet(p.time, p.data[:snaplen], len(p.data)) for p in packets]


def encode_pcap(packets, link=ETHERNET, nano=False, order="<", snaplen=262144):
    """Returns the bytes of a pcap file."""
    parts = [struct.pack(order + "IHHiIII", 0xA1B23C4D if nano else 0xA1B2C3D4, 2, 4, 0, 0, snaplen, link)]
    for time, data, length in packets:
        parts.append(struct.pack(order + "IIII", time // S, time % S // (1 if nano else US), len(data),
                                 length or len(data)) + data)
    return b"".join(parts)


def encode_pcapng_block(block_type, body, order="<"):
    body += bytes(-len(body) % 4)
    length = struct.pack(order + "I", len(body) + 12)
    return struct.pack(order + "I", block_type) + length + body + length


def encode_pcapng(*interfaces, order="<", resolution=None):
    """Returns a pcapng section. Each of `interfaces` is a (link type, packets) pair; packets are sorted by time."""
    options = b"" if resolution is None else struct.pack(order + "HHB3xI", 9, 1, resolution, 0)
    ticks_per_second = 10**6 if resolution is None else 2**(resolution & 127) if resolution & 128 else 10**resolution
    parts = [encode_pcapng_block(0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, 0, -1), order)]
    parts += [encode_pcapng_block(1, struct.pack(order + "HHI", link, 0, 0) + options, order) for link, _ in interfaces]
    indexed_packets = [(packet, interface_id) for interface_id, (_, packets) in enumerate(interfaces)
                       for packet in packets]
    for (time, data, length), interface_id in sorted(indexed_packets, key=lambda pair: pair[0].time):
        ticks = divmod(time * ticks_per_second // S, 2**32)
        header = struct.pack(order + "IIIII", interface_id, *ticks, len(data), length or len(data))
        parts.append(encode_pcapng_block(6, header + data, order))
    return b"".join(parts)


def write_pcap(path, packets, **options):
    Path(path).write_bytes(encode_pcap(packets, **options))
    return path
