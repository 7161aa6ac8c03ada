"""Packets to screened records, metered the way the model was trained."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from flowhawk.capture.packets import Packets, joined
from flowhawk.detection.detector import Stage
from flowhawk.flows import views
from flowhawk.flows.dialects import DIALECTS
from flowhawk.flows.meter import Meter, Metered
from flowhawk.model.judge import Judge
from flowhawk.schema.errors import InputError
from flowhawk.schema.flow import FLOW, FlowBatch
from flowhawk.schema.order import start_order
from flowhawk.schema.tally import Tally

END_OF_TIME = 1 << 62
WORTH_A_BATCH = 16_384
"""Flows to gather before judging, where nobody waits: each call of the model has a fixed cost."""

Tap = Callable[[Packets], None]
"""Sees each batch of packets before it is metered."""
Screened = Iterator[tuple[np.ndarray, int]]
"""Records in order of start, each batch with the watermark that follows it."""


class PacketScreen:
    """Meters one stream for one model. `on_ended` gets the FLOW records of whole flows.

    Flows are held back until there are `gather` of them.
    """

    def __init__(
        self, judge: Judge, tally: Tally, on_ended: Callable[[np.ndarray], None] | None = None, gather: int = 0
    ) -> None:
        self._judge, self._tally, self._on_ended, self._gather = judge, tally, on_ended, gather
        self._looks = bool(judge.model.hosts and judge.model.hosts.settings.get("looks"))
        accepted = judge.rows.dialects if not self._looks and judge.rows else ()
        self._dialect = next((name for name in accepted if name in DIALECTS), "standard")
        self._meter = Meter(self._dialect, looks=self._looks, ended=bool(on_ended) or not self._looks, tally=tally)
        self._uses_columns = not self._looks and bool(self._needed_columns())
        self._gathered: list[np.ndarray] = []
        self._gathered_count = self._rows = 0
        self._held: list[np.ndarray] = []

    @property
    def now(self) -> int:
        """The stream's time, which a lone wrong timestamp does not move."""
        return self._meter.now

    def feed(self, packets: Packets) -> Screened:
        return self._screen(self._meter.stream(packets))

    def advance(self, now: int) -> Screened:
        """No packet older than `now` is still to come."""
        return self._screen([self._meter.advance(now)])

    def flush(self) -> Screened:
        """End every flow."""
        yield from self._screen(self._meter.drain())
        yield from self._release(END_OF_TIME)

    def _needed_columns(self) -> list[str]:
        names = views.table(self._meter.flush().ended, self._dialect, standard_names=True).columns
        try:
            return self._judge.columns_for(self._dialect, names, has_flows=True)
        except InputError as error:
            raise InputError(f"this model cannot judge a capture: of its flows, {error}") from error

    def _screen(self, pieces: Iterable[Metered]) -> Screened:
        for piece in pieces:
            if self._on_ended and len(piece.ended):
                self._on_ended(views.summaries(piece.ended))
            if len(flows := piece.looks if self._looks else piece.ended):
                self._gathered.append(flows)
                self._gathered_count += len(flows)
            if self._gathered_count >= self._gather:
                yield from self._release(piece.watermark if self._looks else piece.oldest_open)

    def _release(self, watermark: int) -> Screened:
        records = self._screen_gathered()
        if not self._looks:
            if self._judge.model.hosts:
                records = self._begun_before(watermark, records)
            records = records.take(start_order(records["flow"]))
        yield records, watermark

    def _screen_gathered(self) -> np.ndarray:
        if not self._gathered:
            return np.empty(0, [("flow", FLOW)])
        flows, first_row = joined(self._gathered), self._rows
        self._gathered, self._gathered_count = [], 0
        self._rows += len(flows)
        self._tally.read["flows"] += len(flows)
        if self._looks:
            return self._judge.screen(FlowBatch(flows), first_row)
        columns = views.table(flows, self._dialect, standard_names=True) if self._uses_columns else None
        batch = FlowBatch(views.summaries(flows), columns, dialect=self._dialect)
        return self._judge.screen(batch, first_row)

    def _begun_before(self, watermark: int, records: np.ndarray) -> np.ndarray:
        """A host's history needs flows in order of start, so an ended flow waits for all that began before it."""
        ready, waiting = [], []
        for part in (*self._held, records):
            due = part["flow"]["start"] < watermark
            if due.any():
                ready.append(part.compress(due))
            if not due.all():
                waiting.append(part.compress(~due) if due.any() else part)
        self._held = waiting
        return joined(ready) if ready else records[:0]


class PacketRun:
    """One stream of packets through a stage. Files, pipes and interfaces all come this way."""

    def __init__(self, stage: Stage, tap: Tap | None = None, gather: int = 0) -> None:
        self._stage, self._tap = stage, tap
        self._listeners = [sink for sink in stage.sinks if sink.wants_ended]
        self._screen = PacketScreen(stage.judge, stage.tally, self._ended if self._listeners else None, gather)

    @property
    def now(self) -> int:
        return self._screen.now

    def feed(self, packets: Packets) -> None:
        if self._tap:
            self._tap(packets)
        self._judge(self._screen.feed(packets))

    def advance(self, now: int) -> None:
        self._judge(self._screen.advance(now))

    def finish(self) -> None:
        """Judge the flows that are still open."""
        self._judge(self._screen.flush())
        self._stage.end_timeline()

    def _judge(self, screened: Screened) -> None:
        for records, watermark in screened:
            self._stage.verdicts(self._stage.add(records, watermark))

    def _ended(self, flows: np.ndarray) -> None:
        for sink in self._listeners:
            sink.ended(flows)
