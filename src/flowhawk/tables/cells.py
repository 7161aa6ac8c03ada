"""Numbers, as files spell them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from flowhawk.tables.source import Fault

NOT_A_NUMBER = "rows with text where a number belongs"
PROTOCOLS = {
    **{"icmp": 1, "igmp": 2, "tcp": 6, "udp": 17, "ipv6": 41, "rsvp": 46, "gre": 47, "esp": 50, "ah": 51},
    **{"ipip": 4, "eigrp": 88, "l2tp": 115, "ipv4": 4, "egp": 8, "igp": 9, "dccp": 33, "ospfigp": 89},
    **{"ipv6-route": 43, "ipv6-frag": 44, "ipv6-nonxt": 59, "ipv6-opts": 60, "etherip": 97, "udplite": 136},
    **{"hopopt": 0, "ip": 0, "unknown_transport": 0},  # Zeek writes the last for all but TCP, UDP and ICMP.
    **{"icmpv6": 58, "icmp6": 58, "ipv6-icmp": 58, "ospf": 89, "pim": 103, "vrrp": 112, "sctp": 132},
}

# How Zeek, R, pandas, Weka and spreadsheets write that there is no value.
_NO_VALUE = ("", "-", "?", "na", "n/a", "null", "none", "<na>", "(empty)", "#n/a", "#div/0!", "#num!", "#name?")
_DECIMAL_COMMA = re.compile(r"-?(\d+,(\d{1,2}|\d{4,})|0,\d+|\d{4,},\d+|[\d.]+\.\d{3},\d+)(e[-+]?\d+)?", re.IGNORECASE)
_DECIMAL_POINT = re.compile(r"-?(\d+\.(\d{1,2}|\d{4,})|0\.\d+|[\d,]+,\d{3}\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
FEW_CELLS = 1000
"""Up to here, a loop in Python takes less time than polars takes to start."""
_GROUPS = r"^-?[1-9]\d{{0,2}}([{0} \xa0\u202f']\d{{3}})+([{1}]\d*)?$"


@dataclass(frozen=True)
class Style:
    """How a file writes numbers."""

    decimal_comma: bool = False
    thousands_points: bool = False

    @staticmethod
    def of(cells: Iterable[str], separator: str) -> "Style":
        """Cells that have only one reading decide. With semicolons, one decimal comma or no decimal point is enough."""
        marked = [cell for cell in map(str.strip, cells) if "," in cell or "." in cell]
        commas = sum(1 for cell in marked if _DECIMAL_COMMA.fullmatch(cell))
        points = sum(1 for cell in marked if _DECIMAL_POINT.fullmatch(cell))
        if commas <= points and (separator != ";" or (points and not commas)):
            return Style()
        grouped = (re.fullmatch(_GROUPS.format(".", ","), cell) for cell in marked)
        return Style(True, commas > 0 and any(grouped))

    def plain(self, text: pl.Expr) -> pl.Expr:
        """The number without thousands marks, and with a decimal point."""
        thousands, decimal = ("." * self.thousands_points, ",") if self.decimal_comma else (",", ".")
        grouped = text.str.contains(_GROUPS.format(thousands, decimal))
        ungrouped = text.str.replace_all(rf"[^\d{decimal}-]", "")
        return pl.when(grouped).then(ungrouped).otherwise(text).str.replace(",", ".", literal=True)


def to_numbers(frame: pl.DataFrame, names: Sequence[str], style: Style) -> tuple[pl.DataFrame, list[Fault]]:
    """The frame with the named columns as floats, and the rows where one of them held something else."""
    columns, faults = [], []
    for name in names:
        cells = frame[name]
        if not (cells.dtype.is_numeric() or cells.dtype == pl.Boolean):
            cells = as_text(cells)
        numbers = cells.cast(pl.Float64, strict=False)
        if cells.dtype == pl.String and (style.thousands_points or numbers.null_count() > cells.null_count()):
            numbers, strays = _lenient(cells, style)
            if strays.any():
                faults.append(Fault(NOT_A_NUMBER, strays.to_numpy(), name))
        columns.append(numbers)
    return frame.with_columns(columns), faults


def as_text(cells: pl.Series) -> pl.Series:
    """A column of any type as text; lists, records and bytes have none."""
    if cells.dtype == pl.String:
        return cells
    if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary, pl.Duration):
        return pl.repeat(None, len(cells), dtype=pl.String, eager=True).alias(cells.name)
    return cells.cast(pl.String)


def distinct_text(cells: pl.Series) -> tuple[list[str], np.ndarray]:
    """A column's different cells, and which of them each row has."""
    if isinstance(cells.dtype, pl.Enum) and not cells.has_nulls():
        return list(map(str.strip, cells.dtype.categories.to_list())), cells.to_physical().to_numpy().astype("i8")
    if len(cells) <= FEW_CELLS:
        numbers: dict[str | None, int] = {}
        order = [numbers.setdefault(cell, len(numbers)) for cell in as_text(cells).to_list()]
        return [(cell or "").strip() for cell in numbers], np.array(order, "i8")
    text = as_text(cells).fill_null("")
    distinct = text.unique()
    which = text.replace_strict(distinct, pl.int_range(len(distinct), eager=True), return_dtype=pl.Int64)
    return distinct.str.strip_chars().to_list(), which.to_numpy().astype("i8", copy=False)


def _lenient(cells: pl.Series, style: Style) -> tuple[pl.Series, pl.Series]:
    text = pl.col("cell").str.strip_chars().str.strip_chars('"').str.to_lowercase()
    words = {"true": "1", "false": "0", "∞": "inf", "-∞": "-inf"}
    if cells.name == "Protocol":
        words |= {name: str(number) for name, number in PROTOCOLS.items()}
    tidy = cells.to_frame("cell").select(text.str.replace("\N{MINUS SIGN}", "-").replace(words))
    read = tidy.with_columns(number=style.plain(pl.col("cell")).cast(pl.Float64, strict=False))
    strays = read["number"].is_null() & ~read["cell"].is_in(_NO_VALUE).fill_null(True)
    return read["number"].alias(cells.name), strays
