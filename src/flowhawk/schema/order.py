"""One order for any set of flows, so that the order of the input never matters."""

import numpy as np

from flowhawk.schema.flow import FLOW

_MIXER = np.uint64(0x9E3779B97F4A7C15)
_BLOCK = 4096  # Records hashed at a time: few enough to stay in the processor's cache.


def _field_bits() -> np.ndarray:
    """A record as 64-bit words, with ones under its fields and zeros under its padding."""
    mask = np.zeros(FLOW.itemsize, "u1")
    for kind, offset, *_ in (FLOW.fields or {}).values():
        mask[offset : offset + kind.itemsize] = 0xFF
    return mask.view("u8")


_FIELD_BITS = _field_bits()


def tie_breaks(flows: np.ndarray) -> np.ndarray:
    """A hash of all fields of each FLOW record, which orders flows that start at the same time."""
    hashes = np.zeros(len(flows), "u8")
    records = flows.view(f"V{FLOW.itemsize}")  # Copied as blocks of bytes, not field by field.
    for first in range(0, len(flows), _BLOCK):
        words = np.ascontiguousarray(records[first : first + _BLOCK]).view("u8").reshape(-1, len(_FIELD_BITS))
        state = hashes[first : first + _BLOCK]
        for word in (words & _FIELD_BITS).T:
            state ^= word
            state *= _MIXER
            state ^= state >> np.uint64(32)
    return hashes


def start_order(flows: np.ndarray) -> np.ndarray:
    """The indices that put FLOW records in order of start, then of `tie_breaks`."""
    return np.lexsort((tie_breaks(flows), flows["start"]))
