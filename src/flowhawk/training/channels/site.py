"""Teaching the channel model a user's labelled traffic.

The traffic is read a second time, as `detect` reads it, since a channel needs what a table's rows lack: names, and the
later bursts of a connection that stays open.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from flowhawk.features.counts import keyed
from flowhawk.features.domains import UNKNOWN
from flowhawk.model.channels import ChannelModel
from flowhawk.model.file import Model, load_model
from flowhawk.model.scorer import SENSITIVITIES
from flowhawk.schema.families import BENIGN
from flowhawk.schema.text import count_text
from flowhawk.training.channels.collector import Collector, Found, read_into
from flowhawk.training.channels.fit import Examples
from flowhawk.training.channels.patch import tune_channels
from flowhawk.training.dataset import Dataset
from flowhawk.training.reading import Reading
from flowhawk.training.watcher import Watcher

SUSPECTED = -SENSITIVITIES["high"]
"""An ordinary channel with higher log-odds than this would alert at high sensitivity, and counts as wrong."""
MOST_PLAIN = 20_000
"""Once this many rows are gathered, only those of bots and of channels near the threshold are added."""


class _SiteCollector(Collector):
    def __init__(self, model: Model, dataset: Dataset) -> None:
        super().__init__(model)
        assert model.channels and dataset.flows is not None
        self._model, self._room = ChannelModel(model.channels), MOST_PLAIN
        keys, families = _connection_keys(dataset.flows), np.array(dataset.families)
        self._bots, self._benign = (
            np.unique(np.append(keys[(families == family)[dataset.labels]], ~np.uint64(0)))
            for family in ("bot", BENIGN)
        )

    def labels(self, found: Found) -> tuple[np.ndarray, np.ndarray]:
        """Which rows are labelled as a bot's, and which as benign."""
        keys = _connection_keys(found.flows)
        bots, benign = (known[np.searchsorted(known, keys)] == keys for known in (self._bots, self._benign))
        return bots, benign & ~bots

    def odds(self, found: Found) -> np.ndarray:
        return self._model.score(found.channels, found.settings)[0]

    def keep(self, found: Found) -> None:
        if self._room < 0:
            found = found.take(np.flatnonzero(self.labels(found)[0] | (self.odds(found) > SUSPECTED)))
        self._room -= len(found.keys)
        super().keep(found)


def _connection_keys(flows: np.ndarray) -> np.ndarray:
    return keyed(*(flows[name] for name in ("src_hi", "src_lo", "dst_hi", "dst_lo", "sport", "dport", "protocol")))


def with_channels(
    model: Model, traffic: Sequence[Any], reading: Reading, dataset: Dataset, seed: int, watcher: Watcher
) -> Model:
    """The model, with a channel model that has learnt the data set's bots and benign flows. `traffic` is what the data
    set was read from. A channel model that is right on them already stays as it is."""
    if not traffic or dataset.flows is None:
        return model
    bundled = load_model()
    start = replace(bundled, rows=None, names=model.names or bundled.names, channels=model.channels or bundled.channels)
    assert start.channels
    collector = _SiteCollector(start, dataset)
    read_into(collector, traffic, reading.date_order, reading.timezone)
    bots, benign = collector.labels(found := collector.drain())
    benign &= ~np.isin(found.keys, found.keys[bots])
    odds = collector.odds(found)
    missed, flagged = _missed(found, bots, odds > 0), benign & (odds > SUSPECTED)
    if not (wrong := missed | flagged).any():
        if (bots | benign).any():
            watcher.note("The channel model is right on these flows already, and stays as it is.")
        return model
    missed_text, flagged_text = (count_text(len({*found.keys[rows]}), "channel") for rows in (missed, flagged))
    watcher.stage(f"Tuning the channel model. It misses {missed_text} of bots, and suspects {flagged_text} wrongly.")
    # A bot's other channels may be honest, so they teach nothing.
    rows = np.flatnonzero(missed | (bots & (odds > 0)) | benign)
    site = Examples(found.channels[rows], found.settings[rows], bots[rows], found.weights(bots)[rows])
    return replace(model, channels=tune_channels(start.channels, site, wrong[rows], seed))


def _missed(found: Found, bots: np.ndarray, passed: np.ndarray) -> np.ndarray:
    """The channels of the bots that no channel gives away.

    A rule that names only the infected host labels its honest calls too. So a bot's calls to well-known places count
    only where it makes no others.
    """
    hosts = keyed(found.flows["src_hi"], found.flows["src_lo"])
    obscure = bots & (found.settings["popularity"] == UNKNOWN)
    return (obscure | (bots & ~np.isin(hosts, hosts[obscure]))) & ~np.isin(hosts, hosts[bots & passed])
