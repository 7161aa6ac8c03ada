"""Verdicts, from whichever parts of a model the input can feed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from flowhawk.features.state import State
from flowhawk.model.file import Model
from flowhawk.model.hosts import HostModel
from flowhawk.model.rows import FlowClassifier
from flowhawk.schema.errors import InputError
from flowhawk.schema.families import BENIGN, SKIPPED
from flowhawk.schema.flow import FLOW, LATER, FlowBatch
from flowhawk.schema.records import copied, joined, plain

if TYPE_CHECKING:
    from flowhawk.model.baseline import Baseline

BENIGN_CODE, SKIPPED_CODE = 0, 1
SENSITIVITIES = {"low": -1.5, "normal": 0.0, "high": 1.5}
"""What each setting adds to the log-odds of an attack."""
MAX_FAMILIES = 254
OTHER_NETWORK = 0.15
"""Where the flow classifier gives rows this mean chance of being from another network, the host model decides alone."""
DOUBT = 99
"""When the flow classifier and the host model disagree, the attack's odds are divided by this if the better informed of
the two sees no attack. On a table like those it was trained on, that is the flow classifier; otherwise it is the host
model, if that was trained on many networks."""
BEYOND_DOUBT = 0.998
"""A family that the flow classifier is this sure of stands, since the table may be a sample with little history."""


@dataclass
class Scored:
    """Flows with their verdicts, in order of their start."""

    records: np.ndarray
    inputs: np.ndarray
    """What the host model was told of each flow; it has no columns when the model has no such part."""

    def __getitem__(self, chosen: np.ndarray | slice) -> Scored:
        if isinstance(chosen, slice):
            return Scored(self.records[chosen], self.inputs[chosen])
        numbers = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
        return Scored(self.records.take(numbers), self.inputs.take(numbers, axis=0))

    def __len__(self) -> int:
        return len(self.records)

    @staticmethod
    def join(parts: Sequence[Scored]) -> Scored:
        parts = [part for part in parts if len(part)] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        layout = max((part.records.dtype for part in parts), key=lambda dtype: dtype.itemsize)
        records = joined([_widened(part.records, layout) for part in parts])
        return Scored(records, np.concatenate([part.inputs for part in parts]))


def record_layout(columns: int, classes: Sequence[str] = ()) -> np.dtype:
    """`suspect` is the likeliest attack family, whatever the verdict, and `certainty` its share among the families.
    `by_rows` says that the flow classifier gave the score; its inputs travel in `columns`, for an alert's reasons.
    `doubted` says that the bundled host model, or one tuned from it, found the flow benign.
    `suppressed` says that the baseline turned an attack's verdict into benign.
    With `classes`, `probabilities` has a field for each, which is NaN where its part did not score the flow."""
    verdict: list[tuple] = [
        ("verdict", "u1"),
        ("suspect", "u1"),
        ("by_rows", "?"),
        ("doubted", "?"),
        ("suppressed", "?"),
        ("score", "f4"),
        ("certainty", "f4"),
    ]
    verdict += [("probabilities", [(name, "f4") for name in classes])] if classes else []
    return np.dtype([("flow", FLOW), ("row", "i8"), *verdict, ("columns", "f4", (columns,))], align=True)


def _widened(records: np.ndarray, layout: np.dtype) -> np.ndarray:
    if records.dtype == layout:
        return records
    wide = np.zeros(len(records), layout)
    for name in set(layout.names or ()) - {"columns"}:
        wide[name] = records[name]
    return wide


class Scorer:
    """Scores one stream of flows. A score is above 0.5 exactly when the verdict is an attack."""

    def __init__(
        self, model: Model, baseline: Baseline | None = None, sensitivity: str = "normal", probabilities: bool = False
    ) -> None:
        if sensitivity not in SENSITIVITIES:
            raise InputError(f"sensitivity {sensitivity!r} is not one of {', '.join(SENSITIVITIES)}")
        self.model, self.baseline, self.sensitivity = model, baseline, sensitivity
        families = [family for part in (model.hosts, model.rows) if part for family in part.settings["families"]]
        self.names: tuple[str, ...] = tuple(dict.fromkeys([BENIGN, SKIPPED, *families]))
        """Verdicts by their code."""
        if len(self.names) > MAX_FAMILIES + 2:
            raise InputError(f"the model has {len(self.names) - 2} attack families; the limit is {MAX_FAMILIES}")
        self.state = State()
        """Everything that is remembered of the stream."""
        by_row = [f"p({name})" for name in model.rows.settings["classes"]] if model.rows else []
        by_host = [f"host p({name})" for name in (BENIGN, *model.hosts.settings["families"])] if model.hosts else []
        self._classes = [*by_row, *by_host] if probabilities else []
        self._layout = record_layout(0, self._classes)
        self._likeness = np.zeros(2)

    # Each graph is loaded only if the input needs it.
    @cached_property
    def hosts(self) -> HostModel | None:
        return HostModel(self.model.hosts, self.state) if self.model.hosts else None

    @cached_property
    def rows(self) -> FlowClassifier | None:
        return FlowClassifier(self.model.rows) if self.model.rows else None

    def reset(self, state: State | None = None) -> None:
        """Forget every host, before a stream that has nothing to do with the last, or take up a saved state."""
        self.state, self._likeness = state or State(), np.zeros(2)
        self.__dict__.pop("hosts", None)

    @property
    def is_other_network(self) -> bool:
        """Whether the stream's rows so far are unlike those that the flow classifier was trained on."""
        return bool(self._likeness[0] > OTHER_NETWORK * self._likeness[1])

    def columns_for(self, dialect: str, names: Sequence[str], has_flows: bool) -> list[str]:
        """The columns to read from a table; none if only its flow summaries can be used. Ask for every table of a
        run before classifying any, and all their records have one layout."""
        causes = []
        if self.rows:
            if missing := self.rows.missing(names):
                more = f" and {len(missing) - 5} more" if len(missing) > 5 else ""
                causes.append(f"lacks columns that the model needs: {', '.join(missing[:5])}{more}")
            elif dialect not in self.rows.dialects:
                causes.append(f"was measured as {dialect}, and the model accepts {', '.join(self.rows.dialects)}")
            else:
                if has_flows:
                    self._layout = record_layout(len(self.rows.inputs), self._classes)
                return list(self.rows.inputs)
        if self.model.hosts:
            if has_flows:
                return []
            causes.append("has no addresses, times and packet counts to follow hosts by")
        raise InputError(f"the table {'; it also '.join(causes)}")

    def classify(self, batch: FlowBatch, first_row: int = 0) -> np.ndarray:
        """Records for the batch, with the verdicts of the flow classifier where it applies. Order does not matter."""
        rows = self.rows if batch.columns is not None and batch.columns.width else None
        if rows and batch.flows is not None:
            self._layout = record_layout(len(rows.inputs), self._classes)
        records = np.zeros(len(batch), record_layout(0, self._classes) if batch.flows is None else self._layout)
        _put(records, self._classes, np.full(len(self._classes), np.nan))
        records["row"] = np.arange(first_row, first_row + len(batch))
        if batch.flows is not None:
            plain(records["flow"])[:] = plain(batch.flows)
        if rows and batch.columns is not None:
            encoded = rows.encode(batch.columns)
            probabilities = rows.probabilities(encoded)
            if rows.other_network is not None:
                self._likeness += np.nansum(probabilities[:, rows.other_network]), len(probabilities)
            if shift := SENSITIVITIES[self.sensitivity]:
                probabilities[:, np.array(rows.families) != BENIGN] *= np.exp(shift)
                probabilities /= probabilities.sum(axis=1, keepdims=True)
            _put(records, self._classes[: len(rows.classes)], probabilities.T)
            classes, records["score"] = rows.decide(probabilities)
            records["verdict"] = records["suspect"] = self._codes(rows.families)[classes]
            named = probabilities[np.arange(len(classes)), classes]
            records["by_rows"], records["certainty"] = True, named / np.maximum(records["score"], named)
            if batch.flows is not None:
                records["columns"] = encoded
                if self.hosts and self.is_other_network:
                    records["verdict"] = records["suspect"] = records["score"] = records["by_rows"] = 0
        if batch.usable is not None:
            records["verdict"][~batch.usable], records["score"][~batch.usable] = SKIPPED_CODE, np.nan
        return records

    def target_view(self, records: np.ndarray) -> np.ndarray:
        """The half of the context that depends only on each target's flows. `score` takes it unless given it."""
        if self.hosts is None:
            return np.empty((len(records), 0), np.float32)
        first = ~is_later(records)
        flows = copied((records if first.all() else records.compress(first))["flow"])
        return _spread(self.hosts.context.by_target(flows), first)

    def score(self, records: np.ndarray, target_view: np.ndarray | None = None) -> Scored:
        """Settle the verdicts of the stream's next records, in place. Further snapshots of a flow get none."""
        if not (first := ~is_later(records)).all():
            scored = self.score(records.compress(first), None if target_view is None else target_view[first])
            plain(records)[first] = plain(scored.records)
            return Scored(records, _spread(scored.inputs, first))
        scored = Scored(records, np.empty((len(records), 0), np.float32))
        if self.hosts:
            flows = copied(records["flow"])
            view = self.hosts.context.by_target(flows) if target_view is None else target_view
            scored.inputs, odds = self.hosts.step(flows, view)
            if self._classes:
                _put(records, self._classes[-1 - odds.shape[1] :], self.hosts.probabilities(odds).T)
            family, certainty, score = self.hosts.decide(flows, odds, SENSITIVITIES[self.sensitivity])
            if self.model.rows and "unlike" in self.model.rows.settings:
                np.copyto(score, _doubted(score), where=records["by_rows"] & (records["score"] <= 0.5))
            elif self.hosts.general:
                records["doubted"] = score <= 0.5
                np.copyto(records["score"], _doubted(records["score"]), where=records["doubted"])
            # Either part can flag a flow. Where both do, the one that is surer of its family names it.
            both = np.minimum(score, records["score"]) > 0.5
            by_name = np.minimum(score * certainty, BEYOND_DOUBT) > records["score"] * records["certainty"]
            surer = np.where(both, by_name, score > records["score"])
            np.copyto(records["suspect"], self._codes(self.hosts.families)[family], where=surer)
            np.copyto(records["score"], score, where=surer)
            np.copyto(records["certainty"], certainty, where=surer)
            records["by_rows"] &= ~surer
            records["verdict"] = records["suspect"] * (records["score"] > 0.5)
        if self.baseline:
            for code in np.flatnonzero(np.bincount(records["verdict"])[SKIPPED_CODE + 1 :]) + SKIPPED_CODE + 1:
                rows = np.flatnonzero(records["verdict"] == code)
                rows = rows[self.baseline.covers(records["flow"][rows], self.names[code], scored.inputs[rows])]
                records["verdict"][rows] = records["suspect"][rows] = BENIGN_CODE
                records["score"][rows], records["suppressed"][rows] = 0, True
        return scored

    def _codes(self, families: Sequence[str]) -> np.ndarray:
        return np.array([self.names.index(family) for family in families], np.uint8)


def _put(records: np.ndarray, classes: Sequence[str], columns: np.ndarray) -> None:
    for name, column in zip(classes, columns, strict=False):
        records["probabilities"][name] = column


def _doubted(scores: np.ndarray) -> np.ndarray:
    return scores / (scores + DOUBT * (1 - scores))


def is_later(records: np.ndarray) -> np.ndarray:
    """Which records are further snapshots, and not flows of their own."""
    return records["flow"]["validity"] & LATER != 0


def _spread(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The values at the marked rows, and zeros at the others."""
    if len(values) == len(rows):
        return values
    spread = np.zeros((len(rows), values.shape[1]), values.dtype)
    spread[rows] = values
    return spread
