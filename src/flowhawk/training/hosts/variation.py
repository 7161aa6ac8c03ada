"""The same traffic as another network, tool or sensor would have shown it. Most functions edit flows in place."""

import numpy as np
from numpy.random import Generator

from flowhawk.features.inputs import to_many
from flowhawk.schema import flow as f
from flowhawk.schema import hints as c

KNOWN = f.HAS_FLAGS | f.HAS_SIZES | f.HAS_SHAPE
ZEEK_HINTS = c.PROTOCOL_HINTS & ~c.OTHER
"""Zeek names no service where Suricata says that it failed to."""
MILLISECOND = 1000
_SIDE_FIELDS = ("bytes", "packets", "data_packets", "spread", "changes", "first", "max", "flags")


def log_uniform(random: Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def addresses(random: Generator, count: int) -> np.ndarray:
    """Unrelated IPv4 unicast addresses, as the low half of a FLOW address."""
    return (random.integers(1 << 24, 223 << 24, count) & ~0x80 | f.IPV4_PREFIX).astype(np.uint64)


def arrivals(random: Generator, count: int, rate: float) -> np.ndarray:
    """Start times at this many a second: anything from clockwork to bursts."""
    shape = log_uniform(random, 0.3, 30)
    return (np.cumsum(random.gamma(shape, 1 / shape / rate, count)) * f.SECOND).astype(np.int64)


def aim(flows: np.ndarray, end: str, low_halves: np.ndarray) -> None:
    flows[f"{end}_hi"], flows[f"{end}_lo"] = 0, low_halves


def retime(flows: np.ndarray, factor: float) -> None:
    flows["start"] = (flows["start"] - flows["start"].min()) * factor


def prolonged(flows: np.ndarray, count: int) -> np.ndarray:
    """The same flows over and over, at the same pace."""
    turn, at = np.divmod(np.arange(count), len(flows))
    longer = flows.take(at)
    longer["start"] += turn * int(np.ptp(flows["start"]) * (1 + 1 / len(flows)) + np.median(flows["duration"]).clip(0))
    return longer


def single_requests(flows: np.ndarray) -> np.ndarray:
    return (flows["turns"] == 2) & (flows["speakers"] == 2) & (flows["protocol"] == f.TCP)


def served_calls(flows: np.ndarray) -> np.ndarray:
    """The numbers of the flows that are a brief question and a good answer."""
    brief = (flows["turns"] <= 6) & (flows["fwd_packets"] < 40) & (flows["speakers"] & 1 == 0)
    served = (flows["bwd_bytes"] > 0) & (flows["http_4xx"] == 0) & (flows["auth_failures"] == 0)
    return np.flatnonzero(brief & served & (flows["dport"] != 22))


def kept_alive(requests: np.ndarray, random: Generator) -> np.ndarray:
    """The flows of a tool that sends such one-request flows down a few lasting connections instead."""
    seen_for = f.SNAPSHOT_AFTER if requests["validity"][0] & f.EARLY else log_uniform(random, 1, 60) * f.SECOND
    workers, pace = int(log_uniform(random, 1, 65)), log_uniform(random, 200, 300_000)
    limit = int(random.choice([100, 1000, log_uniform(random, 10, 1000)]))
    each = int(np.clip(seen_for / pace, 1, min(limit, 40_000 // workers)))
    count = workers * int(random.integers(1, 4) if each == limit else 1)
    drawn = random.integers(len(requests), size=(count, each))
    flows = requests.take(drawn[:, 0])
    for side in ("fwd", "bwd"):
        sizes, packets = requests[f"{side}_bytes"][drawn], requests[f"{side}_data_packets"][drawn].clip(1)
        squares = (packets * requests[f"{side}_spread"][drawn] ** 2.0 + sizes**2 / packets).sum(axis=1)
        total, data = sizes.sum(axis=1), packets.sum(axis=1)
        between = ((np.diff(sizes) != 0) | (packets[:, 1:] > 1)).sum(axis=1)
        flows[f"{side}_changes"] = requests[f"{side}_changes"][drawn].sum(axis=1) + between
        flows[f"{side}_spread"] = np.sqrt(np.maximum(squares / data - (total / data) ** 2, 0))
        flows[f"{side}_max"] = requests[f"{side}_max"][drawn].max(axis=1)
        flows[f"{side}_bytes"], flows[f"{side}_data_packets"] = total, data
    counted = requests[drawn[:, : f.COUNTED_TURNS // 2]]
    for name in ("http_4xx", "auth_failures"):
        flows[name] = counted[name].clip(0, 1).sum(axis=1)
    change = np.abs(np.diff(counted["fwd_bytes"]))
    flows["repeated"], flows["tweaked"] = (change == 0).sum(axis=1), ((change > 0) & (change <= f.WORD)).sum(axis=1)
    flows["echoed"] = (np.diff(counted["bwd_bytes"][:, :-1]) == 0).sum(axis=1)
    acknowledged = random.random(2) ** 2
    flows["fwd_packets"] = flows["fwd_data_packets"] + 3 + acknowledged[0] * flows["bwd_data_packets"]
    flows["bwd_packets"] = flows["bwd_data_packets"] + 2 + acknowledged[1] * flows["fwd_data_packets"]
    flows["turns"], flows["speakers"] = 2 * each, 2
    flows["duration"] = flows["last_data"] = np.minimum(each * pace * random.uniform(0.95, 1.05, count), seen_for - 1)
    closed = seen_for != f.SNAPSHOT_AFTER or each * pace < 0.9 * seen_for
    flows["fwd_flags"] = flows["bwd_flags"] = f.SYN | f.ACK | f.FIN * closed
    flows["start"] = np.sort(np.arange(count) // workers * each * pace + random.exponential(pace * 2, count))
    return flows


def scale_samples(flows: np.ndarray, random: Generator) -> None:
    """The same samples from a busier link, where each stands for more packets."""
    factor = int(log_uniform(random, 1, 40))
    for name in ("fwd_packets", "bwd_packets", "fwd_bytes", "bwd_bytes"):
        flows[name] *= factor


def resize(flows: np.ndarray, random: Generator, spread: float) -> None:
    """Longer or shorter requests and replies."""
    for side in ("fwd", "bwd"):
        factor = log_uniform(random, 1 / spread, spread)
        flows[f"{side}_bytes"] = np.ceil(flows[f"{side}_bytes"] * factor)
        flows[f"{side}_spread"] *= factor
        for name in (f"{side}_first", f"{side}_max"):
            flows[name] = np.minimum(np.ceil(flows[name] * factor), 0xFFFF)


def relink(flows: np.ndarray, random: Generator) -> None:
    """A nearer or farther, quicker or slower server."""
    factor, trip = log_uniform(random, 0.2, 2), log_uniform(random, 20, 150_000) * (random.random() < 0.5)
    delay = trip * (flows["bwd_packets"] > 0) * np.minimum(flows["fwd_packets"], 4)
    for name in ("duration", "last_data"):
        # A timer, which makes the longer times, runs the same on any link.
        quick = (flows[name] > 0) & (flows[name] < f.SECOND // 2)
        flows[name] = np.where(quick, flows[name] * factor + delay, flows[name])


def hold_open(flows: np.ndarray, random: Generator) -> None:
    """The connections idle for some seconds before they close."""
    early = flows["validity"] & f.EARLY != 0
    flows["duration"][~early] += int(log_uniform(random, 4, 60) * f.SECOND)
    for side in ("fwd", "bwd"):
        flows[f"{side}_flags"][early] &= ~np.uint8(f.FIN | f.RST)


def move_port(flows: np.ndarray, random: Generator) -> None:
    """The most used service listens elsewhere."""
    flows["dport"][flows["dport"] == np.bincount(flows["dport"]).argmax()] = random.integers(1, 65536)


def keep_hints(flows: np.ndarray, hints: int) -> None:
    """What is left of the application hints in a log, or in a capture of headers alone."""
    flows["hints"] &= np.uint8(hints)
    flows["http_4xx"] = flows["auth_failures"] = 0


def drop_replies(flows: np.ndarray, chosen: np.ndarray | slice = slice(None)) -> None:
    """What a sensor sees when the replies take another path."""
    for name in _SIDE_FIELDS:
        flows[f"bwd_{name}"][chosen] = 0
    flows["turns"][chosen], flows["speakers"][chosen] = np.minimum(flows["fwd_data_packets"][chosen], 1), 0
    for name in ("http_4xx", "auth_failures", "repeated", "tweaked", "echoed"):
        flows[name][chosen] = 0
    flows["hints"][chosen] *= flows["fwd_bytes"][chosen] > 0


def silence(flows: np.ndarray, chosen: np.ndarray, tries: int) -> None:
    """The chosen flows meet a firewall that drops them, and send their first packet this many times."""
    drop_replies(flows, chosen)
    tcp = chosen & (flows["protocol"] == f.TCP)
    for name in (*(f"fwd_{name}" for name in _SIDE_FIELDS[:-1]), "turns", "last_data", "hints"):
        flows[name][tcp] = 0
    flows["fwd_flags"][tcp & (flows["fwd_flags"] & f.SYN != 0)] = f.SYN
    flows["fwd_packets"][tcp], flows["duration"][tcp] = tries, (tries - 1) * f.SECOND


def as_snapshots(flows: np.ndarray, random: Generator) -> np.ndarray:
    """A guess at how a log's ended flows stood after their first seconds, so that logs can teach about captures."""
    tcp = flows["protocol"] == f.TCP
    if not (flows["validity"] & f.HAS_FLAGS).all():
        # The older meters split a connection at its first FIN, and know the flags of the first packet only.
        opened = ~tcp | (flows["fwd_flags"] & f.SYN != 0)
        flows = flows[opened] if opened.any() else flows
        tcp = flows["protocol"] == f.TCP
        talked = tcp & (flows["bwd_packets"] > 0) & (flows["fwd_packets"] > flows["bwd_packets"] - flows["bwd_bytes"])
        flows["fwd_flags"][talked] = flows["bwd_flags"][talked] = f.SYN | f.ACK | f.FIN
        flows["bwd_flags"][tcp & ~talked & (flows["bwd_packets"] > 0)] = f.RST | f.ACK
    share = np.sqrt(f.SNAPSHOT_AFTER / np.maximum(flows["duration"], f.SNAPSHOT_AFTER))
    flows["duration"] = np.where(share < 1, random.random(len(flows)) ** 3 * f.SNAPSHOT_AFTER, flows["duration"])
    flows["last_data"] = flows["duration"].clip(0) * (flows["fwd_bytes"] + flows["bwd_bytes"] > 0)
    for side in ("fwd", "bwd"):
        flows[f"{side}_flags"][share < 1] &= ~np.uint8(f.FIN | f.RST)
        total, packets = flows[f"{side}_bytes"].clip(0), flows[f"{side}_packets"]
        total = flows[f"{side}_bytes"] = np.maximum(np.minimum(total, 3000), total * share)
        packets = flows[f"{side}_packets"] = np.maximum(np.minimum(packets, np.where(tcp, 8, 1)), packets * share)
        guess = np.where(tcp, np.maximum(total / 1400, (packets - 3) * random.uniform(0.2, 0.6)), packets)
        data = flows[f"{side}_data_packets"] = np.ceil(guess).clip(1, np.maximum(packets, 1)) * (total > 0)
        mean, varied = np.minimum(total / np.maximum(data, 1), 1460), tcp & (data > 1)
        flows[f"{side}_first"] = mean * np.where(varied, random.uniform(0.3, 1.5), 1)
        flows[f"{side}_max"], flows[f"{side}_spread"] = mean * (1 + varied), mean * varied * random.uniform(0.3, 0.9)
        flows[f"{side}_changes"] = np.minimum((data - 1) * varied, random.integers(2, 30))
    both = np.minimum(flows["fwd_data_packets"], flows["bwd_data_packets"])
    flows["turns"] = np.maximum(2 * np.ceil(both ** random.uniform(0.5, 1)), flows["last_data"] > 0)
    flows["speakers"] = 2 * (flows["bwd_bytes"] > 0)
    flows["validity"] = KNOWN | f.EARLY
    flows["hints"][flows["hints"] & c.HTTP != 0] = c.HTTP | c.ASKS
    return flows


def as_logged(flows: np.ndarray, validity: int, resolution: int, hints: int = 0) -> None:
    """What a log that knows only these facts and application hints, and times only this finely, would keep."""
    keep_hints(flows, hints)
    flows["validity"] &= np.uint16(validity | ~KNOWN & 0xFFFF)
    flows["start"] -= flows["start"] % resolution
    if resolution == MILLISECOND:  # A router gives the end by the same clock. Coarser logs keep a fine duration.
        flows["duration"] -= flows["duration"] % resolution
    flows["validity"] &= ~np.uint16(f.COARSE_TIME | f.MINUTE_TIME)
    flows["validity"] |= np.uint8(f.COARSE_TIME * (resolution >= f.SECOND) | f.MINUTE_TIME * (resolution > f.SECOND))


def bury(
    attack: np.ndarray,
    traffic: np.ndarray,
    random: Generator,
    *,
    as_local: bool,
    on_local: bool,
    on_service: bool = False,
) -> None:
    """Move an attack to the time of a flow of other traffic and, as asked, onto that flow's source, target and port."""
    host = traffic[at := random.integers(len(traffic))]
    attack["start"] += host["start"] - attack["start"].min()
    for end, wanted in (("src", as_local), ("dst", on_local and not to_many(traffic)[at])):
        if wanted and np.ptp(attack[f"{end}_lo"]) == 0:
            attack[f"{end}_hi"], attack[f"{end}_lo"] = host[f"{end}_hi"], host[f"{end}_lo"]
            if end == "dst" and on_service and np.ptp(attack["dport"]) == 0:
                attack["dport"] = host["dport"]
