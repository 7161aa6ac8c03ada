"""Packets to flows and names, metered the way the model was trained. Files, pipes and interfaces all come this way."""

from collections.abc import Iterable, Iterator

import numpy as np

from flowhawk.capture.names.reader import NameReader
from flowhawk.capture.packets import Packets
from flowhawk.meter import views
from flowhawk.meter.dialects import DIALECTS
from flowhawk.meter.meter import Meter, Metered
from flowhawk.schema.errors import InputError
from flowhawk.schema.flow import LATER, FlowBatch
from flowhawk.schema.order import start_order
from flowhawk.schema.records import joined
from flowhawk.sources.source import Needs, Reading, Setup

END_OF_TIME = 1 << 62
MOST_GATHERED = 7500
"""This many flows, or names, go on at once. Several batches wait between the threads, so their size bounds memory."""


class Metering:
    """Meters one stream. Flows and names are held back until there are `gather` of them together."""

    def __init__(self, setup: Setup, gather: int = 0) -> None:
        needs = setup.needs
        self._tally, self._wants_ended, self._gather = setup.tally, setup.wants_ended, gather
        self._snapshots, self._history = needs.snapshots, needs.history
        accepted = () if needs.snapshots else needs.dialects()
        self._dialect = next((name for name in accepted if name in DIALECTS), "standard")
        ended = setup.wants_ended or not needs.snapshots
        self._meter = Meter(self._dialect, snapshots=needs.snapshots, ended=ended, later=needs.later, tally=setup.tally)
        self._names = NameReader(setup.tally) if setup.wants_names else None
        self._uses_columns = not needs.snapshots and bool(self._needed_columns(needs))
        self._gathered: list[np.ndarray] = []
        self._gathered_names: list[np.ndarray] = []
        self._gathered_count = 0
        self._held: list[np.ndarray] = []

    @property
    def now(self) -> int:
        """The stream's time, which a lone wrong timestamp does not move."""
        return self._meter.now

    def feed(self, packets: Packets) -> Iterator[Reading]:
        yield Reading(packets=packets)
        for names in self._names.read(packets) if self._names else ():
            self._gathered_names.append(names)
            self._gathered_count += len(names)
            if sum(map(len, self._gathered_names)) >= MOST_GATHERED:
                yield Reading(names=self._release_names())
        yield from self._readings(self._meter.stream(packets))

    def advance(self, now: int) -> Iterator[Reading]:
        """No packet older than `now` is still to come."""
        return self._readings([self._meter.advance(now)])

    def flush(self) -> Iterator[Reading]:
        """End every flow. The watermark stays at the stream's time, since a later run may go on from there."""
        now = self.now
        for reading in self._readings(self._meter.drain()):
            reading.watermark = reading.watermark and min(reading.watermark, now)
            yield reading
        last = self._release(END_OF_TIME)
        last.watermark = now
        yield last

    def _needed_columns(self, needs: Needs) -> list[str]:
        names = views.table(self._meter.flush().ended, self._dialect, standard_names=True).columns
        try:
            return needs.columns_for(self._dialect, names, True)
        except InputError as error:
            raise InputError(f"this model cannot score a capture: of its flows, {error}") from error

    def _readings(self, pieces: Iterable[Metered]) -> Iterator[Reading]:
        for piece in pieces:
            if self._wants_ended and len(piece.ended):
                yield Reading(ended=views.summaries(piece.ended))
            if len(flows := piece.snapshots if self._snapshots else piece.ended):
                self._gathered.append(flows)
                self._gathered_count += len(flows)
            if self._gathered_count >= self._gather or sum(map(len, self._gathered)) >= MOST_GATHERED:
                yield self._release(piece.watermark if self._snapshots else piece.oldest_open)

    def _release_names(self) -> np.ndarray | None:
        parts, self._gathered_names = self._gathered_names, []
        return joined(parts) if parts else None

    def _release(self, watermark: int) -> Reading:
        return Reading(self._release_flows(watermark), self._release_names(), watermark=watermark)

    def _release_flows(self, watermark: int) -> FlowBatch | None:
        parts, self._gathered, self._gathered_count = self._gathered, [], 0
        if self._history and not self._snapshots:
            parts = self._begun_before(watermark, parts)
        if not parts:
            return None
        flows = joined(parts)
        if self._snapshots:
            self._tally.read["flows"] += int(np.count_nonzero(flows["validity"] & LATER == 0))
            return FlowBatch(flows)
        self._tally.read["flows"] += len(flows)
        flows = flows.take(start_order(flows["flow"]))
        columns = views.table(flows, self._dialect, standard_names=True) if self._uses_columns else None
        return FlowBatch(views.summaries(flows), columns, dialect=self._dialect)

    def _begun_before(self, watermark: int, ended: list[np.ndarray]) -> list[np.ndarray]:
        """A host's history needs flows in order of start, so an ended flow waits for all that began before it."""
        ready, waiting = [], []
        for part in (*self._held, *ended):
            due = part["flow"]["start"] < watermark
            if due.any():
                ready.append(part.compress(due))
            if not due.all():
                waiting.append(part.compress(~due) if due.any() else part)
        self._held = waiting
        return ready
