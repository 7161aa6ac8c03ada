"""Why the model flagged an incident's flows. It is run again with groups of its inputs set to typical values."""

from collections.abc import Callable, Sequence

import numpy as np

from flowhawk.features.inputs import INPUTS, TABLE
from flowhawk.model.hosts import HostModel
from flowhawk.model.rows import FlowClassifier
from flowhawk.model.scorer import Scored, Scorer
from flowhawk.schema.families import BENIGN
from flowhawk.schema.features import FEATURES, MICROSECONDS
from flowhawk.schema.text import time_text

MAX_REASONS = 3
MIN_SHARE = 0.15
"""A group is a reason if it moved the log-odds by this share of what the strongest did."""

_WORDINGS = list(dict.fromkeys(each.wording for each in TABLE if each.wording))
_GROUP_OF = np.array([_WORDINGS.index(each.wording) if each.wording else -1 for each in TABLE])
"""Inputs that share a wording are changed together. Those that have none are never changed."""


def _strongest(
    odds: Callable[[np.ndarray], np.ndarray], inputs: np.ndarray, typical: np.ndarray, group_of: np.ndarray
) -> list[int]:
    """Groups by their effect on the log-odds: what is lost without the group, plus what it gives alone."""
    groups = group_of == np.arange(group_of.max() + 1)[:, None]
    rest = group_of < 0
    kept = np.concatenate((~groups, groups | rest, [np.ones_like(rest), rest]))
    results = odds(np.where(kept, inputs[:, None], typical).astype(np.float32)).mean(axis=0)
    effects = results[-2] - results[: len(groups)] + results[len(groups) : -2] - results[-1]
    ranked = np.argsort(-effects.round(2), kind="stable")[:MAX_REASONS].tolist()
    return ranked[:1] + [group for group in ranked[1:] if effects[group] > MIN_SHARE * abs(effects[ranked[0]])]


def _host_reasons(hosts: HostModel, family: str, inputs: np.ndarray) -> list[str]:
    column = hosts.families.index(family)
    groups = _strongest(lambda tried: hosts.replay(tried)[..., column], inputs, hosts.typical, _GROUP_OF)
    values = dict(zip(INPUTS, _middle(inputs).tolist(), strict=True))
    return [_WORDINGS[group](values) for group in groups]


def _row_reasons(rows: FlowClassifier, columns: np.ndarray) -> list[str]:
    benign = np.array(rows.families) == BENIGN

    def odds(tried: np.ndarray) -> np.ndarray:
        probabilities = rows.probabilities(tried.reshape(-1, tried.shape[-1])).reshape(*tried.shape[:2], -1) + 1e-20
        return np.log(probabilities[..., ~benign].sum(axis=-1) / (probabilities[..., benign].sum(axis=-1) + 1e-20))

    # One real flow stands for all: a blend of several could be ordinary in every column.
    flow = columns[len(columns) // 2]
    odd = np.flatnonzero(flow != rows.typical)
    group_of = np.full(len(flow), -1)
    group_of[odd] = np.arange(len(odd))
    drivers = odd[_strongest(odds, flow[None], rows.typical, group_of)] if len(odd) else odd
    return [_column_text(rows, rows.inputs[at], float(flow[at]), float(rows.typical[at])) for at in drivers]


def _column_text(rows: FlowClassifier, name: str, value: float, typical: float) -> str:
    if name in rows.text_inputs or not np.isfinite([value, typical]).all():
        return f"the value of {name}"
    meaning, unit = (FEATURES[name].meaning, FEATURES[name].unit) if name in FEATURES else (name, "")
    if unit == MICROSECONDS:
        return f"{meaning}: {time_text(value / 1e6)}, where {time_text(typical / 1e6)} is typical"
    unit = unit.removesuffix("s") if value == 1 and "/" not in unit else unit
    return f"{meaning}: {round(value, 1):,g} {unit}".strip() + f", where {round(typical, 1):,g} is typical"


def _middle(values: np.ndarray) -> np.ndarray:
    """A median that one of the flows really had."""
    return np.sort(values, axis=0)[len(values) // 2]


def reasons(scorer: Scorer, family: str, sample: Scored) -> tuple[str, ...]:
    """The reasons of the flow classifier or of the host model, whichever flagged most of the sample."""
    by_rows = sample.records["by_rows"]
    found: Sequence[str] = ()
    if scorer.hosts and 2 * by_rows.sum() <= len(sample):
        found = _host_reasons(scorer.hosts, family, sample.inputs[~by_rows])
    elif scorer.rows:
        found = _row_reasons(scorer.rows, sample.records["columns"][by_rows])
    return tuple(found)


def nearest_family(hosts: HostModel, sample: Scored) -> str:
    """The known family that an anomaly is most like."""
    return hosts.families[int(hosts.replay(sample.inputs[:, None])[:, 0, :-1].mean(axis=0).argmax())]
