"""The stages that every source shares: verdicts, incidents, and the sinks."""

from collections.abc import Callable, Sequence

import numpy as np

from flowhawk.alerts.alert import Alert
from flowhawk.alerts.policy import Policy
from flowhawk.alerts.signs import BY_MODEL, Signs
from flowhawk.detectors.detection import Detection
from flowhawk.model.baseline import Baseline
from flowhawk.model.baseline_learning import NEAR_MISS, BaselineLearner
from flowhawk.model.scorer import SKIPPED_CODE, Scored, Scorer, is_later
from flowhawk.outputs.sink import Sink
from flowhawk.schema.tally import Tally

OTHER_NETWORK = (
    "these rows are unlike the published sets, and have no addresses and times to follow hosts by, so their verdicts "
    "mean little: keep those columns, or train a model on this network"
)
RECORDS_AT_ONCE = 1 << 14
"""Bounds the model's working memory."""


class Stage:
    """Scores classified records. A timeline is a run of `add` and `advance`, closed by `end_timeline`.

    A watermark says that the flows still to come start at or after it. One that comes late all the same is not lost.
    """

    def __init__(self, scorer: Scorer, tally: Tally, sinks: Sequence[Sink] = ()) -> None:
        self.scorer, self.tally, self.sinks = scorer, tally, sinks

    def add(self, records: np.ndarray, watermark: int) -> np.ndarray:
        """Score records that have flows, in place, and return them."""
        for first in range(0, len(records), RECORDS_AT_ONCE):
            following = first + RECORDS_AT_ONCE
            until = watermark if following >= len(records) else min(watermark, int(records["flow"]["start"][following]))
            self.review(self.scorer.score(records[first:following]), until)
        if not len(records):
            self.advance(watermark)
        return records

    def names(self, names: np.ndarray) -> None:
        """Take NAME records, in any order. A flow must come after the names up to SNAPSHOT_AFTER past its start."""
        for sink in self.sinks:
            sink.names(names)

    def review(self, scored: Scored, watermark: int) -> None:
        """Make use of the verdicts."""

    def advance(self, watermark: int) -> None:
        """Time has passed without a flow."""

    def end_timeline(self) -> None:
        """What follows is unrelated traffic, with hosts and times of its own."""
        self.scorer.reset()

    def verdicts(self, records: np.ndarray, has_flows: bool = True, source: str = "") -> None:
        if not has_flows and self.scorer.is_other_network:
            self.tally.note(OTHER_NETWORK)
        if len(records := without_later(records)):
            for sink in self.sinks:
                sink.verdicts(records, self.scorer.names, has_flows, source)


def without_later(records: np.ndarray) -> np.ndarray:
    """Sinks are told of each flow once, and not of its further snapshots."""
    return records.compress(~later) if (later := is_later(records)).any() else records


class Alerter(Stage):
    """Runs the detectors, and hands their alerts to the sinks."""

    def __init__(self, scorer: Scorer, tally: Tally, sinks: Sequence[Sink], policy: Policy) -> None:
        super().__init__(scorer, tally, sinks)
        self.detection = Detection(scorer, policy, tally)
        self.tell: Callable[[Alert], None] = self._tell_sinks
        """Every alert goes through this. The owner of the state puts itself in between."""

    @property
    def policy(self) -> Policy:
        return self.detection.site.policy

    def names(self, names: np.ndarray) -> None:
        super().names(names)
        self.detection.add_names(names)

    def review(self, scored: Scored, watermark: int) -> None:
        records = without_later(scored.records) if self.sinks else scored.records
        for sink in self.sinks:
            sink.traffic(records["flow"], records["verdict"] > SKIPPED_CODE)
        alerts, suspects = self.detection.add(scored, watermark)
        for sink in self.sinks:
            for suspect in suspects:
                sink.suspect(suspect)
        self._announce(alerts)

    def advance(self, watermark: int) -> None:
        self._announce(self.detection.advance(watermark))

    def end_timeline(self) -> None:
        self._announce(self.detection.finish())
        self.restore({})

    def pause(self) -> None:
        """The run stops, and a later one may go on from `state`. Incidents that have grown are told of."""
        self._announce(self.detection.pause())

    def state(self) -> dict[str, np.ndarray]:
        return self.detection.saved()

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Take back what `state` gave. With nothing, start afresh."""
        self.detection = Detection(self.scorer, self.policy, self.tally, state)

    def _announce(self, alerts: list[Alert]) -> None:
        for alert in alerts:
            self.tell(alert)

    def _tell_sinks(self, alert: Alert) -> None:
        for sink in self.sinks:
            sink.alert(alert)


class Learner(Alerter):
    """Learns a baseline from what the model suspects, and from what the detectors count by themselves."""

    def __init__(self, scorer: Scorer, tally: Tally) -> None:
        super().__init__(scorer, tally, (), Policy())
        self._learner = BaselineLearner()

    def review(self, scored: Scored, watermark: int) -> None:
        records = scored.records
        self._learner.pass_time(without_later(records)["flow"]["start"])
        for code in np.unique(records["suspect"][records["suspect"] > SKIPPED_CODE]):
            suspected = scored[(records["suspect"] == code) & (records["score"] > NEAR_MISS)]
            self._learner.add(self.scorer.names[code], suspected.records["flow"], suspected.inputs)
        self.detection.on_incident = self._learn_signs
        super().review(scored, watermark)

    def _learn_signs(self, family: str, signs: Signs, scored: Scored) -> None:
        """Lookups are left out: a habit names the resolver, and would hide every domain."""
        records = signs.records[(signs.records["origin"] >= 0) & (signs.records["marks"] & BY_MODEL == 0)]
        self._learner.add(family, records["flow"], scored.inputs[records["origin"]])

    def baseline(self) -> Baseline:
        return self._learner.finish()
