"""The geometry of charts, in percent of the plot, for the templates to draw."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from flowhawk.alerts.alert import Alert
from flowhawk.outputs.timeline import STEPS
from flowhawk.outputs.wording import moment, short_number
from flowhawk.schema.flow import DAY, HOUR, MINUTE, SECOND
from flowhawk.schema.text import count_text

MOST_TICKS = 5
LOG_FROM = 50
"""Sizes or times that differ by this factor get a logarithmic axis."""

_TIME_TICKS = sorted({*STEPS, 2 * SECOND, 20 * SECOND, 2 * MINUTE, 15 * MINUTE, 2 * HOUR})


class Tick(NamedTuple):
    place: float
    label: str


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    marks: Sequence[float]
    label: Callable[[float], str]
    logarithmic: bool = False

    def place(self, value: float) -> float:
        scale: Callable[[float], float] = math.log if self.logarithmic else float
        value = min(max(value, self.low), self.high)
        return round(100 * (scale(value) - scale(self.low)) / (scale(self.high) - scale(self.low)), 2)

    @property
    def ticks(self) -> list[Tick]:
        return [Tick(self.place(mark), self.label(mark)) for mark in self.marks]


def number_axis(title: str, values: Sequence[float], label: Callable[[float], str], finest: float = 1e-4) -> Axis:
    """Round ends that take in the values, with ticks no closer than `finest`."""
    low, high = min(values, default=0), max(values, default=1)
    rough = max((high - low) / MOST_TICKS, finest, abs(high) * 1e-5)
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough * 0.999)
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    if first == last:
        first, last = (first - 1, last) if first > 0 else (first, last + 1)
    marks = [step * count for count in range(first, last + 1)]
    return Axis(title, marks[0], marks[-1], marks, label)


def size_axis(title: str, values: Sequence[float], label: Callable[[float], str]) -> Axis:
    """From zero, or logarithmic where the small values would be lost."""
    if min(values) <= 0 or max(values) / min(values) < LOG_FROM:
        return number_axis(title, [0, *values], label)
    marks = [
        10.0**power for power in range(math.floor(math.log10(min(values))), math.ceil(math.log10(max(values))) + 1)
    ]
    return Axis(f"{title} (log scale)", marks[0], marks[-1], marks, label, logarithmic=True)


def time_axis(start: int, end: int) -> Axis:
    step = next(step for step in _TIME_TICKS if (end - start) / step <= MOST_TICKS + 1)
    if step >= DAY:
        form = "%Y-%m-%d"
    elif end - start > DAY:
        form = "%d %b %H:%M"
    else:
        form = "%H:%M" if step >= MINUTE else "%H:%M:%S" if step >= SECOND else "%M:%S.%f"
    marks = range(-(-start // step) * step, end + 1, step)
    return Axis("UTC", start, end, marks, lambda time: moment(int(time)).strftime(form)[: -3 if "%f" in form else None])


class Bars(NamedTuple):
    """One row of a time chart."""

    name: str
    counts: Sequence[int]
    tone: str
    unit: str = "flow"
    """A noun, or "B" for bytes."""

    def text(self, count: int) -> str:
        return short_number(count, "B") if self.unit == "B" else count_text(count, self.unit)


@dataclass(frozen=True)
class TimeChart:
    """Rows of bars over even steps of time, and under them a lane for each kind of incident."""

    start: int
    step: int
    rows: Sequence[Bars]
    incidents: Sequence[Alert] = ()

    @property
    def axis(self) -> Axis:
        return time_axis(self.start, self.start + self.step * len(self.rows[0].counts))

    @property
    def lanes(self) -> dict[str, list[Alert]]:
        lanes: dict[str, list[Alert]] = {}
        for alert in sorted(self.incidents, key=lambda alert: alert.start):
            lanes.setdefault(alert.kind, []).append(alert)
        return lanes


class Point(NamedTuple):
    x: float
    y: float
    name: str = ""


class Series(NamedTuple):
    name: str
    points: list[Point]


@dataclass(frozen=True)
class Plot:
    title: str
    x: Axis
    y: Axis
    series: list[Series]
    joined: bool = True
    """Lines, or else a mark for each point."""
    remark: str = ""

    def line(self, series: Series) -> str:
        places = (f"{self.x.place(point.x):g},{100 - self.y.place(point.y):.4g}" for point in series.points)
        return " ".join(places)
