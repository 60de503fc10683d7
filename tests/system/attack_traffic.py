"""Generates attacks, and the ordinary traffic that resembles them. Each function returns a list of packets."""
import random

from name_flows import make_lookup
from packets import (ACK, FIN, ICMP, ICMPV6, MS, PSH, RST, SYN, T0, URG, ConnectionBuilder, Endpoint, S,
                     make_connection)

ATTACKER, VICTIM = "198.51.100.66", "10.1.0.20"
ATTACKER6, VICTIM6 = "2001:db8:bad::66", "2001:db8:1::20"
STEALTH_FLAGS = {"fin": FIN, "null": 0, "xmas": FIN | PSH | URG}


def make_public_address(rng):
    return f"{rng.randint(11, 99)}.{rng.randint(0, 255)}.{rng.randint(0, 255)}.{rng.randint(1, 254)}"


def make_builder(client, client_port, server, server_port, start, step=MS):
    return ConnectionBuilder(Endpoint(client, client_port), Endpoint(server, server_port), start, step)


def make_background(duration=20 * S, client=None, count=200):
    """Returns HTTPS connections and DNS lookups, from `client` or from many hosts."""
    rng = random.Random(1)
    packets = []
    for i in range(count):
        source, start = client or f"10.1.1.{rng.randint(1, 200)}", T0 + duration * i // count
        packets += make_builder(source, 33000 + i, "10.1.0.53", 53, start).udp("C", 40).udp("S", 120).packets
        packets += make_connection(rng.randint(200, 900), rng.randint(500, 1400), client=Endpoint(source, 34000 + i),
                                   server=Endpoint(make_public_address(rng), 443), start=start + 5 * MS)
    return packets


def make_echo(client, server, start, is_answered, identifier=7):
    is_v6 = ":" in client
    builder, body = make_builder(client, 0, server, 0, start), bytes(3) + identifier.to_bytes(2) + bytes(34)
    builder.ip("C", ICMPV6 if is_v6 else ICMP, bytes([128 if is_v6 else 8]) + body)
    if is_answered:
        builder.ip("S", ICMPV6 if is_v6 else ICMP, bytes([129 if is_v6 else 0]) + body)
    return builder.packets


def make_probe(method, client, server, port, start, state, client_port=45000):
    """Returns one probe and its response. `state` is "open", "closed" or "filtered"."""
    if method == "icmp":
        return make_echo(client, server, start, state == "open")
    builder = make_builder(client, client_port, server, port, start)
    if method == "udp":
        builder.udp("C", 0)
        if state == "closed":
            is_v6 = ":" in client
            port_unreachable = bytes([1, 4] if is_v6 else [3, 3]) + bytes(6) + builder.packets[0].data[14:]
            builder.ip("S", ICMPV6 if is_v6 else ICMP, port_unreachable)
        return (builder.udp("S", 40) if state == "open" else builder).packets
    builder.tcp("C", STEALTH_FLAGS.get(method, SYN))
    if state == "closed":
        builder.tcp("S", RST | ACK)
    elif state == "open" and method == "syn":
        builder.tcp("S", SYN | ACK).tcp("C", RST)
    elif state == "open" and method == "connect":
        builder.tcp("S", SYN | ACK).tcp("C", ACK).tcp("C", RST | ACK)
    return builder.packets


def make_scan(method, is_vertical, probe_count, interval=10 * MS, is_v6=False, failure="closed"):
    """Returns a scan in which every tenth target of a sweep, or every thirtieth port of a host, is open."""
    rng = random.Random(2)
    packets = []
    for i, number in enumerate(rng.sample(range(1, max(probe_count + 1, 255)), probe_count)):
        swept_host = f"2001:db8:1::{number:x}" if is_v6 else f"10.1.{2 + number // 256}.{number % 256}"
        is_open = i % (30 if is_vertical else 10) == 5
        packets += make_probe(method, ATTACKER6 if is_v6 else ATTACKER,
                              (VICTIM6 if is_v6 else VICTIM) if is_vertical else swept_host,
                              number if is_vertical else 161 if method == "udp" else 445, T0 + S + i * interval,
                              "open" if is_open else failure, 45000 + (i if method == "connect" else 0))
    return packets


def make_flood(method, is_forged, count=3000, interval=MS):
    rng = random.Random(3)
    packets = []
    for i in range(count):
        source, start = make_public_address(rng) if is_forged else ATTACKER, T0 + S + i * interval
        if method == "syn":
            builder = make_builder(source, 1024 + i, VICTIM, 80, start).tcp("C", SYN)
            packets += (builder.tcp("S", SYN | ACK) if i % 3 else builder).packets
        elif method == "udp":
            packets += make_builder(source, 1024 + i, VICTIM, rng.randint(1, 65535), start).udp("C", 512).packets
        elif method == "syn-ack":
            builder = make_builder(source if is_forged else f"192.0.2.{i % 60}", 443, VICTIM, 1024 + i, start)
            builder.tcp("C", SYN | ACK)
            packets += (builder.tcp("S", RST) if i % 3 else builder.tcp("C", SYN | ACK, at=S, seq=1000)).packets
        else:
            reflector = source if is_forged else f"192.0.2.{i % 60}"
            packets += make_builder(reflector, 123, VICTIM, 4444, start).udp("C", 468).packets
    return packets


