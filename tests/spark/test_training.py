"""Training on a real cluster. PyTorch's distributor listens on every interface, so these tests need a namespace."""

import json
import sys

import numpy as np
import polars as pl
import pytest

import flowhawk
from flowhawk.model.file import load_model
from flowhawk.schema.errors import InputError
from tests.spark.running import run
from tests.training.builders import flow_frame, labelled_frame, saved

pytestmark = [pytest.mark.root, pytest.mark.skipif(sys.platform != "linux", reason="needs a network namespace")]


def overlapping(rows, seed):
    """Classes that no model parts cleanly, a column that doubles another, and one that gives the label away."""
    frame, random = labelled_frame(rows, seed), np.random.default_rng(seed)
    noisy = frame.with_columns(pl.col("bytes", "seconds") * np.exp(random.normal(0, 1.2, rows)))
    return noisy.with_columns(bits=pl.col("bytes") * 8, code=pl.col("Label").str.len_chars() + (pl.col("Label") > "P"))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Files with different classes, with rows in common, and one without labels."""
    folder, frame = tmp_path_factory.mktemp("data"), overlapping(6000, 0)
    saved(frame.head(3000).filter(pl.col("Label") != "DoS Hulk"), folder / "a.csv")
    frame.slice(2000).write_parquet(folder / "b.parquet")
    saved(frame.head(5).with_columns(Label=pl.lit("NeedManualLabel")), folder / "c.csv")
    return folder


def on_cluster(cluster, function, data, **options):
    from flowhawk.spark.workbench import on_cluster

    return on_cluster(cluster.url, function, [data], quiet=True, **options)


def test_the_command_trains_in_two_processes_as_well_as_one_alone(cluster, session, data, tmp_path):
    path, options = tmp_path / "model.fhm", ["--epochs", "8", "--batch-size", "128", "--pearson", "0.95"]
    assert "data-parallel in 2 processes" in run("train", data, "-o", path, *options, "--spark", cluster.url).stderr
    shared, alone = load_model(path), flowhawk.train(data, epochs=8, batch_size=128, pearson=0.95, quiet=True)

    for key in ("data", "training_rows", "validation_rows", "left_out"):
        assert shared.provenance[key] == alone.provenance[key]
    assert {"bits", "code"} == alone.provenance["left_out"].keys()
    ours, theirs = (model.rows.settings["scaling"] for model in (shared, alone))
    assert ours["categories"] == theirs["categories"]
    for key in ("low", "high", "centre", "spread"):
        np.testing.assert_allclose(ours[key], theirs[key], rtol=1e-5, atol=1e-7)
    unseen = overlapping(20_000, 1)
    ours, theirs = (flowhawk.evaluate(unseen, model, quiet=True)["macro_f1"] for model in (shared, alone))
    assert 0.7 < theirs < 0.99
    assert ours == pytest.approx(theirs, abs=0.01)


def test_folds_give_the_figures_of_one_process(cluster, session, data):
    options = {"arch": "tree", "folds": 3, "binary": True}
    shared, alone = on_cluster(cluster, flowhawk.evaluate, data, **options), flowhawk.evaluate(data, **options)
    for key in ("confusion", "folds", "notes"):
        assert shared[key] == alone[key]


def test_a_model_is_scored_with_its_hosts_history(cluster, session, tmp_path):
    path = saved(flow_frame(), tmp_path / "flows.csv")
    on_cluster(cluster, flowhawk.evaluate, path, json=tmp_path / "figures.json")
    assert json.loads((tmp_path / "figures.json").read_text())["confusion"] == flowhawk.evaluate(path)["confusion"]


def test_tuning_tries_what_one_process_tries(cluster, session, data):
    options = {"arch": "tree", "search": "random", "trials": 2, "folds": 2}
    shared, alone = on_cluster(cluster, flowhawk.tune, data, **options), flowhawk.tune(data, **options)
    assert shared.provenance["tuning"] == alone.provenance["tuning"]


def test_a_fault_in_the_labels_is_told_as_on_one_machine(cluster, session, tmp_path):
    path = saved(labelled_frame(labels=["BENIGN"]), tmp_path / "calm.csv")
    with pytest.raises(InputError, match=r"^every row is of one class, 'BENIGN'"):
        on_cluster(cluster, flowhawk.train, path)
