import pytest

from flowhawk.training import tune as tuning
from flowhawk.training.recipe import OPTIMISERS, recipe_for
from flowhawk.training.tune import search_space, tune, with_settings
from tests.training.builders import labelled_frame

pytest.importorskip("optuna")


def tried(model):
    return [trial["settings"] for trial in model.provenance["tuning"]["trials"]]


def noisy():
    return labelled_frame(300).drop("bytes")


def test_a_grid_tries_each_setting_once_and_trains_with_the_best():
    model = tune(noisy(), arch="tree", search="grid", folds=2, quiet=True)
    record = model.provenance["tuning"]
    assert len({tuple(settings.values()) for settings in tried(model)}) == len(tried(model)) == 10
    best = max((t for t in record["trials"] if t["state"] == "complete"), key=lambda trial: trial["macro_f1"])
    assert best["settings"].items() <= model.provenance["recipe"].items()


@pytest.mark.parametrize("search", ["grid", "random", "tpe"])
def test_a_killed_search_resumes(search, tmp_path, monkeypatch):
    calls, run_trial = [], tuning.run_trial

    def counted(dataset, split, recipe, watcher):
        calls.append(recipe)
        if len(calls) == 5:
            raise KeyboardInterrupt
        return run_trial(dataset, split, recipe, watcher)

    monkeypatch.setattr(tuning, "run_trial", counted)
    options = {"arch": "logistic", "search": search, "trials": 3, "folds": 2, "quiet": True}
    with pytest.raises(KeyboardInterrupt):
        tune(noisy(), tmp_path / "m.fhm", **options)
    assert len(tried(tune(noisy(), tmp_path / "m.fhm", **options))) == 3
    assert len(calls) == 7 and calls[5] == calls[4]


def test_poor_trials_are_pruned():
    model = tune(noisy(), arch="hybrid", search="random", trials=7, folds=2, epochs=1, quiet=True)
    assert {trial["state"] for trial in model.provenance["tuning"]["trials"]} == {"complete", "pruned"}


def test_a_networks_space():
    recipe = recipe_for("hcrnn")
    assert search_space(recipe)["optimiser"] == OPTIMISERS
    assert {*search_space(recipe, fixed=["dense", "optimiser"])} == {"learning_rate", "batch_size"}
    assert with_settings(recipe, {"width": 50}).convolutions == (16, 16)
