"""Labelled rows on a cluster: read by many tasks, kept on the executors' disks, and put together where a job runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import polars as pl
from pyspark import StorageLevel
from pyspark.sql import DataFrame

from flowhawk.schema.flow import FLOW
from flowhawk.schema.records import plain
from flowhawk.schema.tally import Tally
from flowhawk.spark.blocks import Block, Blocks, for_each, records_in, report, reports, sent, without_reports
from flowhawk.spark.places import rename
from flowhawk.spark.splitting import add_tally, split_if_possible
from flowhawk.spark.store import Store
from flowhawk.spark.tables import Piece, pieces_of
from flowhawk.tables.table import Table
from flowhawk.training.dataset import BLOCK_ROWS, Dataset, hashes_of
from flowhawk.training.labels import Labels, label_column
from flowhawk.training.leaks import SAMPLE_ROWS
from flowhawk.training.reading import Reading, UnlabelledError, read_dataset, report_skipped
from flowhawk.training.watcher import Watcher

ROWS = "labelled rows"


@dataclass
class Spread(Dataset):
    """A data set as the driver holds it: an even sample of its rows, and the blocks on the executors that hold all."""

    blocks_kept: DataFrame | None = None
    read_inputs: list[str] = field(default_factory=list)
    """The columns of the blocks; `inputs` may since have lost some."""
    piece_sizes: Sequence[int] = ()
    piece_labels: Any = None
    """[piece, its own number for a class] -> a position in `classes`."""

    def binary(self) -> Dataset:
        return replace(super().binary(), piece_labels=(~self.benign).astype(np.int16)[self.piece_labels])  # type: ignore[call-arg]

    def outline(self) -> Spread:
        """All that a task needs besides the blocks."""
        rows: dict[str, Any] = {name: getattr(self, name)[:0].copy() for name in ("values", "labels", "hashes")}
        return replace(self, blocks_kept=None, files=self.files[:0].copy(), **rows)

    def whole(self, blocks: Iterable[Block]) -> Dataset:
        """In a task: the data set that one process would have read, on its local disk."""
        firsts, columns = np.cumsum([0, *self.piece_sizes]), [self.read_inputs.index(name) for name in self.inputs]
        values, labels = _on_disk((firsts[-1], len(columns)), np.float32), np.empty(firsts[-1], np.int16)
        flows = None if self.flows is None else _on_disk((firsts[-1],), FLOW)
        for rows in records_in(blocks, _layout(len(self.read_inputs), flows is not None)):
            piece = rows["piece"][0]
            span = slice(first := firsts[piece] + rows["row"][0], first + len(rows))
            values[span], labels[span] = rows["values"][:, columns], self.piece_labels[piece, rows["label"]]
            if flows is not None:
                plain(flows)[span] = rows["flow"]
        files = np.repeat(np.arange(len(self.sources), dtype=np.int32), [source["rows"] for source in self.sources])
        dataset = Dataset(self.inputs, values, labels, self.classes, self.families, self.hashes, files, self.sources)
        dataset.texts, dataset.flows, dataset.left_out = self.texts, flows, self.left_out
        dataset.hashes = hashes_of(dataset.blocks(np.arange(len(dataset))))
        return dataset


@dataclass
class _Read:
    piece: Piece
    tally: Tally
    rows: int = 0
    sample: Dataset | None = None
    """None if the piece has no labelled row."""


def read_spread(
    store: Store,
    tables: Sequence[Table],
    reading: Reading,
    watcher: Watcher,
    inputs: Sequence[str],
    text_inputs: Collection[str] | None,
    flows: bool,
) -> Spread:
    """Read as `read_dataset` does, but in many tasks."""
    session, tally, flows = store.cluster.session, tables[0].tally, flows and any(t.has_flows for t in tables)
    for table in tables:
        label_column(table, reading.label)  # Refuses a table without one before any task starts.

    def job(whole: Collection[str]) -> tuple[DataFrame, list[_Read]]:
        pieces = pieces_of(store, tables, reading.date_order, reading.timezone, whole)
        texts = text_inputs
        if texts is None:
            (texts,) = reports(for_each(session, pieces[:1], partial(_text_inputs, inputs)))
        work = partial(_read, replace(reading, benign=(), binary=False), inputs, texts, flows, len(pieces))
        blocks = for_each(session, pieces, work).persist(StorageLevel.DISK_ONLY)
        return blocks, reports(blocks)

    blocks, results = split_if_possible(job, tally)
    rename(tally, store.prefixes)
    sizes: Counter[int] = Counter()
    for result in results:
        add_tally(tally, result.tally)
        sizes[result.piece.table] += result.rows
    report_skipped(tally, watcher)
    if not sizes.total():
        raise UnlabelledError(tables[0].path)
    dataset = _joined(results, reading, list(inputs))
    dataset.blocks_kept, dataset.flows = without_reports(blocks), np.empty(0, FLOW) if flows else None
    dataset.sources = [
        {"name": table.path.name, "dialect": table.dialect, "rows": sizes[number]}
        | {"bytes": store.place(table.path).size, "flows": flows and table.has_flows}
        for number, table in enumerate(tables)
    ]
    return dataset.binary() if reading.binary else dataset  # type: ignore[return-value]


def _joined(results: list[_Read], reading: Reading, inputs: list[str]) -> Spread:
    samples = {result.piece.number: result.sample for result in results if result.sample}
    labels, texts = Labels(reading.benign), dict[str, dict[int, str]]()
    numbers = [labels.number(pl.Series("label", sample.classes)) for sample in samples.values()]
    renumbered, classes, families = labels.finish(np.concatenate(numbers))
    piece_labels = np.zeros((len(results), max(map(len, numbers))), np.int16)
    for piece, sample in samples.items():
        piece_labels[piece, : len(sample.classes)], renumbered = np.split(renumbered, [len(sample.classes)])
        texts = {name: texts.get(name, {}) | known for name, known in sample.texts.items()}
    values = np.concatenate([sample.values for sample in samples.values()])
    sampled = np.concatenate([piece_labels[piece, sample.labels] for piece, sample in samples.items()])
    dataset = Spread(inputs, values, sampled, classes, families, np.empty(0, np.uint64), np.empty(0, np.int32))
    sizes = [result.rows for result in results]
    return replace(dataset, texts=texts, read_inputs=inputs, piece_sizes=sizes, piece_labels=piece_labels)


def _text_inputs(inputs: Sequence[str], piece: Piece) -> Blocks:
    """The first table decides which columns hold text."""
    with piece.opened(Tally()) as table:
        request = table.request(inputs, flows=False)
    yield report([name for name in inputs if request.columns[name] in request.others])


def _read(
    reading: Reading, inputs: Sequence[str], texts: Collection[str], flows: bool, pieces: int, piece: Piece
) -> Blocks:
    result, watcher = _Read(piece, Tally()), Watcher(quiet=True)
    with piece.opened(result.tally) as table:
        try:
            dataset = read_dataset([table], reading, watcher, inputs, texts, flows, report=False)
        except UnlabelledError:
            dataset = None
    if dataset:
        for first in range(0, len(dataset), BLOCK_ROWS):
            span = slice(first, first + BLOCK_ROWS)
            rows = np.zeros(len(dataset.labels[span]), _layout(len(inputs), flows))
            rows["piece"], rows["row"] = piece.number, np.arange(first, first + len(rows))
            rows["values"], rows["label"] = dataset.values[span], dataset.labels[span]
            if dataset.flows is not None:
                rows["flow"] = plain(dataset.flows[span])
            yield from sent(ROWS, 0, rows)
        step = 1 + len(dataset) * pieces // SAMPLE_ROWS
        sampled: dict[str, Any] = {name: np.array(getattr(dataset, name)[::step]) for name in _BY_ROW}
        result.rows, result.sample = len(dataset), replace(dataset, flows=None, **sampled)
    yield report(result, piece.number)


_BY_ROW = ("values", "labels", "hashes", "files")


def _layout(inputs: int, flows: bool) -> np.dtype:
    flow = [("flow", f"V{FLOW.itemsize}")] if flows else []
    return np.dtype([("row", "i8"), ("piece", "i4"), ("label", "i4"), *flow, ("values", "f4", (inputs,))])


def _on_disk(shape: tuple[int, ...], kind: Any) -> np.ndarray:
    with TemporaryFile(prefix="flowhawk-") as file:
        return np.memmap(file, kind, "w+", shape=shape) if all(shape) else np.empty(shape, kind)
