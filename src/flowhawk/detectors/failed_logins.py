"""The tries that need no model: logins that were plainly refused, and sessions too brief to be anything else."""

import numpy as np

from flowhawk.features.counts import Counts, keyed
from flowhawk.features.logins import BY_PEOPLE, looks_refused
from flowhawk.features.state import State
from flowhawk.features.traffic import Traffic
from flowhawk.schema import flow as f
from flowhawk.schema import hints as h
from flowhawk.schema.flow import MINUTE

UNSURE = 0.1
"""The weight of a try that has an honest explanation."""
HTTP_REFUSALS = 3
"""HTTP refuses once or twice to ask for credentials at all, so a connection counts only with this many refusals..."""
HTTP_SHARE = 0.8
"""...which are this share of its replies."""
UNHURRIED = 1.5
"""A client fails at leisure if fewer than this many of its connections were refused in about 10 s."""

DIRECTORY = (h.SMB, h.KERBEROS)
DIRECTORY_BURST = 40
"""Programs use those services briefly all day. Our own hosts' brief sessions count only at this many in 10 min."""
OTHER_BURST = 400
"""The same for databases and other services that programs log in to."""
LONG_WELCOME = (h.SMB, h.POSTGRESQL)
QUICK_BURST = 25
"""These services send far more to a client that they let in than to one that they refuse, so there this many brief
sessions in about a minute count too, and all at once."""
ACCEPTED = 3.0
"""A session that was let in makes up for this many brief ones."""
BRIEF_SSH = 0.5
"""The weight of an outsider's brief SSH session, which may have run one short command."""


class FailedLogins:
    """`let_in` marks the rows whose client has been let in to that service before."""

    def __init__(self, state: State) -> None:
        self._brief = Counts(state, "brute-force.brief", 10 * MINUTE, 1 << 14)
        self._sessions = Counts(state, "brute-force.sessions", MINUTE, 1 << 14)
        self._recent = Counts(state, "brute-force.recent", 10 * f.SECOND, 1 << 14)

    def tries(self, traffic: Traffic, accepted: np.ndarray, let_in: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's weight in tries, and which rows are brief sessions that count only in a burst."""
        flows, services = traffic.flows, traffic.login
        refusals = flows["auth_failures"] * traffic.calls * (flows["auth_successes"] == 0)
        refusals *= (services != 0) | ((refusals >= HTTP_REFUSALS) & (refusals >= HTTP_SHARE * traffic.requests))
        brief = (
            traffic.calls & looks_refused(flows, services) & (refusals == 0) & (flows["validity"] & f.CONTINUED == 0)
        )
        brief = self._sessions.is_new(keyed(traffic.service, flows["sport"]), traffic.times, brief)
        if not (brief.any() or refusals.any() or accepted.any()):
            return np.zeros(len(flows)), brief

        tries = refusals * np.where(self._excused(traffic, refusals > 0, let_in), UNSURE, 1)
        run = self._brief.total(traffic.service, brief - ACCEPTED * accepted, traffic.times)
        in_burst = run >= np.where(np.isin(services, DIRECTORY), DIRECTORY_BURST, OTHER_BURST)
        sure = np.isin(services, BY_PEOPLE) | (traffic.inbound & (services != h.SSH_LOGIN))
        each = np.select([in_burst, sure, traffic.inbound], [1, np.where(let_in, UNSURE, 1), BRIEF_SSH * ~let_in])
        telling = np.isin(services, LONG_WELCOME) * (brief - ACCEPTED * accepted)
        quick = self._sessions.total(traffic.service, telling, traffic.times)
        each = np.select([quick - 1 >= QUICK_BURST, quick >= QUICK_BURST], [1, np.where(sure, 1, QUICK_BURST)], each)
        return tries + brief * each, brief & ~sure & ~traffic.inbound

    def _excused(self, traffic: Traffic, refused: np.ndarray, let_in: np.ndarray) -> np.ndarray:
        """Refusals at leisure, of a known client, or of our own that sends what looks like one stale password."""
        unhurried = self._recent.total(traffic.service, refused * 1.0, traffic.times) < UNHURRIED
        new_size = self._brief.is_new(keyed(traffic.service, traffic.flows["fwd_bytes"]), traffic.times, refused)
        return unhurried & (let_in | (traffic.own_source & ~new_size))
