"""Going on from a trained channel model.

The recordings that taught it are not at hand, and further training of its weights moves the scores of unrelated
channels. So the old graph stays as it is. A new network learns the site's channels, by the same recipe, and takes over
only near those that the old one gets wrong.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from flowhawk.features.channel_inputs import CALL_INPUTS, SETTING_INPUTS, channel_inputs
from flowhawk.model.channels import INPUT_NAMES
from flowhawk.model.file import Part
from flowhawk.schema.errors import InputError
from flowhawk.training.channels.fit import OUTPUTS, UPDATES, Examples, fit_network
from flowhawk.training.channels.network import ChannelNetwork
from flowhawk.training.graphs import nearness, patched

CALL_SCALES = {"gap": 2, "gap_change": 0.5, "sent": 4, "received": 4} | dict.fromkeys(
    ("accepted", "opened", "http", "tls", "dialogue", "submits"), 1
)
SETTING_SCALES = {"inside": 1, "listed": 1, "tcp": 1, "named": 0.5}
"""How far apart two channels are is measured on these inputs, with each call's averaged over the channel."""
REACH = 0.4
"""By that measure: nearly twice the bytes in one direction, or 2.6 times the period."""
MOST_CENTRES = 512
FAR_WEIGHT = 0.02
"""A channel that the patch does not reach is drawn this much as often as one that it does."""


def _outline(setting: Tensor, calls: Tensor, present: Tensor) -> Tensor:
    means = calls.sum(dim=1) / present.sum(dim=1, keepdim=True)
    scales = [CALL_SCALES.get(name, 0) for name in CALL_INPUTS] + [
        SETTING_SCALES.get(name, 0) for name in SETTING_INPUTS
    ]
    return torch.cat([means, setting], dim=1) * torch.tensor(scales)


class Patch(nn.Module):
    """It can only raise the odds near a bot that was missed, and only lower them near a false alarm."""

    def __init__(self, network: ChannelNetwork, missed: Tensor, false: Tensor) -> None:
        super().__init__()
        self.network, self.missed, self.false = network, missed, false

    def forward(
        self, setting: Tensor, calls: Tensor, packets: Tensor, present: Tensor, odds: Tensor, surprise: Tensor
    ) -> tuple[Tensor, Tensor]:
        outline, change = _outline(setting, calls, present), self.network(setting, calls, packets, present)[0] - odds
        for centres, allowed in ((self.missed, change.clamp(min=0)), (self.false, change.clamp(max=0))):
            if len(centres):
                odds = odds + nearness(outline, centres, REACH) * allowed
        return odds, surprise.clone()


def tune_channels(part: Part, site: Examples, wrong: np.ndarray, seed: int) -> Part:
    """`wrong` says which of the site's rows the part gets wrong."""
    if part.settings["inputs"] != INPUT_NAMES:
        raise InputError("the model's channel network takes other inputs than this flowhawk can go on from")
    inputs = channel_inputs(site.channels, site.settings)
    outlines = _outline(*(torch.from_numpy(inputs[name]) for name in ("setting", "calls", "present")))
    missed, false = (_centres(outlines[wrong & (site.bots == kind)]) for kind in (True, False))
    reached = nearness(outlines, torch.cat([missed, false]), REACH).numpy() > 0
    site = replace(site, weights=site.weights * np.where(reached, 1, FAR_WEIGHT))
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        patch = Patch(fit_network(ChannelNetwork(), site, UPDATES, seed), missed, false)
    few, scores = {name: rows[[0, 0]] for name, rows in inputs.items()}, np.zeros(2, np.float32)
    return replace(part, graph=patched(part.graph, patch, few, dict.fromkeys(OUTPUTS, scores)))


def _centres(outlines: Tensor) -> Tensor:
    """A few of the outlines, such that each of the others is well within reach of one."""
    chosen, distances = list[int](), torch.full([len(outlines)], torch.inf)
    while (distances > REACH / 3).any() and len(chosen) < MOST_CENTRES:
        chosen.append(int(distances.argmax()))
        distances = distances.minimum((outlines - outlines[chosen[-1]]).norm(dim=1))
    return outlines[chosen]
