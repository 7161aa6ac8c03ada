"""Plays recordings through the detector, and says what came of each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bundle.corpus import Recording
from bundle.recordings import MOST_ALERTS
from flowhawk.alerts.alert import Alert
from flowhawk.alerts.policy import Policy
from flowhawk.detectors.detection import Detection
from flowhawk.engine.stages import Alerter, Stage
from flowhawk.model.scorer import Scored, Scorer
from flowhawk.outputs.sink import Sink
from flowhawk.schema.flow import HAS_FLAGS, FlowBatch, address_text
from flowhawk.schema.tally import Tally
from flowhawk.training.channels import collector
from flowhawk.training.hosts.variation import ZEEK_HINTS, as_logged


class Raised(Sink):
    def __init__(self) -> None:
        self.alerts: list[Alert] = []

    def alert(self, alert: Alert) -> None:
        self.alerts.append(alert)


def read_into(stage: Stage, paths: Sequence[Path]) -> None:
    collector.read_into(stage, paths, date_order="dmy")


def alerts_of(scorer: Scorer, path: Path) -> list[Alert]:
    read_into(Alerter(scorer, Tally(), [raised := Raised()], Policy()), [path])
    return raised.alerts


def replay(scorer: Scorer, flows: np.ndarray, names: np.ndarray | None = None) -> tuple[Scored, list[Alert]]:
    detection = Detection(scorer, Policy(), Tally())
    if names is not None:
        detection.add_names(names)
    scored = scorer.score(scorer.classify(FlowBatch(flows)))
    return scored, detection.add(scored, int(flows["start"].max(initial=0)))[0] + detection.finish()


def as_zeek_log(run: Recording) -> Recording:
    flows = run.flows.copy()
    as_logged(flows, HAS_FLAGS, 1, ZEEK_HINTS)
    return replace(run, flows=flows)


def latest(alerts: Sequence[Alert]) -> list[Alert]:
    """One alert for each incident."""
    return list({alert.incident: alert for alert in alerts}.values())


@dataclass
class Outcome:
    run: Recording
    alerts: list[Alert]
    right: list[bool]
    """For each incident: whether it has the attack's family and names one of its sources and one of its targets."""

    @property
    def passed(self) -> bool:
        if not self.run.attack.any():
            return not self.alerts
        return any(self.right) and len(self.alerts) <= MOST_ALERTS


def play(scorer: Scorer, run: Recording, names: np.ndarray | None = None) -> Outcome:
    flows, attack = run.flows, run.flows[run.attack]
    alerts = latest(replay(scorer, flows, names)[1])
    sources, targets = (
        {address_text(*host) for host in set(attack[[f"{end}_hi", f"{end}_lo"]].tolist())} for end in ("src", "dst")
    )
    right = [a.family == run.family and bool(sources & {*a.sources} and targets & {*a.targets}) for a in alerts]
    return Outcome(run, alerts, right)
