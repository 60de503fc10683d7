"""The template flows of the "phone" trace: TLS, QUIC and DNS, with handshakes like those of current browsers."""
import random
from pathlib import Path

from name_flows import make_lookup
from name_messages import build_client_hello, build_crypto_frame, build_key_share, build_quic_initial, build_tls_hello
from packets import ACK, CLIENT, PSH, ConnectionBuilder, Endpoint, merge_packets, write_pcap

FLOW_COUNT = 300
TCP_SEGMENT_SIZE = 1400
CRYPTO_FRAME_SIZE = 130


def make_tls_flow(rng: random.Random, name: str, client: Endpoint) -> list:
    """Half of the hellos have a post-quantum key share before the name, which is then in the second segment."""
    hello = build_tls_hello(name, before=build_key_share(rng.choice([400, 1700])))
    builder = ConnectionBuilder(client=client).open()
    for start in range(0, len(hello), TCP_SEGMENT_SIZE):
        builder.tcp("C", PSH | ACK, hello[start:start + TCP_SEGMENT_SIZE])
    builder.tcp("S", ACK, b"\x16\3\3\0\x7a\2" + rng.randbytes(TCP_SEGMENT_SIZE - 6))
    for _ in range(rng.randint(1, 4)):
        builder.tcp("C", PSH | ACK, b"\x17\3\3" + rng.randbytes(300))
        builder.tcp("S", ACK, rng.randbytes(TCP_SEGMENT_SIZE)).tcp("S", PSH | ACK, rng.randbytes(900)).tcp("C", ACK)
    return builder.close().packets


def make_quic_flow(rng: random.Random, name: str, client: Endpoint) -> list:
    """The hello is in shuffled CRYPTO frames in two Initial packets."""
    hello = build_client_hello(name, before=build_key_share(1700))
    frames = [build_crypto_frame(hello[start:start + CRYPTO_FRAME_SIZE], start)
              for start in range(0, len(hello), CRYPTO_FRAME_SIZE)]
    rng.shuffle(frames)
    builder = ConnectionBuilder(client=client)
    for number in range(2):
        builder.udp("C", build_quic_initial(b"".join(frames[number::2]), number=number))
    builder.udp("S", build_quic_initial(b"\1", sender=b"server")).udp("C", build_quic_initial(b"\1", number=2))
    for _ in range(rng.randint(2, 6)):
        builder.udp("S", b"\x40" + rng.randbytes(1249)).udp("S", b"\x40" + rng.randbytes(1249))
        builder.udp("C", b"\x40" + rng.randbytes(35))
    return builder.packets


def write_phone_flows(path: Path) -> Path:
    """Writes a capture whose flows are 50% TLS, 25% QUIC and 25% DNS."""
    rng = random.Random(1)
    flows = []
    for index in range(FLOW_COUNT):
        name, client = f"host{index}.example.org", Endpoint(f"10.0.{index >> 8}.{index & 255}", CLIENT.port + index)
        make_flow = (make_tls_flow, make_tls_flow, make_quic_flow, None)[index % 4]
        flows.append(make_flow(rng, name, client) if make_flow else make_lookup(name, client.ip, client=client))
    return write_pcap(path, merge_packets(*flows))
