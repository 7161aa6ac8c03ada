"""Far more sent, to a new place outside, than the host has sent before. An incident is one host's, to one place."""

import numpy as np

from flowhawk.alerts.incident import Incident
from flowhawk.alerts.sentences import Phrases, domain_names
from flowhawk.alerts.signatures import Description, Signature
from flowhawk.alerts.signs import Rule, Signs
from flowhawk.detectors.detector import Detector, Observation, Site
from flowhawk.features.counts import Counts, keyed
from flowhawk.features.domains import POPULAR
from flowhawk.schema.flow import DAY, HOUR, SECOND
from flowhawk.schema.text import bytes_text, time_text

_NEXT_STEP = "Ask the host's user what was sent. If nobody knows, isolate the host and block the destination."
EXFILTRATION = Signature(
    1001001, "Large upload to a new place", 1, _NEXT_STEP, "T1048", "Exfiltration Over Alternative Protocol"
)

MEGABYTE = 1e6
SMALL = 10_000
"""A flow that sends no more bytes than this is no part of an upload."""
LEARNING = DAY + HOUR
"""A place is new only to a host that had been watched for this long, so that its nightly jobs are known."""
NEW_FOR = 2 * DAY
TIMES_USUAL = 3
"""The upload must be this many times all else that the host sent out in about the last week."""
POPULAR_SHARE = 0.1
"""The weight of what goes to a popular domain, where people keep their backups and hold their calls."""


class Exfiltration(Detector):
    family = "exfiltration"
    rule = Rule(threshold=100, window=DAY, quiet=DAY)
    """The threshold counts megabytes, less twice those that came back."""
    has_controllers = True

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._by_host = Counts(site.state, "exfiltration.by_host", 7 * DAY, 1 << 14)
        self._by_place = Counts(site.state, "exfiltration.by_place", 7 * DAY, 1 << 17)

    def signs(self, seen: Observation) -> Signs | None:
        traffic, flows, times = seen.traffic, seen.traffic.flows, seen.traffic.times
        sending = traffic.calls & traffic.outbound & (flows["bwd_packets"] > 0)
        sent, keys = np.maximum(flows["fwd_bytes"], 1), keyed(traffic.source, traffic.destination)
        present = traffic.calls & traffic.own_source & (sent < SMALL)  # These show that the host is being watched.
        host = self._by_host.add(traffic.source, sent, times, sending | present)
        place = self._by_place.add(keys, sent, times, sending)
        net, watched = (sent - 2 * flows["bwd_bytes"]) / MEGABYTE, host.age - place.age
        chosen = sending & (net > SMALL / MEGABYTE) & (place.age < NEW_FOR) & (watched >= LEARNING)
        if not chosen.any():
            return None
        usual, uploaded = np.maximum(host.before - place.before, 1), place.before + sent
        share = np.where(traffic.domains["popularity"] == POPULAR, POPULAR_SHARE, 1)
        signs = seen.signs(chosen, net * share * (uploaded >= TIMES_USUAL * usual), keys)
        half_way = (uploaded * share)[signs.rows] > self.rule.threshold * MEGABYTE / 2
        for at in np.flatnonzero(half_way).tolist():
            row = signs.rows[at]
            before = time_text(min(watched[row], self._by_host.window) / SECOND)
            signs.reasons[at] = (
                f"in the {before} before, the host sent about {bytes_text(usual[row])} to all other places",
                "it had never called this destination",
            )
        return signs

    def describe(self, incident: Incident) -> Description:
        totals = incident.totals
        say, names = Phrases(totals), "".join(f" ({name})" for name in domain_names(totals)[:1])
        sent = bytes_text(totals.counts["fwd_bytes"])
        return Description(EXFILTRATION, f"{say.source} sent {sent} to {say.service}{names} {say.span}")
