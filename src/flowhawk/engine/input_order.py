"""Putting verdicts back in the order of the tables' rows, on disk, after they were scored in order of time."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from flowhawk.schema.flow import FLOW
from flowhawk.schema.records import plain
from flowhawk.sources.source import Origin
from flowhawk.tables.sorting import BATCH_RECORDS

ROWS_AT_ONCE = 1 << 17

_OUTCOME = np.dtype([("row", "i8"), ("verdict", "u1"), ("score", "f4")])
VERDICT = np.dtype([("flow", FLOW), *_OUTCOME.descr], align=True)
"""What sinks need of a record."""


@dataclass
class _Span:
    """Kept rows of one table."""

    origin: Origin
    has_flows: bool
    first: int
    end: int


class InputOrder:
    """Holds classified records in a folder of its own, until their final verdicts are known."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._classified = folder, folder / "classified"
        self._spans: list[_Span] = []
        self._outcome, self._verdict = _OUTCOME, VERDICT

    def keep(self, records: np.ndarray, origin: Origin | None, has_flows: bool) -> None:
        """Give the records new row numbers, by which `settle` knows them."""
        if "probabilities" in (records.dtype.names or ()):
            self._outcome = np.dtype([*_OUTCOME.descr, ("probabilities", records.dtype["probabilities"])])
            self._verdict = np.dtype([("flow", FLOW), *self._outcome.descr], align=True)
        origin, first = origin or Origin(0, ""), self._spans[-1].end if self._spans else 0
        if not self._spans or self._spans[-1].origin != origin:
            self._spans.append(_Span(origin, has_flows, first, first))
        self._spans[-1].end += len(records)
        records["row"] = np.arange(first, first + len(records))
        _append(self._classified, _narrowed(records, self._verdict))

    def settle(self, scored: np.ndarray) -> None:
        """Note final verdicts, each in the file of its stretch of rows."""
        outcomes = _narrowed(scored, self._outcome)
        stretches = outcomes["row"] // ROWS_AT_ONCE
        order = np.argsort(stretches, kind="stable")
        for part in np.split(outcomes.take(order), np.flatnonzero(np.diff(stretches[order])) + 1):
            if len(part):
                _append(self._folder / str(part["row"][0] // ROWS_AT_ONCE), part)

    def replay(self) -> Iterator[tuple[np.ndarray, bool, str]]:
        """All that was kept, table by table, as the arguments of `Stage.verdicts`. It is then forgotten."""
        for span in sorted(self._spans, key=lambda span: span.origin):
            for records in self._rows(span.first, span.end):
                records["row"] -= span.first
                for first in range(0, len(records), BATCH_RECORDS):  # As text they take several times the room.
                    yield records[first : first + BATCH_RECORDS], span.has_flows, span.origin.path
        if self._spans:
            self._spans = []
            for path in self._folder.iterdir():
                path.unlink()

    def _rows(self, first: int, end: int) -> Iterator[np.ndarray]:
        while first < end:
            stretch = first // ROWS_AT_ONCE
            stop = min(end, (stretch + 1) * ROWS_AT_ONCE)
            records = np.fromfile(self._classified, self._verdict, stop - first, offset=first * self._verdict.itemsize)
            if (settled := self._folder / str(stretch)).exists():
                outcomes = np.fromfile(settled, self._outcome)
                outcomes = outcomes.compress((outcomes["row"] >= first) & (outcomes["row"] < stop))
                for name in (self._outcome.names or ())[1:]:
                    records[name][outcomes["row"] - first] = outcomes[name]
            yield records
            first = stop


def _narrowed(records: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """A copy with only the fields of `dtype`."""
    result = np.zeros(len(records), dtype)
    for name in dtype.names or ():
        plain(result[name])[:] = plain(records[name])
    return result


def _append(path: Path, records: np.ndarray) -> None:
    with path.open("ab") as file:
        file.write(records.view(np.uint8).data)
