import numpy as np
import pytest

pytest.importorskip("torch", reason="needs the train extra")

from bundle.channel_data import POLLING
from bundle.corpus import EVERYDAY, Recording, lab_recordings
from bundle.hosts import fit_bundled_hosts
from bundle.replay import play
from flowhawk.model.file import Model, load_model
from flowhawk.model.scorer import Scorer
from flowhawk.training.hosts import scenarios
from flowhawk.training.hosts.pools import VIEWS
from lab.store import EXPORTED, SNAPSHOT
from tests.model.builders import browsing, scan, scored_by


@pytest.fixture(scope="module")
def corpus():
    flows = browsing()
    real = [
        Recording(source, f"{source}.pcap", source, "benign", view, flows, np.zeros(len(flows), bool))
        for source in (EVERYDAY, "campus")
        for view in VIEWS
    ]
    return [*real, *(run for split in ("train", "validation", EXPORTED) for run in lab_recordings(split))]


def test_no_test_run_is_learnt_from(corpus):
    learnt = {each.name for each in (*corpus, *lab_recordings(POLLING))}
    assert not {run.name for run in lab_recordings("test")} & learnt


def test_the_stored_runs_teach_a_scan_from_browsing(corpus, monkeypatch):
    monkeypatch.setattr(scenarios, "SCENARIOS_A_DRAW", 100)
    monkeypatch.setattr("torch.set_num_threads", lambda _: None)
    scorer = Scorer(Model("hybrid", hosts=fit_bundled_hosts(corpus, updates=100)))
    assert np.median(scored_by(scorer, scan()).records["score"]) > 0.5
    assert np.median(scored_by(scorer, browsing(seed=1)).records["score"]) < 0.1


def test_a_replayed_run_passes_only_under_its_own_family(corpus):
    run = next(each for each in corpus if (each.kind, each.tool, each.view) == ("tcp-scan", "nmap", SNAPSHOT))
    scorer = Scorer(load_model())
    assert play(scorer, run).passed
    assert not play(scorer, Recording(**vars(run) | {"family": "dos"})).passed
