"""IP addresses from text."""

import socket

import numpy as np
import polars as pl

from flowhawk.schema.compiled import kernel
from flowhawk.schema.flow import IPV4_PREFIX
from flowhawk.tables.cells import FEW_CELLS, distinct_text

BAD_ADDRESS = "rows without a valid address"

_POINT, _ZERO = b".0"
_LONGEST_IPV4 = len("255.255.255.255")
_MAPPED = IPV4_PREFIX.to_bytes(16)[:12]
_NO_ADDRESS = b"\xff" * 16


def address_halves(cells: pl.Series) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The high and low half of each address, as in FLOW, and which cells hold none."""
    if cells.dtype != pl.String or len(cells) <= FEW_CELLS:
        return _by_distinct(cells)
    # A flood or a busy site has few repeats, so plain IPv4 is read by a kernel, and only the rest one at a time.
    cells, lo = cells.fill_null(""), np.empty(len(cells), "u8")
    text = np.frombuffer(cells.str.join().cast(pl.Binary).item(), "u1")
    _read_ipv4(text, cells.str.len_bytes().to_numpy().astype("i8"), lo)
    hi, bad = np.zeros_like(lo), lo == 0
    if len(rest := np.flatnonzero(bad)):
        hi[rest], lo[rest], bad[rest] = _by_distinct(cells.gather(rest))
    return hi, lo, bad


@kernel
def _read_ipv4(text: np.ndarray, lengths: np.ndarray, lo: np.ndarray) -> None:
    """Cells lie end to end in `text`. One gives 0 unless it is just four numbers up to 255, with no leading zeros."""
    end = 0
    for row in range(len(lengths)):
        start, end = end, end + lengths[row]
        address, octet, octets, valid = 0, -1, 1, end - start <= _LONGEST_IPV4
        for at in range(start, end if valid else start):
            if text[at] == _POINT:
                valid &= octet >= 0
                address, octet, octets = (address | octet) << 8, -1, octets + 1
            else:
                digit = int(text[at]) - _ZERO
                valid &= octet != 0 and 0 <= digit <= 9
                octet = 10 * max(octet, 0) + digit
                valid &= octet <= 255
        lo[row] = IPV4_PREFIX | address | octet if valid and octets == 4 and octet >= 0 else 0


def _by_distinct(cells: pl.Series) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    distinct, which = distinct_text(cells)
    halves = np.frombuffer(b"".join(map(_packed, distinct)), ">u8").reshape(-1, 2).astype("u8")
    return halves[:, 0][which], halves[:, 1][which], (~halves == 0).all(axis=1)[which]


def _packed(text: str) -> bytes:
    try:
        if ":" in text:
            return socket.inet_pton(socket.AF_INET6, text.strip("[]").partition("%")[0])
        return _MAPPED + socket.inet_pton(socket.AF_INET, text)
    except (OSError, ValueError):
        return _NO_ADDRESS
