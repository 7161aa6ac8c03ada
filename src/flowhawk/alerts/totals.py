"""The numbers of an incident, in bounded memory however many flows it has."""

from collections import Counter
from functools import lru_cache

import numpy as np

from flowhawk.alerts.distinct import KEPT, Distinct, among
from flowhawk.alerts.signs import KNOWN_CLIENT, LOGIN, OWN_SOURCE, OWN_TARGET, SLIGHT
from flowhawk.features.counts import keyed
from flowhawk.features.outcomes import held_open, is_closed
from flowhawk.schema import flow as f
from flowhawk.schema.names import NAME_TAIL

FIRM = 0.5
"""A sign that weighs less has an honest explanation, such as a known client's typo."""
HOST = np.dtype([("hi", "u8"), ("lo", "u8"), ("own", "?"), ("proven", "?"), ("resolver", "?")])
"""A `proven` address completed a TCP handshake in a sign of at least FIRM weight, so it was not forged. A `resolver`
was only asked for names."""


_address_text = lru_cache(4 * KEPT)(f.address_text)


def address_texts(hosts: np.ndarray) -> tuple[str, ...]:
    return tuple(_address_text(hi, lo) for hi, lo, *_ in hosts.tolist())


class Totals:
    """Sums over an incident's signs."""

    def __init__(self) -> None:
        self.sources, self.targets = Distinct(HOST), Distinct(HOST)
        self.ports, self.services = Distinct(np.dtype("u2")), Distinct(np.dtype("u4"))
        self.domains = Distinct(np.dtype(f"S{NAME_TAIL}"))
        self.connections = Distinct(np.dtype("u1"))
        """Connections that were still open at a snapshot, so that their later snapshots do not count as flows."""
        self.counts: Counter[str] = Counter()
        self.times: dict[str, int] = {}

    def add(self, signs: np.ndarray) -> None:
        counts = self._flow_counts(signs)
        self._add_places(signs, counts)
        self._add_times(signs)
        self._add_sums(signs, counts)

    def _add_places(self, signs: np.ndarray, counts: np.ndarray) -> None:
        flows, protocol = signs["flow"], signs["flow"]["protocol"]
        tcp, udp = protocol == f.TCP, protocol == f.UDP
        proven = tcp & (flows["fwd_bytes"] > 0) & (flows["bwd_bytes"] > 0) & (flows["fwd_packets"] > 2)
        proven &= signs["weight"] >= FIRM
        for hosts, end, mark in ((self.sources, "src", OWN_SOURCE), (self.targets, "dst", OWN_TARGET)):
            values = np.empty(len(signs), HOST)
            values["hi"], values["lo"] = flows[f"{end}_hi"], flows[f"{end}_lo"]
            values["own"], values["resolver"] = signs["marks"] & mark != 0, signs["origin"] < 0
            keys, proven_before = keyed(values["hi"], values["lo"]), hosts.busiest["value"]["proven"]
            values["proven"] = among(keys, np.append(keys[proven], hosts.busiest["key"][proven_before]))
            hosts.add(keys, values, counts)
        ports = flows["dport"][tcp | udp]
        self.ports.add(keyed(ports), ports, counts[tcp | udp])
        services = protocol.astype("u4") << 16 | flows["dport"] * (tcp | udp)
        self.services.add(keyed(services), services, counts)
        if len(named := np.flatnonzero(signs["domain_length"])):
            pairs = zip(signs["name"][named].tolist(), signs["domain_length"][named].tolist(), strict=True)
            domains = np.array([name[-length:] for name, length in pairs], f"S{NAME_TAIL}")
            self.domains.add(keyed(*domains.view("u8").reshape(len(named), -1).T), domains, counts[named])

    def _add_times(self, signs: np.ndarray) -> None:
        flows, early = signs["flow"], signs["flow"]["validity"] & f.EARLY != 0
        # A flow that was still open at its snapshot may have packets until the meter ends it.
        ends = flows["start"] + np.maximum(flows["duration"], 0)
        limits = np.where(early & ~is_closed(flows), flows["start"] + f.FLOW_LIMIT, ends)
        self._reach_back(int(signs["since"].min()))
        for name, times in (("end", flows["start"]), ("last_packet", ends), ("limit", limits)):
            self.times[name] = max(self.times.get(name, latest := int(times.max())), latest)

    def _add_sums(self, signs: np.ndarray, counts: np.ndarray) -> None:
        flows, protocol = signs["flow"], signs["flow"]["protocol"]
        silent = (flows["fwd_bytes"] == 0) & (flows["bwd_bytes"] == 0)
        shares = {
            "tcp": protocol == f.TCP,
            "udp": protocol == f.UDP,
            "icmp": (protocol == f.ICMP) | (protocol == f.ICMPV6),
            "unanswered": flows["bwd_packets"] == 0,
            "refused": silent & (flows["bwd_flags"] & (f.RST | f.SYN) == f.RST),
            "held": held_open(flows),
            "own_source": signs["marks"] & OWN_SOURCE != 0,
            **{f"kind {kind}": signs["kind"] == kind for kind in np.flatnonzero(np.bincount(signs["kind"]))},
        }
        weighty = signs["weight"] > SLIGHT
        sums = {
            "flows": counts,
            "early": flows["validity"] & f.EARLY != 0,
            "logins": signs["marks"] & LOGIN != 0,
            "known_clients": signs["marks"] & KNOWN_CLIENT != 0,
            "requests": flows["turns"] // 2,
            "auth_failures": flows["auth_failures"],
            "fwd_packets": flows["fwd_packets"],
            "fwd_bytes": flows["fwd_bytes"],
            "packets": signs["packets"],
            "bytes": signs["bytes"],
            # In thousandths, since whole numbers add up alike in any batching.
            "weight": (signs["weight"] * 1000).round().astype(np.int64),
            "odds": (signs["odds"][weighty] * 1000).round().astype(np.int64),
            "weighty": weighty,
        }
        self.counts.update({name: int(counts @ holds) for name, holds in shares.items()})
        self.counts.update({name: int(values.sum()) for name, values in sums.items()})

    def _flow_counts(self, signs: np.ndarray) -> np.ndarray:
        """How many flows each sign adds. A further snapshot adds one if it is the first sign of its connection."""
        flows, counts = signs["flow"], signs["flows"].astype(np.int64)
        begun = (flows["protocol"] != f.TCP) | (flows["fwd_flags"] != f.SYN)
        rows = np.flatnonzero((counts == 0) | ((flows["validity"] & f.EARLY != 0) & begun & ~is_closed(flows)))
        if len(rows) and self.connections.exact:
            ends = (flows[name][rows] for name in ("src_hi", "src_lo", "dst_hi", "dst_lo", "sport", "dport"))
            keys, places = np.unique(keyed(*ends), return_index=True)
            first = rows[places[~among(keys, self.connections.smallest)]]
            counts[first] = np.maximum(counts[first], 1)
            self.connections.count(keys)
        return counts

    def add_lost(self, flows: int, since: int) -> None:
        """Add flows that left the ring of waiting signs. Only their number is known, and when the first began."""
        self.counts.update(flows=flows, lost=flows)
        self._reach_back(since)

    def _reach_back(self, start: int) -> None:
        self.times["start"] = min(self.times.get("start", start), start)

    @property
    def seconds(self) -> float:
        """From the first packet to the last."""
        return (self.times["last_packet"] - self.times["start"]) / f.SECOND

    def of_kind(self, kind: int) -> int:
        """The flows of the signs of this kind."""
        return self.counts[f"kind {kind}"]

    @property
    def known(self) -> int:
        """The number of flows, without those that `add_lost` added."""
        return self.counts["flows"] - self.counts["lost"]

    def most(self, name: str) -> bool:
        """Whether the count of this name, such as "udp", is over half of the known flows."""
        return 2 * self.counts[name] > self.known

    def sets(self) -> dict[str, Distinct]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Distinct)}
