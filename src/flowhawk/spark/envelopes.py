"""An envelope holds a record between stages, with the sort key that restores its order however the blocks arrive."""

from collections.abc import Iterable, Iterator
from operator import itemgetter

import numpy as np

from flowhawk.schema.order import tie_breaks
from flowhawk.schema.records import copied, plain
from flowhawk.spark.blocks import Block, records_in
from flowhawk.tables.sorting import sort_records

TURN = ("time", "tie", "place")
"""The sort key: a time, a number that orders equal times, and the record's place in the input."""
PIECE_BITS = 40
"""A place in the input is a piece's number, shifted by this, plus a row's number in that piece."""


def envelope_layout(record: np.dtype, numbers: int = 0) -> np.dtype:
    """`numbers` is the room for what a stage has worked out about the record."""
    turn = [("time", "i8"), ("tie", "u8"), ("place", "i8")]
    return np.dtype([*turn, ("record", record), ("numbers", "f4", (numbers,))], align=True)


def wrapped(records: np.ndarray, turn: Iterable[np.ndarray | int], numbers: np.ndarray | None = None) -> np.ndarray:
    envelopes = np.zeros(len(records), envelope_layout(records.dtype, 0 if numbers is None else numbers.shape[1]))
    plain(envelopes["record"])[:] = plain(records)
    for name, values in zip(TURN, turn, strict=True):
        envelopes[name] = values
    if numbers is not None:
        envelopes["numbers"] = numbers
    return envelopes


def unwrapped(envelopes: np.ndarray) -> np.ndarray:
    return copied(envelopes["record"])


def turn_of(envelopes: np.ndarray) -> list[np.ndarray]:
    return [envelopes[name] for name in TURN]


def by_start(records: np.ndarray, places: np.ndarray | int = 0) -> np.ndarray:
    """Envelopes of records that have a flow, in the order in which one process takes a table's."""
    return wrapped(records, (records["flow"]["start"], tie_breaks(records["flow"]), places))


def in_turn(blocks: Iterable[Block], layout: np.dtype) -> Iterator[np.ndarray]:
    """Sorted batches. A large partition is sorted on disk, so that one busy host cannot exhaust an executor."""
    return sort_records(records_in(blocks, layout), keys=[itemgetter(name) for name in TURN])
