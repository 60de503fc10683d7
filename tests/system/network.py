"""Private network namespaces with veth pairs, so that no test packet reaches a real network."""
import ctypes
import os
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

CLONE_NEWNET = 0x40000000
CURRENT_NAMESPACE = "/proc/thread-self/ns/net"
LIBC = ctypes.CDLL(None, use_errno=True)


def check_libc_result(result: int) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextmanager
def preserve_namespace():
    with open(CURRENT_NAMESPACE, "rb") as original:
        try:
            yield
        finally:
            check_libc_result(LIBC.setns(original.fileno(), CLONE_NEWNET))


class Namespace:
    """A context manager for an empty network namespace with lo up. The kernel frees it with its last reference."""

    def __init__(self):
        if os.geteuid() != 0:
            pytest.skip("network namespaces need root, or a run under `unshare --map-root-user --net`")
        with preserve_namespace():
            check_libc_result(LIBC.unshare(CLONE_NEWNET))
            self.fd = os.open(CURRENT_NAMESPACE, os.O_RDONLY)
            # With IPv6 enabled, each new interface sends neighbor discovery packets, which change the packet counts.
            ipv6 = Path("/proc/sys/net/ipv6/conf/default/disable_ipv6")
            if ipv6.exists():
                ipv6.write_text("1")
        self.ip("link set lo up")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self.fd)

    @contextmanager
    def enter(self):
        """Moves the calling thread into the namespace. Sockets and processes created in the block belong to it."""
        with preserve_namespace():
            check_libc_result(LIBC.setns(self.fd, CLONE_NEWNET))
            yield

    def ip(self, *commands):
        with self.enter():
            subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)

    def add_veth(self, name="tap0", peer="wire0", peer_namespace=None):
        """Creates a veth pair: `name` in this namespace, and `peer` in `peer_namespace` (default: this one)."""
        other = peer_namespace or self
        self.ip(f"link add {name} type veth peer name {peer} netns /proc/{os.getpid()}/fd/{other.fd}",
                f"link set {name} up")
        other.ip(f"link set {peer} up")

    def socket(self, *args):
        with self.enter():
            return socket.socket(*args)

    def send(self, frames, interface="wire0"):
        """Sends Ethernet frames, given as bytes or as packets of packets.py."""
        with self.socket(socket.AF_PACKET, socket.SOCK_RAW) as raw_socket:
            raw_socket.bind((interface, 0))
            for frame in frames:
                raw_socket.send(getattr(frame, "data", frame))


@contextmanager
def create_veth_namespace():
    """Yields a namespace with a veth pair. tap0 receives only the frames passed to Namespace.send()."""
    with Namespace() as namespace:
        namespace.add_veth()
        yield namespace
