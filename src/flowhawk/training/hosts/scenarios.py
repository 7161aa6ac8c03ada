"""Endless training scenarios: ordinary traffic from several recordings, often with an attack mixed into it."""

from collections.abc import Sequence

import numpy as np

from flowhawk.detectors.flood_weights import JUNK_PACKETS
from flowhawk.features.outcomes import requests
from flowhawk.schema import flow as f
from flowhawk.schema.families import ANOMALY
from flowhawk.schema.hints import PROTOCOL_HINTS
from flowhawk.schema.order import start_order
from flowhawk.schema.records import joined
from flowhawk.training.hosts import hostile
from flowhawk.training.hosts import variation as vary
from flowhawk.training.hosts.episodes import NORMAL, STRANGE, Episodes, named
from flowhawk.training.hosts.hostile import FAMILIES
from flowhawk.training.hosts.ordinary import ordinary
from flowhawk.training.hosts.pools import VIEWS, Pools
from flowhawk.training.hosts.recordings import LAB, SNAPSHOT, SPLIT, WHOLE, Recording
from flowhawk.training.hosts.variation import bury

HEADERS_ONLY = 0.2
"""The share of captures that are cut too short for application hints."""
LOGS = {
    "router": (f.HAS_FLAGS, 0, vary.MILLISECOND),
    "zeek": (f.HAS_FLAGS, vary.ZEEK_HINTS, 1),
    "suricata": (f.HAS_FLAGS, PROTOCOL_HINTS, 1),
    "cic": (f.HAS_FLAGS | f.HAS_SIZES, 0, 1),
}
"""What each writer of whole flows knows: its validity flags, its application hints, and its clock's microseconds."""
LOG_SHARES = {"router": 0.4, "zeek": 0.28, "suricata": 0.16, "cic": 0.16}
COARSE = 0.1
"""The share of those logs that give times in whole seconds."""
SCENARIOS_A_DRAW = 300
ATTACK_STEPS, BENIGN_STEPS = 180, 360
"""Steps kept of each scenario, so that a flood does not outweigh a slow scan."""
FEW_STEPS, MOST_WEIGHT = 100, 24
"""An attack of fewer flows than this weighs more for each, up to a limit."""
ONSET, SCAN_ONSET = 12, 5
"""An attack's first flows show no pattern yet, so their weight rises over this much effort. It is the same for the
families that look alike, or early flows would lean to one of them."""
UPDATES_A_SCENARIO = 0.13
"""About what one scenario's steps are enough for."""


def scenarios_for(updates: int) -> int:
    """How many to draw at a time, so that a short run does not make more than it uses."""
    return int(np.clip(updates / UPDATES_A_SCENARIO, 20, SCENARIOS_A_DRAW))


def _effort(flows: np.ndarray, family: str) -> np.ndarray:
    """How much of an attack each flow shows: its requests, or in a flood its packets that draw no data."""
    if family == "dos":
        return np.maximum(requests(flows), flows["fwd_packets"] * (flows["bwd_bytes"] == 0) / JUNK_PACKETS)
    return requests(flows) if family in ("brute-force", "web") else np.ones(len(flows))


class Scenarios:
    """Labels number `families` from 1 on. Each scenario is seen in one of `views`."""

    def __init__(
        self,
        recordings: Sequence[Recording],
        seed: int,
        families: Sequence[str] = (*FAMILIES,),
        views: Sequence[str] = (*VIEWS,),
    ) -> None:
        self._pools, self._families = Pools(recordings, seed), list(families)
        self._views = {view: VIEWS[view] for view in views if LAB in self._pools.by_view[view]}

    def draw(self, count: int | None = None) -> Episodes:
        return Episodes.join([self._episodes() for _ in range(count or SCENARIOS_A_DRAW)])

    def _scenario(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        random, view = self._pools.random, self._pools.choose(self._views)
        pieces, benign_labels = zip(*(ordinary(self._pools, view) for _ in range(random.integers(1, 4))), strict=True)
        if self._pools.chance(0.2):  # One host does the work of several, though not of a crowd.
            for piece in (piece for piece in pieces if len(np.unique(piece["src_lo"])) < 10):
                vary.aim(piece, "src", np.array([f.IPV4_PREFIX | 0x0A000001], np.uint64))
        attacks = hostile.attacks(self._pools, view, self._families)
        flows = joined([*(attack for _, attack in attacks), *pieces])
        flows, sent = flows.view(f.FLOW), sum(len(attack) for _, attack in attacks)
        if attacks and self._pools.chance(0.75):
            places = {"as_local": self._pools.chance(0.7), "on_local": self._pools.chance(0.5), "on_service": True}
            bury(flows[:sent], pieces[0], random, **places)
        if view == WHOLE:
            validity, hints, resolution = LOGS[self._pools.choose(LOG_SHARES)]
            vary.as_logged(flows, validity, f.SECOND if self._pools.chance(COARSE) else resolution, hints)
        elif view == SPLIT:
            vary.as_logged(flows, f.HAS_SIZES, int(random.choice([1, f.SECOND, 60 * f.SECOND], p=[0.2, 0.7, 0.1])))
        elif view == SNAPSHOT and self._pools.chance(HEADERS_ONLY):
            vary.keep_hints(flows, 0)

        # A busy connection can open an incident alone, so being wrong about one costs more.
        weights = np.clip(requests(flows) / (16 if view == SNAPSHOT else 4), 1, 6)
        labels = np.repeat(np.array([NORMAL, *benign_labels], np.int16), [sent, *map(len, pieces)])
        first = 0
        for family, attack in attacks:
            own, first = slice(first, first + len(attack)), first + len(attack)
            labels[own] = STRANGE if family == ANOMALY else self._families.index(family) + 1
            onset = np.cumsum(_effort(flows[own], family)) / (SCAN_ONSET if family == "scan" else ONSET)
            weights[own] = np.minimum(onset, 1) ** 2 * np.clip(FEW_STEPS / len(attack), 1, MOST_WEIGHT)
        order = start_order(flows) if view != SNAPSHOT else np.argsort(flows["start"], kind="stable")
        return flows.take(order), labels[order], weights[order]

    def _episodes(self) -> Episodes:
        episodes = Episodes.measure(*self._scenario())
        # An episode goes with its last label, so that the longer of two attacks does not crowd out the shorter.
        labels = named(episodes.labels)
        label = labels[np.cumsum(episodes.lengths) - 1] - STRANGE
        budget = np.where(label + STRANGE == NORMAL, BENIGN_STEPS, ATTACK_STEPS)
        kept = self._pools.random.random(len(label)) * np.bincount(label, episodes.lengths)[label] < budget
        return episodes.select(kept | (episodes.sums((episodes.weights != 1) & (labels != NORMAL)) > 0))
