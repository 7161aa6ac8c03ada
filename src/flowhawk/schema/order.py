"""One order for any set of flows, so that the order of the input never matters."""

import numpy as np

from flowhawk.schema.compiled import kernel
from flowhawk.schema.flow import FLOW
from flowhawk.schema.records import copied

_MIXER = np.uint64(0x9E3779B97F4A7C15)
_BLOCK = 2048  # Records hashed at a time: few enough to stay in the processor's cache.


def _field_bits() -> np.ndarray:
    """A record as 64-bit words, with ones under its fields and zeros under its padding."""
    mask = np.zeros(FLOW.itemsize, "u1")
    for kind, offset, *_ in (FLOW.fields or {}).values():
        mask[offset : offset + kind.itemsize] = 0xFF
    return mask.view("u8")


_FIELD_BITS = _field_bits()


@kernel
def _hash(words: np.ndarray, hashes: np.ndarray) -> None:
    for row in range(len(words)):
        state = np.uint64(0)
        for place in range(len(_FIELD_BITS)):
            state = (state ^ words[row, place] & _FIELD_BITS[place]) * _MIXER
            state ^= state >> np.uint64(32)
        hashes[row] = state


def tie_breaks(flows: np.ndarray) -> np.ndarray:
    """A hash of all fields of each FLOW record, which orders flows that start at the same time."""
    hashes = np.empty(len(flows), "u8")
    for first in range(0, len(flows), _BLOCK):
        _hash(copied(flows[first : first + _BLOCK]).view("u8").reshape(-1, len(_FIELD_BITS)), hashes[first:])
    return hashes


def start_order(flows: np.ndarray) -> np.ndarray:
    """The indices that put FLOW records in order of start, then of `tie_breaks`."""
    return np.lexsort((tie_breaks(flows), flows["start"]))
