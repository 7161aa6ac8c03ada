"""Training a model on labelled flows."""

from pathlib import Path
from typing import Any

from flowhawk.model.file import Model
from flowhawk.training.dataset import Dataset
from flowhawk.training.metrics import scores
from flowhawk.training.preflight import check_outputs, part_options, training_data
from flowhawk.training.reading import open_tables
from flowhawk.training.recipe import Recipe, recipe_for
from flowhawk.training.results import FIGURES
from flowhawk.training.scoring import count_verdicts
from flowhawk.training.splits import hold_out
from flowhawk.training.watcher import Watcher


def train(
    data: Any,
    output: str | Path | None = None,
    *,
    arch: str = "hybrid",
    split: str = "rows",
    quiet: bool = False,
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
    dataset = training_data(tables, reading, recipe, split, watcher)
    return train_dataset(dataset, recipe, split, watcher, Path(output) if output else None)


def train_dataset(
    dataset: Dataset, recipe: Recipe, split: str, watcher: Watcher, output: Path | None = None, **provenance: Any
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
    checkpoint = output.with_name(f"{output.name}.checkpoint") if output else None
    model = fit_model(dataset, (training, validation), recipe, watcher, checkpoint)
    figures = scores(count_verdicts(model, dataset, validation))
    model.provenance |= {"split": split, "validation": {key: figures[key] for key in ("rows", *FIGURES)}} | provenance
    if output and checkpoint:
        model.save(output)
        checkpoint.unlink(missing_ok=True)
    return model
