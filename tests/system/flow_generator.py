"""Generates flows in bulk with numpy: copies of one connection, 1 ms apart, each from a distinct client endpoint."""
import numpy as np

from packets import MS, S, T0, US, Endpoint, encode_pcap, make_connection

TEMPLATE = make_connection(20, 40, client=Endpoint("10.0.0.0", 0), step=50 * US)
PCAP_HEADER = encode_pcap([])
RECORD_HEADER_SIZE, SOURCE_IP_OFFSET, SOURCE_PORT_OFFSET = 16, 26, 34
CLIENT_COUNT = 1000


def get_client_endpoint(index):
    return Endpoint(f"10.0.{index % CLIENT_COUNT >> 8}.{index % CLIENT_COUNT & 255}", 1024 + index // CLIENT_COUNT)


def make_pcap_records(first_index, count):
    """Returns the pcap records of `count` connections, starting at index `first_index`."""
    index = np.arange(first_index, first_index + count)
    rows = np.tile(np.frombuffer(encode_pcap(TEMPLATE)[len(PCAP_HEADER):], np.uint8), (count, 1))

    def write_field(offset, values, dtype):
        rows[:, offset:offset + np.dtype(dtype).itemsize] = values.astype(dtype).view(np.uint8).reshape(count, -1)

    offset = 0
    for packet in TEMPLATE:
        time = packet.time + index * MS
        write_field(offset, time // S, "<u4")
        write_field(offset + 4, time % S // US, "<u4")
        offset += RECORD_HEADER_SIZE
        to_client = packet.data[SOURCE_IP_OFFSET] != 10
        write_field(offset + SOURCE_IP_OFFSET + 4 * to_client + 2, index % CLIENT_COUNT, ">u2")
        write_field(offset + SOURCE_PORT_OFFSET + 2 * to_client, 1024 + index // CLIENT_COUNT, ">u2")
        offset += len(packet.data)
    return rows.tobytes()


def write_flows(path, count):
    with open(path, "wb") as file:
        file.write(PCAP_HEADER + make_pcap_records(0, count))
    return path


def get_start_time(index):
    """Returns the start time of connection `index`, in Unix seconds."""
    return (T0 + index * MS) / S
