"""Cells as places in a block of text, and the columns made from them.

Logs repeat a few words in most columns and hold short numbers in the rest. Reading those in place is several times
faster than making a string of each cell, and it has almost no fixed cost, which counts in a folder of small logs.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from flowhawk.schema.compiled import inlined, kernel
from flowhawk.tables.cells import Style, to_numbers
from flowhawk.tables.lines import NEWLINE, Lines
from flowhawk.tables.source import Fault

MIXER = 0x1E3779B97F4A7C15
"""Spreads a hash over the slots of a table."""

_TAB, _RETURN, _HASH, _MINUS, _POINT, _ZERO = b"\t\r#-.0"
_POWERS = 10.0 ** np.arange(19)
_MOST_WORDS = 1 << 12
"""A column with more different cells than this in a block is given as plain text."""


@dataclass
class Spans:
    data: np.ndarray
    bounds: np.ndarray
    """By row and column, where the cell starts and ends. Both are 0 if the row lacks it."""
    escaped: bool = False
    """Whether text may have JSON's escapes."""

    @staticmethod
    def of_tabs(lines: Lines, width: int, positions: Sequence[int]) -> tuple["Spans", np.ndarray]:
        """The cells at these positions, and which lines are rows of `width` cells."""
        columns = np.full(width, -1)
        columns[list(positions)] = np.arange(len(positions))
        bounds, regular = np.zeros((len(lines), len(positions), 2), "i4"), np.empty(len(lines), bool)
        _cut(lines.bytes, lines.ends, columns, bounds, regular)
        return Spans(lines.bytes, bounds), regular

    def has(self, columns: Sequence[int]) -> np.ndarray:
        """Which rows have any of these cells."""
        return np.count_nonzero(self.bounds[:, list(columns), 0], axis=1) > 0

    def only(self, rows: np.ndarray) -> "Spans":
        return self if rows.all() else Spans(self.data, self.bounds[rows], self.escaped)

    def frame(self, columns: Mapping[str, int], numbers: Sequence[str]) -> tuple[pl.DataFrame, list[Fault]]:
        """`numbers` as floats and the other columns as text, and the rows that have text where a number belongs."""
        values = np.empty((len(numbers), len(self.bounds)))
        _read_numbers(self.data, self.bounds, np.array([columns[name] for name in numbers], "i8"), values)
        faults = []
        for at in np.flatnonzero(np.isinf(values).any(axis=1)).tolist():
            name, odd = numbers[at], np.isinf(values[at])
            read, strays = to_numbers(self._strings(self.bounds[odd, columns[name]]).to_frame(name), [name], Style())
            values[at, odd] = read[name].to_numpy()
            for fault in strays:
                odd[odd] = fault.rows
                faults.append(Fault(fault.reason, odd, name))
        series = [pl.Series(name, column, nan_to_null=True) for name, column in zip(numbers, values, strict=True)]
        others = [name for name in columns if name not in numbers]
        series += map(pl.Series.alias, self.texts([columns[name] for name in others]), others)
        return pl.DataFrame(series), faults

    def texts(self, columns: Sequence[int]) -> Iterator[pl.Series]:
        """Each as an Enum if it has few different cells. A missing cell is empty."""
        most = min(len(self.bounds), _MOST_WORDS)
        codes, firsts = np.empty((len(columns), len(self.bounds)), "u4"), np.empty((len(columns), most, 2), "i4")
        slots, counts = np.zeros((len(columns), 2 << most.bit_length()), "i2"), np.zeros(len(columns), "i8")
        _number_words(self.data, self.bounds, np.array(columns, "i8"), slots, firsts, counts, codes)
        for column, count, first, code in zip(columns, counts, firsts, codes, strict=True):
            if not 0 < count <= most:
                yield self._strings(self.bounds[:, column])
                continue
            words = self._strings(first[:count])
            try:
                yield pl.Series(code).cat.to(pl.Enum(words))
            except (ValueError, pl.exceptions.PolarsError):  # Two spellings of one word.
                yield words.gather(code)

    def _strings(self, cells: np.ndarray) -> pl.Series:
        cells = np.ascontiguousarray(cells)
        joined = np.empty(len(cells) + (cells[:, 1] - cells[:, 0]).sum(), "u1")
        _join(self.data, cells, joined)
        text = joined.tobytes().decode(errors="replace")
        strings = pl.Series(text.split("\n")[:-1], dtype=pl.String)
        if self.escaped and "\\" in text:
            return ('"' + strings + '"').str.json_path_match("$").fill_null(strings)  # A list stays as written.
        return strings


