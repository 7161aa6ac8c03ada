"""Traffic by host and minute, for the console's charts.

Only hosts in incidents are stored. The others' recent minutes wait in memory, so that a chart can show a host before
its incident began.
"""

import sqlite3
from collections.abc import Iterable

import numpy as np

from flowhawk.outputs.host_counts import address_hash, hashes_of
from flowhawk.outputs.wording import LAST_TIME
from flowhawk.schema.flow import LATER, MINUTE

MOST_WATCHED = 512
MOST_WAITING = 300_000
"""Rows of other hosts. Past this, the oldest go."""
SUM_AT = 1 << 16
"""Flows that wait to be summed together."""
ALL_TRAFFIC = ""

# Reading the same traffic again, in another run, replaces its counts.
_UPSERT = """
INSERT INTO activity VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (host, minute, sensor) DO UPDATE SET
    flows = excluded.flows + flows * (run = excluded.run), flagged = excluded.flagged + flagged * (run = excluded.run),
    sent = excluded.sent + sent * (run = excluded.run), received = excluded.received + received * (run = excluded.run),
    stored = excluded.stored, run = excluded.run
"""
Row = tuple[str | int, ...]
"""The host and minute, its flows and flagged flows, and the bytes that it sent and received."""


class Activity:
    def __init__(self) -> None:
        self.fresh_flows = 0
        self._fresh: list[np.ndarray] = []
        self._waiting: list[np.ndarray] = []
        self._watched: dict[str, int] = {}
        self.has_new_hosts = False

    def watch(self, hosts: Iterable[str]) -> None:
        """Past the limit, the host that was named longest ago is no longer watched."""
        for host in hosts:
            self.has_new_hosts |= host not in self._watched
            self._watched[host] = self._watched.pop(host, 0) or int(hashes_of([host]).view(np.int64)[0])
            if len(self._watched) > MOST_WATCHED:
                del self._watched[next(iter(self._watched))]

    def add(self, flows: np.ndarray, flagged: np.ndarray) -> None:
        ends = (address_hash(flows[f"{end}_hi"], flows[f"{end}_lo"]).view(np.int64) for end in ("src", "dst"))
        minutes, is_new = flows["start"].clip(0, LAST_TIME) // MINUTE, flows["validity"] & LATER == 0
        self._fresh.append(np.array([*ends, minutes, is_new, is_new & flagged, flows["fwd_bytes"], flows["bwd_bytes"]]))
        self.fresh_flows += len(flows)

    def take(self) -> list[Row]:
        """The rows that are ready to be stored."""
        fresh = np.concatenate([np.zeros((7, 0), np.int64), *self._fresh], axis=1)
        totals = _summed(np.vstack([np.zeros_like(fresh[0]), fresh[2:]]))
        rows = [(ALL_TRAFFIC, *row[1:]) for row in totals.T.tolist()]
        self._waiting.append(_summed(np.hstack([fresh[[0, 2, 3, 4, 5, 6]], fresh[[1, 2, 3, 4, 6, 5]]])))
        hosts = {key: host for host, key in self._watched.items()}
        keys = np.fromiter(hosts, np.int64)
        if self.has_new_hosts:
            self._waiting = [np.hstack(self._waiting)]
        watched = np.isin(self._waiting[-1][0], keys)
        rows += [(hosts[row[0]], *row[1:]) for row in self._waiting[-1][:, watched].T.tolist()]
        self._waiting[-1] = self._waiting[-1][:, ~watched]
        if sum(part.shape[1] for part in self._waiting) > MOST_WAITING or len(self._waiting) > 1000:
            self._waiting = [np.hstack(self._waiting)[:, -MOST_WAITING * 3 // 4 :].copy()]
        self._fresh, self.fresh_flows, self.has_new_hosts = [], 0, False
        return rows


def _summed(table: np.ndarray) -> np.ndarray:
    """One column for each host and minute, which are the table's first two rows."""
    _, first, which = np.unique(table[0] ^ table[1] << 36, return_index=True, return_inverse=True)
    sums = [np.bincount(which, row, len(first)).clip(0, 2.0**50).astype(np.int64) for row in table[2:]]
    return np.vstack([table[:2, first], *sums])


def put_activity(connection: sqlite3.Connection, rows: Iterable[Row], sensor: str, run: int, now: int) -> None:
    connection.executemany(_UPSERT, [(*row[:2], sensor, *row[2:], now, run) for row in rows])
