"""Training on some rows and scoring on the others: one fold, one trial, one run of a paper's protocol."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from flowhawk.model.file import Model
from flowhawk.training.dataset import Dataset
from flowhawk.training.metrics import Counts, scores
from flowhawk.training.recipe import Recipe
from flowhawk.training.scoring import count_verdicts
from flowhawk.training.splits import Split, hold_out
from flowhawk.training.watcher import Watcher


@dataclass
class Trial:
    counts: Counts
    predict_seconds: float
    train_seconds: float | None = None
    history: list[dict[str, Any]] = field(default_factory=list)
    inputs: int = 0
    """How many columns the model reads."""


def score_model(
    model: Model, dataset: Dataset, rows: np.ndarray | None = None, hosts_only: Sequence[int] = ()
) -> Trial:
    start = time.process_time()
    counts = count_verdicts(model, dataset, rows, hosts_only)
    inputs = len(model.rows.settings["inputs"]) if model.rows else 0
    return Trial(counts, time.process_time() - start, None, model.provenance.get("history", []), inputs)


def run_trial(
    dataset: Dataset, split: Split, recipe: Recipe, watcher: Watcher, validation: Split | None = None
) -> Trial:
    """Train on the split's first rows, and score the others. `validation` divides the first for early stopping."""
    from flowhawk.training.fit import VALIDATION_SHARE, fit_model

    start = time.process_time()
    validation = validation or hold_out(dataset, VALIDATION_SHARE, seed=recipe.seed, rows=split[0])
    model = fit_model(dataset, validation, recipe, watcher)
    seconds = time.process_time() - start
    trial = score_model(model, dataset, split[1])
    trial.train_seconds = seconds
    return trial


def pooled(trials: Sequence[Trial], name: str, architecture: str, dataset: Dataset) -> dict[str, Any]:
    """One run, as results hold it, from all the trials' verdicts together. Times are CPU seconds."""
    trained = [trial.train_seconds for trial in trials if trial.train_seconds is not None]
    return scores(reduce(add, (trial.counts for trial in trials))) | {
        "name": name,
        "architecture": architecture,
        "history": trials[0].history,
        "train_seconds": sum(trained) if trained else None,
        "predict_seconds": sum(trial.predict_seconds for trial in trials),
        "bytes": sum(source["bytes"] for source in dataset.sources),
    }
