"""A capture as a table to learn from."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from flowhawk.capture.reader import read_captures
from flowhawk.meter import views
from flowhawk.meter.meter import Meter
from flowhawk.meter.records import ENDED
from flowhawk.schema.flow import FLOW, FlowBatch
from flowhawk.schema.records import joined
from flowhawk.schema.tally import Tally
from flowhawk.tables.source import Progress
from flowhawk.tables.table import Table
from flowhawk.tables.times import TimeOptions
from flowhawk.tables.typed import FrameSource

_IDENTITY = ("start", "src_hi", "src_lo", "dst_hi", "dst_lo", "sport", "dport", "protocol")


class CaptureTable(Table):
    """The columns are those that `flowhawk flows` writes. Each row's FLOW record is the snapshot that `detect` scores,
    with the packet sequence and the application hints that a written table drops."""

    def __init__(self, paths: Sequence[Path], tally: Tally) -> None:
        meter, ended, snapshots = Meter("standard", snapshots=True, ended=True, tally=tally), [], []

        def pieces() -> Iterator:
            for packets in read_captures(paths, tally):
                yield from meter.stream(packets)
            yield from meter.drain()

        for piece in pieces():
            ended.append(piece.ended.copy())
            snapshots.append(piece.snapshots.copy())
        whole = joined([np.empty(0, ENDED), *ended])
        self._flows = _as_snapshots(views.summaries(whole), joined([np.empty(0, FLOW), *snapshots]))
        super().__init__(FrameSource(views.table(whole, "standard"), str(paths[0])), tally, TimeOptions.of(None, None))
        self.paths = paths

    def batches(
        self, columns: Sequence[str] | None = None, flows: bool = True, progress: Progress = None
    ) -> Iterator[FlowBatch]:
        first = 0
        for batch in super().batches(columns, flows, progress):
            yield replace(batch, flows=self._flows[first : first + len(batch)] if flows else None)
            first += len(batch)


def _as_snapshots(flows: np.ndarray, snapshots: np.ndarray) -> np.ndarray:
    own, taken = (
        pl.DataFrame({name: side[name].copy() for name in _IDENTITY}).with_row_index() for side in (flows, snapshots)
    )
    pairs = own.join(taken, on=_IDENTITY)
    flows[pairs["index"].to_numpy()] = snapshots[pairs["index_right"].to_numpy()]
    return flows
