"""CSV with any separator, and Zeek's tab-separated logs.

Lines are screened with numpy. The few that are not plain rows are dealt with one at a time, and polars parses the rest.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from flowhawk.schema.features import name_key
from flowhawk.tables.cells import to_numbers
from flowhawk.tables.columns import by_name
from flowhawk.tables.header import SAMPLE_ROWS, ZEEK_HEADER, Header, Layout, find_header, split
from flowhawk.tables.lines import Lines, Rewrite, TextSource, no_rows
from flowhawk.tables.source import LACKING, Fault, Rows
from flowhawk.tables.spans import Spans

EMPTY, REPEATED = "empty rows", "repeated headers"
RAGGED = "rows with too few or too many cells"
MAX_CELL_LINES = 20
"""A quote that is still open after this many lines is a stray one, and costs only its own row."""

QUOTE = ord('"')
_NFDUMP_SUMMARY = re.compile(r"Summary|No matched flows|flows,bytes,packets,[\w,]*|(\d+,){5}\d+")
_SPACED_LABEL = re.compile(rb"([\t,|;])tunnel_parents( +)label\b")
"""IoT-23 added its labels to Zeek's lines with spaces."""


@dataclass
class _Stretch:
    """Lines under one header, made regular."""

    layout: Layout
    text: list[bytes] = field(default_factory=list)
    places: list[np.ndarray] = field(default_factory=lambda: [np.empty(0, "i8")])
    ragged: list[int] = field(default_factory=list)
    passed_over: dict[str, list[int]] = field(default_factory=dict)

    def add(self, text: bytes, places: np.ndarray) -> None:
        self.text.append(text)
        self.places.append(places)


