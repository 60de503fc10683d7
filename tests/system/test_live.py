"""Live capture, on interfaces in namespaces that each test makes."""
import os
import signal
import socket
import struct
import subprocess
import time

import pytest

from daemons import Daemon
from network import Namespace, create_veth_namespace
from packets import (CLIENT, CLIENT6, SERVER, SERVER6, UDP, ConnectionBuilder, Endpoint, build_ethernet, build_ip,
                     build_udp, make_connection)
from programs import BIN, query_database, run_program, wait_until

pytestmark = pytest.mark.threads

REQUEST = b"GET /index.html HTTP/1.1\r\nHost: intranet.example\r\nUser-Agent: curl/7.88.1\r\nAccept: */*\r\n\r\n"
RESPONSE = b"HTTP/1.1 200 OK\r\nServer: nginx\r\nContent-Type: text/html\r\nContent-Length: 300\r\n\r\n" + b"<p>" * 100


@pytest.fixture(name="netns")
def fixture_netns():
    with create_veth_namespace() as namespace:
        yield namespace


def make_datagram(index, ident=0):
    return build_ethernet(build_ip(CLIENT.ip, SERVER.ip, UDP, build_udp(40000 + index, 900, b"hello"), ident=ident))


def assert_open_http_flow_is_www(ntcd, client_netns, server_netns, address, exchanges):
    with server_netns.socket() as listener, client_netns.socket() as client:
        listener.bind((address, 41873))
        listener.listen()
        client.connect((address, 41873))
        with listener.accept()[0] as server:
            for _ in range(exchanges):
                client.sendall(REQUEST)
                server.recv(len(REQUEST), socket.MSG_WAITALL)
                server.sendall(RESPONSE)
                client.recv(len(RESPONSE), socket.MSG_WAITALL)
            row, = ntcd.wait_for_rows(1, "server_port = 41873")
            assert (row["label"], row["end_reason"]) == ("WWW", None)
    ntcd.stop()
    row, = ntcd.query("SELECT * FROM flows WHERE server_port = 41873")
    assert (row["client_payload"], row["server_payload"]) == (exchanges * len(REQUEST), exchanges * len(RESPONSE))


@pytest.mark.parametrize("exchanges", [1, 3])
def test_http_on_an_unusual_port_is_www_while_open_on_veth(exchanges):
    with Namespace() as local, Namespace() as remote:
        local.add_veth(peer_namespace=remote)
        local.ip("address add 10.9.0.1/24 dev tap0")
        remote.ip("address add 10.9.0.2/24 dev wire0")
        with Daemon("-i", "tap0", namespace=local) as ntcd:
            assert_open_http_flow_is_www(ntcd, local, remote, "10.9.0.2", exchanges)


@pytest.mark.parametrize("interface", ["lo", "any"])
def test_http_on_an_unusual_port_is_www_while_open_on_loopback(interface):
    settings = {"flow.drop_duplicates": "no"}
    with Namespace() as local, Daemon("-i", interface, namespace=local, settings=settings) as ntcd:
        assert_open_http_flow_is_www(ntcd, local, local, "127.0.0.1", 3)


def test_multiple_interfaces_and_capture_filter(netns):
    netns.add_veth("tap1", "wire1")
    with Daemon("-i", "tap0", "-i", "tap1", namespace=netns, settings={"capture.filter": "tcp"}) as ntcd:
        netns.send([make_datagram(1), *make_connection()])
        netns.send([make_datagram(2), *make_connection(response=200)], "wire1")
    assert [(row["source"], row["server_payload"]) for row in ntcd.query()] == [("tap0", 300), ("tap1", 200)]


def make_encapsulated_traffic(host):
    """Returns tunnelled and fragmented flows, which a port hash would split across threads, and a QinQ flow."""
    client = Endpoint(f"203.0.113.{host}", 40000)
    udp_datagram = build_udp(5000, 6000, bytes(2000))
    tunnelled = []
    for packet in make_connection(client=Endpoint(f"10.0.0.{host}", 40000)):
        endpoints = (client.ip, SERVER.ip) if packet.data[26] == 10 else (SERVER.ip, client.ip)
        vxlan = build_udp(50000 + packet.data[26], 4789, struct.pack("!II", 8 << 24, 256) + packet.data)
        tunnelled.append(build_ethernet(build_ip(*endpoints, UDP, vxlan)))
    return [*tunnelled, build_ethernet(build_ip(client.ip, SERVER.ip, UDP, build_udp(5000, 6000, b"first"))),
            build_ethernet(build_ip(client.ip, SERVER.ip, UDP, udp_datagram[:1480], ident=host, fragment=0x2000)),
            build_ethernet(build_ip(client.ip, SERVER.ip, UDP, udp_datagram[1480:], ident=host, fragment=185)),
            *make_connection(client=Endpoint(client.ip, 40001),
                             wrap=lambda data: build_ethernet(data, tags=[(0x88A8, 1), (0x8100, 2)]))]


