"""The HTML report of `evaluate`, `compare` and `reproduce`."""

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
    curves, comparisons = _curves(runs) if result["kind"] != "reproduce" else [], _comparisons(runs)
    comparisons += [_models(result["models"])] if "models" in result else []
    write_page(Page("study").render(result=result, runs=runs, curves=curves, comparisons=comparisons), Path(path))


def _models(models: list[dict[str, Any]]) -> Plot:
    """Henry's Figure 12."""
    series = [Series(model["name"], [Point(model["features"], model["accuracy"])]) for model in models]
    x = number_axis("Features", [model["features"] for model in models], "{:.0f}".format, finest=1)
    y = _axis("accuracy", [model["accuracy"] for model in models])
    return Plot("Figure 12: accuracy of each model", x, y, series, joined=False)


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


def _share_axis(title: str) -> Axis:
    return Axis(title, 0, 1, (0, 0.5, 1), _percent)


def _precision_against_recall(curve: dict[str, Any]) -> list[Point]:
    points = _points(zip(curve["recall"], curve["precision"], strict=True))
    points.sort(key=lambda point: (point.x, -point.y))
    # Rows tied at the top score start the curve part-way; their precision holds back to recall 0.
    return [Point(0, point.y) for point in points[:1]] + points


def _trade_offs(run: Run) -> list[Plot]:
    plots = []
    for name, curve in run["curves"].items():
        if name == "attack":  # With two classes, this repeats "any attack".
            continue
        area, series = curve["average_precision"], Series(name, _precision_against_recall(curve))
        remark = "" if area is None else f"average precision {area:.4f}"
        plots.append(Plot(name, _share_axis("Recall"), _share_axis("Precision"), [series], remark=remark))
    return plots


def _curves(runs: list[Run]) -> list[Plot]:
    """Any attack against benign, with a line for each architecture."""
    curves = {run["architecture"]: run["curves"]["any attack"] for run in runs if run.get("roc_auc") is not None}
    if not curves:
        return []
    rates = Axis("False alarm rate (log scale)", 1e-4, 1, (1e-4, 1e-3, 1e-2, 0.1, 1), _percent, logarithmic=True)
    roc = [Series(n, _points(zip(c["false_positive_rate"], c["recall"], strict=True))) for n, c in curves.items()]
    trade_offs = [Series(name, _precision_against_recall(curve)) for name, curve in curves.items()]
    return [
        Plot("ROC", rates, _share_axis("Detection rate"), roc),
        Plot("Precision against recall", _share_axis("Recall"), _share_axis("Precision"), trade_offs),
    ]


def _comparisons(runs: list[Run]) -> list[Plot]:
    plots = []
    for title, x_key, y_key in (
        ("Prediction time against input size", "bytes", "predict_seconds"),
        ("Accuracy against prediction time", "predict_seconds", "accuracy"),
        ("Accuracy against training time", "train_seconds", "accuracy"),
        ("Accuracy against model size", "model_bytes", "accuracy"),
    ):
        by_architecture: dict[str, list[Point]] = defaultdict(list)
        for run in runs:
            by_architecture[run["architecture"]] += _points([(run.get(x_key), run[y_key], run["name"])])
        points = [point for points in by_architecture.values() for point in points]
        if len({point.x for point in points}) > 1:
            x, y = _axis(x_key, [point.x for point in points]), _axis(y_key, [point.y for point in points])
            plots.append(Plot(title, x, y, [Series(*pair) for pair in by_architecture.items()], joined=False))
    return plots


def _axis(key: str, values: list[float]) -> Axis:
    if key == "accuracy":
        return number_axis("Accuracy", values, _percent)
    if key in ("bytes", "model_bytes"):
        return size_axis("Input size" if key == "bytes" else "Model size", values, lambda size: short_number(size, "B"))
    return size_axis("Training time" if key == "train_seconds" else "Prediction time", values, "{:,.5g} s".format)
