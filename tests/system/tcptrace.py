"""Compares Moore features 31-152 of an export with the report of `tcptrace -l -r`."""
import os
import re
import subprocess
from calendar import timegm
from dataclasses import dataclass
from pathlib import Path
from time import strptime
from typing import Any, Iterator, Optional

COUNTERS = range(31, 59)
FULL_SIZE = range(125, 135)

# tcptrace's fields in Moore's order. Each has one value per direction, or two if they are separated by a slash.
REPORT_FIELDS = """total packets, ack pkts sent, pure acks sent, sack pkts sent, dsack pkts sent, max sack blks/ack,
    unique bytes sent, actual data pkts, actual data bytes, rexmt data pkts, rexmt data bytes, zwnd probe pkts,
    zwnd probe bytes, outoforder pkts, pushed data pkts, SYN/FIN pkts sent, req 1323 ws/ts, adv wind scale, req sack,
    sacks sent, urgent data pkts, urgent data bytes, mss requested, max segm size, min segm size, avg segm size,
    max win adv, min win adv, zero win adv, avg win adv, initial window, initial window, ttl stream length, missed data,
    truncated data, truncated packets, data xmit time, idletime max, throughput, RTT samples, RTT min, RTT max, RTT avg,
    RTT stdev, RTT from 3WHS, RTT full_sz smpls, RTT full_sz min, RTT full_sz max, RTT full_sz avg, RTT full_sz stdev,
    post-loss acks, segs cum acked, duplicate acks, triple dupacks, max # retrans, min retr time, max retr time,
    avg retr time, sdv retr time"""


@dataclass
class Value:
    """Moore feature `number`: tcptrace's value (`expected`), its maximum rounding error, and ntcd's value
    (`actual`)."""
    number: int
    expected: Optional[float]
    rounding: float
    actual: Optional[float] = None

    def is_within_tolerance(self) -> bool:
        """A missing `actual` matches an `expected` of 0, which tcptrace prints when it has no samples."""
        if self.actual is None or self.expected is None:
            return self.actual is None and not self.expected
        tolerance = 1e-4 * self.expected if self.rounding else 0  # tcptrace's means divide by n + 0.0001.
        return abs(self.actual - self.expected) <= self.rounding + tolerance


@dataclass
class Connection:
    endpoints: list[str]
    start: float
    values: list[Value]


def _parse_value(number: int, text: str, unit: str) -> Value:
    if text in ("NA", "Y", "N"):
        return Value(number, {"Y": 1, "N": 0}.get(text), 0)
    scale, rounding = {"ms": (1e-3, 5.1e-5), "secs": (1, 5.1e-4), "Bps": (1, 1)}.get(unit, (1, 0))
    return Value(number, float(text) * scale, rounding)


def _parse_report(report: str) -> list[Value]:
    cells: dict[str, list[tuple[str, str]]] = {}
    for name, text, unit in re.findall(r"(\S[^:\n]*): *([-\d./YNA]+) ?(ms|secs|Bps|bytes|pkts|times)?", report):
        cells.setdefault(name, []).append((text, unit))
    values: list[Value] = []
    for name in re.split(r",\s+", REPORT_FIELDS):
        absent = ("NA/NA" if name.endswith("ws/ts") else "NA", "")
        for _ in range(2):
            text, unit = cells[name].pop(0) if name in cells else absent
            for part in text.split("/"):
                values.append(_parse_value(COUNTERS.start + len(values), part, unit))
    return values


def read_complete_connections(capture: Path) -> Iterator[Connection]:
    """Yields the connections of `capture` that have a SYN and a FIN in each direction."""
    output = subprocess.run(["tcptrace", "-n", "-l", "-r", capture], capture_output=True, errors="replace",
                            env={**os.environ, "TZ": "UTC"}, check=False).stdout
    for report in re.split(r"TCP connection \d+:\n", output)[1:]:
        first = re.search(r"first packet: +(.*)(\.\d+)( \d+)", report)
        if first and "complete conn: yes" in report and "sdv retr time" in report:
            start = timegm(strptime(first[1] + first[3], "%a %b %d %H:%M:%S %Y")) + float(first[2])
            ports = re.findall(r"host \w+: +\S*:(\d+)", report)
            yield Connection(ports, start, _parse_report(report.partition("filename:")[2]))


def compare_connections(capture: Path, rows: list[dict[Any, Any]]) -> Iterator[Connection]:
    """Yields each complete connection, with `actual` from the row that has its ports and the nearest start time."""
    by_ports: dict[tuple[str, ...], list[dict[Any, Any]]] = {}
    for row in rows:
        by_ports.setdefault((row["client_port"], row["server_port"]), []).append(row)
    for connection in read_complete_connections(capture):
        swapped = tuple(connection.endpoints) not in by_ports
        candidates = by_ports.get(tuple(connection.endpoints[::-1] if swapped else connection.endpoints), [])
        row = min(candidates, key=lambda row: abs(float(row["first_seen"]) - connection.start), default={})
        for value in connection.values:
            value.actual = row.get(_get_reverse_feature(value.number) if swapped else value.number)
        yield connection


def _get_reverse_feature(number: int) -> int:
    return 61 + ((number - 61) ^ 2) if 61 <= number <= 68 else 1 + ((number - 1) ^ 1)
