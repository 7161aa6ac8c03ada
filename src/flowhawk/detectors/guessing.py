"""Password guessing. An incident is one source's on one service, a spray over targets, or a crowd's on one service."""

from dataclasses import replace

import numpy as np

from flowhawk.alerts.cases import ENOUGH
from flowhawk.alerts.incident import Incident
from flowhawk.alerts.sentences import Phrases
from flowhawk.alerts.signatures import Description, Signature
from flowhawk.alerts.signs import ALONE, BACKGROUND, KNOWN_CLIENT, LOGIN, NEWS, SLOW, Group, Rule, Signs
from flowhawk.detectors.detector import Detector, Observation, Site
from flowhawk.detectors.failed_logins import UNSURE, FailedLogins
from flowhawk.detectors.logged_logins import SHORT_EXCHANGE, FtpTransfers, logged_tries
from flowhawk.features.counts import Counts, keyed
from flowhawk.features.logins import looks_accepted
from flowhawk.features.traffic import Traffic
from flowhawk.schema import flow as f
from flowhawk.schema import hints as h
from flowhawk.schema.flow import DAY, HOUR, MINUTE
from flowhawk.schema.text import count_text

_NEXT_STEP = "Check the target's log for the accounts that were tried, and limit who can reach the service."
_AFTER_LOGIN = (
    "Take the account as stolen: end its sessions, change its password, and check what was done on the target."
)
GUESSING = Signature(1000301, "Password guessing", 2, _NEXT_STEP, "T1110.001", "Password Guessing")
SPRAYING = Signature(1000302, "Password spraying", 2, _NEXT_STEP, "T1110.003", "Password Spraying")
DISTRIBUTED = Signature(1000303, "Password guessing from many sources", 2, _NEXT_STEP, "T1110.001", "Password Guessing")

SPRAY = Group("spray", most_each=1 / 6, needed=1)
CROWD = Group("crowd", most_each=1 / 12, needed=1.5)
TRIES_BEFORE_LOGIN = 15
"""A session that is let in after this many tries is a break-in, and opens an incident by itself. A site that
raises the threshold raises this with it."""
SPRAYED = 2
"""Tries that only the model flags, and that are spread over many hosts, must reach this many times the threshold."""

MAIL = (h.SMTP, h.POP3, h.IMAP)
BEGUN = 5
"""The model sees only a connection's start. After this many flagged tries at mail inside TLS, more follow for as
long as the exchanges are short."""


