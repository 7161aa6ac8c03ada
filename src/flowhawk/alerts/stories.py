"""The site's own hosts, ranked by how likely each is to be compromised, each with its incidents in time order."""

import heapq
import math
from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from flowhawk.alerts.alert import Alert

LOGGED_IN_TO, GOT_IN = "logged in to", "got in"
"""The signs of the target and of the source when guessing ended in a login. Every other sign is a family."""
WEIGHTS = {
    LOGGED_IN_TO: 0.75,
    GOT_IN: 0.7,
    "bot": 0.7,
    "infiltration": 0.7,
    "lateral-movement": 0.65,
    "exfiltration": 0.6,
    "tunnel": 0.6,
    "listed": 0.55,
    "exploit": 0.5,
    "brute-force": 0.45,
    "dos": 0.35,
    "web": 0.35,
    "scan": 0.3,
    "anomaly": 0.15,
}
"""How strongly each sign points to a compromise. They are a judgement, not a fit: administrators scan too."""
OTHER_WEIGHT = 0.4
"""For the families of a user's own model."""
ATTACKS = ("scan", "dos", "brute-force", "web", "exploit")
ATTACKERS_STEP = "Find the person or program on this host that did this. If nobody can explain it, isolate the host."
"""The next step of an attack is about its target. This takes its place in the story of the attacking host."""
LEVELS = ((0.8, "very strong"), (0.5, "strong"), (0.25, "some"), (0, "weak"))
STEPS_PER_SIGN = 6
"""A story keeps this many incidents of each sign, the strongest first, and counts the rest."""
MOST_HOSTS = 4096
"""Past twice this many, only this many of the likeliest hosts are kept."""


class Step(NamedTuple):
    """One incident, as a part of one host's story."""

    start: int
    incident: int
    end: int
    sign: str
    weight: float
    family: str
    kind: str
    message: str
    next_step: str
    controllers: tuple[str, ...]


class Link(NamedTuple):
    controllers: tuple[str, ...]
    hosts: tuple[str, ...]
    """The other own hosts that have all of these controllers."""


@dataclass(frozen=True)
class Story:
    host: str
    risk: float
    """From 0 to 1. It orders hosts, and is no probability."""
    steps: tuple[Step, ...]
    """In time order."""
    incident_count: int
    links: tuple[Link, ...]

    @property
    def level(self) -> str:
        """How strong the signs are, in words."""
        return next(word for least, word in LEVELS if self.risk >= least)

    @property
    def kinds(self) -> list[str]:
        """What the host did or suffered, in time order, each once."""
        return list(dict.fromkeys(step.kind for step in self.steps))

    @property
    def next_step(self) -> str:
        """The next step of its strongest sign."""
        return max(self.steps, key=_strength).next_step


def steps_of(alert: Alert, hosts: Iterable[str] = ()) -> dict[str, Step]:
    """The step that an incident adds to the story of each of its own hosts, or of the given ones."""
    targets = set(alert.all_targets or alert.targets)
    victims = targets.difference(alert.all_sources or alert.sources)
    steps = {}
    for host in hosts or alert.own_hosts:
        if host in victims and alert.family in ("dos", "scan"):
            continue  # Being flooded or probed is no sign of being compromised.
        sign, kind = alert.family, alert.kind
        if alert.login_followed:
            sign, kind = (LOGGED_IN_TO, "Login after guessing") if host in targets else (GOT_IN, kind)
        weight = WEIGHTS.get(sign, OTHER_WEIGHT) * alert.confidence
        next_step = ATTACKERS_STEP if alert.family in ATTACKS and host not in targets else alert.next_step
        words = alert.family, kind, alert.message, next_step
        steps[host] = Step(alert.start, alert.incident, alert.end, sign, weight, *words, alert.controllers)
    return steps


def risk_of(weights: Iterable[float]) -> float:
    """Combine the strongest weight of each sign. Variety adds to the risk, and repetition does not."""
    return 1 - math.prod(1 - weight for weight in sorted(weights))


def story_of(host: str, steps: Iterable[Step], count: int, controlled: Callable[[str], Iterable[str]]) -> Story:
    """`controlled` gives the own hosts that have a controller."""
    ordered = tuple(sorted(steps))
    sharing: dict[tuple[str, ...], list[str]] = {}
    for controller in sorted({controller for step in ordered for controller in step.controllers}):
        if others := tuple(other for other in controlled(controller) if other != host):
            sharing.setdefault(others, []).append(controller)
    links = [Link(tuple(sharing[others]), others) for others in sorted(sharing, key=len, reverse=True)]
    return Story(host, _risk(ordered), ordered, count, tuple(links))


def shared_controllers(stories: Iterable[Story]) -> dict[tuple[str, ...], list[str]]:
    """The controllers that several hosts have, with all of those hosts."""
    shared: dict[tuple[str, ...], list[str]] = {}
    for story in stories:
        for link in story.links:
            if not any(set(link.controllers) <= set(known) for known in shared):
                shared[link.controllers] = [story.host, *link.hosts]
    return shared


def _strength(step: Step) -> tuple[float, int, int]:
    return step.weight, step.end, step.incident


def _risk(steps: Iterable[Step]) -> float:
    return risk_of({step.sign: step.weight for step in sorted(steps, key=_strength)}.values())


class Stories:
    """The stories of one run, in bounded memory."""

    def __init__(self) -> None:
        self._steps: dict[str, dict[int, Step]] = {}
        self._dropped: Counter[str] = Counter()

    def __len__(self) -> int:
        return len(self._steps)

    def add(self, alert: Alert) -> None:
        for host, step in steps_of(alert).items():
            steps = self._steps.setdefault(host, {})
            if alert.update and self._dropped[host] and alert.incident not in steps:
                self._dropped[host] -= 1  # It was counted when it was dropped.
            steps[alert.incident] = step
            alike = [other for other in steps.values() if other.sign == step.sign]
            if len(alike) > STEPS_PER_SIGN:
                del steps[min(alike, key=_strength).incident]
                self._dropped[host] += 1
        if len(self._steps) > 2 * MOST_HOSTS:
            self._steps = {host: self._steps[host] for host in self._likeliest(MOST_HOSTS)}
            self._dropped = Counter({host: self._dropped[host] for host in self._steps})

    def remove(self, incidents: Container[int]) -> None:
        kept = {host: {n: s for n, s in steps.items() if n not in incidents} for host, steps in self._steps.items()}
        self._steps = {host: steps for host, steps in kept.items() if steps}

    def ranked(self, most: int) -> list[Story]:
        """The likeliest host first."""
        controlled = self._controlled()
        return [
            story_of(host, self._steps[host].values(), self._count(host), lambda name: controlled[name])
            for host in self._likeliest(most)
        ]

    def _count(self, host: str) -> int:
        return len(self._steps[host]) + self._dropped[host]

    def _likeliest(self, most: int) -> list[str]:
        return heapq.nsmallest(
            most, self._steps, key=lambda host: (-_risk(self._steps[host].values()), -self._count(host), host)
        )

    def _controlled(self) -> Mapping[str, Iterable[str]]:
        hosts: dict[str, dict[str, None]] = {}
        for host in sorted(self._steps):
            for step in self._steps[host].values():
                for controller in step.controllers:
                    hosts.setdefault(controller, {})[host] = None
        return hosts
