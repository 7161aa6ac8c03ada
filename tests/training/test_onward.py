"""Going on from a trained model, and learning from captures, rules and marks."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

pytest.importorskip("torch", reason="needs the [train] extra")

import flowhawk
from flowhawk.model.hosts import HostModel
from flowhawk.model.scorer import Scorer
from flowhawk.outputs.store.database import connect, store_path
from flowhawk.outputs.store.marks import set_status
from flowhawk.schema.flow import EARLY, HAS_SHAPE, SYN
from flowhawk.training.hosts.fit import host_part
from flowhawk.training.hosts.lab_sample import SAMPLE
from flowhawk.training.hosts.restore import restored
from tests.capture.builders import connection, port_scan, tcp, write_pcap
from tests.model.builders import flood, scan, scored_by
from tests.training.builders import dataset_of, labelled_frame

QUICK = {"base": "default", "updates": 60, "quiet": True}


def day(path, seed, *others):
    """A host that browses, and another that sends three odd requests down each connection."""
    random, sent = np.random.default_rng(seed), [packet for other in others for packet in other]
    for n in range(80):
        sizes = [tuple(random.integers(300, 1400, 2).tolist())]
        sent += connection(random.uniform(0, 90), "192.0.2.20", f"203.0.113.{n % 7 + 1}", 30000 + n, 443, sizes, 0.02)
        sent += connection(n + random.random(), f"192.0.2.{60 + seed}", "192.0.2.9", 20000 + n, 7070, [(1300, 9)] * 3)
    write_pcap(path, sorted(sent))
    return path


def median_score(model, flows):
    return np.median(scored_by(Scorer(model), flows).records["score"])


@pytest.fixture
def rules(tmp_path):
    (tmp_path / "rules.csv").write_text("dport,label\n7070,siphon\n")
    return tmp_path / "rules.csv"


def test_the_bundled_weights_come_back_from_their_graph():
    part = flowhawk.load_model().hosts
    again = host_part(restored(part, ["new"]), [*part.settings["families"][:-1], "new"], np.zeros(0), snapshots=True)
    again.settings["typical"] = HostModel(part).typical
    old, new = (model.step(scan(), model.context.by_target(scan()))[1] for model in map(HostModel, (part, again)))
    np.testing.assert_allclose(np.delete(new, -2, axis=1), old, atol=1e-3)
    assert new[:, -2].max() < -8 and SAMPLE.stat().st_size < 1_000_000


def test_a_capture_keeps_what_a_table_drops(tmp_path, rules):
    dataset = dataset_of(day(tmp_path / "a.pcap", 0), labels=rules)
    assert dataset.classes == ["BENIGN", "siphon"] and (dataset.flows["dport"] == 7070).tolist() == [*dataset.labels]
    assert (dataset.flows["validity"] & (EARLY | HAS_SHAPE) == EARLY | HAS_SHAPE).all() and dataset.flows["sizes"].any()
    with pytest.raises(flowhawk.InputError, match="is a capture, and has no labels; give them with --labels"):
        flowhawk.train(tmp_path / "a.pcap")


def test_a_new_label_is_learnt_and_the_rest_is_kept(tmp_path, rules):
    bundled = flowhawk.load_model()
    model = flowhawk.train(day(tmp_path / "a.pcap", 0), tmp_path / "m.fhm", labels=rules, **QUICK)
    found = flowhawk.detect(day(tmp_path / "b.pcap", 1), model=tmp_path / "m.fhm")
    assert found.alerts.select("family", "sources").rows() == [("siphon", ["192.0.2.61"])]
    assert median_score(model, scan()) > 0.9 and median_score(model, flood()) > 0.9
    assert replace(model, hosts=bundled.hosts, provenance=bundled.provenance) == bundled


def test_an_incident_marked_false_is_unlearnt(tmp_path):
    def calls(seed):
        source, gap = f"192.0.2.{70 + seed}", 0.004 + seed / 1000
        return [p for n in range(300) for p in connection(n * gap, source, "192.0.2.8", 9000 + n, 80, ((80, 850),))]

    first, second = (day(tmp_path / f"{seed}.pcap", seed, calls(seed), port_scan(5)) for seed in (0, 1))
    alerts = flowhawk.detect(first, state=tmp_path / "state").alerts
    with pytest.raises(flowhawk.InputError, match="no incident is marked"):
        flowhawk.train(first, state=tmp_path / "state", **QUICK)
    with closing(connect(store_path(tmp_path / "state"))) as store:
        set_status(store, alerts.filter(family="dos")["incident"].item(), "false")
    model = flowhawk.train(first, state=tmp_path / "state", **QUICK)
    before, after = ({*flowhawk.detect(second, model=one).alerts["family"]} for one in (None, model))
    assert before - after == {"dos"} and "scan" in after


def test_a_false_mark_reaches_a_detector_that_counts_for_itself(tmp_path):
    def probes(seconds, source):
        return [tcp(seconds + 20 * n, source, "192.0.2.9", 40000 + n, 5000 + 7 * n, SYN) for n in range(60)]

    first = day(tmp_path / "a.pcap", 0, probes(0, "192.0.2.30"))
    second = day(tmp_path / "b.pcap", 0, probes(3, "192.0.2.30"), probes(5, "192.0.2.31"))
    alerts = flowhawk.detect(first, state=tmp_path / "state").alerts
    with closing(connect(store_path(tmp_path / "state"))) as store:
        set_status(store, alerts.filter(family="scan")["incident"].item(), "false")
    flowhawk.train(first, tmp_path / "m.fhm", state=tmp_path / "state", **QUICK | {"updates": 2})
    found = flowhawk.detect(second, model=tmp_path / "m.fhm")
    assert found.alerts.filter(family="scan")["sources"].to_list() == [["192.0.2.31"]]
    assert found.tally.skipped["flagged flows that the model's marks silenced"] in range(55, 61)


@pytest.mark.parametrize("arch", ["tree", "hcrnn"])
def test_a_flow_classifier_learns_a_label_and_is_unchanged_elsewhere(arch):
    base = flowhawk.train(labelled_frame(), arch=arch, quiet=True, **{"epochs": 10} if arch == "hcrnn" else {})

    def miners(seed):
        return labelled_frame(300, seed).filter(Label="PortScan").with_columns(seconds=90.0, Label=pl.lit("miner"))

    model = flowhawk.train(miners(0), base=base, epochs=10, quiet=True)
    assert flowhawk.evaluate(miners(1), model, quiet=True)["classes"]["miner"]["recall"] > 0.9
    old, new = (flowhawk.detect(labelled_frame(seed=2), model=one).verdicts["verdict"] for one in (base, model))
    assert (old == new).mean() > 0.99


@pytest.mark.parametrize("options", [{"arch": "tree"}, {"dense": (8,)}, {"binary": True}])
def test_what_is_for_a_new_model_is_refused(options):
    with pytest.raises(flowhawk.InputError, match="go with --from"):
        flowhawk.train(labelled_frame(), base="default", **options)
