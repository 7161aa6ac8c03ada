"""Runs every detector over one stream of scored flows and names."""

import zlib
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from flowhawk.alerts.alert import Alert, Suspect
from flowhawk.alerts.incident import Incident
from flowhawk.alerts.incidents import Incidents
from flowhawk.alerts.policy import DetectorSettings, Policy
from flowhawk.alerts.signs import Signs
from flowhawk.alerts.stored import restored_incidents, saved_incidents
from flowhawk.detectors.detector import Detector, Observation, Site
from flowhawk.detectors.families import DETECTORS
from flowhawk.detectors.labelled import Labelled
from flowhawk.detectors.telling import tell
from flowhawk.features.state import State
from flowhawk.features.traffic import Observer
from flowhawk.model.baseline import SILENCED
from flowhawk.model.channels import ChannelModel
from flowhawk.model.file import Model, load_model
from flowhawk.model.names import NameModel
from flowhawk.model.scorer import Scored, Scorer
from flowhawk.schema.flow import FLOW, SECOND, FlowBatch
from flowhawk.schema.records import copied
from flowhawk.schema.tally import Tally

ONE_WAY = "the traffic is seen in one direction only, so missing replies were not taken as evidence"
GIVEN_UP = "{} that a full table gave up"
END_OF_TIME = 1 << 61
_bundled: Callable[[], Model] = cache(load_model)


class Detection:
    """`saved` is what `saved` gave in an earlier run. The scorer's history is saved and restored with the rest."""

    def __init__(
        self, scorer: Scorer, policy: Policy, tally: Tally, saved: dict[str, np.ndarray] | None = None
    ) -> None:
        self._scorer, self._tally = scorer, tally
        model, saved = scorer.model, dict(saved or {})
        self._model_code = zlib.crc32(b"".join(part.graph for part in (model.rows, model.hosts) if part))
        same_model = bool(saved) and saved.pop("model")[0] == self._model_code
        stored = {name: saved.pop(name) for name in [*saved] if name.startswith(("open.", "waiting."))}
        # Another model can use the hosts' counts, but not this one's own memory.
        scorer.reset(
            State({name: array for name, array in saved.items() if same_model or not name.startswith("model.")})
        )
        self._state = scorer.state
        names, channels = model.names or _bundled().names, model.channels or _bundled().channels
        assert names and channels
        self.site = Site(self._state, scorer, NameModel(names), ChannelModel(channels), policy)
        self._observer = Observer(self._state, self.site.names.domains)
        self._incidents = Incidents(self._state, tally, self._tell)
        self.detectors: dict[str, Detector] = {kind.family: kind(self.site) for kind in DETECTORS}
        self.on_incident: Callable[[str, Signs, Scored], None] | None = None
        """Is shown the signs that are part of incidents."""
        if stored:
            self._observer.restore(stored)
            self._incidents.open = {each.id: each for each in restored_incidents(stored, same_model)}
        for family in (*scorer.names[2:], *(each.family for each in self._incidents.open.values())):
            self.detectors.setdefault(family, Labelled(self.site, family))
        self.apply(policy)

    def apply(self, policy: Policy) -> None:
        self.site.policy = policy
        policy.set_tuned(self._scorer.model.provenance.get("marks", ()))
        for family, detector in self.detectors.items():
            own, chosen = type(detector).rule, policy.detectors.get(family, DetectorSettings())
            window = max(round(chosen.window * SECOND), 1) if chosen.window else own.window
            detector.rule = replace(
                own, threshold=chosen.threshold or own.threshold, window=window, quiet=max(own.quiet, window)
            )

    def add_names(self, names: np.ndarray) -> None:
        self._observer.add_names(names)

    def add(self, scored: Scored, watermark: int) -> tuple[list[Alert], list[Suspect]]:
        """`watermark` is a time before which no more flows are expected to start."""
        flows = copied(scored.records["flow"])
        traffic = self._observer.observe(flows, min(watermark, END_OF_TIME), self.site.policy.home)
        seen = Observation(traffic, scored, self._scorer)
        self._tally.skip(SILENCED, int(scored.records["suppressed"].sum()))
        if traffic.one_way.any():
            self._tally.note(ONE_WAY)
        for detector in self.detectors.values() if len(traffic) else ():
            if signs := detector.signs(seen):
                self._gather(detector, signs, seen)
        for what, count in self._state.new_evictions().items():
            self._tally.skip(GIVEN_UP.format(what), count)
        return self._due(watermark), self._unsilenced(seen)

    def advance(self, watermark: int) -> list[Alert]:
        if not self._observer.has_lookups(before=watermark):
            return self._due(watermark)
        no_flows = Scored(self._scorer.classify(FlowBatch(np.zeros(0, FLOW))), np.zeros((0, 0), "f4"))
        return self.add(no_flows, watermark)[0]

    def pause(self) -> list[Alert]:
        return self.advance(END_OF_TIME) + self._incidents.pause()

    def finish(self) -> list[Alert]:
        return self.advance(END_OF_TIME) + self._incidents.finish()

    def saved(self) -> dict[str, np.ndarray]:
        incidents = saved_incidents(self._incidents.open.values())
        return self._state.saved() | self._observer.saved() | incidents | {"model": np.array([self._model_code])}

    def _due(self, watermark: int) -> list[Alert]:
        """The end of the input is not a time: a later run may go on from here."""
        return self._incidents.advance(self._observer.clock.advance(watermark if watermark < END_OF_TIME else 0))

    def _gather(self, detector: Detector, signs: Signs, seen: Observation) -> None:
        records, family = signs.records, detector.family
        masks = self.site.policy.silences(records["flow"], family, records["name"])
        silenced = np.any([np.zeros(len(signs), bool), *masks.values()], axis=0)
        if baseline := self._scorer.baseline:
            from_flows = records["origin"] >= 0
            origins = records["origin"] * from_flows
            inputs = seen.scored.inputs[origins] if from_flows.any() else np.zeros((len(signs), 0))
            covered = from_flows & baseline.covers(records["flow"], family, inputs) & ~silenced
            if covered.any():
                masks[SILENCED], silenced = covered & ~seen.scored.records["suppressed"][origins], silenced | covered
        for reason, mask in masks.items():
            self._tally.skip(reason, int(records["flows"][mask & (records["weight"] > 0)].sum()))
        seen.claim(signs, silenced)
        if signs := signs[~silenced] if silenced.any() else signs:
            gathered = self._incidents.add(family, detector.rule, signs, seen.scored)
            seen.claim(signs, gathered)
            if self.on_incident:
                self.on_incident(family, signs[gathered], seen.scored)

    def _unsilenced(self, seen: Observation) -> list[Suspect]:
        traffic, kept = seen.traffic, []
        for row, suspect in seen.suspects:
            if not self.site.policy.silences(
                traffic.flows[row : row + 1], suspect.family, traffic.domains["name"][row : row + 1]
            ):
                kept.append(suspect)
        return kept

    def _tell(self, incident: Incident, closing: bool) -> Alert:
        return tell(incident, closing, self.detectors[incident.family], self._observer.naming)
