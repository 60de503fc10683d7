"""Output generated from ntcctl's command table: help, suggestions, completion and the man page."""
import re
import shlex
import subprocess

import pytest

from programs import BIN, SOURCE, run_program


def run_ntcctl(*args, **options):
    return run_program("ntcctl", "--socket", "none.sock", *args, **options)


def list_commands():
    overview = run_ntcctl("--help").stdout.split("Commands:")[1].split("\n\n")[0]
    return re.findall(r"^  ([a-z]+(?: [a-z]+)?)\b", overview, re.MULTILINE)


def test_every_command_has_help_whose_examples_are_valid_usage():
    commands = list_commands()
    assert {"status", "label add", "train", "model shadow"} <= set(commands)
    for command in commands:
        text = run_ntcctl(*command.split(), "--help").stdout
        assert text.startswith(f"Usage: ntcctl {command}") and text == run_ntcctl("help", *command.split()).stdout
        assert max(map(len, text.splitlines())) <= 80
        examples = text.split("Examples:\n")[1].splitlines()
        assert examples
        for example in examples:
            arguments = shlex.split(re.split(" > | && ", example)[0])[1:]
            arguments = [argument.replace("/var/lib/", "missing/") for argument in arguments]
            assert run_ntcctl(*arguments, status=None).returncode in (0, 1), example


@pytest.mark.parametrize("arguments, message", [
    ("stauts", "did you mean 'status'?"),
    ("lable add X", "did you mean 'label'?"),
    ("model promot", "did you mean 'model promote'?"),
    ("train cancle", "did you mean 'train cancel'?"),
    ("rollback", "did you mean 'model rollback'?"),
    ("flows --clas=WWW --prot 6 --folow", "did you mean --follow?"),
    ("label", "add, import, list, remove"),
    ("", "specify a command"),
    ("explain", "needs ID"),
    ("explain seven", "'seven' is not an id"),
    ("status now", "did not expect 'now'"),
    ("status --follow", "does not accept --follow"),
    ("flows --port", "--port needs a value"),
    ("flows --port 80 --port 443", "specified twice"),
    ("flows --port 70000", "--port: "),
    ("flows --host 10.0.0/33", "--host: "),
    ("flows --since yesterweek", "--since: "),
    ("flows --since 1h --until 2h", "later than"),
    ("flows --csv --json", "not both"),
    ("label add X", "no flows selected"),
    ("label add X --flow 1 --port 2", "cannot be combined with another condition"),
])
def test_usage_error_messages(arguments, message):
    completed = run_ntcctl(*arguments.split(), status=2)
    assert message in completed.stderr and completed.stdout == ""


def test_missing_daemon_error_suggests_db_option():
    assert "--db FILE" in run_ntcctl("flows", status=1).stderr


def test_mutating_command_with_only_db_option_is_rejected():
    assert "needs a daemon" in run_program("ntcctl", "--db", "flows.db", "model", "rollback", status=2).stderr
    assert "--db" not in run_ntcctl("model", "rollback", "--help").stdout
    assert "--db" in run_ntcctl("flows", "--help").stdout


@pytest.mark.parametrize("command_line, expected", [
    ("st", {"status", "stop"}),
    ("model s", {"show", "shadow"}),
    ("--socket x --json label ", {"add", "import", "list", "remove"}),
    ("--db = x trai", {"train"}),
    ("train --", {"--wait", "--promote", "--forget", "--json",
                  "--socket", "--db", "--state-dir", "--help", "--version"}),
    ("--db ", set()),
    ("label import ", set()),
])
def test_bash_completion(command_line, expected):
    script = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _ntcctl "$1"; echo "${COMPREPLY[@]}"'
    completed = subprocess.run(["bash", "-c", script, SOURCE / "ctl/ntcctl.bash", BIN / "ntcctl",
                                *command_line.split(" ")], capture_output=True, text=True, check=True)
    assert set(completed.stdout.split()) == expected


def test_the_man_page_renders_without_warnings_and_has_every_command():
    completed = subprocess.run(["man", "--warnings", "-l", "-"], input=run_ntcctl("manual").stdout, capture_output=True,
                               text=True, check=True)
    assert completed.stderr == ""
    assert all(f"ntcctl {command}" in completed.stdout for command in list_commands())
