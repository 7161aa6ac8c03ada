"""Training a model on labelled flows."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flowhawk.model.file import Model
from flowhawk.training.dataset import Dataset
from flowhawk.training.metrics import scores
from flowhawk.training.preflight import check_outputs, part_options, training_data
from flowhawk.training.reading import open_tables
from flowhawk.training.recipe import Recipe, recipe_for
from flowhawk.training.results import FIGURES
from flowhawk.training.scoring import count_verdicts
from flowhawk.training.site import HERE, Site
from flowhawk.training.splits import hold_out
from flowhawk.training.watcher import Watcher

if TYPE_CHECKING:
    from flowhawk.training.fit import HeadStart


def train(
    data: Any,
    output: str | Path | None = None,
    *,
    arch: str = "hybrid",
    split: str = "rows",
    quiet: bool = False,
    site: Site = HERE,
    **options: Any,
) -> Model:
    """Train on a path, a folder, a polars or pandas frame, or a list of those.

    With `output`, the model is saved there, and a killed run resumes from a checkpoint beside it. `split` says how
    the validation rows are chosen. `options` are the fields of `Reading` (label, benign, binary, keep, drop...) and
    of `Recipe` (seed, device, epochs, dense...).
    """
    reading, choices = part_options(options)
    recipe, watcher = recipe_for(arch, **choices), Watcher(quiet)
    tables = open_tables(data, reading)
    check_outputs([output], tables)
    dataset = training_data(tables, reading, recipe, split, watcher, site=site)
    return train_dataset(dataset, recipe, split, watcher, Path(output) if output else None, site)


def train_dataset(
    dataset: Dataset,
    recipe: Recipe,
    split: str,
    watcher: Watcher,
    output: Path | None = None,
    site: Site = HERE,
    **provenance: Any,
) -> Model:
    checkpoint = output.with_name(f"{output.name}.checkpoint") if output and site.keeps_checkpoints else None
    job = partial(_validated_model, recipe, split, checkpoint, site.head_start(dataset, recipe, split, watcher))
    model = site.one(dataset, job, watcher)
    model.provenance |= provenance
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
    from flowhawk.training.fit import VALIDATION_SHARE, fit_model

    training, validation = hold_out(dataset, VALIDATION_SHARE, split, recipe.seed)
    if unseen := {*dataset.labels[validation].tolist()} - {*dataset.labels[training].tolist()}:
        names = ", ".join(dataset.classes[label] for label in sorted(unseen))
        watcher.note(f"Split by {split}, these classes have no training rows, so the model never names them: {names}.")
    watcher.stage(
        f"Training {recipe.architecture} on {len(training):,} rows of {len(dataset.classes)} classes,"
        f" with {len(validation):,} more for validation."
    )
    model = fit_model(dataset, (training, validation), recipe, watcher, checkpoint, head_start)
    figures = scores(count_verdicts(model, dataset, validation))
    model.provenance |= {"split": split, "validation": {key: figures[key] for key in ("rows", *FIGURES)}}
    return model
