"""One incident: the signs that it has gathered, and when its next alert is due."""

from dataclasses import dataclass, field

import numpy as np

from flowhawk.alerts.cases import LeadUp
from flowhawk.alerts.signs import BY_MODEL, SLOW
from flowhawk.alerts.totals import Totals
from flowhawk.features.counts import keyed
from flowhawk.model.scorer import Scored
from flowhawk.schema.flow import DAY, FLOW, HOUR, MINUTE, SECOND
from flowhawk.schema.records import copied, joined

UPDATES = (SECOND // 2, MINUTE, HOUR)
"""How long after its opening an incident gives an alert, if it has grown. Further ones come daily, and at its close.
Waiting half a second lets the first alert carry useful numbers."""
SAMPLE = 4
"""The model's reasons are found from this many of the latest flagged flows."""
SHOWN_FLOWS = 20
PAUSE = 20
"""Flows are taken for strays if a gap follows them that is this many times the 90th percentile of all gaps."""
SHORTEST_PAUSE = 5 * SECOND


def _related(lead_up: np.ndarray) -> np.ndarray:
    """Leave out the signs without weight, unless they share a source and a place with signs that have it.

    The place is the target when the attack tries many ports, and otherwise the port.
    """
    flows, weighty = lead_up["flow"], lead_up["weight"] > 0
    if weighty.all():
        return lead_up
    columns = keyed(flows["src_hi"], flows["src_lo"]), keyed(flows["dst_hi"], flows["dst_lo"]), flows["dport"]
    same_source, same_host, same_port = (np.isin(column, column[weighty]) for column in columns)
    ports, count = len(set(flows["dport"][weighty].tolist())), weighty.sum()
    # A single sign does not show whether many ports are tried, so either will do.
    same_place = same_host | same_port if count == 1 else same_host if ports > max(count // 2, 1) else same_port
    return lead_up.compress(weighty | (same_source & same_place))


def _attack_start(lead_up: np.ndarray) -> int:
    """The place of the first sign after the last long pause, or 0 if there was none."""
    if len(lead_up) < 2 or lead_up["marks"][-1] & SLOW:
        return 0
    gaps = np.diff(lead_up["time"])
    long_gap = np.sort(gaps)[(len(gaps) - 1) * 9 // 10]
    pauses = np.flatnonzero(gaps > max(PAUSE * long_gap, SHORTEST_PAUSE))
    return int(pauses[-1]) + 1 if len(pauses) else 0


@dataclass
class Incident:
    """Its times are the detectors' clock's, so that the same flows give the same alerts however they are batched."""

    id: int
    family: str
    group: str
    """The name of the group of cases that it gathers; empty for one case."""
    opened: int
    closes: int
    next_update: int
    alerts: int = 0
    has_grown: bool = False
    reasons: tuple[str, ...] = ()
    """The reasons of the latest sign that had any."""
    explained: tuple[str, ...] = ()
    explained_at: int = 0
    """The model's reasons, and the count of flows at which they were found."""
    shown: np.ndarray = field(default_factory=lambda: np.zeros(0, FLOW))
    sample: Scored | None = None
    _totals: Totals = field(default_factory=Totals)
    _unsummed: list[np.ndarray] = field(default_factory=list)

    @property
    def due(self) -> int:
        return min(self.next_update, self.closes)

    def lead_in(self, lead_up: LeadUp, opening: np.ndarray) -> None:
        """Add those signs before `opening`, an array of one sign, that belong to the same attack."""
        signs = _related(joined([lead_up.signs, opening]))
        start = _attack_start(signs)
        self._unsummed.append(signs[start:-1])
        if lead_up.lost > 0 and not start:
            self._totals.add_lost(lead_up.lost, lead_up.since)

    def add(self, signs: np.ndarray, scored: Scored, quiet: int) -> None:
        self._unsummed.append(copied(signs))
        self.closes, self.has_grown = int(signs["time"][-1]) + quiet, True
        if len(origins := signs["origin"][signs["marks"] & BY_MODEL != 0][-SAMPLE:]):
            self.sample = Scored.join([*filter(None, [self.sample]), scored[origins]])[-SAMPLE:]

    def pass_update(self) -> None:
        """Move `next_update` on to the update after it."""
        later = (self.opened + wait for wait in UPDATES if self.opened + wait > self.next_update)
        self.next_update = next(later, self.next_update + DAY)

    @property
    def totals(self) -> Totals:
        """Signs are summed only when the sums are needed, since each summing has a fixed cost."""
        if self._unsummed:
            signs, self._unsummed = joined(self._unsummed), []
            self._totals.add(signs)
            if room := SHOWN_FLOWS - len(self.shown):
                self.shown = joined([self.shown, signs["flow"][:room]])
        return self._totals
