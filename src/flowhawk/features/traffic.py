"""Flows and DNS lookups as one stream in order of time, with what the site knows of their ends."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flowhawk.features.by_field import ByField
from flowhawk.features.clock import Clock
from flowhawk.features.counts import Counts, keyed
from flowhawk.features.domains import LITERAL, LOCAL, RESOLVED, Domains
from flowhawk.features.home import Home
from flowhawk.features.inputs import to_many
from flowhawk.features.logins import login_service
from flowhawk.features.naming import MENTION, Naming
from flowhawk.features.outcomes import requests
from flowhawk.features.state import State, copied_by_name
from flowhawk.schema import flow as f
from flowhawk.schema.names import ANSWER, HOST_NAME, QUESTION
from flowhawk.schema.records import joined

MOST_WAITING = 1 << 18
"""Names that lie ahead of the flows. Past this many, the earliest are taken without waiting."""
PROXY_PORTS = (3128, 8080, 8888)
ONE_WAY_LEAD = 10
"""The sensor sees one direction only while half-seen connections outnumber thrice the whole ones by this many."""


@dataclass
class Traffic:
    """Each field has a row for each flow or lookup. A lookup stands as a flow of one packet to the resolver."""

    flows: np.ndarray
    times: np.ndarray
    """By the detectors' clock."""
    origins: np.ndarray
    """A flow's place in the batch that was given; -1 for a lookup."""
    lookups: np.ndarray
    """LOOKUP records, which are all zeros for a flow."""
    domains: np.ndarray
    names_seen: np.ndarray
    own_source: np.ndarray
    own_target: np.ndarray
    one_way: np.ndarray
    """Whether the sensor then seemed to see one direction only, so that a missing reply is no evidence."""

    def __len__(self) -> int:
        return len(self.flows)

    @cached_property
    def source(self) -> np.ndarray:
        return keyed(self.flows["src_hi"], self.flows["src_lo"])

    @cached_property
    def target(self) -> np.ndarray:
        return keyed(self.flows["dst_hi"], self.flows["dst_lo"])

    @cached_property
    def port(self) -> np.ndarray:
        """The protocol and the target's port as one number."""
        protocol = self.flows["protocol"].astype(np.uint64)
        return protocol << 16 | self.flows["dport"] * ((protocol == f.TCP) | (protocol == f.UDP))

    @cached_property
    def service(self) -> np.ndarray:
        """A key for the source, the target and its port."""
        return keyed(self.source, self.target, self.port)

    @cached_property
    def subnet(self) -> np.ndarray:
        """A key for the target's /24 or /64."""
        return keyed(self.flows["dst_hi"], (self.flows["dst_lo"] >> 8) * (self.flows["dst_hi"] == 0))

    @cached_property
    def login(self) -> np.ndarray:
        """The login service that each flow goes to, as a code of `schema.hints`, or 0."""
        return login_service(self.flows)

    @cached_property
    def requests(self) -> np.ndarray:
        return requests(self.flows)

    @cached_property
    def named(self) -> np.ndarray:
        return (self.domains["domain"] != 0) & (self.domains["traits"] & LITERAL == 0)

    @cached_property
    def proxied(self) -> np.ndarray:
        """Which rows ask a proxy of ours for a public name, which DNS did not give as the proxy's own."""
        public = self.named & (self.domains["traits"] & (LOCAL | RESOLVED) == 0)
        return public & self.own_target & np.isin(self.flows["dport"], PROXY_PORTS)

    @cached_property
    def destination(self) -> np.ndarray:
        """A key for the registered domain that was called, or else for the address."""
        return np.where(self.named & (~self.own_target | self.proxied), self.domains["domain"], self.target)

    @cached_property
    def calls(self) -> np.ndarray:
        """Which rows are flows, or further snapshots, that their source sent to one host, unsampled."""
        served = (self.flows["protocol"] == f.TCP) & (self.flows["bwd_bytes"] > 0)  # It shows that the source called.
        sent = ((self.flows["fwd_packets"] > 0) | served) & (self.flows["validity"] & f.SAMPLED == 0)
        return (self.origins >= 0) & sent & ~to_many(self.flows)

    @cached_property
    def opens(self) -> np.ndarray:
        """Which of the calls begin a connection."""
        return self.calls & (self.flows["validity"] & (f.LATER | f.CONTINUED) == 0)

    @cached_property
    def inbound(self) -> np.ndarray:
        return self.own_target & ~self.own_source

    @cached_property
    def outbound(self) -> np.ndarray:
        return self.own_source & ~self.own_target


LOOKUP = np.dtype([("kind", "u1"), ("code", "u1"), ("type", "u2")])


