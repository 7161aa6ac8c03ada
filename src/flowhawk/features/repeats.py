"""Finds the repeats among names. Traffic asks for few different ones, and making a Python object of each is slow."""

import secrets

import numpy as np

from flowhawk.schema.compiled import inlined, kernel

_MIXER = secrets.randbits(62) | 1  # Chosen anew in each run, so that no sender can make names that share a slot.


@inlined
def _is_same(texts: np.ndarray, row: int, other: int, length: int) -> bool:
    differ = 0
    for at in range(min(length + 1, texts.shape[1])):
        differ |= texts[row, at] ^ texts[other, at]
    return differ == 0


@kernel
def _number(texts: np.ndarray, mixer: int, slots: np.ndarray, firsts: np.ndarray, numbers: np.ndarray) -> int:
    count, mask = 0, len(slots) - 1
    for row in range(len(texts)):
        length = mixed = 0
        while length < texts.shape[1] and texts[row, length]:
            mixed, length = (mixed + texts[row, length]) * mixer, length + 1
        slot = mixed >> 32 & mask
        while slots[slot] and not _is_same(texts, row, firsts[slots[slot] - 1], length):
            slot = (slot + 1) & mask
        if not slots[slot]:
            firsts[count], count = row, count + 1
            slots[slot] = count
        numbers[row] = slots[slot] - 1
    return count


def distinct_names(names: np.ndarray) -> tuple[list[bytes], np.ndarray]:
    """The different names in an array of byte strings, and which of them each row has. A zero byte ends a name."""
    firsts, numbers = np.empty((2, len(names)), np.int64)
    slots = np.zeros(2 << len(names).bit_length(), np.int32)
    count = _number(names.copy()[:, None].view(np.uint8), _MIXER, slots, firsts, numbers)
    return names[firsts[:count]].tolist(), numbers
