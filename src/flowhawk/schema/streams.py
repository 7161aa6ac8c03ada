"""The bytes of a file that may be compressed."""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Iterator
from io import BufferedReader
from typing import Any

import zstandard

DAMAGE = (EOFError, zlib.error, lzma.LZMAError, OSError, zstandard.ZstdError)
"""What `decompressed` raises, after the last good bytes, when the file is cut off or damaged."""

_OPENERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"\xfd7zXZ": lzma.open, b"BZh": bz2.open}
_ZSTD = (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")  # A frame, or the skippable one that pzstd begins with.
_ZSTD_STEP = 1024  # Input for one call, which cannot then give more than 32 MiB.


def decompressed(raw: BufferedReader, size: int) -> Iterator[bytes]:
    """The content in pieces, of `size` bytes if it is plain. The first bytes decide: gzip, zstd, xz, bzip2."""
    magic = raw.peek(8)
    if opener := next((opener for start, opener in _OPENERS.items() if magic.startswith(start)), None):
        with opener(raw) as stream:
            yield from iter(lambda: stream.read1(1 << 16), b"")
    elif magic.startswith(_ZSTD):
        yield from _zstd_frames(raw)
    else:
        yield from iter(lambda: raw.read1(size), b"")


def _zstd_frames(raw: BufferedReader) -> Iterator[bytes]:
    # The library's stream reader would end without a word at a cut.
    frame, unused = None, b""
    while data := unused or raw.read(_ZSTD_STEP):
        frame = frame or zstandard.ZstdDecompressor().decompressobj()
        if piece := frame.decompress(data):
            yield piece
        frame, unused = (None, frame.unused_data) if frame.eof else (frame, b"")
    if frame:
        raise EOFError
