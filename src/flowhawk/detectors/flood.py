"""Floods. An incident is one kind of flood on one target, or on many targets of one subnet."""

import numpy as np

from flowhawk.alerts.incident import Incident
from flowhawk.alerts.sentences import Phrases
from flowhawk.alerts.signatures import Description, Signature
from flowhawk.alerts.signs import JOINS, OWN_SOURCE, OWN_TARGET, Group, Rule, Signs
from flowhawk.detectors.detector import Detector, Observation, Site, took_part
from flowhawk.detectors.flood_weights import (
    KINDS,
    MOST_JUNK,
    PACKETS,
    REFLECTED,
    REQUESTS,
    SLOW,
    SYNS,
    flagged_weights,
    flood_kinds,
    junk_weights,
    reflected_weights,
)
from flowhawk.detectors.sampled_floods import SampledFloods
from flowhawk.features.counts import Counts, keyed
from flowhawk.schema import flow as f
from flowhawk.schema.flow import MINUTE
from flowhawk.schema.text import count_text

_LIMIT = "Limit the rate of requests from these sources at the server or in front of it."
_COOKIES = "Turn on SYN cookies at the target. Do not block the sources, which may be forged."
_UPSTREAM = "Have your provider drop this traffic upstream. Do not block the sources, which may be forged."
_TIMEOUTS = "Shorten the server's timeouts for unfinished requests, and limit the connections from each source."
_REFLECTORS = "Have your provider drop replies from these ports upstream. The sources are innocent servers."
REQUEST_FLOOD = Signature(1000201, "Request flood", 1, _LIMIT, "T1499.002", "Service Exhaustion Flood")
SYN_FLOOD = Signature(1000202, "SYN flood", 1, _COOKIES, "T1499.001", "OS Exhaustion Flood")
PACKET_FLOOD = Signature(1000203, "Packet flood", 1, _UPSTREAM, "T1498.001", "Direct Network Flood")
SLOW_EXHAUSTION = Signature(1000204, "Slow connection exhaustion", 1, _TIMEOUTS, "T1499", "Endpoint Denial of Service")
REFLECTION = Signature(1000205, "Reflected flood", 1, _REFLECTORS, "T1498.002", "Reflection Amplification")

SUBNET = Group("subnet", most_each=1 / 8, needed=2)
HEAVIEST = 1000
"""The most that one flagged flow weighs."""
BRIEF = 0.8
"""A flow of few packets that draws no data keeps this share of its weight..."""
SCATTERED = 0.1
"""...or this share, as the Internet's noise does, if its port..."""
BUSY_PORT = 2
"""...has not just had this many such flows."""
ONE_WAY = 0.1
"""The share that a stream without replies keeps, where the sensor sees one direction."""
OVERRUN = 5
"""After this many flagged requests in about a minute, a service's unanswered connections are of the same flood."""
BUSY_CONNECTION = 8
"""At a service that is overrun, a further snapshot of a connection counts too if it has this many requests."""
FAIR_SHARE = 0.25
"""Honest clients are caught up in a flood. A source is blamed only with this share of the mean source's flows."""
RESENT_SYNS = 8
"""A SYN flood with more packets to a connection than this keeps its source port, and is told in packets."""


