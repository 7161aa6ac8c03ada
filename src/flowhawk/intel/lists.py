"""The entries of all of a site's lists, sorted so that a lookup is one binary search."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from flowhawk.intel.indicators import ADDRESS, whole_addresses
from flowhawk.schema.addresses import NO_HOSTS, PRIVATE
from flowhawk.schema.flow import address_range
from flowhawk.schema.names import NAME_TAIL

UNLISTED = -1
REMEMBERED = 1 << 16

Rows = np.ndarray | slice
_ALL = slice(None)


class Lists:
    """A lookup gives each match as a number, which `origin` turns into words."""

    def __init__(self, titles: Sequence[str], ranges: pl.DataFrame, names: pl.DataFrame, notes: Sequence[str]) -> None:
        self.titles, self.notes = titles, notes
        # A range inside an earlier one adds nothing. Without those, the ranges are in order of their ends too.
        ranges = _routed(ranges).sort("first", maintain_order=True)
        self._ranges = ranges.filter((pl.col("last") > pl.col("last").cum_max().shift()).fill_null(True)).rechunk()
        # Of several entries for one name, the widest counts.
        names = names.sort("from_url", maintain_order=True).sort("hash", maintain_order=True)
        names = names.filter(pl.col("hash").ne_missing(pl.col("hash").shift()))
        self._hashes = names["hash"].to_numpy()
        self._from_url, self._lengths = names["from_url"].to_numpy(), names["length"].to_numpy()
        self._origins = pl.concat(part.select("list", "note") for part in (names, self._ranges))
        self._known: dict[bytes, int] = {}

    @staticmethod
    def hashed(names: pl.DataFrame) -> pl.DataFrame:
        """A million names take 8 MB as hashes, and about one lookup in 10**13 then matches the wrong name."""
        length = pl.col("name").str.len_bytes().clip(0, NAME_TAIL).cast(pl.UInt8)
        return names.with_columns(hash=_hashes(names["name"]), length=length).drop("name")

    def addresses(self, hi: np.ndarray, lo: np.ndarray, where: Rows = _ALL) -> np.ndarray:
        """The entry that holds each address, or UNLISTED. Only the rows that `where` marks are looked up."""
        found = np.full(len(hi), UNLISTED)
        if len(self._ranges) and len(addresses := whole_addresses(hi[where].copy(), lo[where].copy())):
            at = self._ranges["last"].search_sorted(addresses, "left").clip(0, len(self._ranges) - 1)
            held = (self._ranges["first"].gather(at) <= addresses) & (addresses <= self._ranges["last"].gather(at))
            found[where] = np.where(held.to_numpy(), at.to_numpy().astype(np.int64) + len(self._hashes), UNLISTED)
        return found

    def names(self, names: np.ndarray, where: Rows = _ALL) -> np.ndarray:
        """The entry for each name or for a domain above it, or UNLISTED. The domain nearest the root wins."""
        found = np.full(len(names), UNLISTED)
        if len(self._known) > REMEMBERED:
            self._known.clear()
        if len(self._hashes):
            texts = names[where].tolist()
            if new := [name for name in dict.fromkeys(texts) if name not in self._known]:
                self._known.update(zip(new, self._look_up(new).tolist(), strict=True))
            found[where] = np.fromiter(map(self._known.__getitem__, texts), np.int64, len(texts))
        return found

    def name_lengths(self, entries: np.ndarray) -> np.ndarray:
        """How many of a matching name's last characters are the listed name."""
        return self._lengths[entries]

    def _look_up(self, names: list[bytes]) -> np.ndarray:
        found, rows = np.full(len(names), UNLISTED), np.arange(len(names))
        domains, whole = pl.Series([name.decode("latin-1") for name in names], dtype=pl.String), True
        while len(rows):
            hashes = _hashes(domains).to_numpy()
            at = self._hashes.searchsorted(hashes) % len(self._hashes)
            matched = (self._hashes[at] == hashes) & (whole | ~self._from_url[at])
            found[rows[matched]] = at[matched]
            domains, whole = domains.str.splitn(".", 2).struct[1], False
            rows, domains = rows[domains.is_not_null().to_numpy()], domains.drop_nulls()
        return found

    def from_url(self, entries: np.ndarray) -> np.ndarray:
        """Which entries are only the host of a listed URL. Those cover no subdomain."""
        named = (entries != UNLISTED) & (entries < len(self._from_url))
        named[named] = self._from_url[entries[named]]
        return named

    def origin(self, entry: int) -> str:
        """Such as "feodo.csv (Emotet)". The note is strangers' text."""
        number, note = self._origins.row(int(entry))
        return f"{self.titles[number]} ({note})" if note else self.titles[number]


def _routed(ranges: pl.DataFrame) -> pl.DataFrame:
    """Leave out private and reserved ranges. Firewall lists hold them, but inside a site they are ordinary."""
    first, last = pl.col("first"), pl.col("last")

    def inside(cidrs: Sequence[str]) -> pl.Expr:
        bounds = ([pl.lit(end, ADDRESS) for end in address_range(cidr)] for cidr in cidrs)
        return pl.any_horizontal((first >= low) & (last <= high) for low, high in bounds)

    return ranges.filter(~inside(NO_HOSTS), ~(inside(PRIVATE) & (first < last)))


def _hashes(names: pl.Series) -> pl.Series:
    return names.str.tail(NAME_TAIL).hash()
