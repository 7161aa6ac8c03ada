"""Frames to packets: down through the layers to the innermost IP packet."""

import numpy as np

from flowhawk.capture.internet import FIRST_FRAGMENT, LATER_FRAGMENT, NO_TUNNEL, WHOLE, ipv4, ipv6, transport, tunnel
from flowhawk.capture.links import ETHERNET, IPV4, IPV6, first_layer, next_layer
from flowhawk.capture.packets import MALFORMED, NOT_IP, PACKET, SKIP_REASONS, TOO_DEEP, UNKNOWN_LINK, USABLE, Packets
from flowhawk.schema.compiled import Record, inlined, kernel, prefetch
from flowhawk.schema.flow import SECOND, TCP
from flowhawk.schema.tally import Tally

MAX_LAYERS = 32
"""Link headers, tags, labels and IP headers in one frame, its tunnels included."""

FRAGMENT_BITS = 14
FRAGMENT_LIFE = 30 * SECOND
"""A later fragment joins the flow of its first one if that is among the last few thousand, and no older than this."""

_AHEAD = 12
_GOLDEN = -0x61C8864680B583EB


class Decoder:
    """Decodes the batches of one stream. It remembers first fragments, since the later ones carry no ports."""

    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self._first_fragments = np.zeros(1 << FRAGMENT_BITS, PACKET)
        self._datagrams = np.zeros(1 << FRAGMENT_BITS, np.int64)

    def decode(self, buffer: np.ndarray, frames: np.ndarray, where: str | None = None) -> Packets:
        """`frames` are FRAME records that point into `buffer`; `where` names their source for the tally."""
        decoded = np.empty(len(frames), PACKET)
        counts = np.zeros(len(SKIP_REASONS) + 1, np.int64)
        self._tally.read["bytes"] += _decode(buffer, frames, decoded, counts, self._first_fragments, self._datagrams)
        self._tally.read["packets"] += len(frames)
        if counts[UNKNOWN_LINK]:
            links, sizes = np.unique(frames["link"][decoded["skip"] == UNKNOWN_LINK], return_counts=True)
            for link, size in zip(links.tolist(), sizes.tolist(), strict=True):
                self._tally.skip(f"{SKIP_REASONS[UNKNOWN_LINK]} (number {link})", size, where)
        for reason, count in enumerate(counts.tolist()):
            if reason not in (USABLE, UNKNOWN_LINK):
                self._tally.skip(SKIP_REASONS[reason], count, where)
        return Packets(buffer, frames, decoded)


@kernel
def _decode(
    buffer: np.ndarray,
    frames: np.ndarray,
    decoded: np.ndarray,
    counts: np.ndarray,
    first_fragments: np.ndarray,
    datagrams: np.ndarray,
) -> int:
    """Fill `decoded`, and `counts` by reason to skip. Returns the bytes on the wire."""
    wire_bytes = 0
    for row in range(len(frames)):
        coming = frames[min(row + _AHEAD, len(frames) - 1)].offset
        prefetch(buffer, coming, 12)
        prefetch(buffer, coming, 70)
        frame, packet = frames[row], decoded[row]
        packet.time = frame.time
        wire_bytes += frame.wire
        skip, fragment, datagram = MALFORMED, WHOLE, 0
        if 0 <= frame.offset <= len(buffer) - np.int64(frame.captured):
            # If what a tunnel carries cannot be read, the tunnel itself is the flow: go down again, less far.
            tunnels = MAX_LAYERS
            while tunnels >= 0:
                skip, tunnels, fragment, datagram = _descend(buffer, frame, tunnels, packet)
        packet.skip = skip
        if skip != USABLE:
            counts[skip] += 1
        elif fragment != WHOLE:
            slot = datagram >> (64 - FRAGMENT_BITS) & (len(datagrams) - 1)
            if fragment == FIRST_FRAGMENT:
                datagrams[slot], first_fragments[slot] = datagram, packet
            elif datagrams[slot] == datagram and abs(packet.time - first_fragments[slot].time) <= FRAGMENT_LIFE:
                _follow(first_fragments[slot], packet)
    return wire_bytes


@inlined
def _descend(buffer: np.ndarray, frame: Record, tunnels: int, packet: Record) -> tuple[int, int, int, int]:
    """Decode a frame, opening so many tunnels at most.

    Returns a reason to skip or USABLE; how many tunnels to open on another try, or -1; the kind of fragment; and a
    number for the datagram that it is part of.
    """
    end = frame.offset + np.int64(frame.captured)
    wire_end = limit = frame.offset + np.int64(max(frame.wire, frame.captured))
    layer, at = first_layer(buffer, np.int64(frame.link), frame.offset, end)
    opened, fragment, datagram, mirrored = 0, WHOLE, 0, False
    for _ in range(MAX_LAYERS):
        if layer < 0:  # A mirrored frame that is not IP counts as it would on the wire.
            return -layer, (-1 if mirrored and layer == -NOT_IP else opened - 1), WHOLE, 0
        if layer != IPV4 and layer != IPV6:
            layer, at = next_layer(buffer, layer, at, end)
            continue
        if layer == IPV4:
            skip, at, stop, kind, identity = ipv4(buffer, at, end, limit, packet)
        else:
            skip, at, stop, kind, identity = ipv6(buffer, at, end, limit, packet)
        if skip == USABLE:
            if fragment != WHOLE:  # The rest of this packet comes in the tunnel's later fragments.
                stop = max(at, min(stop, limit))
            elif kind != WHOLE:
                fragment, datagram = kind, hash_ends(packet, identity)
            skip = transport(buffer, at, end, stop, kind, packet)
        if skip != USABLE:
            return skip, opened - 1, WHOLE, 0
        packet.headers = at - frame.offset + packet.transport_header
        packet.padding = 0 if opened else min(max(wire_end - stop, 0), 0xFFFF)
        if packet.protocol == TCP or kind == LATER_FRAGMENT or opened == tunnels:
            return USABLE, -1, fragment, datagram
        end, limit = min(end, stop), stop
        layer, at = tunnel(buffer, at, end, packet)
        if layer == NO_TUNNEL:
            return USABLE, -1, fragment, datagram
        opened, mirrored = opened + 1, layer == ETHERNET
    return TOO_DEEP, -1, WHOLE, 0


@inlined
def hash_ends(packet: Record, identity: int) -> int:
    """A number for the packet's source, its destination and `identity`. Its high bits are the best mixed."""
    mixed = identity
    for part in (packet.src_hi, packet.src_lo, packet.dst_hi, packet.dst_lo):
        mixed = (mixed ^ mixed >> 29) * _GOLDEN + np.int64(part)  # type: ignore[assignment]
    return mixed * _GOLDEN


@inlined
def _follow(first: Record, packet: Record) -> None:
    packet.src_hi, packet.src_lo, packet.dst_hi, packet.dst_lo = first.src_hi, first.src_lo, first.dst_hi, first.dst_lo
    packet.sport, packet.dport, packet.protocol = first.sport, first.dport, first.protocol
