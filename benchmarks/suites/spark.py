"""A Zeek log to alerts: one process, and a standalone cluster of one and of two workers, in CPU seconds."""

import cProfile
import pstats
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import flowhawk
from benchmarks.frame import FLOWHAWK, Bench, Command, Result, UnavailableError
from benchmarks.table_inputs import log
from flowhawk.engine.stages import Alerter
from flowhawk.spark.needs import has_java
from tests.spark.standalone import standalone

FEW_ROWS = 2000
"""So few that the run is all start-up."""
WORKERS = 2


def measure(bench: Bench) -> Iterator[Result]:
    if not (find_spec("pyspark") and find_spec("psutil") and has_java()):
        raise UnavailableError("needs the spark extra, psutil and Java")
    rows = 1_000_000 if bench.quick else 10_000_000
    few, many, eve = log(bench, "Zeek TSV", FEW_ROWS), log(bench, "Zeek TSV", rows), bench.scratch / "spark-eve.json"

    def seconds(path: Path, *options: str, variables: tuple[str, ...] = ()) -> tuple[Counter[str], float]:
        eve.unlink(missing_ok=True)
        return _cpu_and_wall(bench, ["env", *variables, FLOWHAWK, "detect", path, "--eve", eve, *options])

    def result(name: str, cpu: Counter[str], wall: float) -> Result:
        own = set(eve.read_text().splitlines())
        agreement = f"{len(own):,} alerts, {len(own & alerts):,} of them among one process's {len(alerts):,}"
        cost = f"{cpu.total():.1f} CPU s, {cpu['java']:.1f} of them Java's; {wall:.1f} s"
        return Result(f"Zeek log, {rows:,} rows, {name}", cost, agreement)

    own_start = bench.time([FLOWHAWK, "detect", few], repeats=2).cpu  # The first run fills the cache of compiled code.
    eve.unlink(missing_ok=True)
    alone = bench.time([FLOWHAWK, "detect", many, "--eve", eve])
    alerts = set(eve.read_text().splitlines())
    yield Result(f"Zeek log, {rows:,} rows, one process", f"{alone.cpu:.1f} CPU s; {alone.wall:.1f} s")
    with standalone(1) as cluster:
        variables = ("FLOWHAWK_SPARK_WAIT=600", *(f"{name}={value}" for name, value in cluster.environment.items()))
        yield result("one worker", *seconds(many, "--spark", cluster.url, variables=variables))
        cluster.add_workers(WORKERS - 1)
        (start, wait), (shared, wall) = (
            seconds(path, "--spark", cluster.url, variables=variables) for path in (few, many)
        )
        yield result("two workers", shared, wall)

    own_cost, cost = (alone.cpu - own_start) / rows, (shared.total() - start.total()) / rows
    yield Result("Start-up, two workers", f"{start.total():.1f} CPU s; {wait:.1f} s", f"one process: {own_start:.1f} s")
    yield Result("Cost of a row", f"{cost * 1e6:.1f} CPU µs", f"one process: {own_cost * 1e6:.1f} µs")
    serial = _detectors_cost(log(bench, "Zeek TSV", rows // 10)) / (rows // 10)
    yield Result("Of that, in the detectors' one task", f"at least {serial * 1e6:.1f} µs", "", own_cost / serial)
    for count in (WORKERS, 8, 32):
        row = serial + (cost - serial) / count
        size = f"from {(wait - own_start) / (own_cost - row):,.0f} rows" if row < own_cost else "at no size"
        billion = f"a billion flows take {1e9 * row / 3600:.1f} h"
        yield Result(f"Spark pays on {count} cores (worked out, not run)", size, billion)


def _cpu_and_wall(bench: Bench, command: Command) -> tuple[Counter[str], float]:
    """The CPU seconds, by program, that all our descendants use while the command runs, and the seconds that it takes.

    They are sampled, since nobody waits for an executor's Python processes.
    """
    import psutil

    def sample() -> dict[tuple[int, bool], float]:
        used = {}
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                used[process.pid, process.name() == "java"] = sum(process.cpu_times()[:2])
        return used

    before, latest = sample(), {}
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(bench.time, command)
        while not run.done():
            latest |= sample()
            time.sleep(0.2)
    cpu: Counter[str] = Counter()
    for (pid, is_java), used in latest.items():
        cpu["java" if is_java else "python"] += used - before.get((pid, is_java), 0)
    return cpu, run.result().wall


def _detectors_cost(path: Path) -> float:
    """Seconds that one process spends in the detectors. On Spark, their task must sort the flows as well."""
    profile = cProfile.Profile(time.thread_time)
    profile.runcall(flowhawk.detect, path)
    return pstats.Stats(profile).stats[cProfile.label(Alerter.review.__code__)][3]
