"""Makes an incident's alert: what its detector says, the model's reasons, its confidence, and whom it concerns."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from flowhawk.alerts.alert import Alert
from flowhawk.alerts.distinct import KEPT, LISTED
from flowhawk.alerts.filters import wireshark_filter
from flowhawk.alerts.incident import Incident
from flowhawk.alerts.reasons import MAX_REASONS, reasons
from flowhawk.alerts.sentences import domain_names
from flowhawk.alerts.services import service_name
from flowhawk.alerts.signs import BACKGROUND
from flowhawk.alerts.totals import Totals, address_texts
from flowhawk.detectors.background import describe_background
from flowhawk.detectors.bot import GENERATED_NAMES, MOST_CONTROLLERS
from flowhawk.detectors.detector import Detector
from flowhawk.features.naming import Naming

MOST_OWN_HOSTS = 256
MOST_SERVICES = 64
EXPLAINED_AGAIN = 8
"""The model is asked for its reasons again when an incident has grown by this factor."""


def strength(totals: Totals, threshold: float) -> tuple[float, float]:
    """What confidence is found from: the signs' mean log-odds, and the logarithm of their weight in thresholds."""
    counts = totals.counts
    thresholds = min(max(counts["weight"] / 1000 / threshold, 1), 100)
    return counts["odds"] / 1000 / max(counts["weighty"], 1), math.log(thresholds)


def confidence(calibration: Mapping[str, Any], family: str, measured: tuple[float, ...]) -> float:
    """The chance that an incident is real and rightly named, by a logistic fit on incidents from real networks."""
    fitted = calibration["families"].get(family, calibration["bias"]) + float(np.dot(calibration["slopes"], measured))
    return min(max(round(1 / (1 + math.exp(-fitted)), 2), 0.01), 0.99)


def _blockable(hostile: np.ndarray, incident: Incident, detector: Detector, naming: Naming) -> np.ndarray:
    """Those that are not ours and serve nothing honest. A cloud's addresses are shared, and soon change hands."""
    if hostile["own"].all():
        return hostile[:0]
    last_sign = incident.closes - detector.rule.quiet
    spared = hostile["own"] | naming.serves_others(hostile["hi"], hostile["lo"], last_sign)
    if detector.has_controllers:
        spared |= detector.site.names.domains.in_cloud(hostile["hi"], hostile["lo"])
    return hostile[~spared]


def tell(incident: Incident, closing: bool, detector: Detector, naming: Naming) -> Alert:
    totals, site = incident.totals, detector.site
    incident.alerts, incident.has_grown = incident.alerts + 1, False
    background = incident.group == BACKGROUND.name
    described = describe_background(incident) if background else detector.describe(incident)
    if incident.sample and not background and totals.counts["flows"] >= EXPLAINED_AGAIN * incident.explained_at:
        incident.explained = reasons(site.scorer, incident.family, incident.sample)
        incident.explained_at = totals.counts["flows"]

    # A few flows of a scan or a flood may happen to bear a name, which says nothing about the attack.
    is_named = detector.has_controllers or 2 * totals.domains.busiest["count"].sum() > totals.known
    signature, names = described.signature, domain_names(totals) if is_named else ()
    sources, targets = totals.sources.most(KEPT), totals.targets.most(KEPT)
    culprits = detector.culprits(incident)
    # A crowd of sources that never completed a handshake may be forged.
    blamed = culprits["own"] & (culprits["proven"] | (len(sources) <= LISTED)) & totals.most("own_source")
    own = np.concatenate((culprits[blamed], targets[targets["own"] & bool(totals.counts["logins"])]))
    controllers = detector.controllers(targets)
    chief = (totals.targets.busiest["count"] * MOST_CONTROLLERS >= totals.known) | (len(targets) <= MOST_CONTROLLERS)
    hostile = np.concatenate((culprits[culprits["proven"]], detector.controllers(targets[chief])))
    # Generated names never recur, so they do not tell this traffic from the rest that the resolver carries.
    by_name = detector.has_controllers and bool(names) and signature != GENERATED_NAMES
    measured = strength(totals, detector.rule.threshold)
    services = totals.services.busiest[:MOST_SERVICES]
    all_sources, all_targets = address_texts(sources), address_texts(targets)
    return Alert(
        incident=incident.id,
        update=incident.alerts - 1,
        family=incident.family,
        kind=signature.kind,
        signature_id=signature.id,
        severity=max(signature.severity - totals.most("own_source"), 1),
        technique=signature.technique,
        technique_name=signature.technique_name,
        message=described.message,
        reasons=(*incident.reasons, *described.reasons, *incident.explained)[: MAX_REASONS + 1],
        confidence=confidence(site.channels.settings["calibration"], incident.family, measured),
        strength=measured,
        wireshark_filter=wireshark_filter(totals),
        start=totals.times["start"],
        end=totals.times["end"],
        sources=all_sources[:LISTED],
        targets=all_targets[:LISTED],
        ports=tuple(totals.ports.most().tolist()),
        source_count=len(totals.sources),
        target_count=len(totals.targets),
        port_count=len(totals.ports),
        flow_count=totals.counts["flows"],
        packet_count=totals.counts["packets"],
        byte_count=totals.counts["bytes"],
        flows=incident.shown,
        last_packet=totals.times["last_packet"],
        names=names,
        status="closed" if closing else "open",
        next_step=signature.next_step,
        own_hosts=address_texts(own[:MOST_OWN_HOSTS]),
        controllers=(*address_texts(controllers[:LISTED]), *names) if detector.has_controllers else (),
        blockable=address_texts(_blockable(hostile, incident, detector, naming)),
        relays=address_texts(targets[(targets["resolver"] | targets["own"]) & by_name]),
        login_followed=bool(totals.counts["logins"]),
        background=background,
        services=tuple((service_name(service), count) for service, count in services[["value", "count"]].tolist()),
        all_sources=all_sources if len(sources) > LISTED else (),
        all_targets=all_targets if len(targets) > LISTED else (),
    )
