"""What a run has yet to write to the store. It stays bounded while the store is locked or its disk is full."""

from collections import Counter
from dataclasses import dataclass, field

from flowhawk.alerts.alert import Alert, Suspect
from flowhawk.outputs.store.activity import Row
from flowhawk.outputs.store.health import Health

LARGE = 500
"""This many alerts are written without waiting for more."""
MOST = 10_000
"""How many alerts, how many suspects and how many names may wait."""
MOST_ROWS = 200_000


@dataclass
class Pending:
    alerts: dict[int, Alert] = field(default_factory=dict)
    suspects: dict[int, Suspect] = field(default_factory=dict)
    names: dict[tuple[str, int], str] = field(default_factory=dict)
    activity: list[Row] = field(default_factory=list)
    hidden: Counter[int] = field(default_factory=Counter)
    """Flagged flows, by the incident whose mark silenced them."""
    health: Health | None = None

    def __bool__(self) -> bool:
        return any(vars(self).values())

    @property
    def is_large(self) -> bool:
        return len(self.alerts) >= LARGE

    def add_alert(self, alert: Alert) -> int:
        """Return how many alerts were given up for it."""
        self.alerts[alert.incident] = alert
        if len(self.alerts) <= MOST:
            return 0
        del self.alerts[next(iter(self.alerts))]
        return 1

    def add_suspect(self, suspect: Suspect) -> None:
        self.suspects[suspect.id] = suspect
        if len(self.suspects) > MOST:
            self.suspects = dict(sorted(self.suspects.items(), key=lambda item: -item[1].score)[: MOST // 2])

    def add_names(self, names: dict[tuple[str, int], str]) -> None:
        if len(self.names) < MOST:
            self.names |= names

    def add_activity(self, rows: list[Row]) -> None:
        self.activity = self.activity[-MOST_ROWS:] + rows
