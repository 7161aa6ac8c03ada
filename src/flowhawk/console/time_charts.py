"""The console's charts, from the store."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from flowhawk.alerts.alert import Alert
from flowhawk.outputs.charts import Bars, TimeChart
from flowhawk.outputs.store.activity import ALL_TRAFFIC
from flowhawk.outputs.store.database import now
from flowhawk.outputs.store.reading import Reader
from flowhawk.outputs.timeline import STEPS
from flowhawk.outputs.wording import LAST_TIME
from flowhawk.schema.flow import DAY, MINUTE

MOST_BARS = 120
MARGIN = 10 * MINUTE


def incident_chart(found: np.ndarray, span: int) -> TimeChart | None:
    """How many of the incidents ended in each step of time, over at most the span up to the latest."""
    if not len(found):
        return None
    found = found[found["end"] >= int(found["end"][0]) - span]
    start, step, count = _steps(int(found["end"][-1]) - MARGIN, int(found["end"][0]) + MARGIN)
    high, lesser = _sums([found["end"], found["severity"] == 1, found["severity"] > 1], start, step, count)
    rows = Bars("High severity", high, "flagged", "incident"), Bars("Lesser", lesser, "benign", "incident")
    return TimeChart(start, step, rows)


def traffic_chart(
    reader: Reader,
    host: str,
    incidents: Sequence[Alert] = (),
    span: tuple[int, int] | None = None,
    longest: int = 7 * DAY,
) -> TimeChart | None:
    """The host's traffic with its incidents under it, over the span, or else up to its latest traffic."""
    first, last = span or (0, max([reader.last_activity(host) or 0, *(alert.end for alert in incidents)]))
    first = max(first, last - longest)
    minutes = reader.activity(host, first, last)
    if not minutes:
        return None
    incidents = [alert for alert in incidents if alert.end >= first]
    start, step, count = _steps(first if span else max(first, minutes[0][0] - MARGIN), last)
    flows, flagged, sent, received = _sums(list(np.array(minutes).T), start, step, count)
    names = ("Sent by callers", "Sent back") if host == ALL_TRAFFIC else ("Sent", "Received")
    rows = [Bars("Flows", flows, "benign"), *([Bars("Flagged flows", flagged, "flagged")] if any(flagged) else [])]
    rows += [Bars(names[0], sent, "c0", "B"), Bars(names[1], received, "c4", "B")]
    return TimeChart(start, step, rows, incidents)


def flow_chart(reader: Reader) -> TimeChart | None:
    """All flows, over the last day that had any."""
    chart = traffic_chart(reader, ALL_TRAFFIC, longest=DAY)
    return chart and replace(chart, rows=[row for row in chart.rows if row.unit == "flow"])


def around(alert: Alert) -> tuple[int, int]:
    margin = min(max((alert.end - alert.start) // 4, MARGIN), DAY)
    return alert.start - margin, min(alert.end + margin, max(alert.end, now()))


def _steps(first: int, last: int) -> tuple[int, int, int]:
    """The start, width and number of bars that cover the times."""
    first, last = np.clip([first, last], 0, LAST_TIME).tolist()
    step = next(step for step in STEPS if step >= MINUTE and last // step - first // step < MOST_BARS)
    return first - first % step, step, last // step - first // step + 1


def _sums(table: Sequence[np.ndarray], start: int, step: int, count: int) -> list[list[int]]:
    """The first column holds times. Each of the others is summed by bar."""
    bars = ((table[0] - start) // step).clip(0, count - 1)
    return [np.bincount(bars, column, count).astype(np.int64).tolist() for column in table[1:]]
