"""A strict IPFIX decoder, written from RFC 7011, and collectors on loopback."""
import ipaddress
import socket
import struct
import threading
import time
from collections import namedtuple
from contextlib import suppress

REVERSE = 29305
ELEMENT_NAMES = {
    1: "bytes", 2: "packets", (REVERSE, 1): "reverse_bytes", (REVERSE, 2): "reverse_packets", 4: "proto",
    7: "source_port", 11: "destination_port", 8: "source", 12: "destination", 27: "source", 28: "destination",
    32: "icmp_v4", 139: "icmp_v6", 58: "vlan", 94: "description", 95: "application_id", 96: "application",
    136: "end_reason", 148: "id", 152: "start_ms", 153: "end_ms", 239: "biflow_direction", 372: "label",
    374: "service", 460: "server_name"}
ADDRESS_ELEMENTS, STRING_ELEMENTS = {8, 12, 27, 28}, {94, 96, 372, 374, 460}
VARIABLE_LENGTH = 65535

Message = namedtuple("Message", "time data")


class Reader:
    def __init__(self, data):
        self.data, self.offset = data, 0

    def has_data(self):
        return self.offset < len(self.data)

    def read(self, size):
        self.offset += size
        assert self.offset <= len(self.data), "a field crosses the end of its set"
        return self.data[self.offset - size:self.offset]

    def read_integer(self, size):
        return int.from_bytes(self.read(size), "big")


class Session:
    """Decodes the messages of one transport session. It asserts their sequence numbers, and that each template and
    options record precedes its first use."""

    def __init__(self, messages):
        self.templates, self.options_template_ids, self.applications = {}, set(), {}
        self.records, self.domains, self.template_times = [], set(), []
        self.record_count = 0
        for message in messages:
            self.decode_message(message)

    def decode_message(self, message):
        reader = Reader(message.data)
        version, length, _, sequence_number, domain = struct.unpack("!HHIII", reader.read(16))
        assert (version, length, sequence_number) == (10, len(message.data), self.record_count)
        self.domains.add(domain)
        while reader.has_data():
            set_id = reader.read_integer(2)
            content = Reader(reader.read(reader.read_integer(2) - 4))
            assert content.has_data(), "an empty set"
            if set_id == 2:
                self.template_times.append(message.time)
            while content.has_data():
                (self.decode_template if set_id < 256 else self.decode_record)(set_id, content)

    def decode_template(self, set_id, reader):
        template_id, field_count = reader.read_integer(2), reader.read_integer(2)
        if set_id == 3:
            assert reader.read_integer(2) == 1
            self.options_template_ids.add(template_id)
        fields = []
        for _ in range(field_count):
            element, length = reader.read_integer(2), reader.read_integer(2)
            fields.append(((reader.read_integer(4), element & 0x7FFF) if element & 0x8000 else element, length))
        assert self.templates.setdefault(template_id, fields) == fields

    def decode_record(self, template_id, reader):
        record = {}
        for element, length in self.templates[template_id]:
            if length == VARIABLE_LENGTH and (length := reader.read_integer(1)) == 255:
                length = reader.read_integer(2)
            value = reader.read(length)
            record[ELEMENT_NAMES[element]] = (
                str(ipaddress.ip_address(value)) if element in ADDRESS_ELEMENTS
                else value.rstrip(b"\0").decode() or None if element in STRING_ELEMENTS
                else int.from_bytes(value, "big"))
        self.record_count += 1
        if template_id in self.options_template_ids:
            names = record["application"], record["description"]
            assert self.applications.setdefault(record["application_id"], names) == names
        else:
            self.records.append({**record, "names": self.applications[record["application_id"]]})


class Collector:
    """Receives messages on loopback in a thread, until the `with` block ends. `sessions` has a list of Message for each
    transport session. Over TCP it reads nothing while `is_reading` is clear."""

    def __init__(self, transport="udp", port=0, namespace=None, host="127.0.0.1"):
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.socket = (namespace or socket).socket(
            family, socket.SOCK_DGRAM if transport == "udp" else socket.SOCK_STREAM)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, transport == "tcp")
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 22 if transport == "udp" else 1 << 16)
        self.socket.bind((host, port))
        self.socket.settimeout(0.05)
        if transport == "tcp":
            self.socket.listen()
        self.port = self.socket.getsockname()[1]
        self.url = f"{transport}://{f'[{host}]' if ':' in host else host}:{self.port}"
        self.sessions = {}
        self.is_reading, self.is_stopping = threading.Event(), threading.Event()
        self.is_reading.set()
        self.thread = threading.Thread(target=self.receive_datagrams if transport == "udp" else self.accept_connections)

    def __enter__(self):
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.is_stopping.set()
        self.is_reading.set()
        self.thread.join()
        self.socket.close()

    def wait_for_input(self, receive):
        """Returns the result of receive(), or None if the collector is stopping and has no more input."""
        while True:
            was_stopping = self.is_stopping.is_set()
            with suppress(TimeoutError):
                return receive()
            if was_stopping:
                return None

    def receive_datagrams(self):
        while datagram := self.wait_for_input(lambda: self.socket.recvfrom(65535)):
            self.sessions.setdefault(datagram[1], []).append(Message(time.monotonic(), datagram[0]))

    def accept_connections(self):
        while accepted := self.wait_for_input(self.socket.accept):
            with accepted[0] as connection:
                connection.settimeout(0.05)
                self.receive_stream(connection, self.sessions.setdefault(accepted[1], []))

    def receive_stream(self, connection, messages):
        stream = b""
        while self.is_reading.wait() and (data := self.wait_for_input(lambda: connection.recv(65536))):
            stream += data
            while len(stream) >= 4 and len(stream) >= (length := int.from_bytes(stream[2:4], "big")):
                messages.append(Message(time.monotonic(), stream[:length]))
                stream = stream[length:]

    def get_messages(self):
        return [message for messages in list(self.sessions.values()) for message in messages]

    def decode_sessions(self):
        return [Session(list(messages)) for messages in list(self.sessions.values())]

    def decode_records(self):
        return [record for session in self.decode_sessions() for record in session.records]


def find_unused_port(transport):
    with Collector(transport) as collector:
        return collector.port
