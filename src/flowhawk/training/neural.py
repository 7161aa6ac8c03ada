"""Networks as classifiers: building, training and exporting them."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn

from flowhawk.model.runtime import open_graph
from flowhawk.training.architectures import exportable
from flowhawk.training.checkpoints import Checkpoint
from flowhawk.training.devices import choose_device, faster_device
from flowhawk.training.examples import Examples
from flowhawk.training.graphs import export_graph
from flowhawk.training.loop import predict, train_network
from flowhawk.training.networks.henry import Cnn, CnnGru, CnnLstm
from flowhawk.training.networks.khan import Hcrnn
from flowhawk.training.networks.ramps import RampNetwork, fit_ramps
from flowhawk.training.recipe import Recipe
from flowhawk.training.watcher import Watcher

RAMP_SAMPLE = 30_000
"""Training rows from which the default network's ramps are placed."""


class Neural:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe

    def fit(
        self, training: Examples, validation: Examples, watcher: Watcher, checkpoint: Checkpoint | None = None
    ) -> list[dict[str, Any]]:
        self.width = training.scaling.width
        with torch.random.fork_rng([]):
            self.network = build_network(self.recipe, training)
            self.device = choose_device(self.recipe.device).type
            if (self.recipe.device, self.device) == ("auto", "cuda"):
                self.device = faster_device(self.network, training, self.recipe)
            recipe = replace(self.recipe, device=self.device)
            return train_network(self.network, training, validation, recipe, watcher, checkpoint)

    def predict_proba(self, scaled: np.ndarray) -> np.ndarray:
        return predict(self.network, scaled)

    def export(self) -> bytes:
        return export_network(self.network, self.width)


def build_network(recipe: Recipe, training: Examples) -> nn.Module:
    """Under `torch.distributed`, give every process the same rows here: they decide the default network's shape."""
    torch.manual_seed(recipe.seed)
    classes = training.classes
    if recipe.own:
        network = recipe.own.network(training.scaling.width, classes)
        with exportable(recipe.architecture):  # Found out now, and not after the training.
            open_graph(export_network(network, training.scaling.width))
        return network
    if recipe.architecture == "hybrid":
        drawn = training.draw(min(RAMP_SAMPLE, training.epoch_rows), np.random.default_rng(recipe.seed))
        sample, labels = training.arrays(drawn)
        return RampNetwork(fit_ramps(sample, labels, recipe.seed), sample, classes, recipe.dense, recipe.jitter)
    if recipe.architecture == "hcrnn":
        return Hcrnn(training.scaling.width, classes, recipe.convolutions, recipe.recurrent, recipe.dense)
    if recipe.architecture == "cnn":
        return Cnn(training.scaling.width, classes, recipe.convolutions)
    return (CnnGru if recipe.architecture == "cnn-gru" else CnnLstm)(classes, recipe.convolutions, recipe.recurrent)


def export_network(network: nn.Module, width: int) -> bytes:
    examples = {"scaled": np.zeros((2, width), np.float32)}
    return export_graph(nn.Sequential(network, nn.Softmax(dim=1)), examples, ["probabilities"])
