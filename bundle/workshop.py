"""Fits the model's parts and keeps them in a folder, so that a long build can be stopped and taken up again."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from bundle import channels
from bundle.channel_data import ChannelData, channel_data
from bundle.corpus import Recording, lab_recordings, load_corpus
from bundle.hosts import fit_bundled_hosts
from bundle.names import fit_bundled_names
from bundle.recordings import FOLDS, Real, Score, real_recordings
from bundle.replay import alerts_of
from bundle.rows import fit_bundled_rows
from flowhawk.model.file import Model, Part, load_model
from flowhawk.model.scorer import Scorer
from flowhawk.training.hosts.recordings import EXPORTED

IN_ROWS = "kubernetes"
"""The one recording that the flow classifier learns from."""


@dataclass(frozen=True)
class Workshop:
    """`base` lends its host model, flow classifier and name model. Without it, they are fitted."""

    data: Path
    folder: Path
    device: str = "cpu"
    base: Model | None = None

    @cached_property
    def corpus(self) -> list[Recording]:
        self.folder.mkdir(parents=True, exist_ok=True)
        return load_corpus(self.data, self.folder / "corpus.npz")

    @cached_property
    def host_corpus(self) -> list[Recording]:
        """The host model also learns from the lab's runs that went through a router's exporter."""
        return [*self.corpus, *lab_recordings(EXPORTED)]

    @cached_property
    def recordings(self) -> list[Real]:
        return real_recordings(self.data / "recordings")

    @cached_property
    def without_channels(self) -> Model:
        return self.base or Model(
            "hybrid",
            rows=self._kept("rows", "", lambda: fit_bundled_rows(self.data, device=self.device)),
            hosts=self._kept("hosts", "", lambda: fit_bundled_hosts(self.host_corpus, device=self.device)),
            names=self._kept("names", "", lambda: fit_bundled_names(self.data)),
        )

    @cached_property
    def channel_data(self) -> ChannelData:
        return channel_data(self.data, self.without_channels, self.corpus)

    @cached_property
    def left_out_scores(self) -> np.ndarray:
        return channels.left_out_scores(self.channel_data, [self._channels(fold) for fold in range(FOLDS)])

    def model(self, without: int | None = None) -> Model:
        """Neither its weights, its threshold nor its confidence have seen the fold that it goes `without`."""
        judged = [pair for fold in range(FOLDS) if fold != without for pair in self._eager_scores[fold].judged]
        model = self._uncalibrated(without)
        return replace(model, channels=channels.with_settings(model.channels, calibration=channels.calibration(judged)))

    def score(self, fold: int, scorer: Scorer, score: Score) -> Score:
        for real in (real for real in self.recordings if real.fold == fold):
            score.add(real, alerts_of(scorer, real.path))
        return score

    @cached_property
    def _eager_scores(self) -> list[Score]:
        """High sensitivity gives enough false alerts to calibrate on."""
        return [
            self.score(fold, Scorer(self._uncalibrated(fold), sensitivity="high"), Score()) for fold in range(FOLDS)
        ]

    def _uncalibrated(self, without: int | None) -> Model:
        margin = channels.margin(self.channel_data.labels, self.left_out_scores[0], without)
        model = replace(self.without_channels, channels=channels.with_settings(self._channels(without), margin=margin))
        if any(real.name == IN_ROWS and real.fold == without for real in self.recordings):
            rows = self._kept(
                "rows", f"-without-{IN_ROWS}", lambda: fit_bundled_rows(self.data, [IN_ROWS], device=self.device)
            )
            return replace(model, rows=rows)
        return model

    def _channels(self, without: int | None) -> Part:
        suffix = "" if without is None else f"-without-{without}"
        return self._kept("channels", suffix, lambda: channels.fit_part(self.channel_data, without))

    def _kept(self, part: str, suffix: str, fit: Callable[[], Part]) -> Part:
        if not (path := self.folder / f"{part}{suffix}.fhm").exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            Model("hybrid", **{part: fit()}).save(path)
        return getattr(load_model(path), part)
