"""Henry's GRU over a piecewise-linear input, with its gradient, compiled for the CPU.

It gives what `ReluGru` gives. A few rows go through all the steps at a time, so that they stay in the cache.
"""

import math
import weakref
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from flowhawk.schema.compiled import bare_kernel, inlined
from flowhawk.training.networks.products import TILE_COLUMNS, add_product

BLOCK = 32
"""Rows that go through the steps together."""
_ZERO, _ONE, _LIMIT, _ROOT = map(np.float32, (0, 1, 16, -1 / 32))
_TAYLOR = tuple(np.float32(1 / np.prod(range(1, power + 1))) for power in range(7, -1, -1))
_SPARE: list[np.ndarray] = []


def last_state(table: Tensor, piece: Tensor, share: Tensor, weight: Tensor) -> Tensor:
    """One direction's state after the last step, [row, unit].

    `table` is [piece, anchor, gate]; `piece` and `share` are [step, row], as `pieces.locate` gives them.
    """
    units, rows = len(weight), piece.shape[1]
    spare = -units % TILE_COLUMNS  # Units with no weights stay at 0.
    table, weight = (pad(part.unflatten(-1, (3, units)), (0, spare)).flatten(-2) for part in (table, weight))
    piece, share = (pad(part, (0, -rows % BLOCK)).unflatten(1, (-1, BLOCK)).transpose(0, 1) for part in (piece, share))
    return _Recurrence.apply(table, pad(weight, (0, 0, 0, spare)), piece, share)[:rows, :units]


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, table: Tensor, weight: Tensor, piece: Tensor, share: Tensor) -> Tensor:
        units, (blocks, steps, _) = len(weight), piece.shape
        gates, states = _recycled(blocks, steps, BLOCK, 3 * units), _recycled(blocks, steps + 1, BLOCK, units)
        _forward(
            *_arrays(table, *weight.split(2 * units, dim=1), piece, share, gates, states, torch.empty(BLOCK, units))
        )
        context.save_for_backward(weight, piece, share, gates, states)
        context.pieces = len(table)
        return states[:, -1].reshape(-1, units)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        weight, *kept = context.saved_tensors
        units = len(weight)
        sums = torch.zeros(context.pieces, 2, 3 * units), torch.zeros_like(weight)
        scratch = torch.empty(BLOCK, 3 * units), torch.empty(BLOCK, units)
        _backward(*_arrays(weight.T, *kept, gradient.reshape(-1, BLOCK, units).clone(), *sums, *scratch))
        return *sums, None, None


def _recycled(*shape: int) -> Tensor:
    """An empty tensor, in the memory of one that is gone. Fresh pages for each batch would take a third of the time."""
    size = math.prod(shape)
    memory = _SPARE.pop() if _SPARE else None
    if memory is None or len(memory) < size:
        memory = torch.empty(size).numpy()
    weakref.finalize(lent := memory[:size], _SPARE.append, memory)
    return torch.from_numpy(lent).view(shape)


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


@inlined
def _sigmoid(value: Any) -> Any:
    """By plain arithmetic, which the compiler turns into vector code as it cannot a call to exp."""
    root, power = min(max(value, -_LIMIT), _LIMIT) * _ROOT, _ZERO
    for coefficient in _TAYLOR:
        power = power * root + coefficient
    for _ in range(5):
        power *= power
    return _ONE / (_ONE + power)


@bare_kernel
def _forward(
    table: Any, both_weight: Any, candidate_weight: Any, piece: Any, share: Any, gates: Any, states: Any, reset: Any
) -> None:
    units = len(both_weight)
    for block in range(len(piece)):
        states[block, 0] = 0
        for step in range(piece.shape[1]):
            gate, state, following = gates[block, step], states[block, step], states[block, step + 1]
            for row in range(BLOCK):
                anchors, along = table[piece[block, step, row]], share[block, step, row]
                for unit in range(3 * units):
                    gate[row, unit] = anchors[0, unit] + along * (anchors[1, unit] - anchors[0, unit])
            add_product(gate[:, : 2 * units], state, both_weight)
            for row in range(BLOCK):
                for unit in range(2 * units):
                    gate[row, unit] = _sigmoid(gate[row, unit])
                for unit in range(units):
                    reset[row, unit] = gate[row, unit] * state[row, unit]
            add_product(gate[:, 2 * units :], reset, candidate_weight)
            for row in range(BLOCK):
                update, candidate = gate[row][units:], gate[row][2 * units :]
                for unit in range(units):
                    value = max(candidate[unit], _ZERO)
                    following[row, unit] = value + update[unit] * (state[row, unit] - value)


@bare_kernel
def _backward(
    back_weight: Any,
    piece: Any,
    share: Any,
    gates: Any,
    states: Any,
    state_gradients: Any,
    table_gradient: Any,
    weight_gradient: Any,
    inner: Any,
    reset: Any,
) -> None:
    """`inner` is the gradient of the gates' sums. `reset` is the reset state, and then its gradient."""
    units = back_weight.shape[1]
    for block in range(len(piece)):
        gradient = state_gradients[block]
        for step in range(piece.shape[1] - 1, -1, -1):
            gate, state = gates[block, step], states[block, step]
            for row in range(BLOCK):
                _through_update(gate[row], state[row], gradient[row], inner[row], reset[row])
            add_product(weight_gradient[:, 2 * units :], reset.T, inner[:, 2 * units :])
            reset[:] = 0
            add_product(reset, inner[:, 2 * units :], back_weight[2 * units :])
            for row in range(BLOCK):
                for unit in range(units):
                    passed = reset[row, unit] * gate[row, unit]
                    inner[row, unit] = passed * state[row, unit] * (_ONE - gate[row, unit])
                    gradient[row, unit] += passed
                anchors, along = table_gradient[piece[block, step, row]], share[block, step, row]
                for unit in range(3 * units):
                    anchors[0, unit] += (_ONE - along) * inner[row, unit]
                    anchors[1, unit] += along * inner[row, unit]
            add_product(weight_gradient[:, : 2 * units], state.T, inner[:, : 2 * units])
            add_product(gradient, inner[:, : 2 * units], back_weight[: 2 * units])


@inlined
def _through_update(gate: Any, state: Any, gradient: Any, inner: Any, reset: Any) -> None:
    units = len(state)
    update, candidate, inner_update, inner_candidate = (
        gate[units:],
        gate[2 * units :],
        inner[units:],
        inner[2 * units :],
    )
    for unit in range(units):
        replaced = gradient[unit] * (_ONE - update[unit])
        inner_update[unit] = replaced * update[unit] * (state[unit] - max(candidate[unit], _ZERO))
        inner_candidate[unit] = replaced if candidate[unit] > 0 else _ZERO
    for unit in range(units):
        gradient[unit] *= update[unit]
        reset[unit] = gate[unit] * state[unit]
