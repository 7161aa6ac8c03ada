"""Endless training scenes: ordinary traffic from several recordings, often with an attack mixed into it."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from bundle import variation as vary
from bundle.corpus import LAB, LOOK, SPLIT, WHOLE, Recording
from bundle.variation import log_uniform
from flowhawk.alerts.evidence import NEEDED, effort
from flowhawk.schema import flow as f
from flowhawk.schema.families import ANOMALY
from flowhawk.schema.order import start_order
from flowhawk.training.hosts.episodes import NORMAL, STRANGE, Episodes

FAMILIES = {"scan": 0.3, "dos": 0.34, "brute-force": 0.22, "web": 0.1, "bot": 0.04}
"""What the host network names, and how often each is drawn."""
VIEWS = {LOOK: 0.6, WHOLE: 0.24, SPLIT: 0.16}
ATTACK_SHARE, STRANGE_SHARE = 0.6, 0.08
SCENES_A_DRAW = 150
ATTACK_STEPS, BENIGN_STEPS = 400, 700
"""Steps kept of each scene, so that a flood does not outweigh a slow scan."""
FEW_STEPS, MOST_WEIGHT = 120, 16
"""An attack of fewer flows than this weighs more for each, up to a limit."""
ONSET = 0.4
"""An attack's first flows show no pattern yet. Their weight rises over this share of what opens an incident."""


