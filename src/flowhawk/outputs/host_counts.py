"""Flows by host, in bounded memory however many hosts there are."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from flowhawk.schema.flow import address_range, address_text

MERGE_AT = 1 << 16
"""Flows that wait to be counted together."""


class Host(NamedTuple):
    address: str
    started: int
    received: int
    flagged_started: int
    flagged_received: int


def _keys(hi: np.ndarray, lo: np.ndarray) -> np.ndarray:
    """One number for an address, as that sorts many times faster than two. IPv4 addresses never share one."""
    mixed = hi * np.uint64(0x9E3779B97F4A7C15)
    return mixed ^ mixed >> 32 ^ lo


class HostCounts:
    """Exact up to `capacity` hosts. Past that the quietest are forgotten, and `exact` turns false."""

    def __init__(self, capacity: int) -> None:
        self.exact = True
        self._capacity = capacity
        self._addresses = np.zeros((2, 0), np.uint64)
        self._counts = np.zeros((4, 0))
        self._watched: set[int] = set()
        self._waiting: list[tuple[np.ndarray, np.ndarray]] = []
        self._waiting_flows = 0

    def __len__(self) -> int:
        self._merge()
        return self._addresses.shape[1]

    def watch(self, addresses: Iterable[str]) -> None:
        """Keep these hosts, and list them first, however quiet they are."""
        for address in addresses:
            if len(self._watched) < self._capacity // 2:
                halves = np.array(divmod(address_range(address)[0], 1 << 64), np.uint64)
                self._watched.add(int(_keys(halves[:1], halves[1:])[0]))

    def add(self, flows: np.ndarray, flagged: np.ndarray) -> None:
        if len(flows):
            ends = np.array([flows["src_hi"], flows["src_lo"], flows["dst_hi"], flows["dst_lo"]])
            self._waiting.append((ends, flagged.copy()))
            self._waiting_flows += len(flows)
        if self._waiting_flows >= MERGE_AT:
            self._merge()

    def include(self, other: "HostCounts") -> None:
        """Add flows that were counted elsewhere."""
        if len(other):
            self._addresses = np.concatenate([self._addresses, other._addresses], axis=1)
            self._counts = np.concatenate([self._counts, other._counts], axis=1)
            self.exact &= other.exact
            self._waiting.append((np.zeros((4, 0), np.uint64), np.zeros(0, bool)))  # So that there is a merge.
            self._merge()

    def top(self, count: int) -> list[Host]:
        """Watched hosts, then the busiest."""
        self._merge()
        order = self._ranking()[:count]
        rows = zip(self._addresses.T[order].tolist(), self._counts.T[order].astype(int).tolist(), strict=True)
        return [Host(address_text(*address), *counts) for address, counts in rows]

    def _ranking(self) -> np.ndarray:
        flows = self._counts[0] + self._counts[1]
        watched = np.isin(_keys(*self._addresses), np.fromiter(self._watched, np.uint64))
        return np.argsort(-flows - watched * flows.max(initial=0), kind="stable")

    def _merge(self) -> None:
        if not self._waiting:
            return
        ends, flagged = (np.concatenate(parts, axis=-1) for parts in zip(*self._waiting, strict=True))
        self._waiting, self._waiting_flows = [], 0
        addresses = np.concatenate([self._addresses, ends[:2], ends[2:]], axis=1)
        keys, which = np.unique(_keys(*addresses), return_inverse=True)
        known, sources, targets = np.split(which, np.cumsum([self._addresses.shape[1], len(flagged)]))
        sides = (sources, targets, sources[flagged], targets[flagged])
        counts = np.array([np.bincount(side, minlength=len(keys)) for side in sides], float)
        counts += [np.bincount(known, row, len(keys)) for row in self._counts]
        self._addresses, self._counts = np.empty((2, len(keys)), np.uint64), counts
        self._addresses[:, which] = addresses
        if len(keys) > self._capacity:
            kept = self._ranking()[: self._capacity]
            self._addresses, self._counts, self.exact = self._addresses[:, kept], counts[:, kept], False
