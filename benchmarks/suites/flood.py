"""A flood of one-packet flows, each from another source, to alerts."""

from collections.abc import Iterator

from benchmarks.frame import FLOWHAWK, Bench, Result, rate, speedup
from benchmarks.inputs import NFSTREAM, flood, nfstream, warm_up


def measure(bench: Bench) -> Iterator[Result]:
    # The peer holds every flow of a flood in memory, so only the smaller one is put to it.
    count = 100_000 if bench.quick else 1_000_000
    small, large = flood(bench, count), flood(bench, 10 * count)
    warm_up(bench)
    ours, theirs = bench.time([FLOWHAWK, "detect", small]), bench.time(nfstream(small))
    yield speedup(f"Flood to alerts, {count:,} flows", count, "flows", ours, NFSTREAM, theirs, 5)
    for name, command in (("alerts", ["detect"]), ("Parquet", ["flows", "-o", bench.scratch / "flows.parquet"])):
        timing = bench.time([FLOWHAWK, *command, large])
        title = f"Flood to {name}, {10 * count:,} flows, peak memory"
        yield Result(title, rate(10 * count, "flows", timing), "", timing.peak_mb, at_most=500, unit="MB")
