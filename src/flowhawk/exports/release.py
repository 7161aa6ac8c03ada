"""Conversations that have waited long enough become FLOW records."""

import numpy as np

from flowhawk.exports import record as r
from flowhawk.exports.callers import caller_of, has_payload
from flowhawk.exports.conversations import NEVER, Table
from flowhawk.meter.community_id import COUNTERPARTS
from flowhawk.schema import flow as f
from flowhawk.schema.compiled import Record, inlined
from flowhawk.schema.flow import ACK, FIN, RST, SYN

ORIGIN = np.dtype([("release", "i8"), ("row", "i8"), ("is_payload", "i8")])
"""Beside each flow: which release wrote it, its first record's `row`, and whether its bytes are payload already."""

FEWEST_WITNESSES = 3
"""An exporter is taken to omit a direction, or flags, once most of its connections and at least this many show it."""
_RECENT = 256
_REQUEST_TYPES = np.array([[COUNTERPARTS[p].get(kind, 0) for kind in range(256)] for p in (f.ICMP, f.ICMPV6)], "u2")


@inlined
def _was_established(entry: Record, side: int) -> bool:
    """Whether the side must have been answered: it got through a handshake, and then sent data or closed."""
    flags = entry.flags[side]
    shook = flags & SYN != 0 and (flags & ACK != 0 or entry.traits & r.NO_ACK_FLAG != 0)
    return shook and entry.packets[side] >= 3 and (has_payload(entry, side) or flags & FIN != 0)


@inlined
def sight_of(table: Table, entry: Record) -> Record:
    return table.sight[entry.exporter % len(table.sight)]


@inlined
def sees_one_way(sight: Record) -> bool:
    return sight.one >= FEWEST_WITNESSES and sight.one > sight.both


@inlined
def _learn_sight(table: Table, entry: Record) -> None:
    if (
        entry.rate == 1
        and not entry.validity & f.CONTINUED
        and (_was_established(entry, 0) or _was_established(entry, 1))
    ):
        sight = sight_of(table, entry)
        sight.both += entry.present[0] & entry.present[1]
        sight.one += entry.present[0] ^ entry.present[1]
        if entry.present[0] and entry.present[1] and not entry.traits & r.NO_ACK_FLAG:
            sight.first_flags += not entry.flags[0] & entry.flags[1] & ACK
        if sight.both + sight.one > _RECENT:
            sight.both, sight.one, sight.first_flags = sight.both // 2, sight.one // 2, sight.first_flags // 2


@inlined
def _side_flags(entry: Record, side: int, first_only: bool) -> tuple[int, bool]:
    """The side's flags with the ACK that it must have sent, and whether they can be those of all its packets."""
    flags, other = np.int64(entry.flags[side]), entry.flags[1 - side]
    if not entry.present[side] or flags & ACK:
        return flags, True  # type: ignore[return-value]
    talked = has_payload(entry, side) or has_payload(entry, 1 - side)
    if entry.traits & r.NO_ACK_FLAG:
        opening = flags & SYN != 0 and not flags & FIN and not (talked and other & SYN)
        return flags | (0 if opening else ACK), True  # type: ignore[return-value]
    # Some routers give the flags of the first packet only, and others none at all.
    if flags == 0:
        return 0, not talked and (other & RST != 0 or not entry.present[1 - side])
    if (
        (talked or (first_only and other & SYN))
        and entry.packets[side] >= 3
        and entry.present[1 - side]
        and not other & RST
    ):
        return flags | ACK, False  # type: ignore[return-value]
    return flags, True  # type: ignore[return-value]


