"""Reading the small CSV of rules that label a capture's flows."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import polars as pl

from flowhawk.meter.labels import Ports, Rule
from flowhawk.schema.errors import InputError
from flowhawk.schema.features import name_key
from flowhawk.schema.flow import DAY, MINUTE, SECOND, address_range
from flowhawk.tables.cells import PROTOCOLS, Style
from flowhawk.tables.delimited import DelimitedSource
from flowhawk.tables.foreign import foreign_cause
from flowhawk.tables.header import SEPARATORS, Header, Layout, split
from flowhawk.tables.lines import read_head
from flowhawk.tables.spellings import time_parts

MAX_BYTES = 1 << 20

_SPELLINGS = {
    "src": "source sourceip srcip srcaddr sourceaddress attacker",
    "dst": "destination destinationip dstip destip dest dstaddr destinationaddress target victim",
    "sport": "srcport sourceport",
    "dport": "dstport destport destinationport port",
    "protocol": "proto",
    "start": "starttime from",
    "end": "endtime stop to until",
    "label": "class",
    "comment": "comments note notes remark remarks description",
}
_COLUMNS = {spelling: name for name, others in _SPELLINGS.items() for spelling in (name, *others.split())}
_ANY = ("", "*", "any", "-")


class _RulesSource(DelimitedSource):
    short_rows_allowed = True


def read_rules(path: str | Path) -> list[Rule]:
    path = Path(path)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: a rules file may have {MAX_BYTES:,} bytes at most")
        head = read_head(path)
    except OSError as error:
        raise InputError(f"{path}: {(error.strerror or 'cannot be read').lower()}") from error
    if cause := foreign_cause(head, str(path)):
        raise InputError(f"{path}: {cause}")
    if "\ufffd" in head.decode(errors="replace"):
        raise InputError(f"{path}: is not UTF-8 text; save it as CSV UTF-8")
    if not (rules := [_rule(path, line, cells) for line, cells in _rows(path, head)]):
        raise InputError(f"{path}: has no rules below its header")
    return rules


def _rows(path: Path, head: bytes) -> Iterator[tuple[int, dict[str, str]]]:
    source = _RulesSource(path, head, header=_header(path, head))
    for rows in source.read([], list(source.headers)):
        for fault in rows.faults:
            raise InputError(f"{path}, line {rows.places[fault.rows][0]}: has more cells than the header")
        for line, cells in zip(rows.places.tolist(), rows.frame.iter_rows(named=True), strict=True):
            yield line, {name: (cell or "").strip() for name, cell in cells.items()}


def _header(path: Path, head: bytes) -> Header:
    """The first line that names a label and one more column."""
    for number, line in enumerate(head.splitlines(), 1):
        for separator in SEPARATORS:
            cells = split(line, separator)
            names = [_COLUMNS.get(name_key(cell)) for cell in cells]
            if "label" not in names or not set(names) - {None, "label"}:
                continue
            for cell, name in zip(cells, names, strict=True):
                if cell.strip() and not name:
                    known = ", ".join(_SPELLINGS)
                    raise InputError(f"{path}: has the unknown column {cell.strip()!r}; the columns are {known}")
                if name and names.count(name) > 1:
                    raise InputError(f"{path}: has two columns for {name}")
            return Header(number, separator, Layout(tuple(cells), tuple(names)), Style())
    raise InputError(f"{path}: has no header; a rules file is a CSV that starts like src,dst,dport,start,end,label")


def _rule(path: Path, line: int, cells: dict[str, str]) -> Rule:
    if not cells.get("label"):
        raise InputError(f"{path}, line {line}: has no label")
    fields = {}
    for name, (parse, wanted) in _FIELDS.items():
        if (text := cells.get(name, "")).lower() not in _ANY:
            try:
                fields[name] = parse(text)
            except (ValueError, OverflowError) as error:
                raise InputError(f"{path}, line {line}: the {name} {text!r} is not {wanted}") from error
    rule = Rule(f"line {line} of {path}", cells["label"], **fields)
    if rule.end < rule.start:
        raise InputError(f"{path}, line {line}: ends before it starts")
    return rule


def _items(text: str) -> list[str]:
    return re.split(r"[\s,;]+", re.sub(r"\s*[-\N{EN DASH}]\s*", "-", text))


def _networks(text: str) -> tuple[str, ...]:
    for item in _items(text):
        address_range(item)
    return tuple(_items(text))


def _number(text: str, largest: int) -> int:
    if not 0 <= (number := int(text.removesuffix(".0"))) <= largest:
        raise ValueError(text)
    return number


def _ports(text: str) -> Ports:
    if re.fullmatch(r"\d\d?([^-\d ]\d{3}| 0\d\d)", text):  # 8,080 may be one port or two.
        raise ValueError(text)
    spans = [[_number(end, 0xFFFF) for end in item.split("-", 1)] for item in _items(text)]
    return tuple((min(span), max(span)) for span in spans)


def _protocols(text: str) -> tuple[int, ...]:
    return tuple(PROTOCOLS.get(item) or _number(item, 0xFF) for item in _items(text.lower()))


def _start(text: str) -> int:
    parts = time_parts(pl.Series([text])).with_columns(pl.col(pl.Date).cast(pl.Int64)).row(0, named=True)
    (day,) = {parts["day_first"], parts["month_first"]} - {None}  # A date must have one reading.
    if re.fullmatch(r"\d{1,8}([.,]\d*)?", text):  # Too small for seconds since 1970.
        raise ValueError(text)
    return day * DAY + parts["time"] - (parts["offset"] or 0)


def _end(text: str) -> int:
    """An end takes in all of the day, minute or second that it names."""
    if re.search(r"(:\d\d|\d{9})[.,]\d", text):
        return _start(text)
    if re.search(r":\d\d:|\d{9}", text):
        return _start(text) + SECOND - 1
    return _start(text) + (MINUTE if ":" in text else DAY) - 1


_A_NETWORK = "an address or a range such as 192.0.2.0/24"
_A_PORT = "a port, a range such as 8000-8099, or several with spaces between"
_A_TIME = "a time with a clear day and month: put the year first, as in 2024-03-01 14:05:00+01:00"
_FIELDS: dict[str, tuple[Callable[[str], Any], str]] = {
    "src": (_networks, _A_NETWORK),
    "dst": (_networks, _A_NETWORK),
    "sport": (_ports, _A_PORT),
    "dport": (_ports, _A_PORT),
    "protocol": (_protocols, "a number or a name such as tcp, udp or icmp"),
    "start": (_start, _A_TIME),
    "end": (_end, _A_TIME),
}
