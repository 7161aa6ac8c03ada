"""Finding a few fields in each line of JSON, without building the rest.

A field is known by a hash of its keys joined with points, so {"a": {"b": 1}} and {"a.b": 1} are the same field.
"""

import json
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from flowhawk.schema.compiled import inlined, kernel
from flowhawk.tables.lines import NEWLINE, Lines
from flowhawk.tables.spans import MIXER, Spans

DEEPEST = 8
"""Objects within more objects than this are passed over."""
RECORD, BROKEN, BLANK = range(3)

_QUOTE, _BACKSLASH, _OPEN, _CLOSE, _OPEN_LIST, _CLOSE_LIST, _COLON, _COMMA, _SPACE = b'"\\{}[]:, '
_POINT, _HASH, _SLASH, _NULL = b".#/n"


def find_fields(lines: Lines, spellings: Iterable[Sequence[str]]) -> tuple[Spans, np.ndarray]:
    """A column for each field, given by its spellings; and whether each line is a RECORD, BROKEN or BLANK.

    Text before the first brace, such as a syslog header, is passed over. A list or an object is given as written.
    """
    fields = tuple(map(tuple, spellings))
    bounds, states = np.zeros((len(lines), len(fields), 2), "i4"), np.empty(len(lines), "u1")
    _scan(lines.bytes, lines.ends, _hash_table(fields), np.zeros(DEEPEST + 1, "i8"), bounds, states)
    bounds[states != RECORD] = 0
    return Spans(lines.bytes, bounds, escaped=True), states


@lru_cache(maxsize=16)
def _hash_table(fields: tuple[tuple[str, ...], ...]) -> np.ndarray:
    """Each slot has a hash, and its column plus 1."""
    hashes = {}
    for column, spellings in reversed(list(enumerate(fields))):
        for key in (json.dumps(name, ensure_ascii=plain)[1:-1] for name in spellings for plain in (True, False)):
            mixed = 0
            for byte in key.encode():
                mixed = (mixed * 257 + byte) % 2**64
            hashes[mixed] = column + 1
    table = np.zeros((16 << len(hashes).bit_length(), 2), "u8")
    for mixed, column in hashes.items():
        slot = (mixed * MIXER >> 40) % len(table)
        while table[slot, 1]:
            slot = (slot + 1) % len(table)
        table[slot] = mixed, column
    return table.view("i8")


@inlined
def _column(table: np.ndarray, mixed: int) -> int:
    slot = (mixed * MIXER >> 40) & len(table) - 1
    while table[slot, 1] and table[slot, 0] != mixed:
        slot = (slot + 1) & len(table) - 1
    return table[slot, 1] - 1


@inlined
def _byte(data: np.ndarray, at: int) -> int:
    return data[np.uint64(at)]  # Unsigned, so that numba adds no test for a negative index.


@inlined
def _past_spaces(data: np.ndarray, at: int, end: int) -> int:
    while at < end and _byte(data, at) <= _SPACE:
        at += 1
    return at


@inlined
def _closing_quote(data: np.ndarray, at: int, end: int) -> int:
    while at < end and _byte(data, at) != _QUOTE:
        at += 1
        if _byte(data, at - 1) == _BACKSLASH:
            at += 1
            if at >= end:
                return end
    return at


@inlined
def _closing_bracket(data: np.ndarray, at: int, end: int) -> int:
    depth = 0
    while at < end:
        byte = _byte(data, at)
        if byte == _QUOTE:
            at = _closing_quote(data, at + 1, end)
        depth += (byte == _OPEN) + (byte == _OPEN_LIST) - (byte == _CLOSE) - (byte == _CLOSE_LIST)
        if depth == 0:
            break
        at += 1
    return min(at, end)


@inlined
def _record(data: np.ndarray, at: int, end: int, table: np.ndarray, prefixes: np.ndarray, bounds: np.ndarray) -> bool:
    """Read from after the first brace, and say whether the line is one object. `end` is the place of the newline."""
    depth = 0
    while True:
        at = _past_spaces(data, at, end)
        if _byte(data, at) == _QUOTE:
            mixed, at = prefixes[depth], at + 1
            while _byte(data, at) != _QUOTE:
                if _byte(data, at) == _BACKSLASH:
                    mixed, at = mixed * 257 + _BACKSLASH, at + 1
                if at == end:
                    return False
                mixed, at = mixed * 257 + _byte(data, at), at + 1
            at = _past_spaces(data, at + 1, end)
            if _byte(data, at) != _COLON:
                return False
            column, start = _column(table, mixed), _past_spaces(data, at + 1, end)
            byte = _byte(data, start)
            if byte == _OPEN and column < 0 and depth < DEEPEST:
                depth, at = depth + 1, start + 1
                prefixes[depth] = mixed * 257 + _POINT
                continue
            if byte == _QUOTE:
                start, stop = start + 1, _closing_quote(data, start + 1, end)
                at = stop + 1
            elif byte in (_OPEN, _OPEN_LIST):
                at = stop = _closing_bracket(data, start, end) + 1
            else:
                at = start
                while _byte(data, at) > _COMMA and _byte(data, at) != _CLOSE:
                    at += 1
                while _byte(data, at) > _SPACE and _byte(data, at) != _COMMA and _byte(data, at) != _CLOSE:
                    at += 1  # The plus sign of an exponent comes before the comma in ASCII.
                stop = start if byte == _NULL else at
            if at >= end:
                return False
            if column >= 0:
                bounds[column, 0], bounds[column, 1] = start, stop
            at = _past_spaces(data, at, end)
        while _byte(data, at) == _CLOSE:
            depth, at = depth - 1, _past_spaces(data, at + 1, end)
            if depth < 0:
                return at == end
        if _byte(data, at) != _COMMA:
            return False
        at += 1


@kernel
def _scan(
    data: np.ndarray, ends: np.ndarray, table: np.ndarray, prefixes: np.ndarray, bounds: np.ndarray, states: np.ndarray
) -> None:
    for row in range(len(ends)):
        end = ends[row]
        at = _past_spaces(data, ends[row - 1] + 1 if row else 0, end)
        if data[at] in (NEWLINE, _HASH, _SLASH):
            states[row] = BLANK
            continue
        while at < end and data[at] != _OPEN:
            at += 1
        states[row] = RECORD if at < end and _record(data, at + 1, end, table, prefixes, bounds[row]) else BROKEN
