"""The training loop of every network: early stopping, checkpoints, and any device.

Inside a `torch.distributed` process group, each process passes its own share of the rows. Gradients and figures are
then averaged, and every process ends with the same network.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.nn.functional import cross_entropy

from flowhawk.schema.errors import InputError
from flowhawk.training.checkpoints import Checkpoint, State
from flowhawk.training.dataset import BLOCK_ROWS
from flowhawk.training.devices import choose_device
from flowhawk.training.examples import Examples
from flowhawk.training.networks.ramps import RampNetwork
from flowhawk.training.optimisers import annealed, optimiser_for
from flowhawk.training.recipe import Recipe
from flowhawk.training.steps import Backward, schedule, totals_of
from flowhawk.training.watcher import Watcher

COOLING_EPOCHS = 2
"""An annealed run that stops early lowers its learning rate to 0 over this many more."""
CAUTION_COST = 0.005
"""The share of attack rows that caution may lose."""
RARE_LEAN, RARE_SHARES = 0.25, (0.003, 0.03)
"""A rare class's F1 is highest when it is named on less than even odds. So an attack class with less than the second
share of the rows has its log-odds raised: by this times the logarithm of its shortfall, down to the first share."""
PREDICTED_ROWS = 512


def train_network(
    network: nn.Module,
    training: Examples,
    validation: Examples,
    recipe: Recipe,
    watcher: Watcher,
    checkpoint: Checkpoint | None = None,
) -> list[dict[str, Any]]:
    """Train in place. Returns each epoch's figures."""
    device = choose_device(recipe.device)
    state = State(network.to(device), optimiser_for(network, recipe))
    if checkpoint and checkpoint.restore(state):
        watcher.say(f"Resuming after epoch {len(state.history)}, from {checkpoint.path}.")
    rank, processes = (distributed.get_rank(), distributed.get_world_size()) if _shared() else (0, 1)
    trained = nn.parallel.DistributedDataParallel(network) if _shared() else network
    epoch_rows = int(_summed(torch.tensor(training.epoch_rows, device=device)))
    epochs, batch_size = schedule(recipe, epoch_rows)
    own_rows, batch_size = math.ceil(epoch_rows / processes), math.ceil(batch_size / processes)
    weights = torch.tensor(training.weights, dtype=torch.float32, device=device)
    backward = Backward(trained, weights, replay=not (recipe.own or _shared()))
    steps = math.ceil(own_rows / batch_size)

    while (epoch := len(state.history)) < (last := min(epochs, _early_end(state.history, recipe))):
        # Each epoch has its own seed, so that a resumed run repeats an unbroken one.
        random = np.random.default_rng([recipe.seed, epoch, rank])
        torch.manual_seed(int(random.integers(1 << 62)))
        totals = torch.zeros(3, dtype=torch.float64, device=device)
        network.train()
        for step, (rows, labels) in enumerate(_batches(training, training.draw(own_rows, random), batch_size, device)):
            if recipe.own and len(rows) == 1 and step:  # Batch normalisation cannot take one row.
                continue
            share = (epoch + (step + 0.5) / steps) / last
            for group in state.optimiser.param_groups if recipe.anneal else ():
                group["lr"] = recipe.learning_rate * annealed(share)
            totals += backward(rows, labels)
            state.optimiser.step()
            watcher.progress(f"epoch {epoch + 1} of {last}", share)
        _close_epoch(state, _means(totals), _validate(network, validation, device))
        watcher.epoch(state.history[-1])
        if checkpoint and rank == 0:
            checkpoint.save(state)

    # An annealed network is at its best when it has cooled, whatever one noisy validation figure says.
    if recipe.patience and not recipe.anneal:
        network.load_state_dict(state.best)
    if len(state.history) < epochs:
        watcher.say(f"Stopped early: epoch {_best_epoch(state.history)} had the lowest validation loss.")
    network.eval()
    if recipe.caution and np.ptp(validation.dataset.benign.astype(int)) and isinstance(network, RampNetwork):
        network.lean(_rarity(training, device), RARE_LEAN)
        network.lean(validation.dataset.benign, _affordable_caution(network, validation, recipe.caution, device))
    return state.history


