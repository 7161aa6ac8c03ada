"""Fits the channel model in folds, and sets its threshold and the alerts' confidence from scores that were left out."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

from bundle.channel_data import ORDINARY, ChannelData
from bundle.recordings import FOLDS
from flowhawk.alerts.alert import Alert
from flowhawk.model.channels import INPUT_NAMES, ChannelModel
from flowhawk.model.file import Part
from flowhawk.training.channels.fit import UPDATES, fit_channels

MEMBERS = 3
HEADROOM = 0.1
"""The threshold lies this far above the left-out scores of all ordinary hosts but one for each fold."""
UNCALIBRATED = {"bias": 0, "families": {}, "slopes": [1, 0]}


def fit_part(data: ChannelData, without: int | None) -> Part:
    torch.set_num_threads(1)  # The same weights on any number of cores.
    graph = fit_channels(data.examples([] if without is None else [without]), MEMBERS, UPDATES)
    return Part(graph, {"inputs": INPUT_NAMES, "margin": 0, "calibration": UNCALIBRATED})


def with_settings(part: Part, **settings: Any) -> Part:
    return replace(part, settings=part.settings | settings)


def left_out_scores(data: ChannelData, parts: Sequence[Part]) -> np.ndarray:
    """Each channel's log-odds and surprise from the model that went without its fold; NaN for data that is in none."""
    scores = np.full((2, len(data.labels)), np.nan)
    for fold, part in enumerate(parts):
        own = data.labels["fold"] == fold
        scores[:, own] = ChannelModel(part).score(data.channels[own], data.settings[own])
    return scores


def highest_by_host(labels: np.ndarray, odds: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Of the chosen channels, each host's highest log-odds, the highest first."""
    order = np.flatnonzero(chosen)[np.argsort(-odds[chosen])]
    return odds[order[np.sort(np.unique(labels[["recording", "source"]][order], return_index=True)[1])]]


def margin(labels: np.ndarray, odds: np.ndarray, without: int | None) -> float:
    folds = [fold for fold in range(FOLDS) if fold != without]
    chosen = (labels["label"] == ORDINARY) & np.isin(labels["fold"], folds)
    return round(float(highest_by_host(labels, odds, chosen)[len(folds)]) + HEADROOM, 2)


def calibration(judged: Sequence[tuple[Alert, bool]]) -> dict[str, Any]:
    """A logistic fit of whether an incident was real and rightly named. A family's own term is held near 0, since
    each has few incidents."""
    families = sorted({alert.family for alert, _ in judged})
    inputs = np.array(
        [[*alert.strength, *(alert.family == family for family in families)] for alert, _ in judged], float
    )
    fitted = LogisticRegression(C=0.3).fit(inputs, [right for _, right in judged])
    bias, slopes = float(fitted.intercept_[0]), fitted.coef_[0].round(4).tolist()
    terms = {family: round(bias + term, 4) for family, term in zip(families, slopes[2:], strict=True)}
    return {"bias": round(bias, 4), "families": terms, "slopes": slopes[:2]}
