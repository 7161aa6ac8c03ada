"""The meter's loop: timers that are due, then the packet.

Timers fire in order of their own due times, whichever packet or tick moved the clock past them. That is why the
result does not depend on how packets are batched.
"""

import numpy as np

from flowhawk.capture.packets import USABLE
from flowhawk.meter.callers import begins_with_reply, listen
from flowhawk.meter.dialects import CIC2017, CIC2018, CICFLOWMETER4, STANDARD
from flowhawk.meter.dialogue import follow_dialogue
from flowhawk.meter.records import (
    ANSWERED,
    ASKED,
    BACKWARD,
    BUSY,
    CLOSED,
    COUNTING,
    FINISHED,
    FORWARD,
    HEARD,
    LEAVING,
    SNAPPED,
    WRITTEN,
)
from flowhawk.meter.rules import (
    CONTINUES,
    DISCARDED,
    ENDS,
    GOES_ON,
    JOINS,
    MEMORY,
    STARTS_AFRESH,
    closing,
    is_forgotten,
    is_over,
    key_ports,
    succession,
)
from flowhawk.meter.shape import add_shape, is_uneventful, listed_gap, summarise
from flowhawk.meter.sums import add_sums, finish_sums
from flowhawk.meter.table import (
    NEVER,
    NOBODY,
    OPEN,
    RESTING,
    YOUNG,
    bucket_of,
    fetch_for_packets,
    fetch_for_timers,
    find,
    insert,
    pop,
    push,
    release,
    unindex,
    waiting,
)
from flowhawk.schema.compiled import Record, inlined, kernel
from flowhawk.schema.flow import CONTINUED, EARLY, LATER, SECOND, SNAPSHOT_AFTER, SYN

PATROL = 3 * SECOND
"""How often an open flow is checked for having ended."""

_NO_QUEUE, _SAME_QUEUE = -1, -2
_INHERITED = CLOSED | ASKED | ANSWERED | HEARD << FORWARD | HEARD << BACKWARD


@kernel
def hash_packets(controls: np.ndarray, buckets: np.ndarray, packets: np.ndarray, homes: np.ndarray) -> None:
    """Each packet's bucket. Knowing them beforehand lets `run` fetch the table's memory before it is needed."""
    for row in range(len(homes)):
        sport, dport = key_ports(packets[row], controls[0].dialect)
        homes[row] = bucket_of(controls[0], buckets, packets[row], sport, dport)


@kernel
def run(
    controls: np.ndarray,
    entries: np.ndarray,
    buckets: np.ndarray,
    timers: np.ndarray,
    wholes: np.ndarray,
    packets: np.ndarray,
    stamps: np.ndarray,
    homes: np.ndarray,
    row: int,
    snapshots: np.ndarray,
    ended: np.ndarray,
) -> int:
    """Meter the packets from `row` on, until they or the room for results run out. Returns the next row."""
    control = controls[0]
    dialect, capacity = control.dialect, len(entries) - 1
    most_young = capacity - capacity // 4  # A flood of new flows must leave room for the established ones.
    control.snapshots = control.ended = 0
    while row < len(stamps):
        packet, stamp = packets[row], stamps[row]
        due = min(control.due[YOUNG], control.due[OPEN], control.due[RESTING])
        crowded = packet.skip == USABLE and (control.in_use == capacity or waiting(control, YOUNG) >= most_young)
        if due <= stamp.now or crowded:
            if control.snapshots == len(snapshots) or control.ended == len(ended):
                break
            forced = due > stamp.now
            queue = _next_queue(control, due, forced, most_young)
            fetch_for_timers(control, entries, buckets, timers, queue, forced)
            slot = pop(control, timers, queue)
            now = min(due, stamp.now)
            queue = _visit(control, entries[slot], wholes, slot, queue, now, forced, snapshots, ended)
            if queue == _NO_QUEUE and entries[slot].state & COUNTING:
                unindex(entries, buckets, slot)
                entries[slot].state |= LEAVING
            elif queue == _NO_QUEUE:
                release(control, entries, buckets, slot)
            elif queue != _SAME_QUEUE:
                rest = now + MEMORY if dialect == STANDARD else NEVER
                push(control, timers, queue, slot, now + PATROL if queue == OPEN else rest)
            continue
        fetch_for_packets(entries, buckets, wholes, homes, row)
        bucket = np.int64(homes[row])
        row += 1
        if packet.skip != USABLE:
            continue

        sport, dport = key_ports(packet, dialect)
        # The Java meter tells the sides by address alone, and its old builds split a host's talk with itself in two.
        to_itself = dialect != STANDARD and packet.src_lo == packet.dst_lo and packet.src_hi == packet.dst_hi
        slot, side = find(entries, np.int64(buckets[bucket]), packet, sport, dport, not to_itself or dialect < CIC2018)
        step = STARTS_AFRESH if slot == NOBODY else succession(entries[slot], packet, stamp.now, dialect)
        if step != JOINS:
            before = entries[slot]
            if slot != NOBODY:
                unindex(entries, buckets, slot)
            slot = insert(control, entries, buckets, bucket)
            side = _open(entries[slot], before, step, side, packet, sport, dport, stamp, dialect)
            if control.wants_ended:
                wholes[slot] = wholes[NOBODY]
                wholes[slot].shape.start = stamp.time - stamp.shift
        if to_itself:
            side = FORWARD

        entry = entries[slot]
        fate = closing(entry, packet.flags, side, step != JOINS, dialect)
        if fate == DISCARDED:
            control.discarded += 1
            continue
        entry.last = max(entry.last, stamp.time)  # A late packet makes a gap of 0, never a negative one.
        entry.flags[side] |= packet.flags
        entry.state |= BUSY if step == JOINS else 0
        listen(entry, packet.flags, side)
        size = np.int64(packet.payload) + (np.int64(packet.padding) if dialect == CIC2017 else 0)
        time = entry.last - entry.first
        hint = follow_dialogue(entry, np.int64(packet.hint), size) if size else 0
        gap = listed_gap(entry, packet.flags, time, size)
        if step != JOINS or (control.wants_later and not entry.state & COUNTING):
            if step == JOINS:
                entry.window = entries[NOBODY].window
            # The clock's time, and not the packet's, keeps the snapshots in order of start.
            entry.window.start, entry.window.offset = stamp.now - stamp.shift, time
            entry.state |= COUNTING
            push(control, timers, YOUNG, slot, stamp.now + SNAPSHOT_AFTER)
        if control.wants_snapshots and entry.state & COUNTING:
            add_shape(entry.window, packet, side, time, gap, size, hint)
        if control.wants_ended:
            whole, timed = wholes[slot], fate == GOES_ON or dialect < CIC2018
            add_sums(whole.sums, whole.shape, packet, side, time, size, timed, dialect)
            add_shape(whole.shape, packet, side, time, gap, size, hint)
        if fate == ENDS:
            unindex(entries, buckets, slot)
    return row


