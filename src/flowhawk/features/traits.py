"""A capped table of fading counts: what the model remembers of a host, a pair of hosts or a service."""

import numpy as np

from flowhawk.schema.compiled import inlined, prefetch
from flowhawk.schema.flow import EARLY, FIN, HAS_SHAPE, RST, SECOND, SNAPSHOT_AFTER, TCP, WORD

RECENT = 5.0
LASTING = 600.0
"""Counts fade by a factor of e in this many seconds, so they read as "flows in about the last 5 s, or 10 min"."""
FORGET = 7200.0
"""Seconds of silence after which a key is new again."""
PROBES = 8
"""A key can stand in this many slots. The bound holds whatever addresses an attacker chooses."""
ALIKE = 0.1
"""Two flows are alike when their payloads differ by less than this share."""
SMOOTHING = 0.1
AHEAD = 6
"""A kernel calls `expect` this many rows before it uses an entry."""

TRAITS = {
    "gap": "seconds since the key's last flow",
    "recent": "flows in about the last RECENT seconds",
    "lasting": "flows in about the last LASTING seconds",
    "packets": "packets sent in about the last RECENT seconds",
    "novel": "those of the lasting flows that brought something new: a peer, a port or a size of reply",
    "failed": "the share of flows that were refused or unanswered",
    "held": "the share that were held open",
    "waiting": "the share that were held open with the target yet to reply",
    "alike": "the share of about the same size as the flow before",
    "tweaked": "the share whose request was longer or shorter than the one before by a WORD at most",
    "echoed": "the share whose reply had exactly the size of the one before",
    "irregular": "how much the gaps vary, from 0 to 1",
}
"""What `observe` reports, in its order."""

ENTRY = np.dtype(
    [("key", "u8"), ("last", "i8")] + [(name, "f4") for name in (*TRAITS, "fwd_bytes", "bwd_bytes")] + [("flows", "u4")]
)


@inlined
def mix(key: int, value: int) -> np.uint64:
    mixed = (np.uint64(key) ^ np.uint64(value)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return mixed ^ (mixed >> np.uint64(29))


@inlined
def first_slot(table: np.ndarray, key: int) -> np.int64:
    return np.int64(np.uint64(key) >> np.uint64(16)) & (len(table) - 1)


@inlined
def expect(table: np.ndarray, key: int) -> None:
    """Start to fetch the slots that a key can stand in: waiting for memory is most of the cost of finding it."""
    for line in range(PROBES * table.itemsize // 64 + 1):
        prefetch(table, first_slot(table, key), 64 * line)


@inlined
def find(table: np.ndarray, key: int, now: int, evicted: np.ndarray) -> int:
    """The key's slot; its `flows` is 0 if the key is new. A full table drops its least active keys first,
    so that a flood of one-off sources does not push out a host that keeps coming back."""
    tag = np.uint64(key) | np.uint64(1)
    chosen, least = 0, np.inf
    for probe in range(PROBES):
        slot = (first_slot(table, key) + probe) & (len(table) - 1)
        entry = table[slot]
        idle = abs(now - entry.last) / SECOND
        if entry.key == tag and idle < FORGET:
            return slot
        if entry.key == tag or entry.key == 0:
            chosen, least = slot, 0.0
            break
        activity = entry.lasting / (RECENT + idle) if idle < FORGET else 0.0
        if activity < least:
            chosen, least = slot, activity
    evicted[0] += least > 0
    table[chosen].key = tag
    table[chosen].flows = 0
    return chosen


@inlined
def _outcome(flow: np.record) -> tuple[bool, bool, bool]:
    failed = flow.bwd_bytes == 0 and (flow.bwd_packets == 0 or (flow.bwd_flags & RST != 0 and flow.fwd_bytes == 0))
    closed = (flow.fwd_flags | flow.bwd_flags) & (FIN | RST) != 0
    held = (
        flow.protocol == TCP
        and not failed
        and (not closed if flow.validity & EARLY else flow.duration > SNAPSHOT_AFTER)
    )
    replied = flow.speakers & 2 != 0 if flow.validity & HAS_SHAPE else flow.bwd_bytes > 0
    return failed, held, held and not replied


@inlined
def _toward(share: float, latest: float, weight: float) -> float:
    # The floor keeps a fading share from reaching denormal floats, which are slow.
    return max(share + weight * (latest - share), 1e-6)


@inlined
def observe(entry: np.record, flow: np.record, novel: bool, out: np.ndarray, at: int) -> None:
    """Count a flow into the entry, and write the entry's TRAITS to the flat array `out` from `at` on."""
    if entry.flows == 0:
        gap = FORGET
        entry.recent = entry.lasting = entry.novel = entry.packets = entry.alike = entry.failed = entry.held = 0
        entry.irregular, entry.tweaked, entry.echoed, entry.waiting = 1, 0, 0, 0
    else:
        gap = max(flow.start - entry.last, 0) / SECOND
        recent, lasting = np.exp(np.float32(-gap / RECENT)), np.exp(np.float32(-gap / LASTING))
        entry.recent *= recent
        entry.packets *= recent
        entry.lasting *= lasting
        entry.novel *= lasting
        request, reply = abs(flow.fwd_bytes - entry.fwd_bytes), abs(flow.bwd_bytes - entry.bwd_bytes)
        change = request / (flow.fwd_bytes + entry.fwd_bytes + 16) + reply / (flow.bwd_bytes + entry.bwd_bytes + 16)
        entry.alike = _toward(entry.alike, change < ALIKE, SMOOTHING)
        entry.irregular = _toward(entry.irregular, abs(gap - entry.gap) / (gap + entry.gap + 1e-4), SMOOTHING)
        slowly = max(1 / (entry.lasting + 1), 1 / 64)
        entry.tweaked = _toward(entry.tweaked, 0 < request <= WORD, slowly)
        entry.echoed = _toward(entry.echoed, reply == 0, slowly)
    entry.flows = entry.flows % (1 << 31) + 1
    entry.last, entry.gap = flow.start, gap
    entry.fwd_bytes, entry.bwd_bytes = flow.fwd_bytes, flow.bwd_bytes
    entry.recent += 1
    entry.lasting += 1
    entry.novel += novel
    entry.packets += flow.fwd_packets
    weight = max(1 / entry.lasting, 1 / 32)  # A share follows the last few dozen flows at most.
    failed, held, waiting = _outcome(flow)
    entry.failed, entry.held = _toward(entry.failed, failed, weight), _toward(entry.held, held, weight)
    entry.waiting = _toward(entry.waiting, waiting, weight)
    counts = (entry.gap, entry.recent, entry.lasting, entry.packets, entry.novel)
    shares = (entry.failed, entry.held, entry.waiting, entry.alike, entry.tweaked, entry.echoed, entry.irregular)
    for offset, trait in enumerate(counts + shares):
        out[at + offset] = trait
