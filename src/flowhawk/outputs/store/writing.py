"""Putting incidents in the store and taking them out, with the ranking of hosts kept in step."""

import sqlite3
from collections.abc import Iterable, Mapping

from flowhawk.alerts.alert import Alert, Suspect
from flowhawk.alerts.stories import risk_of, steps_of
from flowhawk.outputs.findings import channels_of
from flowhawk.outputs.store.health import Health
from flowhawk.outputs.store.records import pack_flows, to_json
from flowhawk.outputs.store.terms import terms_of
from flowhawk.outputs.wording import printable

# An incident that was marked handled is open again if its traffic goes on after that.
_UPSERT = """
INSERT INTO incidents (id, start, end, family, severity, background, stored) VALUES (?, ?, ?, ?, ?, ?, ?)
ON CONFLICT (id) DO UPDATE SET
    start = excluded.start, end = excluded.end, family = excluded.family, severity = excluded.severity,
    background = excluded.background, stored = excluded.stored,
    status = CASE WHEN status = 'handled' AND excluded.end > max(marked, end) THEN 'open' ELSE status END
WHERE excluded.end >= end
"""
# A later run that only closes an incident has not seen its packets.
_SENSOR_IF_NOT_GROWN = "SELECT sensor, evidence FROM details JOIN incidents ON id = incident WHERE id = ? AND end = ?"


def put_alerts(connection: sqlite3.Connection, alerts: Iterable[Alert], sensor: Health, now: int) -> None:
    """An alert that is behind the stored one, as from a second sensor, changes nothing."""
    hosts: set[str] = set()
    for alert in alerts:
        incident, family = alert.incident, printable(alert.family)
        row = incident, alert.start, alert.end, family, alert.severity, alert.background, now
        earlier = connection.execute(_SENSOR_IF_NOT_GROWN, (incident, alert.end)).fetchone()
        if not connection.execute(_UPSERT, row).rowcount:
            continue
        details = incident, *(earlier or (sensor.name, sensor.evidence)), to_json(alert), pack_flows(alert.flows)
        connection.execute("REPLACE INTO details VALUES (?, ?, ?, ?, ?)", details)
        connection.executemany("INSERT OR IGNORE INTO terms VALUES (?, ?)", [(t, incident) for t in terms_of(alert)])
        channels = [(family, source, target) for _, source, target in channels_of(alert)]
        connection.executemany("DELETE FROM suspects WHERE family = ? AND source = ? AND target = ?", channels)
        hosts |= put_steps(connection, alert)
    rank(connection, hosts)


def reopen(connection: sqlite3.Connection, incidents: Iterable[int]) -> None:
    """Put incidents that were marked false back in the open list. Their marks stay in force."""
    query = "UPDATE incidents SET status = 'open' WHERE id = ? AND status = 'false'"
    connection.executemany(query, [(incident,) for incident in incidents])


def put_steps(connection: sqlite3.Connection, alert: Alert) -> set[str]:
    """Only open incidents count against a host. Return the hosts that must be ranked again."""
    incident = (alert.incident,)
    earlier = remove_steps(connection, [incident])
    is_open = connection.execute("SELECT 1 FROM incidents WHERE id = ? AND status = 'open'", incident).fetchall()
    steps = steps_of(alert) if is_open else {}
    rows = [(host, printable(step.sign), step.weight, step.end, *incident) for host, step in steps.items()]
    connection.executemany("INSERT INTO steps VALUES (?, ?, ?, ?, ?)", rows)
    links = [(printable(controller), host, *incident) for host in steps for controller in alert.controllers]
    connection.executemany("INSERT OR IGNORE INTO controlled VALUES (?, ?, ?)", links)
    return earlier | steps.keys()


def rank(connection: sqlite3.Connection, hosts: Iterable[str]) -> None:
    for host in hosts:
        signs = connection.execute("SELECT max(weight), count(*) FROM steps WHERE host = ? GROUP BY sign", (host,))
        if rows := signs.fetchall():
            weights, counts = zip(*rows, strict=True)
            connection.execute("REPLACE INTO hosts VALUES (?, ?, ?)", (host, risk_of(weights), sum(counts)))
        else:
            connection.execute("DELETE FROM hosts WHERE host = ?", (host,))


def put_suspects(connection: sqlite3.Connection, suspects: Iterable[Suspect], now: int) -> None:
    rows = [(s.id, float(s.score), printable(s.family), s.source, s.target, now, to_json(s)) for s in suspects]
    connection.executemany("REPLACE INTO suspects VALUES (?, ?, ?, ?, ?, ?, ?)", rows)


def put_names(connection: sqlite3.Connection, names: Mapping[tuple[str, int], str], now: int) -> None:
    rows = [(host, origin, printable(name), now) for (host, origin), name in names.items()]
    connection.executemany("REPLACE INTO names VALUES (?, ?, ?, ?)", rows)


def put_health(connection: sqlite3.Connection, health: Health | None, hidden: Mapping[int, int], now: int) -> None:
    """`hidden` has the flows that each mark has silenced since the last call."""
    if health:
        connection.execute("REPLACE INTO sensors VALUES (?, ?, ?)", (health.name, now, to_json(health)))
    counts = [(count, incident) for incident, count in hidden.items()]
    connection.executemany("UPDATE marks SET hidden = hidden + ? WHERE incident = ?", counts)


def remove_steps(connection: sqlite3.Connection, incidents: list[tuple[int]]) -> set[str]:
    """Return the hosts that had them."""
    query = "SELECT host FROM steps WHERE incident = ?"
    hosts = {host for incident in incidents for (host,) in connection.execute(query, incident)}
    for table in ("steps", "controlled") if hosts else ():
        connection.executemany(f"DELETE FROM {table} WHERE incident = ?", incidents)
    return hosts


def remove_incidents(connection: sqlite3.Connection, incidents: list[tuple[int]]) -> None:
    rank(connection, remove_steps(connection, incidents))
    connection.executemany("DELETE FROM incidents WHERE id = ?", incidents)
