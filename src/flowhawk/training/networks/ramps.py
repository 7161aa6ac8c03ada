"""The default network for a flow alone: a piecewise-linear embedding of each input, then dense layers.

A ramp rises from 0 to 1 between two values of one input. With ramps where the classes part, a small network draws
borders as sharp as a tree's, and still interpolates between them.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from flowhawk.training.optimisers import fast_type

RAMPS = 512
FOREST_TREES = 24
NARROWEST = 1e-6
CONTINUOUS = 0.15
"""An input is jittered if this share of its values differ. A window size or a count is exact, and stays so."""


def fit_ramps(rows: np.ndarray, labels: np.ndarray, seed: int, count: int = RAMPS) -> np.ndarray:
    """[ramp, (input, start, end)], about `count` of them, placed where a random forest finds its best splits."""
    from sklearn.ensemble import RandomForestClassifier

    forest = RandomForestClassifier(FOREST_TREES, criterion="entropy", random_state=seed).fit(rows, labels)
    columns, thresholds, gains = np.hstack([_splits(tree.tree_) for tree in forest.estimators_])
    weights = np.sqrt(gains.clip(0)) + NARROWEST
    ramps = []
    for column, values in enumerate(rows.T):
        own = np.flatnonzero(columns == column)
        knots = [values.min(), values.max()]
        if len(own) and (inner := round(count * weights[own].sum() / weights.sum()) - 1) > 0:
            shares = (np.arange(inner) + 0.5) / inner
            knots += list(np.quantile(thresholds[own], shares, weights=weights[own], method="inverted_cdf"))
        places = np.unique(np.array(knots, np.float32))
        ramps += [(column, *ends) for ends in pairwise(places) if ends[1] - ends[0] > NARROWEST]
    return np.array(ramps or [(0, 0, 1)], np.float32)


def _splits(tree: object) -> np.ndarray:
    """The input, threshold and gain of each split of a scikit-learn tree."""
    nodes = tree.__getstate__()["nodes"]  # type: ignore[index]
    impurity = nodes["impurity"] * nodes["weighted_n_node_samples"]
    gain = impurity - impurity[nodes["left_child"]] - impurity[nodes["right_child"]]
    return np.stack([nodes["feature"], nodes["threshold"], gain])[:, nodes["left_child"] > 0]


class RampNetwork(nn.Module):
    columns: Tensor
    starts: Tensor
    slopes: Tensor
    means: Tensor
    jitter: Tensor | None

    def __init__(
        self, ramps: np.ndarray, sample: np.ndarray, classes: int, dense: Sequence[int], jitter: float = 0
    ) -> None:
        super().__init__()
        columns, starts, ends = torch.from_numpy(ramps).T
        self.register_buffer("columns", columns.long())
        self.register_buffer("starts", starts[:, None].clone())
        self.register_buffer("slopes", 1 / (ends - starts)[:, None])
        self.register_buffer("means", self.embed(torch.from_numpy(sample[:4096])).mean(dim=1))
        continuous = torch.tensor([len(np.unique(values)) > CONTINUOUS * len(values) for values in sample.T])
        self.register_buffer("jitter", jitter * continuous if jitter else None)
        self.first = nn.Linear(len(ramps), dense[0])
        layers = [(nn.ReLU(), nn.Linear(*sizes)) for sizes in pairwise(dense)]
        self.hidden = nn.Sequential(*(layer for pair in layers for layer in pair), nn.ReLU())
        self.last = nn.Linear(dense[-1], classes)

    def embed(self, rows: Tensor) -> Tensor:
        """[ramp, row]: this way round, picking a ramp's input is one copy."""
        return rows.T.contiguous().index_select(0, self.columns).sub_(self.starts).mul_(self.slopes).clamp_(0, 1)

    @torch.no_grad()
    def lean(self, classes: np.ndarray, amount: float) -> None:
        """Raise each class's log-odds by the amount times its entry."""
        self.last.bias.add_(amount * torch.from_numpy(classes).to(self.last.bias))

    def forward(self, rows: Tensor) -> Tensor:
        if self.training and self.jitter is not None:
            rows = rows + self.jitter * torch.randn_like(rows)
        # Centring the ramps speeds training; it is done on the bias, where it costs nothing.
        bias = self.first.bias - self.first.weight @ self.means
        embedded, kind = self.embed(rows), fast_type(rows.device) if self.training else rows.dtype
        with torch.autocast("cpu", enabled=kind == torch.bfloat16):
            hidden = self.hidden(torch.addmm(bias, embedded.T, self.first.weight.T))
        return self.last(hidden.float())
