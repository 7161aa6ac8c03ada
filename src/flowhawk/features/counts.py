"""Capped hash tables, and the fading count that detectors are built from."""

from typing import Any, NamedTuple

import numpy as np

from flowhawk.features.state import State
from flowhawk.features.traits import AHEAD, PROBES, expect, first_slot, mix
from flowhawk.schema.compiled import inlined, kernel

FORGOTTEN_AFTER = 4
"""A key that has been silent for this many windows is new again."""
ABSENT = -1

HEAD = [("key", "u8"), ("first", "i8"), ("last", "i8"), ("value", "f8")]
"""The fields that every table's entries begin with. `value` says how much an entry is worth keeping."""


def new_table(state: State, name: str, slots: int, fields: list[Any]) -> np.ndarray:
    """`slots` is a power of two. One more entry follows them, which stays blank."""
    return state.array(name, (slots + 1,), np.dtype(HEAD + fields, align=True))


@inlined
def _slot(table: np.ndarray, key: int, probe: int) -> int:
    return (first_slot(table[:-1], key) + probe) & (len(table) - 2)


@inlined
def locate(table: np.ndarray, key: int, now: int, window: int) -> int:
    """The key's slot, or ABSENT."""
    tag = np.uint64(key) | np.uint64(1)
    for probe in range(PROBES):
        slot = _slot(table, key, probe)
        if table[slot].key == tag:
            return slot if now - table[slot].last < FORGOTTEN_AFTER * window else ABSENT
        if table[slot].key == 0:
            break
    return ABSENT


@inlined
def claim(table: np.ndarray, key: int, now: int, window: int, evicted: np.ndarray) -> int:
    """The key's slot, made blank if the key is new. A full table gives up its weakest entry, and counts it."""
    tag, chosen, least = np.uint64(key) | np.uint64(1), 0, np.inf
    for probe in range(PROBES):
        slot = _slot(table, key, probe)
        entry = table[slot]
        idle = (now - entry.last) / window
        if entry.key == tag and idle < FORGOTTEN_AFTER:
            return slot
        if entry.key == tag or entry.key == 0:
            chosen, least = slot, -1.0
            break
        strength = (entry.value + 1e-9) / (1 + idle * idle) if idle < FORGOTTEN_AFTER else -1.0
        if strength < least:
            chosen, least = slot, strength
    evicted[0] += least >= 0
    table[chosen] = table[len(table) - 1]
    table[chosen].key, table[chosen].first, table[chosen].last = tag, now, now
    return chosen


@inlined
def faded(entry: np.record, now: int, window: int) -> float:
    return entry.value * np.exp(np.float32(min(entry.last - now, 0) / window))


@kernel
def _mix_in(keys: np.ndarray, column: np.ndarray) -> None:
    for row in range(len(keys)):
        keys[row] = mix(keys[row], column[row])


def keyed(*columns: np.ndarray | int) -> np.ndarray:
    """A well-mixed 64-bit key for each row of the columns. A plain number stands for a column of it."""
    keys = np.full(max(np.size(column) for column in columns if np.ndim(column)), 0x243F6A8885A308D3, np.uint64)
    for column in columns:
        _mix_in(keys, np.array(column, np.uint64) if np.ndim(column) else np.full(len(keys), column, np.uint64))
    return keys


@kernel
def _add(
    table: np.ndarray,
    evicted: np.ndarray,
    window: int,
    keys: np.ndarray,
    amounts: np.ndarray,
    times: np.ndarray,
    where: np.ndarray,
    before: np.ndarray,
    ages: np.ndarray,
) -> None:
    for row in range(len(keys)):
        if not where[row]:
            continue
        expect(table[:-1], keys[min(row + AHEAD, len(keys) - 1)])
        now, amount = times[row], amounts[row]
        slot = claim(table, keys[row], now, window, evicted) if amount > 0 else locate(table, keys[row], now, window)
        if slot != ABSENT:
            entry = table[slot]
            before[row], ages[row] = faded(entry, now, window), now - entry.first
            if amount:
                entry.value, entry.last = max(before[row] + amount, 0), now


class Counted(NamedTuple):
    before: np.ndarray
    """Each row's count as the rows before it left it; 0 for a new key."""
    age: np.ndarray
    """The time since its key was first counted."""


class Counts:
    """A count for each key, which fades by a factor of e in each window. It reads as "in about the last window"."""

    def __init__(self, state: State, name: str, window: int, slots: int = 1 << 16) -> None:
        self.window = window
        self._table = new_table(state, name, slots, [])
        self._evicted = state.evictions("weak counts")

    def add(self, keys: np.ndarray, amounts: np.ndarray | float, times: np.ndarray, where: np.ndarray) -> Counted:
        """Count the rows that `where` marks, which come in order of time. An amount of 0 only reads the count."""
        before, ages = np.zeros(len(keys)), np.zeros(len(keys), np.int64)
        if where.any():
            _add(
                self._table,
                self._evicted,
                self.window,
                keys,
                np.full(len(keys), amounts, "f8"),
                times,
                where,
                before,
                ages,
            )
        return Counted(before, ages)

    def is_new(self, keys: np.ndarray, times: np.ndarray, where: np.ndarray) -> np.ndarray:
        """Which of the marked rows are the first of their key."""
        return where & (self.add(keys, 1, times, where).before == 0)

    def total(self, keys: np.ndarray, amounts: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Count the rows whose amount is not 0, and give each of those its count with itself included."""
        return self.add(keys, amounts, times, amounts != 0).before + amounts
