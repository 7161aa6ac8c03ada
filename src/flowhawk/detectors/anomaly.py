"""Insistent behaviour that is unlike normal traffic, and that no other detector accounts for."""

from dataclasses import replace

from flowhawk.alerts.incident import Incident
from flowhawk.alerts.reasons import nearest_family
from flowhawk.alerts.sentences import Phrases
from flowhawk.alerts.signatures import Description, Signature
from flowhawk.alerts.signs import BACKGROUND, Rule, Signs
from flowhawk.detectors import bot, flood, guessing, scan, web
from flowhawk.detectors.detector import Detector, Observation
from flowhawk.schema.families import ANOMALY
from flowhawk.schema.flow import HOUR, MINUTE

UNUSUAL = Signature(
    1000801, "Unusual behaviour", 3, "Look at the packets, and find which program on the source sends them."
)
_NEAREST = {
    "scan": scan.PORT_SCAN,
    "dos": flood.REQUEST_FLOOD,
    "brute-force": guessing.GUESSING,
    "web": web.WEB_PROBING,
    "bot": bot.CHECK_INS,
}


class Anomaly(Detector):
    family = ANOMALY
    rule = Rule(threshold=60, window=30 * MINUTE, quiet=6 * HOUR, groups=(BACKGROUND,))
    """The threshold counts flows."""

    def signs(self, seen: Observation) -> Signs:
        traffic, chosen = seen.traffic, seen.suspected(self.family) & ~seen.claimed & ~seen.ordinary_web
        return seen.signs(chosen, seen.belief(self.family), traffic.source, traffic.inbound, family=self.family)

    def describe(self, incident: Incident) -> Description:
        say, hosts, signature = Phrases(incident.totals), self.site.scorer.hosts, UNUSUAL
        if hosts and incident.sample and (like := _NEAREST.get(nearest_family(hosts, incident.sample))):
            signature = replace(signature, technique=like.technique, technique_name=like.technique_name)
        message = (
            f"{say.source} made {say.flows} to {say.service} {say.span}, unlike normal traffic and the known attacks"
        )
        return Description(signature, message)
