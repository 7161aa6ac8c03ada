"""The HTML report of `evaluate` and `reproduce`."""

import math
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from flowhawk.outputs.charts import Axis, Plot, Point, Series, number_axis, size_axis
from flowhawk.outputs.page import Page, write_page
from flowhawk.outputs.wording import short_number

Run = dict[str, Any]
"""One model scored on one set of rows, as `--json` writes it."""


def write_study(result: dict[str, Any], path: str | Path) -> None:
    """Write the result's tables, and for each run its confusion matrix and curves."""
    runs = [run | {"learning": _learning(run), "trade_offs": _trade_offs(run)} for run in result["runs"]]
    write_page(Page("study").render(result=result, runs=runs, comparisons=_comparisons(runs)), Path(path))


def _percent(share: float) -> str:
    return f"{100 * share:.5g}%"


def _points(rows: Iterable[tuple[Any, ...]]) -> list[Point]:
    """A figure that is undefined, or a loss that has blown up, is left out."""
    return [Point(*row) for row in rows if all(value is not None and math.isfinite(value) for value in row[:2])]


def _learning(run: Run) -> list[Plot]:
    plots = []
    for measure, label in (("accuracy", _percent), ("loss", "{:.4g}".format)):
        series = [
            Series(name, points)
            for name, key in (("training", measure), ("validation", f"validation_{measure}"))
            if (points := _points((epoch["epoch"], epoch.get(key)) for epoch in run["history"]))
        ]
        if points := [point for one in series for point in one.points]:
            x = number_axis("Epoch", [point.x for point in points], "{:.0f}".format, finest=1)
            y = number_axis(measure.title(), [point.y for point in points], label)
            plots.append(Plot(f"{measure.title()} by epoch", x, y, series, joined=len(run["history"]) > 1))
    return plots


def _trade_offs(run: Run) -> list[Plot]:
    recall, precision = (Axis(title, 0, 1, (0, 0.5, 1), _percent) for title in ("Recall", "Precision"))
    plots = []
    for name, curve in run["curves"].items():
        points = _points(zip(curve["recall"], curve["precision"], strict=True))
        points.sort(key=lambda point: (point.x, -point.y))
        # Rows tied at the top score start the curve part-way; their precision holds back to recall 0.
        series = Series(name, [Point(0, point.y) for point in points[:1]] + points)
        area = curve["average_precision"]
        remark = "" if area is None else f"average precision {area:.4f}"
        plots.append(Plot(name, recall, precision, [series], remark=remark))
    return plots


def _comparisons(runs: list[Run]) -> list[Plot]:
    plots = []
    for title, x_key, y_key in (
        ("Prediction time against input size", "bytes", "predict_seconds"),
        ("Accuracy against prediction time", "predict_seconds", "accuracy"),
        ("Accuracy against training time", "train_seconds", "accuracy"),
    ):
        by_architecture: dict[str, list[Point]] = defaultdict(list)
        for run in runs:
            by_architecture[run["architecture"]] += _points([(run[x_key], run[y_key], run["name"])])
        points = [point for points in by_architecture.values() for point in points]
        if len(points) > 1:
            x, y = _axis(x_key, [point.x for point in points]), _axis(y_key, [point.y for point in points])
            plots.append(Plot(title, x, y, [Series(*pair) for pair in by_architecture.items()], joined=False))
    return plots


def _axis(key: str, values: list[float]) -> Axis:
    if key == "accuracy":
        return number_axis("Accuracy", values, _percent)
    if key == "bytes":
        return size_axis("Input size", values, lambda size: short_number(size, "B"))
    return size_axis("Training time" if key == "train_seconds" else "Prediction time", values, "{:,.5g} s".format)
