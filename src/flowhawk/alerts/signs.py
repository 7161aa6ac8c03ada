"""A sign is a flow that a detector counts as evidence of an attack. A rule says how signs add up to an incident."""

from dataclasses import dataclass, field

import numpy as np

from flowhawk.schema.flow import FLOW
from flowhawk.schema.names import NAME_TAIL

# Bits of `marks`.
OWN_SOURCE, OWN_TARGET = 1, 2
BY_MODEL = 4  # the evidence is the model's verdict on this flow
NEWS = 8  # it changes what the incident means, so an update is due at once
ALONE = 16  # it deserves an incident of its own, though its group has one
LOGIN = 32  # it looks like a successful login
SLOW = 64  # its evidence was gathered over hours, so the signs before a pause are part of the same attack
KNOWN_CLIENT = 128  # its source has logged in before, so a later session does not show that a guess worked

JOINS = 1e-9
"""The weight of a flow that belongs to an open incident, but does nothing to open one."""
SLIGHT = 1e-6
"""A sign that weighs more than this is evidence."""

SIGN = np.dtype(
    [
        ("flow", FLOW),  # its source is the attacker
        ("time", "i8"),  # by the detectors' clock
        ("since", "i8"),  # the start and the next three counts also cover any earlier flows that the sign sums up
        ("packets", "i8"),
        ("bytes", "i8"),
        ("flows", "u4"),
        ("origin", "i4"),  # the flow's place among the scored flows of its batch, or -1
        ("weight", "f4"),  # in the unit of the detector's threshold; with 0, it counts only if an incident then opens
        ("odds", "f4"),  # the log-odds that it is hostile
        ("name", f"S{NAME_TAIL}"),
        ("domain_length", "u1"),
        ("kind", "u1"),  # the detector's own code for what it saw
        ("marks", "u1"),
    ],
    align=True,
)


@dataclass
class Signs:
    """SIGN records in order of time."""

    records: np.ndarray
    rows: np.ndarray
    """Where each stands in the batch of traffic."""
    keys: np.ndarray
    """A column for the sign's own case, and one for each of the rule's groups, which is 0 if it is in no such group."""
    reasons: dict[int, tuple[str, ...]] = field(default_factory=dict)
    """By row, for the few signs that have reasons of their own."""

    def __len__(self) -> int:
        return len(self.records)

    def mark(self, rows: np.ndarray, marks: int) -> None:
        """Set bits of `marks`, given a mask over the whole batch of traffic."""
        self.records["marks"][rows[self.rows]] |= marks

    def __getitem__(self, chosen: np.ndarray) -> "Signs":
        places = np.cumsum(chosen) - 1
        reasons = {int(places[row]): said for row, said in self.reasons.items() if chosen[row]}
        return Signs(self.records.compress(chosen), self.rows[chosen], self.keys[chosen], reasons)


@dataclass(frozen=True)
class Group:
    """Many cases that are one incident, as the hosts of a flooded subnet are. Amounts are shares of the threshold."""

    name: str
    most_each: float
    """What one case can add."""
    needed: float


BACKGROUND = Group("background", most_each=0.25, needed=2)
"""Unrelated outsiders, who all try whatever faces the Internet."""


@dataclass(frozen=True)
class Rule:
    """Times are in microseconds."""

    threshold: float
    window: int
    """A case's weight fades by a factor of e in this time."""
    quiet: int
    """An incident closes after this long without a sign."""
    groups: tuple[Group, ...] = ()
    """Where a sign is in several open groups, it joins the last."""
    cases: int = 1 << 15
    """How many cases are kept, as a power of two."""
