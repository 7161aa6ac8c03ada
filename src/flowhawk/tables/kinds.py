"""Whether a column that flowhawk does not know holds numbers or text."""

from collections import Counter
from collections.abc import Sequence

from flowhawk.tables.cells import NOT_A_NUMBER
from flowhawk.tables.source import Source

STRAY_SHARE = 0.01
"""A column of measurements may have this share of cells that are not numbers. Their rows are counted as unusable."""


def numeric_columns(source: Source, names: Sequence[str]) -> set[str]:
    """Decided by the whole file, since its first rows may all be empty or 0."""
    strays: Counter[str | None] = Counter()
    numbers: Counter[str] = Counter()
    varied = set()
    for rows in source.read(names, []) if names else ():
        for fault in rows.faults:
            strays[fault.column] += int(fault.rows.sum()) if fault.reason == NOT_A_NUMBER else 0
        for column in rows.frame:
            numbers[column.name] += column.count()
            if column.name not in varied and column.drop_nulls().n_unique() > 2:
                varied.add(column.name)
    return {name for name in names if strays[name] <= STRAY_SHARE * numbers[name] * (name in varied)}
