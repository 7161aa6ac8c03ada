"""Filling FLOW records from columns: the parts that every kind of table shares."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
import polars as pl

from flowhawk.exports.payload import TRANSPORT_HEADERS, ip_header
from flowhawk.schema.flow import FLOW, ICMP, ICMPV6, TCP
from flowhawk.schema.hints import LOGIN_NAMES, named_hint
from flowhawk.tables.addresses import BAD_ADDRESS, address_halves
from flowhawk.tables.cells import PROTOCOLS, distinct_text
from flowhawk.tables.source import Fault

SIDES = ("fwd", "bwd")

BAD_COUNT = "rows with a missing or impossible port or count"
BAD_PROTOCOL = "rows with a missing or unknown protocol"

_LARGEST = 2**53  # Floats are whole numbers up to here.
_LOGINS = {name.lower(): number for number, name in enumerate(LOGIN_NAMES)}
_LOGINS |= {"rfb": _LOGINS["vnc"], "pgsql": _LOGINS["postgresql"]} | dict.fromkeys(("krb", "krb5"), _LOGINS["kerberos"])


class Draft:
    """FLOW records or export records being filled from a frame, and the rows that fail to give one."""

    def __init__(self, frame: pl.DataFrame, layout: np.dtype = FLOW) -> None:
        self.frame = frame
        self.flows = np.zeros(len(frame), layout)
        self.faults: list[Fault] = []
        self._columns = {column.name: column for column in frame}

    def __contains__(self, name: str) -> bool:
        return name in self._columns

    def optional(self, name: str, default: float | np.ndarray = 0) -> np.ndarray:
        """A column of numbers that may be absent, or have empty cells."""
        if name not in self:
            return np.full(len(self.flows), default, "f8")
        values = self.frame[name].to_numpy()
        return np.where(np.abs(values) < _LARGEST, values, default)

    def required(self, name: str, highest: float = _LARGEST, lowest: float = 0) -> np.ndarray:
        return self.checked(self.frame[name].to_numpy(), name, highest, lowest)

    def checked(self, values: np.ndarray, name: str, highest: float = _LARGEST, lowest: float = 0) -> np.ndarray:
        good = (values >= lowest) & (values <= highest)
        self.faults.append(Fault(BAD_COUNT, ~good, name))
        return np.where(good, values, 0)

    def set(self, field: str, values: np.ndarray) -> None:
        """Store numbers, which stop at 0 and at the field's largest."""
        self.flows[field] = np.rint(values).clip(0, _limit(self.flows.dtype[field]))

    def add_validity(self, validity: int, rows: np.ndarray | bool = True) -> None:
        self.flows["validity"] |= np.uint16(validity) * rows

    def set_addresses(self, src: str, dst: str) -> None:
        for end, name in (("src", src), ("dst", dst)):
            self.flows[f"{end}_hi"], self.flows[f"{end}_lo"], bad = address_halves(self.frame[name])
            self.faults.append(Fault(BAD_ADDRESS, bad, name))

    def set_ends(self, src: str, sport: str, dst: str, dport: str) -> None:
        self.set_addresses(src, dst)
        for field, name in (("sport", sport), ("dport", dport)):
            self.set(field, self.checked(self.optional(name), name, 0xFFFF))

    def set_protocol(self, numbers: np.ndarray, name: str) -> None:
        self.faults.append(Fault(BAD_PROTOCOL, (numbers < 0) | (numbers > 0xFF), name))
        self.set("protocol", numbers)

    def set_duration(self, start: str, end: str) -> None:
        if end in self:
            self.set("duration", (self.frame[end] - self.frame[start]).to_physical().fill_null(0).to_numpy())

    def set_icmp(self, kind: np.ndarray, code: np.ndarray) -> None:
        icmp = self.is_protocol(ICMP, ICMPV6)
        self.set("sport", np.where(icmp, kind, self.flows["sport"]))
        self.set("dport", np.where(icmp, code, self.flows["dport"]))

    def set_hints(self, name: str) -> None:
        """From Zeek's `service` or Suricata's `app_proto`."""
        both = self.lookup(name, _hint_and_login)
        self.flows["hints"], self.flows["login"] = (both & 0xFF) * self.is_protocol(TCP), both >> 8

    def lookup(self, name: str, meaning: Callable[[str], int]) -> np.ndarray:
        """What a function makes of each cell of a column with few different ones. An empty cell is ""."""
        if name not in self:
            return np.full(len(self.flows), meaning(""))
        distinct, which = distinct_text(self.frame[name])
        return np.array([meaning(text) for text in distinct], "i8")[which]

    def is_protocol(self, *numbers: int) -> np.ndarray:
        protocols = np.ascontiguousarray(self.flows["protocol"])
        return np.logical_or.reduce([protocols == number for number in numbers])

    def ip_header(self) -> np.ndarray:
        return ip_header(self.flows)

    def transport_header(self) -> np.ndarray:
        """The shortest header of each flow's protocol."""
        return TRANSPORT_HEADERS[self.flows["protocol"]]


@dataclass(frozen=True)
class Recipe:
    """How one kind of table gives flows."""

    start: str
    addresses: tuple[str, str]
    required: tuple[str, ...]
    """Other columns that there are no flows without."""
    numbers: tuple[str, ...]
    texts: tuple[str, ...]
    """With `numbers`, all that is read if it is there, but the addresses and times."""
    fill: Callable[[Draft], None]
    end: str | None = None


@lru_cache(maxsize=1 << 10)
def _hint_and_login(service: str) -> int:
    logins = (_LOGINS.get(name.strip().removesuffix("_tcp"), 0) for name in service.lower().split(","))
    return named_hint(service) | min(filter(None, logins), default=0) << 8


@cache
def _limit(kind: np.dtype) -> int:
    return min(np.iinfo(kind).max, _LARGEST)


def protocol_number(text: str) -> int:
    """By name or number; -1 for any other text."""
    text = text.removesuffix(".0")
    return PROTOCOLS.get(text.lower(), int(text) if text.isdecimal() and len(text) < 4 else -1)
