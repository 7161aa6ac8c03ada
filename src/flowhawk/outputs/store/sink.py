"""The output that writes a run to the store, and brings the store's marks into the running detector."""

import sqlite3
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from flowhawk.alerts.alert import Alert, Suspect
from flowhawk.alerts.policy import Policy
from flowhawk.outputs import coverage
from flowhawk.outputs.host_names import CONFIGURED, HostNames
from flowhawk.outputs.outage import Outage, log
from flowhawk.outputs.sink import RunInfo, Sink
from flowhawk.outputs.store import database, limits, writing
from flowhawk.outputs.store.activity import SUM_AT, Activity, put_activity
from flowhawk.outputs.store.health import HEARTBEAT, Health, Rates
from flowhawk.outputs.store.marks import marks
from flowhawk.outputs.store.pending import Pending
from flowhawk.outputs.wording import printable
from flowhawk.schema.errors import InputError
from flowhawk.schema.flow import MINUTE
from flowhawk.schema.settings import Count
from flowhawk.schema.tally import Tally
from flowhawk.schema.text import some_text

LIVE_PATIENCE = 20
"""Milliseconds that a live run waits for another writer. What it could not write waits in memory."""
WRITE_EVERY = 0.25
"""Seconds for which alerts wait in a run over files, or after a write has failed. Otherwise each is written at once."""
MOST_LISTED = 200
"""Entries of the allow-list, and of the baseline, that the console shows."""
UNSTORED = "alerts that could not be stored"
EVICTED = "stored incidents, removed to stay within store_megabytes"


