from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from flowhawk.model.file import load_model
from flowhawk.model.rows import FlowClassifier
from flowhawk.schema.errors import InputError
from flowhawk.training.examples import prepare
from flowhawk.training.recipe import OPTIMISERS, recipe_for
from flowhawk.training.splits import hold_out
from flowhawk.training.train import train
from flowhawk.training.watcher import Watcher
from tests.training.builders import QUICK, dataset_of, labelled_frame

SHORT = QUICK["hcrnn"] | {"arch": "hcrnn", "epochs": 4, "device": "cpu"}


def killed(monkeypatch, output, **options):
    def die(_, record):
        if record["epoch"] == 3:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Watcher, "epoch", die)
        train(labelled_frame(200), output, **options)
    assert not output.exists()


@pytest.mark.parametrize("optimiser", OPTIMISERS)
def test_a_killed_run_resumes_to_the_same_file(optimiser, tmp_path, monkeypatch, capfd):
    options = SHORT | {"optimiser": optimiser}
    train(labelled_frame(200), tmp_path / "whole.fhm", **options)
    killed(monkeypatch, tmp_path / "resumed.fhm", **options)
    train(labelled_frame(200), tmp_path / "resumed.fhm", **options)
    assert "Resuming after epoch 2" in capfd.readouterr().err
    assert (tmp_path / "resumed.fhm").read_bytes() == (tmp_path / "whole.fhm").read_bytes()
    assert {path.name for path in tmp_path.iterdir()} == {"whole.fhm", "resumed.fhm"}


@pytest.mark.parametrize("change", ["rows", "seed", "damage"])
def test_another_runs_checkpoint_is_not_resumed(change, tmp_path, monkeypatch, capfd):
    killed(monkeypatch, tmp_path / "m.fhm", **SHORT)
    if change == "damage":
        (tmp_path / "m.fhm.checkpoint").write_bytes(b"PK\x03\x04 cut off")
    train(labelled_frame(200, seed=change == "rows"), tmp_path / "m.fhm", seed=int(change == "seed"), **SHORT)
    assert "Resuming" not in capfd.readouterr().err
    assert len(load_model(tmp_path / "m.fhm").provenance["history"]) == 4


def test_it_stops_early_and_keeps_the_best_epoch():
    frame = labelled_frame(200)
    noise = frame.with_columns(frame["Label"].shuffle(seed=1))
    model = train(noise, **SHORT | {"epochs": 200, "patience": 3, "learning_rate": 0.02}, quiet=True)
    history = model.provenance["history"]
    best = min(history, key=lambda record: record["validation_loss"])
    assert len(history) == best["epoch"] + 3 < 200
    stopped = train(noise, **SHORT | {"epochs": best["epoch"], "patience": 0, "learning_rate": 0.02}, quiet=True)
    assert stopped.rows.graph == model.rows.graph


