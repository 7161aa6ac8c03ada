"""Preprocessing."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowhawk.training.examples import prepare
from flowhawk.training.recipe import recipe_for
from flowhawk.training.statistics import Moments, Ranges
from tests.training.builders import dataset_of, labelled_frame


def prepared(frame, rows=None, **choices):
    dataset = dataset_of(frame)
    return prepare(dataset, np.arange(rows or len(dataset)), recipe_for("logistic", **choices))


@given(seed=st.integers(0, 10**6), cut=st.integers(1, 49))
def test_statistics_of_batches_add_up(seed, cut):
    values = np.random.default_rng(seed).normal(1e6, 1, (50, 3))
    merged = Moments.of(values[:cut]) + Moments.of(values[cut:])
    np.testing.assert_allclose(merged.correlation, np.corrcoef(values.T), atol=1e-6)
    np.testing.assert_allclose(merged.deviation, values.std(axis=0), rtol=1e-6)
    np.testing.assert_array_equal((Ranges.of(values[:cut]) + Ranges.of(values[cut:])).low, values.min(axis=0))


def test_the_pearson_cut_drops_the_later_column_of_a_pair_and_constants():
    frame = labelled_frame().with_columns(mirror=-2 * pl.col("jitter"), fixed=pl.lit(7))
    examples = prepared(frame, pearson=0.8)
    assert [examples.dataset.inputs[column] for column in examples.columns] == ["bytes", "service", "jitter", "seconds"]


def test_nothing_is_fitted_on_the_other_rows():
    frame = labelled_frame()
    wild = frame.head(100).with_columns(pl.col("bytes") * 1e9, service=pl.lit("irc"))
    assert prepared(pl.concat([frame, wild]), len(frame)).scaling.settings() == prepared(frame).scaling.settings()


@pytest.mark.parametrize(
    ("kind", "statistics"), [("log", (np.mean, np.std)), ("standard", (np.mean, np.std)), ("minmax", (np.min, np.max))]
)
def test_scaling(kind, statistics):
    examples = prepared(labelled_frame().drop("service"), scaling=kind)
    scaled, _ = examples.arrays(examples.rows)
    np.testing.assert_allclose([statistic(scaled, axis=0) for statistic in statistics], [[0] * 3, [1] * 3], atol=1e-4)


def test_duplicates_count_once():
    twice = pl.concat([labelled_frame()] * 2)
    assert (len(prepared(twice).rows), len(prepared(twice, drop_duplicates=False).rows)) == (600, 1200)


def test_balancing_a_rare_class():
    frame = labelled_frame(2000, labels=("BENIGN", "PortScan"))
    frame = pl.concat([frame.filter(Label="BENIGN").head(900), frame.filter(Label="PortScan").head(100)])
    for balance, counts in (("none", [900, 100]), ("partial", [900, 300]), ("oversample", [900, 900])):
        examples = prepared(frame, balance=balance)
        drawn = examples.draw(examples.epoch_rows, np.random.default_rng(0))
        assert np.bincount(examples.dataset.labels[drawn]).tolist() == counts
        assert len({*drawn}) == 1000
    np.testing.assert_allclose(prepared(frame, balance="weights").weights * [900, 100], 500)
