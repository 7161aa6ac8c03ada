"""The bytes of a capture: from a file or a pipe, compressed or not."""

import bz2
import gzip
import io
import lzma
import queue
import sys
import threading
import zlib
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import zstandard

from flowhawk.schema.errors import InputError

STDIN = "-"
PIPE_PATIENCE = 0.1
"""Seconds to wait on a silent pipe before letting the caller see to its clock."""

_PIPE_PIECE = 1 << 18
_PIPE_PIECES = 64
_DECOMPRESSORS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    b"\x28\xb5\x2f\xfd": lambda raw: zstandard.ZstdDecompressor().stream_reader(raw, read_across_frames=True),
    b"\xfd7zXZ": lzma.open,
    b"BZh": bz2.open,
}
_READ_ERRORS = (EOFError, OSError, zlib.error, lzma.LZMAError, zstandard.ZstdError)


class FileStream:
    """Reading never raises: the stream ends early, and `fault` says why."""

    def __init__(self, source: str | Path) -> None:
        self.fault: str | None = None
        self.ended = False
        self._closing = ExitStack()
        self._data: Any = None
        self._given = 0
        try:
            raw = io.FileIO(sys.stdin.fileno(), closefd=False) if source == STDIN else io.FileIO(source)
        except OSError as error:
            raise InputError(f"{source}: {(error.strerror or 'cannot be read').lower()}") from error
        self._raw = self._closing.enter_context(io.BufferedReader(raw))

    @property
    def position(self) -> int:
        """Bytes of the input that are used up, as it is stored."""
        return self._raw.tell() if self._raw.seekable() else self._given

    def fill(self, space: memoryview) -> int:
        """Fill as much of the space as there are bytes for, and return how much."""
        filled = 0
        while filled < len(space) and not self.ended:
            filled += self.read_some(space[filled:])
        return filled

    def read_some(self, space: memoryview) -> int:
        size = 0
        try:
            if self._data is None:
                head = self._raw.peek(8)
                opener = next((opener for magic, opener in _DECOMPRESSORS.items() if head.startswith(magic)), None)
                self._data = self._closing.enter_context(opener(self._raw)) if opener else self._raw
            size = self._data.readinto1(space)  # One step at a time, so that a fault loses nothing before it.
        except _READ_ERRORS as error:
            self.fault = "its compressed data stops short" if isinstance(error, EOFError) else str(error)
        self.ended = not size
        self._given += size
        return size

    def close(self) -> None:
        self._closing.close()


class PipeStream:
    """Gives what has come so far. A thread does the waiting, since not every system can poll a pipe."""

    def __init__(self, source: str | Path) -> None:
        self.fault: str | None = None
        self.ended = False
        self.position = 0
        self._pieces: queue.Queue[memoryview | InputError] = queue.Queue(_PIPE_PIECES)
        self._piece = memoryview(b"")
        self._closed = False
        threading.Thread(target=self._pump, args=(source,), daemon=True).start()

    def _pump(self, source: str | Path) -> None:
        try:
            stream = FileStream(source)
        except InputError as error:
            self._pieces.put(error)
            return
        space = memoryview(bytearray(_PIPE_PIECE))
        while not stream.ended and not self._closed:
            size = stream.read_some(space)
            self.fault = stream.fault
            self._pieces.put(memoryview(bytes(space[:size])))
        stream.close()

    def fill(self, space: memoryview) -> int:
        filled = 0
        with suppress(queue.Empty):
            while filled < len(space) and not self.ended:
                if not self._piece:
                    piece = self._pieces.get(block=not filled, timeout=PIPE_PATIENCE)
                    if isinstance(piece, InputError):
                        raise piece
                    self._piece, self.ended = piece, not piece
                size = min(len(self._piece), len(space) - filled)
                space[filled : filled + size] = self._piece[:size]
                self._piece = self._piece[size:]
                filled += size
        self.position += filled
        return filled

    def close(self) -> None:
        self._closed = True
        with suppress(queue.Empty):
            self._pieces.get_nowait()  # Frees the thread, if it waits for room.


def is_pipe(source: str | Path) -> bool:
    """Whether the source can be read only once."""
    return source == STDIN or Path(source).is_fifo() or Path(source).is_char_device() or Path(source).is_socket()


def open_stream(source: str | Path) -> FileStream | PipeStream:
    return PipeStream(source) if is_pipe(source) else FileStream(source)