class Flood(Detector):
    family = "dos"
    rule = Rule(threshold=250, window=10 * f.SECOND, quiet=30 * MINUTE, groups=(SUBNET,))
    """The threshold counts requests. So a flood is a burst of 250, or 25 a second that go on."""

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._flagged = Counts(site.state, "dos.flagged", MINUTE)
        self._served = Counts(site.state, "dos.served", MINUTE, 1 << 12)
        self._tried = Counts(site.state, "dos.tried", 10 * f.SECOND)
        self._sampled = SampledFloods(site.state, self.rule.window)

    def signs(self, seen: Observation) -> Signs:
        traffic, flows = seen.traffic, seen.traffic.flows
        kinds, listener = flood_kinds(flows), keyed(traffic.target, traffic.port)
        weights = self._weights(seen, kinds, listener)
        if len(sampled := np.flatnonzero(flows["validity"] & f.SAMPLED)):
            weights[sampled] = self._sampled.weights(traffic, sampled)
        floods = self._flood_keys(seen, kinds, listener, weights > 0)

        victims, subnets = traffic.target, traffic.subnet
        if (reflected := kinds == REFLECTED).any():
            source_subnets = keyed(flows["src_hi"], (flows["src_lo"] >> 8) * (flows["src_hi"] == 0))
            victims, subnets = np.where(reflected, [traffic.source, source_subnets], [victims, subnets])
        chosen = (weights > 0) | seen.suspected(self.family)
        signs = seen.signs(chosen, weights, keyed(victims, floods), keyed(subnets, floods), family=self.family)
        signs.records["kind"] = kinds[chosen]
        _turn_round(signs.records, np.flatnonzero(reflected[chosen]))
        return signs

    def _weights(self, seen: Observation, kinds: np.ndarray, listener: np.ndarray) -> np.ndarray:
        traffic, flows, times = seen.traffic, seen.traffic.flows, seen.traffic.times
        belief, later = seen.belief(self.family), flows["validity"] & f.LATER != 0
        no_data, stream = (kinds >= SYNS) & (flows["bwd_bytes"] == 0), flows["fwd_packets"] > MOST_JUNK
        # The model sees only a flow's start, so its verdict stands for the datagrams or the requests that follow.
        flagged = self._flagged.add(traffic.service, belief > 0, times, (belief > 0) | later).before
        goes_on, tcp = later & (flagged > 0), flows["protocol"] == f.TCP
        hammers = tcp & (kinds == REQUESTS) & (flagged > OVERRUN) & (traffic.requests >= BUSY_CONNECTION)
        belief = np.maximum(belief, goes_on & (no_data & ~tcp | hammers))
        weights = belief * np.minimum(flagged_weights(traffic, kinds, self.rule.window), HEAVIEST)
        weights[traffic.one_way & no_data & stream] *= ONE_WAY
        weights = np.maximum(weights, junk_weights(traffic, kinds, self.rule.window) * ~seen.suspected("scan"))
        lone = self._tried.add(listener, 1, times, no_data & (weights > 0)).before < BUSY_PORT
        weights *= np.where(no_data & ~stream, np.where(lone, SCATTERED, BRIEF), 1)
        # Only the start of a flow of replies counts, so that a few half-seen streams add up to nothing.
        unasked = np.where(
            flows["validity"] & (f.LATER | f.CONTINUED), JOINS, reflected_weights(flows, self.rule.window)
        )
        return np.where(kinds == REFLECTED, unasked, np.maximum(weights, JOINS * goes_on))

    def _flood_keys(
        self, seen: Observation, kinds: np.ndarray, listener: np.ndarray, counted: np.ndarray
    ) -> np.ndarray:
        """Keys that tell floods on one target apart: the port for floods of requests or of slow connections, and the
        kind for the others."""
        traffic, flows = seen.traffic, seen.traffic.flows
        serving, tcp = (seen.belief(self.family) > 0) & (kinds <= SLOW), flows["protocol"] == f.TCP
        overrun = self._served.add(listener, serving, traffic.times, tcp & counted).before > OVERRUN
        resets = (kinds == PACKETS) & (flows["fwd_flags"] & f.RST != 0)  # They answer the replies to a SYN flood.
        return np.select([(kinds <= SLOW) | overrun, resets], [traffic.port << 3, np.uint64(SYNS)], kinds.astype("u8"))

    def culprits(self, incident: Incident) -> np.ndarray:
        return took_part(incident.totals, FAIR_SHARE * incident.totals.known / len(incident.totals.sources))

    def describe(self, incident: Incident) -> Description:
        totals = incident.totals
        say, counts = Phrases(totals), totals.counts
        kind = max(KINDS, key=totals.of_kind)
        packets = count_text(counts["fwd_packets"], "packet")
        one_port = counts["fwd_packets"] > RESENT_SYNS * counts["flows"]
        syns = packets if one_port else count_text(counts["flows"], "empty connection")
        if (incident.shown["validity"] & f.SAMPLED).any():
            packets = syns = f"about {packets}"
        pace = counts["fwd_packets"] / max(totals.seconds, 1)
        reasons = () if incident.sample else (f"{pace:,.0f} packets a second, which drew no data",)
        if kind == REFLECTED:
            ports = np.unique(incident.shown["sport"])
            origin = f" from port {ports[0]}" if len(ports) == 1 and ports[0] else ""
            message = f"{say.source} flooded {say.target} with {packets}{origin} {say.span}"
            reason = "they were replies to requests that the target was not seen to send"
            return Description(REFLECTION, message, (reason,))
        signature, deed = {
            SYNS: (SYN_FLOOD, f"flooded {say.service} with {syns} {say.span}"),
            PACKETS: (PACKET_FLOOD, f"flooded {say.service} with {packets} {say.span}"),
            REQUESTS: (REQUEST_FLOOD, f"flooded {say.service}: {say.flows} {say.span}{say.requests()}"),
            SLOW: (
                SLOW_EXHAUSTION,
                f"opened {say.flows} to {say.service} {say.span}, and held {counts['held']:,} of them nearly idle",
            ),
        }[kind]
        return Description(signature, f"{say.source} {deed}", reasons)


def _turn_round(signs: np.ndarray, rows: np.ndarray) -> None:
    """A flow of replies has its victim as its source. As a sign, it comes from the reflector."""
    flows = signs["flow"]
    pairs = [(f"src_{half}", f"dst_{half}") for half in ("hi", "lo")] + [("sport", "dport")]
    for one, other in pairs + [(f"fwd_{name}", f"bwd_{name}") for name in ("packets", "bytes", "flags", "headers")]:
        flows[one][rows], flows[other][rows] = flows[other][rows], flows[one][rows]
    marks = signs["marks"][rows]
    signs["marks"][rows] = (marks & OWN_SOURCE != 0) * OWN_TARGET | (marks & OWN_TARGET != 0) * OWN_SOURCE
