"""Henry et al. 2023: size-1 convolutions, then a recurrent layer in each direction over the columns of one flow."""

import copy
from collections.abc import Iterator, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from flowhawk.training.networks.gru import ReluGru, plain_states
from flowhawk.training.networks.pieces import Interpolation, anchors, kinks, locate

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
        self.grus = nn.ModuleList(map(ReluGru, inputs, recurrent))
        self.output = nn.Linear(inputs[-1], classes)

    def forward(self, rows: Tensor) -> Tensor:
        points = kinks(self.convolutions, rows.min() - 1, rows.max() + 1)
        table = self.gates_at(anchors(points))
        piece, share = locate(rows.T.contiguous(), points)
        piece = torch.stack([piece, piece.flip(0) + table.shape[1]], dim=1)
        share = torch.stack([share, share.flip(0)], dim=1)
        gates = Interpolation.apply(table.flatten(0, 1), piece.flatten(), share.flatten()).view(*piece.shape, -1)
        for gru, following in pairwise(self.grus):
            states = gru(gates, every_step=True)
            joined = torch.cat([states[:, 0], states[:, 1].flip(0)], dim=-1)
            gates = following.gates(torch.stack([joined, joined.flip(0)], dim=1))
        return self.output(self.grus[-1](gates, every_step=False).transpose(0, 1).flatten(1))

    def gates_at(self, values: Tensor) -> Tensor:
        """[direction, *values.shape, gate]: what these inputs add to the first GRUs' gates."""
        return self.grus[0].gates(self.convolutions(values.flatten())).unflatten(1, values.shape)

    def exported(self) -> nn.Module:
        return _Unrolled(self)


class _Unrolled(nn.Module):
    """The same function in plain operations, which onnxruntime runs faster than it runs its own GRU."""

    @torch.no_grad()
    def __init__(self, network: CnnGru) -> None:
        super().__init__()
        self.output, exact = network.output, copy.deepcopy(network).double()
        points = kinks(exact.convolutions, *torch.tensor([-EXPORTED_RANGE, EXPORTED_RANGE], dtype=torch.float64))
        inside = anchors(points)
        gates = exact.gates_at(inside)
        slopes = (gates[:, :, 1] - gates[:, :, 0]) / inside.diff()
        self.kinks = points[1:-1].float()[:, None, None]
        self.slopes, self.intercepts = _parts(slopes), _parts(gates[:, :, 0] - slopes * inside[:, :1])
        self.layers = [(_parts(gru.input_weight), _parts(gru.bias), _parts(gru.state_weight)) for gru in network.grus]

    def forward(self, rows: Tensor) -> Tensor:
        values, pieces = rows.T.unsqueeze(-1).unbind(), (self.kinks < rows.T).float().sum(dim=0).long().unbind()
        joined: list[Tensor] = []

        def steps(depth: int, direction: int) -> Iterator[list[Tensor]]:
            for at in range(len(values))[:: -1 if direction else 1]:
                if depth == 0:
                    lines = zip(self.slopes[direction], self.intercepts[direction], strict=True)
                    yield [slope[pieces[at]] * values[at] + intercept[pieces[at]] for slope, intercept in lines]
                else:
                    terms = zip(*(parts[direction] for parts in self.layers[depth][:2]), strict=True)
                    yield [torch.addmm(bias, joined[at], weight) for weight, bias in terms]

        for depth, (_, _, state_weights) in enumerate(self.layers):
            ahead, back = (plain_states(steps(depth, way), *state_weights[way]) for way in range(2))
            joined = [torch.cat(pair, dim=1) for pair in zip(ahead, reversed(back), strict=True)]
        return self.output(torch.cat([ahead[-1], back[-1]], dim=1))


def _parts(gates: Tensor) -> list[list[Tensor]]:
    """For each direction, the reset and update gates' columns, and the candidate's."""
    return [[part.float().clone() for part in side.split(2 * gates.shape[-1] // 3, dim=-1)] for side in gates.detach()]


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
