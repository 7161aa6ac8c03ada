"""The benign part of a scenario: recorded traffic, often grown into something that looks like an attack."""

import numpy as np

from flowhawk.schema import flow as f
from flowhawk.training.hosts import recasting
from flowhawk.training.hosts import variation as vary
from flowhawk.training.hosts.episodes import NORMAL, UNUSUAL
from flowhawk.training.hosts.pools import ONE_DIRECTION, Pools
from flowhawk.training.hosts.recordings import LAB, SAMPLED, SPLIT
from flowhawk.training.hosts.variation import log_uniform


def ordinary(pools: Pools, view: str) -> tuple[np.ndarray, int]:
    """Benign flows, and whether they are NORMAL or UNUSUAL."""
    random, pool = pools.random, pools.benign(view, 0.5)
    flows = pools.take(view, pool, int(log_uniform(random, 150, 1500)), from_start=pools.chance(0.3))
    vary.retime(flows, log_uniform(random, 0.4, 5) if pool == LAB else log_uniform(random, 0.1, 2))
    if pools.chance(0.3):
        vary.move_port(flows, random)
    label = UNUSUAL if pool == LAB else NORMAL
    if view == SAMPLED:
        vary.scale_samples(flows, random)
    elif pool == "real" and pools.chance(0.3):
        flows = _enlarged(pools, flows)
    elif pools.chance(0.35 if pool == "real" else 0.2):
        flows, label = _polled(pools, flows), UNUSUAL
    elif view != SPLIT and pools.chance(0.3) and len(calls := _varied_calls(flows)):
        flows, label = vary.kept_alive(calls, random), UNUSUAL
    elif pools.chance(0.04):  # The uplink is down.
        vary.silence(flows, np.full(len(flows), pool == "real"), int(random.integers(2, 4)))
    if label == UNUSUAL and pools.chance(0.25):
        recasting.recast(flows, submits=True)
    if pools.chance(ONE_DIRECTION):
        vary.drop_replies(flows)
    for end in ("src_lo", "dst_lo"):  # Recordings share private ranges; keep them apart.
        flows[end] ^= np.uint64(random.integers(1 << 12) << 12)
    return flows, label


def _varied_calls(flows: np.ndarray) -> np.ndarray:
    """One-request flows to one service, if their replies differ enough to be honest work at any pace."""
    calls = flows[vary.single_requests(flows)]
    calls = calls[calls["dport"] == calls["dport"][-1]] if len(calls) else calls
    for end in ("src_hi", "src_lo", "dst_hi", "dst_lo"):
        calls[end] = calls[end][:1]
    return calls if len(np.unique(calls["bwd_bytes"] // f.WORD)) >= 8 else calls[:0]


def _enlarged(pools: Pools, flows: np.ndarray) -> np.ndarray:
    """A larger site than any that was recorded: a gateway for many users, or a server with many clients."""
    random, count = pools.random, int(log_uniform(pools.random, 200, 2500))
    model = flows[random.integers(len(flows))]
    same = (flows["dport"] == model["dport"]) & (flows["protocol"] == model["protocol"])
    served = flows[same & (flows["bwd_bytes"] > 0)]
    if pools.chance(0.5) or len(np.unique(served["bwd_bytes"])) < 12:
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


def _polled(pools: Pools, flows: np.ndarray) -> np.ndarray:
    """An application that makes one of these calls again and again, or a crowd that fetches a few of them."""
    random, count = pools.random, int(log_uniform(pools.random, 20, 600))
    calls = vary.served_calls(flows)
    if pools.chance(0.6) and (tcp := flows["protocol"][calls] == f.TCP).any():  # Or most would be DNS.
        calls = calls[tcp]
    if not len(calls):
        return flows
    if pools.chance(0.25):
        pages = calls[flows["protocol"][calls] == flows["protocol"][random.choice(calls)]]
        polls = flows.take(random.choice(random.choice(pages, random.integers(1, 8)), 2 * count))
        if pools.chance(0.5):  # One kind of client.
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
    if pools.chance(0.3):
        return _reloaded(pools, polls)
    sent, received = random.choice([1, 1, 1, 4, 30]), random.choice([1, 1, 1, 4, 30])
    if pools.chance(0.25):
        recasting.as_other_protocol(polls)
    elif sent == 1 and pools.chance(0.25):
        recasting.recast(polls, status=404)
    # Requests that differ a little and always get the same reply look like guessing, unless they are slow.
    fastest = 0.7 if sent > 1 and received == 1 else 15 if sent == 1 else 8
    polls["start"] = vary.arrivals(random, count, log_uniform(random, 0.005 if pools.chance(0.45) else 0.5, fastest))
    polls["fwd_bytes"] += random.integers(0, sent, count) * (polls["fwd_bytes"] > 0)
    polls["bwd_bytes"] += random.integers(0, received, count)
    return polls


def _reloaded(pools: Pools, calls: np.ndarray) -> np.ndarray:
    """A page is loaded again: in a burst, each of its images is asked for and found not to have changed."""
    random, images = pools.random, int(log_uniform(pools.random, 15, 70))
    calls = calls[: images * int(random.integers(1, 3))]
    page = np.arange(len(calls)) // images
    calls["start"] = vary.arrivals(random, len(calls), log_uniform(random, 10, 800)) + page * 60 * f.SECOND
    if calls["turns"][0] == 2 or not calls["validity"][0] & f.HAS_SHAPE:
        calls["bwd_bytes"] = calls["bwd_first"] = calls["bwd_max"] = log_uniform(random, 120, 450)
        calls["bwd_data_packets"], calls["bwd_spread"], calls["bwd_changes"] = 1, 0, 0
        calls["fwd_packets"], calls["bwd_packets"] = random.integers(4, 8), random.integers(3, 6)
    calls["fwd_bytes"] += random.integers(random.choice([6, 20, 60]), size=len(calls))
    calls["bwd_bytes"] += random.integers(random.choice([3, 8]), size=len(calls))
    if pools.chance(0.5):  # The browser keeps the connections for the next page.
        vary.hold_open(calls, random)
    return calls
