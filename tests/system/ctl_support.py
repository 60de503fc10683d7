"""Traffic generators and command wrappers for the ntcctl tests."""
import json
import random

from packets import MS, S, T0, ConnectionBuilder, Endpoint, merge_packets, write_pcap
from programs import SOURCE, run_program

SAMPLE = SOURCE / "etc/sample.pcap"
BACKUP_SERVER = Endpoint("10.0.7.5", 9102)


def make_client_endpoint(index):
    return Endpoint(f"10.0.1.{1 + index % 12}", 50000 + index)


def make_http_flows(count, first_index=0, start=T0, interval=S, size=None):
    """Returns the packets of `count` HTTP connections that start `interval` nanoseconds apart."""
    rng = random.Random(first_index)
    connections = []
    for index in range(count):
        client, server = make_client_endpoint(first_index + index), Endpoint(f"192.0.2.{1 + index % 5}", 80)
        request = b"GET /%d HTTP/1.1\r\nHost: example.org\r\nAccept: */*\r\n\r\n" % rng.randrange(10**6)
        response = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n" + b"a" * (size or rng.randrange(200, 1200))
        builder = ConnectionBuilder(client, server, start + index * interval, MS)
        connections.append(builder.open().exchange(request, response).close().packets)
    return merge_packets(*connections)


def make_named_flow(name, index=0, server=Endpoint("192.0.2.80", 80)):
    """Returns the packets of an HTTP connection whose Host is `name`. It starts `index` seconds after T0."""
    request = f"GET / HTTP/1.1\r\nHost: {name}\r\nAccept: */*\r\n\r\n".encode()
    response = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n" + b"a" * 300
    builder = ConnectionBuilder(make_client_endpoint(index), server, T0 + index * S, MS)
    return builder.open().exchange(request, response).close().packets


def make_backup_flows(count, first_index=0, start=T0, interval=S):
    """Returns the packets of `count` connections of a synthetic protocol that is in no model's training set."""
    rng = random.Random(first_index)
    return merge_packets(*(
        ConnectionBuilder(make_client_endpoint(first_index + index), BACKUP_SERVER, start + index * interval, MS).open()
        .exchange(b"\xb4\xc7\x9e\x01" + rng.randbytes(29), b"\xd3\x8f\xaa\x02" + rng.randbytes(7))
        .exchange(b"\xb4\xc7\x9e\x03" + rng.randbytes(rng.randrange(900, 1300)), b"\xd3\x8f\xaa\x04")
        .close().packets for index in range(count)))


def make_syn_scan(count, server, first_index=0, start=T0):
    """Returns `count` unanswered SYNs to `server`. They have no payload, so their class is UNKNOWN."""
    builders = [ConnectionBuilder(make_client_endpoint(first_index + index), server, start + index * MS)
                for index in range(count)]
    return [builder.tcp("C", 2).packets[0] for builder in builders]


def get_frames(packets):
    return [packet.data for packet in packets]


def create_database(packets, *options, name="traffic.pcap", db="flows.db"):
    run_program("ntcd", "-r", write_pcap(name, packets), "--db", db, *options)


def run_ntcctl(*args, db="flows.db", **options):
    return run_program("ntcctl", "--db", db, *args, **options)


def parse_json_lines(completed):
    return [json.loads(line) for line in completed.stdout.splitlines()]