def test_a_missing_gpu_is_refused(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    with pytest.raises(InputError, match="no GPU"):
        train(labelled_frame(), device="cuda")


def test_a_process_group_of_one_trains_as_a_lone_process_does(tmp_path, monkeypatch):
    from torch import distributed

    from flowhawk.training.loop import train_network
    from flowhawk.training.neural import build_network

    dataset, recipe = dataset_of(labelled_frame(200)), recipe_for("hybrid", epochs=2, device="cpu")
    rows, held_out = hold_out(dataset, 0.2)
    training = prepare(dataset, rows, recipe)

    def losses():
        history = train_network(
            build_network(recipe, training), training, training.held_out(held_out), recipe, Watcher()
        )
        return [record["validation_loss"] for record in history]

    alone = losses()
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    distributed.init_process_group("gloo", f"file://{tmp_path}/group", rank=0, world_size=1)
    try:
        np.testing.assert_allclose(losses(), alone, rtol=1e-5)
    finally:
        distributed.destroy_process_group()


def test_an_annealed_run_cools_down_before_it_stops():
    frame = labelled_frame(200)
    model = train(frame.with_columns(frame["Label"].shuffle(seed=1)), epochs=200, patience=3, quiet=True)
    losses = [record["validation_loss"] for record in model.provenance["history"]]
    stalled = next(end for end in range(1, 200) if end - 1 - np.argmin(losses[:end]) >= 3)
    assert len(losses) == stalled + 2


def test_caution_is_taken_only_where_it_loses_few_attacks():
    def scores(frame, caution):
        scorer = FlowClassifier(train(frame, caution=caution, quiet=True, **QUICK["hybrid"]).rows)
        return scorer.decide(scorer.probabilities(scorer.encode(frame)))[1]

    clear = labelled_frame()
    assert np.median(scores(clear, 2) / scores(clear, 0), axis=0) < 1
    assert (scores(clear, 2) > 0.5).tolist() == (clear["Label"] != "BENIGN").to_list()
    blurred = clear.select("jitter", "Label")
    assert (scores(blurred, 5) > 0.5).mean() > 0.9 * (scores(blurred, 0) > 0.5).mean() > 0


def test_only_rare_attack_classes_are_leant_towards():
    from flowhawk.training.loop import _rarity

    dataset = SimpleNamespace(labels=np.repeat(range(4), [5, 984, 10, 1]), benign=np.arange(4) == 0)
    rarity = _rarity(SimpleNamespace(dataset=dataset, rows=np.arange(1000), classes=4), "cpu")
    np.testing.assert_allclose(np.exp(rarity), [1, 1, 3, 10])


def test_jitter_moves_only_continuous_inputs_and_only_in_training():
    import torch

    from flowhawk.training.networks.ramps import RampNetwork

    sample = np.stack([np.linspace(0, 1, 100), np.arange(100) % 2], axis=1, dtype=np.float32)
    for column, moves in ((0, True), (1, False)):
        network, rows = RampNetwork(np.array([[column, -1, 2]], "f4"), sample, 2, [32], 0.5), torch.from_numpy(sample)
        assert torch.equal(network(rows), network(rows)) != moves
        assert torch.equal(network.eval()(rows), network(rows))


def test_two_epochs_on_few_rows_still_learn():
    figures = train(labelled_frame(), epochs=2, quiet=True).provenance["validation"]
    assert (figures["false_alarm_rate"], figures["detection_rate"]) == (0, 1)


@pytest.mark.parametrize(
    ("seconds", "timed", "chosen"),
    [((1, 0.1), ["cpu"], "cpu"), ((60, 70), ["cpu", "cuda"], "cpu"), ((60, 10), ["cpu", "cuda"], "cuda")],
)
def test_auto_takes_the_gpu_only_for_a_long_run_that_it_does_faster(monkeypatch, seconds, timed, chosen):
    from flowhawk.training import devices

    tried = []
    monkeypatch.setattr(devices, "run_seconds", lambda *given: tried.append(given[-1]) or seconds[len(tried) - 1])
    assert (devices.faster_device(None, None, None), tried) == (chosen, timed)


def test_timing_the_devices_does_not_change_the_model(monkeypatch):
    options = SHORT | {"epochs": 1, "quiet": True}
    untimed = train(labelled_frame(200), **options | {"device": "cpu"})
    monkeypatch.setattr("flowhawk.training.neural.choose_device", lambda _: SimpleNamespace(type="cuda"))
    monkeypatch.setattr("flowhawk.training.devices.GPU_START", 1e9)
    assert train(labelled_frame(200), **options | {"device": "auto"}) == untimed


@pytest.mark.parametrize("architecture", ["hybrid", "cnn-gru", "cnn-lstm", "cnn"])
def test_steps_replayed_on_a_gpu_give_the_gradients_of_plain_ones(architecture):
    import torch

    from flowhawk.training.neural import build_network
    from flowhawk.training.steps import Backward

    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    dataset, recipe = dataset_of(labelled_frame(200)), replace(recipe_for(architecture), jitter=0)
    training = prepare(dataset, np.arange(len(dataset)), recipe)
    rows, labels = (torch.from_numpy(array).cuda() for array in training.arrays(training.rows))

    def results(replay):
        network = build_network(recipe, training).cuda()
        backward = Backward(network, torch.ones(training.classes).cuda(), replay=replay)
        for part in (slice(0, 64), slice(64, 80), slice(80, 144)):
            totals = backward(rows[part], labels[part])
            yield torch.cat([totals, *(weight.grad.flatten() for weight in network.parameters())])

    torch.testing.assert_close([*results(replay=True)], [*results(replay=False)], atol=1e-4, rtol=1e-3)
