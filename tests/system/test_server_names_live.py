"""Server names in live capture, in namespaces that each test makes."""
import os
import signal
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from daemons import Daemon
from name_flows import make_lookup, make_tcp_flow, make_udp_flow
from name_messages import QUIC_V1, build_key_share, build_quic_hello, build_tls_hello
from network import Namespace, create_veth_namespace
from packets import ACK, SERVER, ConnectionBuilder, Endpoint
from programs import wait_until

pytestmark = pytest.mark.threads

CLIENT_IP, SERVER_IP = "10.9.0.1", "10.9.0.2"


@pytest.fixture(name="netns")
def fixture_netns():
    with create_veth_namespace() as namespace:
        yield namespace


def wait_for_open_flow(ntcd, name, source, port=None):
    ntcd.wait_for_rows(1, f"server_name = '{name}' AND server_name_source = '{source}' AND end_reason IS NULL"
                       + (f" AND server_port = {port}" if port else ""))


@pytest.mark.parametrize("thread_count", [1, 4])
def test_dns_names_do_not_depend_on_the_thread_count(netns, thread_count):
    clients = [Endpoint(f"203.0.113.{host}", 40000) for host in range(1, 101)]
    frames = []
    for client in clients:
        frames += [*make_lookup("earlier.example", client=client), *make_lookup(f"{client.ip}.example", client=client),
                   *make_udp_flow(b"1", ("S", b"2"), b"3", ("S", b"4"), client=client),
                   *make_lookup("later.example", client=client)]
    sql = f"SELECT client_ip, server_name FROM flows WHERE server_ip = '{SERVER.ip}' ORDER BY first_seen"
    expected = [{"client_ip": client.ip, "server_name": f"{client.ip}.example"} for client in clients]
    with Daemon("-i", "tap0", namespace=netns, settings={"capture.threads": thread_count}) as ntcd:
        with ntcd.pause():  # The threads then read their backlogs in an arbitrary order.
            netns.send(frames)
        wait_until(lambda: ntcd.query(sql) == expected)
    assert ntcd.query(sql) == expected


def test_open_row_is_updated_when_the_name_follows_the_window(netns):
    connection = ConnectionBuilder().open().exchange(b"EHLO a\r\n", 20).exchange(b"STARTTLS\r\n", 20)
    with Daemon("-i", "tap0", namespace=netns) as ntcd:
        netns.send(connection.packets)
        assert ntcd.wait_for_rows(1)[0]["server_name"] is None
        netns.send(connection.tcp("C", ACK, build_tls_hello("mail.example")).packets[-1:])
        wait_for_open_flow(ntcd, "mail.example", "tls")


def test_failures_are_counted_in_status_and_metrics(netns):
    oversized_hello = build_tls_hello("a.example", before=build_key_share(17000))
    segments = [oversized_hello[start:start + 1400] for start in range(0, len(oversized_hello), 1400)]
    frames = [*make_tcp_flow(build_tls_hello("a,b.example")),
              *make_tcp_flow(*segments, client=Endpoint("203.0.113.10", 40000)),
              *make_udp_flow(build_quic_hello("a.example", version=QUIC_V1._replace(number=0x1A2A3A4A)),
                             build_quic_hello("a.example", version=QUIC_V1._replace(number=7)),
                             build_quic_hello("a.example", key_id=b"other id")),
              *make_udp_flow(build_quic_hello("a.example"), ("S", build_quic_hello("a.example", sender=b"server")),
                             server=Endpoint(SERVER.ip, 4433))]
    expected = {"invalid_names": 1, "reassembly_drops": 1, "undecryptable_quic": 3, "dns_cache_drops": 0}
    with Daemon("-i", "tap0", namespace=netns) as ntcd:
        netns.send(frames)
        status = ntcd.wait_for_packets(len(frames))
        metrics = ntcd.ctl("metrics").stdout
    assert {counter: status["counters"][counter] for counter in expected} == expected
    for counter, value in expected.items():
        assert f"\nntcd_{counter}_total {value}\n" in metrics


@contextmanager
def run_in_background(namespace, *command):
    with namespace.enter():
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True,
                                   env={"PATH": os.environ["PATH"] + ":/usr/sbin", "HOME": os.getcwd()})
    with process:
        try:
            yield
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def wait_for_udp_port(namespace, port):
    with namespace.enter():
        wait_until(lambda: subprocess.check_output(["ss", "-Hlun", f"sport = :{port}"]))


