"""Gives each flow the name that its host asked for: in the flow's own TLS hello or HTTP request, or else in DNS."""

import numpy as np

from flowhawk.features.counts import ABSENT, claim, locate, new_table
from flowhawk.features.domains import DOMAIN, LITERAL, POPULAR, RESOLVED
from flowhawk.features.state import State
from flowhawk.features.traits import AHEAD, expect, mix
from flowhawk.schema.compiled import Record, inlined, kernel
from flowhawk.schema.flow import DAY, SNAPSHOT_AFTER
from flowhawk.schema.names import ANSWER, HTTP_HOST, NAME, QUESTION, SERVER_NAME

MENTION = np.dtype(
    [*((name, NAME[name]) for name in NAME.names or () if name != "name"), ("domain", DOMAIN)], align=True
)
"""One sighting of a name in the traffic: a NAME record, with a DOMAIN record in place of the name's text."""
MEMORY = 2 * DAY
SLOTS = 1 << 17

# Bits of what is known of a flow's source.
NAMES_SEEN, LOOKUPS_SEEN = 1, 2
_CONNECTION_WORTH = 0.01  # A connection's own name is needed only briefly, so it is the first to be given up.


@inlined
def _address(hi: np.uint64, lo: np.uint64) -> np.uint64:
    return mix(mix(6, hi), lo)


@inlined
def _note(table: np.ndarray, evicted: np.ndarray, key: np.uint64, mention: Record, now: int, worth: float) -> None:
    entry = table[claim(table, key, now, MEMORY, evicted)]
    resolved = mention.kind == ANSWER or entry.domain.traits & RESOLVED != 0
    entry.shared |= entry.domain.domain != 0 and entry.domain.domain != mention.domain.domain
    entry.shared |= mention.domain.popularity == POPULAR
    entry.domain, entry.last, entry.value = mention.domain, now, worth
    entry.domain.traits |= RESOLVED * resolved


@inlined
def _learn(table: np.ndarray, evicted: np.ndarray, mention: Record, now: int) -> None:
    client, server = _address(mention.client_hi, mention.client_lo), _address(mention.server_hi, mention.server_lo)
    host = table[claim(table, mix(client, 1), now, MEMORY, evicted)]
    host.seen |= NAMES_SEEN | LOOKUPS_SEEN * (mention.kind == QUESTION or mention.kind == ANSWER)
    host.last, host.value = now, 2
    if mention.kind == ANSWER:
        resolver = table[claim(table, server, now, MEMORY, evicted)]
        resolver.shared, resolver.last, resolver.value = True, now, 2
        if mention.address_hi or mention.address_lo:
            address = _address(mention.address_hi, mention.address_lo)
            _note(table, evicted, mix(client, address), mention, now, 1)
            _note(table, evicted, address, mention, now, 1)
    elif mention.kind == SERVER_NAME or mention.kind == HTTP_HOST:
        _note(table, evicted, mix(mix(client, server), mention.client_port), mention, now, _CONNECTION_WORTH)
        if not mention.domain.traits & LITERAL:
            _note(table, evicted, mix(client, server), mention, now, 1)
            _note(table, evicted, server, mention, now, 1)


@inlined
def _expect_mention(table: np.ndarray, mention: Record) -> None:
    """Start to fetch the entries that `_learn` is least likely to have at hand."""
    client, address = _address(mention.client_hi, mention.client_lo), _address(mention.server_hi, mention.server_lo)
    if mention.kind == ANSWER:
        address = _address(mention.address_hi, mention.address_lo)
    for key in (mix(client, 1), mix(client, address), address):
        expect(table[:-1], key)


@kernel
def _name(
    table: np.ndarray,
    evicted: np.ndarray,
    mentions: np.ndarray,
    flows: np.ndarray,
    times: np.ndarray,
    domains: np.ndarray,
    seen: np.ndarray,
) -> int:
    learnt = 0
    for row in range(len(flows)):
        flow, now = flows[row], times[row]
        while learnt < len(mentions) and mentions[learnt].time <= flow.start + SNAPSHOT_AFTER:
            _expect_mention(table, mentions[min(learnt + AHEAD, len(mentions) - 1)])
            _learn(table, evicted, mentions[learnt], now)
            learnt += 1
        client, server = _address(flow.src_hi, flow.src_lo), _address(flow.dst_hi, flow.dst_lo)
        host = locate(table, mix(client, 1), now, MEMORY)
        seen[row] = 0 if host == ABSENT else table[host].seen
        resolved, pair = 0, mix(client, server)
        for key in (server, pair, mix(pair, flow.sport)):  # The nearer the source of a name, the later it is taken.
            slot = locate(table, key, now, MEMORY)
            if slot != ABSENT and table[slot].domain.domain:
                domains[row] = table[slot].domain
                resolved |= table[slot].domain.traits & RESOLVED
                table[slot].last = now
            if not seen[row]:
                break
        domains[row].traits |= resolved
    return learnt


@kernel
def _find_shared(table: np.ndarray, hi: np.ndarray, lo: np.ndarray, now: int, shared: np.ndarray) -> None:
    for row in range(len(shared)):
        slot = locate(table, _address(hi[row], lo[row]), now, MEMORY)
        shared[row] = slot != ABSENT and table[slot].shared


class Naming:
    def __init__(self, state: State) -> None:
        self._table = new_table(state, "names", SLOTS, [("domain", DOMAIN), ("shared", "?"), ("seen", "u1")])
        self._evicted = state.evictions("names of addresses")

    def name(self, flows: np.ndarray, times: np.ndarray, mentions: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
        """Each flow's DOMAIN record; what is seen of its source's names; and how many of the mentions, which are in
        order of time, have been learnt. The others lie too far ahead of these flows."""
        domains, seen = np.zeros(len(flows), DOMAIN), np.zeros(len(flows), np.uint8)
        return domains, seen, _name(self._table, self._evicted, mentions, flows, times, domains, seen)

    def serves_others(self, hi: np.ndarray, lo: np.ndarray, now: int) -> np.ndarray:
        """Which addresses were seen to be a resolver, or to serve several domains or a popular one."""
        shared = np.zeros(len(hi), bool)
        _find_shared(self._table, np.array(hi), np.array(lo), now, shared)
        return shared
