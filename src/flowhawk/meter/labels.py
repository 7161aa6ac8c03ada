"""Labels for a capture's flows, from rules that `tables.rules` reads. The first rule that fits a flow names it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flowhawk.schema.flow import SCTP, SYN, TCP, UDP, within

UNMATCHED = "BENIGN"

Ports = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Rule:
    """A field that is empty fits every flow. `start` and `end` bound the flow's first packet, both included."""

    place: str
    """For messages: "line 5 of rules.csv"."""
    label: str
    src: tuple[str, ...] = ()
    dst: tuple[str, ...] = ()
    sport: Ports = ()
    dport: Ports = ()
    protocol: tuple[int, ...] = ()
    start: int = 0
    end: int = 1 << 62

    def fits(self, flows: np.ndarray) -> np.ndarray:
        found = (flows["start"] >= self.start) & (flows["start"] <= self.end)
        if self.protocol:
            found &= np.isin(flows["protocol"], self.protocol)
        if self.sport or self.dport:
            found &= np.isin(flows["protocol"], (TCP, UDP, SCTP))
        # Without a SYN, nothing says who began a connection. The old dialects reverse the ends of its last packets.
        unsure = (flows["protocol"] == TCP) & (flows["fwd_flags"] & SYN == 0) & (flows["bwd_flags"] & SYN == 0)
        unsure |= (flows["protocol"] != TCP) & (flows["fwd_packets"] == 0)  # Only replies, as in a reflection flood.
        source, target = (self.src, self.sport), (self.dst, self.dport)
        along = _at(flows, "src", "sport", *source) & _at(flows, "dst", "dport", *target)
        against = _at(flows, "dst", "dport", *source) & _at(flows, "src", "sport", *target)
        return found & (along | (against & unsure))


def _at(flows: np.ndarray, address: str, port: str, networks: tuple[str, ...], ports: Ports) -> np.ndarray:
    found = np.ones(len(flows), bool)
    if networks:
        found &= np.any([within(flows[f"{address}_hi"], flows[f"{address}_lo"], cidr) for cidr in networks], axis=0)
    if ports:
        found &= np.any([(flows[port] >= low) & (flows[port] <= high) for low, high in ports], axis=0)
    return found


def first_rules(rules: Sequence[Rule], flows: np.ndarray) -> np.ndarray:
    """For each FLOW record, the index of the first rule that fits it; len(rules) where none does."""
    chosen = np.full(len(flows), len(rules))
    for index, rule in enumerate(rules):
        chosen[(chosen == len(rules)) & rule.fits(flows)] = index
    return chosen
