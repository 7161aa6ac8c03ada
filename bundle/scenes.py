"""Endless training scenes: ordinary traffic from several recordings, often with an attack mixed into it."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from bundle import variation as vary
from bundle.corpus import LAB, Recording
from bundle.variation import bury, log_uniform
from flowhawk.alerts.evidence import effort
from flowhawk.schema import flow as f
from flowhawk.schema.families import ANOMALY
from flowhawk.schema.order import start_order
from flowhawk.training.hosts.episodes import NORMAL, STRANGE, Episodes
from lab.store import LOOK, SPLIT, WHOLE

FAMILIES = {"scan": 0.22, "dos": 0.33, "brute-force": 0.27, "web": 0.15, "bot": 0.03}
"""What the host network names, and how often each is drawn."""
VIEWS = {LOOK: 0.6, WHOLE: 0.24, SPLIT: 0.16}
ATTACK_SHARE, STRANGE_SHARE = 0.72, 0.06
SCENES_A_DRAW = 300
ATTACK_STEPS, BENIGN_STEPS = 180, 360
"""Steps kept of each scene, so that a flood does not outweigh a slow scan."""
LEAST_FLOOD = 35
"""Served requests a second below which one client is not a flood; four times as many for a crowd."""
FEW_STEPS, MOST_WEIGHT = 100, 24
"""An attack of fewer flows than this weighs more for each, up to a limit."""
ONSET, SCAN_ONSET = 12, 5
"""An attack's first flows show no pattern yet, so their weight rises over this much effort. It is the same for the
families that look alike, or early flows would lean to one of them."""


class Scenes:
    def __init__(self, recordings: Sequence[Recording], seed: int) -> None:
        self._random = np.random.default_rng(seed)
        # By view, then family, then kind.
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
            else:  # The kinds that are hardest to tell apart have the most runs.
                runs = kinds[self._choose({kind: len(runs) ** 0.5 for kind, runs in kinds.items()})]
                flows = runs[random.integers(len(runs))]
            first = 0 if from_start else random.integers(max(len(flows) - most, 0) + 1)
            flows = flows.take(np.arange(first, min(first + most, len(flows))))
            if view == LOOK and not flows["facts"][0] & f.EARLY:
                flows = vary.as_looks(flows, random)
        if shelf != "real" and 12 <= len(flows) < most and self._chance(0.3):
            flows = vary.prolonged(flows, most)
        vary.retime(flows, 1)
        if self._chance(0.7):
            vary.resize(flows, random, 3 if self._chance(0.12) else 1.4)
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
        elif self._chance(0.2 if shelf == "real" else 0.04):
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
        """An application that makes one of these calls again and again, or a crowd that fetches a few of them."""
        random, count = self._random, int(log_uniform(self._random, 20, 600))
        brief = (flows["turns"] <= 6) & (flows["fwd_packets"] < 40) & (flows["speakers"] & 1 == 0)
        calls = np.flatnonzero(brief & (flows["bwd_bytes"] > 0) & (flows["dport"] != 22))
        if not len(calls):
            return flows
        if self._chance(0.35):
            pages = calls[flows["protocol"][calls] == flows["protocol"][random.choice(calls)]]
            polls = flows.take(random.choice(random.choice(pages, random.integers(1, 8)), 2 * count))
            if self._chance(0.5):  # One kind of client.
                for name in ("fwd_bytes", "fwd_first", "fwd_max"):
                    polls[name] = polls[name][0]
            polls["start"], polls["dport"] = (
                vary.arrivals(random, len(polls), log_uniform(random, 3, 70)),
                polls["dport"][0],
            )
            vary.aim(polls, "src", random.choice(vary.addresses(random, int(log_uniform(random, 12, 500))), len(polls)))
            vary.aim(polls, "dst", vary.addresses(random, 1))
            return polls
        polls = flows.take(np.full(count, random.choice(calls)))
        sent, received = random.choice([1, 1, 4, 30], 2)
        # Requests that differ a little and always get the same reply look like guessing, unless they are slow.
        fastest = 0.7 if sent > 1 and received == 1 else 8
        polls["start"] = vary.arrivals(random, count, log_uniform(random, 0.005 if self._chance(0.6) else 0.5, fastest))
        polls["fwd_bytes"] += random.integers(0, sent, count) * (polls["fwd_bytes"] > 0)
        polls["bwd_bytes"] += random.integers(0, received, count)
        return polls

    def _attack(self, view: str, family: str) -> np.ndarray:
        random = self._random
        flows = self._take(view, family, int(log_uniform(random, 30, 1200)), from_start=self._chance(0.75))
        vary.retime(flows, log_uniform(random, 0.15, 2) if family == "dos" else log_uniform(random, 0.3, 4))
        if family == "scan":
            if self._chance(0.4) and len(flows) > 20:
                self._reaim(flows)
        elif self._chance(0.5):
            vary.move_port(flows, random)
        if family == "dos" and len(flows) > 200 and self._chance(0.25):
            bots = vary.addresses(random, int(log_uniform(random, 3, 5000)))
            vary.aim(flows, "src", random.choice(bots, len(flows)))
        if family == "dos" and ((flows["bwd_bytes"] > 0) & (flows["duration"] < 2 * f.SECOND)).mean() > 0.5:
            least = LEAST_FLOOD * (4 if np.ptp(flows["src_lo"]) else 1) * log_uniform(random, 1, 3)
            vary.retime(flows, min(1, effort(flows, family).sum() / least * f.SECOND / (np.ptp(flows["start"]) + 1)))
        requests = (flows["turns"] == 2) & (flows["speakers"] == 2) & (flows["protocol"] == f.TCP)
        if view == LOOK and family not in ("scan", "bot") and requests.mean() > 0.8 and self._chance(0.35):
            return vary.kept_alive(flows[requests], random)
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

    def _attacks(self, view: str) -> list[tuple[str, np.ndarray]]:
        """None, one, or one after another from the same source on the same target, as after a scan."""
        if not self._chance(ATTACK_SHARE):
            return [(ANOMALY, self._strange(view))] if self._chance(STRANGE_SHARE / (1 - ATTACK_SHARE)) else []
        shares = {name: share for name, share in FAMILIES.items() if name in self._shelves[view]}
        family = self._choose(shares)
        attack = self._attack(view, family)
        if not self._chance(0.18):
            return [(family, attack)]
        first_family = "scan" if "scan" in shares and self._chance(0.75) else self._choose(shares)
        first = self._attack(view, first_family)
        bury(attack, first[-1:], self._random, as_local=True, on_local=True, on_service=first_family != "scan")
        attack["start"] += int(log_uniform(self._random, 0.3, 300) * f.SECOND)
        return [(first_family, first), (family, attack)]

    def _scene(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        random, view = self._random, self._choose(VIEWS)
        pieces = [self._ordinary(view) for _ in range(random.integers(1, 4))]
        if self._chance(0.2):  # One host does the work of several, though not of a crowd.
            for piece in (piece for piece in pieces if len(np.unique(piece["src_lo"])) < 10):
                vary.aim(piece, "src", np.array([f.IPV4_PREFIX | 0x0A000001], np.uint64))
        attacks = self._attacks(view)
        flows = np.concatenate([part.view(f"V{f.FLOW.itemsize}") for part in (*(a for _, a in attacks), *pieces)])
        flows, hostile = flows.view(f.FLOW), sum(len(attack) for _, attack in attacks)
        if attacks and self._chance(0.75):
            places = {"as_local": self._chance(0.7), "on_local": self._chance(0.5), "on_service": True}
            bury(flows[:hostile], pieces[0], random, **places)
        if view == WHOLE:
            vary.as_logged(flows, f.HAS_FLAGS | f.HAS_SIZES * self._chance(0.25), f.SECOND if self._chance(0.1) else 1)
        elif view == SPLIT:
            vary.as_logged(flows, f.HAS_SIZES, int(random.choice([1, f.SECOND, 60 * f.SECOND], p=[0.2, 0.7, 0.1])))

        # A busy connection can open an incident alone, so being wrong about one costs more.
        labels, weights = np.zeros(len(flows), np.int8), np.clip(flows["turns"] * (view == LOOK) / 32, 1, 6)
        first = 0
        for family, attack in attacks:
            own, first = slice(first, first + len(attack)), first + len(attack)
            labels[own] = STRANGE if family == ANOMALY else list(FAMILIES).index(family) + 1
            onset = np.cumsum(effort(flows[own], family)) / (SCAN_ONSET if family == "scan" else ONSET)
            weights[own] = np.minimum(onset, 1) ** 2 * np.clip(FEW_STEPS / len(attack), 1, MOST_WEIGHT)
        order = start_order(flows) if view != LOOK else np.argsort(flows["start"], kind="stable")
        return flows.take(order), labels[order], weights[order]

    def _episodes(self) -> Episodes:
        episodes = Episodes.measure(*self._scene())
        # An episode goes with its last label, so that the longer of two attacks does not crowd out the shorter.
        label = episodes.labels[np.cumsum(episodes.lengths) - 1] - STRANGE
        budget = np.where(label + STRANGE == NORMAL, BENIGN_STEPS, ATTACK_STEPS)
        kept = self._random.random(len(label)) * np.bincount(label, episodes.lengths)[label] < budget
        return episodes.select(kept | (episodes.sums((episodes.weights != 1) & (episodes.labels != NORMAL)) > 0))
