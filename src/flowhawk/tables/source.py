"""What every container of rows gives: CSV, JSON lines, Parquet, a frame in memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import polars as pl

from flowhawk.schema.errors import InputError

Progress = Callable[[int], None] | None
"""Told how many bytes of the file have been consumed so far."""

BATCH_CELLS = 1 << 22


def batch_rows(columns: int) -> int:
    """The most rows in a batch, so that its memory does not grow with a table's width."""
    return min(BATCH_CELLS // max(columns, 1), 1 << 16)


class NotATableError(InputError):
    """The file is something else, rather than a table with a fault."""


@dataclass
class Fault:
    """Rows that cannot be used, for one reason."""

    reason: str
    rows: np.ndarray
    """A flag for each row of the frame."""
    column: str | None = None


@dataclass
class Rows:
    """A stretch of a table."""

    frame: pl.DataFrame
    places: np.ndarray
    """Each row's line in the file, or its number where there are no lines."""
    faults: list[Fault] = field(default_factory=list)
    passed_over: dict[str, Sequence[int] | np.ndarray] = field(default_factory=dict)
    """By reason, the places of lines that are not rows."""
    damage: str | None = None
    """Why the file ends early."""


class Source(Protocol):
    """Rows that can be read any number of times."""

    name: str
    unit: str
    """What `Rows.places` counts: "line" or "row"."""
    headers: dict[str, str]
    """From each column's name to its spelling in the file."""

    def read(self, numbers: Sequence[str], others: Sequence[str], progress: Progress = None) -> Iterator[Rows]:
        """`numbers` as floats, and `others` as stored: text, or a typed container's own type."""

    def sample(self, numbers: Sequence[str], others: Sequence[str]) -> pl.DataFrame:
        """The same, of the first rows."""
