"""Debian's IPFIX collectors and logrotate read what ntcd exports."""
import json
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from collectors import URL, read_nfacctd_rows, read_nfcapd_records, run_nfacctd, run_nfcapd
from daemons import Daemon
from export_traffic import make_mixed_traffic, sum_counters
from ipfix import Collector
from network import create_veth_namespace
from packets import Endpoint, make_connection, write_pcap
from programs import SOURCE, query_database, run_program, wait_until

pytestmark = pytest.mark.peers


@pytest.fixture(name="namespace")
def fixture_namespace():
    with create_veth_namespace() as namespace:
        yield namespace


def run_command(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True)


def export_capture(url, *options):
    run_program("ntcd", "-r", write_pcap("mixed.pcap", make_mixed_traffic()), "-o", f"export.ipfix={url}",
                "-o", "detect.attacks=no", *options)
    return query_database("flows.db")


@pytest.mark.parametrize("has_strings", ["yes", "no"])
def test_nfcapd_decodes_addresses_counters_and_names(namespace, tmp_path, has_strings):
    with run_nfcapd(namespace, tmp_path), namespace.enter():
        rows = export_capture(URL, "-o", f"export.ipfix_strings={has_strings}")
    expected = [[row[f"{side}_ip"], str(row["proto"]), str(row[f"{side}_packets"]), str(row[f"{side}_bytes"]),
                 f"{row['application'] or row['label']}/{row['label']}"]
                for row in rows for side in ("client", "server") if row[f"{side}_packets"]]
    assert sorted(read_nfcapd_records(tmp_path, "%sa %pr %pkt %byt %nbnam")) == sorted(expected)
    assert not re.search("error:|extra bytes|Bad Packets: [^0]", Path("log").read_text())


def test_restarted_nfcapd_decodes_again(namespace):
    settings = {"export.ipfix": URL, "export.ipfix_template_interval": "1s", "flow.linger": "100ms"}
    with Daemon("-i", "tap0", namespace=namespace, settings=settings) as ntcd:
        for count in 1, 2:
            with run_nfcapd(namespace, Path(f"run{count}")):
                namespace.send(make_connection(client=Endpoint(f"10.0.0.{count}", 40000)))
                wait_until(lambda: ntcd.get_status()["counters"]["exported_ipfix_flows"] == count)
            assert read_nfcapd_records(Path(f"run{count}"), "%sa %pkt")[0] == [f"10.0.0.{count}", "6"]
            wait_until(lambda: ntcd.get_status()["export_ipfix_problem"])


@pytest.mark.parametrize("has_fixed_strings", [False, True])
def test_nfacctd_totals_equal_the_view(namespace, tmp_path, has_fixed_strings):
    with run_nfacctd(namespace, tmp_path / "nfacctd"), namespace.enter():
        rows = export_capture(URL, "-o", f"export.ipfix_fixed_strings={has_fixed_strings}")
        wait_until(lambda: sum(int(row["PACKETS"]) for row in read_nfacctd_rows(tmp_path / "nfacctd"))
                   >= sum(row["packets"] for row in rows))
    totals, expected = Counter(), Counter()
    for unit in "packets", "bytes":
        for row in read_nfacctd_rows(tmp_path / "nfacctd"):
            totals[row["CLASS"], row["server_name"], row["category"], row["service"], unit] += int(row[unit.upper()])
        for row in rows:
            names = (row["label"], row["service"] or "") if has_fixed_strings else ("", "")
            expected[row["application"] or row["label"], row["server_name"] or "", *names, unit] += row[unit]
    assert totals == expected


@pytest.mark.parametrize("is_biflow", ["no", "yes"])
def test_ipfixdump_decodes_a_tcp_stream(is_biflow):
    with Collector("tcp") as collector:
        rows = export_capture(collector.url, "-o", f"export.ipfix_biflow={is_biflow}")
    Path("stream.ipfix").write_bytes(b"".join(message.data for message in collector.get_messages()))
    dump = run_command("ipfixDump", "--in", "stream.ipfix", "--data")
    assert dump.stderr == ""
    assert tuple(sum(map(int, re.findall(rf"(?i){unit}DeltaCount : (\d+)", dump.stdout)))
                 for unit in ("packet", "octet")) == sum_counters(rows)
    assert "www.youtube.com" in dump.stdout and "YouTube" in dump.stdout


def test_logrotate_rule_rotates_the_json_file(namespace, tmp_path):
    settings = {"export.json": "flows.json", "flow.linger": "100ms"}
    with Daemon("-i", "tap0", namespace=namespace, settings=settings) as ntcd:
        rule = (SOURCE / "etc/ntcd.logrotate").read_text().replace("/var/log/ntcd", str(tmp_path))
        stub = f'systemctl() {{ [ "$1" != kill ] || kill -HUP {ntcd.process.pid}; }}'
        rule = rule.replace("su ntcd ntcd", "su root root")
        Path("rule").write_text(rule.replace("postrotate", f"postrotate\n{stub}"))
        for port in 40001, 40002:
            namespace.send(make_connection(client=Endpoint("10.0.0.1", port)))
            wait_until(lambda: Path("flows.json").exists() and Path("flows.json").read_text())
            run_command("logrotate", "--force", "--state", "logrotate.state", "rule")
            wait_until(Path("flows.json").exists)
    assert json.loads(Path("flows.json.1").read_text())["client_port"] == 40002
    assert json.loads(run_command("zcat", "flows.json.2.gz").stdout)["client_port"] == 40001
