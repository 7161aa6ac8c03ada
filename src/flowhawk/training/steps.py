"""One step of training, and how many steps a run takes."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from flowhawk.training.recipe import Recipe

MIN_EPOCHS, MAX_EPOCHS = 2, 300
"""The bounds on the epochs that a row budget gives."""
SMALLEST_BATCH = 8
MAX_GRADIENT_NORM = 5.0


def schedule(recipe: Recipe, epoch_rows: int) -> tuple[int, int]:
    """The epochs and the batch size."""
    epochs = recipe.epochs or min(max(round(recipe.row_budget / epoch_rows), MIN_EPOCHS), MAX_EPOCHS)
    return epochs, min(recipe.batch_size, max(epochs * epoch_rows // max(recipe.least_steps, 1), SMALLEST_BATCH))


def totals_of(losses: Tensor, logits: Tensor, labels: Tensor) -> Tensor:
    """A batch's summed loss, its right verdicts and its rows."""
    return torch.stack([losses, logits.argmax(dim=1) == labels, torch.ones_like(losses)]).sum(dim=1)


class _Recording(NamedTuple):
    """A CUDA graph, with the tensors that it reads and writes."""

    graph: torch.cuda.CUDAGraph
    rows: Tensor
    labels: Tensor
    totals: Tensor
    gradients: list[Tensor | None]


class Backward:
    """Leaves a batch's gradients in the network, and returns its `totals_of`.

    A GPU does a small network's operations faster than Python starts them. So with `replay`, they are recorded
    as one CUDA graph for each batch size. That needs a network that does the same operations on every batch.
    """

    def __init__(self, network: nn.Module, class_weights: Tensor, *, replay: bool) -> None:
        self._network, self._class_weights, self._replay = network, class_weights, replay and class_weights.is_cuda
        self._parameters = list(network.parameters())
        self._recordings: dict[int, _Recording] = {}

    def __call__(self, rows: Tensor, labels: Tensor) -> Tensor:
        if not self._replay:
            return self._compute(rows, labels)
        if len(rows) not in self._recordings:
            self._recordings[len(rows)] = self._record(rows.clone(), labels.clone())
        recording = self._recordings[len(rows)]
        recording.rows.copy_(rows)
        recording.labels.copy_(labels)
        recording.graph.replay()
        for parameter, gradient in zip(self._parameters, recording.gradients, strict=True):
            parameter.grad = gradient
        return recording.totals

    def _compute(self, rows: Tensor, labels: Tensor) -> Tensor:
        logits = self._network(rows)
        losses = cross_entropy(logits, labels, self._class_weights, reduction="none")
        self._network.zero_grad()
        losses.mean().backward()
        nn.utils.clip_grad_norm_(self._parameters, MAX_GRADIENT_NORM, foreach=True)
        return totals_of(losses.detach(), logits, labels)

    def _record(self, rows: Tensor, labels: Tensor) -> _Recording:
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):  # CUDA's libraries set themselves up on first use, which cannot be recorded.
            self._compute(rows, labels)
        with torch.cuda.graph(graph, stream=stream):
            totals = self._compute(rows, labels)
        return _Recording(graph, rows, labels, totals, [parameter.grad for parameter in self._parameters])
