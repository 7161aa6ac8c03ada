"""The Python API: the commands as functions, with polars frames for results. docs/python.md has examples."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from flowhawk.alerts.alert import Alert
from flowhawk.engine.batch import Batch
from flowhawk.engine.config import settings
from flowhawk.meter.export import flow_tables
from flowhawk.model.baseline import Baseline
from flowhawk.model.file import Model
from flowhawk.outputs.findings import Findings
from flowhawk.outputs.verdicts import verdict_frame
from flowhawk.schema.columns import TIME
from flowhawk.schema.flow import FLOW
from flowhawk.schema.tally import Tally
from flowhawk.sources.finding import Source, find_sources
from flowhawk.tables.rules import read_rules

FilePath = str | PathLike[str]

_ALERT_COLUMNS: dict[str, Any] = {
    "start": TIME,
    "end": TIME,
    "family": pl.String,
    "kind": pl.String,
    "message": pl.String,
    "confidence": pl.Float64,
    "severity": pl.Int8,
    "reasons": pl.List(pl.String),
    "sources": pl.List(pl.String),
    "targets": pl.List(pl.String),
    "ports": pl.List(pl.Int32),
    **{f"{name}_count": pl.Int64 for name in ("source", "target", "port", "flow", "packet", "byte")},
    "technique": pl.String,
    "technique_name": pl.String,
    "wireshark_filter": pl.String,
    "signature_id": pl.Int64,
    "incident": pl.Int64,
    "names": pl.List(pl.String),
    "status": pl.String,
    "next_step": pl.String,
    "own_hosts": pl.List(pl.String),
    "controllers": pl.List(pl.String),
}
_SUSPECT_COLUMNS: dict[str, Any] = {
    "score": pl.Float64,
    **dict.fromkeys(("family", "source", "target"), pl.String),
    "port": pl.Int32,
    "name": pl.String,
    "reasons": pl.List(pl.String),
    "start": TIME,
    "end": TIME,
    "flow_count": pl.Int64,
}
MOST_SUSPECTS = 1000


@dataclass(frozen=True, repr=False)
class Detection:
    """The result of `detect`."""

    alerts: pl.DataFrame
    """A row for each incident, as it stood at the end, in order of start."""
    verdicts: pl.DataFrame
    """A row for each flow; for a table, one for each of its rows, in its order."""
    tally: Tally
    """What was read, and what was skipped and why."""
    summary: str
    suspects: pl.DataFrame
    """The hunting list: channels that are suspect but short of an alert, the most suspect first."""

    def __repr__(self) -> str:
        return f"<Detection: {self.summary}>"


def detect(
    source: Source | Sequence[Source],
    *,
    model: FilePath | Model | None = None,
    baseline: FilePath | Baseline | None = None,
    config: FilePath | None = None,
    home: str | Iterable[str] = (),
    intel: FilePath | Sequence[FilePath] = (),
    state: FilePath | None = None,
    allow: str | Iterable[str] = (),
    sensitivity: str | None = None,
    probabilities: bool | None = None,
    eve: FilePath | None = None,
    report: FilePath | None = None,
    evidence: FilePath | None = None,
    date_order: str | None = None,
    timezone: str | None = None,
) -> Detection:
    """Score captures, flow tables, folders of them, or polars or pandas frames. Options are the command's."""
    chosen = settings(
        fspath(config) if config else None,
        [allow] if isinstance(allow, str) else allow,
        model=None if isinstance(model, Model) else model,
        baseline=None if isinstance(baseline, Baseline) else baseline,
        home=[home] if isinstance(home, str) else list(home),
        intel=intel,
        state=state,
        sensitivity=sensitivity,
        probabilities=probabilities,
        eve=eve,
        report=report,
        evidence=evidence,
        date_order=date_order,
        timezone=timezone,
    )
    batch = Batch(_listed(source), chosen, _loaded(model, Model), _loaded(baseline, Baseline))
    collected = _Collected(batch.sources.has_flows, batch.sources.several_tables)
    batch.detect(collected, in_input_order=True)
    suspects, summary = _frame(collected.suspects(), _SUSPECT_COLUMNS), collected.headline(batch.tally)
    return Detection(collected.alert_frame(), collected.verdict_frame(), batch.tally, summary, suspects)


def flows(
    source: FilePath | Sequence[FilePath],
    *,
    dialect: str = "standard",
    labels: FilePath | None = None,
    tally: Tally | None = None,
) -> pl.DataFrame:
    """The flows of captures, or of folders of them, with CICFlowMeter's features. `tally` counts what was skipped."""
    tally = Tally() if tally is None else tally
    captures = find_sources(_listed(source), tally).captures
    return pl.concat(flow_tables(captures, dialect.lower(), read_rules(fspath(labels)) if labels else (), tally))


def baseline(
    source: Source | Sequence[Source],
    output: FilePath | None = None,
    *,
    model: FilePath | Model | None = None,
    date_order: str | None = None,
    timezone: str | None = None,
) -> Baseline:
    """Learn what is normal on a network. Pass the result, or the `output` file, to `detect`."""
    chosen = settings(model=None if isinstance(model, Model) else model, date_order=date_order, timezone=timezone)
    return Batch(_listed(source), chosen, _loaded(model, Model)).learn(Path(output) if output else None)


def _listed(source: Any) -> list[Any]:
    """A frame can be iterated too, but is one source."""
    single = isinstance(source, str | bytes | PathLike) or hasattr(source, "collect") or hasattr(source, "columns")
    return list(source) if isinstance(source, Iterable) and not single else [source]


def _loaded(given: Any, kind: type) -> Any:
    return given if isinstance(given, kind) else None


def _frame(items: Sequence[Any], columns: dict[str, Any]) -> pl.DataFrame:
    return pl.DataFrame({name: [getattr(item, name) for item in items] for name in columns}, columns)


class _Collected(Findings):
    """Keeps everything, where the other sinks keep a bounded part."""

    def __init__(self, with_flows: bool, with_source: bool) -> None:
        super().__init__(MOST_SUSPECTS)
        self._with_flows, self._with_source = with_flows, with_source
        self._alerts: dict[int, Alert] = {}
        self._frames: list[pl.DataFrame] = []
        self.verdicts(np.zeros(0, [("flow", FLOW), ("verdict", "u1"), ("score", "f4")]), (), with_flows)

    def alert(self, alert: Alert) -> None:
        super().alert(alert)
        self._alerts[alert.incident] = alert

    def verdicts(self, records: np.ndarray, names: tuple[str, ...], has_flows: bool, source: str = "") -> None:
        super().verdicts(records, names, has_flows, source)
        frame = verdict_frame(records, names, self._with_flows)
        self._frames.append(
            frame.with_columns(source=pl.lit(source or None, pl.String)) if self._with_source else frame
        )

    def alert_frame(self) -> pl.DataFrame:
        return _frame(list(self._alerts.values()), _ALERT_COLUMNS).sort("start", "incident")

    def verdict_frame(self) -> pl.DataFrame:
        return pl.concat(self._frames[1:] or self._frames)  # The first only gives an empty result its columns.
