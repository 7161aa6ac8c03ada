"""Training a model on labelled flows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from flowhawk.model.file import BUNDLED_MODEL, Model, load_model
from flowhawk.schema.errors import InputError
from flowhawk.training.dataset import Dataset
from flowhawk.training.marked import marked
from flowhawk.training.onward import go_on
from flowhawk.training.preflight import check_outputs, part_options, training_data
from flowhawk.training.reading import Reading, open_tables, traffic_in
from flowhawk.training.recipe import Recipe, recipe_for
from flowhawk.training.results import Json
from flowhawk.training.site import HERE, Site
from flowhawk.training.splits import three_ways
from flowhawk.training.trials import score_model
from flowhawk.training.watcher import Watcher

if TYPE_CHECKING:
    from flowhawk.training.fit import HeadStart


def train(
    data: Any = (),
    output: str | Path | None = None,
    *,
    arch: Any = None,
    base: str | Path | Model | None = None,
    state: str | Path | None = None,
    domains: str | Path | None = None,
    split: str = "rows",
    quiet: bool = False,
    site: Site = HERE,
    **options: Any,
) -> Model:
    """Train on a path, a folder, a polars or pandas frame, or a list of those.

    `base` is a model to go on from, or "default"; `state` is then a folder whose marked incidents label the flows,
    and `domains` a labelled list for the name model.
    With `output`, the model is saved there, and a killed run resumes from a checkpoint beside it. `split` says how
    the validation rows are chosen. `options` are `labels`, a rules file, and the fields of `Reading` (label, benign,
    binary, keep, drop...) and of `Recipe` (seed, device, epochs, dense...).
    """
    (reading, choices), watcher = part_options(options), Watcher(quiet)
    if base is not None:
        if arch is not None or split != "rows" or reading.binary:
            raise InputError("--arch, --split and --binary are for training a new model, and do not go with --from")
        return _from_base(data, output, base, state, domains, reading, watcher, choices)
    if domains:
        raise InputError("a list of domains tunes a trained model: add --from default")
    if state:
        raise InputError("marks label too few flows to train a new model on: add --from default")
    recipe, tables = recipe_for("hybrid" if arch is None else arch, **choices), open_tables(data, reading)
    check_outputs([output], tables)
    dataset = training_data(tables, reading, recipe, split, watcher, site=site)
    traffic = traffic_in(data, tables)
    return train_dataset(dataset, traffic, reading, recipe, split, watcher, Path(output) if output else None, site)


def _from_base(
    data: Any,
    output: str | Path | None,
    base: str | Path | Model,
    state: str | Path | None,
    domains: str | Path | None,
    reading: Reading,
    watcher: Watcher,
    choices: Json,
) -> Model:
    rules, silenced = marked(Path(state)) if state else ([], [])
    reading = replace(reading, marks=rules)
    path = None if isinstance(base, Model) else BUNDLED_MODEL if str(base) == "default" else Path(base)
    start, listed = base if isinstance(base, Model) else load_model(path), Path(domains) if domains else None
    tables = [] if listed and isinstance(data, list | tuple) and not data else open_tables(data, reading)
    check_outputs([output], tables, *filter(None, [path, listed]))
    model = go_on(
        start, path.name if path else "a model", tables, traffic_in(data, tables), listed, reading, watcher, **choices
    )
    earlier = start.provenance.get("marks", [])
    if marks := [*earlier, *(mark for mark in silenced if mark not in earlier)]:
        watcher.note("The model keeps the false marks, with their addresses, and silences what they cover.")
        model = replace(model, provenance=model.provenance | {"marks": marks})
    if output:
        model.save(output)
    return model


def train_dataset(
    dataset: Dataset,
    traffic: Sequence[Any],
    reading: Reading,
    recipe: Recipe,
    split: str,
    watcher: Watcher,
    output: Path | None = None,
    site: Site = HERE,
    **provenance: Any,
) -> Model:
    """`traffic` is what the data set was read from, as `traffic_in` gives it. The channel model learns from that."""
    checkpoint = output.with_name(f"{output.name}.checkpoint") if output and site.keeps_checkpoints else None
    job = partial(_validated_model, recipe, split, checkpoint, site.head_start(dataset, recipe, split, watcher))
    model = site.one(dataset, job, watcher)
    if recipe.architecture == "hybrid" and site is HERE:
        from flowhawk.training.channels.site import with_channels

        model = with_channels(model, traffic, reading, dataset, recipe.seed, watcher)
    model = replace(model, provenance=model.provenance | provenance)
    if output:
        model.save(output)
    if checkpoint:
        checkpoint.unlink(missing_ok=True)
    return model


def _validated_model(
    recipe: Recipe,
    split: str,
    checkpoint: Path | None,
    head_start: HeadStart | None,
    dataset: Dataset,
    watcher: Watcher,
) -> Model:
    from flowhawk.training.fit import fit_model

    training, validation, reported = three_ways(dataset, split, recipe.seed)
    if unseen := {*np.unique(dataset.labels).tolist()} - {*dataset.labels[training].tolist()}:
        names = ", ".join(dataset.classes[label] for label in sorted(unseen))
        watcher.note(f"Split by {split}, these classes have no training rows, so the model never names them: {names}.")
    watcher.stage(
        f"Training {recipe.architecture} on {len(training):,} rows of {len(dataset.classes)} classes,"
        f" with {len(validation):,} more for validation and {len(reported):,} to report on."
    )
    model = fit_model(dataset, (training, validation), recipe, watcher, checkpoint, head_start)
    figures = {"validation": score_model(model, dataset, reported).reported} if len(reported) else {}
    return replace(model, provenance=model.provenance | {"split": split} | figures)
