"""Probing a web server for paths. An incident is one source's."""

import numpy as np

from flowhawk.alerts.incident import Incident
from flowhawk.alerts.sentences import Phrases
from flowhawk.alerts.signatures import Description, Signature
from flowhawk.alerts.signs import BACKGROUND, Rule, Signs
from flowhawk.detectors.detector import Detector, Observation, Site
from flowhawk.features.counts import Counts
from flowhawk.schema.flow import HOUR, LATER, MINUTE

_NEXT_STEP = "Look in the web server's log for what this source was served, and take down what should not be public."
WEB_PROBING = Signature(1000401, "Web probing", 2, _NEXT_STEP, "T1595.003", "Wordlist Scanning")
LEAST_REJECTED = 0.8
"""The model sees only a connection's start. Later on, requests count if it flagged that and this share get a 4xx."""


class WebProbing(Detector):
    family = "web"
    rule = Rule(threshold=40, window=30 * MINUTE, quiet=6 * HOUR, groups=(BACKGROUND,))
    """The threshold counts requests."""

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._flagged = Counts(site.state, "web.flagged", MINUTE, 1 << 14)

    def signs(self, seen: Observation) -> Signs:
        traffic, flows = seen.traffic, seen.traffic.flows
        belief, asked = seen.belief(self.family) * ~seen.ordinary_web, traffic.requests
        rejected = (flows["validity"] & LATER != 0) & (flows["http_4xx"] >= LEAST_REJECTED * np.minimum(asked, 255))
        goes_on = self._flagged.add(traffic.service, belief > 0, traffic.times, (belief > 0) | rejected)
        weights = np.minimum(asked * np.where(rejected, goes_on.before > 0, belief), 4 * self.rule.threshold)
        chosen = (weights > 0) | (seen.suspected(self.family) & ~seen.ordinary_web)
        return seen.signs(chosen, weights, traffic.source, traffic.inbound, family=self.family)

    def describe(self, incident: Incident) -> Description:
        say = Phrases(incident.totals)
        message = f"{say.source} probed the web server at {say.service}: {say.flows} {say.span}{say.requests()}"
        return Description(WEB_PROBING, message, () if incident.sample else ("nearly every request was rejected",))
