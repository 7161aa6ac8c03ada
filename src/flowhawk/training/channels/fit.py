"""Fits the channel model on labelled channels."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from flowhawk.features.channel_inputs import channel_inputs
from flowhawk.training.channels.network import ChannelNetwork, Committee
from flowhawk.training.channels.variation import vary
from flowhawk.training.graphs import export_graph

BATCH, BATCHES_A_DRAW, LEARNING_RATE = 128, 32, 5e-3
UPDATES = 300
"""Longer training fits the few recorded networks better, and other networks worse."""
OUTPUTS = ("odds", "surprise")
BOT_SHARE = 0.25
PREDICTION_WEIGHT = 0.1
RARELY = 0.002
"""The share of ordinary channels whose surprise passes 1."""


@dataclass
class Examples:
    """A row for each time that a channel was due a score."""

    channels: np.ndarray
    settings: np.ndarray
    bots: np.ndarray
    weights: np.ndarray
    """How often each is drawn among those of its label."""

    def draw(self, count: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Varied copies of channels and settings, with their labels."""
        sums = np.bincount(self.bots, self.weights)[self.bots.astype(int)]
        shares = np.where(self.bots, BOT_SHARE, 1 - BOT_SHARE) if np.ptp(self.bots.astype(int)) else 1
        rows = random.choice(len(self.bots), count, p=self.weights / sums * shares)
        drawn = self.channels.take(rows), self.settings.take(rows), self.bots[rows]
        vary(*drawn, random)
        return drawn


Inputs = Callable[[np.ndarray, np.ndarray], dict[str, np.ndarray]]


def fit_network(
    network: ChannelNetwork, examples: Examples, updates: int, seed: int, inputs_of: Inputs = channel_inputs
) -> ChannelNetwork:
    random = np.random.default_rng(seed)

    def draw() -> list[np.ndarray]:
        channels, settings, bots = examples.draw(BATCH * BATCHES_A_DRAW, random)
        return [*inputs_of(channels, settings).values(), bots.astype(np.float32)]

    def loss(*batch: torch.Tensor) -> torch.Tensor:
        *inputs, truth = batch
        odds, errors = network(*inputs)
        # Only ordinary traffic teaches what to expect.
        return (
            functional.binary_cross_entropy_with_logits(odds, truth)
            + PREDICTION_WEIGHT * (errors.mean(dim=1) * (1 - truth)).mean()
        )

    descend(network, draw, loss, updates, LEARNING_RATE, weight_decay=0.1)
    return network.eval()


def descend(
    network: torch.nn.Module,
    draw: Callable[[], list[np.ndarray]],
    loss: Callable[..., torch.Tensor],
    updates: int,
    learning_rate: float,
    weight_decay: float,
    progress: Callable[[int, int], None] = lambda done, planned: None,
) -> None:
    """`draw` gives arrays with the rows of BATCHES_A_DRAW batches, and `loss` takes one batch of each."""
    optimiser = torch.optim.AdamW(network.parameters(), learning_rate, weight_decay=weight_decay, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, learning_rate, total_steps=updates, pct_start=0.1)
    for update in range(updates):
        if not (first := update % BATCHES_A_DRAW * BATCH):
            tensors = [*map(torch.from_numpy, draw())]
        optimiser.zero_grad()
        loss(*(tensor[first : first + BATCH] for tensor in tensors)).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        progress(update, updates)


def fit_channels(examples: Examples, members: int, updates: int, seed: int = 0) -> bytes:
    """The graph of a committee."""
    torch.manual_seed(seed)
    committee = Committee(
        [fit_network(ChannelNetwork(), examples, updates, seed * members + each) for each in range(members)]
    )
    ordinary = np.random.default_rng(seed).permutation(np.flatnonzero(~examples.bots))[:8192]
    inputs = channel_inputs(examples.channels[ordinary], examples.settings[ordinary])
    with torch.no_grad():
        committee.surprise_limit.fill_(committee(*map(torch.from_numpy, inputs.values()))[1].quantile(1 - RARELY))
    return export_graph(committee, {name: values[:2] for name, values in inputs.items()}, OUTPUTS)
