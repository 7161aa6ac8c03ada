"""A scan hidden in a flood of ten million sources, and a week of traffic on the packets' own clock."""

import json
import struct
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from mmap import PAGESIZE
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks import traffic
from benchmarks.frame import FLOWHAWK, Bench, Result, UnavailableError
from benchmarks.inputs import everyday, flood, warm_up
from flowhawk.alerts.alert import Alert
from flowhawk.alerts.policy import Policy
from flowhawk.capture.packets import Packets
from flowhawk.capture.reader import read_captures
from flowhawk.engine.needs import needs_of
from flowhawk.engine.run import Run
from flowhawk.engine.stages import Alerter
from flowhawk.model.file import load_model
from flowhawk.model.scorer import Scorer
from flowhawk.outputs.sink import Sink
from flowhawk.schema.flow import SECOND, SYN, TCP
from flowhawk.schema.tally import Tally
from flowhawk.sources.captures import WORTH_A_BATCH
from flowhawk.sources.finding import DEMO_CAPTURE
from flowhawk.sources.packets import Metering
from flowhawk.sources.source import Setup

SCANNER, FLOODED = "198.51.100.7", "192.0.2.9"
DAY = 86_400 * SECOND
DAYS = 7
_STRANGERS = 0x3FFF_0000 << 32
"""Each round's passing hosts are moved to a prefix of their own, under this one."""


def measure(bench: Bench) -> Iterator[Result]:
    warm_up(bench)
    yield from _hidden_scan(bench)
    if sys.platform != "linux":
        raise UnavailableError("reads its memory use from /proc")
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:  # So that only the run's own memory counts.
        yield from fresh.submit(_week, bench, everyday(bench, 50_000)).result()


def _hidden_scan(bench: Bench) -> Iterator[Result]:
    count = 1_000_000 if bench.quick else 10_000_000
    scan, eve = bench.scratch / "hidden-scan.pcap", bench.scratch / "hidden-scan.json"
    _write_scan(scan, traffic.START + count * 5 // 2)  # Halfway through, when every table is full.
    eve.unlink(missing_ok=True)
    timing = bench.time([FLOWHAWK, "detect", flood(bench, count), scan, "--eve", eve])
    alerts = [json.loads(line) for line in eve.read_text().splitlines()]
    found = any(a["src_ip"] == SCANNER and a["alert"]["metadata"]["family"] == ["scan"] for a in alerts)
    title = f"Flood of {count:,} sources with a scan inside"
    yield Result(f"{title}, peak memory", f"{timing.peak_mb:.0f} MB", "", timing.peak_mb, at_most=500, unit="MB")
    yield Result(f"{title}, alerts", str(len(alerts)), "", len(alerts), at_least=2, at_most=9, unit="alerts")
    yield Result(f"{title}, scan", "found" if found else "missed", "", found, at_least=1, unit="found")


def _write_scan(path: Path, start: int) -> None:
    """1,000 unanswered SYNs to the flooded server's ports, in a second."""
    ends = (int(octet) for address in (SCANNER, FLOODED) for octet in address.split("."))
    ip = struct.pack(">BBHIBBH8B", 0x45, 0, 40, 0, 64, TCP, 0, *ends)
    with path.open("wb") as file:
        file.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 101))  # Raw IP.
        for n in range(1000):
            file.write(struct.pack("<4I", *divmod(start + 1000 * n, SECOND), 40, 40) + ip)
            file.write(struct.pack(">HHIIBBHI", 54321, 1 + n * 7919 % 10_000, 0, 0, 5 << 4, SYN, 1024, 0))


class _Diary(Sink):
    """Alerts by day, and each day's scores of the hosts that stay all week."""

    def __init__(self) -> None:
        self.alerts: Counter[int] = Counter()
        self.scores = np.zeros((DAYS + 1, 1 << 16), np.float32)
        self.filled = [0] * (DAYS + 1)

    def alert(self, alert: Alert) -> None:
        self.alerts[(alert.end - traffic.START) // DAY] += 1

    def verdicts(self, records: np.ndarray, names: tuple[str, ...], has_flows: bool, source: str = "") -> None:
        staying = records.compress(records["flow"]["src_hi"] >> 32 != _STRANGERS >> 32)
        days = (staying["flow"]["start"] - traffic.START) // DAY
        for day in np.unique(days).tolist():
            scores = staying["score"][days == day][: self.scores.shape[1] - self.filled[day]]
            self.scores[day, self.filled[day] :][: len(scores)] = scores
            self.filled[day] += len(scores)


def _week(bench: Bench, others: Path) -> list[Result]:
    """In each round the demo's hosts repeat themselves, and then hosts never seen before pass by.

    The demo's hosts are never quiet for long enough to be forgotten, so their state is carried through the week. Their
    scores differ a little between any two days, since the GRU starts afresh at other flows. Drift would make that grow.
    """
    rounds = 12 if bench.quick else 24  # A round must outlast the 46 minutes of the demo.
    staying, passing = _loaded(DEMO_CAPTURE), _loaded(others)
    diary, tally, megabytes = _Diary(), Tally(), []
    alerter = Alerter(Scorer(load_model()), tally, [diary], Policy())
    run, metering = Run(alerter), Metering(Setup(needs_of(alerter.scorer), tally, wants_names=False), WORTH_A_BATCH)
    for number in range(DAYS * rounds):
        start = traffic.START + number * DAY // rounds
        run.read(metering.feed(_moved(staying, start)), in_order=True)
        strangers = _moved(passing, start + int(staying["time"].max()), _STRANGERS + (number + 1 << 16))
        run.read(metering.feed(strangers), in_order=True)
        if (number + 1) % rounds == 0:
            megabytes.append(int(Path("/proc/self/statm").read_text().split()[1]) * PAGESIZE / 1e6)
    run.read(metering.flush(), in_order=True)
    alerter.end_timeline()
    title = f"A week of {DAYS * rounds * (len(staying) + len(passing)):,} packets in {tally.read['flows']:,} flows"
    by_day = ", ".join(f"{size:.0f}" for size in megabytes)
    memory = Result(f"{title}, memory by day", f"{by_day} MB", "day 2", megabytes[-1] / megabytes[1], at_most=1.05)
    changes = np.abs(diary.scores[2:DAYS] - diary.scores[1]).sum(axis=1) / diary.filled[1]
    alerts = f"alerts by day: {', '.join(str(diary.alerts[day]) for day in range(DAYS))}"
    drift = f"days 3 to 7: {', '.join(f'{change:.4f}' for change in changes)}"
    growth = float(changes[-1] / max(changes[0], 1e-4))
    return [memory, Result(f"{title}, mean change of a flow's score since day 2", drift, alerts, growth, at_most=1.5)]


def _loaded(capture: Path) -> np.ndarray:
    decoded = np.concatenate([packets.decoded for packets in read_captures([capture], Tally())])
    decoded["time"] -= decoded["time"].min()
    return decoded


def _moved(decoded: np.ndarray, start: int, prefix: int = 0) -> Packets:
    """The meter reads only the decoded headers, and of the frames their number."""
    decoded = decoded.view(np.uint8).copy().view(decoded.dtype)
    decoded["time"] += start
    if prefix:
        decoded["src_hi"] = decoded["dst_hi"] = prefix
    return Packets(np.empty(0, np.uint8), decoded, decoded)
