"""One capture, as batches of frames."""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from flowhawk.capture.containers import MAGIC_SIZE, SMALLEST_RECORD, DamagedError, container_for
from flowhawk.capture.packets import FRAME
from flowhawk.capture.streams import open_stream, source_name
from flowhawk.schema.errors import InputError
from flowhawk.schema.records import copied
from flowhawk.schema.tally import Tally


@dataclass(frozen=True)
class Chunk:
    """Frames that are found but not yet decoded."""

    buffer: np.ndarray
    frames: np.ndarray
    name: str
    is_last: bool = False


def read_chunks(
    source: str | Path, tally: Tally, chunk_size: Callable[[], int], consumed: Callable[[int], None]
) -> Generator[Chunk, None, None]:
    """All frames up to the end or the first damage. A chunk is empty when a pipe is silent."""
    name = source_name(source)
    container, damage = None, None
    rest, room = np.empty(0, np.uint8), np.empty(0, FRAME)
    packets = position = indexed = 0
    with closing(open_stream(source)) as stream:
        while not stream.ended and not damage:
            buffer = np.empty(max(chunk_size(), 2 * len(rest)), np.uint8)
            buffer[: len(rest)] = rest
            rest = buffer = buffer[: len(rest) + stream.fill(buffer.data[len(rest) :])]
            consumed(stream.position - position)
            position = stream.position
            if container is None and (len(buffer) >= MAGIC_SIZE or stream.ended):
                container = container_for(buffer[:MAGIC_SIZE].tobytes())
                if container is None:
                    cause = "is not a pcap or pcapng capture" if len(buffer) else "is empty"
                    raise InputError(f"{name}: {f'cannot be read: {stream.fault}' if stream.fault else cause}")
                tally.read["files"] += 1
            frames = np.empty(0, FRAME)
            if len(room) * SMALLEST_RECORD < len(buffer):
                room = np.empty(len(buffer) // SMALLEST_RECORD + 1, FRAME)
            if container is not None:
                try:
                    count, used = container.index(buffer, room)
                    frames, rest = copied(room[:count]), buffer[used:]
                    indexed += used
                    container.index(rest, room)  # Finds no more frames, but raises if it was damage that stopped it.
                except DamagedError as error:
                    damage = str(error)
            packets += len(frames)
            if stream.ended:
                stream.close()  # Thousands of small captures may be waiting in a merge.
            yield Chunk(buffer, frames, name, stream.ended)
    if damage and not packets:
        raise InputError(f"{name}: is damaged: {damage}")
    if not indexed:
        raise InputError(f"{name}: is cut off in its header")
    if damage:
        tally.note(f"{name} is damaged after packet {packets:,}, and the rest of it was not read: {damage}")
    elif stream.fault:
        tally.note(f"{name} is cut off after packet {packets:,}: {stream.fault}")
    elif len(rest):
        tally.note(f"{name} is cut off in the middle of a packet; the {packets:,} before it were read")
