"""Ordinary traffic to alerts and to a CSV of flows, and how both grow with the input."""

from collections.abc import Iterator

from benchmarks.frame import FLOWHAWK, Bench, Result, Timing, speedup
from benchmarks.inputs import NFSTREAM, everyday, nfstream, warm_up

ALERT_TARGETS = {2_000_000: 5, 20_000_000: 15}
CSV_TARGETS = {2_000_000: 10, 20_000_000: 10}


def measure(bench: Bench) -> Iterator[Result]:
    count = 200_000 if bench.quick else 2_000_000
    small, large = everyday(bench, count), everyday(bench, 10 * count)
    csv = bench.scratch / "flows.csv"
    warm_up(bench)

    alerts = [bench.time([FLOWHAWK, "detect", capture], repeats=2) for capture in (small, large)]
    for size, capture, ours in ((count, small, alerts[0]), (10 * count, large, alerts[1])):
        theirs, target = bench.time(nfstream(capture)), ALERT_TARGETS.get(size)
        yield speedup(f"Capture to alerts, {size:,} packets", size, "packets", ours, NFSTREAM, theirs, target)
    yield Result("Capture to alerts, peak memory", f"{10 * count:,} packets", "", alerts[1].peak_mb, None, 500, "MB")
    yield _growth("Capture to alerts", *alerts)

    flows = [bench.time([FLOWHAWK, "flows", capture, "-o", csv], repeats=2) for capture in (small, large)]
    for size, capture, ours in ((count, small, flows[0]), (10 * count, large, flows[1])):
        theirs = bench.time(nfstream(capture, csv))
        name = f"Capture to flow CSV, {size:,} packets"
        yield speedup(name, size, "packets", ours, f"{NFSTREAM} to_csv", theirs, CSV_TARGETS.get(size))
    yield _growth("Capture to flow CSV", *flows)


def _growth(name: str, small: Timing, large: Timing) -> Result:
    ours, before = (f"{timing.cpu:.2f} CPU s, {timing.peak_mb:.0f} MB" for timing in (large, small))
    return Result(f"{name}, ten times the input", ours, f"itself: {before}", large.cpu / small.cpu, at_most=11)
