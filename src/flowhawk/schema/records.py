"""Copying records as plain bytes, which numpy does about ten times faster than it copies them field by field."""

from collections.abc import Sequence

import numpy as np


def plain(records: np.ndarray) -> np.ndarray:
    """A view in which each record is one block of bytes."""
    return records.view(f"V{records.itemsize}")


def copied(records: np.ndarray) -> np.ndarray:
    """A contiguous copy."""
    return plain(records).copy().view(records.dtype)


def joined(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Arrays of one kind of record, end to end."""
    return np.concatenate([plain(part) for part in parts]).view(parts[0].dtype)