@inlined
def _write(table: Table, entry: Record, flow: Record) -> None:
    src = entry.caller = caller_of(entry)
    dst = 1 - src
    flow.start = entry.start
    flow.duration = max(max(entry.last[0] * entry.present[0], entry.last[1] * entry.present[1]) - entry.start, 0)
    flow.src_hi, flow.src_lo, flow.dst_hi, flow.dst_lo = entry.hi[src], entry.lo[src], entry.hi[dst], entry.lo[dst]
    flow.protocol, flow.sport, flow.dport = entry.protocol, entry.ports[src], entry.ports[dst]
    if entry.protocol == f.ICMP or entry.protocol == f.ICMPV6:
        flow.sport, flow.dport = entry.icmp[src] >> 8, entry.icmp[src] & 255
        if entry.last[src] == 0:
            flow.sport = _REQUEST_TYPES[1 if entry.protocol == f.ICMPV6 else 0, entry.icmp[dst] >> 8]
    flow.fwd_bytes, flow.bwd_bytes = entry.bytes[src], entry.bytes[dst]
    flow.fwd_packets = min(max(entry.packets[src], entry.present[src]), 0xFFFFFFFF)
    flow.bwd_packets = min(max(entry.packets[dst], entry.present[dst]), 0xFFFFFFFF)
    flow.fwd_flags, flow.bwd_flags, has_flags = 0, 0, True
    if entry.protocol == f.TCP:
        sight = sight_of(table, entry)
        first_only = sight.first_flags >= FEWEST_WITNESSES and 2 * sight.first_flags > sight.both
        flow.fwd_flags, whole_forward = _side_flags(entry, src, first_only)
        flow.bwd_flags, whole_backward = _side_flags(entry, dst, first_only)
        has_flags = entry.traits & r.KNOWS_FLAGS != 0 and whole_forward and whole_backward
        has_flags &= entry.rate == 1  # Samples miss most packets, and their flags.
    one_way = False
    if not (entry.present[0] and entry.present[1]):
        uncounted = entry.bytes[0] | entry.bytes[1] | entry.packets[0] | entry.packets[1] == 0
        blind = sees_one_way(sight_of(table, entry)) or _was_established(entry, 0) or _was_established(entry, 1)
        blind |= entry.traits & r.THINNED != 0
        one_way = entry.rate > 1 or blind or (uncounted and not entry.traits & r.TWO_WAY)
    flow.validity = entry.validity | f.HAS_FLAGS * has_flags | f.ONE_WAY * one_way
    flow.fwd_data_packets = flow.bwd_data_packets = 0
    if entry.rate > 1:
        flow.validity |= f.SAMPLED
        flow.fwd_data_packets = (flow.fwd_packets + entry.rate - 1) // entry.rate
        flow.bwd_data_packets = (flow.bwd_packets + entry.rate - 1) // entry.rate
    flow.validity |= f.COARSE_TIME if entry.traits & r.WHOLE_SECONDS else 0


@inlined
def next_release(control: Record, time: int) -> int:
    """Conversations are released each second, or four times in each wait where that is long."""
    period = max(control.least_wait // 4, f.SECOND)
    return (time // period + 1) * period


@inlined
def release(table: Table, until: int, before: int, flows: np.ndarray, origins: np.ndarray) -> None:
    """Write out the conversations that are due by `until`, and those whose serial number is below `before`."""
    control, mask = table.control[0], len(table.entries) - 1
    stop, control.next_due = control.head, NEVER
    for serial in range(control.oldest, control.head):
        due = table.due[serial & mask]
        if due <= until or (serial < before and due != NEVER):
            _learn_sight(table, table.entries[serial & mask])
        elif due != NEVER:
            soonest = next_release(control, table.entries[serial & mask].reported + control.least_wait)
            if soonest > until:  # No later entry can be due before this.
                stop, control.next_due = serial, soonest
                break
    oldest = stop
    for serial in range(control.oldest, stop):
        due = table.due[serial & mask]
        if due <= until or (serial < before and due != NEVER):
            entry, origin = table.entries[serial & mask], origins[control.written]
            _write(table, entry, flows[control.written])
            origin.release, origin.row, origin.is_payload = control.releases, entry.row, entry.traits & r.PAYLOAD_BYTES
            control.written += 1
            control.hurried += due > until
            table.due[serial & mask] = NEVER
        elif due != NEVER:
            oldest, control.next_due = min(oldest, serial), min(control.next_due, due)
    control.oldest = oldest
    control.releases += 1
