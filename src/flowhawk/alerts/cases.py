"""Adds up evidence until there is enough for an incident.

A case is the fading sum of the signs that share a key, such as one source's probes. Level 0 is a sign's own case, and
each later level is a group of cases, such as all the sources of one flood. A case costs one entry of a capped table.
Until it opens an incident, its signs wait in a ring that all cases share, as a linked list. Those that the ring has
overwritten are still counted.
"""

import zlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from flowhawk.alerts.signs import ALONE, SIGN, Rule, Signs
from flowhawk.features.counts import ABSENT, HEAD, claim
from flowhawk.features.state import State
from flowhawk.features.traits import mix
from flowhawk.schema.compiled import Record, inlined, kernel
from flowhawk.schema.flow import MINUTE
from flowhawk.schema.records import plain

GROUP_CASES = 1 << 14
RING = 1 << 14
AT_ONCE = RING // 4
"""Signs go into the ring this many at a time, so that a batch cannot overwrite the earlier signs that it needs."""
ENOUGH = 0.97
"""The share of the threshold that opens an incident. The rest allows for fading while the signs come."""
STANDS_OUT = 20.0
"""A case leaves its group's incident for one of its own when it weighs this many thresholds..."""
LEAST_SHARE = 0.4
"""...and at least this share of the whole group."""
_OPEN = 1e9  # Added to the value by which entries are evicted, so that a full table never gives up an open case.

_PROGRESS = [
    ("incident", "i8"),  # the id of its open incident, or 0
    ("joined", "i8"),  # when a sign last joined that incident
    ("latest", "i8"),  # the number of its latest sign that waits in the ring, or 0
    ("waiting", "i8"),  # the flows of all its waiting signs
    ("since", "i8"),  # when the first of those began
]
_CASE = np.dtype([*HEAD, ("weight", "f8"), ("total", "f8"), *_PROGRESS], align=True)
_OUTCOME = np.dtype([(name, "i8") for name in ("incident", "level", "latest", "waiting", "since")])


@inlined
def _is_active(case: Record, now: int, window: int) -> bool:
    """After a pause, a case needs fresh evidence to take up its incident again. A group does not."""
    return case.incident != 0 and now - case.joined <= max(window, MINUTE)


@inlined
def _choose(cases: np.ndarray, slots: np.ndarray, needed: np.ndarray, sign: Record, window: int) -> int:
    """The level of the case whose incident the sign is part of: 0 for its own, a group's, or -1 for none yet."""
    own, ready = cases[slots[0]], -1
    if _is_active(own, sign.time, window) or (sign.marks & ALONE and own.weight >= ENOUGH):
        return 0
    for level in range(len(slots) - 1, 0, -1):
        if slots[level] != ABSENT:
            group = cases[slots[level]]
            if group.incident:
                return 0 if own.weight >= max(STANDS_OUT, LEAST_SHARE * group.total) else level
            if group.weight >= ENOUGH * needed[level]:
                ready = level
    return 0 if ready < 0 and own.weight >= ENOUGH else ready


@kernel
def _gather(
    cases: np.ndarray,
    evicted: np.ndarray,
    salt: int,
    threshold: float,
    window: int,
    quiet: int,
    most_each: np.ndarray,
    needed: np.ndarray,
    signs: np.ndarray,
    keys: np.ndarray,
    number: int,
    previous: np.ndarray,
    slots: np.ndarray,
    outcomes: np.ndarray,
) -> None:
    for row in range(len(signs)):
        sign, outcome = signs[row], outcomes[row]
        now, share, member = sign.time, sign.weight / threshold, 0.0
        number += 1
        for level in range(len(slots)):
            slots[level] = ABSENT
            if level and not (keys[row, level] and share > 0):
                continue
            first = len(cases) - (len(slots) - level) * (GROUP_CASES + 1) if level else 0
            table = cases[first : len(cases) - (len(slots) - level - 1) * (GROUP_CASES + 1)]
            slots[level] = first + claim(table, keys[row, level], now, quiet, evicted)
            case = cases[slots[level]]
            if now - case.last > quiet:
                case.latest = case.waiting = 0
            if now - case.joined > quiet:
                case.incident = 0
            fading = np.exp(np.float32((case.last - now) / window))
            member = case.weight * fading if not level else member
            gain = min(member + share, most_each[level]) - min(member, most_each[level])
            case.weight, case.total, case.last = case.weight * fading + gain, case.total * fading + share, now
            case.value = case.weight + _OPEN * (case.incident != 0)
            if level and case.incident:
                member = _OPEN  # A group that has its own incident adds no weight to the wider groups.

        outcome.level = chosen = _choose(cases, slots, needed, sign, window) if share > 0 else -1
        for level in range(len(slots)):
            if slots[level] == ABSENT:
                continue
            case = cases[slots[level]]
            if level == chosen:
                if not case.incident:
                    case.incident = max(np.int64(mix(mix(case.key, salt + level), sign.since) >> np.uint64(13)), 1)
                outcome.incident, outcome.latest = case.incident, case.latest
                outcome.waiting, outcome.since = case.waiting, case.since
                case.joined, case.latest, case.waiting, case.value = now, 0, 0, case.weight + _OPEN
            elif chosen < 0 or level == 0:
                previous[number % RING, level], case.latest = case.latest, number
                case.since = case.since if case.waiting else sign.since
                case.waiting += sign.flows * (share > 0)


