"""The flow table: a capped pool of entries, a seeded hash index over them, and three queues of timers.

Every entry in use waits in one queue, and in YOUNG as well while a later window of it is open. Each queue has one
fixed delay, so it is sorted by due time.
"""

import secrets
from typing import NamedTuple

import numpy as np

from flowhawk.meter.records import BACKWARD, ENTRY, FINISHED, FORWARD, WHOLE
from flowhawk.schema.compiled import Record, inlined, prefetch

YOUNG, OPEN, RESTING = 0, 1, 2
"""Flows that wait for a snapshot; for their end to be written; and to be forgotten."""

NOBODY = 0
"""Entry 0 stays blank: it ends every chain, and is copied to clear an entry."""
NEVER = 1 << 62

CONTROL = np.dtype(
    [
        ("dialect", "i8"),
        ("wants_snapshots", "i8"),
        ("wants_later", "i8"),
        ("wants_ended", "i8"),
        ("seeds", "u8", 6),
        ("heads", "i8", 3),
        ("tails", "i8", 3),
        ("due", "i8", 3),  # of each queue's head
        ("free", "i8"),  # the first of the entries given back
        ("fresh", "i8"),  # the first entry never used: memory is touched only as needed
        ("in_use", "i8"),
        ("snapshots", "i8"),  # rows written
        ("ended", "i8"),
        ("evicted", "i8"),
        ("discarded", "i8"),  # packets, and one-packet flows, that a Java dialect leaves out
        ("lone", "i8"),
    ]
)
TIMER = np.dtype([("due", "i8"), ("slot", "i8")])

_LOW_HALF = np.uint64(0xFFFFFFFF)
_HALF = np.uint64(32)
_CACHE_LINE = 64
_AHEAD = 8


class Table(NamedTuple):
    control: np.ndarray
    entries: np.ndarray
    buckets: np.ndarray
    timers: np.ndarray
    wholes: np.ndarray


def new_table(capacity: int, dialect: int, snapshots: bool, later: bool, ended: bool) -> Table:
    control = np.zeros(1, CONTROL)
    control["dialect"], control["wants_snapshots"], control["wants_ended"] = dialect, snapshots, ended
    control["wants_later"] = snapshots and later
    control["seeds"] = [secrets.randbits(64) | 1 for _ in range(6)]  # so that no sender can aim at one bucket
    control["due"], control["fresh"] = NEVER, 1
    memory = np.zeros((capacity + 2) * ENTRY.itemsize, np.uint8)
    entries = memory[-memory.ctypes.data % _CACHE_LINE :][: (capacity + 1) * ENTRY.itemsize].view(ENTRY)
    ring = 1 << capacity.bit_length()
    wholes = np.zeros(capacity + 1 if ended else 1, WHOLE)
    return Table(control, entries, np.zeros(2 * ring, np.uint32), np.zeros((3, ring), TIMER), wholes)


@inlined
def _hash_end(seeds: np.ndarray, hi: np.uint64, lo: np.uint64, port: int) -> np.uint64:
    # NH, the universal hash of UMAC, and then a stir so that the two ends do not add up linearly.
    mixed = (hi + seeds[0] & _LOW_HALF) * ((hi >> _HALF) + seeds[1] & _LOW_HALF)
    mixed += (lo + seeds[2] & _LOW_HALF) * ((lo >> _HALF) + seeds[3] & _LOW_HALF) + np.uint64(port) * seeds[4]
    return (mixed ^ mixed >> _HALF) * seeds[5]


@inlined
def bucket_of(control: Record, buckets: np.ndarray, packet: Record, sport: int, dport: int) -> int:
    """The same for both directions."""
    source = _hash_end(control.seeds, packet.src_hi, packet.src_lo, sport)
    target = _hash_end(control.seeds, packet.dst_hi, packet.dst_lo, dport)
    mixed = source + target + packet.protocol * control.seeds[4]
    return np.int64(mixed >> _HALF) & len(buckets) - 1  # type: ignore[return-value]


@inlined
def fetch_for_packets(
    entries: np.ndarray, buckets: np.ndarray, wholes: np.ndarray, homes: np.ndarray, row: int
) -> None:
    """Start to fetch what coming packets will touch: first the bucket, and some packets later its first entry."""
    if row + 3 * _AHEAD < len(homes):
        prefetch(buckets, homes[np.uint64(row + 3 * _AHEAD)], 0)
        slot = buckets[homes[np.uint64(row + _AHEAD)]]
        _fetch_entry(entries, slot)
        if len(wholes) > 1:
            for line in range(9):
                prefetch(wholes, slot, line * _CACHE_LINE)


