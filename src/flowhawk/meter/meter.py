"""The flow meter. It does no I/O and reads no clock: time comes with the packets, or as an argument."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from flowhawk.capture.packets import NOT_IP, PACKET, Packets
from flowhawk.meter import engine
from flowhawk.meter.clock import CLOCK, DISORDER, STAMP, UNKNOWN, stamp_packets
from flowhawk.meter.dialects import dialect_code
from flowhawk.meter.records import ENDED
from flowhawk.meter.table import YOUNG, new_table
from flowhawk.schema.flow import FLOW, FLOW_LIMIT
from flowhawk.schema.records import copied, joined
from flowhawk.schema.tally import Tally

CAPACITY = 220_000
"""Flows in the table: 56 MB when full."""
CAPACITY_WITH_SUMS = 200_000
"""When ended flows are wanted, each takes three times the room: 150 MB when full."""
PIECE = 8192
"""The most snapshots, and ended flows, in a piece from `stream` or `drain`."""
LONGEST_STAY = FLOW_LIMIT + engine.PATROL + DISORDER
"""A flow has left the meter this long after its start."""

_NO_PACKETS = np.empty(0, PACKET)


@dataclass(frozen=True)
class Metered:
    """What has left the meter. The two promises below hold until the capture's own clock steps back."""

    snapshots: np.ndarray
    """FLOW records in order of start: each flow as it stood SNAPSHOT_AFTER after its first packet.

    With `later`, the flow's next packet opens another window of that length, which leaves as a record flagged LATER
    unless it holds only bare ACKs and closing packets.
    """
    ended: np.ndarray
    """ENDED records, for `meter.views`."""
    watermark: int
    """Every snapshot still to come starts at or after this."""
    oldest_open: int
    """Every ended flow still to come starts at or after this."""


class Meter:
    """Packets in, flows out. A flow that a full table pushes out leaves early, and is never lost."""

    def __init__(
        self,
        dialect: str = "standard",
        *,
        snapshots: bool,
        ended: bool,
        later: bool = False,
        capacity: int | None = None,
        tally: Tally | None = None,
    ) -> None:
        if capacity is None:
            capacity = CAPACITY_WITH_SUMS if ended else CAPACITY
        if capacity < 1:
            raise ValueError(f"the capacity must be 1 or more, not {capacity}")
        self.dialect = dialect
        self._tally = Tally() if tally is None else tally
        self._table = new_table(capacity, dialect_code(dialect), snapshots, later, ended)
        self._control = self._table.control[0]
        self._clock = np.zeros(1, CLOCK)
        self._held = _NO_PACKETS
        self._snapshots, self._ended = np.zeros(PIECE, FLOW), np.zeros(PIECE, ENDED)

    @property
    def now(self) -> int:
        """The time by the capture's clock; 0 before the first packet."""
        return int(self._clock[0]["now"] - self._clock[0]["shift"])

    @property
    def tracked(self) -> int:
        """Flows in the table."""
        return int(self._control["in_use"])

    @property
    def evicted(self) -> int:
        """Flows that a full table has made leave early."""
        return int(self._control["evicted"])

    def feed(self, packets: Packets) -> Metered:
        return self._join(self.stream(packets))

    def advance(self, now: int) -> Metered:
        """Let time pass with no packets. Those that come later should be no older than `now`."""
        return self._join(self._tick(now) if now > self.now else ())

    def flush(self) -> Metered:
        """End every flow."""
        return self._join(self.drain())

    def stream(self, packets: Packets) -> Iterator[Metered]:
        """`feed`, in pieces of bounded size."""
        if len(packets):
            yield from self._release(int(packets.decoded[0]["time"]))
            yield from self._meter(packets.decoded, UNKNOWN)

    def drain(self) -> Iterator[Metered]:
        """`flush`, in pieces of bounded size."""
        if len(self._held):
            yield from self._release(int(self._held[0]["time"]))
        if self._clock[0]["started"]:
            # Otherwise this long step could be mistaken for a return to another interface's clock.
            self._clock["other_shift"] = self._clock["shift"]
            yield from self._tick(self.now + LONGEST_STAY + 1)

    def _tick(self, now: int) -> Iterator[Metered]:
        yield from self._release(now)
        if now > self.now:
            tick = np.zeros(1, PACKET)
            tick["time"], tick["skip"] = now, NOT_IP
            yield from self._meter(tick, now)

    def _release(self, following: int) -> Iterator[Metered]:
        if len(self._held):
            yield from self._meter(self._held, following)

    def _meter(self, packets: np.ndarray, following: int) -> Iterator[Metered]:
        stamps = np.empty(len(packets), STAMP)
        count = stamp_packets(self._clock, packets, following, stamps)
        self._held = packets[count:].copy() if count < len(packets) else _NO_PACKETS
        homes = np.empty(count, np.uint32)
        engine.hash_packets(self._table.control, self._table.buckets, packets, homes)
        row = 0
        while row < count:
            row = engine.run(*self._table, packets, stamps[:count], homes, row, self._snapshots, self._ended)
            now = int(stamps[min(row, count - 1)]["now"] - stamps[min(row, count - 1)]["shift"])
            # If the results filled up midway, timers before this packet are still due, so time stands at the first.
            behind = 0 if row == count else max(0, int(stamps[row]["now"] - self._control["due"].min()))
            snapshots, ended = self._snapshots[: self._control["snapshots"]], self._ended[: self._control["ended"]]
            yield Metered(copied(snapshots), copied(ended), self._watermark(now), now - behind - LONGEST_STAY)
        self._report()

    def _watermark(self, now: int) -> int:
        head, timers = self._control["heads"][YOUNG], self._table.timers[YOUNG]
        if head == self._control["tails"][YOUNG]:
            return now
        entry = self._table.entries[timers[head % len(timers)]["slot"]]
        return min(int(entry["window"]["start"]), now)

    def _join(self, pieces: Iterable[Metered]) -> Metered:
        pieces = list(pieces)
        if len(pieces) == 1:
            return pieces[0]
        snapshots = joined([self._snapshots[:0], *(piece.snapshots for piece in pieces)])
        ended = joined([self._ended[:0], *(piece.ended for piece in pieces)])
        return Metered(snapshots, ended, self._watermark(self.now), self.now - LONGEST_STAY)

    def _report(self) -> None:
        self._tally.skip("repeated FINs that this dialect leaves out", int(self._control["discarded"]))
        self._tally.skip("one-packet flows that this dialect leaves out", int(self._control["lone"]))
        self._control["discarded"] = self._control["lone"] = 0
        if self._control["evicted"]:
            self._tally.note("the flow table was full at times, so some flows were taken as they stood, early")
        if self._clock[0]["wild"]:
            self._tally.note("some packets have a time far from their neighbours', and were given the neighbours' time")
        if self._clock[0]["steps_back"]:
            self._tally.note("the capture's clock steps back; flows keep the times that it gives")
