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
