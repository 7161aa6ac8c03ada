"""The bytes of a file that may be compressed."""

import gzip
import zlib
from collections.abc import Iterator
from io import BufferedReader

import zstandard

DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile, zstandard.ZstdError)
"""What `decompressed` raises, after the last good bytes, when the file is cut off or damaged."""

_GZIP, _ZSTD, _ZSTD_SKIPPABLE = b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"
_ZSTD_STEP = 1024  # Input for one call, which cannot then give more than 32 MiB.


def decompressed(raw: BufferedReader, size: int) -> Iterator[bytes]:
    """The content in pieces, of `size` bytes if it is plain. The first bytes decide whether it is gzip or zstd."""
    magic = raw.peek(4)
    if magic.startswith(_GZIP):
        with gzip.GzipFile(fileobj=raw) as stream:
            yield from iter(lambda: stream.read1(1 << 16), b"")
    elif magic.startswith((_ZSTD, _ZSTD_SKIPPABLE)):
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
