"""Tables in pieces that tasks read side by side, with the ordinary reader. A compressed file is one piece."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np
import polars as pl

from flowhawk.schema.flow import FlowBatch
from flowhawk.schema.tally import Tally
from flowhawk.spark.blocks import Blocks, UnsplittableError, for_each, report, reports
from flowhawk.spark.places import Place, is_url
from flowhawk.spark.store import Store
from flowhawk.tables.lines import BLOCK_BYTES, MAX_LINE, TextSource
from flowhawk.tables.reader import open_table
from flowhawk.tables.source import Progress, Rows
from flowhawk.tables.table import Request, Table
from flowhawk.tables.times import TimeOptions
from flowhawk.tables.typed import FrameSource

SMALLEST_PIECE = 2 << 20
"""More than the head of a file, so that the header is always in the first piece."""
CHANGING = "{}, as its columns change"

RowReader = Callable[[Request], Iterable[Rows]]


class TablePart(Table):
    """Some rows of a table, read as the whole table's dialect, column types and order of dates require."""

    def __init__(self, whole: Table, options: TimeOptions, rows: RowReader) -> None:
        super().__init__(whole.source, whole.tally, options)
        self.rows = rows

    def batches(
        self, columns: Sequence[str] | None = None, flows: bool = True, progress: Progress = None
    ) -> Iterator[FlowBatch]:
        request = self.request(columns, flows)
        return (batch for rows in self.rows(request) if len(batch := self.convert(rows, request)))


@dataclass(frozen=True)
class Piece:
    number: int
    """Pieces count up through all the tables of a run, in input order."""
    table: int
    place: Place
    date_order: str | None
    timezone: str | None
    span: tuple[int, int] | None = None
    """Bytes of a text file or rows of a Parquet file; None for all."""
    first_line: int = 1

    @contextmanager
    def opened(self, tally: Tally) -> Iterator[Table]:
        with self.place.readable(tally) as path:
            table = open_table(path, tally, date_order=self.date_order, timezone=self.timezone)
            if self.span:
                tally.read["files"] += self.span[0] == 0
                text = table.source if isinstance(table.source, TextSource) else None
                rows = partial(self._lines, text, *self.span) if text else partial(_rows, path, *self.span)
                table = TablePart(table, TimeOptions.of(self.date_order, self.timezone), rows)
            yield table

    def _lines(self, source: TextSource, start: int, end: int, request: Request) -> Iterator[Rows]:
        lines = source.blocks(_bytes(source.path, start, end), self.first_line)
        for rows in source.parse(lines, request.numbers, request.others):
            if source.layout_changed:
                raise UnsplittableError(CHANGING.format(self.place.name))
            yield rows


def pieces_of(
    store: Store, tables: Sequence[Table], date_order: str | None, timezone: str | None, whole: Collection[str]
) -> list[Piece]:
    """About a piece for each core, or for each file if there are more of those."""
    places = [store.place(table.path) for table in tables]
    size = max(sum(place.size for place in places) // store.cluster.session.sparkContext.defaultParallelism, 1)
    pieces = []
    for number, (table, place) in enumerate(zip(tables, places, strict=True)):
        count = min(round(place.size / size), place.size // SMALLEST_PIECE)
        splits = count > 1 and not is_url(place.location) and CHANGING.format(place.name) not in whole
        spans = _spans(table, count) if splits else []
        pieces += [Piece(0, number, place, date_order, timezone, span) for span in spans or [None]]
    pieces = _with_line_numbers(store, pieces, [isinstance(table.source, TextSource) for table in tables])
    return [replace(piece, number=number) for number, piece in enumerate(pieces)]


def _spans(table: Table, count: int) -> list[tuple[int, int] | None]:
    if not isinstance(table.source, TextSource):
        rows = _scan(table.path).select(pl.len()).collect().item()
        return [*pairwise(sorted({rows * part // count for part in range(count + 1)}))]
    size = table.path.stat().st_size
    with table.path.open("rb") as file:
        if table.source.head[:256] not in file.read(512):  # It is compressed, or its lines end in a return.
            return []
        cuts = {0, size}
        for part in range(1, count):
            file.seek(size * part // count)
            if file.readline(MAX_LINE).endswith(b"\n"):
                cuts.add(file.tell())
    return [*pairwise(sorted(cuts))]


def _with_line_numbers(store: Store, pieces: list[Piece], is_text: list[bool]) -> list[Piece]:
    """Count the lines of split text files, so that messages name the right one; and undo cuts within quotes."""
    cut = [(at, piece) for at, piece in enumerate(pieces) if piece.span and is_text[piece.table]]
    counts = dict(reports(for_each(store.cluster.session, cut, _count))) if cut else {}
    result: list[Piece] = []
    for _, numbered in groupby(enumerate(pieces), lambda pair: pair[1].table):
        line, quoted = 1, False
        for at, piece in numbered:
            if quoted and piece.span and (before := result[-1].span):
                result[-1] = replace(result[-1], span=(before[0], piece.span[1]))
            else:
                result.append(replace(piece, first_line=line))
            lines, quotes = counts.get(at, (0, 0))
            line, quoted = line + lines, quoted ^ (quotes % 2 == 1)
    return result


def _count(numbered: tuple[int, Piece]) -> Blocks:
    at, piece = numbered
    counts = np.zeros(2, int)
    with piece.place.readable(Tally()) as path:
        for data in _bytes(path, *(piece.span or (0, 0))):
            counts += [np.count_nonzero(np.frombuffer(data, np.uint8) == mark) for mark in b'\n"']
    yield report((at, counts.tolist()))


def _bytes(path: Path, start: int, end: int) -> Iterator[bytes]:
    with path.open("rb") as file:
        file.seek(start)
        for at in range(start, end, BLOCK_BYTES):
            yield file.read(min(BLOCK_BYTES, end - at))


def _scan(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False, low_memory=True)


def _rows(path: Path, first: int, end: int, request: Request) -> Iterator[Rows]:
    for rows in FrameSource(_scan(path).slice(first, end - first), str(path)).read(request.numbers, request.others):
        yield replace(rows, places=rows.places + first)
