"""Synthetic TLS flows whose message sizes identify their service."""
import random

from name_messages import build_tls_hello
from packets import ACK, PSH, S, T0, ConnectionBuilder, Endpoint, merge_packets, write_pcap

SERVICES = [f"site{index}.example" for index in range(8)]


def write_sessions(path, services, count, get_hello=build_tls_hello, version=0, mss=1460):
    """Writes `count` TLS flows for each service. The message sizes depend on the service and on `version`, and the
    client port is 10000 plus the flow's index."""
    rng = random.Random(path)
    captures = []
    for index in range(count * len(services)):
        service = services[index % len(services)]
        sizes = random.Random(f"{service} {version}")
        builder = ConnectionBuilder(Endpoint("10.1.0.1", 10000 + index), Endpoint("10.2.0.1", 443), T0 + 20 * index * S)
        builder.open().tcp("C", PSH | ACK, get_hello(f"www.{service}"))
        certificate_size = 1460 * sizes.randrange(2, 4) + sizes.randrange(200, 700) + rng.randrange(3)
        for side, size in [("S", certificate_size), ("C", 64),
                           ("C", sizes.randrange(200, 700) + rng.randrange(20)), ("S", sizes.randrange(50, 600)),
                           ("S", rng.randrange(100, 1000))]:
            message = b"\x16\x03\x03" + bytes(size - 3)
            for offset in range(0, size, mss):
                builder.tcp(side, PSH | ACK, message[offset:offset + mss])
        captures.append(builder.close().packets)
    return write_pcap(path, merge_packets(*captures))
