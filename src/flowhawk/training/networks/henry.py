"""Henry et al. 2023: size-1 convolutions, then a recurrent layer in each direction over the columns of one flow."""

import copy
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from flowhawk.training.networks.compiled_gru import last_state
from flowhawk.training.networks.gru import ReluGru
from flowhawk.training.networks.pieces import anchors, kinks, locate

EXPORTED_RANGE = 1e6
"""Scaled inputs lie far inside this; past it the outermost pieces carry on."""


class Convolutions(nn.ModuleList):
    """Size-1 convolutions of one channel, with ReLU. They are linear layers that act on each step alone."""

    def __init__(self, filters: Sequence[int]) -> None:
        super().__init__(nn.Linear(before, after) for before, after in pairwise((1, *filters)))

    def forward(self, values: Tensor) -> Tensor:
        values = values.unsqueeze(-1)
        for layer in self:
            values = layer(values).relu()
        return values


class CnnGru(nn.Module):
    """Each entry of `recurrent` is a pair of GRUs, one in each direction."""

    def __init__(self, classes: int, convolutions: Sequence[int], recurrent: Sequence[int]) -> None:
        super().__init__()
        self.convolutions = Convolutions(convolutions)
        inputs = (convolutions[-1], *(2 * units for units in recurrent))
        self.ahead, self.back = (list(map(ReluGru, inputs, recurrent)) for _ in range(2))
        self.grus = nn.ModuleList(self.ahead + self.back)
        self.output = nn.Linear(inputs[-1], classes)

    def forward(self, rows: Tensor) -> Tensor:
        return self.compiled(rows) if rows.is_cpu and len(self.ahead) == 1 else self.plain(rows)

    def plain(self, rows: Tensor) -> Tensor:
        """The network as the paper has it, on any device."""
        encoded = self.convolutions(rows.T)
        return self.recur(*([*map(gru.parted, gru.input(encoded))] for gru in (self.ahead[0], self.back[0])))

    def recur(self, ahead_steps: Sequence[Sequence[Tensor]], back_steps: Sequence[Sequence[Tensor]]) -> Tensor:
        """The logits, from what each step adds to the gates of the first two GRUs."""
        ahead, back = self.ahead[0](ahead_steps), self.back[0](reversed(back_steps))
        for pair in zip(self.ahead[1:], self.back[1:], strict=True):
            joined = [torch.cat(states, dim=1) for states in zip(ahead, reversed(back), strict=True)]
            ahead, back = (
                gru(gru.parted(gru.input(step)) for step in steps)
                for gru, steps in zip(pair, (joined, joined[::-1]), strict=True)
            )
        return self.output(torch.cat([ahead[-1], back[-1]], dim=1))

    def compiled(self, rows: Tensor) -> Tensor:
        """The same values and gradients for one pair of GRUs, several times faster on a CPU."""
        points = kinks(self.convolutions, rows.min() - 1, rows.max() + 1)
        encoded, (piece, share) = self.convolutions(anchors(points)), locate(rows.T.contiguous(), points)
        ahead = last_state(self.ahead[0].input(encoded), piece, share, self.ahead[0].state_weight)
        back = last_state(self.back[0].input(encoded), piece.flip(0), share.flip(0), self.back[0].state_weight)
        return self.output(torch.cat([ahead, back], dim=1))


class ExportedCnnGru(nn.Module):
    """The same function, with a slope and an intercept for each piece in place of the convolutions. Unrolled so,
    onnxruntime runs it faster than it runs its own GRU."""

    @torch.no_grad()
    def __init__(self, network: CnnGru) -> None:
        super().__init__()
        self.network, exact = network, copy.deepcopy(network).double()
        points = kinks(exact.convolutions, *torch.tensor([-EXPORTED_RANGE, EXPORTED_RANGE], dtype=torch.float64))
        self.kinks, inside = points[1:-1].float()[:, None, None], anchors(points)
        self.lines = []
        for gru in (exact.ahead[0], exact.back[0]):
            first, second = gru.input(exact.convolutions(inside)).unbind(1)
            slopes = (second - first) / inside.diff()
            parts = (gru.parted(table) for table in (slopes, first - slopes * inside[:, :1]))
            self.lines.append([(slope.float(), intercept.float()) for slope, intercept in zip(*parts, strict=True)])

    def forward(self, rows: Tensor) -> Tensor:
        pieces = (self.kinks < rows.T).float().sum(dim=0).long()
        steps = list(zip(pieces.unbind(), rows.T.unsqueeze(-1).unbind(), strict=True))
        return self.network.recur(
            *(
                [[slope[at] * value + intercept[at] for slope, intercept in lines] for at, value in steps]
                for lines in self.lines
            )
        )


class CnnLstm(nn.Module):
    """The paper's variant with standard LSTMs in place of the GRUs."""

    def __init__(self, classes: int, convolutions: Sequence[int], recurrent: Sequence[int]) -> None:
        super().__init__()
        self.convolutions = Convolutions(convolutions)
        inputs = (convolutions[-1], *(2 * units for units in recurrent))
        self.lstms = nn.ModuleList(
            nn.LSTM(*sizes, bidirectional=True) for sizes in zip(inputs, recurrent, strict=False)
        )
        self.output = nn.Linear(inputs[-1], classes)

    def forward(self, rows: Tensor) -> Tensor:
        steps = self.convolutions(rows.T)
        for lstm in self.lstms:
            steps, (last, _) = lstm(steps)
        return self.output(torch.cat([last[0], last[1]], dim=1))
