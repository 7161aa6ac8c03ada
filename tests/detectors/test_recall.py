"""Floors on recorded traffic, with the bundled model."""

from collections import Counter

import numpy as np
import pytest

from bundle.corpus import lab_recordings
from bundle.recordings import Score, real_recordings
from bundle.replay import alerts_of, play, replay
from flowhawk.model.scorer import Scorer
from lab.store import EXPORTED, SAMPLED, SNAPSHOT
from tests.detectors.builders import model


@pytest.fixture(scope="module")
def outcomes():
    """The first validation run of each kind and tool."""
    runs = {(run.kind, run.tool): run for run in reversed(lab_recordings("validation")) if run.view == SNAPSHOT}
    scorer = Scorer(model())
    return [play(scorer, run) for run in runs.values() if run.family != "bot"]


@pytest.mark.parametrize(("family", "floor"), [("scan", 1), ("dos", 0.9), ("brute-force", 0.9), ("web", 0.8)])
def test_the_labs_attacks_are_named(outcomes, family, floor):
    passed = Counter(outcome.passed for outcome in outcomes if outcome.run.family == family)
    assert passed[True] >= floor * passed.total() > 0


def test_the_labs_look_alikes_are_silent(outcomes):
    honest = [outcome for outcome in outcomes if outcome.run.family == "benign"]
    assert len(honest) > 20
    assert [alert.message for outcome in honest for alert in outcome.alerts] == []


def test_guessing_is_named_in_the_exports_that_the_model_learnt_from():
    runs = [run for run in lab_recordings(EXPORTED) if (run.view, run.family) == (EXPORTED, "brute-force")]
    scorer = Scorer(model())
    assert sum(play(scorer, run).passed for run in runs) >= 0.75 * len(runs) > 40


def test_sampled_ordinary_flows_are_not_flagged():
    scorer = Scorer(model())
    runs = [run for run in lab_recordings(EXPORTED) if (run.view, run.family) == (SAMPLED, "benign")]
    scores = np.concatenate([replay(scorer, run.flows)[0].records["score"] for run in runs])
    assert len(scores) > 5000 and (scores > 0.5).mean() < 0.005


def test_the_made_up_cases_beside_the_public_data(data_dir):
    if not (folder := data_dir.parent / "cases").is_dir():
        pytest.skip("needs the folder `cases` beside the public data")
    score = Score()
    for case in real_recordings(folder):
        score.add(case, alerts_of(Scorer(model()), case.path))
    assert (score.named.total(), score.missed, score.false) == (13, [], [])
