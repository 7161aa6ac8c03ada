"""Running a stage on a thread of its own, beside the next. What it gives, and in what order, stays the same."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

from flowhawk.sources.source import Reading

AHEAD = 2
"""Readings that wait to be scored. Each holds up to some tens of megabytes."""
SILENT_BYTES = 32 << 20
"""The reader goes on through this much input that has given nothing, before it reports its progress."""

T = TypeVar("T")
Ahead = Callable[[Iterator[Any], int], Iterator[Any]]
"""Gives an iterator's items, and meanwhile makes up to so many of the next ones."""


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_turn(items: Iterator[T], count: int) -> Iterator[T]:
    """The `Ahead` of a run with one thread."""
    return items


@contextmanager
def second_thread() -> Iterator[Ahead]:
    """All work that runs ahead shares the thread, so that each stage can use the memory that the last one freed."""
    worker = ThreadPoolExecutor(1, "ahead")

    def ahead(items: Iterator[T], count: int) -> Iterator[T]:
        coming: deque[Future[T | None]] = deque(worker.submit(next, items, None) for _ in range(count))
        while (item := coming.popleft().result()) is not None:
            coming.append(worker.submit(next, items, None))
            yield item

    try:
        yield ahead if cores() > 1 else in_turn
    finally:
        worker.shutdown(cancel_futures=True)


def without_empty(readings: Iterator[Reading]) -> Iterator[Reading]:
    """Leave out empty readings, which would fill the queue. A run that needs `Reading.packets` cannot use this."""
    size = 0
    for reading in readings:
        size += reading.size
        if size >= SILENT_BYTES or not reading.is_empty:
            yield replace(reading, size=size)
            size = 0
    yield Reading(size=size)
