"""The installed programs, the Debian package, the systemd unit and the demo."""
import csv
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from programs import BIN, BUILD, SOURCE, query_database, run_program

# One process runs this module: its tests share fixtures, and each installation writes a manifest in BUILD.
pytestmark = pytest.mark.xdist_group("install")

SAMPLE = SOURCE / "etc/sample.pcap"


def run_command(*command, **options):
    completed = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert completed.returncode == 0, completed.stdout + completed.stderr
    return completed.stdout


def assert_classifies_the_sample(prefix):
    run_command(prefix / "bin/ntcd", "-r", prefix / "share/ntcd/sample.pcap", "--db", "installed.db")
    assert "WWW" in run_command(prefix / "bin/ntcctl", "flows", "--db", "installed.db")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    directory = tmp_path_factory.mktemp("prefix")
    run_command("cmake", "--install", BUILD, "--prefix", directory)
    return directory


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    directory = tmp_path_factory.mktemp("package")
    run_command("cpack", "-G", "DEB", "--config", BUILD / "CPackConfig.cmake", "-B", directory)
    return next(directory.glob("ntcd_*.deb"))


def test_bundled_model_classifies_sample():
    run_program("ntcd", "-r", SAMPLE)
    with open(SOURCE / "etc/sample.csv", newline="") as file:
        labels = {frozenset((int(row["src_port"]), int(row["dst_port"]))): row["label"] for row in csv.DictReader(file)}
    flows = query_database("flows.db")
    correct_count = sum(labels.get(frozenset((flow["client_port"], flow["server_port"]))) == flow["best_guess"]
                        for flow in flows)
    assert correct_count >= 0.75 * len(flows) > 0


def test_installed_programs_classify_sample(prefix):
    assert_classifies_the_sample(prefix)
    assert (prefix / "bin/ntc-train").exists(), "ntcd runs ntc-train from its own directory"


def test_reinstall_keeps_configuration():
    environment = {**os.environ, "DESTDIR": os.path.abspath("stage")}
    install = ("cmake", "--install", BUILD, "--prefix", "/usr/local")
    configuration = Path("stage/etc/ntcd/ntcd.conf")
    run_command(*install, env=environment)
    run_program("ntcd", "-c", configuration, "--check")
    configuration.write_text("capture.threads = 2\n")
    run_command(*install, env=environment)
    assert configuration.read_text() == "capture.threads = 2\n"


@pytest.mark.parametrize("page, command, names", [
    ("man8/ntcd.8", ["ntcd", "--help"], r"--[a-z-]+"),
    ("man1/ntc-train.1", ["ntc-train", "--help"], r"--[a-z-]+"),
    ("man5/ntcd.conf.5", ["ntcd", "-c", os.devnull, "--settings"], r"(?m)^#(\w+\.\w+ =.*)"),
])
def test_man_pages_have_every_option_and_setting(prefix, page, command, names):
    completed = subprocess.run(["man", "--warnings", "-l", prefix / "share/man" / page], capture_output=True, text=True,
                               check=True, env={**os.environ, "MANWIDTH": "200", "LC_ALL": "C"})
    assert completed.stderr == ""
    expected = re.findall(names, run_program(*command).stdout)
    assert expected and [name for name in expected if name not in completed.stdout] == []


def test_systemd_unit_is_hardened():
    unit = SOURCE / "systemd/ntcd.service"
    run_command("systemd-analyze", "security", "--offline=true", "--threshold=20", "--no-pager", unit)


def test_only_the_drop_in_allows_ip_sockets():
    def allows_ip_sockets():
        report = run_command("systemd-analyze", "security", "--offline=true", "--json=short", "./ntcd.service")
        return not next(check["set"] for check in json.loads(report)
                        if check["name"] == "RestrictAddressFamilies=~AF_(INET|INET6)")

    shutil.copy(SOURCE / "systemd/ntcd.service", ".")
    assert not allows_ip_sockets()
    os.mkdir("ntcd.service.d")
    shutil.copy(SOURCE / "systemd/ipfix.conf", "ntcd.service.d")
    assert allows_ip_sockets()


def test_package_is_complete_and_classifies_sample(package):
    run_command("dpkg-deb", "--raw-extract", package, "root")
    for path in ("etc/ntcd/ntcd.conf", "usr/lib/systemd/system/ntcd.service", "usr/lib/sysusers.d/ntcd.conf",
                 "usr/share/man/man1/ntcctl.1.gz", "usr/share/man/man8/ntcd.8.gz", "usr/bin/ntc-train",
                 "usr/share/bash-completion/completions/ntcctl", "DEBIAN/postinst", "etc/logrotate.d/ntcd",
                 "usr/share/ntcd/ipfix.conf"):
        assert Path("root", path).is_file(), path
    assert Path("root/DEBIAN/conffiles").read_text() == "/etc/ntcd/ntcd.conf\n/etc/logrotate.d/ntcd\n"
    assert_classifies_the_sample(Path("root/usr"))


def test_only_mpi_package_depends_on_mpi(package):
    depends = run_command("dpkg-deb", "--field", package, "Depends")
    assert "libpcap" in depends and "libsqlite3" in depends and "mpi" not in depends
    if (BIN / "ntc-train-mpi").exists():
        assert "libopenmpi" in run_command("dpkg-deb", "--field", next(package.parent.glob("ntcd-mpi_*.deb")),
                                           "Depends")


@pytest.mark.long
def test_a_clone_runs_the_demo_and_installs():
    run_command("git", "clone", SOURCE.as_uri(), "a clone")
    demo = run_command("a clone/demo")
    assert "WWW" in demo
    assert "WWW" in run_command("bash", "-c", demo[demo.index("sqlite3 "):])
    Path("own capture.pcap").write_bytes(SAMPLE.read_bytes())
    run_command("a clone/demo", "own capture.pcap")
    assert {Path(flow["source"]).name for flow in query_database("a clone/build/demo/flows.db")} == {"own capture.pcap"}

    run_command("cmake", "--install", "a clone/build", "--prefix", os.path.abspath("prefix"))
    run_command("rm", "-rf", "a clone")
    assert_classifies_the_sample(Path("prefix"))
