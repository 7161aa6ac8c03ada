"""Size-1 convolutions with ReLU turn one number into a piecewise-linear function of it. Finding the pieces once for
a batch, and interpolating, gives the same values and gradients for a third less arithmetic."""

from collections.abc import Iterable
from typing import cast

import torch
from torch import Tensor, nn


@torch.no_grad()
def kinks(layers: nn.ModuleList, low: Tensor, high: Tensor) -> Tensor:
    """From `low` to `high` in order, every input at which a unit of these linear layers with ReLU changes sign."""
    points = torch.stack([low, high]).double()
    linear = list(cast(Iterable[nn.Linear], layers))
    for depth in range(1, len(linear) + 1):
        values = points[:, None]
        for layer in linear[:depth]:
            sums = nn.functional.linear(values, layer.weight.double(), layer.bias.double())
            values = sums.relu()
        # Between two known points this layer's sums are linear, so each crosses 0 once at most.
        piece, unit = torch.nonzero(sums[:-1] * sums[1:] < 0, as_tuple=True)
        share = sums[piece, unit] / (sums[piece, unit] - sums[piece + 1, unit])
        points = torch.cat([points, torch.lerp(points[piece], points[piece + 1], share)]).unique()
    return points.to(low.dtype).unique()


def anchors(points: Tensor) -> Tensor:
    """[piece, 2]: two inputs inside each piece. At the kinks themselves the gradient would be ambiguous."""
    return torch.stack([torch.lerp(points[:-1], points[1:], share) for share in (0.25, 0.75)], dim=1)


def locate(values: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
    """Each value's piece, and where it lies from the piece's first anchor (0) to its second (1)."""
    piece = torch.bucketize(values, points[1:-1])
    return piece, 2 * (values - points[piece]) / points.diff()[piece] - 0.5
