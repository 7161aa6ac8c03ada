"""Flow tables and logs that are complete."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from flowhawk.sources.clock import LogTime
from flowhawk.sources.seen import FileSource, SeenFiles
from flowhawk.sources.source import Needs, Origin, Reading, Setup, State

if TYPE_CHECKING:
    from flowhawk.tables.name_log import NameLog
    from flowhawk.tables.reader import Table


class Tables(FileSource):
    """The tables of one timeline, each with its place among the run's inputs, and the logs of its names."""

    def __init__(
        self, dialect: str | None, tables: Sequence[tuple[int, Table]], logs: Sequence[NameLog], setup: Setup
    ) -> None:
        self._tables, self._logs = tables, [log for log in logs if log.dialect == dialect]
        super().__init__([*(table.path for _, table in tables), *(log.path for log in self._logs)], setup)
        self.key = f"tables {dialect}" if dialect else ""
        self._seen_logs = SeenFiles({})
        """The logs of names are counted apart, since one file may hold both flows and names."""

    def restore(self, state: State) -> None:
        super().restore(state)
        self._seen_logs = SeenFiles({"files": state["logs"]} if "logs" in state else {})
        for log in () if self.read_before else self._logs:
            log.repeated_rows = self._seen_logs.look_up(log.path)[0] or 0

    def state(self) -> State:
        for log in self._logs:
            self._seen_logs.add(log.path, max(log.rows_read, log.repeated_rows))
        return super().state() | {"logs": self._seen_logs.state()["files"]}

    def read(self) -> Iterator[Reading]:
        from flowhawk.tables.name_log import name_frames  # Here, as it needs polars.

        time = LogTime()
        yield Reading(backlog=True)  # The names are a backlog too, even if no table has new rows.
        for number, table in self._tables:
            rows = 0
            for reading in table_readings(table, self._setup.needs, number) if self.is_new(table.path) else ():
                if batch := reading.flows:
                    skipped, rows = self.repeated_rows(table.path, rows, len(batch)), rows + len(batch)
                    reading.flows = batch[skipped:] if skipped else batch
                    if self.is_kept:  # A time far in the future does harm only if a later run goes on from it.
                        time.hear(reading.flows, self._setup.tally)
                yield reading
                if self._setup.stop():
                    return
        frames = name_frames(log for log in self._logs if self.is_new(log.path))
        yield Reading(name_frames=frames)


def table_readings(table: Table, needs: Needs, number: int = 0) -> Iterator[Reading]:
    """A table's rows in its own order, with the columns that the model needs."""
    columns, origin = needs.columns_for(table.dialect, table.names, table.has_flows), Origin(number, str(table.path))
    positions = [0]
    for batch in table.batches(columns, flows=table.has_flows, progress=positions.append):
        yield Reading(batch, backlog=True, origin=origin, size=positions[-1] - positions[0])
        del positions[:-1]
    yield Reading(backlog=True, size=positions[-1] - positions[0])
