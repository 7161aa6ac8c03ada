"""Searching for an architecture's best settings by cross-validation, with Optuna."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from flowhawk.model.file import Model
from flowhawk.schema.errors import InputError
from flowhawk.training import splits
from flowhawk.training.dataset import Dataset
from flowhawk.training.preflight import check_outputs, part_options, require_extra, training_data
from flowhawk.training.reading import open_tables, traffic_in
from flowhawk.training.recipe import OPTIMISERS, Recipe, check_choice, check_range, recipe_for
from flowhawk.training.site import HERE, Site
from flowhawk.training.train import train_dataset
from flowhawk.training.trials import run_trial
from flowhawk.training.watcher import Watcher

if TYPE_CHECKING:
    import optuna

SEARCHES = ("grid", "random", "tpe")
TRIALS, FOLDS = 20, 3
LAYERS = ("convolutions", "recurrent", "dense")

Space = dict[str, tuple[Any, ...]]
"""A grid takes these values. The other searches take any float between a row's ends, on a log scale."""
_NETWORKS: Space = {
    "optimiser": OPTIMISERS,
    "learning_rate": (0.001, 0.005, 0.03),
    "batch_size": (128, 256, 1024),
    "width": (50, 100, 150),  # Every layer's size, in percent of the recipe's.
}
_BASELINES: dict[str, Space] = {
    "logistic": {"inverse_penalty": (0.1, 1.0, 10.0, 1000.0), "balance": ("none", "partial")},
    "tree": {"depth": (10, 15, 20, 30, 50), "balance": ("none", "partial")},
    "xgboost": {
        "trees": (60, 120, 240),
        "depth": (5, 7, 10),
        "learning_rate": (0.1, 0.3),
        "balance": ("none", "partial"),
    },
}


@dataclass(frozen=True)
class Search:
    kind: str = "tpe"
    trials: int | None = None
    """None is the whole grid, or TRIALS."""
    folds: int = FOLDS
    split: str = "rows"
    fixed: Sequence[str] = ()
    """Settings that the user chose, and that are not searched."""


def tune(
    data: Any,
    output: str | Path | None = None,
    *,
    arch: Any = "hybrid",
    search: str = "tpe",
    trials: int | None = None,
    folds: int = FOLDS,
    split: str = "rows",
    quiet: bool = False,
    site: Site = HERE,
    **options: Any,
) -> Model:
    """Find the settings with the best mean macro-F1 over the folds, then train with them on all the rows.

    With `output`, trials are kept beside it, so that the same call resumes, or goes on to more trials.
    """
    reading, choices = part_options(options)
    recipe, watcher, tables = recipe_for(arch, **choices), Watcher(quiet), open_tables(data, reading)
    check_choice("search", search, SEARCHES)
    check_range("trials", 1 if trials is None else trials, 1)
    check_range("folds", folds, 2, splits.MAX_FOLDS)
    check_outputs([output], tables)
    require_extra(recipe, "optuna")
    dataset = training_data(tables, reading, recipe, split, watcher, folds, site)
    path = Path(output) if output else None
    journal = path.with_name(f"{path.name}.trials") if path else None
    best, record = best_recipe(
        dataset, recipe, Search(search, trials, folds, split, [*choices]), watcher, journal, site=site
    )
    return train_dataset(dataset, traffic_in(data, tables), reading, best, split, watcher, path, site, tuning=record)


def best_recipe(
    dataset: Dataset,
    recipe: Recipe,
    search: Search,
    watcher: Watcher,
    journal: Path | None = None,
    rows: np.ndarray | None = None,
    site: Site = HERE,
) -> tuple[Recipe, dict[str, Any]]:
    """The best recipe on these rows, and a record of the search. Only the flow classifier is tuned."""
    import optuna

    space = search_space(recipe, search.fixed)
    grid_size = math.prod(map(len, space.values())) if search.kind == "grid" else math.inf
    total = int(min(search.trials or (grid_size if search.kind == "grid" else TRIALS), grid_size))
    key = site.one(dataset, partial(_study_key, recipe, search, space, rows), watcher)
    study = _open_study(key, journal, search, space, recipe)

    def objective(trial: optuna.Trial) -> float:
        candidate = with_settings(recipe, _suggest(trial, space, search.kind))
        watcher.stage(f"Trial {len(_finished(study)) + 1} of {total}: {settings_text(trial.params)}")
        found = []
        jobs = [partial(_macro_f1, candidate, search, rows, fold) for fold in range(search.folds)]
        for fold, figure in enumerate(site.each(dataset, jobs, watcher)):
            if figure is None:
                watcher.say("  diverged")
                raise optuna.TrialPruned
            found.append(figure)
            trial.report(float(np.mean(found)), fold)
            if fold + 1 < search.folds and trial.should_prune():
                watcher.say(f"  pruned at macro-F1 {np.mean(found):.3f}")
                raise optuna.TrialPruned
        watcher.say(f"  macro-F1 {np.mean(found):.3f}")
        return float(np.mean(found))

    if done := len(_finished(study)):
        watcher.say(f"Resuming after {done} trials, from {journal}.")
    _optimise(study, objective, total - done, math.ceil(site.slots / search.folds))
    if not study.get_trials(states=[optuna.trial.TrialState.COMPLETE]):
        raise InputError("every trial diverged; fix a lower --learning-rate")
    watcher.say(f"Best: {settings_text(study.best_params)}; macro-F1 {study.best_value:.3f} over {search.folds} folds.")
    tried = [{"settings": t.params, "macro_f1": t.value, "state": t.state.name.lower()} for t in _finished(study)]
    record = {"search": search.kind, "folds": search.folds, "best": study.best_params, "trials": tried}
    return with_settings(recipe, study.best_params), record


