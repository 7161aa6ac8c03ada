"""The HTML report of a detection run."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np

from flowhawk.alerts.alert import Alert
from flowhawk.alerts.stories import shared_controllers
from flowhawk.outputs import coverage
from flowhawk.outputs.charts import Bars, TimeChart
from flowhawk.outputs.findings import Findings, gravity
from flowhawk.outputs.host_counts import HostCounts
from flowhawk.outputs.page import Page, write_page
from flowhawk.outputs.sink import RunInfo
from flowhawk.outputs.timeline import Timeline
from flowhawk.schema.files import check_output
from flowhawk.schema.settings import WholeFile
from flowhawk.schema.tally import Tally

MOST_BYTES = 4_500_000
"""The largest report, which still passes as a mail attachment."""
MOST_ROWS = 400
"""The length of each list in the report. It is halved until the page fits."""
NOTABLE_FACTOR = 10
"""The list of hosts grows up to this many times, to hold those with flagged flows or incidents."""
HOST_CAPACITY = 50_000

_FOLDERS = re.compile(r"(?<![\w/:.])/(?:[^\s/]+/)+")


class ReportSink(Findings):
    def __init__(self, path: str | Path, sources: Sequence[str | Path]) -> None:
        super().__init__(MOST_ROWS)
        self._path = Path(path)
        check_output(self._path)
        self._sources = ["standard input" if source == "-" else Path(source).name or str(source) for source in sources]
        parents = {Path(source).parent for source in sources}
        folders = {f"{form}{os.sep}" for parent in parents for form in (parent, parent.absolute()) if form.name}
        self._folders = sorted(folders, key=len, reverse=True)
        self._page = Page("report", ["findings", "search"])
        self._timeline = Timeline()
        self._hosts = HostCounts(HOST_CAPACITY)

    @classmethod
    def start(cls, run: RunInfo, report: WholeFile) -> Self:
        return cls(report, run.titles)

    def alert(self, alert: Alert) -> None:
        super().alert(alert)
        self._hosts.watch((*alert.own_hosts, *alert.sources, *alert.targets))

    def traffic(self, flows: np.ndarray, flagged: np.ndarray) -> None:
        if len(flows):
            self._timeline.add(flows["start"], flagged)
            self._hosts.add(flows, flagged)

    def include(self, timeline: Timeline, hosts: HostCounts) -> None:
        """Traffic that was counted elsewhere, as on a cluster."""
        self._timeline.include(timeline)
        self._hosts.include(hosts)

    def close(self, tally: Tally) -> None:
        rows = MOST_ROWS
        while len(page := self._render(tally, rows)) > MOST_BYTES and rows:
            rows //= 2
        write_page(page, self._path)

    def _render(self, tally: Tally, rows: int) -> bytes:
        incidents = sorted(self.incidents(rows), key=lambda alert: alert.background)
        numbers = {alert.incident: number for number, alert in enumerate(incidents, 1)}
        drawn = [alert for alert in incidents if alert.end >= self._timeline.first]  # Not those of an earlier run.
        columns = self._timeline.columns([time for alert in drawn for time in (alert.start, alert.end)])
        chart = None
        if columns:
            benign, flagged = columns.benign.tolist(), columns.flagged.tolist()
            bars = Bars("Benign flows", benign, "benign"), Bars("Flagged flows", flagged, "flagged")
            chart = TimeChart(columns.start, columns.step, bars, drawn)
        roles = _roles(incidents)
        self._hosts.watch(roles)
        notable = self._hosts.notable_count()
        stories = self.stories.ranked(rows // 4)
        return self._page.render(
            findings=self,
            sources=self._sources,
            tally=tally,
            coverage=coverage,
            without_folders=self._without_folders,
            rows=rows,
            timeline=self._timeline,
            chart=chart,
            strays=columns and columns.strays,
            stories=stories,
            shared=shared_controllers(stories),
            incidents=incidents,
            numbers=numbers,
            gravest=min(incidents, key=gravity, default=None),
            families=Counter(alert.family for alert in incidents).most_common(),
            suspects=self.suspects()[: rows // 4],
            hosts=self._hosts.notable(min(max(rows, notable), NOTABLE_FACTOR * rows)),
            notable=notable,
            host_counts=self._hosts,
            roles=roles,
            unlisted_ends=len(incidents) < self.incident_counts.total() or any(map(_has_unlisted_ends, incidents)),
            name_of=self.host_names.get,
            host_link=lambda address: "#incidents",
            incident_link=lambda incident: f"#incident-{numbers[incident]}" if incident in numbers else None,
        )

    def _without_folders(self, text: str) -> str:
        """A report is passed on, and should not show where its maker keeps files."""
        for folder in self._folders:
            text = re.sub(rf"(?<![\w/]){re.escape(folder)}", "", text) if folder in text else text
        return _FOLDERS.sub("", text)


def _has_unlisted_ends(alert: Alert) -> bool:
    listed = len(alert.all_sources or alert.sources) + len(alert.all_targets or alert.targets)
    return listed < alert.source_count + alert.target_count


def _roles(incidents: Sequence[Alert]) -> dict[str, list[tuple[Alert, str]]]:
    """The incidents of each host, and whether it is their source or their target."""
    roles = defaultdict(list)
    for alert in incidents:
        sources = dict.fromkeys(alert.all_sources or alert.sources, "source")
        for address, role in (dict.fromkeys(alert.all_targets or alert.targets, "target") | sources).items():
            roles[address].append((alert, role))
    return roles
