"""Recordings sorted for drawing from, with the one source of chance that a run of scenarios has."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from flowhawk.schema import flow as f
from flowhawk.training.hosts import variation as vary
from flowhawk.training.hosts.recordings import EXPORTED, LAB, SAMPLED, SNAPSHOT, SPLIT, WHOLE, Recording

VIEWS = {SNAPSHOT: 0.5, WHOLE: 0.34, SPLIT: 0.13, SAMPLED: 0.03}
"""The share of scenarios in each view. EXPORTED recordings are drawn with the WHOLE ones."""
ONE_DIRECTION = 0.06


class Pools:
    def __init__(self, recordings: Sequence[Recording], seed: int) -> None:
        self.random = np.random.default_rng(seed)
        # By view, then family, then kind.
        self.by_view: dict[str, dict[str, dict[str, list[np.ndarray]]]] = {view: {} for view in VIEWS}
        for recording in recordings:
            family = recording.family if recording.attack.any() else LAB if recording.source == LAB else "real"
            flows = recording.flows[recording.attack] if recording.attack.any() else recording.flows
            own = WHOLE if recording.view == EXPORTED else recording.view
            views = [own] if recording.has_snapshots else [own, SNAPSHOT]
            for view in views if len(flows) else ():
                self.by_view[view].setdefault(family, defaultdict(list))[recording.kind].append(flows)

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def choose(self, weights: dict[str, float]) -> str:
        return list(weights)[self.random.choice(len(weights), p=np.divide([*weights.values()], sum(weights.values())))]

    def benign(self, view: str, lab_share: float) -> str:
        """The lab's look-alikes or real traffic, where there is any in this view."""
        return self.choose({LAB: lab_share, "real": 1 - lab_share}) if "real" in self.by_view[view] else LAB

    def take(self, view: str, pool: str, most: int, *, from_start: bool = False, kind: str = "") -> np.ndarray:
        """A copy of up to this many consecutive flows, on a slightly different network."""
        random, kinds = self.random, self.by_view[view][pool]
        flows: np.ndarray = np.empty(0, f.FLOW)
        while not len(flows):
            if pool == "real":  # Small networks and captures count for less than large ones, but not far less.
                runs = kinds[self.choose({name: sum(map(len, runs)) ** 0.4 for name, runs in kinds.items()})]
                sizes = np.sqrt([len(run) for run in runs])
                flows = runs[random.choice(len(runs), p=sizes / sizes.sum())]
            else:  # The kinds that are hardest to tell apart have the most runs.
                runs = kinds[kind or self.choose({name: len(runs) ** 0.5 for name, runs in kinds.items()})]
                flows = runs[random.integers(len(runs))]
            first = 0 if from_start else random.integers(max(len(flows) - most, 0) + 1)
            flows = flows.take(np.arange(first, min(first + most, len(flows))))
            if view == SNAPSHOT and not flows["validity"][0] & f.EARLY:
                flows = vary.as_snapshots(flows, random)
        if pool != "real" and 12 <= len(flows) < most and self.chance(0.3):
            flows = vary.prolonged(flows, most)
        vary.retime(flows, 1)
        if self.chance(0.7):
            vary.resize(flows, random, 3 if self.chance(0.12) else 1.4)
            vary.relink(flows, random)
        return flows