class RealClientNetwork:
    """A client namespace in which ntcd captures, and a server namespace. The TCP servers accept connections and never
    reply, so the connections stay open."""

    def __init__(self, stack):
        self.stack = stack
        self.client, self.server = stack.enter_context(Namespace()), stack.enter_context(Namespace())
        self.client.add_veth(peer_namespace=self.server)
        self.client.ip(f"address add {CLIENT_IP}/24 dev tap0")
        self.server.ip(f"address add {SERVER_IP}/24 dev wire0")
        for port in (80, 443, 3128, 7000):
            listener = stack.enter_context(self.server.socket())
            listener.bind((SERVER_IP, port))
            listener.listen(64)
        self.ntcd = stack.enter_context(Daemon("-i", "tap0", namespace=self.client, settings={"capture.threads": 2}))

    def start_client(self, *command):
        self.stack.enter_context(run_in_background(self.client, *command))

    def start_client_with_etc_file(self, name, text, *command):
        """Starts `command` in a private mount namespace, in which /etc/`name` contains `text`."""
        Path(name).write_text(text)
        self.start_client("unshare", "--mount", "sh", "-c", 'mount --bind "$0" "/etc/$0" && exec "$@"', name, *command)

    def start_udp_server(self, port, *command):
        self.stack.enter_context(run_in_background(self.server, *command))
        wait_for_udp_port(self.server, port)

    def start_quic_server(self):
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test", "-keyout",
                        "key.pem", "-out", "cert.pem"], check=True, capture_output=True)
        self.start_udp_server(443, "gtlsserver", "--quiet", SERVER_IP, "443", "key.pem", "cert.pem",
                              "--validate-addr")  # The server answers each new client with a Retry.


@pytest.fixture(name="network")
def fixture_network():
    with ExitStack() as stack:
        yield RealClientNetwork(stack)


def test_curl_is_named_while_connected(network):
    network.start_client("curl", "-s", "--connect-to", f"::{SERVER_IP}:", "http://Plain.example/")
    network.start_client("curl", "-s", "--connect-to", f"::{SERVER_IP}:", "https://secure.example/")
    network.start_client("curl", "-s", "--connect-to", f"::{SERVER_IP}:", "--haproxy-protocol", "https://lb.example/")
    network.start_client("curl", "-s", "--proxy", f"{SERVER_IP}:3128", "https://proxied.example/")
    for name, source in [("plain.example", "http"), ("secure.example", "tls"), ("lb.example", "tls"),
                         ("proxied.example", "http")]:
        wait_for_open_flow(network.ntcd, name, source)


@pytest.mark.peers
def test_openssl_is_named_while_connected(network):
    # The ALPN list makes the ClientHello longer than one record of 512 bytes.
    network.start_client("openssl", "s_client", "-connect", f"{SERVER_IP}:443", "-servername", "openssl.example",
                         "-max_send_frag", "512", "-alpn", ",".join(["protocol"] * 200))
    wait_for_open_flow(network.ntcd, "openssl.example", "tls")


@pytest.mark.peers
@pytest.mark.parametrize("options", [["--version=v1"], ["--version=v2draft"],
                                     ["--version=0x1a2a3a4a", "--preferred-versions=v1"]],
                         ids=["v1", "v2draft", "version_negotiation"])
def test_quic_client_is_named_while_connected(network, options):
    network.start_quic_server()
    network.start_client_with_etc_file("hosts", f"{SERVER_IP} quic.example\n",
                                       "gtlsclient", "--quiet", *options, "quic.example", "443")
    wait_for_open_flow(network.ntcd, "quic.example", "quic")


@pytest.mark.peers
@pytest.mark.parametrize("source", ["tls", "quic"])
def test_chromium_is_named_while_connected(network, source):
    network.start_quic_server()
    network.start_client("chromium", "--headless", "--no-sandbox", "--disable-gpu", "--no-first-run",
                         "--disable-background-networking", "--disable-component-update", "--user-data-dir=profile",
                         f"--host-resolver-rules=MAP browser.example {SERVER_IP}, MAP * ~NOTFOUND",
                         "--origin-to-force-quic-on=browser.example:443" if source == "quic" else "--disable-quic",
                         "https://browser.example/")
    wait_for_open_flow(network.ntcd, "browser.example", source)


@pytest.mark.peers
@pytest.mark.parametrize("resolver_options", ["", "options use-vc"], ids=["udp", "tcp"])
def test_flow_is_named_by_a_real_dns_server(network, resolver_options):
    network.start_udp_server(53, "dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts",
                             f"--host-record=edge.cdn.example,{SERVER_IP}", "--cname=shop.example,edge.cdn.example")
    network.start_client_with_etc_file("resolv.conf", f"nameserver {SERVER_IP}\n{resolver_options}\n",
                                       "curl", "-s", "telnet://shop.example:7000")
    wait_for_open_flow(network.ntcd, "shop.example", "dns", port=7000)