@inlined
def fetch_for_timers(
    control: Record, entries: np.ndarray, buckets: np.ndarray, timers: np.ndarray, queue: int, forced: bool
) -> None:
    """Start to fetch the entries of a queue's next timers. Past its tail lie old slots, which do no harm."""
    head, mask = control.heads[queue], timers.shape[1] - 1
    slot = timers[queue, head + 2 * _AHEAD & mask].slot
    if queue == OPEN and not forced:  # Most such visits only read the times.
        prefetch(entries, slot, 0)
        return
    _fetch_entry(entries, slot)
    if forced or queue == RESTING:  # These may take the entry out of its bucket.
        prefetch(buckets, entries[timers[queue, head + _AHEAD & mask].slot].bucket, 0)
        prefetch(entries, buckets[entries[timers[queue, head + _AHEAD // 2 & mask].slot].bucket], 0)


@inlined
def _fetch_entry(entries: np.ndarray, slot: int) -> None:
    for line in range(4):
        prefetch(entries, slot, line * _CACHE_LINE)


@inlined
def find(entries: np.ndarray, slot: int, packet: Record, sport: int, dport: int, two_way: bool) -> tuple[int, int]:
    """Search a bucket's chain from `slot` on. Returns the packet's entry or NOBODY, and its side."""
    while slot != NOBODY:
        entry = entries[slot]
        if entry.protocol == packet.protocol:
            # Without branches, since which way a packet goes cannot be predicted.
            along = (entry.src_lo ^ packet.src_lo) | (entry.dst_lo ^ packet.dst_lo)
            along |= (entry.src_hi ^ packet.src_hi) | (entry.dst_hi ^ packet.dst_hi)
            along |= np.uint64((entry.sport ^ sport) | (entry.dport ^ dport))
            against = (entry.src_lo ^ packet.dst_lo) | (entry.dst_lo ^ packet.src_lo)
            against |= (entry.src_hi ^ packet.dst_hi) | (entry.dst_hi ^ packet.src_hi)
            against |= np.uint64((entry.sport ^ dport) | (entry.dport ^ sport) | (not two_way))
            if min(along, against) == 0:
                return slot, (BACKWARD if along else FORWARD)
        slot = np.int64(entry.next)  # type: ignore[assignment]
    return NOBODY, FORWARD


@inlined
def insert(control: Record, entries: np.ndarray, buckets: np.ndarray, bucket: int) -> int:
    """A blank entry in the bucket. There must be room."""
    slot = control.free
    if slot == NOBODY:
        slot = control.fresh
        control.fresh += 1
    else:
        control.free = entries[slot].next
    control.in_use += 1
    entries[slot] = entries[NOBODY]
    entries[slot].bucket, entries[slot].next = bucket, buckets[bucket]
    buckets[bucket] = slot
    return slot


@inlined
def unindex(entries: np.ndarray, buckets: np.ndarray, slot: int) -> None:
    """Hide an entry from later packets."""
    entry = entries[slot]
    if entry.state & FINISHED:
        return
    entry.state |= FINISHED
    before = buckets[entry.bucket]
    if before == slot:
        buckets[entry.bucket] = entry.next
        return
    while entries[before].next != slot:
        before = entries[before].next
    entries[before].next = entry.next


@inlined
def release(control: Record, entries: np.ndarray, buckets: np.ndarray, slot: int) -> None:
    unindex(entries, buckets, slot)
    entries[slot].next, control.free = control.free, slot
    control.in_use -= 1


@inlined
def waiting(control: Record, queue: int) -> int:
    return control.tails[queue] - control.heads[queue]


@inlined
def push(control: Record, timers: np.ndarray, queue: int, slot: int, due: int) -> None:
    if not waiting(control, queue):
        control.due[queue] = due
        control.heads[queue] = control.tails[queue] = 0  # So a quiet link touches little of the ring's memory.
    timer = timers[queue, control.tails[queue] & timers.shape[1] - 1]
    timer.due, timer.slot = due, slot
    control.tails[queue] += 1


@inlined
def pop(control: Record, timers: np.ndarray, queue: int) -> int:
    head, mask = control.heads[queue], timers.shape[1] - 1
    control.heads[queue] += 1
    control.due[queue] = timers[queue, head + 1 & mask].due if waiting(control, queue) else NEVER
    return timers[queue, head & mask].slot
