"""Going on from a trained name model, on a user's labelled list of domains."""

import copy
import re
import zlib
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import publicsuffixlist
import torch
from torch.nn import functional

from flowhawk.model.file import Part
from flowhawk.model.names import encode_labels
from flowhawk.model.runtime import open_graph
from flowhawk.schema.errors import InputError
from flowhawk.training.channels.domain_list import read_domains
from flowhawk.training.channels.fit import BATCH, BATCHES_A_DRAW, descend
from flowhawk.training.channels.names import NameNetwork, random_labels
from flowhawk.training.graphs import export_graph
from flowhawk.training.results import Json
from flowhawk.training.watcher import Watcher

UPDATES, LEARNING_RATE = 400, 2e-3
HOLD = 10.0
"""The weight of keeping the old scores of other names, beside that of a label."""
FEWEST = 50
"""Of each kind. With only one kind, a model would learn that whatever the list's names share is of that kind."""


def tune_names(part: Part, path: Path, benign: Collection[str], seed: int, watcher: Watcher) -> tuple[Part, Json]:
    """Also gives the figures on the tenth of the domains that it holds out."""
    labels, generated = read_domains(path, benign, watcher)
    held = np.array([zlib.crc32(label.tobytes()) % 10 == 0 for label in labels], bool)
    kinds = [labels[~held & (generated == kind)] for kind in (True, False)]
    if min(map(len, kinds)) < FEWEST:
        raise InputError(
            f"{path}: leaves {len(kinds[0])} generated and {len(kinds[1])} real domains to learn from, and"
            f" {FEWEST} of each are needed; --benign names the label of the real ones"
        )
    watcher.stage(f"Tuning the name model, on {len(kinds[0]):,} generated and {len(kinds[1]):,} real domains.")
    network = _restored(part)
    before, random = copy.deepcopy(network).requires_grad_(False), np.random.default_rng(seed)
    # The Public Suffix List is the one list of real words that is at hand.
    words = np.array(sorted({*re.findall(rb"[a-z]{3,}", Path(publicsuffixlist.PSLFILE).read_bytes())}))

    def draw() -> list[np.ndarray]:
        each = BATCH * BATCHES_A_DRAW // 4
        pairs = np.char.add(
            random.choice(words, each), np.where(random.random(each) < 0.7, random.choice(words, each), b"")
        )
        taught = [kind[random.integers(len(kind), size=each)] for kind in kinds]
        drawn = np.concatenate([*taught, encode_labels(pairs.tolist()), random_labels(random, each)])
        order = random.permutation(len(drawn))
        return [drawn[order], np.repeat(np.array([1, 0, -1, -1], np.float32), each)[order]]

    def loss(batch: torch.Tensor, truth: torch.Tensor) -> torch.Tensor:
        targets, weights = torch.where(truth < 0, before(batch), truth), torch.where(truth < 0, HOLD, 1)
        return functional.binary_cross_entropy_with_logits(network.odds(batch), targets, weights)

    descend(network, draw, loss, UPDATES, LEARNING_RATE, weight_decay=0, progress=watcher.updates)
    tuned = replace(part, graph=export_graph(network, {"labels": labels[:2]}, ["generated"]))
    figures = {key: _rates(one, labels[held], generated[held]) for key, one in (("before", part), ("after", tuned))}
    return tuned, {"domains": int(held.sum())} | figures


def _restored(part: Part) -> NameNetwork:
    stored, network = onnx.load_from_string(part.graph).graph.initializer, NameNetwork().eval()
    try:
        network.load_state_dict({each.name: torch.tensor(onnx.numpy_helper.to_array(each)) for each in stored})
    except RuntimeError as error:
        raise InputError("the model's name network is not of a shape that this flowhawk can go on from") from error
    return network


def _rates(part: Part, labels: np.ndarray, generated: np.ndarray) -> Json:
    flagged = open_graph(part.graph).run(None, {"labels": labels})[0] > 0.5
    shares = {"detection_rate": flagged[generated], "false_alarm_rate": flagged[~generated]}
    return {key: float(own.mean()) if len(own) else None for key, own in shares.items()}
