"""Alerts and counters as records of Suricata's EVE format."""

import json
from typing import Any

import numpy as np

from flowhawk.alerts.alert import Alert
from flowhawk.meter.community_id import community_id
from flowhawk.outputs.wording import PORTED, moment, protocol_text
from flowhawk.schema.flow import ICMP, ICMPV6, SECOND, address_text
from flowhawk.schema.tally import DROPPED, Tally

TIME_FORMAT = "%Y-%m-%dT%H:%M:%S.%f+0000"
FLOW_ID_BITS = 51
"""Few enough that JavaScript, and JSON parsers that use doubles, keep every digit."""

CATEGORIES = {
    "scan": "Detection of a Network Scan",
    "dos": "Detection of a Denial of Service Attack",
    "brute-force": "Attempted User Privilege Gain",
    "web": "Web Application Attack",
    "bot": "Malware Command and Control Activity Detected",
    "infiltration": "A Network Trojan was detected",
    "anomaly": "Potentially Bad Traffic",
    "tunnel": "Detection of a non-standard protocol or event",
    "exfiltration": "Large Scale Information Leak",
    "lateral-movement": "Attempted Administrator Privilege Gain",
    "listed": "Potentially Bad Traffic",
}
"""Suricata's own classes, which existing dashboards group by."""
OTHER_CATEGORY = "Misc Attack"


def eve_time(time: int) -> str:
    return moment(time).strftime(TIME_FORMAT)


def _mix(numbers: np.ndarray) -> np.ndarray:
    numbers = (numbers ^ numbers >> 31) * np.uint64(0x9E3779B97F4A7C15)
    return numbers ^ numbers >> 29


def flow_ids(flows: np.ndarray) -> np.ndarray:
    """A hash of each flow's ends and start, so that an alert and its flow's record agree in every run."""
    source = _mix(_mix(_mix(flows["src_hi"]) ^ flows["src_lo"]) ^ flows["sport"])
    target = _mix(_mix(_mix(flows["dst_hi"]) ^ flows["dst_lo"]) ^ flows["dport"])
    return _mix(_mix((source + target) ^ flows["protocol"]) ^ flows["start"].astype(np.uint64)) >> 64 - FLOW_ID_BITS


def alert_record(alert: Alert) -> dict[str, Any]:
    """The incident's first flow stands for it, as an EVE record has room for one pair of ends."""
    flow = alert.flows[0]
    record = {
        "timestamp": eve_time(alert.end),
        "flow_id": int(flow_ids(alert.flows[:1])[0]),
        "event_type": "alert",
        "src_ip": address_text(flow["src_hi"], flow["src_lo"]),
        "dest_ip": address_text(flow["dst_hi"], flow["dst_lo"]),
        "proto": protocol_text(flow["protocol"]),
        "community_id": community_id(flow),
    }
    if flow["protocol"] in PORTED:
        record |= {"src_port": int(flow["sport"]), "dest_port": int(flow["dport"])}
    elif flow["protocol"] in (ICMP, ICMPV6):
        record |= {"icmp_type": int(flow["sport"]), "icmp_code": int(flow["dport"])}
    record["alert"] = {
        "action": "allowed",
        "gid": 1,
        "signature_id": alert.signature_id,
        "rev": 1,
        "signature": f"FLOWHAWK {alert.kind}",
        "category": CATEGORIES.get(alert.family, OTHER_CATEGORY),
        "severity": alert.severity,
        "metadata": _metadata(alert),
    }
    return record


def _metadata(alert: Alert) -> dict[str, list[str]]:
    single = {
        "family": alert.family,
        "message": alert.message,
        "confidence": f"{alert.confidence:.3f}",
        "mitre_technique_id": alert.technique,
        "mitre_technique_name": alert.technique_name,
        "wireshark_filter": alert.wireshark_filter,
        "incident": alert.incident,
        "update": alert.update,
        "status": alert.status,
        "next_step": alert.next_step,
        "first_seen": eve_time(alert.start),
        "source_count": alert.source_count,
        "target_count": alert.target_count,
        "port_count": alert.port_count,
        "flow_count": alert.flow_count,
        "packet_count": alert.packet_count,
        "byte_count": alert.byte_count,
    }
    several: dict[str, tuple] = {
        "reasons": alert.reasons,
        "sources": alert.sources,
        "targets": alert.targets,
        "ports": alert.ports,
        "names": alert.names,
    }
    fields = {name: (value,) for name, value in single.items() if value != ""} | several
    return {name: [str(value) for value in values] for name, values in fields.items() if values}


def stats_record(now: int, uptime: int, tally: Tally, alerts: int) -> dict[str, Any]:
    packets, drops = tally.read["packets"], tally.skipped[DROPPED]
    return {
        "timestamp": eve_time(now),
        "event_type": "stats",
        "stats": {
            "uptime": uptime // SECOND,
            "capture": {"kernel_packets": packets + drops, "kernel_drops": drops},
            "decoder": {"pkts": packets, "bytes": tally.read["bytes"]},
            "flow": {"total": tally.read["flows"] or tally.read["rows"]},
            "detect": {"alert": alerts},
        },
    }


def encode(record: dict[str, Any]) -> bytes:
    """One line of ASCII, without its line break. Counts may be numpy's integers."""
    return json.dumps(record, separators=(",", ":"), default=int).encode()
