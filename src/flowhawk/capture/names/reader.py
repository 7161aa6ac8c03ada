"""Packets to NAME records. A message that spans TCP segments is held until its name has come."""

from collections.abc import Iterator

import numpy as np

from flowhawk.capture.decoder import hash_ends
from flowhawk.capture.hint_bits import DNS_MESSAGE, HTTP_REQUEST, TLS_HELLO
from flowhawk.capture.hints import DNS_HEADER, DNS_PORT, is_dns_header
from flowhawk.capture.names.dhcp import DHCP_SERVER_PORT, parse_dhcp
from flowhawk.capture.names.dns import parse_dns
from flowhawk.capture.names.http import parse_http
from flowhawk.capture.names.text import NAME_BYTES, UNFINISHED
from flowhawk.capture.names.tls import parse_tls
from flowhawk.capture.octets import big16, big32, copy_bytes
from flowhawk.capture.packets import USABLE, Packets
from flowhawk.schema.compiled import Record, inlined, kernel
from flowhawk.schema.flow import TCP, UDP
from flowhawk.schema.names import NAME
from flowhawk.schema.records import copied
from flowhawk.schema.tally import Tally

LONGEST_MESSAGE = 4096
"""A name is looked for in this many of a message's first bytes."""
HELD_BITS = 12
"""Unfinished messages are held in 4,096 places. A new one pushes out the one in its place."""
PIECE = 8192
"""The most records in a piece from `read`."""

_ROOM = LONGEST_MESSAGE // DNS_HEADER + 1  # No packet gives more records.
_HELD = np.dtype([("next_sequence", "u4"), ("size", "u2"), ("kind", "u1")], align=True)
_NOTHING, _DNS, _DNS_STREAM, _TLS, _HTTP, _DHCP = range(6)


class NameReader:
    """Reads the names in the batches of one stream. The result does not depend on how packets are batched."""

    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self._keys = np.zeros(1 << HELD_BITS, np.int64)
        self._held = np.zeros(1 << HELD_BITS, _HELD)
        self._held_bytes = np.zeros((1 << HELD_BITS, LONGEST_MESSAGE), np.uint8)
        self._scratch = np.zeros((2, LONGEST_MESSAGE), np.uint8)
        self._found = np.zeros(PIECE, NAME_BYTES)

    def read(self, packets: Packets) -> Iterator[np.ndarray]:
        """NAME records in the order of their packets, in pieces that are never empty."""
        batch, row = (packets.buffer, packets.frames, packets.decoded), 0
        while True:  # Even an empty batch reaches the kernel, so that a warm-up loads it.
            row, count, cut = _read(*batch, row, self._keys, self._held, self._held_bytes, self._scratch, self._found)
            if cut:
                self._tally.note("the snap length cuts off some DNS, TLS or HTTP names, so their flows may lack a name")
            if count:
                yield copied(self._found[:count]).view(NAME)
            if row == len(packets):
                return


@kernel
def _read(
    buffer: np.ndarray,
    frames: np.ndarray,
    decoded: np.ndarray,
    first_row: int,
    keys: np.ndarray,
    held: np.ndarray,
    held_bytes: np.ndarray,
    scratch: np.ndarray,
    found: np.ndarray,
) -> tuple[int, int, bool]:
    """Read until the packets or the room in `found` run out. Returns the next row, the count, and if a name was cut."""
    count, any_cut, message = 0, False, scratch[0]
    for row in range(first_row, len(decoded)):
        if len(found) - count <= _ROOM + 1:
            return row, count, any_cut
        packet, frame = decoded[row], frames[row]
        if packet.skip != USABLE or packet.payload == 0 or packet.transport_header == 0:
            continue
        kind, key = _kind(packet), hash_ends(packet, np.int64(packet.sport) << 16 | packet.dport)
        place = key >> (64 - HELD_BITS) & (len(keys) - 1)
        awaited = keys[place] == key and packet.protocol == TCP
        captured = min(frame.captured - np.int64(packet.headers), packet.payload)
        if (kind == _NOTHING and not awaited) or captured <= 0:
            continue

        at, size = frame.offset + packet.headers, 0
        sequence = big32(buffer, at - packet.transport_header + 4)  # Only TCP's is used.
        if awaited and sequence == held[place].next_sequence:
            keys[place], kind, size = 0, np.int64(held[place].kind), np.int64(held[place].size)  # type: ignore[assignment]
            copy_bytes(held_bytes[place], 0, message, 0, size)
        taken = min(captured, LONGEST_MESSAGE - size)
        copy_bytes(buffer, at, message, size, taken)
        size += taken

        can_go_on = packet.protocol == TCP and taken == packet.payload and size < LONGEST_MESSAGE
        made, rest = _parse(kind, message[:size], scratch[1], can_go_on, packet, found[count:])
        count += made
        if rest and can_go_on:
            keys[place], waiting = key, held[place]
            waiting.kind, waiting.size, waiting.next_sequence = kind, rest, sequence + taken
            copy_bytes(message, size - rest, held_bytes[place], 0, rest)
        any_cut |= rest > 0 and captured < packet.payload and size < LONGEST_MESSAGE
    return len(decoded), count, any_cut


@inlined
def _kind(packet: Record) -> int:
    if packet.hint & DNS_MESSAGE:
        return _DNS
    if packet.hint & TLS_HELLO:
        return _TLS
    if packet.hint & HTTP_REQUEST:
        return _HTTP
    if packet.protocol == TCP and DNS_PORT in (packet.sport, packet.dport):
        return _DNS_STREAM
    return _DHCP if packet.protocol == UDP and packet.dport == DHCP_SERVER_PORT else _NOTHING


@inlined
def _parse(
    kind: int, data: np.ndarray, scratch: np.ndarray, can_go_on: bool, packet: Record, found: np.ndarray
) -> tuple[int, int]:
    """Returns how many records were found, and how many of the last bytes are an unfinished message."""
    count = at = 0
    while at < len(data) and kind != _NOTHING:
        start, end = at, len(data)
        if kind == _DNS_STREAM:  # Each message follows its length.
            if len(data) - at < 2 + DNS_HEADER:
                return count, len(data) - at
            start, end = at + 2, at + 2 + big16(data, at)
            if not is_dns_header(data, start):
                break
            if end > len(data) and can_go_on:
                return count, len(data) - at
        message = data[start:end]
        _begin(found, count, packet)
        if kind == _TLS:
            made = parse_tls(message, scratch, found[count])
        elif kind == _HTTP:
            made = parse_http(message, found[count])
        elif kind == _DHCP:
            made = parse_dhcp(message, found[count])
        else:
            made = parse_dns(message, found[count:])
        if made == UNFINISHED:
            return count, (0 if kind == _DNS_STREAM and end <= len(data) else len(data) - at)
        count, at = count + made, end
    return count, 0


@inlined
def _begin(found: np.ndarray, row: int, packet: Record) -> None:
    """Start a record, with the packet's sender as the client."""
    found[row] = found[len(found) - 1]  # The last record is never reached, and stays blank.
    record = found[row]
    record.time, record.protocol = packet.time, packet.protocol
    record.client_hi, record.client_lo, record.client_port = packet.src_hi, packet.src_lo, packet.sport
    record.server_hi, record.server_lo, record.server_port = packet.dst_hi, packet.dst_lo, packet.dport
