"""Builds the messages that carry server names: TLS, QUIC, HTTP, DNS and the PROXY protocol."""
import hmac
import ipaddress
import struct
from collections import namedtuple

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

QuicVersion = namedtuple("QuicVersion", "number salt label initial_type")
QUIC_V1 = QuicVersion(1, "38762cf7f55934b34d179ae6a4c80cadccbb7f0a", b"quic", 0)
QUIC_V2 = QuicVersion(0x6B3343CF, "0dede3def700a6db819381be6e269dcbf9bd2ed9", b"quicv2", 1)
QUIC_DRAFT_29 = QuicVersion(0xFF00001D, "afbfec289993d24c9e9786f19c6111e04390a899", b"quic", 0)
CONNECTION_ID = bytes.fromhex("8394c8f03e515708")
DNS_A, DNS_CNAME, DNS_TXT, DNS_AAAA = 1, 5, 16, 28


def prefix_length(data, size):
    return len(data).to_bytes(size, "big") + data


def build_extension(extension_type, data):
    return struct.pack("!H", extension_type) + prefix_length(data, 2)


def build_client_hello(name, before=b"", after=b""):
    """Returns the handshake message. `name` is text, bytes or None; `before` and `after` are other extensions."""
    encoded_name = name.encode() if isinstance(name, str) else name
    server_name = b"" if name is None else build_extension(0, prefix_length(b"\0" + prefix_length(encoded_name, 2), 2))
    return b"\1" + prefix_length(b"\3\3" + bytes(range(32)) + prefix_length(bytes(32), 1)
                                 + prefix_length(b"\x13\x01\x13\x02", 2) + b"\1\0"
                                 + prefix_length(before + server_name + after, 2), 3)


def build_key_share(size):
    return build_extension(51, b"\xa5" * size)


def build_records(message, record_size=16384):
    return b"".join(b"\x16\3\1" + prefix_length(message[start:start + record_size], 2)
                    for start in range(0, len(message), record_size))


def build_tls_hello(name, **extensions):
    return build_records(build_client_hello(name, **extensions))


def build_http_request(host, headers=""):
    return f"GET / HTTP/1.1\r\n{headers}Host: {host}\r\nAccept: */*\r\n\r\n".encode()


def build_proxy_header(version, tlv_size=0):
    if version == 1:
        return b"PROXY TCP4 198.51.100.7 192.0.2.1 51234 443\r\n"
    addresses = bytes([198, 51, 100, 7, 192, 0, 2, 1]) + struct.pack("!HH", 51234, 443)
    no_op = b"\4" + prefix_length(bytes(tlv_size), 2) if tlv_size else b""
    return b"\r\n\r\n\0\r\nQUIT\n\x21\x11" + prefix_length(addresses + no_op, 2)


def encode_varint(value):
    size_bits = next(bits for bits in range(4) if value < 1 << (8 << bits) - 2)
    return (value | size_bits << (8 << size_bits) - 2).to_bytes(1 << size_bits, "big")


def build_crypto_frame(data, offset=0):
    return b"\6" + encode_varint(offset) + encode_varint(len(data)) + data


def expand_label(secret, label, length):
    info = struct.pack("!H", length) + prefix_length(b"tls13 " + label, 1) + b"\0"
    return hmac.digest(secret, info + b"\1", "sha256")[:length]


def build_long_header(version, type_offset, connection_id, number_length=1):
    """Returns the fields up to the source connection id. `type_offset` is the packet type of version 1."""
    first_byte = 0xC0 | (version.initial_type + type_offset) % 4 << 4 | number_length - 1
    return struct.pack("!BI", first_byte, version.number) + prefix_length(connection_id, 1) + b"\0"


def build_quic_initial(frames, version=QUIC_V1, connection_id=CONNECTION_ID, key_id=None, number=0, number_length=4,
                       token=b"", payload_size=1162, sender=b"client"):
    """Returns a protected Initial packet. Its keys come from `key_id`, or else from `connection_id`."""
    initial_secret = hmac.digest(bytes.fromhex(version.salt), key_id or connection_id, "sha256")
    secret = expand_label(initial_secret, sender + b" in", 32)
    key, iv, header_key = (expand_label(secret, version.label + suffix, size)
                           for suffix, size in ((b" key", 16), (b" iv", 12), (b" hp", 16)))
    payload = frames.ljust(payload_size, b"\0")
    header = (build_long_header(version, 0, connection_id, number_length) + encode_varint(len(token)) + token
              + encode_varint(number_length + len(payload) + 16) + number.to_bytes(number_length, "big"))
    nonce = (int.from_bytes(iv, "big") ^ number).to_bytes(12, "big")
    packet = bytearray(header + AESGCM(key).encrypt(nonce, payload, header))
    number_offset = len(header) - number_length
    mask = Cipher(algorithms.AES(header_key), modes.ECB()).encryptor().update(packet[number_offset + 4:][:16])
    packet[0] ^= mask[0] & 0x0F
    for index in range(number_length):
        packet[number_offset + index] ^= mask[1 + index]
    return bytes(packet)


def build_quic_hello(name, **options):
    return build_quic_initial(build_crypto_frame(build_client_hello(name)), **options)


def build_quic_0rtt(version=QUIC_V1):
    return build_long_header(version, 1, CONNECTION_ID) + encode_varint(100) + b"\x5a" * 100


def build_dns_response(question, *records, flags=0x8180, ttl=60):
    """Returns a response with compressed names. A record is (owner, value): an address, an alias, or TXT bytes."""
    message = bytearray(struct.pack("!6H", 7, flags, 1, len(records), 0, 0))
    offsets = {}

    def encode_name(name, offset):
        if not name:
            return b"\0"
        if name in offsets:
            return struct.pack("!H", 0xC000 | offsets[name])
        offsets[name] = offset
        label, _, parent = name.partition(".")
        return prefix_length(label.encode(), 1) + encode_name(parent, offset + 1 + len(label))

    def encode_value(value, offset):
        if isinstance(value, bytes):
            return DNS_TXT, value
        try:
            address = ipaddress.ip_address(value)
        except ValueError:
            return DNS_CNAME, encode_name(value, offset)
        return DNS_A if address.version == 4 else DNS_AAAA, address.packed

    message += encode_name(question, len(message)) + struct.pack("!HH", DNS_A, 1)
    for owner, value in records:
        message += encode_name(owner, len(message))
        record_type, data = encode_value(value, len(message) + 10)
        message += struct.pack("!HHI", record_type, 1, ttl) + prefix_length(data, 2)
    return bytes(message)
