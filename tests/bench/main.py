"""Runs ntcd and comparable tools on the same inputs, validates their output, and prints the ratios."""
import argparse
import importlib
import os
import re
import sys
import tempfile
from pathlib import Path
from types import ModuleType

from harness import SOURCE, Bench, BenchmarkError


def find_parts() -> dict[str, ModuleType]:
    files = sorted(Path(__file__).parent.glob("part_*.py"))
    return {file.stem.removeprefix("part_"): importlib.import_module(file.stem) for file in files}


def get_summary(part: ModuleType) -> str:
    return (part.__doc__ or "").splitlines()[0]


def parse_arguments(parts: dict[str, ModuleType]) -> argparse.Namespace:
    listing = "".join(f"  {name:<13}{get_summary(part)}\n" for name, part in parts.items())
    parser = argparse.ArgumentParser(
        prog="tests/bench/run", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog=f"parts:\n{listing}\nWith NTC_BUILD set, it uses that build and installs nothing.")
    parser.add_argument("parts", nargs="*", metavar="PART", help="default: all")
    parser.add_argument("--corpus", type=Path, metavar="DIR",
                        help="real captures and labels.csv; default: ../shared/corpus, or else the sample capture")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the size of the inputs")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each command; the fastest counts")
    parser.add_argument("--work", type=Path, default=Path("/var/tmp"), metavar="DIR",
                        help="scratch space on a real disk, about 15 GB; default: %(default)s")
    arguments = parser.parse_args()
    for name in set(arguments.parts) - set(parts):
        parser.error(f"no part is named {name}; choose from {', '.join(parts)}")
    if arguments.corpus and not arguments.corpus.is_dir():
        parser.error(f"{arguments.corpus} is not a directory")
    if not arguments.corpus and (SOURCE.parent / "shared/corpus").is_dir():
        arguments.corpus = SOURCE.parent / "shared/corpus"
    return arguments


def describe_cpu() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else os.uname().machine}"


def main() -> int:
    parts = find_parts()
    arguments = parse_arguments(parts)
    failed = False
    with tempfile.TemporaryDirectory(prefix="ntc-bench-", dir=arguments.work) as work_directory:
        bench = Bench(Path(os.environ["NTC_BUILD"]).resolve(), Path(work_directory).resolve(),
                      arguments.corpus and arguments.corpus.resolve(), arguments.scale, arguments.repeats)
        print(f"{describe_cpu()}; flows from {arguments.corpus or 'the sample capture'}; scale {bench.scale:g}")
        for name in arguments.parts or parts:
            print(f"\n{name}: {get_summary(parts[name])}", flush=True)
            try:
                parts[name].run(bench)
            except BenchmarkError as error:
                print(f"  FAILED: {error}", flush=True)
                failed = True
    if bench.missed_targets:
        print(f"\nTargets missed: {'; '.join(bench.missed_targets)}")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