def _study_key(
    recipe: Recipe, search: Search, space: Space, rows: np.ndarray | None, dataset: Dataset, _: Watcher
) -> str:
    from flowhawk.training.fit import run_key

    first = next(splits.folds(dataset, search.folds, search.split, recipe.seed, rows))
    return run_key(dataset, first, recipe, search.kind, space)


def _macro_f1(
    recipe: Recipe, search: Search, rows: np.ndarray | None, fold: int, dataset: Dataset, watcher: Watcher
) -> float | None:
    """On one fold; None if training diverges."""
    from flowhawk.training.loop import DivergedError

    part = next(islice(splits.folds(dataset, search.folds, search.split, recipe.seed, rows), fold, None))
    try:
        return run_trial(replace(dataset, flows=None), part, recipe, watcher).figures["macro_f1"]
    except DivergedError:
        return None


def search_space(recipe: Recipe, fixed: Sequence[str] = ()) -> Space:
    if recipe.own and not recipe.is_network:
        raise InputError(f"the settings of {recipe.architecture} are its own; search them with scikit-learn")
    fixed = [*fixed, *(["width"] if recipe.own or {*LAYERS} & {*fixed} else [])]
    whole = _NETWORKS if recipe.is_network else _BASELINES[recipe.architecture]
    space = {name: row for name, row in whole.items() if name not in fixed}
    if not space:
        raise InputError("every setting is fixed, so there is nothing to search; use `flowhawk train`")
    return space


def with_settings(recipe: Recipe, settings: dict[str, Any]) -> Recipe:
    settings = dict(settings)
    width = settings.pop("width", 100) / 100
    for name in {*LAYERS} & {*recipe.options}:
        settings[name] = tuple(max(round(units * width), 1) for units in getattr(recipe, name))
    return replace(recipe, **settings)


def settings_text(settings: dict[str, Any]) -> str:
    shown = {name: f"{value:.3g}" if isinstance(value, float) else value for name, value in settings.items()}
    return ", ".join(f"{name.replace('_', ' ')} {value}{'%' * (name == 'width')}" for name, value in shown.items())


def _suggest(trial: optuna.Trial, space: Space, kind: str) -> dict[str, Any]:
    return {
        name: trial.suggest_float(name, row[0], row[-1], log=True)
        if isinstance(row[0], float) and kind != "grid"
        else trial.suggest_categorical(name, row)
        for name, row in space.items()
    }


def _finished(study: optuna.Study) -> list[optuna.trial.FrozenTrial]:
    return [trial for trial in study.get_trials(deepcopy=False) if trial.state.name in ("COMPLETE", "PRUNED")]


def _open_study(key: str, journal: Path | None, search: Search, space: Space, recipe: Recipe) -> optuna.Study:
    import optuna
    from optuna.storages import journal as journals

    optuna.logging.set_verbosity(optuna.logging.CRITICAL)
    storage = journals.JournalStorage(journals.JournalFileBackend(str(journal))) if journal else None
    pruner = optuna.pruners.MedianPruner(n_startup_trials=3)
    study = optuna.create_study(
        storage=storage, study_name=key, direction="maximize", pruner=pruner, load_if_exists=True
    )
    trials = study.get_trials()
    if search.kind == "grid":
        study.sampler = optuna.samplers.GridSampler(space, seed=recipe.seed)
    else:  # The same seed again would repeat the first trials.
        sampler = optuna.samplers.TPESampler if search.kind == "tpe" else optuna.samplers.RandomSampler
        study.sampler = sampler(seed=recipe.seed + len(trials))
        if not trials:
            study.enqueue_trial({name: getattr(recipe, name, 100) for name in space})  # The defaults go first.
    finished = [trial.params for trial in _finished(study)]
    for trial in trials:  # One that was cut short is run again.
        if trial.state.name == "RUNNING":
            study.tell(trial.number, state=optuna.trial.TrialState.FAIL)
        if trial.state.name in ("RUNNING", "FAIL") and trial.params and trial.params not in finished:
            study.enqueue_trial(trial.params)
            finished.append(trial.params)
    return study


def _optimise(study: optuna.Study, objective: Callable[[optuna.Trial], float], trials: int, at_once: int) -> None:
    if trials > 0:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            study.optimize(objective, trials, n_jobs=at_once)
