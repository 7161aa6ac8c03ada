import numpy as np
import pytest

from bundle.rows_data import CLASSES, COUNTS, DIALECTS, INPUTS, TIMES, WINDOWS, Rows
from bundle.rows_variation import vary
from flowhawk.schema.features import feature_names


def columns(values, names):
    return values[:, [INPUTS.index(name) for name in names]]


def test_every_dialect_has_every_input():
    assert all({*INPUTS} <= {*feature_names(dialect)} for dialect in DIALECTS)


def test_variation_changes_the_testbed_and_keeps_the_behaviour():
    random = np.random.default_rng(0)
    values = random.integers(100, 9000, (500, len(INPUTS))).astype(np.float32)
    values[:100, INPUTS.index(WINDOWS[1])] = -1
    varied = vary(values, random)
    np.testing.assert_array_equal(columns(varied, COUNTS), columns(values, COUNTS))
    assert (columns(varied, WINDOWS)[:100, 1] == -1).all()
    assert (columns(varied, (*TIMES, WINDOWS[0])) != columns(values, (*TIMES, WINDOWS[0]))).mean() > 0.9


def test_a_fitted_part_names_families(monkeypatch):
    pytest.importorskip("torch", reason="needs the [train] extra")
    from bundle import rows

    monkeypatch.setitem(rows.RECIPE, "row_budget", 30_000)
    random = np.random.default_rng(0)
    labels = random.choice([0, CLASSES.index("scan")], 600).astype(np.int16)
    values = (random.uniform(1, 2, (600, len(INPUTS))) * np.where(labels, 1, 1000)[:, None]).astype(np.float32)
    found = Rows("site", "day.csv", values, labels)
    part = rows.fit_rows([found[np.arange(400)]], device="cpu")
    assert part.settings["dialects"] == list(DIALECTS)
    assert rows.score_rows(part, [found[np.arange(400, 600)]])["accuracy"] == 1
