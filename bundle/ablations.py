"""The channel model beside itself with one thing taken away, and beside XGBoost on the same inputs."""

from collections.abc import Callable

import numpy as np
import torch
import xgboost

from bundle.channel_data import BOT, ORDINARY, ChannelData
from bundle.channels import highest_by_host
from flowhawk.features.channel_inputs import channel_inputs
from flowhawk.features.channels import CALLS
from flowhawk.training.channels.fit import BATCH, UPDATES, Examples, Inputs, fit_network
from flowhawk.training.channels.network import ChannelNetwork

FOLD, SEEDS = 3, 3
"""This fold has the most bots."""
ROUNDS = 150
TREES = {
    "objective": "binary:logistic",
    "max_depth": 5,
    "eta": 0.15,
    "max_bin": 32,
    "colsample_bytree": 0.5,
    "nthread": 1,
}

Scores = Callable[[np.ndarray, np.ndarray], np.ndarray]


def _network(examples: Examples, seed: int, inputs_of: Inputs = channel_inputs, **shape: bool) -> Scores:
    torch.manual_seed(seed)
    network = fit_network(ChannelNetwork(**shape), examples, UPDATES, seed, inputs_of)
    return lambda *rows: network(*map(torch.from_numpy, inputs_of(*rows).values()))[0].detach().numpy()


def _shuffled(channels: np.ndarray, settings: np.ndarray) -> dict[str, np.ndarray]:
    present = np.arange(CALLS) >= CALLS - channels["kept"].astype(int)[:, None]
    order = np.argsort(np.random.default_rng(0).random(present.shape) + present, axis=1)
    channels = channels.copy()
    channels["calls"] = np.take_along_axis(channels["calls"], order, axis=1)
    return channel_inputs(channels, settings)


def _flat(channels: np.ndarray, settings: np.ndarray) -> np.ndarray:
    """Trees take no sequence, so they get each input's mean, spread and median over the calls, and the last packets."""
    inputs = channel_inputs(channels, settings)
    calls = np.ma.array(inputs["calls"], mask=np.broadcast_to(inputs["present"][..., None] == 0, inputs["calls"].shape))
    summaries = [each.filled(0) for each in (calls.mean(axis=1), calls.std(axis=1), np.ma.median(calls, axis=1))]
    packets = inputs["packets"][:, -1].reshape(len(calls), -1)
    return np.hstack([inputs["setting"], inputs["present"].sum(axis=1, keepdims=True), *summaries, packets])


def _boosted(examples: Examples, seed: int) -> Scores:
    *rows, bots = examples.draw(UPDATES * BATCH, np.random.default_rng(seed))
    booster = xgboost.train(TREES | {"seed": seed}, xgboost.DMatrix(_flat(*rows), bots), ROUNDS)
    return lambda *rows: booster.inplace_predict(_flat(*rows), predict_type="margin")


MODELS: dict[str, Callable[[Examples, int], Scores]] = {
    "The hybrid": _network,
    "Without the GRU": lambda examples, seed: _network(examples, seed, recurrent=False),
    "Without the packet convolutions": lambda examples, seed: _network(examples, seed, packets=False),
    "With the calls' order shuffled": lambda examples, seed: _network(examples, seed, _shuffled),
    "XGBoost on the same inputs": _boosted,
}


def host_scores(data: ChannelData, name: str, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """On the fixed fold, the highest log-odds of each bot and of each ordinary host."""
    torch.set_num_threads(1)
    own = data.labels["fold"] == FOLD
    labels, settings = data.labels[own], data.settings[own]
    odds = MODELS[name](data.examples([FOLD]), seed)(data.channels[own], settings) - np.log1p(settings["rivals"])
    return highest_by_host(labels, odds, labels["label"] == BOT), highest_by_host(
        labels, odds, labels["label"] == ORDINARY
    )
