"""The pcap and pcapng file formats: where each frame lies, and when it came.

A container is shown a buffer that starts at a record. It finds the whole records there, and says how far it got.
"""

import struct
from typing import Protocol

import numpy as np

from flowhawk.capture.octets import big16, little16, word
from flowhawk.capture.packets import NO_LINK
from flowhawk.schema.compiled import inlined, kernel, prefetch
from flowhawk.schema.flow import SECOND

MAX_FRAME = 1 << 20
"""Bytes of one pcap record; tcpdump stops at a quarter of this."""
MAX_BLOCK = 16 << 20
"""Bytes of one pcapng block, as in Wireshark."""
MAX_INTERFACES = 65536
LATEST_SECOND = 1 << 32
"""In the year 2106. A pcapng packet with a time past this, or with none, takes the time of the one before."""

# By magic number: ticks in a microsecond, and bytes of a record's header.
_PCAP_KINDS = {0xA1B2C3D4: (1, 16), 0xA1B23C4D: (1000, 16), 0xA1B2CD34: (1, 24)}
_PCAP_HEADER = 24
_SECTION, _INTERFACE, _OLD_PACKET, _SIMPLE_PACKET, _PACKET = 0x0A0D0D0A, 1, 2, 3, 6
_OTHER_RECORDS = (9, 0xBAD, 0x40000BAD)  # journal entries and custom blocks
_BYTE_ORDERS = {b"\x1a\x2b\x3c\x4d": ">", b"\x4d\x3c\x2b\x1a": "<"}
_TIME_RESOLUTION, _TIME_OFFSET = 9, 14
_READ_AHEAD = 8192

_INTERFACE_ROW = np.dtype([("link", "i8"), ("snap", "i8"), ("ticks", "i8"), ("offset", "i8")])

SMALLEST_RECORD = 16
MAGIC_SIZE = 12
"""Bytes that `container_for` needs."""


class DamagedError(ValueError):
    """A record that no writer makes; what follows it cannot be found."""


class Container(Protocol):
    def index(self, buffer: np.ndarray, frames: np.ndarray) -> tuple[int, int]:
        """Fill in `frames`, and return how many, and the bytes used. Stops before damage; raises if it starts there."""


def container_for(head: bytes) -> Container | None:
    """The format of the file that starts with these bytes."""
    if head[:4] == _SECTION.to_bytes(4) and head[8:12] in _BYTE_ORDERS:
        return Pcapng()
    if len(head) >= 4:
        for order in "<>":
            if (magic := struct.unpack_from(f"{order}I", head)[0]) in _PCAP_KINDS:
                return Pcap(order, *_PCAP_KINDS[magic])
    return None


class Pcap:
    def __init__(self, order: str, ticks: int, record_header: int) -> None:
        self._order, self._ticks, self._record_header = order, ticks, record_header
        self._link: int | None = None

    def index(self, buffer: np.ndarray, frames: np.ndarray) -> tuple[int, int]:
        start = 0
        if self._link is None:
            if len(buffer) < _PCAP_HEADER:
                return 0, 0
            self._link, start = struct.unpack_from(f"{self._order}I", buffer.data, 20)[0] & 0xFFFF, _PCAP_HEADER
        layout = (self._order == ">", self._ticks, self._record_header, self._link)
        count, used, claimed = _index_pcap(buffer, start, frames, *layout)
        if claimed > MAX_FRAME and not used:
            raise DamagedError(f"a packet claims {claimed:,} bytes, and the limit is {MAX_FRAME:,}")
        return count, used


@inlined
def _read_ahead(buffer: np.ndarray, fetched: int, at: int) -> int:
    """Each record says where the next one is, so without this the walk waits for memory at every step."""
    while fetched < at + _READ_AHEAD:
        for line in range(8):
            prefetch(buffer, fetched, 64 * line)
        fetched += 8 * 64
    return fetched


