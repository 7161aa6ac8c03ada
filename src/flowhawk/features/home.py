"""Which hosts are the site's own: those in its stated ranges, or else private ones and those that the traffic shows."""

from collections.abc import Sequence

import numpy as np

from flowhawk.features.counts import ABSENT, claim, locate, new_table
from flowhawk.features.state import State
from flowhawk.features.traits import mix
from flowhawk.schema.compiled import inlined, kernel
from flowhawk.schema.flow import DAY, TCP, within

CALLED_FROM = 16
"""A public network that is called from this many others is where the sensor stands..."""
BROWSES_TO = 5
"""...and so is one whose hosts fetch from web servers in this many."""
MEMORY = 7 * DAY
_PRIVATE_V4 = ((0x0A000000, 8), (0xAC100000, 12), (0xC0A80000, 16), (0x64400000, 10), (0xA9FE0000, 16), (0x7F000000, 8))
"""RFC 1918, carrier NAT, link-local and loopback."""


@inlined
def _is_private(hi: np.uint64, lo: np.uint64) -> bool:
    if hi:
        return np.int64(hi >> np.uint64(57)) == 0x7E or np.int64(hi >> np.uint64(54)) == 0x3FA  # fc00::/7, fe80::/10
    address = np.int64(lo & np.uint64(0xFFFFFFFF))
    private = address <= 1
    for first, bits in _PRIVATE_V4:
        private |= (address ^ first) >> (32 - bits) == 0
    return private  # type: ignore[return-value]


@inlined
def _network(hi: np.uint64, lo: np.uint64) -> np.uint64:
    """A key for the /24, or the /64."""
    return mix(mix(4, hi), np.uint64(0) if hi else lo >> np.uint64(8))


@inlined
def _provider_bit(hi: np.uint64, lo: np.uint64) -> np.uint64:
    """One of 64 bits, chosen by the /16 or the /32."""
    return np.uint64(1) << (mix(5, hi >> np.uint64(32) if hi else lo >> np.uint64(16)) >> np.uint64(58))


@inlined
def _meet(table: np.ndarray, evicted: np.ndarray, key: np.uint64, peer: np.uint64, side: int, now: int) -> None:
    entry = table[claim(table, key, now, MEMORY, evicted)]
    if not entry.peers[side] & peer:
        entry.peers[side] |= peer
        entry.value += 1 / (BROWSES_TO if side else CALLED_FROM)
    entry.last = now


@inlined
def _is_shown(table: np.ndarray, key: np.uint64, now: int) -> bool:
    slot = locate(table, key, now, MEMORY)
    return slot != ABSENT and table[slot].value > 0.99


@kernel
def _infer(table: np.ndarray, evicted: np.ndarray, flows: np.ndarray, times: np.ndarray, own: np.ndarray) -> None:
    for row in range(len(flows)):
        flow, now = flows[row], times[row]
        own[0, row], own[1, row] = _is_private(flow.src_hi, flow.src_lo), _is_private(flow.dst_hi, flow.dst_lo)
        if own[0, row] or own[1, row]:
            continue
        source, target = _network(flow.src_hi, flow.src_lo), _network(flow.dst_hi, flow.dst_lo)
        if not flow.fwd_packets:  # Replies that were never asked for arrive at the source.
            _meet(table, evicted, source, _provider_bit(flow.dst_hi, flow.dst_lo), 0, now)
        elif flow.protocol == TCP and (flow.dport == 443 or flow.dport == 80) and flow.bwd_bytes > flow.fwd_bytes > 0:
            _meet(table, evicted, source, _provider_bit(flow.dst_hi, flow.dst_lo), 1, now)
        own[0, row] = _is_shown(table, source, now)
        if flow.fwd_packets and not own[0, row]:
            _meet(table, evicted, target, _provider_bit(flow.src_hi, flow.src_lo), 0, now)
        own[1, row] = _is_shown(table, target, now)


class Home:
    def __init__(self, state: State) -> None:
        self._table = new_table(state, "home", 1 << 13, [("peers", "u8", 2)])
        self._evicted = state.evictions("weak counts")

    def own_ends(self, flows: np.ndarray, times: np.ndarray, ranges: Sequence[str]) -> np.ndarray:
        """Two rows: whether each flow's source is ours, and whether its target is."""
        own = np.zeros((2, len(flows)), bool)
        for network in ranges:
            own |= [within(flows[f"{end}_hi"], flows[f"{end}_lo"], network) for end in ("src", "dst")]
        if not ranges:
            _infer(self._table, self._evicted, flows, times, own)
        return own
