"""The kinds of alert. SIEM rules refer to these ids, so one never changes its meaning."""

import zlib
from dataclasses import dataclass

from flowhawk.alerts.totals import Totals

SLOW_PACKETS = 24
"""A held connection that sends fewer packets than this is starving the server, not flooding it."""
FIRST_CUSTOM_ID, CUSTOM_IDS = 1_100_000, 900_000


@dataclass(frozen=True)
class Signature:
    id: int
    kind: str
    severity: int
    technique: str = ""
    technique_name: str = ""


PORT_SCAN = Signature(1000101, "Port scan", 3, "T1046", "Network Service Discovery")
SWEEP = Signature(1000102, "Host sweep", 3, "T1018", "Remote System Discovery")
REQUEST_FLOOD = Signature(1000201, "Request flood", 1, "T1499.002", "Service Exhaustion Flood")
SYN_FLOOD = Signature(1000202, "SYN flood", 1, "T1499.001", "OS Exhaustion Flood")
PACKET_FLOOD = Signature(1000203, "Packet flood", 1, "T1498.001", "Direct Network Flood")
SLOW_EXHAUSTION = Signature(1000204, "Slow connection exhaustion", 1, "T1499", "Endpoint Denial of Service")
GUESSING = Signature(1000301, "Password guessing", 2, "T1110.001", "Password Guessing")
WEB_PROBING = Signature(1000401, "Web probing", 2, "T1595.003", "Wordlist Scanning")
CHECK_IN = Signature(1000501, "Bot check-ins", 1, "T1071", "Application Layer Protocol")
INFILTRATION = Signature(1000601, "Infiltration", 1, "T1105", "Ingress Tool Transfer")
EXPLOIT = Signature(1000701, "Exploit", 1, "T1190", "Exploit Public-Facing Application")
UNUSUAL = Signature(1000801, "Unusual behaviour", 3)

_BY_FAMILY = {
    "brute-force": GUESSING,
    "web": WEB_PROBING,
    "bot": CHECK_IN,
    "infiltration": INFILTRATION,
    "exploit": EXPLOIT,
    "anomaly": UNUSUAL,
}


def signature_of(family: str, totals: Totals) -> Signature:
    """The model names the family; the incident's numbers say which kind of it this is."""
    if family == "scan":
        return SWEEP if len(totals.targets) > len(totals.ports) else PORT_SCAN
    if family == "dos":
        if not totals.most("tcp") or (totals.most("silent") and not totals.most("syn")):
            return PACKET_FLOOD
        if totals.most("syn"):
            return SYN_FLOOD
        slow = totals.most("held") and totals.counts["fwd_packets"] < SLOW_PACKETS * totals.counts["flows"]
        return SLOW_EXHAUSTION if slow else REQUEST_FLOOD
    custom = Signature(FIRST_CUSTOM_ID + zlib.crc32(family.encode()) % CUSTOM_IDS, family, 2)
    return _BY_FAMILY.get(family, custom)