@kernel
def _index_pcap(
    buffer: np.ndarray, at: int, frames: np.ndarray, big: bool, ticks: int, header: int, link: int
) -> tuple[int, int, int]:
    count, captured, fetched = 0, 0, at
    while len(buffer) - at >= header:
        fetched = _read_ahead(buffer, fetched, at)
        captured = word(buffer, at + 8, big)
        if captured > MAX_FRAME or captured > len(buffer) - at - header:
            break
        frame = frames[count]
        fraction = word(buffer, at + 4, big)
        frame.time = word(buffer, at, big) * SECOND + (fraction if ticks == 1 else fraction // 1000)
        frame.offset, frame.captured, frame.link = at + header, captured, link
        frame.wire = max(captured, word(buffer, at + 12, big))
        count += 1
        at += header + captured
    return count, at, captured


class Pcapng:
    """A kernel walks the packet blocks; the few blocks that describe sections and interfaces are read here."""

    def __init__(self) -> None:
        self._order = "<"
        self._interfaces = np.zeros(MAX_INTERFACES, _INTERFACE_ROW)
        self._known = 0
        self._time = 0

    def index(self, buffer: np.ndarray, frames: np.ndarray) -> tuple[int, int]:
        count = used = 0
        try:
            while True:
                state = (self._order == ">", self._interfaces[: self._known], self._time)
                count, used, self._time = _index_pcapng(buffer, used, frames, count, *state)
                if not (size := self._read_block(buffer.data[used:])):
                    break
                used += size
        except DamagedError:
            if not used:
                raise
        return count, used

    def _read_block(self, block: memoryview) -> int:
        """Take in the block at which the kernel stopped. Returns its size, or 0 if it is not all there yet."""
        if len(block) < MAGIC_SIZE:
            return 0
        order = self._order
        if block[:4] == _SECTION.to_bytes(4):
            order = _BYTE_ORDERS.get(bytes(block[8:12]), order)
        kind, size = struct.unpack_from(f"{order}II", block)
        if size > MAX_BLOCK:
            raise DamagedError(f"a block claims {size:,} bytes, and the limit is {MAX_BLOCK:,}")
        if size < MAGIC_SIZE or size % 4:
            raise DamagedError(f"a block claims the impossible length {size}")
        if size > len(block):
            return 0
        if kind == _SECTION:
            self._order, self._known = order, 0
        elif kind == _INTERFACE and size >= 20:
            self._add_interface(block[8 : size - 4])
        else:
            raise DamagedError("a block is shorter than its contents, or names an interface that was not described")
        return size

    def _add_interface(self, body: memoryview) -> None:
        if self._known == MAX_INTERFACES:
            raise DamagedError(f"a section has more than {MAX_INTERFACES:,} interfaces")
        link, _, snap = struct.unpack_from(f"{self._order}HHI", body)
        ticks, offset, at = SECOND, 0, 8
        while len(body) - at >= 4:
            code, size = struct.unpack_from(f"{self._order}HH", body, at)
            value = body[at + 4 : at + 4 + size]
            if code == 0:
                break
            if code == _TIME_RESOLUTION and len(value) == 1:
                ticks = min(2 ** (value[0] & 0x7F) if value[0] & 0x80 else 10 ** value[0], 1 << 62)
            elif code == _TIME_OFFSET and len(value) == 8:
                offset = struct.unpack(f"{self._order}q", value)[0]
            at += 4 + (size + 3) // 4 * 4
        self._interfaces[self._known] = (link, snap or MAX_BLOCK, ticks, offset)
        self._known += 1


@kernel
def _index_pcapng(
    buffer: np.ndarray, at: int, frames: np.ndarray, count: int, big: bool, interfaces: np.ndarray, time: int
) -> tuple[int, int, int]:
    fetched = at
    while len(buffer) - at >= MAGIC_SIZE:
        fetched = _read_ahead(buffer, fetched, at)
        kind, size = word(buffer, at, big), word(buffer, at + 4, big)
        if kind in (_SECTION, _INTERFACE) or size < MAGIC_SIZE or size & 3 or size > min(MAX_BLOCK, len(buffer) - at):
            break
        if kind in (_PACKET, _OLD_PACKET, _SIMPLE_PACKET):
            header, number = (12, 0) if kind == _SIMPLE_PACKET else (28, word(buffer, at + 8, big))
            if kind == _OLD_PACKET:
                number = big16(buffer, at + 8) if big else little16(buffer, at + 8)
            if size < header + 4 or number >= len(interfaces):
                break
            interface = interfaces[number]
            wire = word(buffer, at + header - 4, big)
            if kind == _SIMPLE_PACKET:
                captured = min(wire, interface.snap, size - 16)
            else:
                captured = word(buffer, at + 20, big)
                if captured > size - 32:
                    break
                stamp, ticks = word(buffer, at + 12, big) << 32 | word(buffer, at + 16, big), interface.ticks
                seconds, rest = stamp // ticks + interface.offset, stamp % ticks
                if stamp >= 0 and 0 <= seconds < LATEST_SECOND:
                    fraction = rest * SECOND // ticks if ticks < 1 << 42 else rest // (ticks // SECOND)
                    time = seconds * SECOND + fraction
            frame = frames[count]
            frame.time, frame.offset, frame.link = time, at + header, interface.link
            frame.captured, frame.wire = captured, max(captured, wire)
            count += 1
        elif kind in _OTHER_RECORDS and size >= SMALLEST_RECORD:
            frame = frames[count]
            frame.time, frame.offset, frame.link, frame.captured, frame.wire = time, at, NO_LINK, 0, 0
            count += 1
        at += size
    return count, at, time
