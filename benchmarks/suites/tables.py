"""Flow tables and logs to verdicts: beside polars and XGBoost, in each format, and as the input grows."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.frame import FLOWHAWK, PYTHON, Bench, Result, Timing, rate, speedup
from benchmarks.table_inputs import LOGS, cic_table, log

PEER = Path(__file__).parent.parent / "xgboost_peer.py"
TRAINING_ROWS = 81_402  # Each of the public sample's once.


def detect(bench: Bench, table: Path) -> Timing:
    return bench.time([FLOWHAWK, "detect", table, "--verdicts", bench.scratch / "verdicts.csv"])


def measure(bench: Bench) -> Iterator[Result]:
    rows = 100_000 if bench.quick else 1_000_000
    training = cic_table(bench, TRAINING_ROWS, addresses=False)
    trees = bench.built("xgboost.ubj", lambda path: bench.time([PYTHON, PEER, "train", training, path]))
    detect(bench, cic_table(bench, 1000, addresses=True))  # Compiles, if that is still to do.
    for addresses, kind in ((False, "CSV"), (True, "CSV with addresses")):
        table = cic_table(bench, rows, addresses)
        ours = detect(bench, table)
        theirs = bench.time([PYTHON, PEER, "judge", table, trees, bench.scratch / "verdicts.csv"])
        yield speedup(f"{kind} to verdicts, {rows:,} rows", rows, "rows", ours, "polars and XGBoost", theirs, 4)
        tenth = detect(bench, cic_table(bench, rows // 10, addresses))
        growth = f"{tenth.cpu:.1f} to {ours.cpu:.1f} CPU s, {tenth.peak_mb:.0f} to {ours.peak_mb:.0f} MB"
        yield Result(f"{kind}, ten times the rows", growth, "", ours.cpu / tenth.cpu, at_most=11)
    for suffix in (".csv.gz", ".csv.zst", ".parquet"):
        timing = detect(bench, cic_table(bench, rows, True, suffix))
        yield Result(f"{suffix} with addresses to verdicts", rate(rows, "rows", timing))
    for kind in LOGS:
        yield Result(f"{kind} to verdicts", rate(rows, "rows", detect(bench, log(bench, kind, rows))))
