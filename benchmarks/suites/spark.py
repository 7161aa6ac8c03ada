"""A Zeek log to alerts: one process, and a standalone cluster of one and of two workers, by the wall clock."""

import cProfile
import os
import pstats
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import flowhawk
from benchmarks.frame import FLOWHAWK, Bench, Result, UnavailableError
from benchmarks.table_inputs import log
from flowhawk.engine.stages import Alerter
from flowhawk.spark.needs import has_java
from tests.spark.standalone import standalone

FEW_ROWS = 2000
"""So few that the run is all start-up."""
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
    serial = _detectors_cost(log(bench, "Zeek TSV", rows // 10)) / (rows // 10)
    yield Result("Of that, in the detectors' one task", f"at least {serial * 1e6:.1f} µs", "", own_cost / serial)
    for count in (cores, 8, 32):
        row = serial + (cost - serial) / count
        size = f"from {(start - own_start) / (own_cost - row):,.0f} rows" if row < own_cost else "at no size"
        billion = f"a billion flows take {1e9 * row / 3600:.1f} h"
        yield Result(f"Spark pays on {count} cores" + " (worked out, not run)" * (count > cores), size, billion)


def _detectors_cost(path: Path) -> float:
    """Seconds that one process spends in the detectors. On Spark, their task must sort the flows as well."""
    profile = cProfile.Profile()
    profile.runcall(flowhawk.detect, path)
    return pstats.Stats(profile).stats[cProfile.label(Alerter.review.__code__)][3]
