"""Captures, and folders of them, as one stream of packets in time order."""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from flowhawk.capture.capture_file import Chunk, read_chunks
from flowhawk.capture.containers import MAGIC_SIZE, container_for
from flowhawk.capture.decoder import Decoder
from flowhawk.capture.packets import Packets
from flowhawk.capture.streams import STDIN, FileStream, is_pipe
from flowhawk.schema.errors import InputError
from flowhawk.schema.records import joined
from flowhawk.schema.tally import Tally

CHUNK = 4 << 20
"""Bytes read at a time, shared among the captures that overlap in time."""
SMALLEST_CHUNK = 64 << 10

_NEVER = np.iinfo(np.int64).max


def is_capture(path: str | Path) -> bool:
    """Whether the content is pcap or pcapng, compressed or not. A pipe cannot be tried, and is taken for one."""
    if is_pipe(path):
        return True
    if not Path(path).is_file():
        return False
    head = bytearray(MAGIC_SIZE)
    with closing(FileStream(path)) as stream:
        size = stream.fill(memoryview(head))
    return container_for(bytes(head[:size])) is not None


def capture_files(sources: Sequence[str | Path], tally: Tally) -> list[str | Path]:
    """The sources, each once, with every folder replaced by the captures in and below it."""
    files: list[str | Path] = []
    for source in sources:
        if source == STDIN or not Path(source).is_dir():
            files.append(source)
            continue
        before = len(files)
        for path in sorted(path for path in Path(source).rglob("*") if path.is_file()):
            if is_capture(path):
                files.append(path)
            else:
                tally.skip("files that are not captures", where=str(path))
        if len(files) == before:
            raise InputError(f"{source}: the folder holds no captures")
    return list({file if file == STDIN else Path(file).resolve(): file for file in files}.values())


def read_captures(
    sources: Sequence[str | Path], tally: Tally, progress: Callable[[int], None] | None = None
) -> Iterator[Packets]:
    """Batches of packets; an empty one now and then while a pipe is silent.

    `progress` is told how many more bytes of input have been used, each time that some are.
    """
    files = capture_files(sources, tally)
    consumed = progress or (lambda size: None)
    decoder = Decoder(tally)
    chunks = (
        read_chunks(files[0], tally, lambda: CHUNK, consumed) if len(files) == 1 else _merge(files, tally, consumed)
    )
    with closing(chunks):
        for chunk in chunks:
            yield decoder.decode(chunk.buffer, chunk.frames, chunk.name)


class _Cursor:
    """How far the merge has come in one capture."""

    def __init__(self, chunks: Generator[Chunk, None, None]) -> None:
        self.chunks = chunks
        self.times = np.empty(0, np.int64)

    def refill(self) -> bool:
        """Read on if nothing is left. False at the end."""
        if not len(self.times):
            if (chunk := next(self.chunks, None)) is None:
                return False
            # Each capture keeps its own order, and one time far in the future must not hold back what follows it.
            self.chunk, self.times = chunk, np.minimum.accumulate(chunk.frames["time"][::-1])[::-1]
        return True

    def take(self, horizon: int) -> tuple[Chunk, np.ndarray]:
        count = int(np.searchsorted(self.times, horizon, side="right"))
        frames = self.chunk.frames[len(self.chunk.frames) - len(self.times) :][:count]
        times, self.times = self.times[:count], self.times[count:]
        return Chunk(self.chunk.buffer, frames, self.chunk.name), times


def _merge(files: list[str | Path], tally: Tally, consumed: Callable[[int], None]) -> Generator[Chunk, None, None]:
    """A capture is opened only when its first packet is due, so rotated files are read one by one."""
    waiting = deque(sorted(((first_time(file), file) for file in files), key=lambda pair: (pair[0], str(pair[1]))))
    cursors: list[_Cursor] = []

    def chunk_size() -> int:
        return max(SMALLEST_CHUNK, CHUNK // max(1, len(cursors)))

    try:
        while waiting or cursors:
            cursors = [cursor for cursor in cursors if cursor.refill()]
            earliest = min((cursor.times[0] for cursor in cursors if len(cursor.times)), default=_NEVER)
            latest, room = max((cursor.times[-1] for cursor in cursors if len(cursor.times)), default=0), CHUNK
            # Small captures that overlap are opened many at a time, or each would cost a round of its own.
            while waiting and (waiting[0][0] <= earliest or (waiting[0][0] <= latest and room > 0)):
                cursor = _Cursor(read_chunks(waiting.popleft()[1], tally, chunk_size, consumed))
                cursors.append(cursor)
                if cursor.refill() and len(cursor.times):
                    earliest, latest = min(earliest, cursor.times[0]), max(latest, cursor.times[-1])
                    room -= len(cursor.chunk.buffer)
            if silent := [cursor.chunk for cursor in cursors if not len(cursor.times)]:
                yield Chunk(silent[0].buffer, silent[0].frames[:0], silent[0].name)
            elif cursors:
                unfinished = [cursor.times[-1] for cursor in cursors if not cursor.chunk.is_last]
                horizon = min([waiting[0][0] - 1 if waiting else _NEVER, *unfinished])
                yield _interleave([cursor.take(horizon) for cursor in cursors if cursor.times[0] <= horizon])
    finally:
        for cursor in cursors:
            cursor.chunks.close()


def first_time(file: str | Path) -> int:
    if not is_pipe(file):
        with closing(read_chunks(file, Tally(), lambda: SMALLEST_CHUNK, lambda size: None)) as chunks:
            for chunk in chunks:
                if len(chunk.frames):
                    return int(chunk.frames["time"].min())
    return 0


def _interleave(parts: list[tuple[Chunk, np.ndarray]]) -> Chunk:
    if len(parts) == 1:
        return parts[0][0]
    spans, frames, size = [], [], 0
    for chunk, _ in parts:
        start, last = int(chunk.frames[0]["offset"]), chunk.frames[-1]
        spans.append(chunk.buffer[start : last["offset"] + last["captured"]])
        frames.append(chunk.frames.copy())
        frames[-1]["offset"] += size - start
        size += len(spans[-1])
    order = np.argsort(np.concatenate([times for _, times in parts]), kind="stable")
    name = f"{parts[0][0].name} or a capture that overlaps it"
    return Chunk(np.concatenate(spans), joined(frames).take(order), name)
