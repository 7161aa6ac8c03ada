"""The channels of every recording, labelled as a bot's or as ordinary."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bundle.corpus import IMPROVED, Recording, everyday_captures, lab_recordings, networks
from bundle.recordings import fold_of, network_fold, real_recordings
from bundle.replay import read_into
from flowhawk.features.domains import UNKNOWN
from flowhawk.model.file import Model
from flowhawk.schema.families import BENIGN
from flowhawk.schema.flow import address_text
from flowhawk.schema.names import NAME
from flowhawk.schema.records import joined
from flowhawk.training.channels.collector import Collector
from flowhawk.training.channels.fit import Examples
from flowhawk.training.hosts.recordings import LAB
from lab.store import stored_names

BOT, ORDINARY, UNLABELLED = 1, 0, -1
ALWAYS = -1
"""The fold of data that is in no test."""
POLLING = "polling"
"""The lab's runs of honest programs that call by the clock, stored with their names and first packets."""
POLLING_WEIGHT, POLLING_INSIDE = 0.4, 0.6
"""Many real bots poll just so, and more weight loses those."""
GUESSED = 0.35
"""The weight of a recording whose bot is known, but not which of its channels are the bot's."""
LABEL = np.dtype(
    [
        ("recording", "U40"),
        ("fold", "i1"),
        ("source", "U40"),
        ("target", "U40"),
        ("key", "u8"),
        ("label", "i1"),
        ("weight", "f8"),
    ]
)

Labeller = Callable[[str, str, np.void], int]


@dataclass
class ChannelData:
    channels: np.ndarray
    settings: np.ndarray
    labels: np.ndarray

    def examples(self, without: Sequence[int] = ()) -> Examples:
        kept = (self.labels["label"] != UNLABELLED) & ~np.isin(self.labels["fold"], without)
        return Examples(
            self.channels[kept], self.settings[kept], self.labels["label"][kept] == BOT, self.labels["weight"][kept]
        )


def _labelled(
    collector: Collector, name: str, fold: int, label: Labeller, bot_weight: float = 1
) -> tuple[np.ndarray, ...]:
    """A recording's bots weigh 1 in all, and its ordinary channels weigh the square root of their number."""
    channels, settings, flows, keys = found = collector.drain()
    labels = np.zeros(len(keys), LABEL)
    labels["recording"], labels["fold"], labels["key"] = name, fold, keys
    for end, field in (("src", "source"), ("dst", "target")):
        labels[field] = [address_text(hi, lo) for hi, lo in flows[[f"{end}_hi", f"{end}_lo"]].tolist()]
    labels["label"] = [
        label(row["source"], row["target"], setting) for row, setting in zip(labels, settings, strict=True)
    ]
    weights = found.weights(bots := labels["label"] == BOT)
    ordinary = weights[labels["label"] == ORDINARY].sum()
    labels["weight"] = weights * np.where(bots, bot_weight / max(weights[bots].sum(), 1e-9), max(ordinary, 25) ** -0.5)
    return channels, settings, labels


def _suspected(source: str, target: str, setting: np.void) -> int:
    return BOT if setting["popularity"] == UNKNOWN and not setting["inside"] else UNLABELLED


def _collect(collector: Collector, flows: np.ndarray) -> None:
    collector.take(flows, 1 << 60)
    collector.end_timeline()


def _polling(collector: Collector) -> tuple[np.ndarray, ...]:
    """The lab's addresses are not private. Most real polls of a bare address stay inside a site, so these are moved."""
    names = stored_names(POLLING)
    for run in lab_recordings(POLLING, later=True):
        collector.names(names.get(run.name, np.empty(0, NAME)))
        _collect(collector, run.flows)
    channels, settings, labels = _labelled(collector, POLLING, ALWAYS, lambda *_: ORDINARY)
    settings["inside"] |= (labels["key"] % 100 < 100 * POLLING_INSIDE) & (settings["popularity"] == UNKNOWN)
    labels["weight"] *= POLLING_WEIGHT
    return channels, settings, labels


def _parts(data: Path, model: Model, corpus: Sequence[Recording]) -> Iterator[tuple[np.ndarray, ...]]:
    collector, reals = Collector(model), real_recordings(data / "recordings")
    folds = {real.origin: real.fold for real in reals}
    for real in reals:
        truths = [truth for truth in real.truths if truth.kind == "check-ins"]
        guessed = any(truth.targets == ("*",) for truth in truths)

        def label(source: str, target: str, setting: np.void, real=real, truths=truths, guessed=guessed) -> int:
            if any(truth.between([source], [target]) for truth in truths):
                return _suspected(source, target, setting) if guessed else BOT
            return ORDINARY if real.counts_false([source]) else UNLABELLED

        read_into(collector, [real.path])
        yield _labelled(collector, real.name, real.fold, label, GUESSED if guessed else 1)
    for path in sorted((data / "infections").glob("*.pcap*")):
        read_into(collector, [path])
        yield _labelled(collector, path.name, folds["mta"], _suspected, GUESSED)
    for place, (name, paths) in enumerate(networks(data).items()):
        for path in paths:
            read_into(collector, [path])
        yield _labelled(collector, name, network_fold(name, place, reals), lambda *_: ORDINARY)
    for path in everyday_captures(data):
        read_into(collector, [path])
        yield _labelled(collector, path.name, fold_of(path), lambda *_: ORDINARY)
    yield _polling(collector)
    for source in (LAB, IMPROVED):
        for family, truth in ((BENIGN, ORDINARY), ("bot", BOT)):
            for each in (each for each in corpus if (each.source, each.family) == (source, family)):
                _collect(collector, each.flows[each.attack] if truth == BOT else each.flows)
            yield _labelled(collector, f"{source}, {family}", ALWAYS, lambda *_, truth=truth: truth)


def channel_data(data: Path, model: Model, corpus: Sequence[Recording]) -> ChannelData:
    return ChannelData(*(joined(parts) for parts in zip(*_parts(data, model, corpus), strict=True)))
