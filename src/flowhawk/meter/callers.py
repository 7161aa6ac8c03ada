"""Who called whom, and whether both directions are seen, by the standard dialect's rules."""

from flowhawk.capture.hint_bits import REPLY, REQUEST
from flowhawk.meter.records import BACKWARD, FORWARD, HEARD, SPOKEN
from flowhawk.schema.compiled import Record, inlined
from flowhawk.schema.flow import ACK, ICMP, ICMPV6, IPV4_PREFIX, RST, SYN, TCP, UDP
from flowhawk.schema.ports import STRONG_LEAD, source_lead

UNANSWERED_ACKS = 3
"""A TCP connection with data is one-way once one side has sent this many ACKs, and the other side nothing."""

_ICMP_REPLIES, _ICMPV6_ECHO_REPLY = (0, 14, 16, 18), 129


@inlined
def begins_with_reply(packet: Record) -> bool:
    """Whether a flow's first packet is from the server. Flags decide first, then content, then ports."""
    if packet.protocol == TCP and packet.flags & SYN:
        return packet.flags & ACK != 0
    if _is_to_many(packet):
        return False
    if packet.hint & (REQUEST | REPLY):
        return packet.hint & REPLY != 0
    if packet.protocol == ICMP:
        return packet.sport in _ICMP_REPLIES
    if packet.protocol == ICMPV6:
        return packet.sport == _ICMPV6_ECHO_REPLY
    lead = source_lead(packet.protocol, packet.sport, packet.dport)
    if packet.protocol != TCP:
        return packet.protocol == UDP and packet.payload > 0 and lead >= STRONG_LEAD
    if packet.flags & RST:  # A reset answers something, unless it is a client that gives up.
        return lead > -STRONG_LEAD
    # No server sends a packet without ACK. A bare ACK may be a scanner's, from any port.
    return packet.flags & ACK != 0 and lead >= (1 if packet.payload else STRONG_LEAD)


@inlined
def _is_to_many(packet: Record) -> bool:
    """Whether the destination is a multicast group or 255.255.255.255, which never call."""
    if packet.dst_hi:
        return packet.dst_hi >> 56 == 0xFF
    return packet.dst_lo >> 28 == IPV4_PREFIX >> 28 | 0xE or packet.dst_lo == IPV4_PREFIX | 0xFFFFFFFF


@inlined
def listen(entry: Record, flags: int, side: int) -> None:
    """Note that this side has sent a packet. An ACK after the same side's SYN proves that the other side answered."""
    entry.state |= HEARD << side
    if flags & (SYN | RST | ACK) == ACK and entry.acks < UNANSWERED_ACKS:
        entry.acks = UNANSWERED_ACKS if entry.flags[side] & SYN else entry.acks + 1


@inlined
def is_one_way(entry: Record) -> bool:
    if entry.acks < UNANSWERED_ACKS or (entry.state & HEARD << FORWARD and entry.state & HEARD << BACKWARD):
        return False
    return entry.state & SPOKEN != 0 or (entry.flags[FORWARD] | entry.flags[BACKWARD]) & SYN != 0
