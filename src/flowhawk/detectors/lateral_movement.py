"""Administration services opened on many of our hosts by one that never did that. An incident is one source's."""

import numpy as np

from flowhawk.alerts.incident import Incident
from flowhawk.alerts.sentences import Phrases
from flowhawk.alerts.signatures import Description, Signature
from flowhawk.alerts.signs import JOINS, Rule, Signs
from flowhawk.detectors.detector import Detector, Observation, Site
from flowhawk.features.counts import Counts, keyed
from flowhawk.schema import flow as f
from flowhawk.schema import hints as h
from flowhawk.schema.flow import DAY, HOUR

_NEXT_STEP = "Ask whether an administrator did this. If not, isolate the source and check each host that it reached."
LATERAL_MOVEMENT = Signature(1001101, "Lateral movement", 1, _NEXT_STEP, "T1021", "Remote Services")

SERVICES = (h.SSH_LOGIN, h.TELNET, h.RDP, h.VNC, h.SMB)
WINDOWS_MANAGEMENT = (135, 5985, 5986)
LEAST_EXCHANGE = 3000
"""Bytes that show that a service was used, and not just probed or refused."""
LEARNING = DAY + HOUR
"""The site is watched for this long first, so that its nightly jobs are known."""
HABITUAL = 6
"""A source that had opened such services on this many hosts before the last few hours is an administrator's."""
SERVER_CLIENTS = 6
"""A host that this many others have opened is a server for everyone, such as a file server or a domain controller."""


class LateralMovement(Detector):
    family = "lateral-movement"
    rule = Rule(threshold=8, window=2 * HOUR, quiet=DAY)
    """The threshold counts hosts that the source had not administered in the last month."""

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._opened = Counts(site.state, "lateral.opened", 10 * DAY)
        self._ever = Counts(site.state, "lateral.ever", 90 * DAY, 1 << 14)
        self._lately = Counts(site.state, "lateral.lately", 6 * HOUR, 1 << 14)
        self._servers = Counts(site.state, "lateral.servers", 30 * DAY, 1 << 14)

    def signs(self, seen: Observation) -> Signs | None:
        traffic, flows, times = seen.traffic, seen.traffic.flows, seen.traffic.times
        inside = traffic.calls & traffic.own_source & traffic.own_target & (flows["protocol"] == f.TCP)
        watched = self._ever.add(np.ones(len(traffic), np.uint64), 1, times, traffic.calls).age
        managed = np.isin(traffic.login, SERVICES) | np.isin(flows["dport"], WINDOWS_MANAGEMENT)
        used = inside & managed & (flows["bwd_bytes"] > 0) & (flows["fwd_bytes"] + flows["bwd_bytes"] >= LEAST_EXCHANGE)
        new = self._opened.is_new(keyed(traffic.source, traffic.target), times, used & ~seen.claimed)
        if not new.any():
            return None
        new &= self._servers.total(traffic.target, new * 1.0, times) < SERVER_CLIENTS
        ever, lately = (counts.total(traffic.source, new * 1.0, times) for counts in (self._ever, self._lately))
        chosen = new & (watched >= LEARNING)
        return seen.signs(chosen, np.where(ever - lately < HABITUAL, 1, JOINS), traffic.source)

    def describe(self, incident: Incident) -> Description:
        say = Phrases(incident.totals)
        reason = "it had not administered these hosts before, and is not one that administers many"
        return Description(LATERAL_MOVEMENT, f"{say.source} opened {say.service} {say.span}", (reason,))