class Guessing(Detector):
    family = "brute-force"
    rule = Rule(threshold=25, window=12 * HOUR, quiet=DAY, groups=(SPRAY, CROWD, BACKGROUND))
    """The threshold counts tries. Those that only the model sees must reach it within half an hour."""

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        state = site.state
        self._flagged = Counts(state, "brute-force.flagged", 30 * MINUTE)
        self._let_in = Counts(state, "brute-force.let_in", 7 * DAY)
        self._tries = Counts(state, "brute-force.tries", 12 * HOUR)
        self._transfers = FtpTransfers(state)
        self._failed = FailedLogins(state)

    def signs(self, seen: Observation) -> Signs:
        traffic, times, services = seen.traffic, seen.traffic.times, seen.traffic.login
        accepted, flagged = traffic.calls & looks_accepted(traffic.flows, services), self._flagged_tries(seen)
        let_in = self._let_in.add(traffic.service, accepted, times, (services != 0) | (flagged > 0)).before > 0
        tries, needs_burst = self._failed.tries(traffic, accepted, let_in)
        weights = np.maximum(tries, self._flagged_weights(traffic, flagged, let_in))
        got_in, known = self._logins(traffic, accepted, weights)
        weights[got_in] = self.rule.threshold

        chosen = (weights > 0) | needs_burst | (seen.suspected(self.family) & ~seen.ordinary_web)
        spray, crowd = keyed(traffic.source, traffic.port), keyed(traffic.target, traffic.port) * ~traffic.own_source
        signs = seen.signs(chosen, weights, traffic.service, spray, crowd, traffic.inbound, family=self.family)
        signs.records["kind"] = services[chosen]
        signs.mark((tries > 0) & ~needs_burst, SLOW)
        signs.mark(known, KNOWN_CLIENT)
        signs.mark(got_in, LOGIN | ALONE)
        signs.mark(self._let_in.is_new(keyed(traffic.service, LOGIN), times, got_in), NEWS)
        return signs

    def _flagged_tries(self, seen: Observation) -> np.ndarray:
        """How many of each row's requests the model takes for guesses."""
        traffic, flows = seen.traffic, seen.traffic.flows
        belief = seen.belief(self.family)
        flagged = np.maximum(belief * np.minimum(traffic.requests, 4 * self.rule.threshold), logged_tries(seen, belief))
        flagged *= ~seen.ordinary_web & ~self._transfers.follow(traffic)
        goes_on = (flows["validity"] & f.LATER != 0) & np.isin(traffic.login, MAIL) & (flows["hints"] & h.TLS != 0)
        goes_on &= flows["fwd_bytes"] + flows["bwd_bytes"] < SHORT_EXCHANGE * (flows["turns"] // 2)
        begun = self._flagged.add(keyed(traffic.service, f.LATER), flagged, traffic.times, (flagged > 0) | goes_on)
        return flagged + goes_on * (begun.before >= BEGUN) * traffic.requests

    def _flagged_weights(self, traffic: Traffic, flagged: np.ndarray, let_in: np.ndarray) -> np.ndarray:
        """What the model flags counts once it reaches the threshold within half an hour, and then all at once."""
        flows, needed = traffic.flows, ENOUGH * self.rule.threshold
        takes_no_logins = traffic.own_source & (traffic.login == 0) & (flows["hints"] & h.HTTP == 0)
        unsure = (takes_no_logins | let_in) & (flows["auth_failures"] == 0)
        flagged = flagged * np.where(unsure, UNSURE, 1) * (flows["auth_successes"] == 0)
        burst = self._flagged.total(traffic.service, flagged, traffic.times)
        sprayed = self._flagged.total(keyed(traffic.source, traffic.port), flagged, traffic.times) >= SPRAYED * needed
        return np.select([burst - flagged >= needed, burst >= needed, sprayed], [flagged, burst, flagged])

    def _logins(self, traffic: Traffic, accepted: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which rows are sessions that followed guessing; and which are of our own hosts that logged in before they
        guessed. Such a host goes on using its account, so its sessions say nothing."""
        active = accepted | (weights > 0)
        tried = self._tries.add(traffic.service, weights, traffic.times, active).before
        usual, keys = accepted & (tried < 1), keyed(traffic.service, KNOWN_CLIENT)
        known = self._let_in.add(keys, usual, traffic.times, active & traffic.own_source).before > 0
        needed = TRIES_BEFORE_LOGIN * max(self.rule.threshold / Guessing.rule.threshold, 1)
        return accepted & ~known & (tried >= needed), known

    def describe(self, incident: Incident) -> Description:
        totals = incident.totals
        say, counts = Phrases(totals), totals.counts
        signature = {SPRAY.name: SPRAYING, CROWD.name: DISTRIBUTED}.get(incident.group, GUESSING)
        message = f"{say.source} guessed at passwords on {say.service}: {say.flows} {say.span}"
        message += say.requests("exchanges")
        service = h.LOGIN_NAMES[max(range(len(h.LOGIN_NAMES)), key=totals.of_kind)]
        reasons: tuple[str, ...] = ()
        if counts["auth_failures"]:
            reasons = (f"the server refused {count_text(counts['auth_failures'], f'{service} login'.strip())}",)
        elif not incident.sample:
            reasons = (f"each {service} session ended too soon for a login to have been accepted",)
        if counts["logins"]:
            signature = replace(signature, severity=1, next_step=_AFTER_LOGIN)
            return Description(signature, f"{message}; a session that looks like a successful login followed", reasons)
        if counts["known_clients"]:
            return Description(signature, f"{message}; its own logins there would hide a right guess", reasons)
        return Description(signature, message + ("; no successful login was seen" if service else ""), reasons)
