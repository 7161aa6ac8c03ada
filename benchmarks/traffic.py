"""Large captures for the benchmarks."""

import struct
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from flowhawk.capture.reader import read_captures
from flowhawk.schema.flow import ACK, SECOND, SYN, TCP, UDP
from flowhawk.schema.tally import Tally

START = 1_700_000_000 * SECOND
PERIOD = 30 * SECOND
COPIES = 4
"""So many new copies of each source capture start in each period, at random moments."""
LONGEST_GAP = 10 * SECOND
"""Some sources join recordings that were made years apart."""

_PCAP = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 262144, 1)
_PCAPNG = struct.pack("<IIIHHqI", 0x0A0D0D0A, 28, 0x1A2B3C4D, 1, 0, -1, 28) + struct.pack("<5I", 1, 20, 1, 0, 20)
_IPV4, _IPV6 = b"\x08\x00", b"\x86\xdd"
_PREFIX = bytes.fromhex("20010db8") + bytes(8)

Form = Callable[[bytes], tuple[bytes, list[int]]]
"""Rewrites a frame, and says where in it are the two bytes of each address that tell the copies apart."""


def as_captured(frame: bytes) -> tuple[bytes, list[int]]:
    if frame[12:14] == _IPV4:
        return frame, [at + 1 for at in (26, 30) if frame[at] < 224]  # Group addresses stay as they are.
    return frame, [at + 4 for at in (22, 38) if frame[12:14] == _IPV6 and frame[at] != 0xFF]


def as_ipv6(frame: bytes) -> tuple[bytes, list[int]]:
    if frame[12:14] == _IPV4:
        body = frame[14 + (frame[14] & 15) * 4 : 14 + int.from_bytes(frame[16:18])]
        header = struct.pack(">IHBB", 6 << 28, len(body), frame[23], 64)
        frame = frame[:12] + _IPV6 + header + _PREFIX + frame[26:30] + _PREFIX + frame[30:34] + body
    return as_captured(frame)


def in_vxlan(frame: bytes) -> tuple[bytes, list[int]]:
    outer = _ipv4(UDP, struct.pack(">4HII", 50000, 4789, len(frame) + 16, 0, 8 << 24, 1 << 8) + frame)
    return outer, [at + len(outer) - len(frame) for at in as_captured(frame)[1]]


def write_everyday(path: Path, sources: Path, count: int, form: Form = as_captured, pcapng: bool = False) -> None:
    """A busy link: ever new copies of the real captures, each between its own hosts and at its own pace.

    Time is folded into one period. A packet from the n-th period of its capture then belongs to the copy that
    started n periods ago, so the same block of packets serves every period once its times and addresses are set.
    """
    random = np.random.default_rng(0)
    captures = [list(_frames(capture, form)) for capture in sorted(sources.glob("*.pcap"))] * COPIES
    packets = []
    for copy, frames in enumerate(captures):
        begun = int(random.integers(PERIOD))
        packets += [(*divmod(begun + time, PERIOD)[::-1], copy, frame, marks) for time, frame, marks in frames]
    packets.sort(key=lambda packet: packet[0])
    records = [_record(packet[3], pcapng) for packet in packets]
    ends = np.cumsum([len(record) for record in records])
    starts = np.append(0, ends[:-1])
    block = np.frombuffer(bytearray(b"".join(records)), np.uint8)
    phase, age, copies = np.array([packet[:3] for packet in packets]).T
    rows, marks = np.array([(row, at) for row, packet in enumerate(packets) for at in packet[4]]).T
    marks = marks + starts[rows] + (28 if pcapng else 16)
    original = block[marks], block[marks + 1]
    with path.open("wb") as file:
        file.write(_PCAPNG if pcapng else _PCAP)
        for period, done in enumerate(range(0, count, len(packets))):
            mask = ((period - age) * len(captures) + copies)[rows]
            block[marks], block[marks + 1] = original[0] ^ mask >> 8 & 255, original[1] ^ mask & 255
            times = np.divmod(START + period * PERIOD + phase, 1 << 32 if pcapng else SECOND)
            block[starts[:, None] + np.arange(8) + 12 * pcapng] = np.stack(times, axis=1).astype("<u4").view("u1")
            file.write(block[: ends[min(count - done, len(packets)) - 1]].data)


def write_flood(path: Path, count: int) -> None:
    """SYNs to one server, each from an address of its own, 200,000 a second."""

    def vary(records: np.ndarray, numbers: np.ndarray) -> None:
        scattered = numbers * 2654435761 % (1 << 27) + (16 << 24)
        records[:, 42:46] = scattered.astype(">u4")[:, None].view("u1")
        records[:, 50:52] = (1024 + numbers * 40503 % 60000).astype(">u2")[:, None].view("u1")

    _write_repeated(path, count, _tcp(SYN, 0), 5, vary)


def write_transfers(path: Path, count: int) -> None:
    """Eight connections that never end, in full-size packets."""

    def vary(records: np.ndarray, numbers: np.ndarray) -> None:
        records[:, 51] = numbers % 8

    _write_repeated(path, count, _tcp(ACK, 1460), 100, vary)


def _write_repeated(path: Path, count: int, frame: bytes, gap: int, vary: Callable[..., None]) -> None:
    record = np.frombuffer(_record(frame, pcapng=False), np.uint8)
    step = 100_000
    with path.open("wb") as file:
        file.write(_PCAP)
        for first in range(0, count, step):
            numbers = np.arange(first, min(first + step, count))
            records = np.tile(record, (len(numbers), 1))
            records[:, :8] = np.stack(np.divmod(START + numbers * gap, SECOND), axis=1).astype("<u4").view("u1")
            vary(records, numbers)
            file.write(records.data)


def _frames(capture: Path, form: Form) -> Iterator[tuple[int, bytes, list[int]]]:
    elapsed, before = 0, None
    for batch in read_captures([capture], Tally()):
        for time, offset, captured, _, _ in batch.frames.tolist():
            elapsed += 0 if before is None else min(max(time - before, 0), LONGEST_GAP)
            before = time
            yield elapsed, *form(batch.buffer[offset : offset + captured].tobytes())


def _record(frame: bytes, pcapng: bool) -> bytes:
    if not pcapng:
        return struct.pack("<4I", 0, 0, len(frame), len(frame)) + frame
    padded = frame + bytes(-len(frame) % 4)
    size = len(padded) + 32
    return struct.pack("<7I", 6, size, 0, 0, 0, len(frame), len(frame)) + padded + struct.pack("<I", size)


def _ipv4(protocol: int, body: bytes) -> bytes:
    header = struct.pack(">BBHIBBH8B", 0x45, 0, 20 + len(body), 0, 64, protocol, 0, 192, 0, 2, 1, 192, 0, 2, 9)
    return bytes(12) + _IPV4 + header + body


def _tcp(flags: int, size: int) -> bytes:
    return _ipv4(TCP, struct.pack(">HHIIBBHI", 40000, 80, 0, 0, 5 << 4, flags, 8192, 0) + bytes(size))
