"""What a run found, gathered in bounded memory for the summary and the report."""

from collections import Counter

import numpy as np

from flowhawk.alerts.alert import Alert, Suspect
from flowhawk.alerts.policy import Policy
from flowhawk.alerts.stories import Stories
from flowhawk.outputs.coverage import hidden, marked_incidents, no_flows, outgrown_marks, unread_warning
from flowhawk.outputs.host_names import HostNames
from flowhawk.outputs.sink import Sink
from flowhawk.schema.families import ALERT_FAMILIES, BENIGN, SKIPPED
from flowhawk.schema.tally import Tally
from flowhawk.schema.text import count_text


def gravity(alert: Alert) -> tuple[int, ...]:
    """Sorts the incidents of own hosts first and background noise last, and then the gravest and largest first."""
    return not alert.own_hosts, alert.background, alert.severity, -alert.flow_count, alert.start, alert.incident


def channels_of(alert: Alert) -> list[tuple[str, str, str]]:
    """The family, source and target of each suspect that this incident replaces."""
    return [(alert.family, source, target) for source in alert.sources for target in alert.targets]


def counts_text(counts: Counter[str]) -> str:
    """The largest first. Equal counts go in the families' own order, not as they came, which a cluster changes."""
    order = (*ALERT_FAMILIES, *sorted(counts))
    return ", ".join(f"{counts[name]:,} {name}" for name in sorted(counts, key=lambda n: (-counts[n], order.index(n))))


class Findings(Sink):
    """Counts of verdicts and incidents, hosts' stories, and the latest state of `keep` incidents and suspects."""

    def __init__(self, keep: int = 0) -> None:
        self.verdict_counts: Counter[str] = Counter()
        self.incident_counts: Counter[str] = Counter()
        """By family."""
        self.unaddressed = 0
        """Scored rows that had no addresses or times, and so could not be part of an incident."""
        self.continued = 0
        """Incidents that began in an earlier run with the same state."""
        self.host_names, self._stories, self._policy = HostNames(), Stories(), Policy()
        self._keep = keep
        self._latest: dict[int, Alert] = {}
        self._open: dict[int, str] = {}
        self._suspects: dict[int, Suspect] = {}

    def policy(self, policy: Policy) -> None:
        self._policy = policy
        self.host_names.configure(policy.home, policy.hosts)

    def names(self, names: np.ndarray) -> None:
        if self._keep:
            self.host_names.add(names)

    def suspect(self, suspect: Suspect) -> None:
        self._suspects[suspect.id] = suspect
        if len(self._suspects) > 2 * self._keep:
            self._suspects = {kept.id: kept for kept in self.suspects()}

    def alert(self, alert: Alert) -> None:
        # More evidence can change an incident's family.
        if earlier := self._open.pop(alert.incident, None):
            self.incident_counts -= Counter([earlier])
        elif alert.update:
            self.continued += 1
        self.incident_counts[alert.family] += 1
        if alert.status == "open":
            self._open[alert.incident] = alert.family
        self._latest[alert.incident] = alert
        self._stories.add(alert)
        if len(self._latest) > 2 * self._keep:
            self._latest = {kept.incident: kept for kept in self.incidents()}

    def verdicts(self, records: np.ndarray, names: tuple[str, ...], has_flows: bool, source: str = "") -> None:
        counts = Counter(dict(zip(names, np.bincount(records["verdict"]).tolist(), strict=False)))
        self.verdict_counts += counts
        if not has_flows:
            self.unaddressed += len(records) - counts[SKIPPED]

    def incidents(self, most: int | None = None) -> list[Alert]:
        """The kept incidents, in order of start. Kinds take turns for the places, so that none crowds out another."""
        seen: Counter[int] = Counter()
        turns = []
        for alert in sorted(self._latest.values(), key=gravity):
            turns.append((seen[alert.signature_id], alert))
            seen[alert.signature_id] += 1
        kept = [alert for _, alert in sorted(turns, key=lambda turn: turn[0])[: self._keep][:most]]
        return sorted(kept, key=lambda alert: (alert.start, alert.incident))

    def suspects(self) -> list[Suspect]:
        """The most suspect first, without the channels that have since become incidents."""
        alerted = {channel for alert in self._latest.values() for channel in channels_of(alert)}
        short = [one for one in self._suspects.values() if (one.family, one.source, one.target) not in alerted]
        return sorted(short, key=lambda suspect: (-suspect.score, suspect.id))[: self._keep]

    def host_text(self, address: str) -> str:
        return f"{address} ({name})" if (name := self.host_names.get(address)) else address

    @property
    def stories(self) -> Stories:
        """Without the incidents that have been marked false since they began."""
        if marks := self._policy.marks:
            marked = set(marked_incidents(entry.label for entry in marks).values())
            self._stories.remove(marked - outgrown_marks(self._latest.values(), marks))
        return self._stories

    @property
    def scored(self) -> int:
        return self.verdict_counts.total() - self.verdict_counts[SKIPPED]

    @property
    def flagged(self) -> int:
        return self.scored - self.verdict_counts[BENIGN]

    def headline(self, tally: Tally) -> str:
        """The run's result in a sentence."""
        flows = count_text(self.scored, "flow")
        if self.incident_counts:
            families = counts_text(self.incident_counts)
            return f"{count_text(self.incident_counts.total(), 'incident')} in {flows}: {families}."
        if not self.scored:
            return no_flows(tally)
        if not self.unaddressed:
            return f"No incidents in {flows}{f'; {self.flagged:,} flagged' if self.flagged else ''}."
        return f"{self.flagged:,} of {flows} {'looks like an attack' if self.flagged == 1 else 'look like attacks'}."

    def advice(self) -> str:
        """Which host to look at first, in a sentence, or nothing if no own host is suspect."""
        for story in self.stories.ranked(1):
            return f"Look at {self.host_text(story.host)} first: {', '.join(story.kinds)}."
        return ""

    def is_calm(self, tally: Tally) -> bool:
        """Whether nothing was found, and nothing makes that result doubtful."""
        found = self.incident_counts or (self.unaddressed and self.flagged)
        return bool(self.scored) and not (found or unread_warning(tally) or hidden(tally) or tally.notes)

    def caveat(self) -> str:
        rows, incidents = count_text(self.unaddressed, "row"), count_text(self.continued, "incident")
        sentences = {
            f"{incidents} began in an earlier run.": self.continued,
            f"{rows} had no addresses or no times.": self.unaddressed,
            "Such rows get verdicts, but cannot be grouped into incidents.": self.unaddressed,
        }
        return " ".join(sentence for sentence, count in sentences.items() if count)
