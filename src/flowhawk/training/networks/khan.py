"""Khan 2021: Gaussian noise, convolution and pooling, recurrent layers over the pooled map, then dense layers."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

NOISE = 0.05
"""In standard deviations of each input. The paper gives no sizes; these three are ours."""
KERNEL = 3
POOL = 2


class Hcrnn(nn.Module):
    def __init__(
        self, inputs: int, classes: int, convolutions: Sequence[int], recurrent: Sequence[int], dense: Sequence[int]
    ) -> None:
        super().__init__()
        self.features = nn.Sequential()
        for before, after in pairwise((1, *convolutions)):
            self.features.extend([nn.Conv1d(before, after, KERNEL, padding=KERNEL // 2), nn.ReLU()])
            if inputs >= POOL:
                self.features.append(nn.MaxPool1d(POOL, ceil_mode=True))
                inputs = -(-inputs // POOL)
        self.lstms = nn.ModuleList(nn.LSTM(*sizes) for sizes in pairwise((convolutions[-1], *recurrent)))
        # The recurrent layers give an output at each step, and the dense layers see them all.
        layers = [(nn.Linear(*sizes), nn.ReLU()) for sizes in pairwise((inputs * recurrent[-1], *dense))]
        self.classifier = nn.Sequential(*(layer for pair in layers for layer in pair), nn.Linear(dense[-1], classes))

    def forward(self, rows: Tensor) -> Tensor:
        if self.training:
            rows = rows + NOISE * torch.randn_like(rows)
        steps = self.features(rows.unsqueeze(1)).permute(2, 0, 1)
        for lstm in self.lstms:
            steps, _ = lstm(steps)
        return self.classifier(steps.transpose(0, 1).flatten(1))