@torch.no_grad()
def predict(network: nn.Module, scaled: np.ndarray, batch_size: int = PREDICTED_ROWS) -> np.ndarray:
    rows = torch.from_numpy(scaled).to(next(network.parameters()).device)
    return torch.cat([network.eval()(batch).softmax(dim=1) for batch in rows.split(batch_size)]).cpu().numpy()


def _batches(examples: Examples, rows: np.ndarray, size: int, device: torch.device) -> Iterator[tuple[Tensor, ...]]:
    for block in examples.scaled(rows, size * math.ceil(BLOCK_ROWS / size)):
        yield from zip(*(torch.from_numpy(array).to(device).split(size) for array in block), strict=True)


@torch.no_grad()
def _validate(network: nn.Module, validation: Examples, device: torch.device) -> list[float]:
    totals = torch.zeros(3, dtype=torch.float64, device=device)
    network.eval()
    for rows, labels in _batches(validation, validation.rows, PREDICTED_ROWS, device):
        logits = network(rows)
        totals += totals_of(cross_entropy(logits, labels, reduction="none"), logits, labels)
    return _means(totals)


def _means(totals: Tensor) -> list[float]:
    """Loss and accuracy."""
    totals = _summed(totals)
    return (totals[:2] / totals[2]).tolist()


def _close_epoch(state: State, training: list[float], validation: list[float]) -> None:
    epoch = len(state.history) + 1
    if not np.isfinite([*training, *validation]).all():
        raise DivergedError(f"training diverged in epoch {epoch}; try a lower --learning-rate")
    names = ("loss", "accuracy", "validation_loss", "validation_accuracy")
    state.history.append({"epoch": epoch} | dict(zip(names, [*training, *validation], strict=True)))
    if _best_epoch(state.history) == epoch:
        state.best = {name: tensor.clone() for name, tensor in state.network.state_dict().items()}


class DivergedError(InputError):
    """The loss is no longer a number."""


def _best_epoch(history: list[dict[str, Any]]) -> int:
    return min(history, key=lambda record: record["validation_loss"])["epoch"]


def _early_end(history: list[dict[str, Any]], recipe: Recipe) -> float:
    """The last epoch, once patience has run out."""
    best = history[0] if history else {}
    for record in history if recipe.patience else ():
        best = min(best, record, key=lambda epoch: epoch["validation_loss"])
        if record["epoch"] - best["epoch"] >= recipe.patience:
            return record["epoch"] + COOLING_EPOCHS * recipe.anneal
    return math.inf


def _rarity(training: Examples, device: torch.device) -> np.ndarray:
    sizes = np.bincount(training.dataset.labels[training.rows], minlength=training.classes)
    sizes = _summed(torch.from_numpy(sizes).to(device)).cpu().numpy()
    return np.log(RARE_SHARES[1] / np.clip(sizes / sizes.sum(), *RARE_SHARES)) * ~training.dataset.benign


@torch.no_grad()
def _affordable_caution(network: nn.Module, validation: Examples, most: float, device: torch.device) -> float:
    """The most that the benign log-odds can be raised by, while few more validation attacks are missed."""
    benign, amounts = torch.from_numpy(validation.dataset.benign).to(device), torch.linspace(0, most, 12, device=device)
    counts = torch.zeros(len(amounts) + 1, device=device)
    for rows, labels in _batches(validation, validation.rows, PREDICTED_ROWS, device):
        logits = network(rows)[~benign[labels]]
        odds = logits[:, ~benign].logsumexp(dim=1) - logits[:, benign].logsumexp(dim=1)
        counts[:-1] += (odds[:, None] <= amounts).sum(dim=0)
        counts[-1] += len(odds)
    missed, attacks = _summed(counts).split(len(amounts))
    return float(amounts[missed - missed[0] <= CAUTION_COST * attacks].max())


def _shared() -> bool:
    return distributed.is_available() and distributed.is_initialized()


def _summed(tensor: Tensor) -> Tensor:
    if _shared():
        distributed.all_reduce(tensor)
    return tensor
