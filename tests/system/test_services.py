"""Services: the bundled catalog, the site's catalog file, and the classes that follow from them."""
import csv
import io
import os
import random
import re
import subprocess
from pathlib import Path

import pytest

from ctl_support import create_database, get_frames, make_named_flow, parse_json_lines, run_ntcctl
from daemons import Daemon
from flow_generator import PCAP_HEADER, SOURCE_PORT_OFFSET
from network import create_veth_namespace
from packets import ConnectionBuilder, Endpoint, Packet, S, T0, encode_pcap, merge_packets, write_pcap
from programs import BIN, SOURCE, query_database, run_program, wait_until

HEADER = "service,class,domains,prefixes\n"
SERVICE_COLUMNS = "service, service_source, label, label_source"


def read_services(names, *options):
    """Returns the SERVICE_COLUMNS of one HTTP flow to each of `names`."""
    for path in Path().glob("flows.db*"):
        path.unlink()
    create_database(merge_packets(*(make_named_flow(name, index) for index, name in enumerate(names))), *options)
    rows = query_database("flows.db", f"SELECT {SERVICE_COLUMNS} FROM flows ORDER BY first_seen")
    return [tuple(row.values()) for row in rows]


def make_udp_flow(client, server, start=T0):
    return ConnectionBuilder(client, server, start).udp("C", b"").packets


def test_longest_suffix_wins_and_other_names_get_their_registrable_domain():
    expected = {
        "ipv4-c001.oca.nflxvideo.net": ("Netflix", "catalog", "MULTIMEDIA", "service"),
        "download.windowsupdate.com": ("Windows Update", "catalog", "BULK", "service"),
        "mail.google.com": ("Gmail", "catalog", "MAIL", "service"),
        "www.google.com": ("Google", "catalog", "WWW", "model"),
        "notnetflix.com": ("notnetflix.com", "domain", "WWW", "model"),
        "netflix.com.shop.example.co.uk": ("example.co.uk", "domain", "WWW", "model"),
        "printer": (None, None, "WWW", "model"),
    }
    assert read_services(expected) == list(expected.values())
    assert {row["model_label"] for row in query_database("flows.db")} == {"WWW"}


def test_every_bundled_domain_gives_its_own_service():
    lines = [line for line in (SOURCE / "etc/services.csv").read_text().splitlines() if not line.startswith("#")]
    services = {domain: row["service"] for row in csv.DictReader(lines) for domain in row["domains"].split()}
    assert len(set(services.values())) >= 400
    assert [row[0] for row in read_services(f"a-1.{domain}" for domain in services)] == list(services.values())


def test_prefixes_apply_only_to_flows_without_a_name():
    Path("site.csv").write_text(HEADER + "Wide,GAMES,,198.51.100.0/24 2001:db8:7::/48\nNarrow,VPN,,198.51.100.8/30\n")
    servers = ["198.51.100.7", "198.51.100.8", "198.51.100.12", "198.51.101.0"]
    flows = [make_udp_flow(Endpoint("10.0.0.1", 50000), Endpoint(ip, 7000), T0 + index * S)
             for index, ip in enumerate(servers)]
    flows += [make_udp_flow(Endpoint("2001:db8::1", 50000), Endpoint("2001:db8:7::1", 7000), T0 + 4 * S),
              make_udp_flow(Endpoint("198.51.100.7", 50001), Endpoint("10.0.0.1", 50000), T0 + 5 * S),
              make_udp_flow(Endpoint("198.51.100.7", 50002), Endpoint("10.0.0.1", 123), T0 + 6 * S),
              make_named_flow("example.org", 7, Endpoint("198.51.100.7", 80))]
    create_database(merge_packets(*flows), "-o", "catalog.file=site.csv")
    rows = query_database("flows.db")
    assert [row["service"] for row in rows] == ["Wide", "Narrow", "Wide", None, "Wide", "Wide", None, "example.org"]
    assert [(row["label"], row["label_source"]) for row in rows[:2]] == [("GAMES", "service"), ("VPN", "service")]


def test_service_class_replaces_only_www_and_unknown():
    Path("site.csv").write_text(HEADER + "Films,MULTIMEDIA,,192.0.2.53\n")
    question = b"\7example\3org\0\0\1\0\1"
    answer = b"\xc0\x0c\0\1\0\1\0\0\0\x3c\0\4\xc0\0\2\7"
    lookup = (ConnectionBuilder(Endpoint("10.0.0.1", 50000), Endpoint("192.0.2.53", 53))
              .udp("C", b"\x12\x34\1\0\0\1\0\0\0\0\0\0" + question)
              .udp("S", b"\x12\x34\x81\x80\0\1\0\1\0\0\0\0" + question + answer))
    create_database(lookup.packets, "-o", "catalog.file=site.csv")
    assert [(row["service"], row["label"]) for row in query_database("flows.db")] == [("Films", "SERVICES")]


