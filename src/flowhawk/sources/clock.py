"""What time it is in a live stream, also when it has gone quiet."""

import time
from collections import deque

import numpy as np

from flowhawk.schema.flow import SECOND, FlowBatch
from flowhawk.schema.tally import Tally

PIPE_DELAY = 11 * SECOND // 10
"""tcpdump holds packets back for up to a second, even with -U."""

LIVE_WITHIN = 60 * SECOND
"""A stream whose times are this near to ours is taken as live."""

STALL = 7 * SECOND // 2
"""Any other may be a file on a slow pipe, whose pauses must not age its flows. Only a longer silence counts."""

LEAP = 300 * SECOND
"""A log's time jumps further than this only when as many of its recent rows as WITNESSES agree."""
WITNESSES = 3

_PACE_ROWS = 10
_ARRIVALS_KEPT = 64


def wall_clock() -> int:
    return time.time_ns() // 1000


class StreamClock:
    """Learns how far a stream's times lie behind ours. Every time is in microseconds."""

    def __init__(self) -> None:
        # Only recent arrivals count, since two machines' clocks drift apart.
        self._lags: deque[int] = deque(maxlen=_ARRIVALS_KEPT)
        self._last_arrival = 0

    def heard(self, newest: int, now: int) -> None:
        """Something stamped `newest` arrived."""
        self._lags.append(now - newest)
        self._last_arrival = now

    def complete_until(self, now: int) -> int | None:
        """The stream's time before which nothing more will come, or None if the silence says nothing yet."""
        if not self._lags:
            return None
        lag = min(self._lags)
        if len(self._lags) < _ARRIVALS_KEPT and 0 < lag < PIPE_DELAY:
            lag = 0  # A few late arrivals are likelier to have been held back than to come from a slow clock.
        if abs(lag) > LIVE_WITHIN and now - self._last_arrival < STALL:
            return None
        return now - lag - PIPE_DELAY


class LogTime:
    """The latest start in a log, passing over a row or two whose time lies far ahead of the others'."""

    def __init__(self) -> None:
        self.now = 0
        self._recent = np.empty(0, np.int64)

    def hear(self, batch: FlowBatch, tally: Tally) -> None:
        """Take the log's next rows. One that lies far ahead is given the log's time, or it would end every incident."""
        if batch.flows is None:
            return
        own = batch.flows["start"]
        starts = np.concatenate([self._recent, own if batch.usable is None else own[batch.usable]])
        self._recent, limit = starts[-_ARRIVALS_KEPT:], wall_clock() + 86_400 * SECOND
        if len(starts) >= _ARRIVALS_KEPT and starts.max() < self.now - LEAP:
            self.now = 0  # The clock of the log's writer was set back.
        if len(starts) >= _PACE_ROWS:
            latest = np.sort(np.partition(starts, -_PACE_ROWS)[-_PACE_ROWS:])
            agreed = int(latest[-WITNESSES])
            limit = max(agreed, self.now) + max(LEAP, 2 * (agreed - int(latest[0])))  # A sparse log takes long steps.
        self.now = int(starts[starts <= limit].max(initial=self.now))
        if (wild := own > limit).any():
            own[wild] = self.now
            tally.note("some rows have a time far ahead of their neighbours', and were given the neighbours' time")
