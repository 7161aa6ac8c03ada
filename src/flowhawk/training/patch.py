"""Going on from a trained flow classifier of any architecture.

The old graph stays as it is. A small network learns the site's rows, and takes over only near those that the old one
gets wrong, so nothing is forgotten anywhere else.
"""

from dataclasses import replace

import numpy as np
import torch
from sklearn.cluster import kmeans_plusplus
from torch import Tensor, nn

from flowhawk.model.file import Part
from flowhawk.model.preprocess import Scaling
from flowhawk.model.rows import FlowClassifier
from flowhawk.schema.families import BENIGN
from flowhawk.training.dataset import Dataset, label_key
from flowhawk.training.examples import Examples, balance
from flowhawk.training.graphs import nearness, patched
from flowhawk.training.neural import Neural
from flowhawk.training.recipe import Recipe
from flowhawk.training.watcher import Watcher

CENTRES, SAMPLE_ROWS, ROW_BUDGET = 256, 20_000, 1_000_000
LEAST_REACH = 0.5
"""How far the patch reaches from a centre at least, in the standard deviations of the model's own training rows."""
TOLERATED, TOLERATED_ROWS = 0.01, 4
"""A classifier that is wrong on no more than this share of each label's rows, or this many, is left alone."""


class Patch(nn.Module):
    def __init__(self, network: nn.Module, centres: np.ndarray, reach: float, classes: tuple[int, int]) -> None:
        super().__init__()
        self.network, self.centres, self.reach = network, torch.from_numpy(centres), reach
        self.widened = torch.eye(*classes)

    def forward(self, scaled: Tensor, before: Tensor) -> Tensor:
        near = nearness(scaled, self.centres, self.reach)[:, None]
        return near * self.network(scaled).softmax(dim=1) + (1 - near) * (before @ self.widened)


def tune_rows(part: Part, dataset: Dataset, rows: np.ndarray, recipe: Recipe, watcher: Watcher) -> Part:
    """`dataset` has the part's inputs as its columns."""
    old, random = FlowClassifier(part), np.random.default_rng(recipe.seed)
    dataset = _in_classes_of(old, dataset, rows)
    labels, verdicts = dataset.labels[rows], [old.decide(old.probabilities(block))[0] for block in dataset.blocks(rows)]
    found = np.concatenate(verdicts)
    wrong = (found != labels) & ~(dataset.benign[found] & dataset.benign[labels])
    sizes = np.bincount(labels, minlength=len(dataset.classes))
    if (np.bincount(labels, wrong, len(sizes)) <= np.maximum(TOLERATED * sizes, TOLERATED_ROWS)).all():
        return part
    watcher.stage(f"Tuning the flow classifier, which gets {wrong.sum():,} of {len(rows):,} rows wrong.")
    draws, weights = balance(sizes, recipe.balance)
    scaling = Scaling.from_settings(part.settings["scaling"])
    training = Examples(dataset, rows, [*range(len(old.inputs))], scaling, draws.astype(np.float32)[labels], weights)
    network = Neural(replace(recipe, row_budget=ROW_BUDGET, patience=0, caution=0))
    network.fit(training, training.held_out(rows[::100]), watcher)

    missed = np.unique(training.arrays(random.permutation(rows[wrong])[:SAMPLE_ROWS])[0], axis=0)
    centres, _ = kmeans_plusplus(missed, min(CENTRES, -(-len(missed) // 4)), random_state=recipe.seed)
    distances = torch.cdist(torch.from_numpy(missed), torch.from_numpy(centres)).min(dim=1).values
    reach = max(float(distances.quantile(0.99)), LEAST_REACH)
    patch = Patch(network.network, centres, reach, (len(old.classes), len(dataset.classes)))
    settings = part.settings | {"classes": dataset.classes, "families": dataset.families}
    scaled, before = (np.zeros((2, width), np.float32) for width in (scaling.width, len(old.classes)))
    graph = patched(part.graph, patch, {"scaled": scaled}, {"probabilities": before})
    return replace(part, graph=graph, settings=settings)


def _in_classes_of(old: FlowClassifier, dataset: Dataset, rows: np.ndarray) -> Dataset:
    """Each label is the class of its name, else the class named for its family, else a new class."""
    classes, families, positions = [*old.classes], [*old.families], np.zeros(len(dataset.classes), np.int16)
    for label in np.unique(dataset.labels[rows]):
        name, family, keys = dataset.classes[label], dataset.families[label], [*map(label_key, classes)]
        alike = [keys.index(key) for key in map(label_key, (name, family)) if key in keys]
        alike += [families.index(BENIGN)] if family == BENIGN and BENIGN in families else []
        positions[label] = alike[0] if alike else len(classes)
        if not alike:
            classes.append(name)
            families.append(family)
    return replace(dataset, labels=positions[dataset.labels], classes=classes, families=families)
