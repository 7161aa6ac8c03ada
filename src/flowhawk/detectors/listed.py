"""Contact with an address or a domain in the site's lists. An incident is one host's, across all that it contacts.
Listed outsiders who call the site are one incident together, since any open network is called by them all day."""

import numpy as np

from flowhawk.alerts.alert import Suspect
from flowhawk.alerts.incident import Incident
from flowhawk.alerts.sentences import Phrases, domain_names
from flowhawk.alerts.signatures import Description, Signature
from flowhawk.alerts.signs import NEWS, Rule, Signs
from flowhawk.alerts.totals import address_texts
from flowhawk.detectors.detector import Detector, Observation, Site
from flowhawk.features.counts import Counts, keyed
from flowhawk.features.domains import POPULAR, UNKNOWN
from flowhawk.schema.flow import DAY, HOUR, address_text
from flowhawk.schema.names import QUESTION
from flowhawk.schema.text import count_text

_NEXT_STEP = "Read why it is listed, and find the program that made the contact. If it is malware, isolate the host."
_INBOUND_STEP = "Check that the services they reached should face the Internet, and block the listed addresses."
CONTACT = Signature(1001201, "Contact with a listed address or domain", 2, _NEXT_STEP)
INBOUND = Signature(1001202, "Calls from listed addresses", 3, _INBOUND_STEP)

CALL, LOOKUP, CALLED = range(3)
MOST_NEWS = 8
"""A host's incident is updated at once for each new destination, up to about this many an hour."""
SHARED = (b".githubusercontent.com", b".googleapis.com")
"""Public suffixes whose names are the provider's own, and each serve everyone's files."""
EXAMPLES = (b".example.com", b".example.net", b".example.org")
"""Popular, but reserved for documentation. They host nobody's files, and people try out lists with them."""


def _under(names: np.ndarray, domains: tuple[bytes, ...]) -> np.ndarray:
    return np.array([(b"." + name).endswith(domains) for name in names.tolist()], bool)


class Listed(Detector):
    family = "listed"
    rule = Rule(threshold=1, window=DAY, quiet=DAY)
    """The threshold counts connections and lookups."""
    has_controllers = True

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._contacts = Counts(site.state, "listed.contacts", DAY, 1 << 12)
        self._news = Counts(site.state, "listed.news", HOUR, 1 << 10)

    def signs(self, seen: Observation) -> Signs | None:
        if not (lists := self.site.policy.intel):
            return None
        traffic, flows, times = seen.traffic, seen.traffic.flows, seen.traffic.times
        asked, calls_out = traffic.lookups["kind"] == QUESTION, traffic.calls & ~traffic.own_target
        entries = lists.names(traffic.domains["name"], traffic.named & (asked | calls_out))
        by_name = (entries >= 0) & ~self._on_shared_host(seen, entries)
        by_address = lists.addresses(flows["dst_hi"], flows["dst_lo"], calls_out) >= 0
        called = lists.addresses(flows["src_hi"], flows["src_lo"], traffic.calls & traffic.inbound) >= 0
        if not (chosen := by_name | by_address | called).any():
            return None

        signs = seen.signs(chosen, np.ones(len(traffic)), np.where(called, np.uint64(1), traffic.source))
        signs.records["kind"] = np.select([called, asked], [CALLED, LOOKUP], CALL)[chosen]
        signs.records["domain_length"][by_name[chosen]] = lists.name_lengths(entries[by_name])
        signs.records["domain_length"][called[chosen]] = 0  # The name is that of our own server.
        new = self._contacts.is_new(keyed(traffic.source, traffic.destination, asked), times, chosen & ~called)
        news = new & (self._news.total(traffic.source, new * 1.0, times) <= MOST_NEWS)
        signs.records["marks"][news[chosen]] |= NEWS
        return signs

    def _on_shared_host(self, seen: Observation, entries: np.ndarray) -> np.ndarray:
        """Which matches are only the well-known host of a listed URL. Nobody sees which page was fetched, so those
        raise no alert, and are suspects unless the host is popular."""
        traffic, lists = seen.traffic, self.site.policy.intel
        assert lists
        shared = lists.from_url(entries)
        rows = np.flatnonzero(shared)
        names, popularity = traffic.domains["name"][rows], traffic.domains["popularity"][rows].astype(int)
        popularity = np.select([_under(names, SHARED), _under(names, EXAMPLES)], [POPULAR, UNKNOWN], popularity)
        shared[rows] = popularity != UNKNOWN
        for row in rows[shared[rows] & (popularity != POPULAR) & traffic.opens[rows]].tolist():
            flow, name = traffic.flows[row], traffic.domains["name"][row].decode("latin-1")
            ends = address_text(flow["src_hi"], flow["src_lo"]), address_text(flow["dst_hi"], flow["dst_lo"])
            reason = f"{lists.origin(entries[row])} has a URL on this well-known host, which serves other pages too"
            number = int(keyed(traffic.source[[row]], traffic.destination[[row]])[0]) >> 13
            when = int(flow["start"])
            suspect = Suspect(number, self.family, 0.3, *ends, int(flow["dport"]), name, (reason,), when, when, 1)
            seen.suspects.append((row, suspect))
        return shared

    def controllers(self, targets: np.ndarray) -> np.ndarray:
        return super().controllers(targets[~targets["own"]])

    def describe(self, incident: Incident) -> Description:
        totals = incident.totals
        say, lookups = Phrases(totals), totals.of_kind(LOOKUP)
        if totals.of_kind(CALLED):
            message = f"{say.source}, which {'is' if len(totals.sources) == 1 else 'are'} listed, called {say.service}"
            return Description(INBOUND, f"{message}: {say.flows} {say.span}", self._origins(totals.sources.most(), ()))
        names, controllers = domain_names(totals), self.controllers(totals.targets.most())
        places = [*names, *address_texts(controllers)] or [say.target]
        where = ", ".join(places[:3]) + " and others" * (len(places) > 3)
        counts = {"connection": totals.of_kind(CALL), "lookup": lookups}
        amounts = (count_text(count, noun) for noun, count in counts.items() if count)
        verb = "looked up" if lookups == totals.counts["flows"] else "contacted"
        message = f"{say.source} {verb} {where}: {' and '.join(amounts) or 'an open connection'} {say.span}"
        return Description(CONTACT, message, self._origins(controllers, names))

    def _origins(self, hosts: np.ndarray, names: tuple[str, ...]) -> tuple[str, ...]:
        """The lists may have been read again since the contact, and no longer hold it."""
        if not (lists := self.site.policy.intel):
            return ()
        by_name = lists.names(np.array([name.encode("latin-1") for name in names], "S"))
        entries = [*by_name, *lists.addresses(hosts["hi"], hosts["lo"])]
        places = zip((*names, *address_texts(hosts)), entries, strict=True)
        return tuple(f"{place} is listed in {lists.origin(entry)}" for place, entry in places if entry >= 0)
