"""A table of the size of CSE-CIC-IDS2018, with addresses, so that it must be sorted on disk."""

from collections.abc import Iterator

from benchmarks.frame import Bench, Result, rate
from benchmarks.suites.tables import detect
from benchmarks.table_inputs import cic_table


def measure(bench: Bench) -> Iterator[Result]:
    rows = 1_600_000 if bench.quick else 16_000_000
    timing = detect(bench, cic_table(bench, rows, True, ".csv.zst"))
    title = f"CSV to verdicts, {rows:,} rows, peak memory"
    yield Result(title, rate(rows, "rows", timing), "", timing.peak_mb, at_most=1000, unit="MB")