def test_site_rows_outrank_the_bundled_ones():
    Path("site.csv").write_text(HEADER + "Search,,google.com,\nNetflix,BULK,,\nYouTube,,tube.example.org,\n")
    assert read_services(["mail.google.com", "netflix.com", "tube.example.org"], "-o", "catalog.file=site.csv") == [
        ("Search", "catalog", "WWW", "model"), ("Netflix", "catalog", "BULK", "service"),
        ("YouTube", "catalog", "MULTIMEDIA", "service")]


@pytest.mark.parametrize("text", [
    "\ufeffService;Class;Domains;Prefixes\r\nBüro;bulk;a.example.org, xn--bro-hoa.example;\r\n;;;\r\n",
    'Our services\n\ndomains,notes,service,class\n"*.A.Example.ORG.\nbüro.example",x,Büro,BULK\n# a, b\n',
    "service\tclass\tdomains\nBüro\tBULK\t.a.example.org\nBüro\t\tbüro.example\n",
])
def test_catalog_files_as_spreadsheets_save_them(text):
    Path("site.csv").write_bytes(text.encode())
    assert set(read_services(["b.a.example.org", "xn--bro-hoa.example"], "-o", "catalog.file=site.csv")) == {
        ("Büro", "catalog", "BULK", "service")}


@pytest.mark.parametrize("row, message", [
    ("B,,https://b.example/,", "not a domain name"), ("B,,10.0.0.1,", "not a domain name"),
    ("B,,,10.0.0.0/33", "not an address"), ("B,UNKNOWN,b.example,", "reserved"), (",,b.example,", "1 to 255 bytes"),
    ("B,,a.example,", "already a domain of A"), ("B,,,10.0.0.0/8", "already one of A"),
    ("A,MAIL,b.example,", "has the class MAIL here, but BULK"), ("B,,b.example,,c.example", "more columns"),
    ("\x1b[2J,,b.example,", "control characters"),
])
def test_catalog_errors_name_the_line(row, message):
    Path("site.csv").write_text(f"{HEADER}A,BULK,a.example,10.0.0.0/8\n\n{row}\n")
    for mode in (["--check", "-c", os.devnull], ["-r", write_pcap("a.pcap", make_named_flow("a.example"))]):
        stderr = run_program("ntcd", *mode, "-o", "catalog.file=site.csv", status=1).stderr
        assert "site.csv, line 4: " in stderr and message in stderr and "\x1b" not in stderr
    assert not Path("flows.db").exists()


def test_reload_swaps_the_catalog_and_keeps_it_after_an_error():
    site = Path("site.csv").resolve()
    site.write_text(HEADER + "First,BULK,example.org,\n")
    with create_veth_namespace() as netns, \
            Daemon("-i", "tap0", namespace=netns, settings={"catalog.file": site, "flow.linger": 0}) as ntcd:
        for index, (row, status) in enumerate([("First,BULK,example.org,", 0), ("Second,MAIL,example.org,", 0),
                                               ("Third,,not a/domain,", 1)]):
            site.write_text(HEADER + row)
            assert ("line 2" in ntcd.ctl("reload", status=status).stderr) == bool(status)
            netns.send(get_frames(make_named_flow("example.org", index)))
            rows = ntcd.wait_for_rows(index + 1, "end_reason IS NOT NULL")
    assert [(row["service"], row["label"]) for row in rows] == [("First", "BULK"), *[("Second", "MAIL")] * 2]


def test_filters_summary_and_explain_show_names_and_services():
    names = ["rr3.googlevideo.com", "www.youtube.com", "notyoutube.com", "a_b.example.org", "axb.example.org"]
    capture = write_pcap("a.pcap", merge_packets(*(make_named_flow(name, i) for i, name in enumerate(names))))
    summary = [line.split() for line in run_program("ntcd", "-r", capture).stdout.splitlines()]
    for key, flow_count in [("MULTIMEDIA", 2), ("WWW", 3), ("YouTube", 2), ("example.org", 2), (names[0], 1)]:
        assert [key, str(flow_count)] in [line[:2] for line in summary]

    def list_names(*options):
        return sorted(row["server_name"] for row in parse_json_lines(run_ntcctl("flows", "--json", *options)))

    assert list_names("--service", "youtube") == list_names("--class", "MULTIMEDIA") == names[:2]
    assert list_names("--domain", "YouTube.com.") == [names[1]]
    assert list_names("--domain", "a_b.example.org,*.googlevideo.com") == [names[3], names[0]]
    assert list_names("--domain", ",".join(f"{i}.example" for i in range(40)) + ",org") == names[3:]
    assert "not a domain name" in run_ntcctl("flows", "--domain", "%", status=2).stderr
    assert {"YouTube", names[0]} <= set(run_ntcctl("flows").stdout.split())
    [row] = query_database("flows.db", "SELECT id FROM flows WHERE server_name = ?", [names[0]])
    explanation = run_ntcctl("explain", row["id"]).stdout
    for sentence in (f"{names[0]}, from the HTTP request", "YouTube, from the catalog", "the class of its service"):
        assert sentence in explanation


