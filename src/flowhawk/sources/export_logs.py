"""Files of export records: nfdump's, Argus's, a cloud's."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from flowhawk.schema.flow import FlowBatch
from flowhawk.sources.seen import FileSource
from flowhawk.sources.source import Reading, Setup

if TYPE_CHECKING:
    from flowhawk.tables.export_log import ExportLog

_BY_START = tuple(
    lambda records, field=field: records[field] for field in ("start", "end", "src_lo", "sport", "bytes", "interface")
)
"""Records that start together are ordered by what they hold, so that the order of the files does not matter."""


class ExportLogs(FileSource):
    """The files of one format. They are paired together, since a flow's records may lie in several."""

    def __init__(self, dialect: str, logs: Sequence[ExportLog], setup: Setup) -> None:
        super().__init__((log.path for log in logs), setup)
        self._dialect, self._logs = dialect, logs
        self.key = f"tables {dialect}"

    def read(self) -> Iterator[Reading]:
        from flowhawk.exports.pairing import Pairing
        from flowhawk.tables.sorting import sort_records

        pairing, sizes = Pairing(self._setup.tally), list[int]()
        for records in sort_records(self._records(sizes), keys=_BY_START, pauses=True):
            yield self._reading(pairing.add(records).flows) if len(records) else Reading(backlog=True, size=sum(sizes))
            sizes.clear()
            if self._setup.stop():
                return
        yield self._reading(pairing.finish().flows)

    def _records(self, sizes: list[int]) -> Iterator[np.ndarray]:
        """`sizes` gains the bytes of input that have been used."""
        for log in self._logs:
            positions, count = [0], 0
            for records in log.batches(positions.append) if self.is_new(log.path) else ():
                sizes.append(positions[-1] - positions[0])
                del positions[:-1]
                skipped, count = self.repeated_rows(log.path, count, len(records)), count + len(records)
                yield records[skipped:]
            sizes.append(positions[-1] - positions[0])

    def _reading(self, flows: np.ndarray) -> Reading:
        self._setup.tally.read["flows"] += len(flows)
        return Reading(FlowBatch(flows, dialect=self._dialect), backlog=True)