@kernel
def _trace(previous: np.ndarray, level: int, number: int, oldest: int, found: np.ndarray) -> int:
    """Follow a case's waiting signs back from `number`. Put their places in the ring in `found`, and count them."""
    count = 0
    while number > max(oldest, 0):
        found[count] = number % RING
        count += 1
        number = previous[number % RING, level]
    return count


class LeadUp(NamedTuple):
    """The signs of a case that came before the one that opened or resumed its incident."""

    signs: np.ndarray
    lost: int
    """Earlier flows that the ring no longer holds."""
    since: int


class Cases:
    """The cases of one family."""

    def __init__(self, state: State, name: str, rule: Rule) -> None:
        self._salt = zlib.crc32(name.encode())  # Two families' incidents about one host have different ids.
        levels = 1 + len(rule.groups)
        self._cases = state.array(f"{name}.cases", (rule.cases + 1 + (levels - 1) * (GROUP_CASES + 1),), _CASE)
        self._ring = state.array(f"{name}.signs", (RING,), SIGN)
        self._previous = state.array(f"{name}.previous", (RING, levels), "i8")
        self._count = state.array(f"{name}.count", (1,), "i8")
        self._evicted = state.evictions("weak cases")

    def gather(self, signs: Signs, rule: Rule) -> tuple[np.ndarray, np.ndarray, dict[int, LeadUp]]:
        """Return each sign's incident (or 0), the level of that incident's case, and the lead-ups by row."""
        outcomes = np.zeros(len(signs), _OUTCOME)
        lead_ups = {}
        for first in range(0, len(signs), AT_ONCE):
            part = slice(first, first + AT_ONCE)
            for row, lead_up in self._gather(signs.records[part], signs.keys[part], rule, outcomes[part]):
                lead_ups[first + row] = lead_up
        return outcomes["incident"], outcomes["level"], lead_ups

    def _gather(
        self, signs: np.ndarray, keys: np.ndarray, rule: Rule, outcomes: np.ndarray
    ) -> Iterator[tuple[int, LeadUp]]:
        number = int(self._count[0])
        plain(self._ring)[np.arange(number + 1, number + 1 + len(signs)) % RING] = plain(signs)
        self._count[0] += len(signs)
        most_each = np.array([np.inf, *(group.most_each for group in rule.groups)])
        needed = np.array([1.0, *(group.needed for group in rule.groups)])
        settings = self._salt, float(rule.threshold), rule.window, rule.quiet, most_each, needed
        slots, found = np.empty(len(needed), np.int64), np.empty(RING, np.int64)
        _gather(self._cases, self._evicted, *settings, signs, keys, number, self._previous, slots, outcomes)
        for row in np.flatnonzero(outcomes["latest"]).tolist():
            _, level, latest, waiting, since = outcomes[row].tolist()
            count = _trace(self._previous, level, latest, number + row + 1 + AT_ONCE - RING, found)
            earlier = self._ring.take(found[:count][::-1])
            yield row, LeadUp(earlier, waiting - int(earlier["flows"][earlier["weight"] > 0].sum()), since)
