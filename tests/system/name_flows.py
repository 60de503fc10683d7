"""Builds flows from the messages of name_messages.py, and reads their names with `ntcd -r`."""
from metering import meter_capture
from name_messages import build_dns_response
from packets import ACK, CLIENT, PSH, SERVER, ConnectionBuilder, Endpoint

RESOLVER, RESOLVER6 = Endpoint("192.0.2.53", 53), Endpoint("2001:db8::53", 53)


def make_tcp_flow(*messages, **options):
    """Returns an open connection. A message is the client's bytes, or a (side, bytes) pair."""
    builder = ConnectionBuilder(**options).open()
    for message in messages:
        side, payload = message if isinstance(message, tuple) else ("C", message)
        builder.tcp(side, PSH | ACK, payload)
    return builder.packets


def make_udp_flow(*messages, **options):
    builder = ConnectionBuilder(**options)
    for message in messages:
        builder.udp(*(message if isinstance(message, tuple) else ("C", message)))
    return builder.packets


def make_segmented_flow(segments, side="C", **options):
    """Returns a connection in which `side` sends `segments`, which are (stream offset, bytes) pairs."""
    builder = ConnectionBuilder(**options).open()
    for offset, data in segments:
        builder.tcp(side, ACK, data, seq=builder.seq[side] + offset)
    return builder.packets


def make_dns_flow(response, client=CLIENT, **options):
    resolver = RESOLVER6 if ":" in client.ip else RESOLVER
    return make_udp_flow(("S", response), client=Endpoint(client.ip, 5300), server=resolver, **options)


def make_lookup(name, address=SERVER.ip, ttl=60, **options):
    return make_dns_flow(build_dns_response(name, (name, address), ttl=ttl), **options)


def read_names(capture, *settings):
    """Returns (server_name, server_name_source) for each row, except those of DNS flows."""
    return [(row["server_name"], row["server_name_source"]) for row in meter_capture(capture, *settings).rows
            if row["server_port"] != RESOLVER.port]
