"""Training and batch prediction in PyTorch on a GPU, beside the same machine's CPU, in rows a second of wall time."""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from benchmarks.frame import Bench, Result, UnavailableError
from flowhawk.training.examples import Examples, prepare
from flowhawk.training.reading import Reading, open_tables, read_for_training
from flowhawk.training.recipe import Recipe, recipe_for
from flowhawk.training.watcher import Watcher

PREDICTED_AT_ONCE = {"cpu": 512, "cuda": 16_384}


def measure(bench: Bench) -> Iterator[Result]:
    import torch

    if not torch.cuda.is_available():
        raise UnavailableError("needs a GPU")
    tables = open_tables(bench.data / "tables" / "ids2018" / "train.csv.gz", Reading())
    dataset = read_for_training(tables, Reading(), Watcher(quiet=True))
    for architecture in ("hybrid", "hcrnn", "cnn-gru"):
        recipe = recipe_for(architecture, epochs=1)
        examples = prepare(dataset, np.arange(len(dataset)), recipe)
        gpu, cpu = (_rates(examples, replace(recipe, device=device)) for device in ("cuda", "cpu"))
        for work, rate in gpu.items():
            theirs = f"CPU, {torch.get_num_threads()} threads: {cpu[work]:,.0f} rows/s"
            yield Result(f"{architecture}: {work}", f"GPU: {rate:,.0f} rows/s", theirs, rate / cpu[work])


def _rates(examples: Examples, recipe: Recipe) -> dict[str, float]:
    from flowhawk.training.loop import predict, train_network
    from flowhawk.training.neural import build_network

    network, few = build_network(recipe, examples), examples.held_out(examples.rows[:1024])
    rows, size = examples.arrays(examples.rows)[0], PREDICTED_AT_ONCE[recipe.device]
    train_network(network, few, few, recipe, Watcher(quiet=True))  # Starting the device is not timed.
    predict(network, rows[:size], size)
    start = time.perf_counter()
    train_network(network, examples, few, recipe, Watcher(quiet=True))
    trained = time.perf_counter()
    predict(network, rows, size)
    return {"train": examples.epoch_rows / (trained - start), "predict": len(rows) / (time.perf_counter() - trained)}