@kernel
def _cut(data: np.ndarray, ends: np.ndarray, columns: np.ndarray, bounds: np.ndarray, regular: np.ndarray) -> None:
    first = 0
    for row in range(len(ends)):
        end = ends[row] - (ends[row] > first and data[ends[row] - 1] == _RETURN)
        start, position = first, 0
        while start <= end and position < len(columns):
            at = start
            while at < end and data[np.uint64(at)] != _TAB:
                at += 1
            if columns[position] >= 0:
                bounds[row, columns[position], 0], bounds[row, columns[position], 1] = start, at
            start, position = at + 1, position + 1
        regular[row] = start > end and position == len(columns) and data[first] != _HASH and data[first] != _TAB
        first = ends[row] + 1


@inlined
def _number(data: np.ndarray, start: int, end: int) -> float:
    """NaN for no value. Infinity for all but digits with a point that a float holds exactly: polars reads those."""
    if start == end or (start + 1 == end and data[start] == _MINUS):
        return np.nan
    digits, point = 0, end - 1
    for at in range(start, end):
        byte = data[np.uint64(at)]
        if _ZERO <= byte <= _ZERO + 9:
            digits = digits * 10 + (byte - _ZERO)
        elif byte == _POINT and point == end - 1 and at < point:
            point = at
        else:
            return np.inf
    return digits / _POWERS[end - 1 - point] if end - start < len(_POWERS) and digits <= 1 << 53 else np.inf


@kernel
def _read_numbers(data: np.ndarray, bounds: np.ndarray, columns: np.ndarray, values: np.ndarray) -> None:
    for row in range(len(bounds)):
        for at in range(len(columns)):
            values[at, row] = _number(data, bounds[row, columns[at], 0], bounds[row, columns[at], 1])


@inlined
def _same(data: np.ndarray, start: int, end: int, other_start: int, other_end: int) -> bool:
    if end - start != other_end - other_start:
        return False
    differ = 0
    for at in range(end - start):
        differ |= data[np.uint64(start + at)] ^ data[np.uint64(other_start + at)]
    return differ == 0


@kernel
def _number_words(
    data: np.ndarray,
    bounds: np.ndarray,
    columns: np.ndarray,
    slots: np.ndarray,
    firsts: np.ndarray,
    counts: np.ndarray,
    codes: np.ndarray,
) -> None:
    """Give each cell the number of its word, and each word its first cell. A column is given up when it overflows."""
    most, mask = firsts.shape[1], slots.shape[1] - 1
    for row in range(len(bounds)):
        for at in range(len(columns)):
            if counts[at] > most:
                continue
            start, end, mixed = bounds[row, columns[at], 0], bounds[row, columns[at], 1], 0
            for place in range(start, end):
                mixed = mixed * 257 + data[np.uint64(place)]
            slot = np.int64(mixed * MIXER >> 40) & mask
            word = slots[at, slot] - 1
            while word >= 0 and not _same(data, start, end, firsts[at, word, 0], firsts[at, word, 1]):
                slot = (slot + 1) & mask
                word = slots[at, slot] - 1
            if word < 0:
                word, counts[at] = counts[at], counts[at] + 1
                if word < most:
                    firsts[at, word, 0], firsts[at, word, 1], slots[at, slot] = start, end, word + 1
            codes[at, row] = word


@kernel
def _join(data: np.ndarray, cells: np.ndarray, joined: np.ndarray) -> None:
    written = 0
    for row in range(len(cells)):
        for at in range(cells[row, 0], cells[row, 1]):
            joined[np.uint64(written)], written = data[np.uint64(at)], written + 1
        joined[written], written = NEWLINE, written + 1
