"""The hostile part of a scenario: a recorded attack in another guise, or made-up behaviour of no family."""

from collections.abc import Sequence

import numpy as np

from flowhawk.features.outcomes import requests
from flowhawk.schema import flow as f
from flowhawk.schema.families import ANOMALY
from flowhawk.training.hosts import recasting
from flowhawk.training.hosts import variation as vary
from flowhawk.training.hosts.pools import ONE_DIRECTION, Pools
from flowhawk.training.hosts.recordings import SAMPLED, SPLIT
from flowhawk.training.hosts.variation import bury, log_uniform

FAMILIES = {"scan": 0.16, "dos": 0.36, "brute-force": 0.3, "web": 0.15, "bot": 0.03}
"""What the host model names, and how often each is drawn."""
OTHER_FAMILY = 0.3
"""How often a label of a user's own is drawn."""
ATTACK_SHARE, STRANGE_SHARE = 0.66, 0.15
SAMPLED_FLOODS = 0.4
"""The share of sampled scenarios that have a flood."""
OTHER_PROTOCOL = 0.08
"""The share of attacks that are moved to a protocol with no hints of its own, such as a database's or RDP."""
REPEATED_CALL = 0.25
"""The share of floods that are made out of a benign flow."""
BORROWED = {"brute-force": (0.22, "web", "path-probing"), "web": (0.35, "brute-force", "web-login-guessing")}
"""For a family: how often its attack is made from runs of another family, that family, and the kind of run. Guessing
and probing then share their tools, so the model cannot name an attack by its tool's habits."""
RECASTS: dict[str, tuple[tuple[float, bool | None, int | None], ...]] = {
    "brute-force": ((0.15, True, 401), (0.08, True, 404)),
    "web": ((0.05, None, 200),),
    "dos": ((0.2, True, None), (0.12, None, 404)),
}
"""How often an attack on HTTP is given another method (whether it submits) and status than the lab's site has."""
LEAST_FLOOD = 35
"""Served requests a second below which one client is not a flood; four times as many for a crowd."""


def attacks(pools: Pools, view: str, families: Sequence[str]) -> list[tuple[str, np.ndarray]]:
    """None, one, or one after another from the same source on the same target, as after a scan."""
    shares = {name: FAMILIES.get(name, OTHER_FAMILY) for name in families if name in pools.by_view[view]}
    if view == SAMPLED:  # Samples of other attacks cannot be told from those of ordinary traffic.
        return [("dos", _sampled_flood(pools))] if "dos" in shares and pools.chance(SAMPLED_FLOODS) else []
    if not pools.chance(ATTACK_SHARE) or not shares:
        return [(ANOMALY, _strange(pools, view))] if pools.chance(STRANGE_SHARE / (1 - ATTACK_SHARE)) else []
    family = pools.choose(shares)
    attack = _attack(pools, view, family)
    if not pools.chance(0.18):
        return [(family, attack)]
    first_family = "scan" if "scan" in shares and pools.chance(0.75) else pools.choose(shares)
    first = _attack(pools, view, first_family)
    bury(attack, first[-1:], pools.random, as_local=True, on_local=True, on_service=first_family != "scan")
    attack["start"] += int(log_uniform(pools.random, 0.3, 300) * f.SECOND)
    return [(first_family, first), (family, attack)]


def _attack(pools: Pools, view: str, family: str) -> np.ndarray:
    random = pools.random
    most, from_start = int(log_uniform(random, 30, 1200)), pools.chance(0.75)
    chance, other, kind = BORROWED.get(family, (0, "", ""))
    if kind in pools.by_view[view].get(other, ()) and pools.chance(chance):
        flows = pools.take(view, other, most, from_start=from_start, kind=kind)
        flows = recasting.as_probing(flows, random) if family == "web" else recasting.as_guessing(flows)
    elif family == "dos" and pools.chance(REPEATED_CALL):
        flows = _repeated_call(pools, view)
    else:
        flows = pools.take(view, family, most, from_start=from_start)
    if family not in FAMILIES:  # Nothing is known of what makes it an attack, so only its pace and port change.
        vary.retime(flows, log_uniform(random, 0.5, 2))
        if pools.chance(0.5):
            vary.move_port(flows, random)
        return flows
    vary.retime(flows, log_uniform(random, 0.15, 2) if family == "dos" else log_uniform(random, 0.3, 4))
    if family == "scan":
        if pools.chance(0.4) and len(flows) > 20:
            _reaim(pools, flows)
    elif pools.chance(0.5):
        vary.move_port(flows, random)
    if family == "dos" and len(flows) > 200 and pools.chance(0.25):
        bots = vary.addresses(random, int(log_uniform(random, 3, 5000)))
        vary.aim(flows, "src", random.choice(bots, len(flows)))
    if family == "dos" and ((flows["bwd_bytes"] > 0) & (flows["duration"] < 2 * f.SECOND)).mean() > 0.5:
        least = LEAST_FLOOD * (4 if np.ptp(flows["src_lo"]) else 1) * log_uniform(random, 1, 2)
        vary.retime(flows, min(1, requests(flows).sum() / least * f.SECOND / (np.ptp(flows["start"]) + 1)))
    for chance, submits, status in RECASTS.get(family, ()):
        if pools.chance(chance):
            recasting.recast(flows, submits=submits, status=status)
    if pools.chance(OTHER_PROTOCOL):
        recasting.as_other_protocol(flows)
    single = vary.single_requests(flows)
    if view != SPLIT and family not in ("scan", "bot") and single.mean() > 0.8 and pools.chance(0.4):
        flows = vary.kept_alive(flows[single], random)
    if pools.chance(ONE_DIRECTION):
        vary.drop_replies(flows)
    return flows


