"""From labelled rows to a model."""

import hashlib
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from flowhawk.model.file import Model, Part
from flowhawk.training.architectures import classifier_for
from flowhawk.training.checkpoints import Checkpoint
from flowhawk.training.dataset import Dataset, hashes_of
from flowhawk.training.examples import Examples, Survey, prepare
from flowhawk.training.fingerprint import fingerprint
from flowhawk.training.loop import choose_device
from flowhawk.training.recipe import Recipe
from flowhawk.training.splits import Split
from flowhawk.training.watcher import Watcher

VALIDATION_SHARE = 0.1
TYPICAL_SAMPLE = 10_000
SAME_METER = {"cic2017", "cic2018"}
"""Dialects that differ so little that a model of one accepts the other."""


@dataclass
class HeadStart:
    """What a cluster has done of a fit."""

    survey: Survey
    network: tuple[bytes, list[dict[str, Any]]] | None = None
    """The exported graph and its history, if the architecture trains data-parallel."""


def fit_model(
    dataset: Dataset,
    split: Split,
    recipe: Recipe,
    watcher: Watcher,
    checkpoint_path: Path | None = None,
    head_start: HeadStart | None = None,
) -> Model:
    """Fit on the split's first rows. The others are for early stopping, and the host network's threshold."""
    device = choose_device(recipe.device)
    training = prepare(dataset, split[0], recipe, head_start.survey if head_start else None)
    if head_start and head_start.network:
        graph, history = head_start.network
    else:
        classifier = classifier_for(recipe)
        checkpoint = Checkpoint(checkpoint_path, run_key(dataset, split, recipe)) if checkpoint_path else None
        history = classifier.fit(training, training.held_out(split[1]), watcher, checkpoint)
        graph = classifier.export()
    model = Model(recipe.architecture, rows_part(graph, training, np.concatenate(split)))

    if recipe.architecture == "hybrid" and dataset.flows is not None and dataset.has_flows:
        from flowhawk.training.hosts.fit import fit_hosts

        watcher.say("The rows have addresses and times: training the GRU over each host's flows.")
        masks = np.zeros((2, len(dataset)), bool)
        masks[0, split[0]] = masks[1, split[1]] = True
        families = np.array(dataset.families, object)[dataset.labels]
        model.hosts = fit_hosts(dataset.flows, families, masks[0], masks[1], recipe.seed, device)

    model.provenance = {
        "flowhawk": version("flowhawk"),
        "data": dataset.sources,
        "training_rows": len(training.rows),
        "validation_rows": len(split[1]),
        "left_out": dataset.left_out | dropped_columns(training, recipe),
        "recipe": recipe.settings() | {"device": device.type},
        "history": history,
    }
    return model


def rows_part(graph: bytes, training: Examples, seen: np.ndarray) -> Part:
    """`seen` are the rows that the model will later say it has met."""
    dataset = training.dataset
    dialects = {source["dialect"] for source in dataset.sources}
    # The dialect with the most rows leads: captures are metered in it.
    largest_first = sorted(dataset.sources, key=lambda source: -source["rows"])
    accepted = [*(source["dialect"] for source in largest_first), *sorted(SAME_METER if dialects & SAME_METER else ())]
    settings: dict[str, Any] = {
        "inputs": [dataset.inputs[column] for column in training.columns],
        "dialects": list(dict.fromkeys(accepted)),
        "classes": dataset.classes,
        "families": dataset.families,
        "typical": _typical(training).tolist(),
        "scaling": training.scaling.settings(),
        "fingerprint": fingerprint(hashes_of(dataset.blocks(seen, training.columns))),
    }
    return Part(graph, settings)


def dropped_columns(training: Examples, recipe: Recipe) -> dict[str, str]:
    cut = f", or correlated above {recipe.pearson} with an earlier column" if recipe.pearson < 1 else ""
    names = training.dataset.inputs
    return {name: f"constant{cut}" for column, name in enumerate(names) if column not in training.columns}


def run_key(dataset: Dataset, split: Split, *choices: object) -> str:
    """A digest of everything that a run depends on."""
    digest = hashlib.sha256(repr((version("flowhawk"), choices, dataset.inputs, dataset.classes)).encode())
    for array in (dataset.hashes, dataset.labels, *split):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _typical(training: Examples) -> np.ndarray:
    """The median of each number, and the commonest of each text, over benign rows."""
    dataset, scaling = training.dataset, training.scaling
    rows = training.rows[dataset.benign[dataset.labels[training.rows]]]
    rows = rows if len(rows) else training.rows
    values = np.concatenate(list(dataset.blocks(rows[:: 1 + len(rows) // TYPICAL_SAMPLE], training.columns)))
    typical = np.median(np.fmin(np.fmax(values, scaling.low), scaling.high), axis=0)
    for position in scaling.categories:
        codes, counts = np.unique(values[:, position], return_counts=True)
        typical[position] = codes[counts.argmax()]
    return typical
