"""The bundled model's rows part: it judges a flow alone, from the columns of any Java CICFlowMeter.

python -m bundle.rows    prints how it does on data sets and networks that it was not trained on
"""

import json
import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from bundle.rows_data import (
    CICIDS2017,
    CLASSES,
    DDOS2019,
    DIALECTS,
    IDS2018,
    IMPROVED,
    INPUTS,
    Rows,
    table_rows,
    training_rows,
)
from bundle.rows_variation import vary
from flowhawk.model.file import Part
from flowhawk.model.rows import RowJudge
from flowhawk.training.dataset import Dataset, distinct_rows, row_hashes
from flowhawk.training.examples import prepare
from flowhawk.training.fit import rows_part
from flowhawk.training.metrics import Counts, headline
from flowhawk.training.neural import Neural
from flowhawk.training.recipe import recipe_for
from flowhawk.training.watcher import Watcher

RECIPE = {"row_budget": 5_000_000, "patience": 0, "balance": "none", "drop_duplicates": False}
SOURCE_WEIGHTS = {DDOS2019: 0.2, IMPROVED: 0.4}
"""How often a source's rows are drawn, beside the others' 1."""
RARE_FAMILY = 0.25
"""Within a source, a family is drawn (largest family / its size) to this power times as often."""
VARIED_COPIES = 3
VARIED_BENIGN, VARIED_ATTACKS = 1.0, 0.5
"""The weight of a row's varied copies, all together, beside its own."""


def fit_bundled_rows(data_dir: Path, leave_out: Collection[str] = (), seed: int = 0, device: str = "auto") -> Part:
    """`leave_out` names data sets, networks of the flow logs, everyday captures, "everyday" or "recorded"."""
    parts = [rows for rows in training_rows(Path(data_dir)) if not {rows.source, rows.name} & {*leave_out}]
    return fit_rows(parts, seed, device)


def fit_rows(parts: Sequence[Rows], seed: int = 0, device: str = "auto") -> Part:
    random = np.random.default_rng(seed)
    real, weights = _weighed(parts)
    values = np.concatenate([real.values, *(vary(real.values, random) for _ in range(VARIED_COPIES))])
    varied_weights = weights * np.where(real.labels == 0, VARIED_BENIGN, VARIED_ATTACKS) / VARIED_COPIES
    draws = np.concatenate([weights, *[varied_weights] * VARIED_COPIES])
    dataset = _dataset(values, np.tile(real.labels, 1 + VARIED_COPIES))

    recipe = recipe_for("hybrid", seed=seed, device=device, **RECIPE)
    fitted = prepare(dataset, np.arange(len(real)), recipe)
    # Every row teaches: nothing here is chosen by validation, and the loop's figures are only shown.
    training, network = replace(fitted, rows=np.arange(len(dataset)), draws=draws), Neural(recipe)
    network.fit(training, fitted.held_out(fitted.rows[::100]), Watcher(quiet=True))
    part = rows_part(network.export(), fitted, fitted.rows)
    part.settings["dialects"] = list(DIALECTS)
    return part


def _weighed(parts: Sequence[Rows]) -> tuple[Dataset, np.ndarray]:
    """The different rows of each part, and how often each is drawn."""
    values, labels, weights = [], [], []
    for part in parts:
        rows, copies = distinct_rows(_dataset(part.values, part.labels), np.arange(len(part.labels)))
        own, weight = part.labels[rows], np.sqrt(copies)
        sizes = np.bincount(own, weight, minlength=1)
        weights.append(weight * (sizes.max() / sizes[own]) ** RARE_FAMILY * SOURCE_WEIGHTS.get(part.source, 1))
        values.append(part.values[rows])
        labels.append(own)
    return _dataset(np.concatenate(values), np.concatenate(labels)), np.concatenate(weights)


def _dataset(values: np.ndarray, labels: np.ndarray) -> Dataset:
    values, files = np.ascontiguousarray(values), np.zeros(len(labels), np.int8)
    return Dataset([*INPUTS], values, labels, [*CLASSES], [*CLASSES], row_hashes(values), files)


def score_rows(part: Part, parts: Sequence[Rows]) -> dict[str, float]:
    """Detection rate, false alarm rate, binary MCC and the rest, of the rows part alone. Undefined ones are absent."""
    judge, counts = RowJudge(part), Counts.empty(CLASSES, np.arange(len(CLASSES)) == 0)
    columns = [INPUTS.index(name) for name in judge.inputs]
    for rows in parts:
        counts.add(rows.labels, *judge.decide(judge.probabilities(rows.values[:, columns])))
    figures = headline(counts.confusion, counts.benign)
    return {"rows": int(counts.confusion.sum())} | {k: float(v) for k, v in figures.items() if not np.isnan(v)}


def transfer_figures(data_dir: Path, seed: int = 0) -> dict[str, dict[str, float]]:
    """For ids2018 and ddos2019: the figures on all of its rows, of a rows part trained without any of them."""
    tables = Path(data_dir) / "tables"
    files = {IDS2018: sorted((tables / IDS2018).glob("*.csv.gz")), DDOS2019: [tables / "ddos2019.csv.gz"]}
    return {
        source: score_rows(fit_bundled_rows(data_dir, [source], seed), [table_rows(source, path) for path in paths])
        for source, paths in files.items()
    }


def same_network_figures(part: Part, data_dir: Path) -> dict[str, dict[str, float]]:
    """The figures on the two test files, whose networks the part has met."""
    tables = Path(data_dir) / "tables"
    return {name: score_rows(part, [table_rows(name, tables / name / "test.csv.gz")]) for name in (CICIDS2017, IDS2018)}


if __name__ == "__main__":
    print(json.dumps(transfer_figures(Path(os.environ["FLOWHAWK_DATA"])), indent=1))
