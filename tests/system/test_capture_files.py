"""Capture file formats that `ntcd -r` reads, and its errors for invalid input."""
import bz2
import gzip
import lzma
import os
import struct
import subprocess
from pathlib import Path

import pytest
from metering import assert_reference_flow, get_side_values, meter_capture, meter_one_flow, read_captures, write_capture
from packets import (CLIENT, ETHERNET, MS, RAW, S, T0, ConnectionBuilder, Packet, build_ethernet, encode_pcap,
                     encode_pcapng, encode_pcapng_block, make_connection)
from programs import query_database, run_program

OTHER_CLIENT = CLIENT._replace(port=40001)
FORMATS = {"pcap": encode_pcap, "pcapng": lambda packets: encode_pcapng((ETHERNET, packets))}
both_formats = pytest.mark.parametrize("encode", FORMATS.values(), ids=FORMATS)


def compress_zstd(data):
    return subprocess.run(["zstd", "-c"], input=data, capture_output=True, check=True).stdout


def get_read_error(*paths):
    completed = run_program("ntcd", "-r", *paths, status=1)
    assert completed.stdout == ""
    return completed.stderr


def test_summary_totals_match_classes():
    result = meter_capture(make_connection() + ConnectionBuilder(start=T0 + S).udp("C", 12).packets)
    table = {line.split()[0]: line.split()[1:4] for line in result.stdout.split("\n\n")[0].splitlines()[1:]}
    assert table.pop("total") == ["2", "11", "840"]
    assert set(table) == {row["label"] for row in result.rows}


def test_second_run_appends_to_default_database():
    for request_size in (100, 200):
        run_program("ntcd", "-r", write_capture(make_connection(request_size)))
    assert [row["id"] for row in query_database("flows.db")] == [1, 2]


@pytest.mark.parametrize("order, resolution", [("<", None), (">", None), ("<", 9), (">", 3), ("<", 128 + 30)])
def test_pcapng_byte_order_and_resolution(order, resolution):
    row = meter_one_flow(encode_pcapng((ETHERNET, make_connection()), order=order, resolution=resolution))
    assert_reference_flow(row)
    assert row["first_seen"] == T0 / S


def test_pcapng_with_mixed_link_types():
    rows = meter_capture(encode_pcapng((ETHERNET, make_connection()),
                                       (RAW, make_connection(client=OTHER_CLIENT, start=T0 + MS, wrap=bytes)))).rows
    assert len(rows) == 2
    assert_reference_flow(rows[0])
    assert_reference_flow(rows[1], OTHER_CLIENT)


def test_pcapng_sections_have_their_own_interfaces_and_byte_order():
    comment = encode_pcapng_block(0xBAD, b"not a packet")
    assert_reference_flow(meter_one_flow(encode_pcapng((ETHERNET, make_connection()[:5])) + comment
                                         + encode_pcapng((RAW, make_connection(wrap=bytes)[5:]), order=">")))


def test_pcapng_simple_and_obsolete_packet_blocks():
    first, second = (packet.data for packet in ConnectionBuilder().udp("C", 5).udp("S", 7).packets)
    obsolete_block = encode_pcapng_block(2, struct.pack("<HHIIII", 0, 9, 0, 3000000, len(first), len(first)) + first)
    row = meter_one_flow(encode_pcapng((ETHERNET, [])) + obsolete_block
                         + encode_pcapng_block(3, struct.pack("<I", len(second)) + second))
    assert (get_side_values(row, "payload"), row["first_seen"], row["last_seen"]) == ((5, 7), 3, 3)


def test_unsupported_interface_link_type_is_reported():
    result = meter_capture(encode_pcapng((147, make_connection()[:3]), (ETHERNET, make_connection())), status=1)
    assert_reference_flow(result.rows[0])
    assert result.skipped == {"unknown_link": 3} and "link type 147" in result.stderr


@both_formats
@pytest.mark.parametrize("compress", [gzip.compress, compress_zstd, lzma.compress, bz2.compress])
def test_format_is_detected_from_content(compress, encode):
    [row] = read_captures(write_capture(compress(encode(make_connection())), "a")).rows
    assert_reference_flow(row)


