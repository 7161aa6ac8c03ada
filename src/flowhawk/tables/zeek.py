"""Flows from Zeek's conn.log."""

from functools import lru_cache

import numpy as np

from flowhawk.exports.payload import ETHERNET, IPV6
from flowhawk.schema import flow as f
from flowhawk.tables.columns import ZEEK_FIELDS
from flowhawk.tables.records import Draft, Recipe, protocol_number

FULL_SEGMENT = 1460

# What a letter of `history` says was in a packet: capitals for the caller, small letters for the server.
HISTORY_FLAGS = {
    "s": f.SYN,
    "h": f.SYN | f.ACK,
    "a": f.ACK,
    "d": f.ACK | f.PSH,
    "t": f.ACK,
    "f": f.FIN | f.ACK,
    "r": f.RST,
}
_SENT, _DATA, _BAD_CHECKSUM = 1 << 8, 1 << 9, 1 << 10  # Beside the TCP flags.
_STATES = {
    **{"S0": "S", "S1": "ShA", "SF": "ShAFf", "REJ": "Sr", "S2": "ShAF", "S3": "ShAf", "RSTO": "ShAR"},
    **{"RSTR": "ShAr", "RSTOS0": "SR", "RSTRH": "hr", "SH": "SF", "SHR": "hf"},
}
"""The shortest history that ends in each conn_state, for logs that have been stripped of their own."""

# For these ICMP types Zeek logs the reply's type where it otherwise has the code.
_ICMP_PAIRS = {f.ICMP: (0, 8, 9, 10, 13, 14, 15, 16, 17, 18), f.ICMPV6: (*range(128, 132), *range(133, 137), 139, 140)}


def _seen(history: str, caller: bool) -> int:
    letters = {letter.lower() for letter in history if letter.isalpha() and letter.isupper() == caller}
    flags = 0
    for letter in letters:
        flags |= HISTORY_FLAGS.get(letter, 0)
    return flags | _SENT * bool(letters - {"g"}) | _DATA * ("d" in letters) | _BAD_CHECKSUM * ("c" in letters)


@lru_cache(maxsize=1 << 12)
def _both_sides(history: str) -> int:
    return _seen(history, True) | _seen(history, False) << 16


def _history(draft: Draft) -> dict[str, np.ndarray]:
    """What each side was seen to send."""
    seen = draft.lookup("history", lambda history: -1 if history in ("", "-") else _both_sides(history))
    if (absent := seen < 0).any():
        implied = draft.lookup("conn_state", lambda state: _both_sides(_STATES.get(state.upper(), "")))
        seen = np.where(absent, implied * draft.is_protocol(f.TCP), seen)
    return {"orig": seen & 0xFFFF, "resp": seen >> 16}


def _fill(draft: Draft) -> None:
    flows = draft.flows
    draft.set_ends("id.orig_h", "id.orig_p", "id.resp_h", "id.resp_p")
    named, ip_header = draft.lookup("proto", protocol_number), draft.ip_header()
    named = np.where((named == f.ICMP) & (ip_header == IPV6), f.ICMPV6, named)
    draft.set_protocol(np.where(named > 0, named, draft.optional("ip_proto", named)), "proto")
    for protocol, types in _ICMP_PAIRS.items():
        if len(rows := np.flatnonzero(draft.is_protocol(protocol))):
            flows["dport"][rows[np.isin(flows["sport"][rows], types)]] = 0
    draft.set("duration", draft.optional("duration") * f.SECOND)
    draft.set_hints("service")

    tcp, header = draft.is_protocol(f.TCP), ip_header + draft.transport_header()
    counted = {role: draft.optional(f"{role}_pkts") for role in ("orig", "resp")}
    unseen, history = np.zeros(len(flows), bool), _history(draft)
    for side, role, other in (("fwd", "orig", "resp"), ("bwd", "resp", "orig")):
        seen, packets = history[role], counted[role]
        ip_bytes, logged = draft.optional(f"{role}_ip_bytes"), draft.optional(f"{role}_bytes", -1)
        # Zeek takes TCP's payload from sequence numbers, which a stray packet throws far off, so the bytes of the IP
        # packets limit it. They also stand in for it in a flow of one packet, for which Zeek logs no payload.
        room = np.maximum(ip_bytes - packets * header, 0) * (header > ip_header)
        payload = np.where(logged >= 0, logged, room * (~tcp | (seen & _DATA != 0)))
        payload = np.where((packets > 0) & (ip_bytes > 0), np.minimum(payload, room), payload)
        # Zeek does not count packets with bad checksums. A host that offloads checksums seems to send only those.
        uncounted = (packets == 0) & ((seen & _SENT != 0) | (payload > 0))
        dropped = (seen & _BAD_CHECKSUM != 0) & (packets == 0)
        estimate = np.maximum(np.ceil(payload / FULL_SEGMENT), np.maximum(counted[other] * dropped, 1))
        packets = np.where(uncounted, estimate, packets)
        unseen |= dropped
        draft.set(f"{side}_packets", packets)
        draft.set(f"{side}_bytes", payload)
        draft.set(
            f"{side}_headers",
            np.clip(ip_bytes - payload, packets * header, packets * (header + 40 * tcp)) + packets * ETHERNET,
        )
        flows[f"{side}_flags"] = (seen & 0xFF) * tcp
    accepted = unseen & (flows["bwd_flags"] & f.SYN != 0)
    flows["fwd_flags"][accepted] |= f.SYN
    flows["fwd_packets"][(flows["fwd_packets"] == 0) & (flows["bwd_packets"] == 0)] = 1
    # Zeek logs the reply to a packet that it dropped as another connection, so its absence here shows nothing.
    draft.add_validity(f.ONE_WAY, unseen & (flows["bwd_packets"] == 0))
    draft.add_validity(f.HAS_FLAGS, ~unseen & ("history" in draft or "conn_state" in draft))


_TEXTS = ("proto", "service", "conn_state", "history")
_NUMBERS = tuple(name for name in ZEEK_FIELDS if name not in ("ts", "id.orig_h", "id.resp_h", *_TEXTS))
RECIPE = Recipe("ts", ("id.orig_h", "id.resp_h"), ("id.resp_p", "proto"), _NUMBERS, _TEXTS, _fill)
