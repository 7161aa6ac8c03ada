"""Putting any number of flows in order of their start, on disk when they do not fit in memory."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import IO

import numpy as np

from flowhawk.schema.errors import InputError
from flowhawk.schema.order import tie_breaks
from flowhawk.schema.records import joined, plain

RUN_BYTES = 64 << 20
"""Records are sorted in memory this much at a time."""
BATCH_RECORDS = 1 << 14
_MOST_SORTED = 1 << 20
"""`_order` packs three numbers below a run's length into 63 bits, with room for a merge of such runs."""

Keys = Sequence[Callable[[np.ndarray], np.ndarray]]
"""What records are sorted by. Each key orders the ties of those before it."""
BY_START: Keys = (lambda records: records["flow"]["start"], lambda records: tie_breaks(records["flow"]))


def sort_records(
    batches: Iterable[np.ndarray], run_bytes: int = RUN_BYTES, keys: Keys = BY_START, pauses: bool = False
) -> Iterator[np.ndarray]:
    """Records in sorted batches; by default, those with a "flow" field in the order of `start_order`.

    With `pauses`, an empty batch is given for each one that is taken, so that the caller can report progress or stop.
    """
    with ExitStack() as stack:
        runs: list[_Run] = []
        file = None
        for records, last in _runs(batches, run_bytes):
            if last and not runs:
                yield from _sorted(records, keys)
            elif len(records):
                # A file without a name: no one else can open it, and it is gone however the process ends.
                with on_disk():
                    file = file or stack.enter_context(tempfile.TemporaryFile(prefix="flowhawk-"))
                    runs.append(_Run.write(file, records, keys))
            elif pauses:
                yield records
        if runs:
            del records
            yield from _merged(runs, run_bytes // 4, keys)


def _runs(batches: Iterable[np.ndarray], size: int) -> Iterator[tuple[np.ndarray, bool]]:
    """The records in stretches of `size` bytes, and whether each is the last. All are in one buffer, used again.

    An empty stretch follows each batch.
    """
    buffer, held = None, 0
    for batch in batches:
        if buffer is None:
            buffer = np.empty(min(max(size // batch.itemsize, 1), _MOST_SORTED), batch.dtype)
        while len(batch):
            if held == len(buffer):
                yield buffer, False
                held = 0
            part, batch = batch[: len(buffer) - held], batch[len(buffer) - held :]
            plain(buffer)[held : held + len(part)] = plain(part)
            held += len(part)
        yield batch, False
    if buffer is not None:
        yield buffer[:held], True


@contextmanager
def on_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        folder = tempfile.gettempdir()
        raise InputError(f"{folder}: {error.strerror} while sorting flows; set TMPDIR to another folder") from error


def _sorted(records: np.ndarray, keys: Keys) -> Iterator[np.ndarray]:
    if len(records):
        yield from map(records.take, np.array_split(_order(records, keys), -(-len(records) // BATCH_RECORDS)))


def _order(records: np.ndarray, keys: Keys) -> np.ndarray:
    """A later key may be costly, so it is worked out only for the records that tie on those before it."""
    values = np.ascontiguousarray(keys[0](records))
    order = values.argsort(kind="stable")  # Quick on a log, which is nearly in order.
    places, equal = np.arange(len(order)), np.diff(values[order]) == 0
    for key in keys[1:]:
        if not equal.any():
            break
        continues = np.insert(equal, 0, False)
        tied = continues | np.append(equal, False)
        places, groups = places[tied], np.cumsum(~continues[tied])
        rows = order[places]
        values = key(records)[rows] if 2 * len(rows) > len(order) else key(records.take(rows))
        # numpy's unstable sorts are several times faster than lexsort, and each number here ends in its place.
        ranks = np.unique(values, return_inverse=True)[1]
        ranks, moves = np.divmod(np.sort((groups * len(rows) + ranks) * len(rows) + np.arange(len(rows))), len(rows))
        order[places], equal = rows[moves], np.diff(ranks) == 0
    return order


@dataclass
class _Run:
    """Sorted records in a file, and the next few of them in memory."""

    file: IO[bytes]
    offset: int
    left: int
    front: np.ndarray

    @staticmethod
    def write(file: IO[bytes], records: np.ndarray, keys: Keys) -> "_Run":
        offset = file.tell()
        file.writelines(batch.view("u1").data for batch in _sorted(records, keys))
        file.flush()
        return _Run(file, offset, len(records), np.empty(0, records.dtype))

    def fill(self, size: int) -> None:
        if self.left and 2 * len(self.front) < size:
            more = np.empty(min(size, self.left), self.front.dtype)
            self.file.seek(self.offset)
            self.offset += self.file.readinto(more.view("u1").data)  # type: ignore[attr-defined]
            self.left -= len(more)
            self.front = joined([self.front, more])

    def last_key(self, keys: Keys) -> tuple[np.integer, ...]:
        return tuple(key(self.front[-1:])[0] for key in keys)

    def take_until(self, last: tuple[np.integer, ...], keys: Keys) -> np.ndarray:
        if not len(self.front) or keys[0](self.front)[0] > last[0]:
            return self.front[:0]
        first, end = 0, len(self.front)
        for key, value in zip(keys, last, strict=True):
            if first < end:
                tied = np.ascontiguousarray(key(self.front[first:end]))
                first, end = first + int(tied.searchsorted(value)), first + int(tied.searchsorted(value, "right"))
        taken, self.front = self.front[:end], self.front[end:]
        return taken


def _merged(runs: list[_Run], budget: int, keys: Keys) -> Iterator[np.ndarray]:
    size = max(budget // (len(runs) * runs[0].front.itemsize), 2)
    ready: list[np.ndarray] = []
    while True:
        for run in runs:
            run.fill(size)
        if not any(run.left for run in runs):
            yield from _sorted(joined([*ready, *(run.front for run in runs)]), keys)
            return
        # Nothing that is still on disk comes before the smallest of the last keys in memory.
        safe = min(run.last_key(keys) for run in runs if run.left)
        ready.append(joined([run.take_until(safe, keys) for run in runs]))
        # Runs that do not overlap give little at a time, so their records wait until they make a batch.
        if sum(map(len, ready)) >= min(BATCH_RECORDS, size * len(runs)):
            yield from _sorted(joined(ready), keys)
            ready = []
