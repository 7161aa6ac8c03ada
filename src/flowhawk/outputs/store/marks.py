"""A person's verdict on an incident, and the rule by which a false one stays silent."""

import sqlite3
from dataclasses import dataclass

from flowhawk.alerts.alert import Alert
from flowhawk.alerts.allow import Allow
from flowhawk.alerts.services import protocol_and_port
from flowhawk.outputs.coverage import mark_label
from flowhawk.outputs.store.database import now, transaction
from flowhawk.outputs.store.records import alert_from, from_json, to_json
from flowhawk.outputs.store.writing import put_steps, rank, remove_steps
from flowhawk.outputs.wording import printable
from flowhawk.schema.errors import InputError
from flowhawk.schema.flow import TCP, UDP

STATUSES = ("open", "handled", "false")


@dataclass(frozen=True)
class Rule:
    """What a mark silences: traffic that matches every field."""

    family: str
    sources: tuple[str, ...]
    targets: tuple[str, ...]
    services: tuple[tuple[int, int | None], ...]
    """Pairs of protocol and port. None is any port."""
    domains: tuple[str, ...] = ()
    """If there are any, traffic to `targets` is silenced only for these domains."""
    direct_targets: tuple[str, ...] = ()
    """Further targets, to which traffic is silenced whatever its domain."""

    def entries(self, incident: int) -> list[Allow]:
        """The rule as allow-list entries, one for each protocol and kind of target."""
        return [
            Allow(
                sources=self.sources,
                targets=targets,
                protocol=protocol,
                ports=tuple(port for number, port in self.services if number == protocol and port is not None),
                families=(self.family,),
                domains=domains,
                label=mark_label(incident),
            )
            for targets, domains in ((self.targets, self.domains), (self.direct_targets, ()))
            if targets
            for protocol in dict.fromkeys(protocol for protocol, _ in self.services)
        ]

    def __str__(self) -> str:
        return "; ".join(map(str, self.entries(0)))


@dataclass(frozen=True)
class Mark:
    incident: int
    marked: int
    message: str
    rule: Rule
    hidden: int
    """Flagged flows that it has silenced."""

    @property
    def entries(self) -> list[Allow]:
        return self.rule.entries(self.incident)


def rule_of(alert: Alert) -> Rule:
    services = [(int(flow["protocol"]), int(flow["dport"])) for flow in alert.flows]
    services += [protocol_and_port(service) for service, _ in alert.services]
    by_port = alert.family != "scan"  # A scan's ports differ from one run to the next.
    covered = tuple(
        dict.fromkeys((number, port if by_port and number in (TCP, UDP) else None) for number, port in services)
    )
    sources, targets = alert.all_sources or alert.sources, alert.all_targets or alert.targets
    if not alert.relays:
        return Rule(alert.family, sources, targets, covered)
    # A resolver or a proxy would carry the host's next incident too, so it is silenced only for this one's domains.
    direct = tuple(target for target in targets if target not in alert.relays)
    return Rule(alert.family, sources, alert.relays, covered, alert.names, direct)


def set_status(connection: sqlite3.Connection, incident: int, status: str) -> Rule | None:
    """Return the rule that is now in force, if the status is false. Any other status lifts the rule."""
    if status not in STATUSES:
        raise InputError(f"an incident cannot be marked {status!r}: choose from {', '.join(STATUSES)}")
    with transaction(connection):
        stored = connection.execute("SELECT alert, flows FROM details WHERE incident = ?", (incident,)).fetchone()
        lifted = status != "false" and connection.execute("DELETE FROM marks WHERE incident = ?", (incident,)).rowcount
        if not stored and not lifted:
            raise InputError(f"there is no incident {incident}; flowhawk incidents lists them")
        if not stored:
            return None
        alert = alert_from(*stored)
        connection.execute("UPDATE incidents SET status = ?, marked = ? WHERE id = ?", (status, now(), incident))
        rank(connection, put_steps(connection, alert))
        if status != "false":
            return None
        rule = rule_of(alert)
        connection.execute(
            "INSERT INTO marks (incident, marked, message, rule) VALUES (?, ?, ?, ?) "
            "ON CONFLICT (incident) DO UPDATE SET marked = excluded.marked, rule = excluded.rule",
            (incident, now(), printable(alert.message), to_json(rule)),
        )
        return rule


def set_handled(connection: sqlite3.Connection, host: str) -> None:
    """Mark every incident in a host's story as handled."""
    with transaction(connection):
        incidents = connection.execute("SELECT incident FROM steps WHERE host = ?", (host,)).fetchall()
        connection.executemany(f"UPDATE incidents SET status = 'handled', marked = {now()} WHERE id = ?", incidents)
        rank(connection, remove_steps(connection, incidents))


def marks(connection: sqlite3.Connection, limit: int = -1, offset: int = 0) -> list[Mark]:
    """The latest first."""
    query = "SELECT incident, marked, message, rule, hidden FROM marks ORDER BY marked DESC LIMIT ? OFFSET ?"
    rows = connection.execute(query, (limit, offset))
    return [Mark(incident, at, message, from_json(Rule, rule), hidden) for incident, at, message, rule, hidden in rows]
