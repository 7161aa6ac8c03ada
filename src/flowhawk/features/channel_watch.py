"""Picks the flows that make channels, and finds the setting of each channel that is due a score."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from flowhawk.features.channel_inputs import SETTING
from flowhawk.features.channels import Channels
from flowhawk.features.counts import Counts, keyed
from flowhawk.features.domains import UNKNOWN, Domains
from flowhawk.features.state import State
from flowhawk.features.traffic import Traffic
from flowhawk.schema import flow as f
from flowhawk.schema.flow import DAY, HOUR
from flowhawk.schema.hints import SSH_LOGIN

HOUSEKEEPING = (53, 67, 68, 123, 137, 138, 161, 162, 514, 546, 547, 1900, 5351, 5353, 5355)
"""UDP services that every host calls by the clock. What is hidden in DNS is the tunnel detector's to find."""
KEEP_ALIVE = 2
"""A snapshot of an open connection with no more payload than this is not a call."""
LASTING, RIVALS_OF_LASTING = HOUR, 10
"""A channel that has lasted this long is held to the threshold of a small site, in which only this many other hosts
call unlisted places. Without that, no bot would pass in a site of a thousand hosts."""


class Watched(NamedTuple):
    keys: np.ndarray
    """Each row's channel; 0 for a row that is in none."""
    due: np.ndarray
    """CHANNEL records."""
    settings: np.ndarray
    """A SETTING record for each of those."""
    ages: np.ndarray
    """For each of those, the time since the site first called its destination."""


class ChannelWatch:
    """`generated` is the name model's score for DOMAIN records."""

    def __init__(self, state: State, domains: Domains, generated: Callable[[np.ndarray], np.ndarray]) -> None:
        self._channels, self._domains, self._generated = Channels(state), domains, generated
        self._pairs = Counts(state, "channels.pairs", 7 * DAY, 1 << 18)
        self._callers = Counts(state, "channels.callers", 30 * DAY, 1 << 17)

    def watch(self, traffic: Traffic, eligible: np.ndarray) -> Watched:
        flows, times = traffic.flows, traffic.times
        tcp, udp = flows["protocol"] == f.TCP, flows["protocol"] == f.UDP
        # A connection that is accepted and says nothing is a health check, and can carry no command.
        unaccepted = traffic.opens & (flows["fwd_flags"] & f.SYN != 0) & (flows["bwd_flags"] & f.SYN == 0)
        carries = unaccepted | (flows["fwd_bytes"] + flows["bwd_bytes"] > KEEP_ALIVE)
        chosen = (
            eligible
            & traffic.calls
            & ~traffic.inbound
            & carries
            & (tcp | (udp & ~np.isin(flows["dport"], HOUSEKEEPING)))
        )
        services = traffic.login
        # Mail and file clients poll by design.
        chosen &= (services == 0) | ((services == SSH_LOGIN) & traffic.outbound)
        rows = np.flatnonzero(chosen)
        keys = keyed(traffic.source, traffic.destination, traffic.port) * chosen
        others, ages = self._others(traffic.destination, traffic, chosen)
        neighbours, _ = self._others(traffic.subnet, traffic, chosen & ~traffic.own_target)

        due = self._channels.follow(flows, rows, keys, times)
        at = due["row"]
        settings, domains = np.zeros(len(due), SETTING), traffic.domains[at]
        if len(due):
            unlisted = np.zeros(len(traffic), bool)
            unlisted[at] = domains["popularity"] * traffic.named[at] == UNKNOWN
            rivals = self._others(np.ones(len(traffic), np.uint64), traffic, unlisted)[0][at]
            lasting = flows["start"][at] - due["start"] >= LASTING
            settings["rivals"] = np.where(lasting, np.minimum(rivals, RIVALS_OF_LASTING), rivals)
            settings["others"], settings["neighbours"] = others[at], neighbours[at]
            settings["known_for"] = np.maximum(ages[at] - (flows["start"][at] - due["start"]), 0) / f.SECOND
            settings["calls"] = due["count"]
            settings["generated"] = self._generated(domains)
            settings["port"], settings["protocol"] = flows["dport"][at], flows["protocol"][at]
            settings["popularity"], settings["traits"] = domains["popularity"] * traffic.named[at], domains["traits"]
            settings["names_seen"], settings["named"] = traffic.names_seen[at], traffic.named[at]
            settings["inside"] = traffic.own_target[at] & ~traffic.proxied[at]
            settings["cloud"] = self._domains.in_cloud(flows["dst_hi"][at], flows["dst_lo"][at])
        return Watched(keys, due, settings, ages[at])

    def _others(self, places: np.ndarray, traffic: Traffic, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each chosen row, how many other hosts have called its place, and how long ago the first did."""
        is_new = self._pairs.is_new(keyed(traffic.source, places), traffic.times, chosen)
        callers = self._callers.add(places, np.where(is_new, 1, 1e-9), traffic.times, chosen)
        return np.maximum(callers.before + is_new - 1, 0).round(), callers.age
