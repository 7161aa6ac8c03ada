"""The bytes of a capture: from a file or a pipe, compressed or not."""

import io
import queue
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from flowhawk.capture.containers import MAGIC_SIZE, container_for
from flowhawk.schema.errors import InputError
from flowhawk.schema.streams import DAMAGE, decompressed

STDIN = "-"
PIPE_PATIENCE = 0.1
"""Seconds to wait on a silent pipe before letting the caller see to its clock."""

_PIECE = 1 << 18
_PIPE_PIECES = 64


class Stream:
    """Damage does not raise: the stream ends early, and `fault` says why."""

    def __init__(self) -> None:
        self.fault: str | None = None
        self.ended = False
        self.position = 0
        """Bytes of the input that are used up."""
        self._piece = memoryview(b"")

    def fill(self, space: memoryview) -> int:
        """Fill as much of the space as there are bytes for, and return how much."""
        filled = 0
        while filled < len(space) and not self.ended:
            if not self._piece:
                if (piece := self._next_piece(wait=not filled)) is None:
                    break
                self._piece, self.ended = memoryview(piece), not piece
            size = min(len(self._piece), len(space) - filled)
            space[filled : filled + size] = self._piece[:size]
            self._piece = self._piece[size:]
            filled += size
        return filled

    def close(self) -> None:
        raise NotImplementedError

    def _next_piece(self, wait: bool) -> bytes | None:
        """Empty at the end, and None if nothing has come yet."""
        raise NotImplementedError

    def _pieces(self, raw: io.BufferedReader) -> Iterator[bytes]:
        try:
            yield from decompressed(raw, _PIECE)
        except DAMAGE as error:
            self.fault = "its compressed data stops short" if isinstance(error, EOFError) else str(error)
        yield b""


class FileStream(Stream):
    def __init__(self, path: str | Path) -> None:
        super().__init__()
        self._raw = _open(path)
        self._content = self._pieces(self._raw)
        self._plain = False
        with suppress(OSError):  # Reading will meet it again.
            self._plain = container_for(self._raw.peek(MAGIC_SIZE)) is not None

    def fill(self, space: memoryview) -> int:
        filled = 0
        if not self._plain:
            filled = super().fill(space)
        else:  # The common case, with no copy on the way.
            try:
                filled = self._raw.readinto(space)
            except OSError as error:
                self.fault = str(error)
            self.ended = filled < len(space)
        self.position = self._raw.tell()
        return filled

    def close(self) -> None:
        self._raw.close()

    def _next_piece(self, wait: bool) -> bytes:
        return next(self._content)


class PipeStream(Stream):
    """Gives what has come so far. A thread does the waiting, since not every system can poll a pipe."""

    def __init__(self, source: str | Path) -> None:
        super().__init__()
        self._queue: queue.Queue[bytes | InputError] = queue.Queue(_PIPE_PIECES)
        self._closed = False
        threading.Thread(target=self._pump, args=(source,), daemon=True).start()

    def close(self) -> None:
        self._closed = True
        with suppress(queue.Empty):
            self._queue.get_nowait()  # Frees the thread, if it waits for room.

    def _pump(self, source: str | Path) -> None:
        try:
            with _open(source) as raw:
                for piece in self._pieces(raw):
                    if self._closed:
                        break
                    self._queue.put(piece)
        except InputError as error:
            self._queue.put(error)

    def _next_piece(self, wait: bool) -> bytes | None:
        try:
            piece = self._queue.get(wait, PIPE_PATIENCE)
        except queue.Empty:
            return None
        if isinstance(piece, InputError):
            raise piece
        self.position += len(piece)
        return piece


def is_pipe(source: str | Path) -> bool:
    """Whether the source can be read only once."""
    return source == STDIN or Path(source).is_fifo() or Path(source).is_char_device()


def source_name(source: str | Path) -> str:
    return "standard input" if source == STDIN else str(source)


def open_stream(source: str | Path) -> Stream:
    return PipeStream(source) if is_pipe(source) else FileStream(source)


def _open(source: str | Path) -> io.BufferedReader:
    try:
        return io.BufferedReader(io.FileIO(0, closefd=False) if source == STDIN else io.FileIO(source))
    except OSError as error:
        raise InputError(f"{source_name(source)}: {(error.strerror or 'cannot be read').lower()}") from error
