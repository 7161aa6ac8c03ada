"""Putting any number of flows in order of their start, on disk when they do not fit in memory."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import IO

import numpy as np

from flowhawk.schema.errors import InputError
from flowhawk.schema.order import start_order, tie_breaks

RUN_BYTES = 64 << 20
"""Records are sorted in memory this much at a time. The peak is about three times as much."""
BATCH_RECORDS = 1 << 15


def sort_records(batches: Iterable[np.ndarray], run_bytes: int = RUN_BYTES) -> Iterator[np.ndarray]:
    """Records that have a "flow" field, in batches, in the order of `start_order`."""
    with ExitStack() as stack:
        runs: list[_Run] = []
        held: list[np.ndarray] = []
        file, size = None, 0
        for batch in batches:
            held.append(batch)
            size += batch.nbytes
            if size >= run_bytes:
                # A file without a name: no one else can open it, and it is gone however the process ends.
                with _on_disk():
                    file = file or stack.enter_context(tempfile.TemporaryFile(prefix="flowhawk-"))
                runs.append(_Run.write(file, _sorted(held)))
                size = 0
        if file is None:
            yield from _sorted(held)
            return
        if size:
            runs.append(_Run.write(file, _sorted(held)))
        yield from _merged(runs, run_bytes // 2)


@contextmanager
def _on_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        folder = tempfile.gettempdir()
        raise InputError(f"{folder}: {error.strerror} while sorting flows; set TMPDIR to another folder") from error


def _sorted(parts: list[np.ndarray]) -> Iterator[np.ndarray]:
    """Empties `parts`, so that their memory is free while the batches are used."""
    if not parts:
        return
    kind = parts[0].dtype
    records = _joined(parts)
    parts.clear()
    order = start_order(records["flow"])
    for first in range(0, len(order), BATCH_RECORDS):
        yield records.view(f"V{kind.itemsize}").take(order[first : first + BATCH_RECORDS]).view(kind)


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    """As blocks of bytes, which numpy copies many times faster than fields."""
    kind = parts[0].dtype
    return np.concatenate([part.view(f"V{kind.itemsize}") for part in parts]).view(kind)


@dataclass
class _Run:
    """Sorted records in a file, and the next few of them in memory."""

    file: IO[bytes]
    offset: int
    left: int
    front: np.ndarray

    @staticmethod
    def write(file: IO[bytes], batches: Iterable[np.ndarray]) -> "_Run":
        offset, count = file.tell(), 0
        with _on_disk():
            for batch in batches:
                file.write(batch.view("u1").data)
                count += len(batch)
            file.flush()
        return _Run(file, offset, count, np.empty(0, batch.dtype))

    def fill(self, size: int) -> None:
        if self.left and 2 * len(self.front) < size:
            more = np.empty(min(size, self.left), self.front.dtype)
            self.file.seek(self.offset)
            self.offset += self.file.readinto(more.view("u1").data)  # type: ignore[attr-defined]
            self.left -= len(more)
            self.front = _joined([self.front, more])

    def last_key(self) -> tuple[int, int]:
        flow = self.front["flow"][-1:]
        return int(flow["start"][0]), int(tie_breaks(flow)[0])

    def take_until(self, start: int, tie_break: int) -> np.ndarray:
        flows = self.front["flow"]
        starts = np.ascontiguousarray(flows["start"])
        first, end = starts.searchsorted(start), starts.searchsorted(start, "right")
        if first < end:
            end = first + tie_breaks(flows[first:end]).searchsorted(np.uint64(tie_break), "right")
        taken, self.front = self.front[:end], self.front[end:]
        return taken


def _merged(runs: list[_Run], budget: int) -> Iterator[np.ndarray]:
    size = max(budget // (len(runs) * runs[0].front.itemsize), 2)
    while True:
        for run in runs:
            run.fill(size)
        if not any(run.left for run in runs):
            yield from _sorted([run.front for run in runs])
            return
        # Nothing that is still on disk comes before the smallest of the last keys in memory.
        safe = min(run.last_key() for run in runs if run.left)
        yield from _sorted([run.take_until(*safe) for run in runs])
