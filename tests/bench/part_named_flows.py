"""Retraining on a million named flows, during live capture."""
import os
import subprocess
from pathlib import Path
from typing import Any

from daemons import Daemon
from harness import Bench, query_first_row, require
from name_messages import build_tls_hello
from network import create_veth_namespace
from packets import S, T0, encode_pcap
from part_retrain import LIVE_RATE, count_lost, generate_traffic

FLOW_COUNT, SERVICE_COUNT, BATCH_FLOWS, FLOWS_PER_SECOND = 1_000_000, 1000, 20_000, 20
IS_FROM_SERVER = [False, True, False, False, True, True, False, True]  # For each packet; the first is the hello.
# A pcap record header, and the Ethernet, IPv4 and TCP headers.
HEADER_FIELDS = [("seconds", "<u4"), ("microseconds", "<u4"), ("captured_length", "<u4"), ("length", "<u4"),
                 ("mac_addresses", "V12"), ("ether_type", ">u2"),
                 ("version", ">u2"), ("ip_length", ">u2"), ("ip_id", ">u2"), ("fragment", ">u2"), ("ttl", "u1"),
                 ("protocol", "u1"), ("ip_checksum", ">u2"), ("source_ip", ">u4"), ("destination_ip", ">u4"),
                 ("source_port", ">u2"), ("destination_port", ">u2"), ("sequence", ">u4"), ("acknowledgement", ">u4"),
                 ("flags", ">u2"), ("window", ">u2"), ("tcp_checksum", ">u4")]
FRAME_HEADER_SIZE, IP_AND_TCP_HEADER_SIZE = 54, 40


def encode_flows(indexes: Any, services: Any, hellos: Any, sizes: Any) -> bytes:
    """Returns the pcap records of one TLS flow for each of `indexes`. Only the payload of the hello is captured."""
    import numpy
    headers = numpy.zeros(sizes.shape, HEADER_FIELDS)
    is_from_server = numpy.array(IS_FROM_SERVER)
    for name, value in {"ether_type": 0x800, "version": 0x4500, "ttl": 64, "protocol": 6, "flags": 0x5018,
                        "window": 65535, "captured_length": FRAME_HEADER_SIZE, "length": FRAME_HEADER_SIZE + sizes,
                        "ip_length": IP_AND_TCP_HEADER_SIZE + sizes,
                        "seconds": T0 // S + indexes[:, None] // FLOWS_PER_SECOND,
                        "microseconds": indexes[:, None] % FLOWS_PER_SECOND * 10_000 + 1000 * numpy.arange(
                            len(is_from_server))}.items():
        headers[name] = value
    headers["captured_length"][:, 0] += hellos.shape[1]
    client_bytes, server_bytes = (numpy.cumsum(sent, axis=1) - sent
                                  for sent in (sizes * ~is_from_server, sizes * is_from_server))
    for own_field, peer_field, client_value, server_value in [
            ("source_ip", "destination_ip", 0x0A000001 + indexes[:, None] % 251, 0xC6120000 + services[:, None]),
            ("source_port", "destination_port", 32768 + indexes[:, None] % 28001, 443),
            ("sequence", "acknowledgement", client_bytes, server_bytes)]:
        headers[own_field] = numpy.where(is_from_server, server_value, client_value)
        headers[peer_field] = numpy.where(is_from_server, client_value, server_value)
    records = headers.view(numpy.uint8)
    return numpy.hstack([records[:, :headers.itemsize], hellos[services], records[:, headers.itemsize:]]).tobytes()


def store_named_flows(bench: Bench, state: Path, flow_count: int) -> None:
    """Services have Zipf-distributed flow counts. A size is its service's with 3% noise or, one time in 10, random."""
    import numpy
    rng = numpy.random.default_rng(1)
    hellos = numpy.array([list(build_tls_hello(f"www.site{index:04}.example")) for index in range(SERVICE_COUNT)],
                         numpy.uint8)
    typical_sizes = rng.integers(40, 1100, (SERVICE_COUNT, len(IS_FROM_SERVER)))
    popularity = 1 / numpy.arange(1, SERVICE_COUNT + 1)
    with subprocess.Popen([bench.get_program("ntcd"), "-r", "-", "--state-dir", state], stdin=subprocess.PIPE,
                          stdout=subprocess.DEVNULL) as ntcd:
        assert ntcd.stdin
        ntcd.stdin.write(encode_pcap([]))
        for first in range(0, flow_count, BATCH_FLOWS):
            indexes = numpy.arange(first, min(first + BATCH_FLOWS, flow_count))
            services = rng.choice(SERVICE_COUNT, len(indexes), p=popularity / popularity.sum())
            sizes = typical_sizes[services]
            sizes = numpy.where(rng.random(sizes.shape) < 0.1, rng.integers(40, 1100, sizes.shape),
                                sizes * rng.normal(1, 0.03, sizes.shape)).astype(int)
            sizes[:, 0] = hellos.shape[1]
            ntcd.stdin.write(encode_flows(indexes, services, hellos, sizes))
    require(query_first_row(state / "flows.db", "SELECT count(server_name) FROM flows") == (flow_count,),
            f"ntcd did not store {flow_count} named flows")


def run(bench: Bench) -> None:
    if os.geteuid() != 0:
        print("  skipped: network namespaces need root")
        return
    state, flow_count = bench.work_directory / "named", int(FLOW_COUNT * bench.scale)
    store_named_flows(bench, state, flow_count)
    trace = bench.get_trace(multiplier=0.2)
    with create_veth_namespace() as netns, Daemon("-i", "tap0", namespace=netns, state=state) as ntcd:
        netns.ip("link set tap0 mtu 65535", "link set wire0 mtu 65535")
        with generate_traffic(netns, trace.path):
            trained = bench.run_once([bench.get_program("ntcctl"), "--socket", ntcd.socket, "train", "--wait"])
        status, services = ntcd.get_status(), ntcd.ctl_json("model", "show", "candidate")["report"]["services"]
    require(status["packets"] > 0, "no live traffic arrived")
    require(services["flows"] >= 0.99 * min(flow_count, FLOW_COUNT), f"only {services['flows']} flows were read")
    bench.print_metric(f"Retrain on {services['flows']:,} named flows", trained.seconds,
                       note=f"while capturing {LIVE_RATE:,} packets a second", maximum=120)
    bench.print_metric("Recall on the newest flows", services["test"]["recall"], "",
                       f"precision {services['test']['precision']:.3f}; {services['services']} services")
    bench.print_metric("Packets and rows lost meanwhile", count_lost(status), "",
                       f"of {status['packets']:,} packets", maximum=0)
