"""Port scans and sweeps, from a moment's burst to a day's trickle. An incident is one source's."""

import numpy as np

from flowhawk.alerts.incident import Incident
from flowhawk.alerts.sentences import Phrases
from flowhawk.alerts.signatures import Description, Signature
from flowhawk.alerts.signs import BACKGROUND, JOINS, SLOW, Rule, Signs
from flowhawk.alerts.totals import Totals
from flowhawk.detectors.detector import Detector, Observation, Site
from flowhawk.features.counts import Counts, keyed
from flowhawk.features.inputs import EPHEMERAL_PORTS
from flowhawk.features.logins import BY_PEOPLE
from flowhawk.features.outcomes import failed
from flowhawk.features.traffic import Traffic
from flowhawk.schema import flow as f
from flowhawk.schema import hints
from flowhawk.schema.flow import HOUR, MINUTE

_NEXT_STEP = "If the source is yours and is no scanner, isolate it; otherwise check that the open ports should be open."
PORT_SCAN = Signature(1000101, "Port scan", 3, _NEXT_STEP, "T1046", "Network Service Discovery")
SWEEP = Signature(1000102, "Host sweep", 3, _NEXT_STEP, "T1018", "Remote System Discovery")

# Without the model, a scan is this many failed first tries within hours.
FAILED_PORTS = 30  # at one host's ports
FAILED_NEIGHBOURS = 50  # at one port, on hosts of one subnet or of our own
FAILED_STRANGERS = 90  # at one port, all over the Internet
FAILED_LOGINS = 15  # at one login service of strangers
SERVED = 4
"""A first try that is served makes up for this many that failed on its port: clients have stale lists of peers."""
ONLY_ONE = 1.2
"""A source whose fading count of recent probes is under this has sent its first probe, or its first after a pause."""

SCATTERED = 0.15
"""The weight of a flagged probe from our host to a new part of the Internet."""
EXPECTED = 0.1
"""The weight of one to a name that the host looked up, to traceroute's ports, or to a port where peers served it. An
answered ping to the Internet weighs the same."""
KNOCK = 0.25
"""The weight of an outsider's failed first try..."""
MOST_KNOCKS = 30
"""...unless its target had more than this many in about 10 s, which is a flood."""

FIRST_UNRESERVED = 1024
TRACEROUTE_PORTS = (33434, 33534)
_PINGS = (8, 13, 17, 128)  # The ICMP types that ask for a reply.
_ICMP_ERRORS = (3, 11)  # Unreachable, and time exceeded.
_FIRST_ICMPV6_MESSAGE = 128  # The lower types are errors.