class DelimitedSource(TextSource):
    short_rows_allowed = False
    """Whether a row may leave out its last cells, as it may in a file that is typed by hand."""

    def __init__(self, path: Path, head: bytes, rewrite: Rewrite = None, header: Header | None = None) -> None:
        """Without `header`, it is looked for."""
        super().__init__(path, head, rewrite)
        self._label_gap = None
        if spaced := _SPACED_LABEL.search(self.head, 0, 1 << 13):
            self._label_gap = spaced[2], spaced[1]
            self.head = self._mended(self.head)
        header = header or find_header(self.head, self.name)
        self._quoted = header.quoted
        self._header_line, self._layout = header.line, header.layout
        self._separator, self._style = header.separator, header.style
        self.headers = by_name(self._layout.names, self._layout.headers)

    def _mended(self, block: bytes) -> bytes:
        return super()._mended(block.replace(*self._label_gap) if self._label_gap else block)

    def parse(self, blocks: Iterable[Lines], numbers: Sequence[str], others: Sequence[str]) -> Iterator[Rows]:
        layout = self._layout
        for lines in _quoted_cells_whole(blocks) if self._quoted else blocks:
            if not len(lines):
                yield no_rows(numbers, others)
                continue
            if not self._quoted and (rows := self._plain_rows(lines, layout, numbers, others)):
                yield rows
                continue
            try:
                parsed = [(part.layout, self._rows(part, numbers, others)) for part in self._stretches(lines, layout)]
            except pl.exceptions.PolarsError:  # Quotes in the middle of a cell, which the csv module takes as text.
                parts = self._stretches(lines, layout, distrust=True)
                parsed = [(part.layout, self._rows(part, numbers, others)) for part in parts]
            layout = parsed[-1][0]
            self.layout_changed |= layout != self._layout
            yield from (rows for _, rows in parsed)

    def _plain_rows(self, lines: Lines, layout: Layout, numbers: Sequence[str], others: Sequence[str]) -> Rows | None:
        """A block of a Zeek log, if it holds only rows and comments."""
        names = [*numbers, *others]
        if layout != self._layout:
            return None
        spans, regular = Spans.of_tabs(lines, len(layout.names), [layout.names.index(name) for name in names])
        below = lines.numbers > self._header_line
        for line in map(lines.__getitem__, np.flatnonzero(below & ~regular).tolist()):
            first_cell = line.partition(b"\t")[0].decode(errors="replace")
            if not _is_comment(first_cell) or line.lower().startswith(ZEEK_HEADER):
                return None
        frame, faults = spans.only(regular & below).frame({name: at for at, name in enumerate(names)}, numbers)
        return Rows(frame, lines.numbers[regular & below], faults)

    def _irregular(self, lines: Lines, layout: Layout) -> np.ndarray:
        """Lines that may be something else than a row of the layout."""
        separators = lines.bytes == ord(self._separator)
        odd_quotes = np.zeros(len(lines), bool)
        if b'"' in lines.block:
            quotes = lines.bytes == QUOTE
            odd_quotes = lines.count(quotes) % 2 == 1 if self._quoted else lines.count(quotes) > 0
            quotes[lines.ends[odd_quotes]] = True
            separators &= ~np.logical_xor.accumulate(quotes) | (not self._quoted)
        header_letters = sum(character >= "A" for header in layout.headers for character in header)
        cuts = lines.count(separators)
        # Near enough, and one comparison each: what is from "A" on is a letter, and from "0" on a letter or a digit.
        letters, signs = (lines.count(lines.bytes >= ord(low)) - cuts * (self._separator >= low) for low in "A0")
        digits = signs - letters
        wordy = (2 * letters > header_letters) & (letters > 3 * digits)
        comments = lines.bytes[lines.starts] == ord("#")
        return odd_quotes | wordy | comments | (digits == 0) | (cuts != len(layout.names) - 1)

    def _filled(self, lines: Lines) -> np.ndarray:
        """The indices of the lines that have something in a cell, and then that of the end."""
        content = (lines.bytes > ord(" ")) & (lines.bytes != QUOTE) & (lines.bytes != ord(self._separator))
        return np.append(np.flatnonzero(lines.count(content)), len(lines))

    def _stretches(self, lines: Lines, layout: Layout, distrust: bool = False) -> Iterator[_Stretch]:
        at = min(max(self._header_line + 1 - int(lines.numbers[0]), 0), len(lines))
        stretch, irregular = _Stretch(layout), np.flatnonzero(self._irregular(lines, layout) | distrust)
        filled = self._filled(lines) if len(irregular) else irregular
        while (upcoming := irregular.searchsorted(at)) < len(irregular):
            index = int(irregular[upcoming])
            if at < index:
                stretch.add(lines.between(at, index), lines.numbers[at:index])
            if (at := int(filled[filled.searchsorted(index)])) > index:
                stretch.passed_over.setdefault(EMPTY, []).extend(lines.numbers[index:at].tolist())
                continue
            cells, at = self._record(lines, index, len(stretch.layout.names))
            if _is_summary(cells, stretch.layout):
                continue
            if cells and stretch.layout.is_header(cells):
                stretch.passed_over.setdefault(REPEATED, []).append(int(lines.numbers[index]))
                if (layout := self._next_layout(cells, lines, at, stretch.layout)) != stretch.layout:
                    yield stretch
                    stretch, irregular = _Stretch(layout), np.flatnonzero(self._irregular(lines, layout) | distrust)
            else:
                self._mend(stretch, cells, lines.numbers[index : index + 1])
        stretch.add(lines.between(at, len(lines)), lines.numbers[at:])
        yield stretch

    def _next_layout(self, cells: list[str], lines: Lines, at: int, layout: Layout) -> Layout:
        if tuple(cells) == layout.headers:
            return layout
        below = (split(lines[index], self._separator) for index in range(at, min(at + SAMPLE_ROWS, len(lines))))
        return Layout.of(cells, list(below), f"{self.name}, line {lines.numbers[at - 1]}")

    def _record(self, lines: Lines, index: int, width: int) -> tuple[list[str], int]:
        """A line's cells (none if it is unreadable), and the index of the next record."""
        line = lines[index]
        if not self._quoted:
            return line.decode(errors="replace").rstrip("\r").split(self._separator), index + 1
        if line.count(b'"') % 2:
            later = range(index + 1, min(index + MAX_CELL_LINES, len(lines)))
            end = next((other for other in later if lines[other].count(b'"') % 2), index) + 1
            joined = split(b" ".join(lines.between(index, end).splitlines()), self._separator)
            if len(joined) == width and len(split(lines[end - 1], self._separator)) != width:
                return joined, end
        return split(line, self._separator), index + 1

    def _mend(self, stretch: _Stretch, cells: list[str], place: np.ndarray) -> None:
        width = len(stretch.layout.names)
        if not cells or not _is_comment(cells[0]):
            named = max(index for index, name in enumerate(stretch.layout.names, 1) if name)
            if (len(cells) < named and not self.short_rows_allowed) or any(map(str.strip, cells[width:])):
                stretch.ragged.append(int(place[0]))
                cells = []
            quoted = ['"' + cell.replace('"', '""') + '"' if cell else "" for cell in cells[:width]]
            stretch.add((self._separator.join(quoted + [""] * (width - len(quoted))) + "\n").encode(), place)

    def _rows(self, stretch: _Stretch, numbers: Sequence[str], others: Sequence[str]) -> Rows:
        places = np.concatenate(stretch.places)
        keys = {name_key(name): index for index, name in enumerate(stretch.layout.names) if name}
        exact = {name: index for index, name in enumerate(stretch.layout.names)}
        found = {name: exact.get(name, keys.get(name_key(name))) for name in (*numbers, *others)}
        positions = {name: index for name, index in found.items() if index is not None}
        frame, faults = self._frame(stretch, positions, [name for name in numbers if name in positions], len(places))
        if stretch.ragged:
            faults.insert(0, Fault(RAGGED, np.isin(places, stretch.ragged)))
        if lacking := [name for name in found if name not in positions]:
            kinds = no_rows(numbers, others).frame.schema
            blanks = (pl.repeat(None, len(places), dtype=kinds[name], eager=True).alias(name) for name in lacking)
            frame = pl.DataFrame([*frame, *blanks])
            faults += [Fault(LACKING, np.ones(len(places), bool), name) for name in lacking]
        return Rows(frame[[*numbers, *others]], places, faults, dict(stretch.passed_over))

    def _frame(
        self, stretch: _Stretch, positions: dict[str, int], numbers: Sequence[str], count: int
    ) -> tuple[pl.DataFrame, list[Fault]]:
        width = len(stretch.layout.names)
        text = b"".join([self._separator.join(map(str, range(width))).encode(), b"\n", *stretch.text])

        def read(typed: set[int]) -> pl.DataFrame:
            frame = pl.read_csv(
                text,
                separator=self._separator,
                schema={str(index): pl.Float64 if index in typed else pl.String for index in range(width)},
                columns=sorted(positions.values()),
                encoding="utf8-lossy",
                decimal_comma=self._style.decimal_comma and bool(typed),
            )
            if len(frame) != count:
                raise pl.exceptions.ShapeError("quotes have joined lines")
            return pl.DataFrame([frame[str(index)].alias(name) for name, index in positions.items()])

        if not self._style.thousands_points:
            with suppress(pl.exceptions.ComputeError):  # Some cell is not a plain number.
                return read({positions[name] for name in numbers}), []
        return to_numbers(read(set()), numbers, self._style)


def _is_comment(first_cell: str) -> bool:
    """A spreadsheet's error, such as #VALUE! or #N/A, begins a row and not a comment."""
    return first_cell.startswith("#") and not first_cell.endswith(("!", "?", "/A"))


def _is_summary(cells: list[str], layout: Layout) -> bool:
    """Whether a line is one of those with which nfdump ends its CSV."""
    return "ipkt" in layout.names and bool(_NFDUMP_SUMMARY.fullmatch(",".join(cells).rstrip(",")))


def _quoted_cells_whole(blocks: Iterable[Lines]) -> Iterator[Lines]:
    """Move a quoted cell that is open at the end of a block into the next one."""
    held: Lines | None = None
    for lines in blocks:
        if held:
            lines, held = Lines(held.block + lines.block, int(held.numbers[0])), None
        last = range(max(len(lines) - MAX_CELL_LINES, 0), len(lines))
        if (odd := [index for index in last if lines[index].count(b'"') % 2]) and lines.block.count(b'"') % 2:
            held = Lines(lines.between(odd[-1], len(lines)), int(lines.numbers[odd[-1]]))
            lines = Lines(lines.between(0, odd[-1]), int(lines.numbers[0]))
        yield lines
    if held:
        yield held
