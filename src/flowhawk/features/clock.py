"""The detectors' clock. It follows the flows' own times, and never runs backwards."""

import numpy as np

from flowhawk.features.state import State
from flowhawk.schema.compiled import Record, inlined, kernel
from flowhawk.schema.flow import SECOND

BEHIND = 900 * SECOND
"""Logs write a connection up to this long after its last packet. One that ended earlier still is on another clock."""
CONVINCING = 64
"""After this many such flows in a row, their clock is taken to have been set back, and time goes on from there."""

_CLOCK = np.dtype([("latest", "i8"), ("shift", "i8"), ("behind", "i8"), ("started", "i8"), ("left", "i8", 2)])
"""`latest` is the newest start so far, and `shift` is added so that time never runs backwards. `behind` counts the
flows in a row that lay far behind. When time is set back, `left` keeps the `latest` and the `shift` from before."""


@inlined
def _reach(clock: Record, time: int) -> None:
    """Where two exporters' clocks take turns, going back to the later one is no leap in time."""
    if clock.left[0] and time > clock.latest + BEHIND and time > clock.left[0] - BEHIND:
        clock.shift, clock.left[0] = max(clock.left[1], clock.latest + clock.shift - time), 0
    clock.latest = max(clock.latest, time)


@kernel
def _advance(clocks: np.ndarray, watermark: int) -> int:
    _reach(clocks[0], watermark)
    return clocks[0].latest + clocks[0].shift


@kernel
def _stamp(clocks: np.ndarray, starts: np.ndarray, durations: np.ndarray, watermark: int, times: np.ndarray) -> None:
    clock = clocks[0]
    for row in range(len(starts)):
        if not clock.started:
            clock.latest, clock.started = starts[row], 1
        clock.behind = clock.behind + 1 if starts[row] + max(durations[row], 0) < clock.latest - BEHIND else 0
        if clock.behind == CONVINCING:
            clock.left[0], clock.left[1] = clock.latest, clock.shift
            clock.shift += clock.latest - starts[row]
            clock.latest, clock.behind = starts[row], 0
        if starts[row] - BEHIND <= max(clock.latest, watermark):  # Else it lies in the future, and moves nothing.
            _reach(clock, starts[row])
        times[row] = clock.latest + clock.shift


class Clock:
    """A flow that comes late is counted at the time that the clock has reached, so it ends nothing and is not lost."""

    def __init__(self, state: State) -> None:
        self._clock = state.array("clock", (1,), _CLOCK)

    def stamp(self, flows: np.ndarray, watermark: int) -> np.ndarray:
        times = np.empty(len(flows), np.int64)
        _stamp(self._clock, flows["start"].copy(), flows["duration"].copy(), watermark, times)
        return times

    def advance(self, watermark: int) -> int:
        """Let the flows' time reach the watermark, and return the clock's."""
        return _advance(self._clock, watermark)