# Payload sizes in order; negative ones are from the server. None stands for a password of varying length.
SSH_HANDSHAKE = [41, -41, 1400, -1080, 48, -600, 16, 44, -44, 68, -52]
FAILED_LOGINS = {
    22: SSH_HANDSHAKE + [None, -52, None, -52],
    21: [-20, 12, -34, None, -22, 6, -14],
    3389: [47, -19, 250, -1200, 320, -51, 85, -280, 620, -45],
    110: [-24, 12, -5, None, -36],
    3306: [-78, None, -80],
    1433: [52, -43, 250, -1200, 101, -59, 300, -120],
    5432: [8, -1, 80, -24, 55, -93, 109, -104],
}
SSH_COMMAND = SSH_HANDSHAKE + [300, -28, 112, -628, -44, 400, -72, -176, 36]


def make_session(client, client_port, port, start, sizes, rng):
    builder = make_builder(client, client_port, VICTIM, port, start, 20 * MS).open()
    for size in sizes:
        size = rng.randint(14, 30) + 70 * (port in (22, 3306)) if size is None else size
        builder.tcp("C" if size > 0 else "S", PSH | ACK, abs(size))
    return builder.close().packets


def make_sessions(port, sizes, count=60, interval=2 * S, client=ATTACKER):
    rng = random.Random(4)
    return [packet for i in range(count)
            for packet in make_session(client, 40000 + i, port, T0 + S + i * interval, sizes, rng)]


def make_text_sessions(port, lines, count=40):
    """Returns sessions in which the server and the client send `lines` alternately, the server first."""
    packets = []
    for i in range(count):
        builder = make_builder(ATTACKER, 40000 + i, VICTIM, port, T0 + S + i * 10 * S, 20 * MS).open()
        for index, line in enumerate(lines):
            builder.tcp("SC"[index % 2], PSH | ACK, line.encode() + b"\r\n")
        packets += builder.close().packets
    return packets


def make_redis_sessions(lines, count=40, start=T0 + S, first_port=40000):
    """Returns sessions in which the client and the server send `lines` alternately, the client first."""
    packets = []
    for i in range(count):
        builder = make_builder(ATTACKER, first_port + i, VICTIM, 6379, start + i * S).open()
        for index, line in enumerate(lines):
            builder.tcp("CS"[index % 2], PSH | ACK, line.encode() + b"\r\n")
        packets += builder.close().packets
    return packets


def make_unanswered_datagrams(port, get_size, count=30, client=ATTACKER):
    """Returns datagrams to hosts in unrelated networks. get_size(index) gives the size of each."""
    rng = random.Random(10)
    return [packet for i in range(count)
            for packet in make_builder(client, 40000 + i, make_public_address(rng), port,
                                       T0 + S + i * 100 * MS).udp("C", get_size(i)).packets]


def make_unanswered_syns(client, servers, port):
    return [packet for i, server in enumerate(servers)
            for packet in make_probe("syn", client, server, port, T0 + S + i * 100 * MS, "filtered", 40000 + i)]


def make_unanswered_requests(port, client_count):
    return [packet for i in range(2000)
            for packet in make_builder(f"10.2.{i % client_count // 250}.{i % client_count % 250 + 1}", 2000 + i,
                                       VICTIM, port, T0 + i * 3 * MS).udp("C", 40).packets]


def make_bittorrent(low_ports=(), network="198.18.{}.{}", low_port_fraction=0.5):
    """If `low_ports` is given, low_port_fraction of the peers use one of them, and are never reachable."""
    rng = random.Random(5)
    packets = []
    for i in range(1500):
        peer = network.format(rng.randint(1, 99), rng.randint(1, 254))
        port, start = rng.choice([6881, 6881, 51413, rng.randint(1024, 65535)]), T0 + i * 10 * MS
        is_reachable = rng.random() < 0.25
        if low_ports and rng.random() < low_port_fraction:
            port, is_reachable = rng.choice(low_ports), False
        if i % 2:
            builder = make_builder("10.1.1.7", 6881, peer, port, start).udp("C", 103)
            packets += (builder.udp("S", 300) if is_reachable else builder).packets
        elif is_reachable:
            packets += make_connection(68, 68, client=Endpoint("10.1.1.7", 40000 + i), server=Endpoint(peer, port),
                                       start=start)
        else:
            packets += make_probe("syn", "10.1.1.7", peer, port, start, rng.choice(["closed", "filtered"]), 40000 + i)
    return packets