def _sampled_flood(pools: Pools) -> np.ndarray:
    """Floods of requests and slow attacks are left out, since their samples look like those of a busy server."""
    kinds = [kind for kind in pools.by_view[SAMPLED]["dos"] if "http" not in kind and "slow" not in kind]
    flows = pools.take(SAMPLED, "dos", 600, kind=str(pools.random.choice(kinds)))
    vary.scale_samples(flows, pools.random)
    vary.retime(flows, log_uniform(pools.random, 0.3, 4))
    return flows


def _repeated_call(pools: Pools, view: str) -> np.ndarray:
    """A flood of any ordinary request, to whatever service. Only its pace sets it apart from a poll."""
    random, count = pools.random, int(log_uniform(pools.random, 150, 1200))
    while True:
        flows = pools.take(view, pools.benign(view, 0.7), 200)
        flows = flows[(flows["protocol"] == f.TCP) & (flows["duration"] < f.SECOND)]
        if len(calls := vary.served_calls(flows)):
            break
    flood = flows.take(np.full(count, random.choice(calls)))
    flood["start"] = vary.arrivals(random, count, log_uniform(random, 10, 1500))
    if pools.chance(0.25):
        recasting.as_other_protocol(flood)
    return flood


def _reaim(pools: Pools, probes: np.ndarray) -> None:
    """The same probes in another plan: other hosts and ports, order, pace and firewall."""
    random, count = pools.random, len(probes)
    hosts = int(random.choice([1, count, max(count // int(random.integers(2, 30)), 1)]))
    ports, first_port = -(-count // hosts), random.choice([1, 1, 20, int(random.integers(1, 60000))])
    port_list = random.choice([1024, 10000, 65535]) * random.random(ports) + 1
    port_list = first_port + np.arange(ports) if pools.chance(0.4) else port_list
    order = random.permutation(count) if pools.chance(0.4) else np.arange(count)
    host, port = (order % hosts, order // hosts) if pools.chance(0.5) else (order // ports, order % ports)
    vary.aim(probes, "dst", (vary.addresses(random, 1) & ~np.uint64(0xFFF)) + host.astype("u8") + np.uint64(1))
    probes["dport"] = port_list[port]
    probes["start"] = vary.arrivals(random, count, log_uniform(random, 0.03, 30_000))
    if pools.chance(0.3):
        vary.silence(probes, random.random(count) < random.uniform(0.5, 1.2), int(random.integers(1, 3)))


def _strange(pools: Pools, view: str) -> np.ndarray:
    """Made-up behaviour that nobody recorded: a few odd flows, repeated insistently, by one host or many and to
    one place or many. It teaches the anomaly head where normal traffic ends."""
    random, count = pools.random, int(log_uniform(pools.random, 20, 800))
    models = pools.take(view, str(random.choice(list(pools.by_view[view]))), 200)
    if pools.chance(0.5):  # Each size of flow is as likely as the next, however rare it is.
        _, size, alike = np.unique(np.log2(models["fwd_packets"] + 1).round(), False, True, True)
        models = models.take(random.choice(len(models), 8, p=1 / alike[size] / len(alike)))
    flows = models.take(random.choice(random.integers(len(models), size=random.choice([1, 1, 2, 4])), count))
    vary.resize(flows, random, 6)
    for side in ("fwd", "bwd"):
        flows[f"{side}_bytes"] += random.integers(random.choice([1, 1, 12, 200]), size=count) * (
            flows[f"{side}_bytes"] > 0
        )
    if pools.chance(0.15):
        vary.silence(flows, np.ones(count, bool), int(random.integers(1, 4)))
    flows["start"] = vary.arrivals(random, count, log_uniform(random, 0.03, 2000))
    for end in ("src", "dst"):
        hosts = int(log_uniform(random, 2, count)) if pools.chance(0.2) else 1
        vary.aim(flows, end, random.choice(vary.addresses(random, hosts), count))
    flows["dport"] = random.integers(1, 65536, count) if pools.chance(0.1) else flows["dport"][0]
    return flows
