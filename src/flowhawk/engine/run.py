"""The run loop. Files, pipes, interfaces and followed logs all come through it."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

import numpy as np

from flowhawk.capture.packets import Packets
from flowhawk.engine.input_order import InputOrder
from flowhawk.engine.read_ahead import Ahead, in_turn
from flowhawk.engine.stages import Stage
from flowhawk.model.scorer import SKIPPED_CODE, Scored
from flowhawk.schema.flow import SNAPSHOT_AFTER
from flowhawk.schema.order import start_order
from flowhawk.sources.source import Reading
from flowhawk.tables.sorting import sort_records

if TYPE_CHECKING:
    from flowhawk.tables.name_order import NamesInOrder


class Run:
    """Takes sources' readings through a stage.

    `attend` is called after each reading, and between the batches of a backlog. `tap` sees packets before their flows
    are scored. With `order`, verdicts on a backlog wait there; without it, sinks get them as they are made.
    """

    def __init__(
        self,
        stage: Stage,
        attend: Callable[[Reading], None] = lambda reading: None,
        *,
        stop: Callable[[], bool] = lambda: False,
        tap: Callable[[Packets], None] | None = None,
        order: InputOrder | None = None,
        ahead: Ahead = in_turn,
    ) -> None:
        self._stage, self._attend, self._stop, self._tap, self._order = stage, attend, stop, tap, order
        self._ahead, self._rows, self._watermark = ahead, 0, 0
        self.settled = True
        """Whether all that the source has given is scored, so that its state and the stage's agree."""

    def read(self, readings: Iterable[Reading], in_order: bool = False) -> None:
        """Score one timeline, and leave it open. A request to stop cuts a backlog short."""
        readings, self._watermark = iter(readings), 0
        for reading in readings:
            if reading.backlog:
                self._score_backlog(chain([reading], readings))
                if not self.settled:
                    return
                self._attend(Reading())
            else:
                self._score(reading, in_order)
                self._attend(reading)

    def _score(self, reading: Reading, in_order: bool) -> None:
        self._pass_on(reading)
        stage, records = self._stage, self._classify(reading)
        if records is None:
            return
        if in_order:
            stage.add(records, self._watermark)
        else:
            order = start_order(records["flow"])
            order = order[records["verdict"][order] != SKIPPED_CODE]
            records[order] = stage.add(records.take(order), self._watermark)
        stage.verdicts(records, source=reading.origin.path if reading.origin else "")

    def _pass_on(self, reading: Reading) -> None:
        """Take all of a reading but its flows."""
        if self._tap and reading.packets is not None:
            self._tap(reading.packets)
        if reading.ended is not None:
            for sink in self._stage.sinks:
                if sink.wants_ended:
                    sink.ended(reading.ended)
        if reading.names is not None and len(reading.names):
            self._stage.names(reading.names)
        if reading.watermark is not None and self.settled:
            self._watermark = reading.watermark
            if not reading.flows:
                self._stage.advance(self._watermark)

    def _classify(self, reading: Reading) -> np.ndarray | None:
        """Records with the verdict on each flow alone."""
        if reading.flows is None or not len(reading.flows):
            return None
        first, self._rows = self._rows, self._rows + len(reading.flows)
        return self._stage.scorer.classify(reading.flows, first)

    def _score_backlog(self, readings: Iterator[Reading]) -> None:
        from flowhawk.tables.name_order import NamesInOrder  # Here, as it needs polars.

        stage, last, self.settled = self._stage, Reading(), False
        frames: list[Iterable[Any]] = []

        def backlog() -> Iterator[np.ndarray]:
            nonlocal last
            for last in readings:
                frames.append(last.name_frames)
                self._pass_on(last)
                if (records := self._timed(last)) is not None:
                    yield records
                self._attend(last)
                if not last.backlog:
                    return

        names = NamesInOrder(chain.from_iterable(frames))
        in_order = sort_records(backlog())
        # The first batch comes when all is read. The thread that read is then free to score the batches.
        for scored in self._ahead(map(stage.scorer.score, chain([*islice(in_order, 1)], in_order)), 1):
            if self._stop():
                return
            self._review(scored, names)
        for batch in names.until():
            stage.names(batch)
        self.settled = True
        self._pass_on(Reading(watermark=last.watermark))

    def _review(self, scored: Scored, names: "NamesInOrder") -> None:
        newest = int(scored.records["flow"]["start"][-1])
        for batch in names.until(newest + SNAPSHOT_AFTER):
            self._stage.names(batch)
        self._stage.review(scored, newest)
        if self._order:
            self._order.settle(scored.records)
        else:
            self._stage.verdicts(scored.records)
        self._attend(Reading())

    def _timed(self, reading: Reading) -> np.ndarray | None:
        """The records that go on to be scored in order of time. The verdicts on the others are final."""
        if reading.flows is None or (records := self._classify(reading)) is None:
            return None
        has_flows = reading.flows.flows is not None
        timed = (records["verdict"] != SKIPPED_CODE) & has_flows
        if self._order:
            self._order.keep(records, reading.origin, has_flows)
        elif not timed.all():
            final = records.compress(~timed) if timed.any() else records
            self._stage.verdicts(final, has_flows, reading.origin.path if reading.origin else "")
        return None if not timed.any() else records if timed.all() else records.compress(timed)
