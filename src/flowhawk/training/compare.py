"""Several architectures on the same rows and the same classes, over seeds."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from flowhawk.schema.errors import InputError
from flowhawk.training import results, splits
from flowhawk.training.dataset import Dataset
from flowhawk.training.evaluate import TEST_SHARE, data_name
from flowhawk.training.metrics import resampled
from flowhawk.training.preflight import check_outputs, part_options, require_extra, training_data
from flowhawk.training.reading import open_tables
from flowhawk.training.recipe import Recipe, check_range, recipe_for
from flowhawk.training.results import Json
from flowhawk.training.trials import Trial, pooled, run_trial
from flowhawk.training.typeset import write_csv, write_latex
from flowhawk.training.watcher import Watcher

SEEDS, MAX_SEEDS = 3, 100
SHOWN = ("accuracy", "macro_f1", "detection_rate", "false_alarm_rate")


def compare(
    data: Any,
    arch: Any = "hybrid,xgboost",
    *,
    seeds: int = SEEDS,
    split: str = "rows",
    test: Any = None,
    json: str | Path | None = None,
    report: str | Path | None = None,
    csv: str | Path | None = None,
    latex: str | Path | None = None,
    quiet: bool = False,
    **options: Any,
) -> Json:
    """Train each architecture once for each seed, and score them all on a held-out quarter, or on `test`.

    `arch` is a list, or names between commas. `options` are as for `train`, and each goes to the architectures that
    have it. Returns what `json` is given; its `runs` have `evaluate`'s keys.
    """
    check_range("seeds", seeds, 1, MAX_SEEDS)
    (reading, choices), watcher = part_options(options), Watcher(quiet)
    recipes = _recipes(arch, choices)
    training_tables = open_tables(data, reading)
    tables = open_tables([*_listed(data), *_listed(test)], reading) if test is not None else training_tables
    if test is not None and len(tables) == len(training_tables):
        raise InputError("the test files are among the training files")
    check_outputs([json, report, csv, latex], tables)
    widest = max(recipes.values(), key=lambda recipe: recipe.architecture == "hybrid")
    dataset = training_data(tables, reading, widest, split, watcher)
    if test is None:
        part = splits.hold_out(dataset, TEST_SHARE, split, widest.seed)
    else:
        tested = dataset.files >= len(training_tables)
        part = np.flatnonzero(~tested), np.flatnonzero(tested)
        if not (len(part[0]) and len(part[1])):
            raise InputError("the training files and the test files must both have labelled rows")
    trials = {
        name: [*map(partial(_trial, dataset, part, recipe, watcher), range(seeds))] for name, recipe in recipes.items()
    }
    runs = [_run(own, data_name(training_tables), name, dataset) for name, own in trials.items()]
    best = max(runs, key=lambda run: run["macro_f1"])
    others = [run for run in runs if run is not best]
    tests = [paired_test(trials[best["architecture"]], trials[run["architecture"]]) for run in others]
    for run, p_value in zip(others, holm(tests), strict=True):
        run["paired_test"] = {"against": best["architecture"], "p_value": p_value}

    how = "of the test files" if test is not None else f"held out by {split}"
    summary = (
        f"On {len(part[1]):,} rows {how}, scored as {best['task']}, over {seeds} seed{'s' * (seeds > 1)}:"
        f" {best['architecture']} has the highest macro-F1, {results.decimal(best['macro_f1'])}."
    )
    shown = _table(runs, best)
    title = f"{', '.join(recipes)} on {data_name(training_tables)}"
    about = {"level": best["level"], "task": best["task"], "seeds": seeds, "test_rows": len(part[1])}
    result = about | results.study("compare", title, summary, watcher.notes, [shown], runs)
    results.write_result(result, json, report)
    if csv:
        write_csv([*map(_numbers, runs)], Path(csv))
    if latex:
        write_latex(shown, summary, Path(latex))
    return result


def paired_test(first: Sequence[Trial], second: Sequence[Trial]) -> float:
    """The sign test over the rows, on which side's seeds were more often right. With one seed it is McNemar's."""
    from scipy.stats import binomtest

    lead = np.sum([trial.right for trial in first], axis=0) - np.sum([trial.right for trial in second], axis=0)
    return float(binomtest(int((lead > 0).sum()), np.count_nonzero(lead)).pvalue) if lead.any() else 1.0


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted for there being several tests."""
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(p_values), 0, -1)).clip(max=1)
    return adjusted.tolist()


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def _recipes(arch: Any, choices: dict[str, Any]) -> dict[str, Recipe]:
    recipes: dict[str, Recipe] = {}
    for item in _listed(arch):
        for one in map(str.strip, item.split(",")) if isinstance(item, str) else [item]:
            plain = recipe_for(one)
            recipe = recipe_for(one, **{name: value for name, value in choices.items() if name in plain.options})
            require_extra(recipe)
            alike = sum(other.architecture == recipe.architecture for other in recipes.values())
            if alike and not recipe.own:
                raise InputError(f"the architecture {recipe.architecture} is named twice")
            recipes[recipe.architecture + f" ({alike + 1})" * bool(alike)] = recipe
    if not recipes:
        raise InputError("no architecture was given")
    if unused := [name for name in choices if not any(name in recipe.options for recipe in recipes.values())]:
        raise InputError(f"none of these architectures has the option {unused[0]}")
    return recipes


