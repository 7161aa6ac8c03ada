"""Where one flow stops and the next begins, in each dialect."""

import numpy as np

from flowhawk.meter.community_id import COUNTERPARTS
from flowhawk.meter.dialects import CIC2018, CICFLOWMETER4, IMPROVED, STANDARD
from flowhawk.meter.records import BACKWARD, BACKWARD_FIN, CLOSED, FORWARD, FORWARD_FIN, WRITTEN
from flowhawk.schema.compiled import Record, inlined
from flowhawk.schema.flow import ACK, FIN, FLOW_LIMIT, ICMP, ICMPV6, RST, SECOND, SYN, TCP

IDLE_LIMIT = 60 * SECOND
"""A standard flow ends after this much silence..."""
STRAGGLER_LIMIT = 5 * SECOND
"""...or this much, once it is closed."""
MEMORY = 120 * SECOND
"""After this much silence, the same addresses and ports are a new conversation..."""
TCP_MEMORY = 9000 * SECOND
"""...unless a TCP connection is still open: its keep-alive probes come after two hours."""

_NONE = -1
_COUNTERPARTS = np.array([[COUNTERPARTS[p].get(kind, _NONE) for kind in range(256)] for p in (ICMP, ICMPV6)], "i2")

JOINS, CONTINUES, STARTS_AFRESH = 0, 1, 2
GOES_ON, ENDS, DISCARDED = 0, 1, 2


@inlined
def key_ports(packet: Record, dialect: int) -> tuple[int, int]:
    """The ports that a packet is matched on. An ICMP reply's are those of its request, swapped."""
    sport, dport = np.int64(packet.sport), np.int64(packet.dport)
    if packet.protocol == ICMP or packet.protocol == ICMPV6:
        if dialect != STANDARD:
            return 0, 0
        counterpart = _COUNTERPARTS[1 if packet.protocol == ICMPV6 else 0, sport & 255]
        dport = 256 + dport if counterpart == _NONE else counterpart
    return sport, dport  # type: ignore[return-value]


@inlined
def is_over(entry: Record, now: int, dialect: int) -> bool:
    """Whether it is too late for a packet to join."""
    if now - entry.first > FLOW_LIMIT:
        return True
    return dialect == STANDARD and now - entry.last > (STRAGGLER_LIMIT if entry.state & CLOSED else IDLE_LIMIT)


@inlined
def is_forgotten(entry: Record, now: int, dialect: int) -> bool:
    """Whether it is too late for a successor to take its direction. The Java meter forgets nothing."""
    half_open = entry.flags[FORWARD] == SYN and entry.flags[BACKWARD] & ~(SYN | ACK) == 0
    is_open = entry.protocol == TCP and not entry.state & CLOSED and not half_open
    return dialect == STANDARD and now - entry.last > (TCP_MEMORY if is_open else MEMORY)


@inlined
def succession(entry: Record, packet: Record, now: int, dialect: int) -> int:
    """Whether a packet JOINS the flow with its key, CONTINUES it in a successor, or STARTS_AFRESH."""
    over = entry.state & WRITTEN != 0 or is_over(entry, now, dialect)
    flags = packet.flags
    if dialect == STANDARD:
        if flags & SYN:
            seen = entry.flags[FORWARD] | entry.flags[BACKWARD]
            # One FIN will do, since the capture may hold one direction only. A SYN-ACK after a reset is a straggler.
            if over or seen & FIN or not seen & SYN or (seen & RST and not flags & ACK):
                return STARTS_AFRESH
        if over and is_forgotten(entry, now, dialect):
            return STARTS_AFRESH
    elif dialect == IMPROVED:
        if flags & SYN and entry.state & CLOSED:
            return CONTINUES if flags & ACK else STARTS_AFRESH
        if over and packet.protocol != TCP:
            return STARTS_AFRESH
        if packet.protocol == ICMP and packet.sport != entry.icmp_type and packet.dport != entry.icmp_code:
            return STARTS_AFRESH
    return CONTINUES if over else JOINS


@inlined
def closing(entry: Record, flags: int, side: int, is_first: bool, dialect: int) -> int:
    """Follow the close of a TCP connection. Says whether the flow GOES_ON, ENDS here, or the packet is DISCARDED."""
    if is_first and dialect != STANDARD:
        return GOES_ON
    if dialect >= CIC2018:
        return ENDS if flags & FIN else GOES_ON
    fin = (BACKWARD_FIN if side == BACKWARD else FORWARD_FIN) if flags & FIN else 0
    if dialect == CICFLOWMETER4:
        if entry.state & fin:
            return DISCARDED
        entry.state |= fin
        return ENDS if fin == BACKWARD_FIN or (flags & RST and not fin) else GOES_ON
    entry.state |= fin
    both_fins = entry.state & FORWARD_FIN != 0 and entry.state & BACKWARD_FIN != 0
    if dialect == STANDARD:
        if both_fins or flags & RST:
            entry.state |= CLOSED
    elif not fin and (flags & RST or (both_fins and flags & ACK)):
        entry.state |= CLOSED
    return GOES_ON
