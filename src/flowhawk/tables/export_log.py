"""The reader that all export formats share: from a format's columns to RECORD arrays."""

import re
import socket
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from flowhawk.exports import record as r
from flowhawk.schema.errors import InputError
from flowhawk.schema.features import name_key
from flowhawk.schema.flow import ICMP, ICMPV6, SECOND
from flowhawk.schema.tally import Tally
from flowhawk.tables.cells import as_text
from flowhawk.tables.formats import FORMATS
from flowhawk.tables.formats.mapping import NUMBER_MARK, NUMBERS, PORTS, TEXTS, Format
from flowhawk.tables.json_lines import JsonSource
from flowhawk.tables.records import BAD_COUNT, Draft, protocol_number
from flowhawk.tables.source import LACKING, Fault, NotATableError, Progress, Reader, Rows, Source, count_unusable
from flowhawk.tables.times import BAD_TIME, Clock, TimeOptions

LONGEST_FLOW = 366 * 86400
"""In seconds. A longer duration comes of an end that was never set."""
LEAST_RATE = 10
"""Counts that are all multiples of a number from this on are taken to have been scaled by it."""

_NEEDED = {"addresses": ("src",), "times": ("start",), "protocol": ("protocol",), "counts": ("packets", "bytes")}
_FLAG_LETTERS = "FSRPAUEC"


@dataclass(frozen=True)
class _Habits:
    """What only many rows together can tell. It is taken from the file's first batch."""

    traits: int
    scaled_by: int


