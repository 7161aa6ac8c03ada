"""The loop that takes each record to its conversation, and releases the conversations that are due."""

import numpy as np

from flowhawk.exports import conversations as c
from flowhawk.exports import joining
from flowhawk.exports import record as r
from flowhawk.exports.callers import caller_of
from flowhawk.exports.conversations import NEVER, SKEW, Table
from flowhawk.exports.release import next_release, release, sees_one_way, sight_of
from flowhawk.schema.compiled import Record, inlined, kernel, prefetch
from flowhawk.schema.flow import ACK, CONTINUED, SECOND

LONGEST_WAIT = 65 * SECOND
"""The wait for a direction that must exist. It outlasts the usual inactive timeouts, of 15 to 60 s."""
LONG_RECORD = 30 * SECOND
"""A longer record may have been cut by an active timeout."""
CLOCK_RESET = 3600 * SECOND
"""Records that are reported this long before earlier ones begin the wait anew."""
_AHEAD = 6


@kernel
def pair(
    controls: np.ndarray,
    entries: np.ndarray,
    due: np.ndarray,
    buckets: np.ndarray,
    sight: np.ndarray,
    records: np.ndarray,
    now: int,
    flows: np.ndarray,
    origins: np.ndarray,
) -> None:
    table, control = Table(controls, entries, due, buckets, sight), controls[0]
    for index in range(len(records) + 1):
        moment = records[index].reported if index < len(records) else now
        reset = index < len(records) and moment < control.clock - CLOCK_RESET
        if moment != NEVER:
            control.clock = moment if reset else max(control.clock, moment)
        while control.next_due != NEVER:
            if control.next_due <= control.clock or reset or moment == NEVER:
                until, before = control.next_due, 0
            elif index < len(records) and control.head - control.oldest == len(entries):
                until, before = control.clock, control.oldest + len(entries) // 4
            else:
                break
            release(table, until, before, flows, origins)
        if index + 2 * _AHEAD < len(records):
            _expect(table, records[index + 2 * _AHEAD], records[index + _AHEAD])
        if index < len(records):
            _add(table, records[index])


@inlined
def _expect(table: Table, far: Record, near: Record) -> None:
    """Start to fetch the bucket of a record that is far ahead, and the entry of a nearer one."""
    sport, dport = c.key_ports(far)
    prefetch(table.buckets[0], c.both_ends(table, far, sport, dport), 0)
    prefetch(table.buckets[1], c.outside_end(table, far), 0)
    sport, dport = c.key_ports(near)
    for serial in (table.buckets[0, c.both_ends(table, near, sport, dport)], table.control[0].head + _AHEAD):
        for offset in (0, 64, 128, 192):
            prefetch(table.entries, serial & len(table.entries) - 1, offset)


@inlined
def _add(table: Table, record: Record) -> None:
    control = table.control[0]
    sport, dport = c.key_ports(record)
    bucket, outside_bucket = c.both_ends(table, record, sport, dport), c.outside_end(table, record)
    slot, side = c.find(table, bucket, record, sport, dport)
    if slot < 0 and outside_bucket >= 0:
        slot, side = c.find_translated(table, outside_bucket, record)
    waiting = slot >= 0 and table.due[slot] != NEVER
    if slot >= 0:
        entry = table.entries[slot]
        novelty = joining.novelty(entry, side, record)
        control.repeats += novelty == joining.REPEAT
        control.doubles += novelty == joining.DOUBLE
        if novelty != joining.NEW:
            if novelty == joining.REPEAT or not waiting or not joining.is_better(entry, side, record):
                entry.flags[side] |= record.flags if entry.flags[side] else 0
                return
            joining.forget_counts(entry, side)
            if record.traits & r.TWO_WAY:
                joining.forget_counts(entry, 1 - side)
            entry.last[side], entry.rate = 0, 1
        elif joining.starts_afresh(entry, side, record, waiting):
            slot, waiting = -1, False
        elif not waiting and entry.last[side] == 0 and abs(record.start - entry.start) <= SKEW:
            control.wait = max(control.wait, min(control.clock - entry.reported + SKEW, LONGEST_WAIT))
    if not waiting:
        side = side if slot >= 0 else 0
        _prepare(table, slot, record, sport, dport)
        slot = c.insert(table, bucket, outside_bucket)
    entry = table.entries[slot]
    joining.count(entry, side, record)
    wait = control.wait
    if _lacks_a_direction(table, entry):  # In a file, a record that overlaps this one may start as late as its end.
        wait = max(wait, LONGEST_WAIT, min(record.end - entry.reported, CLOCK_RESET) if wait > LONGEST_WAIT else 0)
    table.due[slot] = next_release(control, max(entry.reported + wait, control.clock))
    control.next_due = min(control.next_due, table.due[slot])


@inlined
def _prepare(table: Table, earlier: int, record: Record, sport: int, dport: int) -> None:
    """Fill the ring's next entry, as a new conversation or to continue the one in slot `earlier`."""
    slot = table.control[0].head & len(table.entries) - 1
    if earlier >= 0:
        table.entries[slot] = table.entries[earlier]
    entry = table.entries[slot]
    if earlier >= 0:
        entry.earlier_flags |= entry.flags[0] | entry.flags[1]
        entry.validity = CONTINUED
    else:
        entry.hi[0], entry.lo[0], entry.hi[1], entry.lo[1] = record.src_hi, record.src_lo, record.dst_hi, record.dst_lo
        entry.ports[0], entry.ports[1], entry.protocol, entry.caller = sport, dport, record.protocol, c.UNDECIDED
        entry.public = entry.earlier_flags = entry.validity = 0
        for side in range(2):
            entry.last[side] = entry.latest_start[side] = entry.latest_bytes[side] = entry.icmp[side] = 0
    for side in range(2):
        joining.forget_counts(entry, side)
        entry.flags[side] = 0
    entry.start, entry.reported, entry.row = NEVER, table.control[0].clock, record.row
    entry.exporter, entry.traits, entry.rate = record.exporter, 0, 1


@inlined
def _lacks_a_direction(table: Table, entry: Record) -> bool:
    """Whether the one direction reported so far is an answer, or is so long that the other's timeout may differ."""
    if (entry.present[0] and entry.present[1]) or entry.traits & r.TWO_WAY or entry.rate > 1:
        return False
    side = 0 if entry.present[0] else 1
    if entry.last[1 - side] >= entry.last[side] - SKEW or sees_one_way(sight_of(table, entry)):
        return False
    return entry.flags[side] & ACK != 0 or caller_of(entry) != side or entry.last[side] - entry.start > LONG_RECORD
