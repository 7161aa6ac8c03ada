"""Henry's GRU, one in each direction: ReLU for the candidate, and the reset gate before the matrix.

`torch.nn.GRU` can do neither. Tensors here are [step, direction, row, unit], and the backward direction's steps are
already reversed. The gates' units are reset, update and candidate, in that order.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn


class ReluGru(nn.Module):
    """Initialised as Keras does it: Glorot for the input, orthogonal for the state."""

    def __init__(self, inputs: int, units: int) -> None:
        super().__init__()
        self.input_weight = nn.Parameter(torch.empty(2, inputs, 3 * units))
        self.state_weight = nn.Parameter(torch.empty(2, units, 3 * units))
        self.bias = nn.Parameter(torch.zeros(2, 1, 3 * units))
        for direction in range(2):
            nn.init.xavier_uniform_(self.input_weight.data[direction])
            nn.init.orthogonal_(self.state_weight.data[direction])

    def gates(self, inputs: Tensor) -> Tensor:
        """What the inputs add to the gates."""
        return inputs @ self.input_weight + self.bias

    def forward(self, gates: Tensor, every_step: bool) -> Tensor:
        """The state after every step, or after the last. `gates` is used up."""
        return _Recurrence.apply(gates, self.state_weight, every_step)


def plain_states(steps: Iterable[Sequence[Tensor]], both_weight: Tensor, candidate_weight: Tensor) -> list[Tensor]:
    """The paper's equations 2 to 5 for one direction, in the form that is exported. Each step gives what its input
    adds to the reset and update gates, and to the candidate."""
    states: list[Tensor] = []
    for both, candidate in steps:
        state = states[-1] if states else torch.zeros_like(candidate)
        reset, update = torch.addmm(both, state, both_weight).sigmoid().split(len(both_weight), dim=1)
        candidate = torch.addmm(candidate, reset * state, candidate_weight).relu()
        states.append(candidate + update * (state - candidate))
    return states


class _Recurrence(torch.autograd.Function):
    """`plain_states` in place, with the gradient written out. One buffer holds the gates' inputs, then their values,
    then their gradients: moving memory would otherwise cost as much as the arithmetic."""

    @staticmethod
    def forward(context: Any, gates: Tensor, weight: Tensor, every_step: bool) -> Tensor:
        units = weight.shape[1]
        gates = gates.data
        both_weight, candidate_weight = (part.contiguous() for part in weight.split(2 * units, dim=-1))
        states = gates.new_empty(len(gates) + 1, *gates.shape[1:3], units)
        states[0] = 0
        for both, reset, update, candidate, state, following in zip(*_views(gates, states), states[1:], strict=True):
            both.baddbmm_(state, both_weight).sigmoid_()
            candidate.baddbmm_(reset * state, candidate_weight).relu_()
            torch.lerp(candidate, state, update, out=following)
        context.kept = gates, states, both_weight, candidate_weight, every_step
        return states[1:] if every_step else states[-1]

    @staticmethod
    def backward(context: Any, output_gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        gates, states, both_weight, candidate_weight, every_step = context.kept
        del context.kept
        both_gradient, candidate_gradient = torch.zeros_like(both_weight), torch.zeros_like(candidate_weight)
        both_back, candidate_back = both_weight.mT.contiguous(), candidate_weight.mT.contiguous()
        gradient = torch.zeros_like(states[0]) if every_step else output_gradient.contiguous()
        outer = torch.empty_like(gates[0, ..., : both_weight.shape[-1]])
        outer_reset, outer_update = outer.chunk(2, dim=-1)
        steps = list(enumerate(zip(*_views(gates, states), strict=True)))
        for step, (both, reset, update, candidate, state) in reversed(steps):
            if every_step:
                gradient += output_gradient[step]
            torch.mul(state - candidate, gradient, out=outer_update)
            kept = gradient * update
            torch.ops.aten.threshold_backward.grad_input(gradient - kept, candidate, 0, grad_input=candidate)
            candidate_gradient.baddbmm_((reset * state).mT, candidate)
            through_reset = torch.bmm(candidate, candidate_back)
            torch.mul(through_reset, state, out=outer_reset)
            kept.addcmul_(through_reset, reset)
            torch.ops.aten.sigmoid_backward.grad_input(outer, both, grad_input=both)
            both_gradient.baddbmm_(state.mT, both)
            gradient = kept.baddbmm_(both, both_back)
        return gates, torch.cat([both_gradient, candidate_gradient], dim=-1), None


def _views(gates: Tensor, states: Tensor) -> tuple[Tensor, ...]:
    """Reset and update together, each gate alone, and the state before each step."""
    return gates[..., : 2 * states.shape[-1]], *gates.chunk(3, dim=-1), states[:-1]
