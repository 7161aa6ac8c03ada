"""Settles the family of a flagged flow with those just before it to the same service.

Floods, guessing and probing of a web server look much alike. Without this, one attack that wavers between two of them
would raise two alerts.
"""

import numpy as np

from flowhawk.features.state import State
from flowhawk.features.traits import AHEAD, ENTRY, expect, find, mix
from flowhawk.schema.compiled import Record, inlined, kernel
from flowhawk.schema.flow import SECOND

SLOTS = 1 << 16
FADE = 30.0
"""Seconds in which a vote fades by a factor of e, so that a second attack on the service gets its own name."""
MOST_VOTES = 256


@inlined
def _service(flow: Record) -> np.uint64:
    return mix(mix(mix(mix(mix(3, flow.src_hi), flow.src_lo), flow.dst_hi), flow.dst_lo), flow.dport)


@kernel
def _settle(
    flows: np.ndarray,
    flagged: np.ndarray,
    shares: np.ndarray,
    table: np.ndarray,
    votes: np.ndarray,
    evicted: np.ndarray,
) -> None:
    for index in range(len(flows)):
        if not flagged[index]:
            continue
        expect(table, _service(flows[min(index + AHEAD, len(flows) - 1)]))
        flow = flows[index]
        slot = find(table, _service(flow), flow.start, evicted)
        entry = table[slot]
        earlier = entry.lasting * np.exp(-abs(flow.start - entry.last) / SECOND / FADE) if entry.flows else 0.0
        entry.flows, entry.last, entry.lasting = 1, flow.start, min(earlier + 1, MOST_VOTES)
        for family in range(shares.shape[1]):
            votes[slot, family] += (shares[index, family] - votes[slot, family]) / entry.lasting
            shares[index, family] = votes[slot, family]


class Votes:
    def __init__(self, families: int, state: State) -> None:
        self._table = state.array("model.voters", (SLOTS,), ENTRY)
        self._votes = state.array("model.votes", (SLOTS,), ("f4", (families,)))
        self._evicted = state.evictions("hosts' histories")

    def settle(self, flows: np.ndarray, flagged: np.ndarray, shares: np.ndarray) -> None:
        """Replace each flagged flow's family shares by their running mean over its service's flagged flows."""
        if flagged.any():
            _settle(flows, flagged, shares, self._table, self._votes, self._evicted)
