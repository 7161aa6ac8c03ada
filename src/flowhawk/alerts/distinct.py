"""The distinct hosts, ports or domains of an incident, in bounded memory."""

import numpy as np

EXACT_UP_TO = 1 << 16
"""Distinct values are counted exactly up to here, and beyond it estimated to about half a percent."""
LISTED = 8
"""An alert lists this many of the busiest values..."""
KEPT = 1024
"""...and this many are kept."""


class Distinct:
    """Counts distinct values with a k-minimum-values sketch of their hashes, and keeps the busiest ones."""

    def __init__(self, dtype: np.dtype) -> None:
        self.smallest = np.empty(0, np.uint64)
        self.busiest = np.empty(0, [("key", "u8"), ("count", "i8"), ("value", dtype)])
        """The busiest come first, and equally busy ones are sorted by value."""

    def add(self, keys: np.ndarray, values: np.ndarray, counts: np.ndarray) -> None:
        if not len(keys):
            return
        held = len(self.busiest)
        if held == 1 and (keys == self.busiest["key"]).all():  # Most incidents have one source or one target.
            self.busiest["count"], self.busiest["value"] = self.busiest["count"] + counts.sum(), values[-1]
            return
        # Reversed, so that a value stands as it was last seen.
        unique, last, which = np.unique(np.concatenate((self.busiest["key"], keys))[::-1], True, True)
        sums = np.bincount(which, np.concatenate((self.busiest["count"], counts))[::-1])
        kept = np.argsort(-sums, kind="stable")[:KEPT]
        places = held + len(keys) - 1 - last[kept]
        busiest = np.empty(len(kept), self.busiest.dtype)
        busiest["key"], busiest["count"] = unique[kept], sums[kept]
        busiest["value"][places < held] = self.busiest["value"][places[places < held]]
        busiest["value"][places >= held] = values[places[places >= held] - held]
        ties = (busiest["value"]["lo"], busiest["value"]["hi"]) if values.dtype.names else (busiest["value"],)
        self.busiest = busiest.take(np.lexsort((*ties, -busiest["count"])))
        self.count(unique)

    def count(self, keys: np.ndarray) -> None:
        """Count hashes without keeping their values. There must be at least one."""
        merged = np.sort(np.concatenate((self.smallest, keys if self.exact else keys[keys < self.smallest[-1]])))
        self.smallest = merged[np.append(True, merged[1:] != merged[:-1])][: EXACT_UP_TO + 1]

    def most(self, count: int = LISTED) -> np.ndarray:
        return self.busiest["value"][:count]

    @property
    def exact(self) -> bool:
        return len(self.smallest) <= EXACT_UP_TO

    def __len__(self) -> int:
        return len(self.smallest) if self.exact else round(EXACT_UP_TO * 2.0**64 / float(self.smallest[-1]))


def among(keys: np.ndarray, others: np.ndarray) -> np.ndarray:
    """As `np.isin`, which takes ten times as long for a few keys."""
    others = np.sort(others)
    return others[np.searchsorted(others, keys) % len(others)] == keys if len(others) else np.zeros(len(keys), bool)