class Scenes:
    def __init__(self, recordings: Sequence[Recording], seed: int) -> None:
        self._random = np.random.default_rng(seed)
        # By view, then family, then kind: each kind is drawn as often as the next, however many runs it has.
        self._shelves: dict[str, dict[str, dict[str, list[np.ndarray]]]] = {view: {} for view in VIEWS}
        for recording in recordings:
            family = recording.family if recording.attack.any() else LAB if recording.source == LAB else "real"
            flows = recording.flows[recording.attack] if recording.attack.any() else recording.flows
            views = [recording.view] if recording.has_looks else [recording.view, LOOK]
            for view in views if len(flows) else ():
                self._shelves[view].setdefault(family, defaultdict(list))[recording.kind].append(flows)

    def draw(self) -> Episodes:
        return Episodes.join([self._episodes() for _ in range(SCENES_A_DRAW)])

    def _chance(self, probability: float) -> bool:
        return self._random.random() < probability

    def _choose(self, weights: dict[str, float]) -> str:
        return list(weights)[self._random.choice(len(weights), p=np.divide([*weights.values()], sum(weights.values())))]

    def _take(self, view: str, shelf: str, most: int, *, from_start: bool = False) -> np.ndarray:
        """A copy of up to this many consecutive flows, on a slightly different network."""
        random, kinds = self._random, self._shelves[view][shelf]
        flows: np.ndarray = np.empty(0, f.FLOW)
        while not len(flows):
            if shelf == "real":  # Small networks and captures count for less than large ones, but not far less.
                runs = kinds[self._choose({kind: sum(map(len, runs)) ** 0.4 for kind, runs in kinds.items()})]
                sizes = np.sqrt([len(run) for run in runs])
                flows = runs[random.choice(len(runs), p=sizes / sizes.sum())]
            else:
                runs = list(kinds.values())[random.integers(len(kinds))]
                flows = runs[random.integers(len(runs))]
            first = 0 if from_start else random.integers(max(len(flows) - most, 0) + 1)
            flows = flows.take(np.arange(first, min(first + most, len(flows))))
            if view == LOOK and not flows["facts"][0] & f.EARLY:
                flows = vary.as_looks(flows, random)
        if shelf != "real" and 12 <= len(flows) < most and self._chance(0.3):
            flows = vary.prolonged(flows, most)
        vary.retime(flows, 1)
        if self._chance(0.7):
            vary.resize(flows, random, 1.8)
            vary.relink(flows, random)
        return flows

    def _ordinary(self, view: str) -> np.ndarray:
        random, shelf = self._random, self._choose({LAB: 0.5, "real": 0.5})
        flows = self._take(view, shelf, int(log_uniform(random, 150, 1500)), from_start=self._chance(0.3))
        vary.retime(flows, log_uniform(random, 0.4, 5) if shelf == LAB else log_uniform(random, 0.1, 2))
        if self._chance(0.3):
            vary.move_port(flows, random)
        if shelf == "real" and self._chance(0.3):
            flows = self._enlarged(flows)
        elif shelf == "real" and self._chance(0.2):
            flows = self._polled(flows)
        elif self._chance(0.04):  # The uplink is down.
            vary.silence(flows, np.full(len(flows), shelf == "real"), int(random.integers(2, 4)))
        if self._chance(0.06):
            vary.drop_replies(flows)
        for end in ("src_lo", "dst_lo"):  # Recordings share private ranges; keep them apart.
            flows[end] ^= np.uint64(random.integers(1 << 12) << 12)
        return flows

    def _enlarged(self, flows: np.ndarray) -> np.ndarray:
        """A larger site than any that was recorded: a gateway for many users, or a server with many clients."""
        random, count = self._random, int(log_uniform(self._random, 200, 2500))
        model = flows[random.integers(len(flows))]
        same = (flows["dport"] == model["dport"]) & (flows["protocol"] == model["protocol"])
        served = flows[same & (flows["bwd_bytes"] > 0)]
        if self._chance(0.5) or len(np.unique(served["bwd_bytes"])) < 12:
            users = max(count // len(flows), 2)
            user = np.repeat(np.arange(users), len(flows))
            crowd = flows.take(np.tile(np.arange(len(flows)), users))
            crowd["start"] = (crowd["start"] + random.integers(0, 1 << 40, users)[user]) % (flows["start"].max() + 1)
            crowd["dst_lo"] ^= ((random.integers(0, 1 << 12, users) << 12)[user] * (crowd["dport"] != 53)).astype("u8")
            vary.aim(crowd, "src", vary.addresses(random, 1))
        else:
            crowd = served.take(random.integers(len(served), size=count))
            crowd["start"] = vary.arrivals(random, count, log_uniform(random, 2, 3000))
            clients = vary.addresses(random, int(log_uniform(random, count / 30, count)))
            vary.aim(crowd, "src", random.choice(clients, count))
            vary.aim(crowd, "dst", vary.addresses(random, 1))
        return crowd

    def _polled(self, flows: np.ndarray) -> np.ndarray:
        """An application that makes one of these calls every few seconds or minutes."""
        random, count = self._random, int(log_uniform(self._random, 20, 300))
        calls = np.flatnonzero((flows["bwd_bytes"] > 0) & (flows["speakers"] & 1 == 0) & (flows["dport"] != 22))
        if not len(calls):
            return flows
        polls = flows.take(np.full(count, random.choice(calls)))
        polls["start"] = vary.arrivals(random, count, log_uniform(random, 0.005, 0.7))
        for side in ("fwd_bytes", "bwd_bytes"):
            polls[side] += random.integers(0, random.choice([1, 1, 4, 30]), count) * (polls[side] > 0)
        return polls

    def _attack(self, view: str, family: str) -> np.ndarray:
        random = self._random
        flows = self._take(view, family, int(log_uniform(random, 40, 1500)), from_start=self._chance(0.7))
        vary.retime(flows, log_uniform(random, 0.15, 2) if family == "dos" else log_uniform(random, 0.3, 4))
        if family == "scan":
            if self._chance(0.4) and len(flows) > 20:
                self._reaim(flows)
        elif self._chance(0.5):
            vary.move_port(flows, random)
        if family == "dos" and len(flows) > 200 and self._chance(0.25):
            bots = vary.addresses(random, int(log_uniform(random, 3, 5000)))
            vary.aim(flows, "src", random.choice(bots, len(flows)))
        return flows

    def _reaim(self, probes: np.ndarray) -> None:
        """The same probes in another plan: other hosts and ports, order, pace and firewall."""
        random, count = self._random, len(probes)
        hosts = int(random.choice([1, count, max(count // random.integers(2, 30), 1)]))
        ports, first_port = -(-count // hosts), random.choice([1, 1, 20, random.integers(1, 60000)])
        port_list = random.choice([1024, 10000, 65535]) * random.random(ports) + 1
        port_list = first_port + np.arange(ports) if self._chance(0.4) else port_list
        order = random.permutation(count) if self._chance(0.4) else np.arange(count)
        host, port = (order % hosts, order // hosts) if self._chance(0.5) else (order // ports, order % ports)
        vary.aim(probes, "dst", (vary.addresses(random, 1) & ~np.uint64(0xFFF)) + host.astype("u8") + np.uint64(1))
        probes["dport"] = port_list[port]
        probes["start"] = vary.arrivals(random, count, log_uniform(random, 0.03, 30_000))
        if self._chance(0.3):
            vary.silence(probes, random.random(count) < random.uniform(0.5, 1.2), int(random.integers(1, 3)))

    def _strange(self, view: str) -> np.ndarray:
        """Made-up behaviour that nobody recorded: one odd flow, repeated insistently. It teaches the anomaly head
        where normal traffic ends."""
        random, count = self._random, int(log_uniform(self._random, 20, 400))
        models = self._take(view, str(random.choice(list(self._shelves[view]))), 200)
        flows = models.take(np.full(count, random.integers(len(models))))
        vary.resize(flows, random, 6)
        flows["start"] = vary.arrivals(random, count, log_uniform(random, 0.2, 500))
        if self._chance(0.3):
            vary.aim(flows, "dst", vary.addresses(random, count))
        return flows

    def _scene(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        random, view = self._random, self._choose(VIEWS)
        pieces = [self._ordinary(view) for _ in range(random.integers(1, 4))]
        if self._chance(0.15):  # One host does all of it.
            for piece in pieces:
                vary.aim(piece, "src", np.array([f.IPV4_PREFIX | 0x0A000001], np.uint64))
        family, label, attack = ANOMALY, NORMAL, np.empty(0, f.FLOW)
        if self._chance(ATTACK_SHARE):
            family = self._choose({name: share for name, share in FAMILIES.items() if name in self._shelves[view]})
            label, attack = list(FAMILIES).index(family) + 1, self._attack(view, family)
        elif self._chance(STRANGE_SHARE / (1 - ATTACK_SHARE)):
            label, attack = STRANGE, self._strange(view)
        if len(attack) and self._chance(0.75):
            bury(attack, pieces[0], random, as_local=self._chance(0.7), on_local=self._chance(0.5))
        flows = np.concatenate([part.view(f"V{f.FLOW.itemsize}") for part in (attack, *pieces)]).view(f.FLOW)
        labels, weights = np.zeros(len(flows), np.int8), np.ones(len(flows))
        labels[: len(attack)] = label
        if view == WHOLE:
            vary.as_logged(flows, f.HAS_FLAGS | f.HAS_SIZES * self._chance(0.25), f.SECOND if self._chance(0.1) else 1)
        elif view == SPLIT:
            vary.as_logged(flows, f.HAS_SIZES, int(random.choice([1, f.SECOND, 60 * f.SECOND], p=[0.2, 0.7, 0.1])))
        onset = np.minimum(np.cumsum(effort(flows[: len(attack)], family)) / NEEDED[family] / ONSET, 1) ** 2
        if view == LOOK:  # A busy connection can open an incident alone, so being wrong about one costs more.
            weights = np.clip(flows["turns"] / 16, 1, MOST_WEIGHT)
        weights[: len(attack)] = onset * np.clip(FEW_STEPS / max(len(attack), 1), 1, MOST_WEIGHT)
        order = start_order(flows) if view != LOOK else np.argsort(flows["start"], kind="stable")
        return flows.take(order), labels[order], weights[order]

    def _episodes(self) -> Episodes:
        episodes = Episodes.measure(*self._scene())
        hostile = episodes.sums(episodes.labels != NORMAL) > 0
        steps = np.array([episodes.lengths[~hostile].sum(), episodes.lengths[hostile].sum()])
        keep = (np.array([BENIGN_STEPS, ATTACK_STEPS]) / np.maximum(steps, 1))[hostile.astype(int)]
        onset = episodes.sums(episodes.weights < 1) > 0
        return episodes.select(onset | (self._random.random(len(keep)) < keep))


def bury(
    attack: np.ndarray, traffic: np.ndarray, random: np.random.Generator, *, as_local: bool, on_local: bool
) -> None:
    """Move an attack into other traffic: to the time of one of its flows and, if asked, onto that flow's hosts."""
    host = traffic[random.integers(len(traffic))]
    attack["start"] += host["start"] - attack["start"].min()
    for end, wanted in (("src", as_local), ("dst", on_local and host["bwd_packets"] > 0)):
        if wanted and len(np.unique(attack[f"{end}_lo"])) == 1:
            attack[f"{end}_hi"], attack[f"{end}_lo"] = host[f"{end}_hi"], host[f"{end}_lo"]
            if end == "dst" and np.ptp(attack["dport"]) == 0:  # The service's own users carry on beside it.
                attack["dport"] = host["dport"]
