"""The bundled flow classifier. It scores a row of the published CIC sets alone, whichever meter wrote it, and says
when a row is from another network."""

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
    UNLIKE,
    WINDOWS,
    Rows,
    other_rows,
    published_rows,
    table_rows,
)
from bundle.rows_meters import remetered
from flowhawk.model.file import Part
from flowhawk.model.rows import FlowClassifier
from flowhawk.schema.families import BENIGN
from flowhawk.training.dataset import Dataset, distinct_rows, row_hashes
from flowhawk.training.examples import prepare
from flowhawk.training.fit import rows_part
from flowhawk.training.metrics import Counts, headline
from flowhawk.training.neural import Neural
from flowhawk.training.recipe import recipe_for
from flowhawk.training.watcher import Watcher

RECIPE = {"row_budget": 12_000_000, "weight_decay": 0.05, "patience": 0, "balance": "none", "caution": 0, "jitter": 0}
CAUTION = 2.25
"""Added to the log-odds of benign and of another network. It was chosen on held-out training rows."""
SOURCE_WEIGHTS = {CICIDS2017: 1.0, IDS2018: 1.5, IMPROVED: 0.5, DDOS2019: 0.3}
OTHER_WEIGHT = 0.5
"""How often a source's rows are drawn."""
RARE_LABEL = 0.25
"""Within a source, a label's rows are drawn (largest label / its size) to this power times as often."""
REMETERED = {CICIDS2017: 0.15, IDS2018: 0.7}
COPIES = 4
"""The weight of a row's copies as later meters would write it, all together, beside its own; and how many it gets."""
FAMILIES = [BENIGN if name == UNLIKE else name for name in CLASSES]


def fit_bundled_rows(data_dir: Path, leave_out: Collection[str] = (), seed: int = 0, device: str = "auto") -> Part:
    """`leave_out` names published sets or other networks."""
    parts = (*published_rows(Path(data_dir)), *other_rows(Path(data_dir)))
    return fit_rows([rows for rows in parts if rows.source not in leave_out], seed, device)


def fit_rows(parts: Sequence[Rows], seed: int = 0, device: str = "auto") -> Part:
    random = np.random.default_rng(seed)
    weighed = [_weighed(part, SOURCE_WEIGHTS.get(part.source, OTHER_WEIGHT)) for part in parts]
    real = np.arange(sum(len(weights) for _, weights in weighed))
    for part in (part for part in parts if part.source in REMETERED):
        weight = SOURCE_WEIGHTS[part.source] * REMETERED[part.source] / COPIES
        weighed += [_weighed(remetered(part, random), weight) for _ in range(COPIES)]
    dataset = _dataset(*(np.concatenate([getattr(rows, name) for rows, _ in weighed]) for name in ("values", "labels")))

    recipe = recipe_for("hybrid", seed=seed, device=device, **RECIPE)
    fitted = prepare(dataset, real, recipe)
    for name in {*WINDOWS} & {INPUTS[column] for column in fitted.columns}:
        fitted.scaling.low[fitted.columns.index(INPUTS.index(name))] = 0  # No window is -1 or 0, by the meter.
    # Every row teaches: nothing here is chosen by validation, and the loop's figures are only shown.
    draws, network = np.concatenate([weights for _, weights in weighed]), Neural(recipe)
    training = replace(fitted, rows=np.arange(len(dataset)), draws=draws)
    network.fit(training, fitted.held_out(real[::100]), Watcher(quiet=True))
    network.network.lean(dataset.benign, CAUTION)
    part = rows_part(network.export(), fitted, real)
    part.settings.update(dialects=list(DIALECTS), unlike=CLASSES.index(UNLIKE))
    return part


def _weighed(part: Rows, weight: float) -> tuple[Rows, np.ndarray]:
    """The different rows of a part, and how often each is drawn."""
    numbers, copies = distinct_rows(_dataset(part.values, part.labels), np.arange(len(part.labels)))
    rows = part[numbers]
    sizes = np.bincount(rows.kinds, np.sqrt(copies), minlength=1)
    return rows, weight * np.sqrt(copies) * (sizes.max() / sizes[rows.kinds]) ** RARE_LABEL


def _dataset(values: np.ndarray, labels: np.ndarray) -> Dataset:
    values, files = np.ascontiguousarray(values), np.zeros(len(labels), np.int8)
    return Dataset([*INPUTS], values, labels, [*CLASSES], FAMILIES, row_hashes(values), files)


def score_rows(part: Part, parts: Sequence[Rows]) -> dict[str, float]:
    """Detection rate, false alarm rate, binary MCC and the rest, of the part alone. Undefined ones are absent."""
    classifier, counts = FlowClassifier(part), Counts.empty(CLASSES, np.array(FAMILIES) == BENIGN)
    columns = [INPUTS.index(name) for name in classifier.inputs]
    for rows in parts:
        counts.add(rows.labels, *classifier.decide(classifier.probabilities(rows.values[:, columns])))
    figures = headline(counts.confusion, counts.benign)
    return {"rows": int(counts.confusion.sum())} | {k: float(v) for k, v in figures.items() if not np.isnan(v)}


def same_network_figures(part: Part, data_dir: Path) -> dict[str, dict[str, float]]:
    """The figures on the two test files, whose networks the part has met."""
    tables = Path(data_dir) / "tables"
    return {name: score_rows(part, [table_rows(name, tables / name / "test.csv.gz")]) for name in (CICIDS2017, IDS2018)}
