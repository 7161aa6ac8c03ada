"""Henry's GRU: ReLU for the candidate, and the reset gate before the matrix. `torch.nn.GRU` can do neither.

The gates' columns are reset, update and candidate, in that order.
"""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn


class ReluGru(nn.Module):
    """The weights of one direction, initialised as Keras does it: Glorot for the input, orthogonal for the state."""

    def __init__(self, inputs: int, units: int) -> None:
        super().__init__()
        self.units = units
        self.input = nn.Linear(inputs, 3 * units)
        self.state_weight = nn.Parameter(nn.init.orthogonal_(torch.empty(units, 3 * units)))
        nn.init.xavier_uniform_(self.input.weight)
        nn.init.zeros_(self.input.bias)

    def parted(self, gates: Tensor) -> Sequence[Tensor]:
        """The reset and update gates' columns, and the candidate's."""
        return gates.split([2 * self.units, self.units], dim=-1)

    def forward(self, steps: Iterable[Sequence[Tensor]]) -> list[Tensor]:
        """The state after each step, by the paper's equations 2 to 5. A step is what its input adds to the gates."""
        both_weight, candidate_weight = self.parted(self.state_weight)
        states: list[Tensor] = []
        for both, candidate in steps:
            state = states[-1] if states else torch.zeros_like(candidate)
            reset, update = torch.addmm(both, state, both_weight).sigmoid().split([self.units] * 2, dim=1)
            candidate = torch.addmm(candidate, reset * state, candidate_weight).relu()
            states.append(candidate + update * (state - candidate))
        return states
