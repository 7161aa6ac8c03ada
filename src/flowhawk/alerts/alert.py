"""An alert: one statement about one incident."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Alert:
    """An incident as it stood at one time. A long incident gives a few, each replacing the one before."""

    incident: int
    """The same in every alert of an incident, and in every run on the same traffic. It fits 51 bits."""
    update: int
    """0 for the incident's first alert."""
    family: str
    kind: str
    """A short name for the behaviour, such as "Port scan". It depends on nothing but signature_id."""
    signature_id: int
    severity: int
    """1 is the gravest, 3 the mildest, as in Suricata."""
    technique: str
    """MITRE ATT&CK id, such as "T1046"; empty where the behaviour has none."""
    technique_name: str
    message: str
    """Who did what, with the numbers."""
    reasons: tuple[str, ...]
    """What drove the model, the strongest first."""
    confidence: float
    wireshark_filter: str
    start: int
    end: int
    """Microseconds since 1970: the first and the latest flow's start."""
    sources: tuple[str, ...]
    targets: tuple[str, ...]
    ports: tuple[int, ...]
    """The first few of each; the counts below cover all."""
    source_count: int
    target_count: int
    port_count: int
    flow_count: int
    packet_count: int
    byte_count: int
    flows: np.ndarray
    """FLOW records of the incident's first few flows. The first stands for the incident in a SIEM."""
    last_packet: int = 0
    """When its traffic last sent a packet, as far as is known."""
    names: tuple[str, ...] = ()
    """The domains involved, the busiest first. They are strangers' text."""
    status: str = "open"
    """The incident is "closed" once it has gone quiet or the input has ended."""
    next_step: str = ""
    """What the defender should do, in a line."""
    own_hosts: tuple[str, ...] = ()
    """The site's own hosts that may be compromised if the incident is real: those that did it, or were logged in to."""
    controllers: tuple[str, ...] = ()
    """The addresses and domains that control the own hosts, or receive their data."""
    blockable: tuple[str, ...] = ()
    """Outside addresses that a firewall can safely block: not forgeable, no resolver, and serving no honest name."""
    relays: tuple[str, ...] = ()
    """The targets, such as a resolver or a proxy, that carry traffic for other domains as well as for `names`."""
    login_followed: bool = False
    """Whether a session that looks like a successful login followed the guessing."""
    background: bool = False
    """Whether this gathers the Internet's background noise, from many unrelated sources."""
    services: tuple[tuple[str, int], ...] = ()
    """Flows by service, such as ("tcp/22", 140), the busiest first."""
    all_sources: tuple[str, ...] = ()
    all_targets: tuple[str, ...] = ()
    """Up to 1,024 of each, the busiest first. They are empty if `sources` and `targets` list them all."""
    strength: tuple[float, ...] = ()
    """The two inputs of the confidence: the evidence's mean log-odds, and the logarithm of its weight."""


@dataclass(frozen=True)
class Suspect:
    """A host's calls to one service that look suspect, but not enough for an alert. They are listed for hunting."""

    id: int
    """A later report of the same calls has the same id, and replaces the earlier. It fits 51 bits."""
    family: str
    score: float
    """From 0 to 1; the higher, the more it deserves a look."""
    source: str
    target: str
    port: int
    name: str
    """The domain that was called, if one was seen."""
    reasons: tuple[str, ...]
    start: int
    end: int
    flow_count: int
