"""The view at the foot of a terminal: rates, drops, top hosts and recent alerts."""

from collections import deque
from contextlib import suppress
from typing import NamedTuple, Self

import numpy as np
from rich import box
from rich.cells import cell_len
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.panel import Panel
from rich.table import Column, Table
from rich.text import Text

from flowhawk.alerts.alert import Alert
from flowhawk.outputs.findings import Findings
from flowhawk.outputs.host_counts import HostCounts
from flowhawk.outputs.screen import Line, styled
from flowhawk.outputs.terminal import SEVERITY_STYLES
from flowhawk.outputs.wording import duration_text, moment, printable, short_number
from flowhawk.schema.flow import SECOND
from flowhawk.schema.tally import DROPPED, Tally
from flowhawk.schema.text import count_text

ROWS = 4
"""How many hosts and how many alerts are shown. The whole view must fit a terminal of 24 lines."""
HOST_WINDOW = 60 * SECOND
"""Top hosts cover between one and two of these."""
HOST_CAPACITY = 2000
HISTORY = 120
BARS = "▁▂▃▄▅▆▇█"


class _Reading(NamedTuple):
    time: int
    packets: int
    bits: int
    flows: int
    drops: int


class LinkView:
    def __init__(self, title: str, console: Console) -> None:
        self._title = printable(title)
        self._readings: deque[_Reading] = deque(maxlen=HISTORY)
        self._alerts: deque[Alert] = deque(maxlen=ROWS)
        self._hosts = deque([HostCounts(HOST_CAPACITY)], maxlen=2)
        self._first_tick = self._window_start = 0
        self._live = Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False)
        cell_len(BARS)  # rich imports its character widths on first use, which may be after root is given up.
        self._live.update(self._panel("starting", Text("Waiting for traffic.", "dim")))
        self._live.start(refresh=True)

    @classmethod
    def start(cls, title: str) -> Self | None:
        """None on a terminal that cannot redraw."""
        console = Console(stderr=True)
        return cls(title, console) if console.is_interactive else None

    def print(self, lines: list[Line]) -> None:
        """Above the view, where it scrolls away like any other output."""
        with suppress(OSError):  # A terminal that has hung up does not stop detection.
            self._live.console.print(Text("\n").join(map(styled, lines)), soft_wrap=True)

    def alert(self, alert: Alert) -> None:
        others = (earlier for earlier in self._alerts if earlier.incident != alert.incident)
        self._alerts = deque([*others, alert], maxlen=ROWS)

    def traffic(self, flows: np.ndarray, flagged: np.ndarray) -> None:
        for window in self._hosts:
            window.add(flows, flagged)

    def tick(self, now: int, tally: Tally, findings: Findings) -> None:
        if not self._readings:
            self._first_tick = self._window_start = now
        if abs(now - self._window_start) >= HOST_WINDOW:
            self._hosts.append(HostCounts(HOST_CAPACITY))
            self._window_start = now
        read = tally.read
        self._readings.append(
            _Reading(now, read["packets"], 8 * read["bytes"], findings.scored, tally.skipped[DROPPED])
        )
        status = f"{duration_text(max(now - self._first_tick, SECOND))}, "
        status += count_text(findings.incident_counts.total(), "incident")
        with suppress(OSError):
            self._live.update(
                self._panel(status, self._rates(), "", self._top_hosts(), "", self._recent()), refresh=True
            )

    def stop(self) -> None:
        with suppress(OSError):
            self._live.stop()

    def _panel(self, status: str, *parts: RenderableType) -> Panel:
        title = Text.assemble(("flowhawk", "bold"), f" {self._title} ", (f"({status})", "dim"))
        subtitle = Text("Ctrl-C stops", "dim")
        return Panel(
            Group(*parts), box.ROUNDED, title=title, title_align="left", subtitle=subtitle, subtitle_align="right"
        )

    def _rates(self) -> Table:
        readings = np.array(self._readings, float)
        changes = np.diff(readings, axis=0)
        rates = changes / np.maximum(changes[:, :1], 1) * SECOND
        table = _table(
            "Traffic", Column("a second", justify="right"), Column("in all", justify="right"), Column(ratio=1)
        )
        room = max(self._live.console.width - 36, 1)
        plain = self._live.console.options.ascii_only
        for at, name in enumerate(_Reading._fields[1:], 1):
            history, total = rates[-room:, at], readings[-1, at]
            if name in ("packets", "bits") and not total:
                continue  # A flow log has none.
            heights = np.ceil(history / max(history.max(initial=0), 1e-9) * (len(BARS) - 1)).astype(int)
            bars = "" if plain else "".join(BARS[height] for height in heights)
            style = "bold red" if name == "drops" and total else ""
            rate = short_number(round(history[-1]) if len(history) else 0)
            table.add_row(name, rate, short_number(total), Text(bars, style or "cyan"), style=style)
        return table

    def _top_hosts(self) -> Table:
        numbers = (Column(name, justify="right") for name in ("flows out", "flows in", "flagged"))
        table = _table("Top hosts, lately", *numbers, Column(ratio=1))
        for host in self._hosts[0].top(ROWS):
            flagged = host.flagged_started + host.flagged_received
            table.add_row(
                host.address,
                f"{host.started:,}",
                f"{host.received:,}",
                Text(f"{flagged:,}", "red" if flagged else "dim"),
            )
        return table

    def _recent(self) -> Group:
        lines = [
            styled(
                [
                    (f"{moment(alert.end):%H:%M:%S} ", ""),
                    (alert.kind, SEVERITY_STYLES[alert.severity]),
                    (f" {alert.message}", ""),
                ]
            )
            for alert in reversed(self._alerts)
        ]
        for line in lines:
            line.no_wrap, line.overflow = True, "ellipsis"
        return Group(Text("Recent alerts (UTC)", "bold"), *(lines or [Text("none", "dim")]))


def _table(*columns: Column | str) -> Table:
    return Table(*columns, box=None, pad_edge=False, expand=True)
