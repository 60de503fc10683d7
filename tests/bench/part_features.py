"""Feature extraction time per flow, and its scaling with the length of one lossy flow."""
import struct
from pathlib import Path

from harness import Bench, require

SEGMENT_SIZE, IN_FLIGHT, LOSS_RATE = 1400, 5000, 0.2
SCENARIOS = ("20% loss", "20% loss, no ACK seen", "segments in random order")


def write_flow(path: Path, scenario: str, segments: int) -> int:
    """Writes one flow and returns its packet count. Half of the losses occur before the capture point. Each lost
    segment is retransmitted IN_FLIGHT segments later."""
    import numpy as np
    from packets import ACK, ConnectionBuilder, encode_pcap

    rng = np.random.default_rng(1)
    indexes, loss_draw = np.arange(segments), rng.random(segments)
    lost, captured = loss_draw < LOSS_RATE, loss_draw >= LOSS_RATE / 2
    first_sent = rng.permutation(segments) if scenario == SCENARIOS[2] else indexes
    arrival = first_sent + lost * IN_FLIGHT
    acked = np.searchsorted(np.maximum.accumulate(arrival), indexes, side="right")
    if scenario == SCENARIOS[1]:
        acked = acked[:0]

    ticks = np.concatenate([first_sent[captured], arrival[lost], indexes[:len(acked)]])
    order = np.argsort(ticks, kind="stable")
    is_ack = order >= len(ticks) - len(acked)
    sequence = (np.concatenate([indexes[captured], indexes[lost], acked])[order] * SEGMENT_SIZE % 2**32).astype(">u4")

    templates = ConnectionBuilder(isn=(0, 0)).tcp("C", ACK, SEGMENT_SIZE).tcp("S", ACK, ack=0).packets
    headers = b"".join(struct.pack("<IIII", 0, 0, 54, len(packet.data)) + packet.data[:54] for packet in templates)
    records = np.frombuffer(headers, np.uint8).reshape(2, -1)[is_ack.astype(int)]
    microseconds = np.arange(len(order)) * 20
    records[:, :8] = np.stack(np.divmod(microseconds, 10**6), axis=1).astype("<u4").view(np.uint8)
    records[:, 34:36] = np.arange(len(order)).astype(">u2").view(np.uint8).reshape(-1, 2)  # The IP id.
    records[~is_ack, 54:58] = sequence[~is_ack].view(np.uint8).reshape(-1, 4)
    records[is_ack, 58:62] = sequence[is_ack].view(np.uint8).reshape(-1, 4)
    path.write_bytes(encode_pcap([]) + records.tobytes())
    return len(order)


def measure_seconds_per_packet(bench: Bench, scenario: str, segments: int) -> float:
    from exports import read_export

    capture, table = bench.work_directory / "long.pcap", bench.work_directory / "long.csv"
    packets = write_flow(capture, scenario, segments)
    measurement = bench.run_fastest([bench.get_program("ntcd"), "-r", capture, "--features", table, "--window", "all"])
    require([row[43] for row in read_export(table)] == [segments * SEGMENT_SIZE], "the unique bytes are wrong")
    bench.print_metric(f"{scenario}: {packets:,} packets", measurement.seconds, "s", f"{measurement.megabytes:.0f} MB")
    return measurement.seconds / packets


def run(bench: Bench) -> None:
    for line in bench.run_once([bench.get_program("bench_features"), bench.get_trace().path]).stdout.splitlines():
        nanoseconds, plan = line.split(" ns  ")
        bench.print_metric(plan, float(nanoseconds), "ns", "for each flow, default window")
    segments = int(150_000 * min(bench.scale, 1))
    for scenario in SCENARIOS:
        small, large = (measure_seconds_per_packet(bench, scenario, multiplier * segments) for multiplier in (1, 10))
        bench.print_metric("time per packet at ten times the packets", large / small, "x")