def test_file_extension_is_ignored():
    assert_reference_flow(read_captures(write_capture(make_connection(), "a.pcap.gz")).rows[0])


@both_formats
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_capture_from_standard_input(compress, encode):
    with subprocess.Popen(["cat", write_capture(compress(encode(make_connection())))], stdout=subprocess.PIPE) as cat:
        [row] = read_captures("-", stdin=cat.stdout).rows
    assert_reference_flow(row)
    assert row["source"] == "stdin"


def test_flow_spans_files():
    [row] = read_captures(write_capture(make_connection()[:5], "a"), write_capture([], "b"),
                          write_capture(encode_pcapng((RAW, make_connection(wrap=bytes)[5:])), "c")).rows
    assert_reference_flow(row)
    assert row["source"] == os.path.realpath("a")


def test_backward_time_jump_between_files_ends_open_flows():
    rows = read_captures(write_capture(make_connection()[:5], "a"),
                         write_capture(make_connection(start=T0 - 3600 * S)[5:], "b")).rows
    assert [(Path(row["source"]).name, row["end_reason"]) for row in rows] == [("b", "fin"), ("a", "clock")]


@both_formats
@pytest.mark.parametrize("record_offset", [6, 40])
def test_truncated_capture_keeps_its_flows(record_offset, encode):
    result = meter_capture(encode(make_connection())[:len(encode(make_connection()[:6])) + record_offset], status=1)
    assert [(get_side_values(row, "packets"), get_side_values(row, "payload"))
            for row in result.rows] == [((3, 3), (100, 300))]
    assert "in.pcap: the capture is truncated" in result.stderr and "6 packets" in result.stderr


@both_formats
def test_corrupt_capture_keeps_its_flows(encode):
    result = meter_capture(encode(make_connection()[:6]) + b"\xfe" * 100, status=1)
    assert get_side_values(result.rows[0], "packets") == (3, 3) and "in.pcap: the capture is corrupt" in result.stderr


def test_truncated_gzip_stream_keeps_its_flows():
    result = meter_capture(gzip.compress(encode_pcap(make_connection()))[:-6], status=1)
    assert_reference_flow(result.rows[0])
    assert "in.pcap: the gzip data is truncated" in result.stderr


@both_formats
def test_capture_without_packets(encode):
    assert meter_capture(encode([]))[:2] == ([], {})


@pytest.mark.parametrize("content, cause", [
    (b"", "not a capture file (it is empty)"),
    (b"time,source,destination\n" * 3, "not a capture file"),
    (b"\n\nsome text after empty lines", "not a capture file"),
    (encode_pcap([])[:10], "not a capture file"),
    (encode_pcap(make_connection(), link=147), "link type 147"),
    (encode_pcap(make_connection(), link=10), "link type 10 (FDDI)"),
], ids=range(6))
def test_unreadable_capture_error_names_the_cause(content, cause):
    assert f"in.pcap: {cause}" in get_read_error(write_capture(content))


def test_invalid_path_fails_before_database_is_created():
    assert "gone.pcap: cannot open: No such file" in get_read_error(write_capture(make_connection()), "gone.pcap")
    assert "is a directory" in get_read_error(".")
    assert not Path("flows.db").exists()


def test_invalid_file_does_not_stop_other_files():
    result = read_captures(write_capture(b"junk", "a"), write_capture(make_connection(), "b"), write_capture(b"", "c"),
                           status=1)
    assert_reference_flow(result.rows[0])
    assert "a: not a capture" in result.stderr and "c: not a capture" in result.stderr


def test_undecoded_ethertype_is_named():
    result = read_captures(write_capture([Packet(T0, build_ethernet(bytes(50), 0x88B5))] * 30 + make_connection()))
    assert "30 of 40 packets" in result.stderr and "0x88b5" in result.stderr
    assert "0x88b5" in run_program("ntcctl", "doctor", "--db", "flows0.db", status=1).stdout