class StoreSink(Sink):
    def __init__(self, run: RunInfo, folder: Path, days: int = limits.DAYS, megabytes: int = limits.MEGABYTES) -> None:
        self._path, self._days, self._megabytes = database.create(folder), days, megabytes
        self._connection = database.connect(self._path)
        titles = run.titles if run.live else [Path(title).name or title for title in run.titles]
        name, now = printable(some_text(titles, most=3) + (f" on {run.sensor}" if run.live else "")), database.now()
        self._health = Health(name, run.live, now, now, evidence=str(run.evidence.resolve()) if run.evidence else "")
        self._pending, self._names, self._activity, self._rates = Pending(), HostNames(), Activity(), Rates()
        self._outage = Outage(str(self._path), UNSTORED)
        self._policy = Policy()
        self._marks_seen: object = None
        self._hidden: Counter[int] = Counter()
        self._flows = self._flows_told = self._evicted = self._tidied = 0
        self._next_write = 0.0
        with database.explained(self._path):
            ranked = self._connection.execute("SELECT host FROM hosts ORDER BY risk DESC LIMIT 100").fetchall()
        self._activity.watch(host for (host,) in reversed(ranked))
        if run.live:
            self._connection.execute(f"PRAGMA busy_timeout = {LIVE_PATIENCE}")

    @classmethod
    def start(cls, run: RunInfo, store_days: Count = limits.DAYS, store_megabytes: Count = limits.MEGABYTES) -> Sink:
        """A live sensor goes on without a store that it cannot open."""
        assert run.state
        try:
            return cls(run, run.state, store_days, store_megabytes)
        except (InputError, OSError) as error:
            if not run.live:
                raise
            log.warning("Incidents are not stored, and marks are not in force: %s", error)
            return Sink()

    def policy(self, policy: Policy) -> None:
        self._policy, self._marks_seen, self._tidied = policy, None, 0
        self._names.configure(policy.home, {})
        self._health = replace(self._health, allowed=_listed(policy.allow), learnt=_listed(policy.learnt))
        self._load_marks()

    def alert(self, alert: Alert) -> None:
        self._outage.lost += self._pending.add_alert(alert)
        self._activity.watch(
            (*alert.targets[:2], *alert.sources[: 0 if alert.background else 2], *alert.own_hosts[:32])
        )
        if time.monotonic() >= self._next_write or (self._pending.is_large and not self._outage.failing):
            self._write()

    def suspect(self, suspect: Suspect) -> None:
        self._pending.add_suspect(suspect)

    def names(self, names: np.ndarray) -> None:
        self._pending.add_names(self._names.add(names))

    def traffic(self, flows: np.ndarray, flagged: np.ndarray) -> None:
        self._flows += len(flows)
        if len(flows):
            self._activity.add(flows, flagged)
        if self._activity.fresh_flows >= SUM_AT:
            self._pending.add_activity(self._activity.take())
            self._write()

    def tick(self, now: int, tally: Tally) -> None:
        self._load_marks()
        tidy = abs(now - self._tidied) >= MINUTE
        if tidy or self._activity.has_new_hosts:
            self._pending.add_activity(self._activity.take())
        if tidy or abs(now - self._health.heartbeat) >= HEARTBEAT:
            self._beat(now, tally)
        self._write()
        if tidy and not self._tidy(now):
            self._tidied = now

    def close(self, tally: Tally) -> None:
        self._pending.add_activity(self._activity.take())
        self._health = replace(self._health, ended="finished")
        self._beat(database.now(), tally)
        self._finish()
        self._outage.add_to(tally)
        tally.skip(EVICTED, self._evicted)

    def abort(self) -> None:
        self._pending.health = replace(self._health, ended="failed", heartbeat=database.now())
        self._finish()

    def failure(self) -> str | None:
        return f"{self._path}: {self._outage.lost:,} {UNSTORED}" if self._outage.lost else None

    def _finish(self) -> None:
        self._connection.execute(f"PRAGMA busy_timeout = {1000 * database.PATIENCE}")
        self._write()
        while self._tidy(database.now()):
            pass
        self._outage.lost += len(self._pending.alerts)
        self._connection.close()

    def _beat(self, now: int, tally: Tally) -> None:
        self._outage.add_to(tally)
        tally.skip(EVICTED, self._evicted)
        hidden = coverage.hidden_by_mark(tally)
        self._pending.hidden += hidden - self._hidden
        packet_rate, flow_rate, drop_rate = self._rates.at(now, self._flows, tally)
        self._health = self._pending.health = replace(
            self._health.with_counts(tally),
            heartbeat=now,
            last_flow=now if self._flows > self._flows_told else self._health.last_flow,
            packet_rate=packet_rate,
            flow_rate=flow_rate,
            drop_rate=drop_rate,
        )
        self._hidden, self._flows_told, self._evicted = hidden, self._flows, 0

    def _write(self) -> None:
        pending, name, now = self._pending, self._health.name, database.now()
        if not pending:
            return
        try:
            with database.transaction(self._connection):
                writing.put_suspects(self._connection, pending.suspects.values(), now)
                writing.reopen(self._connection, coverage.outgrown_marks(pending.alerts.values(), self._policy.marks))
                writing.put_alerts(self._connection, pending.alerts.values(), self._health, now)
                writing.put_names(self._connection, pending.names, now)
                put_activity(self._connection, pending.activity, name, self._health.started, now)
                writing.put_health(self._connection, pending.health, pending.hidden, now)
        except sqlite3.Error as error:
            self._fail(error)
        else:
            self._pending = Pending()
            self._outage.recover()
        self._next_write = 0 if self._health.live and not self._pending else time.monotonic() + WRITE_EVERY

    def _tidy(self, now: int) -> bool:
        """Take one step towards the limits, and return whether more are needed."""
        configured = {(address, CONFIGURED): name for address, name in self._policy.hosts.items()}
        try:
            with database.transaction(self._connection):
                writing.put_names(self._connection, configured, now)  # Each time, so that they never age out.
                more = limits.remove_old(self._connection, now, self._days)
                evicted = limits.shrink(self._connection, self._megabytes)
            self._connection.executescript("PRAGMA incremental_vacuum")
        except sqlite3.Error as error:
            self._fail(error)
            return False
        self._evicted += evicted or 0
        return more or evicted is not None

    def _load_marks(self) -> None:
        try:
            seen = self._connection.execute("SELECT count(*), max(marked) FROM marks").fetchall()
            if seen != self._marks_seen:
                self._policy.set_marks([entry for mark in marks(self._connection) for entry in mark.entries])
                self._marks_seen = seen
        except sqlite3.Error as error:
            self._fail(error)

    def _fail(self, error: sqlite3.Error) -> None:
        """Another writer's turn is no outage, unless much is waiting."""
        if getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_BUSY or self._pending.is_large:
            self._outage.fail(OSError(str(error)))


def _listed(entries: Sequence[object]) -> tuple[str, ...]:
    more = [f"and {len(entries) - MOST_LISTED:,} more"] if len(entries) > MOST_LISTED else []
    return (*map(str, entries[:MOST_LISTED]), *more)
