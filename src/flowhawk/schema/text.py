"""Amounts as they stand in a sentence."""

import math
from collections.abc import Sequence

_TIME_UNITS = (
    (172_800, 86_400, "days"),
    (7200, 3600, "h"),
    (120, 60, "min"),
    (0.9995, 1, "s"),
    (0.001, 0.001, "ms"),
    (-math.inf, 1e-6, "µs"),
)
"""From how many seconds on each unit is used, and its size."""


def time_text(seconds: float) -> str:
    amount, unit = next((seconds / size, unit) for least, size, unit in _TIME_UNITS if seconds >= least)
    return f"{amount:,.0f} {unit}" if amount >= 9.95 else f"{round(amount, 1):g} {unit}"


def count_text(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if round(count) == 1 else 's'}"


def bytes_text(count: float) -> str:
    size, unit = next(
        ((size, unit) for size, unit in ((1e9, "GB"), (1e6, "MB"), (1e3, "kB")) if count >= size), (1, "")
    )
    return f"{float(f'{count / size:.3g}'):,g} {unit}" if unit else count_text(count, "byte")


def some_text(values: Sequence[object], total: int | None = None, most: int = 8) -> str:
    """The first few values, and how many more there are."""
    more = (total or len(values)) - len(values[:most])
    return ", ".join(map(str, values[:most])) + (f" and {more:,} more" if more > 0 else "")
