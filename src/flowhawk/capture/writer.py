"""Packets back to a capture."""

import struct

import numpy as np

from flowhawk.capture.packets import Packets


def pcapng_bytes(packets: Packets, rows: np.ndarray | slice = slice(None)) -> bytes:
    """The chosen frames as one pcapng section. Sections put end to end are a valid file, whatever their link types."""
    frames = packets.frames[rows]
    links = np.unique(frames["link"]).tolist()
    blocks = [_block(0x0A0D0D0A, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1))]
    blocks += [_block(1, struct.pack("<HHI", link, 0, 0)) for link in links]
    for time, offset, captured, wire, link in frames.tolist():
        header = struct.pack("<5I", links.index(link), time >> 32, time & 0xFFFFFFFF, captured, wire)
        blocks.append(_block(6, header + packets.buffer[offset : offset + captured].tobytes()))
    return b"".join(blocks)


def _block(kind: int, body: bytes) -> bytes:
    body += bytes(-len(body) % 4)
    size = struct.pack("<I", len(body) + 12)
    return struct.pack("<I", kind) + size + body + size
