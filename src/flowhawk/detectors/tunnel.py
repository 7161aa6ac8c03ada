"""Data carried in DNS questions, fast or slow. An incident is one host's, under one registered domain."""

import numpy as np

from flowhawk.alerts.incident import Incident
from flowhawk.alerts.sentences import Phrases, domain_names
from flowhawk.alerts.signatures import Description, Signature
from flowhawk.alerts.signs import JOINS, SLOW, Rule, Signs
from flowhawk.detectors.detector import Detector, Observation, Site
from flowhawk.features.counts import Counts, keyed
from flowhawk.features.domains import LISTED, LOCAL, POPULAR
from flowhawk.features.traffic import Traffic
from flowhawk.schema.flow import DAY, HOUR, MINUTE
from flowhawk.schema.names import QUESTION
from flowhawk.schema.text import bytes_text, count_text

_NEXT_STEP = "Block the domain at your resolver, isolate the host, and find the program that asks for these names."
DNS_TUNNEL = Signature(1000901, "DNS tunnel", 1, _NEXT_STEP, "T1071.004", "DNS")

ORDINARY_LENGTH = 16
"""Of a new name's part before the domain, what passes this length is data..."""
LONG = 28
"""...if the part is this long."""
LONG_LOCAL = 60
"""Under no public suffix it must be this long, since directory and discovery names are long too."""
DATA_TYPES = (5, 10, 15, 16, 25, 65399)
"""CNAME, NULL, MX, TXT, KEY and iodine's private type."""
POLL = 12
"""A new name of such a type is a poll for data, and weighs at least this..."""
SHORTEST_POLL = 5
"""...if its part before the domain is this long."""

KNOWN_DOMAIN = 0.05
"""Names weigh this under a listed domain, and nothing under a popular one, since reputation services and content
networks encode their questions too."""
FAST = 4000
"""But any domain counts in full while it gets this many characters a minute."""
RESENT = 1_500_000
"""A tunnel never asks for a name twice, except to resend it within this many microseconds."""
REPEAT = 6
"""A name that comes again later makes this many new ones after it weigh as under a listed domain."""
_PTR = 12


def _data(traffic: Traffic, local: np.ndarray) -> np.ndarray:
    """The characters of data that each row would carry, if it asks for a new name."""
    domains, types = traffic.domains, traffic.lookups["type"]
    length = domains["length"].astype(np.int64) - np.where(local, 0, domains["domain_length"] + 1)
    data = (length - ORDINARY_LENGTH) * (length >= np.where(local, LONG_LOCAL, LONG))
    polls = np.isin(types, DATA_TYPES) & ~local & (length >= SHORTEST_POLL)
    return np.maximum(data, POLL * polls) * ((traffic.lookups["kind"] == QUESTION) & (types != _PTR))


class Tunnel(Detector):
    family = "tunnel"
    rule = Rule(threshold=1000, window=12 * HOUR, quiet=DAY)
    """The threshold counts characters of data in names that the host has not asked for before."""
    has_controllers = True

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._asked = Counts(site.state, "tunnel.asked", 12 * HOUR)
        self._recurring = Counts(site.state, "tunnel.recurring", HOUR, 1 << 12)
        self._pace = Counts(site.state, "tunnel.pace", MINUTE, 1 << 12)

    def signs(self, seen: Observation) -> Signs | None:
        traffic, domains, times = seen.traffic, seen.traffic.domains, seen.traffic.times
        local = domains["traits"] & LOCAL != 0
        if not (data := _data(traffic, local)).any():
            return None
        keys = keyed(traffic.source, domains["domain"] * ~local)
        questions = keyed(traffic.source, domains["whole"], traffic.lookups["type"])
        asked_before = self._asked.add(questions, 1, times, data > 0)
        again = asked_before.age >= RESENT
        recurring = self._recurring.add(keys, np.where(again, REPEAT, -1), times, data > 0).before > 0
        data *= asked_before.before == 0
        fast = self._pace.total(keys, data * 1.0, times) >= FAST
        share = np.select(
            [recurring, fast, domains["popularity"] == POPULAR, domains["popularity"] == LISTED],
            [KNOWN_DOMAIN, 1, JOINS, KNOWN_DOMAIN],
            1,
        )
        signs = seen.signs(data > 0, data * share, keys)
        signs.records["marks"] |= SLOW
        return signs

    def describe(self, incident: Incident) -> Description:
        totals = incident.totals
        say, count = Phrases(totals), totals.known
        domain = domain_names(totals)[0] if len(totals.domains) == 1 else "no registered domain"
        sent = bytes_text(totals.counts["bytes"])
        message = f"{say.source} sent {sent} in {count_text(count, 'name')} under {domain} {say.span}"
        reasons = (f"each name was new, and they averaged {totals.counts['bytes'] / count:.0f} characters",)
        return Description(DNS_TUNNEL, message, reasons)
