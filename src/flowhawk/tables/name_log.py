"""Domain names from Zeek's dns, ssl, quic, http and dhcp logs, and from the same records of Suricata's eve.json."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from flowhawk.schema.features import name_key
from flowhawk.schema.tally import Tally
from flowhawk.tables.cells import as_text
from flowhawk.tables.json_lines import JsonSource
from flowhawk.tables.lines import Lines, TextSource
from flowhawk.tables.name_fields import NAME_FIELDS
from flowhawk.tables.name_records import as_records, names_in
from flowhawk.tables.source import LACKING, Fault, Reader, Rows, Source, count_unusable
from flowhawk.tables.times import Clock, TimeOptions

GATHERED_ROWS, GATHERED_FILES = 1 << 13, 200


class NameLog(Reader):
    """A log's names as NAME records. They belong to the timeline of the tables with the same `dialect`."""

    def __init__(self, source: Source, dialect: str, tally: Tally, options: TimeOptions) -> None:
        self.source, self.dialect, self.tally = source, dialect, tally
        self.path, self._fields = Path(source.name), NAME_FIELDS[dialect]
        self.repeated_rows = self.rows_read = 0
        """How many of the first rows to pass over, since an earlier run has read them, and the count of all."""
        own = {name_key(name): name for name in source.headers}
        wanted = (self._fields.time, *self._fields.fields)
        self._own = {name: own[name_key(name)] for name in wanted if name_key(name) in own}
        time = self._own[self._fields.time]
        self._clock = Clock(source.name, options, tally, lambda: (rows.frame[time] for rows in source.read([], [time])))

    @staticmethod
    def of(source: Source, tally: Tally, options: TimeOptions) -> "NameLog | None":
        """The names in a file, which may hold flows as well. None if it is no log of names."""
        if isinstance(source, JsonSource):
            fields = NAME_FIELDS.get(source.kind or "")
            names = fields and source.of_names((fields.time, *fields.fields))
            return NameLog(names, str(source.kind), tally, options) if names else None
        keys = set(map(name_key, source.headers))
        for dialect, fields in NAME_FIELDS.items():
            if any(keys >= set(map(name_key, (fields.time, *telling))) for telling in fields.telling):
                return NameLog(source, dialect, tally, options)
        return None

    def batches(self) -> Iterator[np.ndarray]:
        """All the file's names, in the order of its lines."""
        return map(as_records, self.frames())

    def frames(self) -> Iterator[pl.DataFrame]:
        return name_frames([self])

    def parse(self, blocks: Iterable[Lines]) -> Iterator[pl.DataFrame]:
        """The names in some lines of a growing file, as `name_frames` gives them."""
        assert isinstance(self.source, TextSource)
        return _gathered(map(self._stretch, self.source.parse(blocks, [], list(self._own.values()))))

    def stretches(self) -> Iterator["_Stretch"]:
        return self.guarded(map(self._stretch, self._new_rows()))

    def _new_rows(self) -> Iterator[Rows]:
        self.rows_read = 0
        for rows in self.source.read([], list(self._own.values())):
            if old := max(self.repeated_rows - self.rows_read, 0):
                faults = [replace(fault, rows=fault.rows[old:]) for fault in rows.faults]
                yield replace(rows, frame=rows.frame[old:], places=rows.places[old:], faults=faults)
            else:
                yield rows
            self.rows_read += len(rows.frame)

    def _stretch(self, rows: Rows) -> "_Stretch":
        stored = {name: rows.frame[own] for name, own in self._own.items()}
        times = self._clock.read(stored.pop(self._fields.time)).cast(pl.Int64)
        texts = {name: as_text(column) for name, column in stored.items()}
        return _Stretch(self, rows, pl.DataFrame({"time": times, **texts}))


class _Stretch(NamedTuple):
    log: NameLog
    rows: Rows
    cells: pl.DataFrame
    """The time, and those of the tool's fields that the log has."""


def name_frames(logs: Iterable[NameLog]) -> Iterator[pl.DataFrame]:
    """The names of several logs in frames with NAME's fields, which take far less memory than its records."""
    return _gathered(stretch for log in logs for stretch in log.stretches())


def _gathered(stretches: Iterable[_Stretch]) -> Iterator[pl.DataFrame]:
    """Small logs with the same fields are converted together, since each conversion has a fixed cost."""
    waiting: dict[tuple[str, ...], list[_Stretch]] = {}
    for stretch in stretches:
        alike = waiting.setdefault(key := (stretch.log.dialect, *stretch.cells.columns), [])
        alike.append(stretch)
        if len(alike) == GATHERED_FILES or sum(len(other.cells) for other in alike) >= GATHERED_ROWS:
            yield from _converted(waiting.pop(key))
    for alike in waiting.values():
        yield from _converted(alike)


def _converted(stretches: list[_Stretch]) -> Iterator[pl.DataFrame]:
    cells = pl.concat(stretch.cells for stretch in stretches)
    frame, faults = names_in(cells, NAME_FIELDS[stretches[0].log.dialect]) if len(cells) else (cells, [])
    first = 0
    for log, rows, _ in stretches:
        own = [Fault(fault.reason, fault.rows[first : first + len(rows.frame)]) for fault in faults]
        count_unusable(log.tally, log.source, rows, [*(one for one in rows.faults if one.reason != LACKING), *own])
        first += len(rows.frame)
    if len(frame):
        log.tally.read["names"] += len(frame)
        yield frame