@inlined
def _open(
    entry: Record,
    before: Record,
    step: int,
    side: int,
    packet: Record,
    sport: int,
    dport: int,
    stamp: Record,
    dialect: int,
) -> int:
    """Start a flow. `side` is the packet's in the flow `before`; returns its side in this one."""
    entry.first = entry.last = stamp.time
    entry.connection_start = stamp.time - stamp.shift
    entry.protocol, entry.icmp_type, entry.icmp_code = packet.protocol, packet.sport, packet.dport
    if step == STARTS_AFRESH:
        side = FORWARD
        if dialect == STANDARD and begins_with_reply(packet):
            side, entry.icmp_type = BACKWARD, dport  # An ICMP reply is matched on the type of its request.
    elif not (packet.flags & SYN and before.state & CLOSED):
        entry.validity, entry.connection_start = CONTINUED, before.connection_start
        if dialect == STANDARD:
            entry.icmp_type, entry.icmp_code = before.icmp_type, before.icmp_code
            entry.state, entry.login, entry.acks = before.state & _INHERITED, before.login, before.acks
    if side == FORWARD:
        entry.src_hi, entry.src_lo, entry.sport = packet.src_hi, packet.src_lo, sport
        entry.dst_hi, entry.dst_lo, entry.dport = packet.dst_hi, packet.dst_lo, dport
    else:
        entry.src_hi, entry.src_lo, entry.sport = packet.dst_hi, packet.dst_lo, dport
        entry.dst_hi, entry.dst_lo, entry.dport = packet.src_hi, packet.src_lo, sport
    return FORWARD if step == CONTINUES and dialect >= CICFLOWMETER4 else side


@inlined
def _next_queue(control: Record, due: int, forced: bool, most_young: int) -> int:
    """The queue whose timer is due or, when room is `forced`, the one that can best spare its oldest flow."""
    if not forced:
        return YOUNG if control.due[YOUNG] == due else OPEN if control.due[OPEN] == due else RESTING
    if waiting(control, YOUNG) >= most_young:
        return YOUNG
    return RESTING if waiting(control, RESTING) else OPEN


@inlined
def _visit(
    control: Record,
    entry: Record,
    wholes: np.ndarray,
    slot: int,
    queue: int,
    now: int,
    forced: bool,
    snapshots: np.ndarray,
    ended: np.ndarray,
) -> int:
    """Handle a flow whose timer is due, and return its next queue. When room is `forced`, only a busy flow stays."""
    if queue == YOUNG:
        is_later = entry.state & SNAPPED != 0
        entry.state = entry.state & ~COUNTING | SNAPPED
        control.evicted += forced
        if control.wants_snapshots and not (is_later and is_uneventful(entry, entry.window)):
            snapshot = snapshots[control.snapshots]
            control.snapshots += 1
            summarise(entry, entry.window, snapshot)
            snapshot.validity |= EARLY | LATER * is_later
        if is_later:
            return _NO_QUEUE if entry.state & LEAVING else _SAME_QUEUE
    evicted = forced and not entry.state & BUSY
    if forced:
        entry.state &= ~BUSY
    if control.wants_ended and queue != RESTING:
        if not entry.state & FINISHED and not is_over(entry, now, control.dialect):
            if not evicted:
                return OPEN
            control.evicted += queue == OPEN
        entry.state |= WRITTEN
        whole = wholes[slot]
        if control.dialect >= CICFLOWMETER4 and whole.shape.packets[FORWARD] + whole.shape.packets[BACKWARD] == 1:
            control.lone += 1
        else:
            result = ended[control.ended]
            control.ended += 1
            summarise(entry, whole.shape, result.flow)
            finish_sums(whole.sums, whole.shape, entry)
            result.sums = whole.sums
    if evicted or entry.state & FINISHED or is_forgotten(entry, now, control.dialect):
        return _NO_QUEUE
    return RESTING
