"""Questions that the command line and the console ask of the store."""

import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from flowhawk.alerts.alert import Alert, Suspect
from flowhawk.alerts.distinct import among
from flowhawk.alerts.stories import STEPS_PER_SIGN, Story, steps_of, story_of
from flowhawk.outputs.store.health import Health
from flowhawk.outputs.store.records import alert_from, from_json
from flowhawk.outputs.store.terms import term_range
from flowhawk.outputs.wording import printable
from flowhawk.schema.flow import MINUTE

MOST_LINKED = 256
MOST_NAMESAKES = 20
FEW = 5000
"""Up to this many incidents are quicker to look up by id than to pick from all."""
FOUND = np.dtype([("id", "i8"), ("end", "i8"), ("severity", "u1"), ("background", "?")])


class Stored(NamedTuple):
    """An incident in the store."""

    alert: Alert
    status: str
    marked: int | None
    sensor: str
    evidence: str
    """The folder in which its sensor saves packets, if any."""


@dataclass(frozen=True)
class Selection:
    """Which incidents. A field that is left empty matches all."""

    status: str = ""
    family: str = ""
    severity: int = 0
    """The mildest severity that is wanted."""
    since: int | None = None
    """The earliest time at which an incident's latest flow may have begun."""
    terms: tuple[str, ...] = ()
    """Addresses, ranges, ports, domains or names of hosts. Each must match."""


class Reader:
    """It remembers the names and links that it has looked up, so make one for each page."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        self.name = cache(self._name)
        self._controlled = cache(self._hosts_of)

    def find(self, selection: Selection) -> np.ndarray:
        """A FOUND record for each selected incident, the latest first."""
        given = {
            "status = ?": selection.status or None,
            "family = ?": printable(selection.family) or None,
            "severity <= ?": selection.severity or None,
            "end >= ?": selection.since,
        }
        clauses = {clause: value for clause, value in given.items() if value is not None}
        matching = [self._matching(term) for term in selection.terms]
        few = [f"id IN ({','.join(map(str, ids.tolist()))})" for ids in matching if len(ids) <= FEW]
        source = f"incidents WHERE {' AND '.join([*clauses, *few]) or 1}"
        # Two columns are quicker to fetch than four. The time is kept to the millisecond.
        ids, packed = self._columns(["id", "end / 1000 << 3 | 2 * severity + background"], source, [*clauses.values()])
        for wanted in matching:
            order = np.argsort(ids)
            order = order[among(ids[order], wanted)]
            ids, packed = ids[order], packed[order]
        order = np.argsort(packed, kind="stable")[::-1]
        ids, packed = ids[order], packed[order]
        found = np.rec.fromarrays([ids, (packed >> 3) * 1000, packed >> 1 & 3, packed & 1], FOUND)
        return found.view(FOUND, np.ndarray)

    def incident(self, incident: int, with_flows: bool = True) -> Stored | None:
        columns = f"alert, {'flows' if with_flows else 'NULL'}, status, marked, sensor, evidence"
        query = f"SELECT {columns} FROM incidents JOIN details ON incident = id WHERE id = ?"
        row = self.connection.execute(query, (incident,)).fetchone()
        return row and Stored(alert_from(*row[:2]), *row[2:])

    def incidents(self, found: np.ndarray) -> Iterator[Stored]:
        """Those that are still stored, without their flows."""
        return filter(None, (self.incident(incident, with_flows=False) for incident in found["id"].tolist()))

    def marked(self) -> list[Stored]:
        """The incidents that a person has marked false or handled."""
        return [stored for status in ("false", "handled") for stored in self.incidents(self.find(Selection(status)))]

    def count(self, table: str) -> int:
        return self.connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0]

    def stories(self, limit: int, offset: int = 0) -> list[Story]:
        """The likeliest host first."""
        query = "SELECT host, incidents FROM hosts ORDER BY risk DESC, incidents DESC, host LIMIT ? OFFSET ?"
        return [self._story(*row) for row in self.connection.execute(query, (limit, offset)).fetchall()]

    def story(self, host: str) -> Story | None:
        row = self.connection.execute("SELECT incidents FROM hosts WHERE host = ?", (host,)).fetchone()
        return row and self._story(host, *row)

    def suspects(self, limit: int, offset: int = 0, source: str = "") -> list[Suspect]:
        """The most suspect first."""
        query = "SELECT suspect FROM suspects WHERE ? IN ('', source) ORDER BY score DESC, id LIMIT ? OFFSET ?"
        return [from_json(Suspect, text) for (text,) in self.connection.execute(query, (source, limit, offset))]

    def sensors(self) -> list[Health]:
        """Live sensors first, and then the latest first."""
        rows = self.connection.execute("SELECT health FROM sensors ORDER BY stored DESC")
        return sorted((from_json(Health, text) for (text,) in rows), key=lambda health: not health.live)

    def last_activity(self, host: str) -> int | None:
        [(minute,)] = self.connection.execute("SELECT max(minute) FROM activity WHERE host = ?", (host,))
        return None if minute is None else minute * MINUTE

    def activity(self, host: str, start: int, end: int) -> list[tuple[int, ...]]:
        """For each minute with traffic: its time, flows, flagged flows, and bytes sent and received."""
        query = (
            "SELECT minute * ?, flows, flagged, sent, received FROM activity WHERE host = ? AND minute BETWEEN ? AND ?"
        )
        return self.connection.execute(query, (MINUTE, host, start // MINUTE, end // MINUTE)).fetchall()

    def hosts_named(self, name: str) -> list[str]:
        query = "SELECT DISTINCT host FROM names WHERE name = ? COLLATE NOCASE LIMIT ?"
        return [host for (host,) in self.connection.execute(query, (printable(name), MOST_NAMESAKES))]

    def _matching(self, term: str) -> np.ndarray:
        ranges = map(term_range, (term, *self.hosts_named(term)))
        return np.concatenate([self._columns(["incident"], "terms WHERE term BETWEEN ? AND ?", r)[0] for r in ranges])

    def _name(self, host: str) -> str:
        row = self.connection.execute("SELECT name FROM names WHERE host = ? ORDER BY origin", (host,)).fetchall()
        return row[0][0] if row else ""

    def _hosts_of(self, controller: str) -> list[str]:
        query = "SELECT DISTINCT host FROM controlled WHERE controller = ? ORDER BY host LIMIT ?"
        return [host for (host,) in self.connection.execute(query, (printable(controller), MOST_LINKED))]

    def _story(self, host: str, count: int) -> Story:
        query = (
            "SELECT alert FROM steps JOIN details USING (incident) WHERE host = ? AND sign = ? "
            "ORDER BY weight DESC, end DESC, incident DESC LIMIT ?"
        )
        signs = self.connection.execute("SELECT DISTINCT sign FROM steps WHERE host = ?", (host,)).fetchall()
        texts = [text for sign in signs for (text,) in self.connection.execute(query, (host, *sign, STEPS_PER_SIGN))]
        return story_of(host, (steps_of(alert_from(text), [host])[host] for text in texts), count, self._controlled)

    def _columns(self, columns: Sequence[str], source: str, values: Sequence[Any]) -> list[np.ndarray]:
        """Whole numbers. They come as one text for each column, which is several times faster than a row at a time."""
        joined = ", ".join(f"group_concat({column})" for column in columns)
        texts = self.connection.execute(f"SELECT {joined} FROM {source}", values).fetchone()
        return [np.fromstring(text or "", np.int64, sep=",") for text in texts]
