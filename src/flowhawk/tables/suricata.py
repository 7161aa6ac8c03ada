"""Flows from the `flow` records of Suricata's eve.json."""

import re

import numpy as np

from flowhawk.exports.payload import set_payload
from flowhawk.schema import flow as f
from flowhawk.tables.records import SIDES, Draft, Recipe, protocol_number

_PACKETS = {"fwd": "flow.pkts_toserver", "bwd": "flow.pkts_toclient"}
_BYTES = {"fwd": "flow.bytes_toserver", "bwd": "flow.bytes_toclient"}
_FLAGS = {"fwd": "tcp.tcp_flags_ts", "bwd": "tcp.tcp_flags_tc"}


def _flags(text: str) -> int:
    return int(text, 16) if re.fullmatch("[0-9a-fA-F]{1,2}", text) else 0


def _fill(draft: Draft) -> None:
    flows = draft.flows
    draft.set_ends("src_ip", "src_port", "dest_ip", "dest_port")
    draft.set_protocol(draft.lookup("proto", protocol_number), "proto")
    draft.set_icmp(draft.optional("icmp_type"), draft.optional("icmp_code"))
    draft.set_duration("flow.start", "flow.end")
    draft.set_hints("app_proto")
    for side in SIDES:
        flows[f"{side}_flags"] = draft.lookup(_FLAGS[side], _flags)
    packets, sizes = ([draft.required(names[side]) for side in SIDES] for names in (_PACKETS, _BYTES))
    set_payload(flows, packets, sizes)
    # Suricata keeps no flags for a connection whose handshake it missed.
    draft.add_validity(
        f.HAS_FLAGS, ~draft.is_protocol(f.TCP) | (np.maximum(flows["fwd_flags"], flows["bwd_flags"]) > 0)
    )


_COUNTS = (*_PACKETS.values(), *_BYTES.values())
RECIPE = Recipe(
    "flow.start",
    ("src_ip", "dest_ip"),
    required=("proto", *_COUNTS),
    numbers=("src_port", "dest_port", "icmp_type", "icmp_code", *_COUNTS),
    texts=("proto", "app_proto", *_FLAGS.values()),
    fill=_fill,
    end="flow.end",
)
