"""A Zeek log to alerts: one process, and a standalone cluster of one and of two workers, by the wall clock."""

import math
import os
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from benchmarks.frame import FLOWHAWK, Bench, Result, UnavailableError
from benchmarks.table_inputs import log
from flowhawk.spark.needs import has_java
from tests.spark.standalone import standalone

FEW_ROWS = 2000
"""So few that the run is all start-up."""
DAILY_FLOWS, DAY_SECONDS = 1e9, 86_400
WORKERS = 2


def measure(bench: Bench) -> Iterator[Result]:
    if find_spec("pyspark") is None or not has_java():
        raise UnavailableError("needs the spark extra and Java")
    rows = 1_000_000 if bench.quick else 10_000_000
    few, many, eve = log(bench, "Zeek TSV", FEW_ROWS), log(bench, "Zeek TSV", rows), bench.scratch / "spark-eve.json"

    def seconds(path: Path, *options: str, variables: tuple[str, ...] = ()) -> float:
        eve.unlink(missing_ok=True)
        return bench.time(["env", *variables, FLOWHAWK, "detect", path, "--eve", eve, *options]).wall

    def result(name: str, wall: float, alerts: set[str]) -> Result:
        own = set(eve.read_text().splitlines())
        agreement = f"{len(own):,} alerts, {len(own & alerts):,} of them among one process's {len(alerts):,}"
        return Result(f"Zeek log, {rows:,} rows, {name}", f"{wall:.1f} s, {rows / wall:,.0f} rows/s", agreement)

    seconds(few)  # Fills the cache of compiled code.
    own_start, alone = seconds(few), seconds(many)
    alerts = set(eve.read_text().splitlines())
    yield Result(f"Zeek log, {rows:,} rows, one process", f"{alone:.1f} s, {rows / alone:,.0f} rows/s")
    with standalone(1) as cluster:
        variables = ("FLOWHAWK_SPARK_WAIT=600", *(f"{name}={value}" for name, value in cluster.environment.items()))
        yield result("one worker", seconds(many, "--spark", cluster.url, variables=variables), alerts)
        cluster.add_workers(WORKERS - 1)
        start, shared = (seconds(path, "--spark", cluster.url, variables=variables) for path in (few, many))
        yield result("two workers", shared, alerts)

    # Java's threads work beside the tasks, so every core of the machine is charged, up to two for each worker.
    cores = min(os.cpu_count() or 1, 2 * WORKERS)
    own_cost, cost = (alone - own_start) / rows, cores * (shared - start) / rows
    yield Result("Start-up, two workers", f"{start:.1f} s", f"one process: {own_start:.1f} s")
    yield Result("Cost of a row", f"{cost * 1e6:.1f} core-µs", f"one process: {own_cost * 1e6:.1f} µs")
    for count in (cores, 8, 32):
        gain = own_cost - cost / count
        size = f"from {(start - own_start) / gain:,.0f} rows" if gain > 0 else "at no size"
        yield Result(f"Spark pays on {count} cores" + " (worked out, not run)" * (count > cores), size)
    hours = DAILY_FLOWS * cost / 3600
    needed = (
        f"{hours:.1f} core-hours: {math.ceil(hours * 3600 / DAY_SECONDS)} to keep up, {math.ceil(hours)} for an hour"
    )
    yield Result("Cores for a billion flows a day (worked out)", needed)
