"""Finds the indicators in the text of a list: plain lines, a hosts file, a table with a header, or JSON."""

import csv
import re
from collections.abc import Callable
from functools import partial

import polars as pl

from flowhawk.intel.indicators import INDICATOR, IPV4, refanged

Layout = Callable[[str], pl.DataFrame]
"""From whole lines to a `value` and a `note` for each entry. The value is null where a line has no indicator."""

VALUE_COLUMNS = (
    {"iocvalue", "ioc", "indicator", "indicatorvalue", "value"},
    {"dstip", "ip", "ipaddress", "address", "cidr", "network", "domain", "hostname", "host", "fqdn", "url"},
)
"""Names in lower case, without punctuation. The first set wins: beside an "ioc" column, a "url" links to a report."""
NOTE_COLUMNS = ("malwareprintable", "malware", "listingreason", "threat", "description", "comment")
JSON_VALUE = r'"(?:cidr|ip_address|ioc_value|url)"\s*:\s*"[^"]*"'
HEAD_LINES = 60
"""A header is looked for in this many lines."""

_COMMENT = r"^(?:[#;!]|//|\[Adblock|[\s,;|\"]*$)"
_SINKHOLE = r"^(?:0\.0\.0\.0|127\.\d+\.\d+\.\d+|::1?)\s+"
"""How a line of a hosts file begins."""


def layout_of(head: str) -> Layout:
    if re.match(r"\s*(\{|\[\s*\{)", head):
        return _json
    for line in head.split("\n", HEAD_LINES)[:HEAD_LINES]:
        for separator in ",;\t|":
            cells = next(csv.reader([re.sub(r"^#(fields)?\s*", "", line[:4096])], delimiter=separator), [])
            names = [re.sub(r"[^a-z0-9]", "", cell.lower()) for cell in cells]
            found = ([at for at, name in enumerate(names) if name in known] for known in VALUE_COLUMNS)
            values = next(filter(None, found), None)
            is_header = len(cells) > 1 and not any(re.search(r"\w\.\w+\.|\d\.\d|://", cell) for cell in cells)
            if values and is_header and _first_row_has(separator, head.partition(line)[2]):
                notes = [names.index(name) for name in NOTE_COLUMNS if name in names]
                return partial(_table, line, separator, len(cells), values, notes[:1])
    return _plain


def _first_row_has(separator: str, text: str) -> bool:
    """A comment in a plain list, such as "# IP, domain or URL", can look like a header."""
    row = next((line for line in text.split("\n", HEAD_LINES) if not re.match(_COMMENT, line)), separator)
    return separator in row


def _json(text: str) -> pl.DataFrame:
    pairs = pl.Series([text]).str.extract_all(JSON_VALUE)[0]
    return _frame(pairs.str.extract(r'"([^"]*)"$').str.replace_all("\\/", "/", literal=True))


def _table(header: str, separator: str, width: int, values: list[int], notes: list[int], text: str) -> pl.DataFrame:
    rows = text.partition(header + "\n")[2] if header + "\n" in text else text
    table = pl.read_csv(
        rows.replace(f'"{separator} "', f'"{separator}"').encode(),  # ThreatFox puts a space before each quote.
        has_header=False,
        separator=separator,
        comment_prefix="#",
        schema={str(at): pl.String for at in range(width)},
        truncate_ragged_lines=True,
        raise_if_empty=False,
    )
    cells = [pl.nth(at).str.strip_chars(" \"'").replace("", None) for at in (*values, *notes)]
    note = cells.pop() if notes else pl.lit(None, pl.String)
    return table.select(value=refanged(pl.coalesce(cells)), note=note).drop_nulls("value")


def _plain(text: str) -> pl.DataFrame:
    lines = refanged(pl.Series([text]).str.split("\n")[0].str.strip_chars())
    lines = lines.filter(~lines.str.contains(_COMMENT))
    bare, lines = _apart(lines, r"^[\w.:/-]+$")
    hosts, lines = _apart(lines.str.replace(r"\s[#;].*", ""), _SINKHOLE)
    lines = lines.str.replace(rf"^({IPV4})(?:\s*-\s*|\t)({IPV4})(\t\d+\b|$)", "$1-$2\t")
    lines = lines.str.replace(r"^(?:\|\||address=/)([^\s^$]+?)(?:[\^$].*|/[\d.:]*)?$", "$1")  # Adblock and dnsmasq.
    several, lines = _apart(lines, rf"(?i)^(?:(?:{INDICATOR})[\s,;]+)+(?:{INDICATOR}),?$")
    words = pl.concat([hosts.str.replace(_SINKHOLE, ""), several]).str.extract_all(r"[^\s,;]+").explode().drop_nulls()
    # Of any other row, the first cell that is an indicator. A sentence counts only if it begins with one.
    first = lines.str.extract(rf"(?i)(?:^|[,;|\t])\s*[\"']?({INDICATOR})[\"']?(?:[\s,;|]|$)")
    return _frame(pl.concat([bare, words, first]))


def _apart(lines: pl.Series, pattern: str) -> tuple[pl.Series, pl.Series]:
    matches = lines.str.contains(pattern)
    return lines.filter(matches), lines.filter(~matches)


def _frame(values: pl.Series) -> pl.DataFrame:
    return values.to_frame("value").with_columns(note=pl.lit(None, pl.String))
