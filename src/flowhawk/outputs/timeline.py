"""Flows over time, in bounded memory whatever the span."""

from dataclasses import dataclass

import numpy as np

from flowhawk.outputs.wording import LAST_TIME
from flowhawk.schema.flow import DAY, HOUR, MINUTE, SECOND

STEPS = (
    *(1000 * milliseconds for milliseconds in (1, 5, 10, 50, 100, 500)),
    *(SECOND * seconds for seconds in (1, 5, 10, 30)),
    *(MINUTE * minutes for minutes in (1, 5, 10, 30)),
    *(HOUR * hours for hours in (1, 3, 6, 12)),
    *(DAY << doublings for doublings in range(20)),
)
"""Widths of a bin. Each divides the next, so that bins merge exactly."""
MOST_BINS = 8192
"""Only bins that hold a flow are kept, so a wrong clock in one packet costs one bin, not the resolution."""
MOST_COLUMNS = 300
STRAY_SHARE, STRAY_STRETCH = 0.005, 20
"""Flows at either end are left off the picture if they are this few, and would stretch it this many times."""


@dataclass(frozen=True)
class Columns:
    """Even steps of time."""

    start: int
    step: int
    benign: np.ndarray
    flagged: np.ndarray
    strays: int
    """Flows too far from the rest to draw."""

    @property
    def end(self) -> int:
        return self.start + self.step * len(self.benign)


class Timeline:
    def __init__(self) -> None:
        self.first, self.last = LAST_TIME, 0
        self._level = 0
        self._starts = np.zeros(0, np.int64)
        self._counts = np.zeros((2, 0))

    def add(self, times: np.ndarray, flagged: np.ndarray) -> None:
        times = times.clip(0, LAST_TIME)
        self.first, self.last = int(times.min(initial=self.first)), int(times.max(initial=self.last))
        self._count(times, np.array([~flagged, flagged]))

    def include(self, other: "Timeline") -> None:
        """Add flows that were counted elsewhere."""
        self.first, self.last = min(self.first, other.first), max(self.last, other.last)
        self._level = max(self._level, other._level)
        if len(other._starts):
            self._count(other._starts, other._counts)

    def _count(self, times: np.ndarray, counts: np.ndarray) -> None:
        starts = np.concatenate([self._starts, times])
        counts = np.concatenate([self._counts, counts], axis=1)
        while True:
            starts, which = np.unique(starts - starts % STEPS[self._level], return_inverse=True)
            counts = np.array([np.bincount(which, row) for row in counts])
            if len(starts) <= MOST_BINS:
                break
            self._level += 1
        self._starts, self._counts = starts, counts

    def columns(self, landmarks: list[int]) -> Columns | None:
        """The picture, which always covers the times in `landmarks`. None if there were no flows."""
        if not len(self._starts):
            return None
        shares = self._counts.sum(axis=0).cumsum() / self._counts.sum()
        first, last = self._starts[shares.searchsorted([STRAY_SHARE, 1 - STRAY_SHARE])].tolist()
        reach = STRAY_STRETCH * max(last - first, HOUR)
        near = self._starts[(self._starts >= first - reach) & (self._starts <= last + reach)]
        times = np.clip([near[0], near[-1], *landmarks], 0, LAST_TIME)
        first, last = int(times.min()), int(times.max())
        step = next(step for step in STEPS[self._level :] if last // step - first // step < MOST_COLUMNS)
        count, which = last // step - first // step + 1, self._starts // step - first // step
        shown = (which >= 0) & (which < count)
        benign, flagged = (np.bincount(which[shown], row[shown], count).astype(np.int64) for row in self._counts)
        return Columns(first - first % step, step, benign, flagged, int(self._counts[:, ~shown].sum()))