def _trial(dataset: Dataset, part: splits.Split, recipe: Recipe, watcher: Watcher, number: int) -> Trial:
    watcher.stage(f"Training {recipe.architecture} on {len(part[0]):,} rows, with seed {recipe.seed + number}.")
    return run_trial(dataset, part, replace(recipe, seed=recipe.seed + number), watcher, explain=number == 0)


def _run(trials: Sequence[Trial], name: str, architecture: str, dataset: Dataset) -> Json:
    """Counts are summed over the seeds. The seeds share their rows, so the intervals are not those of the sum."""
    run = pooled(trials, name, architecture, dataset)
    drawn = [resampled(trial.counts) for trial in trials]
    for key in run["intervals"]:
        values = np.concatenate([figures[key] for figures in drawn])
        run["intervals"][key] = np.quantile(values, [0.025, 0.975]).tolist() if len(values) else None
    for scores in run["classes"].values():
        scores["recall_interval"] = None
    times = {key: run[key] / len(trials) for key in ("train_seconds", "predict_seconds")}
    return run | times | {"seeds": [trial.figures for trial in trials], "paired_test": None}


def _numbers(run: Json) -> Json:
    row = {"architecture": run["architecture"], "task": run["task"]}
    for key in results.FIGURES:
        low, high = run["intervals"][key] or (None, None)
        row |= {key: run[key], f"{key}_low": low, f"{key}_high": high}
    costs = {key: run[key] for key in ("train_seconds", "predict_seconds", "model_bytes")}
    return row | {"roc_auc": run["roc_auc"], "p_value": (run["paired_test"] or {}).get("p_value")} | costs


def _table(runs: Sequence[Json], best: Json) -> Json:
    def cell(run: Json, key: str) -> str:
        ends = " to ".join(results.figure_text(key, end).rstrip("%") for end in run["intervals"][key] or ())
        return results.figure_text(key, run[key]) + f" ({ends})" * bool(ends)

    rows = [
        (
            run["architecture"],
            *(cell(run, key) for key in SHOWN),
            results.decimal(run["roc_auc"], 4),
            f"{run['paired_test']['p_value']:.2g}" if run["paired_test"] else "-",
            f"{run['train_seconds']:.1f}",
            f"{run['predict_seconds']:.3f}",
            f"{run['model_bytes'] / 1000:,.0f}",
        )
        for run in runs
    ]
    columns = ("Architecture", *(results.FIGURES[key] for key in SHOWN), "ROC area", "p", "Train s", "Predict s", "kB")
    note = (
        f"95% intervals are over rows and seeds. p is a paired sign test of accuracy against {best['architecture']},"
        " with Holm's adjustment. Times are CPU seconds for one seed."
    )
    return results.table(f"Scored as {best['task']}", columns, rows, note)
