"""Going on from a trained host model. It learns a site's labels, and elsewhere is held to what it said before."""

import copy
from dataclasses import replace

import numpy as np
import torch
from torch.nn import functional

from flowhawk.features.inputs import INPUTS
from flowhawk.model.file import Part
from flowhawk.model.hosts import HostModel
from flowhawk.model.scorer import SENSITIVITIES
from flowhawk.schema.families import ANOMALY, BENIGN
from flowhawk.training.hosts.episodes import KEPT, NORMAL, Episodes
from flowhawk.training.hosts.fit import BATCH_STEPS, Batch, descend, flat, label_loss, odds_of
from flowhawk.training.hosts.lab_sample import lab_sample
from flowhawk.training.hosts.network import HostNetwork
from flowhawk.training.hosts.recordings import SNAPSHOT, SPLIT, WHOLE
from flowhawk.training.hosts.restore import SILENT, restored
from flowhawk.training.hosts.scenarios import Scenarios, scenarios_for
from flowhawk.training.hosts.site import SiteFlows
from flowhawk.training.marked import UNMARKED
from flowhawk.training.recipe import Recipe
from flowhawk.training.watcher import Watcher

UPDATES, UPDATES_A_FLOW = 400, 3
"""A few false flags take fewer updates, since every update also moves the scores of other traffic."""
LEARNING_RATE, NEW_HEAD_RATE = 4e-4, 1e-2
"""A new family's head starts from nothing, so it takes larger steps."""
HOLD, HOLD_DOWN = 0.5, 12
"""The weight of keeping the old log-odds, beside that of a label; and how much more it is against a rise in a family
that is not being taught, which could only bring false alerts."""
MISSED = 0.2
"""A label counts as missed when the model gets this share of its flows wrong."""
WRONG_WEIGHT = 20
"""An episode that the model gets wrong is drawn this many times as often as another."""


def tune_hosts(part: Part, site: SiteFlows, recipe: Recipe, watcher: Watcher) -> Part:
    known = part.settings["families"][:-1]
    families = [*known, *(family for family in site.attacks if family not in known)]
    network = restored(part, families[len(known) :])
    margins, network.margins = network.margins, torch.zeros_like(network.margins)
    before, random = copy.deepcopy(network).requires_grad_(False), np.random.default_rng(recipe.seed)

    lab, (recorded, classes) = lab_sample(), site.episodes(families)
    views = (SNAPSHOT, WHOLE, SPLIT) if part.settings["looks"] else (WHOLE, SPLIT)
    unmarked = [replace(run, attack=~run.attack) for run in site.recordings([UNMARKED])]
    to_keep = Scenarios([*lab, *unmarked], recipe.seed, views=views)
    look_alikes = [run for run in lab if run.family == BENIGN]
    wrong = _wrong_steps(before, recorded, margins)
    # Teaching an attack widens its family, at some cost in false alerts elsewhere. One that is found needs none.
    attack, sizes = recorded.labels > NORMAL, np.bincount(classes, recorded.weights)
    missed = attack & (np.bincount(classes, wrong) > MISSED * sizes)[classes]
    recorded.labels[attack & ~missed], wrong = KEPT, wrong & (missed | ~attack)
    if not wrong.any():
        watcher.note("The host model is right on these flows already, and stays as it is.")
        return part
    updates = recipe.updates or (UPDATES if missed.any() else min(UPDATES, UPDATES_A_FLOW * int(wrong.sum())))
    names, odds = [site.classes[at] for at in np.unique(classes[missed])], 1 + WRONG_WEIGHT * (recorded.sums(wrong) > 0)
    settled = torch.from_numpy(~np.isin(np.arange(len(families) + 1) + 1, recorded.labels[missed]))
    runs = [run for run in site.recordings([BENIGN, *site.attacks]) if run.family == BENIGN or run.name in names]
    own = Scenarios([*runs, *look_alikes], recipe.seed + 1, families, views)
    watcher.stage(f"Tuning the host model, for {updates:,} updates. It gets {wrong.sum():,} flows wrong.")

    def draw() -> Episodes:
        count = scenarios_for(updates)
        held = to_keep.draw(count // 2)
        parts = [replace(held, labels=np.full_like(held.labels, KEPT))]
        if names:
            varied = own.draw(count // 4)
            # Made-up traffic is labelled by guess, which is no reason to change a trained model.
            parts.append(replace(varied, labels=np.where(varied.labels < NORMAL, KEPT, varied.labels)))
        return Episodes.join([*parts, recorded.sample(len(held.labels) // 2, random, odds)])

    def loss(batch: Batch) -> torch.Tensor:
        found, labels, weights = odds_of(network, batch), flat(batch, 1), flat(batch, 2)
        old = odds_of(before, batch)
        # What the model gets right already is no reason to change it.
        labels = np.where(_is_wrong(old - margins, labels), labels, KEPT)
        # How far below the threshold a flow lies does not matter.
        compared = torch.where(old > SILENT, found, found.clamp(min=SILENT))
        drift = functional.smooth_l1_loss(compared, old.clamp(min=SILENT), reduction="none")
        drift = drift * torch.where((found > old) & settled, HOLD_DOWN, 1)
        kept = torch.from_numpy((labels == KEPT) * weights.clip(max=1))
        labelled = label_loss(found, np.where(labels == KEPT, NORMAL, labels), weights * (labels != KEPT))
        return labelled + HOLD * (drift.mean(dim=1) * kept).sum() / BATCH_STEPS

    head, body = [*network.heads[-1].parameters()], [*network.parameters()][:-2]
    head_rate = NEW_HEAD_RATE if families != known else LEARNING_RATE
    groups: list[dict] = [{"params": body}, {"params": head, "lr": head_rate}]
    descend(torch.optim.Adam(groups, LEARNING_RATE), loss, draw, updates, random, watcher.updates)
    network.margins = margins
    settings = {"families": [*families, ANOMALY], "inputs": [*INPUTS], "typical": HostModel(part).typical.tolist()}
    return replace(part, graph=network.export(), settings=part.settings | settings)


def _is_wrong(odds: torch.Tensor, labels: np.ndarray) -> np.ndarray:
    """Benign steps that would be flagged at high sensitivity, and attacks that are missed or misnamed."""
    flagged, named = odds.logsumexp(dim=1).numpy(), odds.argmax(dim=1).numpy() + 1
    missed = (labels > NORMAL) & ((flagged <= 0) | (named != labels))
    return missed | ((labels == NORMAL) & (flagged > -SENSITIVITIES["high"]))


def _wrong_steps(network: HostNetwork, episodes: Episodes, margins: torch.Tensor) -> np.ndarray:
    wrong = np.zeros(len(episodes.labels), bool)
    for batch in replace(episodes, labels=np.arange(len(wrong))).batches(8 * BATCH_STEPS, np.random.default_rng(0)):
        steps, counted = flat(batch, 1), flat(batch, 2) > 0
        wrong[steps[counted]] = _is_wrong(odds_of(network, batch) - margins, episodes.labels[steps])[counted]
    return wrong
