"""Where a network trains. A GPU is slow to start, and can be slower at small steps, so `auto` times both devices."""

import copy
import math
import time

import torch
from torch import nn

from flowhawk.schema.errors import InputError
from flowhawk.training.examples import Examples
from flowhawk.training.optimisers import optimiser_for
from flowhawk.training.recipe import Recipe
from flowhawk.training.steps import Backward, schedule

WARM_STEPS, TIMED_STEPS = 2, 10
GPU_START = 3.0
"""The seconds that CUDA takes to start. A run that the CPU finishes sooner does not try the GPU."""


def choose_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("--device cuda: PyTorch sees no GPU here; use --device cpu, or install a CUDA build of torch")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def faster_device(network: nn.Module, training: Examples, recipe: Recipe) -> str:
    on_cpu = run_seconds(network, training, recipe, "cpu")
    return "cuda" if on_cpu > GPU_START and run_seconds(network, training, recipe, "cuda") < on_cpu else "cpu"


def run_seconds(network: nn.Module, training: Examples, recipe: Recipe, device: str) -> float:
    """How long all the steps of a run would take, from a few on a copy of the network."""
    epochs, batch_size = schedule(recipe, training.epoch_rows)
    rows, labels = (torch.from_numpy(array).to(device) for array in training.arrays(training.rows[:batch_size]))
    network = copy.deepcopy(network).to(device).train()
    optimiser = optimiser_for(network, recipe)
    backward = Backward(network, torch.ones(training.classes, device=device), replay=not recipe.own)

    def seconds(steps: int) -> float:
        began = time.perf_counter()
        for _ in range(steps):
            totals = backward(rows, labels)
            optimiser.step()
        totals.tolist()  # Waits for the device, which a run does only once an epoch.
        return time.perf_counter() - began

    seconds(WARM_STEPS)
    return seconds(TIMED_STEPS) / TIMED_STEPS * epochs * math.ceil(training.epoch_rows / batch_size)
