"""The host model's recipe: its loss, its updates and its margins. The bundled model and users' are both made by it."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import count, islice

import numpy as np
import torch
from torch.nn import functional

from flowhawk.features.inputs import INPUTS
from flowhawk.model.file import Part
from flowhawk.schema.families import ANOMALY
from flowhawk.training.hosts.episodes import NORMAL, STRANGE, UNUSUAL, Episodes, named
from flowhawk.training.hosts.network import STATE_SIZE, HostNetwork
from flowhawk.training.optimisers import Muon, annealed

BATCH_STEPS = 3072
LEARNING_RATE = 4e-3
UNUSUAL_ODDNESS = 0.4
"""The anomaly score that honest look-alikes of attacks are trained towards: above ordinary traffic, and far below an
alert. At 0, unknown attacks would score as ordinary, since most of them resemble some look-alike."""
MARGINS = {"scan": 1.0, "dos": 1.0, "brute-force": 0.5, "web": 0.8, "bot": 3.0, ANOMALY: 6.0}
OTHER_MARGIN = 1.5
"""Taken off each log-odds. Attacks are far rarer in real traffic than in the training scenarios."""

Batch = list[tuple[np.ndarray, ...]]
Progress = Callable[[int, int], None]


def flat(batch: Batch, which: int) -> np.ndarray:
    """A batch's labels (1) or weights (2), in the order of `odds_of`."""
    return np.concatenate([part[which].ravel() for part in batch])


def odds_of(network: HostNetwork, batch: Batch) -> torch.Tensor:
    parts = (torch.from_numpy(inputs).to(network.mean.device) for inputs, _, _ in batch)
    return torch.cat([network(part, part.new_zeros(1, part.shape[1], STATE_SIZE))[0].flatten(0, 1) for part in parts])


def label_loss(odds: torch.Tensor, labels: np.ndarray, weights: np.ndarray) -> torch.Tensor:
    oddness = np.where(labels == UNUSUAL, UNUSUAL_ODDNESS, labels != NORMAL).astype(np.float32)
    family, odd, weight = (torch.from_numpy(array).to(odds.device) for array in (named(labels), oddness, weights))
    known = functional.pad(odds[:, :-1], (1, 0))  # Benign is the family whose log-odds are 0.
    naming = functional.cross_entropy(known, family.long(), ignore_index=STRANGE, reduction="none")
    ranking = functional.binary_cross_entropy_with_logits(odds[:, -1], odd, reduction="none")
    return ((naming + 0.5 * ranking) * weight).sum() / BATCH_STEPS


def _loss(network: HostNetwork, batch: Batch) -> torch.Tensor:
    return label_loss(odds_of(network, batch), flat(batch, 1), flat(batch, 2))


def descend(
    optimiser: torch.optim.Optimizer,
    loss: Callable[[Batch], torch.Tensor],
    draw: Callable[[], Episodes],
    updates: int,
    random: np.random.Generator,
    progress: Progress | None = None,
) -> None:
    """Train on whatever `draw` gives, again and again. The learning rate warms up, then falls to 0."""
    weights = [weight for group in optimiser.param_groups for weight in group["params"]]
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: annealed((step + 0.5) / updates))
    batches = (batch for _ in count() for batch in draw().batches(BATCH_STEPS, random))
    for step, batch in enumerate(islice(batches, updates)):
        optimiser.zero_grad()
        loss(batch).backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimiser.step()
        schedule.step()
        if progress:
            progress(step, updates)


def fit_host_network(
    draw: Callable[[], Episodes],
    families: Sequence[str],
    updates: int,
    seed: int,
    device: str = "cpu",
    progress: Progress | None = None,
) -> tuple[HostNetwork, np.ndarray]:
    """A new network, and the inputs of a typical benign flow."""
    torch.manual_seed(seed)
    network, first = HostNetwork(len(families)), [draw()]
    typical = np.median(first[0].inputs[first[0].labels == NORMAL], axis=0)
    network.to(device).fit_scaling(first[0].inputs)
    optimiser = Muon(network.parameters(), LEARNING_RATE, weight_decay=0.05, fused=True)
    random = np.random.default_rng(seed)
    descend(optimiser, partial(_loss, network), lambda: first.pop() if first else draw(), updates, random, progress)
    network.margins[:] = torch.tensor([MARGINS.get(family, OTHER_MARGIN) for family in (*families, ANOMALY)])
    return network, typical


def host_part(
    network: HostNetwork, families: Sequence[str], typical: np.ndarray, *, snapshots: bool, general: bool = True
) -> Part:
    """`snapshots` says that it was trained on flows as they stand seconds after their start, as well as on ended ones.

    `general` says that it has seen many networks, so that its word can count against the flow classifier's.
    """
    settings = {"inputs": list(INPUTS), "families": [*families, ANOMALY], "state_size": STATE_SIZE, "looks": snapshots}
    return Part(network.export(), settings | {"typical": typical.tolist(), "general": general})
