"""How data moves: as blocks of records, each one binary cell of an Arrow batch. Java never sees a single record.

A block names its channel and its partition. A stage takes the blocks of one channel and passes the others on. Counts
and alerts travel the same way, so that a task that Spark runs twice still counts once.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from tempfile import TemporaryFile
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from pyspark.serializers import CPickleSerializer
from pyspark.sql import DataFrame, SparkSession

from flowhawk.schema.records import plain

BLOCK_BYTES = 2 << 20
GATHER_BYTES = 16 << 20
"""Records wait until there are this many bytes of them, so that each partition's block is worth sending."""
TASKS_PER_CORE = 4

_SCHEMA = pa.schema({"channel": pa.string(), "part": pa.int32(), "data": pa.binary()})
_SPARK_SCHEMA = "channel string, part int, data binary"
_REPORTS = "reports"

Item = TypeVar("Item")


class UnsplittableError(Exception):
    """The meaning of a task's part of an input depends on an earlier part. The arguments name such inputs."""


class Block(NamedTuple):
    channel: str
    part: int
    """Its partition, modulo the number of partitions of the stage that takes it."""
    data: Any


Blocks = Iterator[Block]
Work = Callable[[Blocks], Iterable[Block]]


def for_each(session: SparkSession, items: Sequence[Item], work: Callable[[Item], Iterable[Block]]) -> DataFrame:
    """The blocks that `work` makes of the items, in parallel."""
    tasks = min(len(items), TASKS_PER_CORE * session.sparkContext.defaultParallelism)

    def task(batches: Iterable[pa.RecordBatch]) -> Blocks:
        for batch in batches:
            for number in batch.column(0).to_pylist():
                try:
                    yield from work(items[number])
                except UnsplittableError as error:
                    yield report(error)  # Raised here, it would reach the driver only as text.

    return mapped(session.range(len(items), numPartitions=tasks), task)


def mapped(frame: DataFrame, task: Callable[[Iterable[pa.RecordBatch]], Iterable[Block]]) -> DataFrame:
    """The blocks that `task` makes of each partition of any frame."""
    return frame.mapInArrow(lambda batches: map(_as_batch, task(batches)), _SPARK_SCHEMA)


def shuffled(blocks: DataFrame, parts: int) -> DataFrame:
    return blocks.repartitionById(parts, "part")


def stage(blocks: DataFrame, channel: str, parts: int, work: Work) -> DataFrame:
    """Bring each partition's blocks of the channel to `work`, in no fixed order. It must take them all."""

    def task(batches: Iterable[pa.RecordBatch]) -> Blocks:
        with parted(blocks_in(batches), channel) as (own, others):
            yield from work(own)
            yield from others

    return mapped(shuffled(blocks, parts), task)


@contextmanager
def parted(blocks: Blocks, channel: str) -> Iterator[tuple[Blocks, Blocks]]:
    """Yield the channel's blocks and the others. Read the first to their end: the others wait on disk meanwhile."""
    with TemporaryFile(prefix="flowhawk-") as spool:

        def own() -> Blocks:
            with pa.ipc.new_stream(spool, _SCHEMA) as waiting:
                for block in blocks:
                    if block.channel == channel:
                        yield block
                    else:
                        waiting.write_batch(_as_batch(block))

        def others() -> Blocks:
            spool.seek(0)
            yield from blocks_in(pa.ipc.open_stream(spool))

        yield own(), others()


def blocks_in(batches: Iterable[pa.RecordBatch]) -> Blocks:
    for batch in batches:
        for channel, part, data in zip(*batch.columns, strict=True):
            yield Block(channel.as_py(), part.as_py(), data.as_buffer())


def together(frames: Iterable[DataFrame]) -> DataFrame:
    return reduce(DataFrame.union, frames)


def sent(channel: str, part: int, records: np.ndarray) -> Blocks:
    """Contiguous records, all for one partition."""
    step = max(BLOCK_BYTES // records.itemsize, 1)
    for first in range(0, len(records), step):
        yield Block(channel, part, records[first : first + step].view(np.uint8))


def records_in(blocks: Iterable[Block], layout: np.dtype) -> Iterator[np.ndarray]:
    return (np.frombuffer(block.data, layout) for block in blocks)


class Router:
    """Deals records to the partitions of a channel: those with equal keys meet."""

    def __init__(self, channel: str, parts: int) -> None:
        self._channel, self._parts = channel, parts
        self._waiting: list[tuple[np.ndarray, np.ndarray]] = []
        self._bytes = 0

    def add(self, records: np.ndarray, keys: np.ndarray) -> Blocks:
        self._waiting.append((plain(records), (keys % self._parts).astype(np.uint16)))
        self._bytes += records.nbytes
        if self._bytes >= GATHER_BYTES:
            yield from self.flush()

    def flush(self) -> Blocks:
        waiting, self._waiting, self._bytes = self._waiting, [], 0
        if waiting:
            records, parts = map(np.concatenate, zip(*waiting, strict=True))
            dealt = np.split(records.take(np.argsort(parts, kind="stable")), np.cumsum(np.bincount(parts))[:-1])
            for part, share in enumerate(dealt):
                yield from sent(self._channel, part, share)


def report(value: object, rank: int = 0) -> Block:
    """Something small, for the driver, packed as Spark packs any result. Reports arrive in order of `rank`."""
    return Block(_REPORTS, rank, CPickleSerializer().dumps(value))


def reports(blocks: DataFrame) -> list[Any]:
    """Run the job. Nothing but its reports comes to the driver."""
    rows = sorted(blocks.where(blocks.channel == _REPORTS).collect(), key=lambda row: row.part)
    results = [CPickleSerializer().loads(bytes(row.data)) for row in rows]
    if unsplittable := {result.args[0] for result in results if isinstance(result, UnsplittableError)}:
        raise UnsplittableError(*sorted(unsplittable))
    return results


def without_reports(blocks: DataFrame) -> DataFrame:
    return blocks.where(blocks.channel != _REPORTS)


def _as_batch(block: Block) -> pa.RecordBatch:
    data = pa.py_buffer(block.data)
    cell = pa.Array.from_buffers(pa.binary(), 1, [None, pa.py_buffer(np.array([0, data.size], np.int32)), data])
    return pa.record_batch([[block.channel], [block.part], cell], schema=_SCHEMA)