class Scan(Detector):
    family = "scan"
    rule = Rule(threshold=12, window=30 * MINUTE, quiet=6 * HOUR, groups=(BACKGROUND,), cases=1 << 17)
    """The threshold counts probes of ports that the source has not tried before."""

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._tried = Counts(site.state, "scan.tried", 3 * HOUR, 1 << 18)
        self._subnets = Counts(site.state, "scan.subnets", HOUR)
        self._by_host = Counts(site.state, "scan.by_host", 12 * HOUR, 1 << 17)
        self._by_port = Counts(site.state, "scan.by_port", 12 * HOUR, 1 << 17)
        self._peers = Counts(site.state, "scan.peers", 12 * HOUR, 1 << 14)
        self._knocks = Counts(site.state, "scan.knocks", 10 * f.SECOND, 1 << 12)
        self._lately = Counts(site.state, "scan.lately", 10 * MINUTE, 1 << 14)

    def signs(self, seen: Observation) -> Signs:
        traffic, flows, times = seen.traffic, seen.traffic.flows, seen.traffic.times
        tcp, sent = flows["protocol"] == f.TCP, flows["fwd_bytes"] > 0
        first = self._tried.is_new(traffic.service, times, traffic.opens & ~seen.explained)
        served = first & sent & (flows["bwd_bytes"] > 0) & (tcp | (flows["protocol"] == f.UDP))
        failure = first & _failed_probes(traffic)
        suspected = seen.suspected(self.family) & ~seen.explained & ~_is_no_probe(flows)
        new_subnet = self._subnets.is_new(keyed(traffic.source, traffic.subnet), times, failure | suspected)
        scattered, by_port = new_subnet & traffic.outbound, keyed(traffic.source, traffic.port)

        expected = self._expected(traffic, by_port, served, suspected)
        shares = np.select([~first, expected, scattered], [JOINS, EXPECTED, SCATTERED], 1)
        knocks = self._knocks.total(traffic.target, (failure & traffic.inbound) * 1.0, times)
        knocked = (knocks > 0) & (knocks <= MOST_KNOCKS)
        weights = np.maximum(seen.belief(self.family) * suspected * shares, KNOCK * knocked)

        # A slow scan's first counted probe, and its first after a pause, stand for those that have faded.
        counted = self._counted(traffic, by_port, failure, served, scattered)
        lately = self._lately.total(traffic.source, counted * 1.0, times)
        weights[counted] = np.where(lately < ONLY_ONE, Scan.rule.threshold, 1)[counted]
        signs = seen.signs(suspected | failure, weights, traffic.source, traffic.inbound, family=self.family)
        signs.mark(counted, SLOW)
        return signs

    def _expected(self, traffic: Traffic, by_port: np.ndarray, served: np.ndarray, suspected: np.ndarray) -> np.ndarray:
        """The rows that an honest program has cause to send, though they may fail."""
        ports = traffic.flows["dport"]
        uncommon = ~traffic.own_target & (ports >= FIRST_UNRESERVED) & (traffic.login == 0)
        has_peers = self._peers.add(by_port, served, traffic.times, uncommon & (served | suspected)).before > 0
        usual = (ports >= TRACEROUTE_PORTS[0]) & (ports <= TRACEROUTE_PORTS[1])
        # Path monitors trace routes to the Internet from any high port on.
        tracing = (traffic.flows["protocol"] == f.UDP) & (usual | (traffic.outbound & (ports >= EPHEMERAL_PORTS)))
        # Some programs ping each server that they call, to measure the delay.
        timing = traffic.outbound & np.isin(traffic.flows["protocol"], (f.ICMP, f.ICMPV6)) & ~failed(traffic.flows)
        return has_peers | tracing | timing | (traffic.named & ~traffic.inbound)

    def _counted(
        self, traffic: Traffic, by_port: np.ndarray, failure: np.ndarray, served: np.ndarray, scattered: np.ndarray
    ) -> np.ndarray:
        """The failed first tries that pass one of the limits."""
        flows, times = traffic.flows, traffic.times
        # Traceroute and streams of media step through high UDP ports.
        stepping = (flows["protocol"] == f.UDP) & (flows["dport"] >= EPHEMERAL_PORTS)
        ports = self._by_host.total(keyed(traffic.source, traffic.target), (failure & ~stepping) * 1.0, times)
        logins = (traffic.login != 0) & (traffic.login != hints.SMTP) & ~(traffic.own_source & traffic.own_target)
        limits = np.select([logins, scattered], [FAILED_LOGINS, FAILED_STRANGERS], FAILED_NEIGHBOURS)
        hosts = self._by_port.total(by_port, failure / limits - (served & ~logins) * SERVED / FAILED_NEIGHBOURS, times)
        return failure & ((ports >= FAILED_PORTS) | (hosts >= 1))

    def describe(self, incident: Incident) -> Description:
        totals = incident.totals
        say = Phrases(totals)
        signature = SWEEP if len(totals.targets) > len(totals.ports) else PORT_SCAN
        unserved = (totals.counts["refused"] + totals.counts["unanswered"]) / totals.known
        reasons = () if incident.sample else (f"{unserved:.0%} of these first contacts were refused or unanswered",)
        return Description(signature, f"{say.source} probed {say.service} {say.span}{_outcomes(totals)}", reasons)


def _is_no_probe(flows: np.ndarray) -> np.ndarray:
    """What the model may take for a probe, since it goes to a new place: the rest of an old connection, a transfer to
    a port that was opened for it, as in FTP, and the ICMP error with which a flooded host answers each source."""
    tcp, sent = flows["protocol"] == f.TCP, flows["fwd_bytes"] > 0
    transfer = (flows["dport"] >= EPHEMERAL_PORTS) & (flows["bwd_flags"] & f.SYN != 0)
    error = (flows["protocol"] == f.ICMP) & np.isin(flows["sport"], _ICMP_ERRORS)
    error |= (flows["protocol"] == f.ICMPV6) & (flows["sport"] < _FIRST_ICMPV6_MESSAGE)
    return (tcp & sent & ((flows["fwd_flags"] & f.SYN == 0) | transfer)) | error


def _failed_probes(traffic: Traffic) -> np.ndarray:
    """Which rows asked a bare address for a reply, and were refused or got none that the sensor could have seen."""
    flows = traffic.flows
    syn = (flows["fwd_flags"] & f.SYN != 0) | (flows["fwd_flags"] == 0)  # A log without flags is taken to show SYNs.
    asks = np.where(flows["protocol"] == f.TCP, syn, (flows["protocol"] == f.UDP) | np.isin(flows["sport"], _PINGS))
    unseen = traffic.one_way & (flows["bwd_packets"] == 0)
    # An outsider who connects to a login service and says nothing has only looked for it.
    looked = (flows["fwd_bytes"] <= 0) & ~traffic.own_source & np.isin(traffic.login, BY_PEOPLE)
    return asks & ~traffic.named & ~unseen & (traffic.source != traffic.target) & (failed(flows) | looked)


def _outcomes(totals: Totals) -> str:
    words = {"refused": ("was refused", "were refused"), "unanswered": ("got no answer", "got no answer")}
    counts = {name: count for name in words if (count := totals.counts[name])}
    said = " and ".join(f"{count:,} {words[name][count != 1]}" for name, count in counts.items())
    repeated = totals.known > max(len(totals.ports), len(totals.targets))
    return said and (f"; of {totals.known:,} tries, {said}" if repeated else f"; {said}")
