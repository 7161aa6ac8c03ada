"""Training on a table the size of the full CSE-CIC-IDS2018."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.frame import FLOWHAWK, Bench, Result, rate

FULL_ROWS = 16_000_000
FILES = 10


def measure(bench: Bench) -> Iterator[Result]:
    rows = FULL_ROWS // 10 if bench.quick else FULL_ROWS
    folder = bench.built(f"repeated-2018-{rows}", lambda path: _repeat(bench.data, rows, path))
    timing = bench.time([FLOWHAWK, "train", folder, "-o", bench.scratch / "large.fhm", "--epochs", "1"])
    title = f"Train on {rows:,} different rows, one epoch, peak memory"
    yield Result(title, rate(rows, "rows", timing), "", timing.peak_mb, at_most=8000, unit="MB")


def _repeat(data: Path, rows: int, folder: Path) -> None:
    """Each copy of a row is marked in a column that is otherwise 0, so that none is dropped as a duplicate."""
    import polars as pl

    sample = pl.read_csv(data / "tables" / "ids2018" / "train.csv.gz", infer_schema=False)
    sample = sample.with_columns(pl.exclude("Label").cast(pl.Float32, strict=False)).lazy()
    folder.mkdir()
    own = rows // FILES
    for number in range(FILES):
        marked = pl.int_range(number * own, (number + 1) * own).shuffle(number).alias("Fwd Blk Rate Avg")
        repeated = sample.select(pl.all().gather(pl.int_range(own) % pl.len())).with_columns(marked)
        repeated.collect().write_parquet(folder / f"{number}.parquet", compression="lz4")
