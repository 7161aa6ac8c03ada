"""The flows of a file of export records that is still being written."""

import time
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from flowhawk.schema.flow import FlowBatch
from flowhawk.schema.tally import Tally
from flowhawk.tables.export_log import ExportLog
from flowhawk.tables.lines import Lines, TextSource

if TYPE_CHECKING:
    from flowhawk.exports.pairing import Paired, Pairing

_SAVED = "pairing "


class GrowingExports:
    """Pairs the records as a collector would have, had each arrived at its flow's end. Until there are any, it is idle.

    The collector's clock follows the records' ends, and ours while no later one comes. So rows that were written long
    ago are paired as they would have been then, and the last ones are not held back when the file goes quiet.
    """

    def __init__(self, tally: Tally) -> None:
        self._tally, self._dialect = tally, ""
        self._clock = self._ticked_at = 0

    @cached_property
    def _pairing(self) -> "Pairing":
        from flowhawk.exports.pairing import LIVE_WAIT, Pairing  # Here, as other logs need none of its compiled code.

        return Pairing(self._tally, LIVE_WAIT)

    def add(self, log: ExportLog, blocks: Iterator[Lines]) -> list[FlowBatch]:
        assert isinstance(log.source, TextSource)
        self._dialect, batches = log.dialect, []
        for records in map(log.convert, log.source.parse(blocks, log.numbers, log.others)):
            records = records.take(np.argsort(records["end"], kind="stable"))
            now = self._tick()
            records["reported"] = np.maximum(np.minimum(records["end"], now), self._clock)
            self._clock = int(records["reported"].max(initial=self._clock))
            batches += self._batches(self._pairing.add(records))
        return batches

    def due(self) -> list[FlowBatch]:
        """The flows that have waited long enough for their other direction."""
        if not self._dialect:
            return []
        self._tick()
        return self._batches(self._pairing.advance(self._clock))

    def finish(self) -> list[FlowBatch]:
        return self._batches(self._pairing.finish()) if self._dialect else []

    def state(self) -> dict[str, np.ndarray]:
        if not self._dialect:
            return {}
        own = {"export clock": np.array(self._clock), "export dialect": np.array(self._dialect)}
        return own | {_SAVED + name: array for name, array in self._pairing.state().items()}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        if "export clock" in state:
            self._clock, self._dialect = int(state["export clock"]), str(state["export dialect"])
            self._pairing.restore({name.removeprefix(_SAVED): array for name, array in state.items()})

    def _tick(self) -> int:
        """Move the clock on by the time that has passed here, and give our own time."""
        now = time.time_ns() // 1000
        self._clock += max(now - self._ticked_at, 0) if self._ticked_at else 0
        self._ticked_at = now
        return now

    def _batches(self, paired: "Paired") -> list[FlowBatch]:
        self._tally.read["flows"] += len(paired.flows)
        return [FlowBatch(paired.flows, dialect=self._dialect)] if len(paired.flows) else []
