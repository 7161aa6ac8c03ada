"""Finding a delimited file's header, below any title, and how its rows are laid out."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from flowhawk.schema.errors import InputError
from flowhawk.schema.features import name_key, standard_name
from flowhawk.tables.cells import Style
from flowhawk.tables.columns import DOUBLED, MAX_COLUMNS, column_names
from flowhawk.tables.source import NotATableError

SEPARATORS = ",;\t|"
MAX_TITLE_LINES = 100
SAMPLE_ROWS = 200
FEWEST_NUMBERS = 5
"""A line with this many numbers is a row, not a title."""

ZEEK_HEADER = b"#fields\t"

_LOG_COLUMNS = {"idorigh", "idorigp", "ipkt", "ibyt", "srcaddr", "dstaddr"}
"""With CICFlowMeter's columns, these tell a header that has no rows below it."""
_WORD = re.compile(r"\W*[^\W\d]")
_NUMBER = re.compile(r"\s*-?\d[\d.,]*(e[-+]?\d+)?\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    """The columns under one header."""

    headers: tuple[str, ...]
    names: tuple[str | None, ...]

    @staticmethod
    def of(cells: Sequence[str], rows: Sequence[list[str]], file: str) -> "Layout":
        """From a header's cells and the rows below it."""
        headers = _trimmed(list(cells[1:] if name_key(cells[0]) == "fields" else cells))  # Zeek's "#fields"
        names = column_names(headers, file)
        rows = [row for row in rows if any(row) and not row[0].startswith("#")]
        rows = list(takewhile(lambda row: any(map(_NUMBER.fullmatch, row)), rows))  # Up to another header.
        width = _commonest([len(row) for row in rows], len(headers))
        filled = _commonest([len(_trimmed(row)) for row in rows], 0)
        if filled == len(headers) + 1 and (place := _unnamed_double(names, rows)):
            headers.insert(place, "")
        elif filled > len(cells) or width > MAX_COLUMNS:
            raise InputError(f"{file}: the header has {len(headers)} names, but the rows have {width} cells")
        headers += [""] * (width - len(headers))
        return Layout(tuple(headers), tuple(column_names(headers, file)))

    def is_header(self, cells: Sequence[str]) -> bool:
        """Whether a later line is a header too: this one again, or that of a file joined on."""
        if cells[0] == "#fields":
            return True
        if any(cell.isdigit() for cell in cells):
            return False
        known = {name_key(name) for name in self.names if name}
        return 2 * len(known & {name_key(standard_name(cell) or cell) for cell in cells}) > len(known)


@dataclass(frozen=True)
class Header:
    line: int
    """Counted from 1."""
    separator: str
    layout: Layout
    style: Style
    quoted: bool = True
    """False for Zeek's own logs, in which a quote is text like any other."""


def split(line: bytes, separator: str) -> list[str]:
    """One record's cells; none if it cannot be read."""
    text = line.decode(errors="replace").lstrip("\ufeff").rstrip("\r")
    try:
        return next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []


def find_header(head: bytes, file: str) -> Header:
    """Zeek declares its header. Otherwise it is the first line above the data with the most different words."""
    lines = head.split(b"\n", MAX_TITLE_LINES + SAMPLE_ROWS)[: MAX_TITLE_LINES + SAMPLE_ROWS]
    if declared := [index for index, line in enumerate(lines[:MAX_TITLE_LINES]) if line.startswith(ZEEK_HEADER)]:
        cells, *rows = (line.decode(errors="replace").rstrip("\r").split("\t") for line in lines[declared[0] :][:9])
        first = next((row for row in rows if not row[0].startswith("#")), cells)
        if len(first) == 1 and (other := [s for s in ",;|" if len(split(first[0].encode(), s)) == len(cells) - 1]):
            # The rows were saved with another separator, and the lines of the header were kept as comments.
            rows = [split(line, other[0]) for line in lines[declared[0] + 1 :] if not line.startswith(b"#")]
            style = Style.of((cell for row in rows for cell in row), other[0])
            return Header(declared[0] + 1, other[0], Layout.of(cells, rows, file), style)
        if not any(row[0].startswith('"') for row in rows):  # A spreadsheet may have added quotes.
            return Header(declared[0] + 1, "\t", Layout.of(cells, rows, file), Style(), quoted=False)
    index, separator = _wordiest(lines[:MAX_TITLE_LINES])
    cells = split(lines[index], separator)
    rows = [split(line, separator) for line in lines[index + 1 :][:SAMPLE_ROWS]]
    rows = list(takewhile(["Summary"].__ne__, rows))  # nfdump ends its CSV with one.
    named = _words(cells) >= max(2, 0.6 * sum(map(bool, cells)))
    known = sum(1 for cell in cells[:MAX_COLUMNS] if standard_name(cell) or name_key(cell) in _LOG_COLUMNS) > 1
    alike = [row for row in rows if len(row) >= len(cells) - 1 and any(map(_NUMBER.fullmatch, row[:MAX_COLUMNS]))]
    if not named or not (known or 2 * len(alike) > sum(map(any, rows))):
        raise NotATableError(f"{file}: is not a capture, a flow log, or a table with a header row of column names")
    style = Style.of((cell for row in rows for cell in row[:MAX_COLUMNS]), separator)
    return Header(index + 1, separator, Layout.of(cells, rows, file), style)


def _wordiest(lines: list[bytes]) -> tuple[int, str]:
    above = max(len(list(takewhile(lambda line: not _is_data(line), lines))), 1)
    places = [(index, separator) for index in range(above) for separator in SEPARATORS]
    return max(places, key=lambda place: _words(split(lines[place[0]], place[1])))


def _is_data(line: bytes) -> bool:
    rows = (split(line, separator)[:MAX_COLUMNS] for separator in SEPARATORS)
    return any(sum(1 for cell in row if _NUMBER.fullmatch(cell)) >= FEWEST_NUMBERS for row in rows)


def _words(cells: Sequence[str]) -> int:
    return len({cell for cell in cells if _WORD.match(cell)})


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: next((end for end in range(len(cells), 0, -1) if cells[end - 1].strip()), 0)]


def _commonest(values: Sequence[int], default: int) -> int:
    return Counter(values).most_common(1)[0][0] if values else default


def _unnamed_double(names: Sequence[str | None], rows: Sequence[list[str]]) -> int:
    """One build of CICFlowMeter wrote the doubled column into its rows, and not its header. Its place, or else 0."""
    if DOUBLED not in names or "Bwd Segment Size Avg" not in names:
        return 0
    named, neighbour = names.index(DOUBLED), names.index("Bwd Segment Size Avg")
    first, second = (named, neighbour + 1) if named < neighbour else (named + 1, neighbour)
    return second * all(row[first] == row[second] for row in rows if len(row) > len(names))
