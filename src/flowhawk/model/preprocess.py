"""A table's columns as numbers, and the fitted scaling that a model applies to them."""

from __future__ import annotations

import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import polars as pl

CODE_MASK = (1 << 24) - 1
"""Text becomes a 24-bit code, which a float32 holds exactly."""


def text_code(text: str) -> int:
    """The code of a text value. It needs no vocabulary, so batches, files and machines all agree on it."""
    return zlib.crc32(text.strip().casefold().encode()) & CODE_MASK


def as_text(column: pl.Series) -> pl.Series:
    """A column as text, with whole numbers spelt as in a file: 1, not 1.0."""
    text = column.cast(str)
    return text.str.strip_suffix(".0") if column.dtype.is_float() else text


def encode(frame: pl.DataFrame, inputs: Sequence[str], text_inputs: Collection[str] = ()) -> np.ndarray:
    """The named columns as float32[rows, inputs]: numbers in the user's units, text as codes, NaN where empty."""
    import polars as pl

    encoded = np.empty((len(inputs), len(frame)), np.float32)
    for values, name in zip(encoded, inputs, strict=True):
        column = frame.get_column(name)
        if name in text_inputs:
            column = as_text(column).fill_null("")
            seen = column.unique()
            column = column.replace_strict(seen, [text_code(text) for text in seen], return_dtype=pl.Int32)
        values[:] = column.cast(pl.Float32, strict=False).to_numpy()
    return encoded.T


def signed_log(values: np.ndarray) -> np.ndarray:
    """log(1 + |x|) with the sign of x. Counts, sizes and times span many orders of magnitude."""
    return np.copysign(np.log1p(np.abs(values)), values)


@dataclass
class Scaling:
    """Encoded rows to what a graph takes. Each array has a value for each input."""

    low: np.ndarray
    high: np.ndarray
    """The range of the training rows. Values past it, Infinity too, are clipped; an empty cell counts as `low`."""
    centre: np.ndarray
    spread: np.ndarray
    log: bool = True
    categories: dict[int, list[int]] = field(default_factory=dict)
    """For each text input's position, the codes that get an indicator column. Other text sets none of them."""

    def __call__(self, encoded: np.ndarray) -> np.ndarray:
        scaled = np.fmin(np.fmax(encoded, self.low), self.high)
        if self.log:
            scaled = signed_log(scaled)
        scaled -= self.centre
        scaled /= self.spread
        if not self.categories:
            return scaled
        indicators = [encoded[:, [position]] == codes for position, codes in self.categories.items()]
        return np.hstack([np.delete(scaled, list(self.categories), axis=1), *indicators], dtype=np.float32)

    @property
    def width(self) -> int:
        """How many columns the graph takes."""
        return len(self.low) + sum(len(codes) - 1 for codes in self.categories.values())

    def settings(self) -> dict[str, Any]:
        arrays = {name: getattr(self, name).tolist() for name in _ARRAYS}
        return arrays | {"log": self.log, "categories": [[*item] for item in self.categories.items()]}

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Scaling:
        low, high, centre, spread = (np.array(settings[name], np.float32) for name in _ARRAYS)
        return cls(low, high, centre, spread, settings["log"], dict(settings["categories"]))


_ARRAYS = ("low", "high", "centre", "spread")
