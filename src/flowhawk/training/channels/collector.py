"""Gathers the channels that `detect` would score, to learn from."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from flowhawk.engine.config import Config
from flowhawk.engine.file_run import FileRun
from flowhawk.engine.needs import needs_of
from flowhawk.engine.stages import Stage
from flowhawk.features.channel_watch import ChannelWatch
from flowhawk.features.domains import UNKNOWN
from flowhawk.features.state import State
from flowhawk.features.traffic import Observer
from flowhawk.model.file import Model
from flowhawk.model.names import NameModel
from flowhawk.model.scorer import Scored, Scorer
from flowhawk.schema.flow import FLOW
from flowhawk.schema.records import copied, joined
from flowhawk.schema.tally import Tally
from flowhawk.sources.finding import find_sources
from flowhawk.sources.source import Setup

UNPOPULAR = 5
"""An ordinary channel to a place that no ranking lists is drawn this much more often: those are the hard ones."""


class Found(NamedTuple):
    """A row for each time that a channel was due a score."""

    channels: np.ndarray
    settings: np.ndarray
    flows: np.ndarray
    """The flow that made it due."""
    keys: np.ndarray
    """Equal for the rows of one channel."""

    def take(self, rows: np.ndarray) -> "Found":
        return Found(*(array.take(rows) for array in self))

    def weights(self, bots: np.ndarray) -> np.ndarray:
        """How often to draw each row. A channel that was due many times weighs little more than another."""
        _, which, times = np.unique(self.keys, return_inverse=True, return_counts=True)
        return times[which] ** -0.7 * np.where(~bots & (self.settings["popularity"] == UNKNOWN), UNPOPULAR, 1)


class Collector(Stage):
    def __init__(self, model: Model) -> None:
        super().__init__(Scorer(model), Tally())
        assert model.names
        self._names, self._found = NameModel(model.names), list[Found]()
        self.end_timeline()

    def end_timeline(self) -> None:
        state, domains = State(), self._names.domains
        self._observer, self._watch = Observer(state, domains), ChannelWatch(state, domains, self._names.generated)

    def names(self, names: np.ndarray) -> None:
        self._observer.add_names(names)

    def review(self, scored: Scored, watermark: int) -> None:
        self.take(scored.records["flow"], watermark)

    def take(self, flows: np.ndarray, watermark: int) -> None:
        traffic = self._observer.observe(copied(np.ascontiguousarray(flows, FLOW)), watermark, ())
        keys, due, settings, _ = self._watch.watch(traffic, np.ones(len(traffic), bool))
        self.keep(Found(due, settings, traffic.flows[due["row"]], keys[due["row"]]))

    def keep(self, found: Found) -> None:
        self._found.append(found)

    def drain(self) -> Found:
        """What has been gathered since the last call."""
        self.take(np.empty(0, FLOW), 0)  # So that there is a part to join, whatever was read.
        parts, self._found = self._found, []
        return Found(*(joined(arrays) for arrays in zip(*parts, strict=True)))


def read_into(stage: Stage, given: Sequence[Any], date_order: str | None = None, timezone: str | None = None) -> None:
    """Files, folders and frames through a stage, as `detect` reads them."""
    setup = Setup(needs_of(stage.scorer), stage.tally, Config(date_order=date_order, timezone=timezone))
    sources = find_sources(given, stage.tally, setup.needs, date_order=date_order, timezone=timezone)
    with FileRun(sources, setup, lambda size: None) as run:
        for source in run.timelines():
            run.read(source, stage)
