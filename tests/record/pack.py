#!/usr/bin/python3
"""pack.py INPUT_DIRECTORY OUTPUT_DIRECTORY: reduces the output of `run training` to what training reads.

Writes labels.csv and one compressed capture for each session. Only the labelled flows are kept, each up to
MAX_PAYLOAD_PACKETS payload packets, and frames are cut at SNAP_LENGTH bytes.
"""
import collections
import csv
import ipaddress
import lzma
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

MAX_PAYLOAD_PACKETS = 6
SNAP_LENGTH = 160  # Covers the headers and the 64 payload bytes that the features inspect.
FILE_HEADER_SIZE = 24
RECORD_HEADER = struct.Struct("<IIII")
ETHERNET_HEADER_SIZE = 14

FlowKey = frozenset[tuple[bytes, int]]


def read_frames(capture: bytes) -> Iterator[tuple[int, int, bytes]]:
    """Yields the seconds, microseconds and bytes of each frame."""
    offset = FILE_HEADER_SIZE
    while offset + RECORD_HEADER.size <= len(capture):
        seconds, microseconds, length, _ = RECORD_HEADER.unpack_from(capture, offset)
        offset += RECORD_HEADER.size + length
        yield seconds, microseconds, capture[offset - length:offset]


def parse_frame(frame: bytes) -> tuple[FlowKey, bytes] | None:
    """Returns the endpoints and the payload of an IPv4 frame, or None for a later fragment."""
    packet = frame[ETHERNET_HEADER_SIZE:]
    total_length, fragment_offset, protocol = struct.unpack_from("!2xH2xHxB", packet)
    if fragment_offset & 0x1fff:
        return None
    segment = packet[(packet[0] & 15) * 4:total_length]
    ports = struct.unpack_from("!HH", segment)
    header_size = (segment[12] >> 4) * 4 if protocol == 6 else 8
    return frozenset(zip((packet[12:16], packet[16:20]), ports)), segment[header_size:]


def make_flow_key(row: dict[str, str]) -> FlowKey:
    return frozenset((ipaddress.ip_address(row[f"{side}_ip"]).packed, int(row[f"{side}_port"]))
                     for side in ("src", "dst"))


def remove_opaque_flows(capture: bytes, rows: list[dict[str, str]]) -> list[dict[str, str]]:
    """Removes the flows that are ciphertext from their first byte: tinc's datagrams and BitTorrent's encrypted
    handshake. A model that is trained on them gives their application to every unknown encrypted protocol."""
    first_payloads: dict[FlowKey, bytes] = {}
    for _, _, frame in read_frames(capture):
        if (parsed := parse_frame(frame)) and parsed[1]:
            first_payloads.setdefault(*parsed)
    return [row for row in rows if (row["application"], row["proto"]) not in (("TINC", "udp"), ("BitTorrent", "tcp"))
            or first_payloads[make_flow_key(row)].startswith(b"\x13BitTorrent")]


def reduce_capture(capture: bytes, rows: list[dict[str, str]]) -> bytes:
    remaining_counts = {make_flow_key(row): MAX_PAYLOAD_PACKETS for row in rows}
    output = bytearray(capture[:FILE_HEADER_SIZE])
    for seconds, microseconds, frame in read_frames(capture):
        if (parsed := parse_frame(frame)) and remaining_counts.get(parsed[0]):
            remaining_counts[parsed[0]] -= bool(parsed[1])
            output += RECORD_HEADER.pack(seconds, microseconds, min(len(frame), SNAP_LENGTH), len(frame))
            output += frame[:SNAP_LENGTH]
    return bytes(output)


def main(input_directory: Path, output_directory: Path) -> None:
    rows_by_capture = collections.defaultdict(list)
    with (input_directory / "labels.csv").open(newline="") as source:
        reader = csv.DictReader(source)
        for row in reader:
            rows_by_capture[row["capture"]].append(row)
    output_directory.mkdir(parents=True, exist_ok=True)
    with (output_directory / "labels.csv").open("w", newline="") as target:
        writer = csv.DictWriter(target, reader.fieldnames or [], lineterminator="\n")
        writer.writeheader()
        for name, rows in sorted(rows_by_capture.items()):
            capture = (input_directory / name).read_bytes()
            rows = remove_opaque_flows(capture, rows)
            (output_directory / f"{name}.xz").write_bytes(lzma.compress(reduce_capture(capture, rows)))
            writer.writerows(row | {"capture": f"{name}.xz"} for row in rows)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
