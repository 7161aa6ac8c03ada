"""The table of open incidents. It hands each its signs, and makes their alerts when they are due."""

from collections.abc import Callable

import numpy as np

from flowhawk.alerts.alert import Alert
from flowhawk.alerts.cases import Cases, LeadUp
from flowhawk.alerts.incident import UPDATES, Incident
from flowhawk.alerts.signs import NEWS, Rule, Signs
from flowhawk.features.state import State
from flowhawk.model.scorer import Scored
from flowhawk.schema.tally import Tally

MAX_OPEN = 8192
"""Past this many open incidents, the smallest eighth of them are closed."""
MAX_UNSUMMED = 1 << 16
"""Signs that may wait in memory to be added to their incidents' totals."""
CLOSED_EARLY = "small incidents that a full table closed early"
UNGATHERED = "flagged flows of incidents that a full table had closed"
_END = np.iinfo(np.int64).max


class Incidents:
    """`tell` makes the alert of an incident, given whether it is closing."""

    def __init__(self, state: State, tally: Tally, tell: Callable[[Incident, bool], Alert]) -> None:
        self.open: dict[int, Incident] = {}
        self._state, self._tally, self._tell = state, tally, tell
        self._cases: dict[str, Cases] = {}
        self._told: list[tuple[int, Alert]] = []
        self._unsummed = 0

    def add(self, family: str, rule: Rule, signs: Signs, scored: Scored) -> np.ndarray:
        """Returns which of the signs are now part of an incident."""
        if family not in self._cases:
            self._cases[family] = Cases(self._state, family, rule)
        ids, levels, lead_ups = self._cases[family].gather(signs, rule)
        special = signs.records["marks"] & NEWS != 0
        special[[*lead_ups, *signs.reasons]] = True
        rows = np.flatnonzero(ids)
        rows = rows[np.argsort(ids[rows], kind="stable")]
        for own in np.split(rows, np.flatnonzero(np.diff(ids[rows])) + 1) if len(rows) else ():
            group = rule.groups[levels[own[0]] - 1].name if levels[own[0]] else ""
            if incident := self._incident(int(ids[own[0]]), family, group, int(signs.records["time"][own[0]])):
                self._feed(incident, rule, signs, own, special[own], lead_ups, scored)
            else:
                self._tally.skip(UNGATHERED, len(own))
        self._unsummed += len(rows)
        if self._unsummed > MAX_UNSUMMED:
            self._unsummed = 0
            for incident in self.open.values():
                _ = incident.totals  # Summing frees the signs.
        return ids != 0

    def advance(self, now: int) -> list[Alert]:
        """The alerts that fell due before now, in that order."""
        for incident in [incident for incident in self.open.values() if incident.due < now]:
            self._run_clock(incident, now)
        told, self._told = self._told, []
        return [alert for _, alert in sorted(told, key=lambda pair: (pair[0], pair[1].incident))]

    def pause(self) -> list[Alert]:
        """An update for each incident that has grown. They all stay open."""
        return self.advance(0) + [self._tell(incident, False) for incident in self.open.values() if incident.has_grown]

    def finish(self) -> list[Alert]:
        for incident in list(self.open.values()):
            self._close(incident, _END)
        return self.advance(0)

    def _incident(self, number: int, family: str, group: str, now: int) -> Incident | None:
        if number not in self.open and not (self._closed_early == number).any():
            self._make_room()
            self.open[number] = Incident(number, family, group, now, now, now + UPDATES[0])
        return self.open.get(number)

    def _feed(
        self,
        incident: Incident,
        rule: Rule,
        signs: Signs,
        rows: np.ndarray,
        special: np.ndarray,
        lead_ups: dict[int, LeadUp],
        scored: Scored,
    ) -> None:
        """Add the signs a stretch at a time, so that each alert shows the incident as it stood when it fell due.

        A `special` sign brings a lead-up, reasons or news, and so begins a new stretch.
        """
        records = signs.records.take(rows)
        times, done = records["time"], 0
        for end in [*np.flatnonzero(special).tolist(), len(rows)]:
            while done < end:
                incident.closes = max(incident.closes, int(times[done]))
                self._run_clock(incident, int(times[done]))
                until = min(int(np.searchsorted(times, incident.due, side="right")), end)
                incident.add(records[done:until], scored, rule.quiet)
                done = until
            if end < len(rows):
                incident.closes = max(incident.closes, int(times[end]))
                self._run_clock(incident, int(times[end]))
                if lead_up := lead_ups.get(int(rows[end])):
                    incident.lead_in(lead_up, records[end : end + 1])
                incident.reasons = signs.reasons.get(int(rows[end]), incident.reasons)
                if records["marks"][end] & NEWS:
                    incident.next_update = min(incident.next_update, int(times[end]) + UPDATES[0])

    @property
    def _closed_early(self) -> np.ndarray:
        """The latest incidents that were closed for want of room, so that they do not open again at once."""
        return self._state.array("incidents.closed_early", (MAX_OPEN,), "i8")

    def _make_room(self) -> None:
        if len(self.open) >= MAX_OPEN:
            smallest = sorted(self.open.values(), key=lambda each: each.totals.counts["weight"])[: MAX_OPEN // 8 or 1]
            self._closed_early[:] = np.roll(self._closed_early, len(smallest))
            self._closed_early[: len(smallest)] = [incident.id for incident in smallest]
            self._tally.skip(CLOSED_EARLY, len(smallest))
            for incident in smallest:
                self._close(incident, incident.due)

    def _run_clock(self, incident: Incident, now: int) -> None:
        while incident.next_update < min(now, incident.closes):
            if incident.has_grown:
                self._told.append((incident.next_update, self._tell(incident, False)))
            incident.pass_update()
        if incident.closes < now:
            self._close(incident, incident.closes)

    def _close(self, incident: Incident, time: int) -> None:
        self._told.append((time, self._tell(incident, True)))
        del self.open[incident.id]
