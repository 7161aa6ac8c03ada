"""Every architecture on the two test files, as Markdown rows: python -m benchmarks.architectures [NAME...]

`default` is `flowhawk train` with no options, as the mean of three seeds. Each other name is an architecture, tuned
with the same budget on training rows alone, then scored once.
"""

import os
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from flowhawk.training.evaluate import evaluate
from flowhawk.training.reading import Reading, open_tables, read_for_training
from flowhawk.training.recipe import ARCHITECTURES, recipe_for
from flowhawk.training.results import figure_text
from flowhawk.training.splits import hold_out
from flowhawk.training.train import train, train_dataset
from flowhawk.training.tune import Search, best_recipe, settings_text
from flowhawk.training.watcher import Watcher

DATA_SETS = ("cicids2017", "ids2018")
SEEDS = (0, 1, 2)
SEARCH = Search("random", trials=3, folds=2)
TUNING_SHARE = 0.15
"""Trials get this share of the training rows, and of a network's row budget."""
KEYS = ("accuracy", "macro_f1", "macro_f1_large", "detection_rate", "false_alarm_rate")


def default_rows(folder: Path) -> None:
    found = []
    for seed in SEEDS:
        start = time.process_time()
        model = train(folder / "train.csv.gz", seed=seed, quiet=True)
        found.append({"seconds": time.process_time() - start} | evaluate(folder / "test.csv.gz", model, quiet=True))
        print_row(folder, f"default, seed {seed}", found[-1])
    print_row(folder, "default, mean", {key: np.mean([run[key] for run in found]) for key in (*KEYS, "seconds")})


def tuned_row(folder: Path, architecture: str) -> None:
    watcher, recipe = Watcher(quiet=True), recipe_for(architecture)
    dataset = read_for_training(open_tables(folder / "train.csv.gz", Reading()), Reading(), watcher)
    short = replace(recipe, row_budget=int(recipe.row_budget * TUNING_SHARE / SEARCH.folds))
    best, record = best_recipe(dataset, short, SEARCH, watcher, rows=hold_out(dataset, TUNING_SHARE)[1])
    start = time.process_time()
    model = train_dataset(dataset, replace(best, row_budget=recipe.row_budget), "rows", watcher)
    figures = {"seconds": time.process_time() - start} | evaluate(folder / "test.csv.gz", model, quiet=True)
    print_row(folder, architecture, figures, settings_text(record["best"]))


def print_row(folder: Path, name: str, figures: dict, settings: str = "") -> None:
    cells = (
        folder.name,
        name,
        *(figure_text(key, figures[key]) for key in KEYS),
        f"{figures['seconds']:.0f}",
        settings,
    )
    print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or ("default", *ARCHITECTURES):
        for data_set in DATA_SETS:
            tables = Path(os.environ["FLOWHAWK_DATA"]) / "tables" / data_set
            default_rows(tables) if name == "default" else tuned_row(tables, name)
