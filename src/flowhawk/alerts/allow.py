"""Allow-list entries, and a table that matches flows against thousands of them at once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from flowhawk.alerts.services import PROTOCOL_NAMES
from flowhawk.schema.addresses import address_keys, range_keys
from flowhawk.schema.names import NAME_TAIL
from flowhawk.schema.text import some_text


@dataclass(frozen=True)
class Allow:
    """Traffic that raises no alert. It must match every field that is set."""

    network: str | None = None
    side: str = "source"
    """Which end must lie in the network: "source", "target" or "either"."""
    ports: tuple[int, ...] = ()
    families: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    """Addresses or ranges, for an entry without a `network`."""
    protocol: int | None = None
    domains: tuple[str, ...] = ()
    """In lower case. A domain covers its subdomains."""
    expires: int | None = None
    """Flows that start at this time or later, in microseconds since 1970, are not matched."""
    label: str = "the allow-list"
    """Summaries count hidden flows as "flagged flows that LABEL silenced"."""

    def ends(self) -> list[tuple[tuple[str, ...], tuple[str, ...]]]:
        """The pairs of source and target ranges that match. No range means any address."""
        if not self.network:
            return [(self.sources, self.targets)]
        pairs = {"source": ((self.network,), self.targets), "target": (self.sources, (self.network,))}
        return [pair for side, pair in pairs.items() if self.side in (side, "either")]

    def __str__(self) -> str:
        """Such as "scan from 192.0.2.5 to 10.0.0.0/8 on TCP port 22, through 2027-03-31"."""
        way = {"source": "from", "target": "to", "either": "from or to"}[self.side]
        protocol = {number: name.upper() for number, name in PROTOCOL_NAMES.items()} | {None: ""}
        service = [protocol.get(self.protocol, f"protocol {self.protocol}"), _some("port", self.ports)]
        parts = [
            ", ".join(self.families) or "everything",
            _some(way, [self.network] if self.network else []),
            _some("from", self.sources),
            _some("to", self.targets),
            *(["on", *service] if any(service) else []),
            _some("for", self.domains),
        ]
        last_day = "" if self.expires is None else f", through {np.datetime64(self.expires - 1, 'us').astype('M8[D]')}"
        return " ".join(filter(None, parts)) + last_day


def _some(word: str, items: Sequence[object]) -> str:
    return f"{word} {some_text(items, most=4)}" if items else ""


class _Field:
    """Looks up, for one field of a flow, the rules that accept each value. A set of rules is a row of bits."""

    def __init__(self, spans: Sequence[np.ndarray | None]) -> None:
        """Each rule has its half-open ranges, one to a row, or None if it accepts every value."""
        self._bounds = np.unique(np.concatenate([rows.ravel() for rows in spans if rows is not None]))
        unbounded = _bits((rule for rule, rows in enumerate(spans) if rows is None), len(spans))
        self._bits = np.tile(unbounded, (len(self._bounds) + 1, 1))
        for rule, rows in enumerate(spans):
            for first, beyond in () if rows is None else self._bounds.searchsorted(rows, "right"):
                self._bits[first:beyond, rule // 64] |= np.uint64(1 << rule % 64)

    def rules(self, values: np.ndarray) -> np.ndarray:
        return self._bits[self._bounds.searchsorted(values, "right")]


def _bits(rules: Iterable[int], count: int) -> np.ndarray:
    return np.frombuffer(sum(1 << rule for rule in rules).to_bytes((count + 63) // 64 * 8, "little"), "<u8")


def _each(numbers: Sequence[int]) -> np.ndarray | None:
    return np.add.outer(numbers, [0, 1]) if numbers else None


class AllowTable:
    """A flow costs one binary search for each field, however many entries there are."""

    def __init__(self, entries: Sequence[Allow]) -> None:
        pairs = [(entry, ends) for entry in entries for ends in entry.ends()]
        rules, self._count = [entry for entry, _ in pairs], len(pairs)
        spans: dict[str, list[np.ndarray | None]] = {
            "dport": [_each(rule.ports) for rule in rules],
            "protocol": [_each([] if rule.protocol is None else [rule.protocol]) for rule in rules],
            "src": [range_keys(sources) if sources else None for _, (sources, _) in pairs],
            "dst": [range_keys(targets) if targets else None for _, (_, targets) in pairs],
            "start": [None if rule.expires is None else np.array([[-(2**63), rule.expires]]) for rule in rules],
        }
        self._fields = {name: _Field(rows) for name, rows in spans.items() if any(row is not None for row in rows)}
        self._nameless = _bits((at for at, rule in enumerate(rules) if not rule.domains), self._count)
        self._domains: dict[bytes, set[int]] = {}
        for at, rule in enumerate(rules):
            for domain in rule.domains:
                self._domains.setdefault(domain.encode()[-NAME_TAIL:], set()).add(at)
        self._labels, self._label_of = np.unique([rule.label for rule in rules], return_inverse=True)

    def matches(self, flows: np.ndarray, names: np.ndarray | None) -> dict[str, np.ndarray]:
        """The flows that each label's entries match. A flow goes to the first entry that matches it."""
        if not self._count or not len(flows):
            return {}
        met = self._by_name(names) if self._domains and names is not None else np.tile(self._nameless, (len(flows), 1))
        for name, field in self._fields.items():
            is_address = name in ("src", "dst")
            met &= field.rules(address_keys(flows[f"{name}_hi"], flows[f"{name}_lo"]) if is_address else flows[name])
        matched = np.flatnonzero(met.any(axis=1))
        word = (met[matched] != 0).argmax(axis=1)
        bits = met[matched, word]
        labels = np.full(len(flows), -1)
        # Counting the zeros below the lowest set bit gives the first rule that matched.
        labels[matched] = self._label_of[word * 64 + np.bitwise_count(~bits & (bits - np.uint64(1)))]
        return {str(self._labels[label]): labels == label for label in np.unique(labels[matched])}

    def _by_name(self, names: np.ndarray) -> np.ndarray:
        distinct: dict[bytes, int] = {}
        rows = [distinct.setdefault(name, len(distinct)) for name in names.tolist()]
        met = np.tile(self._nameless, (len(distinct), 1))
        for name, row in distinct.items():
            while name:
                if name in self._domains:
                    met[row] |= _bits(self._domains[name], self._count)
                name = name.partition(b".")[2]
        return met[rows]