def make_blocked_ftp(is_passive, state, client="10.1.1.7", interval=5 * S):
    """Returns one control connection, and 40 data connections that a firewall drops or refuses."""
    rng = random.Random(11)
    control = make_builder(client, 39000, VICTIM, 21, T0).open().tcp("S", PSH | ACK, b"220 ready\r\n")
    packets = []
    for i in range(40):
        offset, port = S + i * interval, rng.randint(30000, 60000)
        control.tcp("C", PSH | ACK, b"PASV\r\n" if is_passive else b"PORT 10,1,1,7,156,64\r\n", at=offset)
        control.tcp("S", PSH | ACK, b"227 Entering Passive Mode\r\n" if is_passive else b"200 OK\r\n")
        ends = (client, VICTIM) if is_passive else (VICTIM, client)
        packets += make_probe("syn", *ends, port, T0 + offset + 5 * MS, state, 40000 + i if is_passive else 20)
    return packets + control.close().packets


def make_blocked_provider():
    """Returns connections to 40 named servers in one network, all of which a firewall drops."""
    packets = []
    for i in range(40):
        client, server, start = Endpoint("10.1.1.7", 40000 + i), f"203.0.113.{i + 1}", T0 + i * S
        packets += make_lookup(f"edge{i}.example.com", server, client=client, start=start)
        packets += make_probe("syn", client.ip, server, 443, start + 50 * MS, "filtered", client.port)
    return packets


def make_resolver_outage():
    """Returns a resolver that answers its clients from its cache, while its own queries get no reply."""
    return make_background() + make_unanswered_datagrams(53, lambda _: 50, 150, client="10.1.0.53")


def make_poll_with_site_down():
    """Returns a poll of 500 devices that starts with 40 that are down."""
    return [packet for device in range(500)
            for packet in make_echo("10.1.0.9", f"10.3.{device // 250}.{device % 250 + 1}", T0 + device * 400 * MS,
                                    device >= 40)]


def make_busy_link(duration):
    """Returns 9,000 lookups, so that the detector does not get the records of a test all at once."""
    return [packet for i in range(9000)
            for packet in make_builder("10.1.1.250", 2000 + i, "10.1.0.54", 53, T0 + duration * i // 9000).udp(
                "C", 40).udp("S", 90).packets]


def make_resolver():
    rng = random.Random(6)
    packets = []
    for i in range(6000):
        start = T0 + i * 2 * MS
        packets += make_builder(f"10.2.{i % 7}.{i % 251}", 2000 + i, "10.1.0.53", 53, start).udp("C", 40).udp(
            "S", 90).packets
        builder = make_builder("10.1.0.53", 2000 + i, make_public_address(rng), 53, start).udp("C", 50)
        packets += (builder.udp("S", 200) if rng.random() < 0.85 else builder).packets
    return packets


def make_nat_gateway():
    rng = random.Random(7)
    packets = []
    for i in range(3000):
        server, port = make_public_address(rng), rng.choice([443, 443, 443, 80, 22, 993, 5223])
        if rng.random() < 0.15:
            packets += make_probe("syn", "192.0.2.9", server, port, T0 + i * 5 * MS, "filtered", 2000 + i)
        else:
            packets += make_builder("192.0.2.9", 2000 + i, server, port, T0 + i * 5 * MS).open().exchange(
                rng.randint(100, 1400), rng.randint(100, 1400)).close().packets
    return packets


def make_monitoring():
    packets = []
    for poll in range(4):
        for device in range(500):
            address, start = f"10.3.{device // 250}.{device % 250 + 1}", T0 + poll * 90 * S + device * 10 * MS
            is_up = device % 12 != 0 and not (poll >= 2 and 100 <= device < 200)  # A site fails after two polls.
            packets += make_echo("10.1.0.9", address, start, is_up, poll)
            builder = make_builder("10.1.0.9", 50000 + poll, address, 161, start).udp("C", 43)
            packets += (builder.udp("S", 60) if is_up else builder).packets
            packets += make_probe("connect", "10.1.0.9", address, 22, start, "open" if is_up else "filtered",
                                  51000 + poll)
    return packets


def make_retries(network, client_count, states):
    """Returns one attempt of each client in each second. `states` has the server's state for each attempt."""
    return [packet for attempt, state in enumerate(states) for client in range(client_count)
            for packet in make_probe("syn", f"{network}.{client // 250}.{client % 250 + 1}", VICTIM, 5432,
                                     T0 + attempt * S + client * MS, state, 40000 + attempt)]


def make_traceroute():
    return [packet for i in range(90)
            for packet in make_builder("10.1.1.7", 40000 + i, "192.0.2.200", 33434 + i, T0 + i * 50 * MS).udp(
                "C", 32, ttl=1 + i // 3).packets]


def make_tcp_traceroutes():
    """Returns traces to 30 hosts that do not answer."""
    return [packet for host in range(30) for i in range(15)
            for packet in make_builder("10.1.1.7", 40000 + i, f"198.18.0.{host + 1}", 443,
                                       T0 + (15 * host + i) * 50 * MS).tcp("C", SYN, ip_fields={"ttl": 1 + i}).packets]


def make_ice_checks():
    rng = random.Random(8)
    packets = []
    for i in range(120):
        builder = make_builder("10.1.1.7", 50000 + i % 4, "192.168.7.7", rng.randint(10000, 65000), T0 + i * 50 * MS)
        packets += builder.udp("C", 100).udp("C", 100).udp("C", 100).packets
    return packets
