"""From labelled rows to a model."""

import hashlib
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from flowhawk.model.file import Model, Part
from flowhawk.model.runtime import open_graph
from flowhawk.schema.errors import InputError
from flowhawk.training.architectures import Architecture, classifier_for
from flowhawk.training.checkpoints import Checkpoint
from flowhawk.training.dataset import Dataset, hashes_of
from flowhawk.training.devices import choose_device
from flowhawk.training.examples import Examples, Survey, prepare
from flowhawk.training.fingerprint import fingerprint
from flowhawk.training.recipe import Recipe
from flowhawk.training.splits import Split
from flowhawk.training.watcher import Watcher

TYPICAL_SAMPLE, CHECKED_ROWS = 10_000, 500
SAME_METER = {"cic2017", "cic2018"}
"""Dialects that differ so little that a model of one accepts the other."""


@dataclass
class HeadStart:
    """The steps of a fit that a Spark cluster has done already."""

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
    """Fit on the split's first rows. The others are for early stopping, and the host model's threshold."""
    device = choose_device(recipe.device).type if recipe.is_network else "cpu"
    training = prepare(dataset, split[0], recipe, head_start.survey if head_start else None)
    if head_start and head_start.network:
        graph, history = head_start.network
    else:
        architecture, validation = classifier_for(recipe), training.held_out(split[1])
        # A user's code may have changed since the last run, and nothing would tell.
        checkpoint_path = None if recipe.own else checkpoint_path
        checkpoint = Checkpoint(checkpoint_path, run_key(dataset, split, recipe)) if checkpoint_path else None
        history = architecture.fit(training, validation, watcher, checkpoint)
        graph, device = architecture.export(), architecture.device
        if recipe.own:
            _check_graph(graph, architecture, validation, recipe.architecture)

    hosts = None
    if recipe.architecture == "hybrid" and dataset.flows is not None and dataset.has_flows:
        from flowhawk.training.hosts.anew import fit_hosts
        from flowhawk.training.hosts.site import SiteFlows

        hosts = fit_hosts(SiteFlows(dataset, *split), recipe, watcher)

    provenance = {
        "flowhawk": version("flowhawk"),
        "data": dataset.sources,
        "training_rows": len(training.rows),
        "validation_rows": len(split[1]),
        "left_out": dataset.left_out | dropped_columns(training, recipe),
        "recipe": recipe.settings() | {"device": device},
        "history": history,
    }
    rows = rows_part(graph, training, np.concatenate(split))
    return Model(recipe.architecture, rows=rows, hosts=hosts, provenance=provenance)


def _check_graph(graph: bytes, architecture: Architecture, examples: Examples, name: str) -> None:
    """Exporting traces one call, so it can lose a branch or fix the number of rows without a word."""
    scaled, _ = examples.arrays(examples.rows[:CHECKED_ROWS])
    session = open_graph(graph)
    try:
        (found,) = session.run(["probabilities"], {session.get_inputs()[0].name: scaled})
    except Exception as error:  # onnxruntime's errors share no other base.
        raise InputError(f"{name} does not run as an ONNX graph; it may depend on the number of rows") from error
    expected = architecture.predict_proba(scaled)
    if found.shape != expected.shape or (np.abs(found - expected).max(axis=1) > 0.01).mean() > 0.05:
        raise InputError(f"{name} gives other results as an ONNX graph; it may branch on its input in Python")


def rows_part(graph: bytes, training: Examples, seen: np.ndarray) -> Part:
    """`seen` are the rows whose hashes it keeps, so that `evaluate` can tell training rows from new ones."""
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
