"""Peers for the protocols that Debian has only as libraries.

peers.py PROTOCOL ADDRESS PORT serves; with a server's ADDRESS and PORT after those, it is a client.
"""
import os
import random
import sys
import tempfile
import time
from typing import Optional

Endpoint = tuple[str, int]


def run_torrent(local: Endpoint, server: Optional[Endpoint]) -> None:
    import libtorrent
    utp = not server or random.random() < 0.5
    session = libtorrent.session({
        "listen_interfaces": f"{local[0]}:{local[1]}", "dht_bootstrap_nodes": "", "enable_lsd": False,
        "enable_upnp": False, "enable_natpmp": False, "enable_outgoing_utp": utp, "enable_outgoing_tcp": not utp,
        "out_enc_policy": random.choice([1, 2, 2, 2]), "allow_multiple_connections_per_ip": True})
    handle = session.add_torrent({"ti": libtorrent.torrent_info("data.torrent"),
                                  "save_path": tempfile.mkdtemp() if server else "seed"})
    time.sleep(1.5 if server else 600)
    if server:
        session.add_dht_node(server)
        handle.connect_peer(server)
        time.sleep(2)


def run_zeromq(local: Endpoint, server: Optional[Endpoint]) -> None:
    import zmq
    socket = zmq.Context().socket(random.choice([zmq.REQ, zmq.DEALER]) if server else zmq.ROUTER)
    if server:
        socket.connect(f"tcp://{server[0]}:{server[1]}")
        for _ in range(random.randint(1, 5)):
            socket.send(os.urandom(random.randint(2, 200)).hex().encode())
            socket.recv()
        return
    socket.bind(f"tcp://{local[0]}:{local[1]}")
    while True:
        socket.send_multipart([*socket.recv_multipart()[:-1], b"ok"])


def run_modbus(local: Endpoint, _: Optional[Endpoint]) -> None:
    from pymodbus.datastore import ModbusServerContext, ModbusSlaveContext
    from pymodbus.server import StartTcpServer
    StartTcpServer(context=ModbusServerContext(slaves=ModbusSlaveContext(), single=True), address=local)


def run_enet(local: Endpoint, server: Optional[Endpoint]) -> None:
    """Exchanges small state updates at a game's tick rate."""
    import enet as library
    host = library.Host(library.Address(local[0].encode(), local[1]), 32, 0, 0, 0)
    if server:
        host.connect(library.Address(server[0].encode(), server[1]), random.randint(1, 3))
    tick_ms = random.choice([16, 33, 50])
    deadline = time.monotonic() + (1 if server else 600)
    while time.monotonic() < deadline:
        if host.service(tick_ms).type == library.EVENT_TYPE_NONE:
            host.broadcast(0, library.Packet(os.urandom(random.randint(8, 90)), random.getrandbits(1)))


if __name__ == "__main__":
    endpoints = [(address, int(port)) for address, port in zip(sys.argv[2::2], sys.argv[3::2])]
    peer = {function.__name__.removeprefix("run_"): function
            for function in (run_torrent, run_zeromq, run_modbus, run_enet)}[sys.argv[1]]
    peer(endpoints[0], endpoints[1] if len(endpoints) > 1 else None)