@pytest.mark.parametrize("fanout_mode", ["hosts", "flows"])
def test_multiple_threads_store_same_flows_as_one(netns, fanout_mode):
    frames = []
    for host in range(1, 41):
        frames += make_connection(client=Endpoint(f"203.0.113.{host}", 40000))
        frames += make_connection(client=Endpoint(f"{CLIENT6.ip}:{host}", 40000), server=SERVER6)
        frames += make_encapsulated_traffic(host) if fanout_mode == "hosts" else []
    # Each thread's table holds 2/3 of the flows, so it overflows if one thread receives them all.
    flow_count = 200 if fanout_mode == "hosts" else 80
    settings = {"capture.threads": 3, "capture.spread": fanout_mode, "flow.max_flows": 3 * (flow_count * 2 // 3)}
    with Daemon("-i", "tap0", namespace=netns) as single_thread, \
            Daemon("-i", "tap0", namespace=netns, state="several", settings=settings) as multi_thread:
        netns.send(frames)
        assert multi_thread.wait_for_packets(len(frames))["open_flows"] == flow_count
    sql = """SELECT proto, client_ip, client_port, server_ip, server_port, client_packets, server_packets,
                    client_payload, server_payload, end_reason, quality FROM flows ORDER BY 1, 2, 3"""
    assert len(single_thread.query(sql)) == flow_count
    assert multi_thread.query(sql) == single_thread.query(sql)


@pytest.mark.parametrize("busy", [False, True])
def test_idle_flow_times_out(netns, busy):
    def poll_ended_flow():
        netns.send([make_datagram(2, next(ip_ids)) for _ in range(20 * busy)])
        ntcd.get_status()
        return ntcd.query("SELECT * FROM flows WHERE client_port = 40001 AND end_reason IS NOT NULL")

    ip_ids = iter(range(1 << 30))
    with Daemon("-i", "tap0", namespace=netns, settings={"flow.idle_timeout": "1s"}) as ntcd:
        before = time.time()
        netns.send([make_datagram(1, 1), make_datagram(1, 2)])
        after = time.time()
        row, = wait_until(poll_ended_flow)
    assert (row["end_reason"], row["client_packets"]) == ("idle", 2)
    assert row["label"] and before <= row["last_seen"] <= after


def is_up(ntcd):
    return ntcd.get_status()["sources"][0]["up"]


def get_cpu_seconds(ntcd):
    return sum(map(int, ntcd.read_proc("stat").split()[13:15])) / os.sysconf("SC_CLK_TCK")


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("outage", ["down", "no carrier", "deleted", "renamed"])
def test_capture_resumes_after_interface_outage(netns, outage, threads):
    outage_commands, restore_interface = {
        "down": (["link set tap0 down"], lambda: netns.ip("link set tap0 up")),
        "no carrier": (["link set wire0 down"], lambda: netns.ip("link set wire0 up")),
        "deleted": (["link delete tap0"], netns.add_veth),
        "renamed": (["link set tap0 down", "link set tap0 name old0 up", "link set wire0 down",
                     "link set wire0 name old1"], netns.add_veth),
    }[outage]
    with Daemon("-i", "tap0", namespace=netns, settings={"capture.threads": threads}) as ntcd:
        netns.send(ConnectionBuilder().open().packets)
        netns.ip(*outage_commands)
        wait_until(lambda: not is_up(ntcd))
        cpu_seconds = get_cpu_seconds(ntcd)
        time.sleep(0.4)
        assert get_cpu_seconds(ntcd) - cpu_seconds < 0.2
        restore_interface()
        wait_until(lambda: is_up(ntcd))
        netns.send(make_connection(client=Endpoint(CLIENT.ip, 40001)))
        assert ntcd.get_status()["sources"][0]["outages"] == 1
        assert ntcd.read_log().count("interface tap0") == 2
    assert [(row["client_port"], row["client_packets"]) for row in ntcd.query()] == [(40000, 2), (40001, 6)]


def test_capture_starts_when_interface_comes_up(netns):
    netns.ip("link set tap0 down")
    with Daemon("-i", "tap0", namespace=netns) as ntcd:
        assert not is_up(ntcd)
        netns.ip("link set tap0 up")
        wait_until(lambda: is_up(ntcd))
        netns.send(make_connection())
    assert len(ntcd.query()) == 1


@pytest.mark.parametrize("sender, interface, threads", [("wire0", "tap0", 1), ("wire0", "tap0", 2), ("lo", "lo", 1)])
def test_processed_plus_dropped_equals_sent(netns, sender, interface, threads):
    def count_read_and_dropped():
        status = ntcd.get_status()
        return status["packets"] + status["dropped"]["kernel"]

    settings = {"capture.buffer_size": "1 MiB", "capture.threads": threads}
    with Daemon("-i", interface, namespace=netns, settings=settings) as ntcd:
        with ntcd.pause():
            netns.send([make_datagram(1)] * 100000, sender)
        wait_until(lambda: count_read_and_dropped() >= 100000)
        assert count_read_and_dropped() == 100000
        dropped = ntcd.get_status()["dropped"]
        assert dropped["kernel"] > 0 and dropped["interface"] == dropped["store_queue"] == 0
        wait_until(lambda: f"the kernel dropped {dropped['kernel']} packets" in ntcd.read_log())


def test_pause_longer_than_idle_timeout_splits_no_flow(netns):
    with Daemon("-i", "tap0", namespace=netns, settings={"flow.idle_timeout": "1s"}) as ntcd:
        netns.send([make_datagram(1, 1)])
        with ntcd.pause():
            netns.send([make_datagram(1, 2)])
            time.sleep(1.3)
        assert ntcd.wait_for_rows(1, "end_reason = 'idle'")[0]["client_packets"] == 2


def make_open_flows(count):
    return [packet for port in range(count)
            for packet in ConnectionBuilder(Endpoint(CLIENT.ip, 40000 + port)).open().exchange().packets]


@pytest.mark.parametrize("stop_method", ["SIGTERM", "SIGINT", "ntcctl"])
def test_shutdown_stores_open_flows(netns, stop_method):
    with Daemon("-i", "tap0", namespace=netns) as ntcd:
        netns.send(make_open_flows(100))
        if stop_method == "ntcctl":
            ntcd.ctl("stop")
            assert len(ntcd.query("SELECT * FROM flows WHERE end_reason = 'shutdown'")) == 100
            ntcd.wait()
        else:
            ntcd.stop(signal.Signals[stop_method])
        assert not ntcd.socket.exists()
    rows = ntcd.query()
    assert len(rows) == 100
    assert all(row["end_reason"] == "shutdown" and row["label"] and row["client_packets"] == 4 for row in rows)


def test_daemon_recovers_after_sigkill(netns):
    with Daemon("-i", "tap0", namespace=netns) as ntcd:
        netns.send(make_open_flows(100))
        committed = [row["id"] for row in ntcd.wait_for_rows(100)]
        ntcd.kill()
        assert ntcd.socket.exists()
        ntcd.start()
        assert query_database(ntcd.db, "PRAGMA integrity_check") == [{"integrity_check": "ok"}]
        assert [row["id"] for row in ntcd.wait_for_rows(100, "end_reason = 'crash'")] == committed


def test_reload_applies_to_open_flows(netns, tmp_path):
    config = tmp_path / "ntcd.conf"
    config.write_text("capture.interfaces = tap0\n")
    with Daemon(namespace=netns, config=config) as ntcd:
        netns.send([make_datagram(1)])
        ntcd.wait_for_packets(1)
        config.write_text("capture.interfaces = tap0\nflow.idle_timeout = 200ms\n")
        ntcd.process.send_signal(signal.SIGHUP)
        assert len(ntcd.wait_for_rows(1, "end_reason = 'idle'")) == 1


PRIVATE_PATH_OPTIONS = ["-c", os.devnull, "--state-dir", "state", "--socket", "socket"]


@pytest.mark.parametrize("name", ["nope0", "a-name-too-long-for-an-interface"])
def test_missing_interface_error(netns, name):
    with netns.enter():
        message = run_program("ntcd", *PRIVATE_PATH_OPTIONS, "-i", name, status=1).stderr
    assert name in message and "ip link" in message
    assert not os.listdir()


def test_permission_error_names_capability(netns):
    with netns.enter():
        completed = subprocess.run(["setpriv", "--bounding-set=-net_raw", "--inh-caps=-net_raw", BIN / "ntcd",
                                    *PRIVATE_PATH_OPTIONS, "-i", "tap0"], capture_output=True, text=True, timeout=60,
                                   check=False)
    assert completed.returncode == 1 and "interface tap0: no permission" in completed.stderr
    assert "CAP_NET_RAW" in completed.stderr
