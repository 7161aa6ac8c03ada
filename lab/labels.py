"""From a raw recording to a labelled capture: check it, lay it out in time, and describe it."""

import random
from bisect import bisect_right
from dataclasses import asdict, dataclass
from functools import cache
from ipaddress import ip_address, ip_network
from typing import Any

from lab.addresses import RESERVED
from lab.pcap import Flow, Packet, split_flows
from lab.recipes import MAX_FLOWS, Attack, Plan
from lab.stage import RejectedRun
from lab.timeline import Clock, shift, stretch

#: Ordinary traffic begins up to this many seconds before the action, and ends as long after it.
MARGIN = 30
#: Added to each end of an attack's span, against rounding.
SLACK = 0.001


@dataclass(frozen=True)
class Take:
    """A raw recording: visits that began at `visits`, and then the action, from `began` on."""

    packets: list[Packet]
    clock: Clock
    visits: list[float]
    began: float


@cache
def _within(address: bytes, blocks: tuple[str, ...]) -> bool:
    return any(ip_address(address) in ip_network(block) for block in blocks)


def matches(attack: Attack, flow: Flow) -> bool:
    return (
        _within(flow.client, tuple(attack.sources))
        and _within(flow.server, tuple(attack.targets))
        and (not attack.ports or flow.port in attack.ports)
    )


def label(take: Take, plan: Plan, rng: random.Random) -> tuple[list[Packet], list[dict[str, Any]]]:
    """Return the capture's packets and its attacks with their spans, or reject the run."""
    flows, others = split_flows(take.packets)
    _check_addresses(flows)
    if len(flows) > MAX_FLOWS:
        flows, others = split_flows(packet for packet in take.packets if packet.time < flows[MAX_FLOWS].start)
    ordinary = [flow for flow in flows if flow.start < take.began]
    action = flows[len(ordinary) :]
    groups = [[flow for flow in action if matches(attack, flow)] for attack in plan.attacks]
    for group in groups or [action]:
        if len(group) < plan.min_flows:
            raise RejectedRun(f"{len(group)} flows, where at least {plan.min_flows} were expected")
        if (packets := sum(len(flow.packets) for flow in group)) < plan.min_packets:
            raise RejectedRun(f"{packets} packets, where at least {plan.min_packets} were expected")
    if any(matches(attack, flow) for attack in plan.attacks for flow in ordinary):
        raise RejectedRun("ordinary traffic matches the attack's label")

    visits: dict[int, list[Flow]] = {}
    for flow in ordinary:
        visits.setdefault(bisect_right(take.visits, flow.start), []).append(flow)
    take.clock.apply(flows)
    for packet in others:
        packet.time += take.clock.offset_at(max(packet.time, take.began))
    if plan.flow_gap:
        paced = groups[0] if groups else action
        stretch(paced, max(1.0, plan.flow_gap * len(paced) / max(paced[-1].start - paced[0].start, SLACK)))
    first, last = _span(action)
    for visit in visits.values():
        # Half of the visits fall inside the action, however short it is.
        margin = rng.choice((1, MARGIN))
        shift(visit, rng.uniform(first - margin, last + margin) - visit[0].start)

    attacks = [
        asdict(attack) | dict(zip(("start", "end"), _span(group), strict=True))
        for attack, group in zip(plan.attacks, groups, strict=True)
    ]
    kept = [packet for flow in flows for packet in flow.packets if packet.from_client or not plan.one_direction]
    return kept + others, attacks


def _span(flows: list[Flow]) -> tuple[float, float]:
    return min(flow.start for flow in flows) - SLACK, max(flow.packets[-1].time for flow in flows) + SLACK


def _check_addresses(flows: list[Flow]) -> None:
    for packed in {address for flow in flows for address in (flow.client, flow.server)}:
        address = ip_address(packed)
        on_link = address.is_multicast or address.is_link_local or address.is_unspecified
        if not on_link and not any(address in block for block in RESERVED):
            raise RejectedRun(f"{address} is outside the reserved ranges")