def _as_flows(mentions: np.ndarray) -> np.ndarray:
    flows = np.zeros(len(mentions), f.FLOW)
    for end, role in (("src", "client"), ("dst", "server")):
        flows[f"{end}_hi"], flows[f"{end}_lo"] = mentions[f"{role}_hi"], mentions[f"{role}_lo"]
    flows["sport"], flows["dport"] = mentions["client_port"], mentions["server_port"]
    flows["start"], flows["protocol"] = mentions["time"], mentions["protocol"]
    flows["fwd_packets"], flows["fwd_bytes"] = 1, mentions["domain"]["length"]
    return flows


class Observer:
    """Takes a stream's names and flows, and gives them out as Traffic."""

    def __init__(self, state: State, domains: Domains) -> None:
        self.clock, self.domains, self.naming, self._home = Clock(state), domains, Naming(state), Home(state)
        self._halves = Counts(state, "directions", 600 * f.SECOND, 8)
        self._unlearnt = self._unreleased = np.zeros(0, MENTION)

    def add_names(self, names: np.ndarray) -> None:
        names = names.compress((names["kind"] != HOST_NAME) & (names["name"] != b""))
        if len(names):
            mentions = copied_by_name(names, MENTION)
            mentions["domain"] = self.domains.describe(names["name"])
            asked = (names["kind"] == QUESTION) | ((names["kind"] == ANSWER) & (names["code"] != 0) & ~names["further"])
            self._unlearnt = _in_order(joined([self._unlearnt, mentions]))
            self._unreleased = _in_order(joined([self._unreleased, mentions.compress(asked)]))

    def observe(self, flows: np.ndarray, watermark: int, home: tuple[str, ...]) -> Traffic:
        """These flows, with the lookups that come before them or before the watermark."""
        reached = np.maximum.accumulate(flows["start"])
        until = max(watermark - 1, int(reached[-1])) if len(flows) else watermark - 1
        count = max(np.searchsorted(self._unreleased["time"], until, "right"), len(self._unreleased) - MOST_WAITING)
        asked, self._unreleased = self._unreleased[:count], self._unreleased[count:]
        places = np.searchsorted(reached, asked["time"]) + np.arange(len(asked))
        origins = np.zeros(len(flows) + len(asked), np.int64)
        origins[places] = -1
        origins[origins == 0] = np.arange(len(flows))
        lookups = np.zeros(len(origins), LOOKUP)
        if len(asked):
            order = origins.copy()
            order[places] = len(flows) + np.arange(len(asked))
            flows = joined([flows, _as_flows(asked)]).take(order)
            lookups[places] = copied_by_name(asked, LOOKUP)
        flows = np.require(flows, requirements=["C", "A", "W"]).view(ByField)
        times = self.clock.stamp(flows, watermark)
        domains, seen, learnt = self.naming.name(flows, times, self._unlearnt)
        self._unlearnt = self._unlearnt[max(learnt, len(self._unlearnt) - MOST_WAITING) :]
        domains[places] = asked["domain"]
        (own_source, own_target), one_way = self._home.own_ends(flows, times, home), self._one_way(flows, times)
        return Traffic(flows, times, origins, lookups, domains.view(ByField), seen, own_source, own_target, one_way)

    def _one_way(self, flows: np.ndarray, times: np.ndarray) -> np.ndarray:
        """A TCP connection carries data only after both sides have spoken, so one with a silent side was half seen."""
        packets = flows["fwd_packets"], flows["bwd_packets"]
        talked = (
            (flows["protocol"] == f.TCP) & (flows["fwd_bytes"] + flows["bwd_bytes"] > 0) & (np.maximum(*packets) > 3)
        )
        talked &= flows["validity"] & (f.LATER | f.SAMPLED) == 0
        amounts = talked * np.where(np.minimum(*packets) == 0, 1, -3)
        lead = self._halves.add(np.ones(len(flows), np.uint64), amounts, times, np.ones(len(flows), bool)).before
        return lead >= ONE_WAY_LEAD

    def has_lookups(self, before: int) -> bool:
        return bool(len(self._unreleased)) and self._unreleased["time"][0] < before

    def saved(self) -> dict[str, np.ndarray]:
        return {"waiting.unlearnt": self._unlearnt, "waiting.unreleased": self._unreleased}

    def restore(self, saved: dict[str, np.ndarray]) -> None:
        self._unlearnt, self._unreleased = (copied_by_name(saved.pop(name), MENTION) for name in self.saved())


def _in_order(mentions: np.ndarray) -> np.ndarray:
    return mentions.take(np.argsort(mentions["time"], kind="stable"))
