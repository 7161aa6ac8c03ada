"""Learns a baseline: only what recurs on separate days or all through the period, and as narrowly as it can.

So one attack in the learning period, however long, hides nothing later.
"""

from dataclasses import dataclass

import numpy as np

from flowhawk.model.baseline import SCOPES, Baseline, Habit, paces, scope_keys
from flowhawk.schema.flow import DAY, HOUR, SECOND, address_text

NEAR_MISS = 0.1
"""Flows that score this much are learnt too, since tomorrow they may score a little more."""
SEPARATE_DAYS, DAY_APART = 3, 20 * HOUR
"""A habit recurs this many times, each this long after the last. In a period too short for that, twice will do."""
REST = 4 * HOUR
"""It recurs only after a rest this long, so that one attack of two days is still one."""
SLICE, MIN_SLICES, LONGEST_PAUSE = 30 * SECOND, 4, 1 / 3
"""Else it is seen in this many half minutes, and never missing for more than this share of the period."""
STRAY_SHARE = 0.002
"""A first or last day is not part of the period if it holds under this share of the flows, and stands apart."""
MAX_CANDIDATES = 200_000


@dataclass
class _Sightings:
    first: int
    last: int
    last_day: int
    days: int = 1
    slices: int = 1
    longest_pause: int = 0
    pace: float = 0


class BaselineLearner:
    """Takes a site's flows in order of time."""

    def __init__(self) -> None:
        self._seen: dict[tuple[str, str, bytes], _Sightings] = {}
        self._days: dict[int, tuple[int, int, int]] = {}

    def pass_time(self, starts: np.ndarray) -> None:
        """Take the starts of all flows, suspected or not."""
        for day in np.unique(starts // DAY).tolist():
            own = starts[starts // DAY == day]
            count, first, last = self._days.get(day, (0, int(own[0]), int(own[0])))
            self._days[day] = count + len(own), min(first, int(own.min())), max(last, int(own.max()))

    def add(self, family: str, flows: np.ndarray, inputs: np.ndarray) -> None:
        """Take flows that are suspected of this family. A wider scope is credited only with services that are new, so
        it is learnt only where the targets, ports or sources keep changing."""
        new = self._sight(family, "service", flows, inputs)
        for scope in ("listener",) if family == "dos" else ("pair", "port"):
            self._sight(family, scope, flows[new], inputs[new])

    def _sight(self, family: str, scope: str, flows: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        new = np.zeros(len(flows), bool)
        rows = zip(
            scope_keys(flows, scope).tolist(), flows["start"].tolist(), paces(inputs, scope).tolist(), strict=True
        )
        for row, (key, start, pace) in enumerate(rows):
            seen = self._seen.get((family, scope, key))
            if seen is None:
                if len(self._seen) >= MAX_CANDIDATES:
                    self._drop_rarest()
                seen, new[row] = self._seen.setdefault((family, scope, key), _Sightings(start, start, start)), True
            if start - seen.last_day >= DAY_APART and start - seen.last >= REST:
                seen.days, seen.last_day = seen.days + 1, start
            seen.slices += start // SLICE > seen.last // SLICE
            seen.longest_pause = max(seen.longest_pause, start - seen.last)
            seen.last, seen.pace = max(seen.last, start), max(seen.pace, pace)
        return new

    def _drop_rarest(self) -> None:
        self._seen = dict(sorted(self._seen.items(), key=lambda item: item[1].slices)[MAX_CANDIDATES // 2 :])

    def _period(self) -> tuple[int, int]:
        days, few = sorted(self._days), STRAY_SHARE * sum(count for count, _, _ in self._days.values())
        for end, neighbour in ((0, 1), (-1, -2)):
            while len(days) > 1 and self._days[days[end]][0] <= max(few, 1) and abs(days[end] - days[neighbour]) > 7:
                days.pop(end)
        return (self._days[days[0]][1], self._days[days[-1]][2]) if days else (0, 0)

    def finish(self) -> Baseline:
        first, last = self._period()
        days = SEPARATE_DAYS if last - first >= SEPARATE_DAYS * DAY else 2
        habits = []
        for (family, scope, key), seen in self._seen.items():
            pause = max(seen.longest_pause * (seen.first >= first), seen.first - first, last - seen.last)
            if seen.days >= days or (seen.slices >= MIN_SLICES and pause <= LONGEST_PAUSE * (last - first)):
                src_hi, src_lo, dst_hi, dst_lo, protocol, port = np.frombuffer(key, np.uint64).tolist()
                source = address_text(src_hi, src_lo) if "src_lo" in SCOPES[scope] else None
                target = address_text(dst_hi, dst_lo) if "dst_lo" in SCOPES[scope] else None
                port = port if "dport" in SCOPES[scope] else None
                habits.append(Habit(family, protocol, source, target, port, round(max(seen.pace, 1), 2)))
        return Baseline(habits, sum(count for count, _, _ in self._days.values()), round((last - first) / HOUR, 2))
