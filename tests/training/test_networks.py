import numpy as np
import pytest

torch = pytest.importorskip("torch")

from flowhawk.training.networks.gru import ReluGru  # noqa: E402
from flowhawk.training.networks.henry import CnnGru  # noqa: E402
from flowhawk.training.networks.ramps import fit_ramps  # noqa: E402


def test_the_gru_follows_the_papers_equations():
    torch.manual_seed(0)
    gru, gates = ReluGru(2, 3), torch.randn(4, 1, 9)
    reset_weight, update_weight, weight = np.split(gru.state_weight.detach().numpy(), 3, axis=1)
    state = np.zeros(3)
    for reset, update, candidate in gates.numpy().reshape(4, 3, 3):
        reset, update = (1 / (1 + np.exp(-x - state @ w)) for x, w in ((reset, reset_weight), (update, update_weight)))
        state = update * state + (1 - update) * np.maximum(candidate + (reset * state) @ weight, 0)
    np.testing.assert_allclose(gru(map(gru.parted, gates))[-1].detach()[0], state, atol=1e-6)


def test_henrys_network_has_the_parameters_that_keras_counts():
    assert sum(weight.numel() for weight in CnnGru(15, (32, 32, 32), (64,)).parameters()) == 41_359


@pytest.mark.parametrize(("units", "rows", "steps", "spread"), [(64, 64, 9, 1), (5, 1, 1, 1), (70, 37, 4, 30)])
def test_the_compiled_path_gives_the_plain_values_and_gradients(units, rows, steps, spread):
    torch.manual_seed(units)
    network, values, labels = CnnGru(3, (8, 8, 8), (units,)), spread * torch.randn(rows, steps), torch.arange(rows) % 3
    logits = [path(values) for path in (network.plain, network.compiled)]
    torch.testing.assert_close(*logits, atol=1e-4, rtol=1e-4)
    losses = (torch.nn.functional.cross_entropy(found, labels) for found in logits)
    torch.testing.assert_close(
        *(torch.autograd.grad(loss, network.parameters()) for loss in losses), atol=1e-4, rtol=1e-3
    )


def test_ramps_gather_where_the_classes_part():
    rows = np.random.default_rng(0).uniform(size=(2000, 2)).astype(np.float32)
    ramps = fit_ramps(rows, rows[:, 1] > 0.7, seed=0, count=40)
    assert (ramps[:, 1] < ramps[:, 2]).all()
    assert np.abs(ramps[ramps[:, 0] == 1, 1] - 0.7).min() < 0.005
