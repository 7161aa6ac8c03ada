"""What a sensor says of itself every few seconds, and what that means."""

from collections import deque
from dataclasses import dataclass, replace

from flowhawk.outputs import coverage
from flowhawk.schema.flow import DAY, MINUTE, SECOND
from flowhawk.schema.tally import DROPPED, Tally

HEARTBEAT = 5 * SECOND
LOST_AFTER = MINUTE
RETIRED_AFTER = 7 * DAY
"""A sensor that has been gone this long is no longer warned of."""
SILENT_AFTER = 15 * MINUTE
"""A link without a flow for this long is probably no longer mirrored."""
DROPPING = 0.01
"""The share of packets that may be dropped before it is a problem."""
MOST_LINES = 30


@dataclass(frozen=True)
class Health:
    """Its times are by the wall clock."""

    name: str
    live: bool
    started: int
    heartbeat: int
    ended: str = ""
    """Empty while it runs, and then "finished" or "failed"."""
    last_flow: int = 0
    packet_rate: float = 0
    flow_rate: float = 0
    drop_rate: float = 0
    """The three rates are per second, over about the last minute."""
    read: str = ""
    skipped: tuple[tuple[str, int], ...] = ()
    evicted: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    warning: str = ""
    allowed: tuple[str, ...] = ()
    """The allow-list, in words."""
    learnt: tuple[str, ...] = ()
    """The baseline's suppressions, in words."""
    evidence: str = ""
    """The folder of its evidence files."""

    def with_counts(self, tally: Tally) -> "Health":
        return replace(
            self,
            read=coverage.read_text(tally),
            skipped=tuple(coverage.unread(tally).most_common(MOST_LINES)),
            evicted=tuple(coverage.evicted(tally)),
            hidden=tuple(coverage.hidden(tally)[:MOST_LINES]),
            notes=tuple(tally.notes[-MOST_LINES:]),
            warning=coverage.unread_warning(tally),
        )

    @property
    def suppresses(self) -> bool:
        return bool(self.allowed or self.learnt or self.hidden)

    def is_running(self, now: int) -> bool:
        return not self.ended and now - self.heartbeat <= LOST_AFTER

    def condition(self, now: int) -> tuple[str, str]:
        """A few words, and whether they are "good", "neutral" or "bad" news."""
        absent = "bad" if now - self.heartbeat < RETIRED_AFTER else "neutral"
        if self.ended == "failed":
            return "failed", absent if self.live else "neutral"
        if not self.live:
            return ("read" if self.ended else "reading"), "neutral"
        if self.ended:
            return "stopped", absent
        if not self.is_running(now):
            return "not responding", absent
        if self.drop_rate > DROPPING * (self.packet_rate + self.drop_rate):
            return "dropping packets", "bad"
        if now - max(self.last_flow, self.started) > SILENT_AFTER:
            return "seeing no traffic", "bad"
        return "running", "good"


class Rates:
    """Packets, flows and drops a second, from the counts at the last few heartbeats."""

    def __init__(self) -> None:
        self._counts: deque[tuple[int, ...]] = deque(maxlen=MINUTE // HEARTBEAT + 1)

    def at(self, now: int, flows: int, tally: Tally) -> list[float]:
        self._counts.append((now, tally.read["packets"], flows, tally.skipped[DROPPED]))
        span, *gains = (last - first for first, last in zip(self._counts[0], self._counts[-1], strict=True))
        return [gain * SECOND / span if span > 0 else 0.0 for gain in gains]
