"""Families that only a flow's own verdict shows: `infiltration`, `exploit`, and the labels of a site's own model."""

import zlib

from flowhawk.alerts.incident import Incident
from flowhawk.alerts.sentences import Phrases
from flowhawk.alerts.signatures import Description, Signature
from flowhawk.alerts.signs import Rule, Signs
from flowhawk.detectors.detector import Detector, Observation, Site
from flowhawk.schema.flow import HOUR, MINUTE

FIRST_CUSTOM_ID = 1_100_000
CUSTOM_IDS = 900_000
INFILTRATION = Signature(
    1000601,
    "Infiltration",
    1,
    "Isolate the source, and check what it fetched and ran.",
    "T1105",
    "Ingress Tool Transfer",
)
EXPLOIT = Signature(
    1000701,
    "Exploit",
    1,
    "Patch the service, and check the target for what was read or changed.",
    "T1190",
    "Exploit Public-Facing Application",
)
_KNOWN = {"infiltration": INFILTRATION, "exploit": EXPLOIT}


class Labelled(Detector):
    """An incident is one source's."""

    rule = Rule(threshold=5, window=30 * MINUTE, quiet=6 * HOUR)
    """The threshold counts flows."""

    def __init__(self, site: Site, family: str) -> None:
        self.family, self.has_controllers = family, family == "infiltration"
        super().__init__(site)

    def signs(self, seen: Observation) -> Signs | None:
        if not (chosen := seen.suspected(self.family)).any():
            return None
        return seen.signs(chosen, seen.belief(self.family), seen.traffic.source, family=self.family)

    def describe(self, incident: Incident) -> Description:
        say, number = Phrases(incident.totals), FIRST_CUSTOM_ID + zlib.crc32(self.family.encode()) % CUSTOM_IDS
        signature = _KNOWN.get(self.family, Signature(number, self.family, 2, "Look at the packets of these flows."))
        if signature == INFILTRATION:
            return Description(signature, f"{say.source} kept sessions with {say.service}: {say.flows} {say.span}")
        message = f"{say.source} made {say.flows} to {say.service} {say.span}, of the kind that the model knows as"
        return Description(signature, f"{message} {signature.kind}")
