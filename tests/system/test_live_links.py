"""Live capture keeps a connection in one flow across threads and interfaces, and counts each drop once."""
import socket

import pytest
from daemons import Daemon
from metering import get_side_values
from network import Namespace, create_veth_namespace
from packets import CLIENT, Endpoint, build_ethernet, make_connection
from programs import run_program, wait_until
from test_flow_layers import TAGS, encapsulate, is_from_server

pytestmark = pytest.mark.threads

UDP_SEGMENT = 103
ENCAPSULATIONS = [TAGS[name] for name in ("802.1q", "802.1ad", "802.1q twice", "mpls", "mpls three times",
                                          "mpls pseudowire", "pppoe in tags", "vn-tag", "fabricpath")]
ENCAPSULATIONS += [lambda packet, name=name: encapsulate(packet, name) for name in (
    "ip in ip", "gre with all fields", "erspan 1", "erspan 2", "erspan 3", "vxlan", "vxlan-gpe", "geneve", "gtp",
    "gtp with sequence", "gtp with extension", "gre in udp", "mpls in udp")]


@pytest.fixture(name="netns")
def fixture_netns():
    with create_veth_namespace() as namespace:
        yield namespace


def make_connections(count, wrap=build_ethernet, port=40000):
    return [packet for index in range(count)
            for packet in make_connection(client=Endpoint(f"203.0.113.{index + 1}", port), wrap=wrap)]


@pytest.mark.parametrize("interface", ["tap0", "wire0"], ids=["received", "sent"])
def test_encapsulation_of_one_direction_does_not_change_thread(netns, interface):
    packets = [packet for index, wrap in enumerate(ENCAPSULATIONS) for packet in make_connections(
        4, lambda p, wrap=wrap: build_ethernet(p) if is_from_server(p) else wrap(p), 40000 + index)]
    with Daemon("-i", interface, namespace=netns, settings={"capture.threads": 4}) as ntcd:
        netns.send(packets)
    assert [get_side_values(row, "packets") for row in ntcd.query()] == [(6, 4)] * 4 * len(ENCAPSULATIONS)


def send_through_tap(netns, packets):
    with netns.socket(socket.AF_PACKET, socket.SOCK_RAW) as sender:
        for packet in packets:
            sender.sendto(packet.data, ("wire1" if is_from_server(packet.data[14:]) else "wire0", 0))


@pytest.mark.parametrize("threads", [1, 3])
def test_joined_interfaces_are_one_link(netns, threads):
    netns.add_veth("tap1", "wire1")
    netns.add_veth("tap2", "wire2")
    settings = {"capture.threads": threads, "capture.filter": "not port 40001"}
    with Daemon("-i", "tap0+tap1", namespace=netns, settings=settings) as ntcd:
        send_through_tap(netns, make_connections(10) + make_connections(2, port=40001))
        netns.send(make_connection(client=CLIENT._replace(port=40002)), "wire2")
        assert ntcd.wait_for_packets(100)["packets"] == 100
    assert [(row["source"], get_side_values(row, "packets"), row["quality"] or "") for row in ntcd.query()] == [
        ("tap0+tap1", (6, 4), "")] * 10


def test_doctor_recognizes_unjoined_tap(netns):
    netns.add_veth("tap1", "wire1")
    with Daemon("-i", "tap0", "-i", "tap1", namespace=netns) as ntcd:
        send_through_tap(netns, make_connections(10))
        ntcd.wait_for_rows(20)
        output = ntcd.ctl("doctor", status=1).stdout
    assert "capture.interfaces = tap0+tap1" in output and "Mirror both directions" not in output


def test_doctor_names_undecoded_ethertype(netns):
    with Daemon("-i", "tap0", namespace=netns) as ntcd:
        netns.send([build_ethernet(bytes(50), 0x88B5)] * 30 + make_connection())
        ntcd.wait_for_packets(40)
        assert "0x88b5" in ntcd.ctl("doctor", status=1).stdout


@pytest.mark.parametrize("interface, threads", [("lo", 1), ("lo", 2), ("any", 1), ("any", 2)])
def test_packets_and_drops_add_up_on_loopback(interface, threads):
    def count_packets_and_drops():
        status = ntcd.get_status()
        return status["packets"] + status["dropped"]["kernel"]

    settings = {"capture.threads": threads, "capture.buffer_size": "512 KiB"}
    with Namespace() as local, Daemon("-i", interface, namespace=local, settings=settings) as ntcd:
        with ntcd.pause(), local.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
            sender.bind(("127.0.0.1", 9000))
            for _ in range(3000):
                sender.sendto(bytes(1000), ("127.0.0.1", 9000))
        wait_until(lambda: count_packets_and_drops() >= 3000)
        assert count_packets_and_drops() == 3000 and ntcd.get_status()["dropped"]["kernel"] > 0


@pytest.mark.parametrize("mtu, segment_size, quality", [(1500, 1200, "offloaded"), (9000, 0, "")])
def test_udp_segmentation_is_marked_by_interface_mtu(netns, mtu, segment_size, quality):
    netns.ip(f"link set tap0 mtu {mtu}", f"link set wire0 mtu {mtu}", "address add 10.9.0.1/24 dev tap0",
             "neighbour add 10.9.0.2 lladdr 02:00:00:00:00:02 dev tap0")
    with Daemon("-i", "tap0", namespace=netns) as ntcd, netns.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        sender.setsockopt(socket.IPPROTO_UDP, UDP_SEGMENT, segment_size)
        sender.sendto(bytes(3600), ("10.9.0.2", 9000))
        [row] = ntcd.wait_for_rows(1)
        assert row["quality"].replace("one-way", "").strip(" ,") == quality
        assert ("tx-udp-segmentation" in ntcd.ctl("doctor", status=1 if quality else 0).stdout) == bool(quality)


@pytest.mark.parametrize("expression, is_valid", [
    ("host sensor.invalid", False), ("src 10.0.0.1 or (not sensor.invalid)", False), ("dst host 1st.invalid", False),
    ("host localhost", True), ("host 10.0.0.1 or tcp[tcpflags] & tcp-syn != 0", True), ("src port domain or 80", True),
    ("host ::1 or ether src 02:00:00:00:00:0a or net 10.0.0.0/8", True)])
def test_filter_that_needs_dns_is_rejected(expression, is_valid):
    with Namespace() as isolated, isolated.enter():
        completed = run_program("ntcd", "-c", "/dev/null", "--check", "-o", f"capture.filter={expression}",
                                status=0 if is_valid else 2)
    assert is_valid or "sends no DNS queries" in completed.stderr


def test_filter_is_checked_for_link_type_of_interface():
    completed = run_program("ntcd", "-c", "/dev/null", "--check", "-i", "any", "-o", "capture.filter=ether broadcast",
                            status=1)
    assert "capture.filter" in completed.stderr
