"""The flows or the names in a log that is still being written."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import polars as pl

from flowhawk.schema.errors import InputError
from flowhawk.schema.flow import FlowBatch
from flowhawk.schema.tally import Tally
from flowhawk.tables.export_log import ExportLog
from flowhawk.tables.follow import MOST_HEADER_LINES, Tail
from flowhawk.tables.growing_exports import GrowingExports
from flowhawk.tables.json_lines import NOT_FLOWS, JsonSource
from flowhawk.tables.lines import MAX_LINE, Lines, TextSource
from flowhawk.tables.name_log import NameLog
from flowhawk.tables.reader import text_source
from flowhawk.tables.source import NotATableError
from flowhawk.tables.table import Table
from flowhawk.tables.times import TimeOptions

Columns = Callable[[str, Sequence[str], bool], list[str]]
"""From a table's dialect, its columns and whether it has flows, to the columns to read."""


class _GrowingLog:
    """Tells a log's layout from its header and first rows, and again whenever the header changes."""

    def __init__(self, path: Path, tally: Tally, options: TimeOptions) -> None:
        self.tail, self._tally, self._options = Tail(path, tally), tally, options
        self._source: TextSource | None = None
        self._header = self._waiting = b""

    def _recognise(self, source: TextSource) -> bool:
        """Get ready to read these rows. False if they hold nothing for this reader, though later ones may."""
        raise NotImplementedError

    def _blocks(self) -> Iterator[Lines] | None:
        rows, line = self.tail.read()
        if not rows:
            return None
        if not self._source or self._header != self.tail.header or line == 1:
            line, rows = line - self._waiting.count(b"\n"), self._waiting + rows
            self._source, self._header, self._waiting = None, self.tail.header, b""
            try:
                source = text_source(self.tail.path, self._header + rows)
                self._source = source if self._recognise(source) else None
            except NotATableError:
                if rows.count(b"\n") >= MOST_HEADER_LINES or len(rows) >= MAX_LINE:
                    raise
                self._waiting = rows
        return self._source.blocks([rows], max(line, self._header.count(b"\n") + 1)) if self._source else None


class GrowingFlows(_GrowingLog):
    def __init__(self, path: Path, tally: Tally, options: TimeOptions, columns: Columns) -> None:
        super().__init__(path, tally, options)
        self._columns, self.exports = columns, GrowingExports(tally)

    def read(self) -> list[FlowBatch]:
        """The flows in the next few megabytes that have been written."""
        if not (blocks := self._blocks()) or not self._source:
            return self.exports.due()
        if self._export_log:
            return self.exports.add(self._export_log, blocks)
        stretches = self._source.parse(blocks, self._request.numbers, self._request.others)
        filled = (rows for rows in stretches if len(rows.places) or any(map(len, rows.passed_over.values())))
        return [batch for rows in filled if len(batch := self._table.convert(rows, self._request))]

    def _recognise(self, source: TextSource) -> bool:
        if isinstance(source, JsonSource) and source.kind == "zeek" and "conn_state" not in source.headers:
            self._tally.note(f"{source.path} has shown no conn records so far; they hold Zeek's flows")
            self._tally.skip(NOT_FLOWS, source.head.count(b"\n"))
            return False
        table = self._table = Table(source, self._tally, self._options)
        log = self._export_log = None if table.has_flows else ExportLog.of(source, self._tally, self._options)
        if log:
            self._columns(log.dialect, [], True)  # It refuses a model that cannot score bare flows.
        elif table.has_flows:
            self._request = table.request(self._columns(table.dialect, table.names, True), flows=True)
        else:
            raise InputError(f"{source.path}: has no addresses and times, so there is nothing in it to follow")
        self._tally.read["files"] += 1
        return True


class GrowingNames(_GrowingLog):
    def read(self) -> Iterator[pl.DataFrame]:
        """All the names that have been written since the last call. A fault in this log does not end the run."""
        while True:
            try:
                if blocks := self._blocks():
                    yield from self._log.parse(blocks)
            except InputError as error:
                self._tally.note(f"names are missing: {error}")
                return
            if not self.tail.behind:
                return

    def _recognise(self, source: TextSource) -> bool:
        if log := NameLog.of(source, self._tally, self._options):
            self._log = log
        return bool(log)
