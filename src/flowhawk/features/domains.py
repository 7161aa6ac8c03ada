"""What is known of a domain name before any traffic: who registered it, and how popular it is."""

import hashlib
import io
import zlib
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, cached_property

import numpy as np
from publicsuffixlist import PublicSuffixList

from flowhawk.features.repeats import distinct_names
from flowhawk.schema.addresses import KEY, address_keys
from flowhawk.schema.names import NAME_TAIL

UNKNOWN, LISTED, POPULAR = 0, 1, 2
"""Popularity: in no ranking, among the million most visited sites, or among the few thousand most used domains."""

# Bits of `traits`.
HOSTED = 1  # under a dynamic DNS or hosting domain, where anyone can have a name
LOCAL = 2  # under no public suffix, as in printer.lan
LITERAL = 4  # an address in a name's place
RESOLVED = 8  # a DNS answer gave the address; without this, the name is only what the client claimed

DOMAIN = np.dtype(
    [
        ("domain", "u8"),  # a key for the registered domain; 0 where there is no name
        ("whole", "u4"),  # a checksum of the whole name
        ("name", f"S{NAME_TAIL}"),
        ("length", "u1"),  # of the whole name
        ("domain_length", "u1"),
        ("popularity", "u1"),
        ("traits", "u1"),
    ],
    align=True,
)
REMEMBERED = 1 << 15
_BLOOM_HASHES = 5


@cache
def _suffixes(only_icann: bool) -> PublicSuffixList:
    # Encoding the list's international rules would take longer than a small run does, so names are decoded instead.
    return PublicSuffixList(accept_unknown=False, accept_encoded_idn=False, only_icann=only_icann)


def registered_domain(name: str, only_icann: bool = False) -> str | None:
    """By the Public Suffix List, its private section included. None for a name under no public suffix."""
    labels = name.split(".")
    spelt = ".".join(map(_decoded, labels)) if "xn--" in name else name
    domain = _suffixes(only_icann).privatesuffix(spelt)
    return domain and ".".join(labels[-domain.count(".") - 1 :])


def _decoded(label: str) -> str:
    with suppress(UnicodeError):
        return label.encode().decode("idna")
    return label


def domain_key(domain: str) -> int:
    return int.from_bytes(hashlib.blake2b(domain.encode(), digest_size=8).digest()) | 1


def domain_texts(domains: np.ndarray) -> list[bytes]:
    """The registered domain of each DOMAIN record."""
    return [name[-length:] for name, length in domains[["name", "domain_length"]].tolist()]


def _bloom_bits(keys: np.ndarray, size: int) -> np.ndarray:
    steps = np.arange(_BLOOM_HASHES, dtype=np.uint64)
    return ((keys >> 32)[:, None] + steps * (keys & 0xFFFFFFFF)[:, None]) % np.uint64(size)


def pack_lists(popular: Iterable[str], listed: Iterable[str], hosts: Iterable[str], clouds: np.ndarray) -> bytes:
    """The table that a model file holds. `clouds` has the sorted bounds of ranges that do not overlap."""
    keys = [np.unique(np.array([domain_key(name) for name in names], np.uint64)) for names in (popular, listed, hosts)]
    bloom = np.zeros(len(keys[1]) // 8 * 80 + 8, bool)  # Ten bits a domain: 1% of other domains pass for listed.
    bloom[_bloom_bits(keys[1], len(bloom))] = True
    packed = io.BytesIO()
    np.savez(packed, popular=keys[0], listed=np.packbits(bloom, bitorder="little"), hosts=keys[2], clouds=clouds)
    return packed.getvalue()


class Domains:
    """`lists` is what `pack_lists` gave. Without it, no domain is popular and no address is a cloud's."""

    def __init__(self, lists: bytes | None = None) -> None:
        self._packed = lists or pack_lists((), (), (), np.empty(0, KEY))
        self._known: dict[bytes, tuple[int | bytes, ...]] = {}

    @cached_property
    def _lists(self) -> dict[str, np.ndarray]:
        return dict(np.load(io.BytesIO(self._packed)))

    @cached_property
    def _hosts(self) -> set[int]:
        return set(self._lists["hosts"].tolist())

    def in_cloud(self, hi: np.ndarray, lo: np.ndarray) -> np.ndarray:
        """Which addresses belong to a large cloud or content network."""
        return np.searchsorted(self._lists["clouds"], address_keys(hi, lo), side="right") % 2 == 1

    def describe(self, names: np.ndarray) -> np.ndarray:
        """A DOMAIN record for each name."""
        if len(self._known) > REMEMBERED:
            self._known.clear()
        distinct, which = distinct_names(names)
        described = np.array([self._known.get(name) or self._parse(name) for name in distinct], DOMAIN)
        keys, popular, bloom = described["domain"], self._lists["popular"], self._lists["listed"]
        bits = _bloom_bits(keys, 8 * len(bloom))
        described["popularity"] = LISTED * (bloom[bits >> 3] >> (bits & 7) & 1).all(axis=1)
        if len(popular):
            described["popularity"][popular[np.searchsorted(popular, keys) % len(popular)] == keys] = POPULAR
        return described.take(which)

    def _parse(self, name: bytes) -> tuple[int | bytes, ...]:
        text, traits = name.decode("latin-1"), 0
        if ":" in text or text.replace(".", "").isdigit():
            domain, traits = text, LITERAL
        elif not (domain := registered_domain(text) or ""):
            domain, traits = ".".join(text.split(".")[-2:]), LOCAL
        elif domain != text and domain_key(domain) in self._hosts:
            domain, traits = ".".join(text.split(".")[-domain.count(".") - 2 :]), HOSTED
        elif domain.count(".") > 1 and registered_domain(text, only_icann=True) != domain:
            traits = HOSTED
        self._known[name] = (
            domain_key(domain),
            zlib.crc32(name),
            name[-NAME_TAIL:],
            len(name),
            min(len(domain), NAME_TAIL),
            UNKNOWN,
            traits,
        )
        return self._known[name]
