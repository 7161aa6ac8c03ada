"""What a flow log or an export says of logins. It has no refusals to count, only ports, packets and bytes."""

import numpy as np

from flowhawk.detectors.detector import SURE, Observation
from flowhawk.detectors.scan import FIRST_UNRESERVED
from flowhawk.features.counts import Counts
from flowhawk.features.logins import looks_refused
from flowhawk.features.outcomes import exchanges
from flowhawk.features.state import State
from flowhawk.features.traffic import Traffic
from flowhawk.schema import flow as f
from flowhawk.schema import hints as h

SHORT_EXCHANGE = 200
"""A try and its refusal take fewer bytes than this."""
MOST_TRIES = 10
"""A flagged connection of short exchanges counts for at most this many, so it takes three to open an incident."""
DATABASES = (h.MYSQL, h.POSTGRESQL, h.MSSQL, h.REDIS)
"""Programs make brief sessions with these all day."""


def logged_tries(seen: Observation, belief: np.ndarray) -> np.ndarray:
    """The tries in logged connections to login services, given the model's `belief` that each is guessing.

    Our own hosts' calls to the Internet are left out, as most are mail programs and scripts at work.
    """
    traffic, flows, services = seen.traffic, seen.traffic.flows, seen.traffic.login
    logged = (services != 0) & (flows["validity"] & f.HAS_SHAPE == 0) & ~traffic.outbound
    if not logged.any():
        return np.zeros(len(flows))
    # A server delays each refusal, so tries in one connection come too slowly for `requests` to count them.
    count = exchanges(flows) * (services != h.FTP)
    many = belief * np.minimum(count, MOST_TRIES) * (flows["fwd_bytes"] + flows["bwd_bytes"] < SHORT_EXCHANGE * count)
    # The model is not told the port. So a session that was too brief for a login is a whole try at even odds.
    brief = looks_refused(flows, services) & ~np.isin(services, DATABASES) & seen.suspected("brute-force")
    return logged * np.maximum(many, brief * np.clip(1 + seen.odds / SURE, 0, 1))


class FtpTransfers:
    """An FTP control connection looks much like guessing, but a data connection beside it shows a login."""

    def __init__(self, state: State) -> None:
        self._sessions = Counts(state, "brute-force.ftp_sessions", f.MINUTE, 1 << 12)
        self._transfers = Counts(state, "brute-force.ftp_transfers", f.HOUR, 1 << 12)

    def follow(self, traffic: Traffic) -> np.ndarray:
        """Which rows are FTP sessions between two hosts that have moved a file lately, in either direction."""
        flows, times = traffic.flows, traffic.times
        ftp, hosts = traffic.login == h.FTP, traffic.source ^ traffic.target
        one_way = (flows["fwd_bytes"] > 0) != (flows["bwd_bytes"] > 0)
        data = one_way & (flows["protocol"] == f.TCP) & (flows["dport"] >= FIRST_UNRESERVED)
        data &= self._sessions.add(hosts, ftp, times, ftp | data).before > 0
        return ftp & (self._transfers.add(hosts, data, times, ftp | data).before > 0)