class ExportLog(Reader):
    """A file of export records. Files with the same `dialect` are one timeline."""

    def __init__(self, source: Source, form: Format, tally: Tally, options: TimeOptions) -> None:
        self.path, self.dialect, self.tally, self._format = Path(source.name), form.name, tally, form
        self.title = form.title
        roots = dict.fromkeys(root for names in form.roots.values() for root in names)
        given = {name_key(header): name for name, header in reversed(source.headers.items())}
        for_each = {word: [root for name in names for root in form.roots[name]] for word, names in _NEEDED.items()}
        if lacks := [word for word, fields in for_each.items() if not given.keys() & map(name_key, fields)]:
            raise NotATableError(f"{source.name}: is {form.title}, but has no {', no '.join(lacks)}; {form.advice}")
        if isinstance(source, JsonSource):  # A field may first be met in any record.
            source = source.with_fields(root.removeprefix(NUMBER_MARK) for root in roots)
            given = {name_key(name): name for name in source.headers}
        self.source = source
        self._own = {root: given.get(name_key(root)) for root in roots}
        self.numbers = [own for root, own in self._own.items() if own and root.startswith(NUMBER_MARK)]
        self.others = [own for own in self._own.values() if own and own not in self.numbers]
        self._clock = Clock(source.name, options, tally, self._all_starts, may_count_days=form.may_count_days)
        self._habits: _Habits | None = None

    @staticmethod
    def of(source: Source, tally: Tally, options: TimeOptions) -> "ExportLog | None":
        keys = set(map(name_key, source.headers.values()))
        for form in FORMATS:
            if any(keys >= set(map(name_key, telling.split())) for telling in form.telling):
                return ExportLog(source, form, tally, options)
        return None

    def batches(self, progress: Progress = None) -> Iterator[np.ndarray]:
        """RECORD arrays, in the order of the file. Rows that give none are counted in the tally."""
        self.tally.read["files"] += 1
        return self.guarded(map(self.convert, self._rows(progress)))

    def convert(self, rows: Rows) -> np.ndarray:
        """`rows` has the columns `numbers` and `others`."""
        self.tally.read["rows"] += len(rows.frame)
        if not len(rows.frame):
            count_unusable(self.tally, self.source, rows, [])
            return np.empty(0, r.RECORD)
        draft = self._draft(self._columns(rows))
        reasons = draft.frame["skip"]
        skips = [Fault(reason, reasons.eq_missing(reason).to_numpy()) for reason in reasons.drop_nulls().unique()]
        # A row that is no record of traffic need not be a well-formed one, unless its line is broken.
        faults = [fault for fault in rows.faults if fault.reason != LACKING]
        faults = [*(f for f in faults if not f.column), *skips, *(f for f in faults if f.column), *draft.faults]
        records = draft.flows.compress(count_unusable(self.tally, self.source, rows, faults))
        if len(records):
            self._habits = self._habits or _habits(records)
            _apply(self._habits, records)
        return records

    def _rows(self, progress: Progress = None) -> Iterable[Rows]:
        return self.source.read(self.numbers, self.others, progress)

    def _all_starts(self) -> Iterator[pl.Series]:
        return (self._columns(rows)["start"] for rows in self._rows())

    def _columns(self, rows: Rows) -> pl.DataFrame:
        stored = pl.DataFrame([column if column.name in self.numbers else as_text(column) for column in rows.frame])
        cells = []
        for root, own in self._own.items():
            if root.startswith(NUMBER_MARK):
                cells.append((pl.col(own).fill_nan(None) if own else pl.lit(None, pl.Float64)).alias(root))
            else:
                cell = pl.col(own).str.strip_chars() if own else pl.lit(None, pl.String)
                cells.append(pl.when((cell != "") & (cell != "-")).then(cell).alias(root))
        columns = self._format.columns
        chosen = {name: columns.get(name, pl.lit(None)).cast(pl.String) for name in TEXTS}
        chosen |= {name: columns.get(name, pl.lit(None)).cast(pl.Float64) for name in NUMBERS}
        chosen |= {name: columns[name] for name in PORTS}
        return stored.lazy().select(cells).select(**chosen).collect()

    def _draft(self, columns: pl.DataFrame) -> Draft:
        draft = Draft(columns, r.RECORD)
        records, start = draft.flows, self._clock.read(columns["start"]).to_numpy()
        if np.isnat(start).all() and columns["start"].str.contains(r"^\d\d?:\d\d:[\d.]+$").any():
            raise InputError(f"{self.path}: is {self.title}, but its times have no date; {self._format.advice}")
        draft.faults.append(Fault(BAD_TIME, np.isnat(start)))
        records["start"] = records["reported"] = start.view("i8")
        duration = draft.optional("duration", -1)
        if (unknown := duration < 0).any():
            end = self._clock.read(columns["end"]).to_numpy() if columns["end"].count() else start
            duration = np.where(unknown, np.nan_to_num((end - start) / np.timedelta64(1, "s")), duration)
        duration = np.where(duration < LONGEST_FLOW, duration.clip(0), 0)
        records["end"] = records["start"] + np.rint(duration * SECOND).astype("i8")
        draft.set_addresses("src", "dst")
        draft.set_protocol(draft.lookup("protocol", protocol_number), "protocol")
        icmp, kind = draft.is_protocol(ICMP, ICMPV6), draft.optional("icmp")
        for name, part in (("sport", kind // 256), ("dport", kind % 256)):
            ports = np.where(icmp, part, _ports(columns[name], draft.lookup))
            draft.faults.append(Fault(BAD_COUNT, (ports < 0) | (ports > 0xFFFF), name))
            draft.set(name, ports)
        for name in ("packets", "bytes", "reverse_packets", "reverse_bytes", "sampling", "traits"):
            draft.set(name, draft.checked(draft.optional(name), name))
        for name in ("flags", "reverse_flags"):
            draft.set(name, draft.lookup(name, _flags))
        for name in ("exporter", "interface"):
            draft.set(name, draft.lookup(name, lambda word: zlib.crc32(word.encode())))
        records["traits"] |= columns["flags"].is_not_null().to_numpy() * np.uint16(r.KNOWS_FLAGS)
        return draft


def _habits(records: np.ndarray) -> _Habits:
    traits = 0 if (records["start"] % SECOND).any() else r.WHOLE_SECONDS
    if records["sport"][np.isin(records["protocol"], (ICMP, ICMPV6))].any():
        traits |= r.KNOWS_ICMP_TYPE
    marked = records["sampling"] > 1
    packets = np.unique(records["packets"][marked] if marked.any() else records["packets"])
    rate = int(np.gcd.reduce(packets))
    # Equal probes have a common factor too, so a low one must be shown by several different counts.
    is_plain = marked.any() or rate >= LEAST_RATE**2 or (rate >= LEAST_RATE and len(packets) > 2)
    enough = marked.any() or len(records) >= LEAST_RATE
    return _Habits(traits, rate if is_plain and enough else 0)


def _apply(habits: _Habits, records: np.ndarray) -> None:
    records["traits"] |= habits.traits
    if habits.scaled_by > 1:
        scaled = (records["traits"] & r.SCALED != 0) & (records["sampling"] != 1)
        records["sampling"][scaled & (records["packets"] % habits.scaled_by == 0)] = min(habits.scaled_by, 0xFFFFFFFF)


def _ports(cells: pl.Series, lookup: Callable[[str, Callable[[str], int]], np.ndarray]) -> np.ndarray:
    numbers = cells.cast(pl.Float64, strict=False)
    ports = np.nan_to_num(numbers.to_numpy())
    if numbers.count() < cells.count() or (cells.dtype == pl.String and (ports % 1).any()):
        return lookup(cells.name, _port)
    return np.where(ports % 1, -1, ports)


def _port(word: str) -> int:
    """By its number, also in hexadecimal, or by the name of its service. -1 if it is neither."""
    if grouped := re.fullmatch(r"(\d\d?)[.,'\s](\d{3})", word):  # A spreadsheet has written 17500 as 17.500.
        return int(grouped[1] + grouped[2])
    with suppress(ValueError, OverflowError):
        number = int(word, 16) if word.startswith("0x") else float(word or 0)
        return min(int(number), 1 << 16) if number == int(number) else -1
    with suppress(OSError, ValueError):
        return socket.getservbyname(word.lower())
    return -1


def _flags(word: str) -> int:
    if re.fullmatch(r"0x[0-9a-fA-F]{1,4}|\d{1,5}(\.0)?", word):
        return (int(word, 16) if "x" in word else int(float(word))) & 0xFF
    return sum(1 << bit for bit, letter in enumerate(_FLAG_LETTERS) if letter in word.upper())
