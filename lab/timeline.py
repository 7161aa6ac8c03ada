"""Turns seconds of recording into minutes or hours of capture, by adding idle time between flows.

Timing inside an exchange is never touched: a flow moves as a whole, or from one request on.
"""

import time
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field

from lab.pcap import FIN, Flow


@dataclass
class Clock:
    """Skips waits instead of sleeping through them, and remembers where, for `apply`."""

    #: Real seconds for the last exchange to leave the wire before time jumps.
    settle: float = 0.01
    marks: list[float] = field(default_factory=lambda: [0.0])
    offsets: list[float] = field(default_factory=lambda: [0.0])

    def now(self) -> float:
        return time.time() + self.offsets[-1]

    def skip(self, seconds: float) -> None:
        self.skip_to(self.now() + seconds)

    def skip_to(self, moment: float) -> None:
        time.sleep(min(self.settle, max(0.0, moment - self.now())))
        if moment > self.now():
            self.marks.append(time.time())
            self.offsets.append(moment - self.marks[-1])

    def offset_at(self, moment: float) -> float:
        return self.offsets[bisect_right(self.marks, moment) - 1]

    def apply(self, flows: Iterable[Flow]) -> None:
        """An open connection jumps when its client next speaks, so late ACKs stay with their data."""
        for flow in flows:
            offset = self.offset_at(flow.start)
            for packet in flow.packets:
                if packet.from_client and (packet.payload or packet.flags & FIN):
                    offset = self.offset_at(packet.time)
                packet.time += offset


def shift(flows: Iterable[Flow], seconds: float) -> None:
    for flow in flows:
        for packet in flow.packets:
            packet.time += seconds


def stretch(flows: list[Flow], factor: float) -> None:
    """Multiply the gaps between flows' starts, as if the tool had been told to go slower."""
    origin = min(flow.start for flow in flows)
    for flow in flows:
        shift([flow], (flow.start - origin) * (factor - 1))