def test_hostile_names_stay_text_in_every_output():
    service = "=<script>\"a\\'); --&é"
    with open("site.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([HEADER.strip().split(","), [service, "", "example.org", ""]])
    names = ["example.org", "<script>.example", "a'); DROP TABLE flow_row; --", "\x1b[2J.example", '=1+1,"x".example',
             "$(id).example", "-2.example"]
    capture = write_pcap("a.pcap", merge_packets(*(make_named_flow(name, i) for i, name in enumerate(names))))
    summary = run_program("ntcd", "-r", capture, "-o", "catalog.file=site.csv").stdout
    outputs = [summary] + [run_ntcctl(*command).stdout for command in (
        ["flows"], ["flows", "--unknown"], ["top"], ["metrics"], *(["explain", i + 1] for i in range(len(names))))]
    assert service in summary and not any("\x1b" in output for output in outputs)
    assert "<script>" not in run_ntcctl("report", "-o", "-").stdout
    [row] = parse_json_lines(run_ntcctl("flows", "--json", "--service", service))
    assert row["service"] == service
    rows = list(csv.DictReader(io.StringIO(run_ntcctl("flows", "--csv").stdout)))
    assert len(rows) == len(names) and "'" + service in [row["service"] for row in rows]
    assert not any(row[column].startswith(tuple("=+-@")) for row in rows for column in ("service", "server_name"))


def make_random_names(count):
    rng = random.Random(1)
    return [f"{rng.randbytes(30).hex()}.{rng.randbytes(30).hex()}.com" for _ in range(count)]


def find_names_in_files(names, directory):
    content = b"".join(path.read_bytes() for path in directory.iterdir())
    return set(names) & {name.decode() for name in re.findall(rb"[0-9a-f]{60}\.[0-9a-f]{60}\.com", content)}


@pytest.mark.parametrize("deletion", ["prune", "store.max_age"])
def test_deleted_names_are_in_no_file(deletion):
    names = make_random_names(600)
    Path("state").mkdir()
    create_database(merge_packets(*(make_named_flow(name, i) for i, name in enumerate(names))), db="state/flows.db")
    run_ntcctl("label", "add", "KEPT", "--domain", names[300], db="state/flows.db")
    assert find_names_in_files(names, Path("state")) == set(names)
    with Daemon(settings={} if deletion == "prune" else {deletion: "1 s"}) as ntcd:
        if deletion == "prune":
            ntcd.ctl("prune", "--before", T0 // S + 1000)
        wait_until(lambda: ntcd.query("SELECT server_name FROM flows") == [{"server_name": names[300]}])
        wait_until(lambda: find_names_in_files(names, ntcd.state) == {names[300]})


@pytest.mark.long
def test_flood_of_random_names_needs_bounded_memory_and_disk():
    names, batch_size, peaks_kib = make_random_names(120000), 40000, []
    request = make_named_flow(names[0])[3]
    command = [BIN / "ntcd", "-r", "-", "-o", "store.max_size=4MB", "-o", "flow.idle_timeout=0.5s"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as ntcd:
        ntcd.stdin.write(encode_pcap([]))
        for index, name in enumerate(names):
            frame = request.data.replace(names[0].encode(), name.encode())
            frame = frame[:SOURCE_PORT_OFFSET] + (1024 + index % 60000).to_bytes(2) + frame[SOURCE_PORT_OFFSET + 2:]
            ntcd.stdin.write(encode_pcap([Packet(T0 + index * S, frame)])[len(PCAP_HEADER):])
            if (index + 1) % batch_size == 0:
                peaks_kib.append(int(Path(f"/proc/{ntcd.pid}/status").read_text().split("VmHWM:")[1].split()[0]))
    assert ntcd.returncode == 0 and sum(path.stat().st_size for path in Path().glob("flows.db*")) <= 4e6
    assert query_database("flows.db", "SELECT 1 FROM flows WHERE server_name = ?", names[-1:])
    assert peaks_kib[2] - peaks_kib[1] < 8000, peaks_kib


def test_memory_of_a_large_catalog_is_proportional_to_its_size():
    if any(name in (BIN / "ntcd").read_bytes() for name in (b"__asan_init", b"__tsan_init")):
        pytest.skip("sanitizers multiply the memory")
    Path("large.csv").write_text(HEADER + "".join(f"s{i},,d{i}.example,\n" for i in range(400000)))
    with Daemon(settings={"catalog.file": "large.csv"}) as ntcd:
        assert int(re.search(r"VmHWM:\s*(\d+) kB", ntcd.read_proc("status"))[1]) < 200000
