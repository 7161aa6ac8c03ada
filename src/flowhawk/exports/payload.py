"""From the whole frames or IP packets that exporters and some logs count, to payload."""

from collections.abc import Sequence

import numpy as np

from flowhawk.schema.flow import ACK, FLOW, ICMP, ICMPV6, IPV4_PREFIX, PSH, RST, SCTP, SYN, TCP, UDP

ETHERNET, IPV4, IPV6 = 14, 20, 40
TIMESTAMP_OPTION = 12
"""What most TCP stacks but Windows add to every header."""
SYN_OPTIONS, PLAIN_SYN_OPTIONS = 20, 12
"""What a common SYN's options take, with a timestamp and without."""

TRANSPORT_HEADERS = np.zeros(256, "i8")
"""The shortest header of each protocol."""
TRANSPORT_HEADERS[[TCP, UDP, ICMP, ICMPV6, SCTP]] = 20, 8, 8, 8, 12


def ip_header(flows: np.ndarray) -> np.ndarray:
    return np.where((flows["src_hi"] == 0) & (flows["src_lo"] >> 32 == IPV4_PREFIX >> 32), IPV4, IPV6)


def set_payload(
    flows: np.ndarray, packets: Sequence[np.ndarray], frame_bytes: Sequence[np.ndarray], link: int = ETHERNET
) -> None:
    """Set the packets, payload and headers of FLOW records that have their flags. Each pair is forward, then backward.

    `frame_bytes` includes `link` bytes before each IP header. The length of TCP's options is not reported. A side
    that is no longer than its headers could be had no payload, unless its flags say that it pushed data. Otherwise
    each packet is taken to have a timestamp, unless one of the sides is too short for that.
    """
    tcp, header = flows["protocol"] == TCP, TRANSPORT_HEADERS[flows["protocol"]]
    shortest, flags = link + ip_header(flows) + header, (flows["fwd_flags"], flows["bwd_flags"])
    half_open = (flags[1] & SYN == 0) | (flags[0] & ACK == 0)
    beyond = [np.maximum(frame_bytes[side] - packets[side] * shortest, 0) for side in (0, 1)]
    stamps = [TIMESTAMP_OPTION * (packets[side] - (flags[side] & RST != 0)) for side in (0, 1)]
    pushed = [flags[side] & (SYN | ACK | PSH) == SYN | ACK | PSH for side in (0, 1)]
    least = [stamps[side] + pushed[side] * (SYN_OPTIONS - TIMESTAMP_OPTION + 1) for side in (0, 1)]
    stamped = (beyond[0] >= least[0]) & (beyond[1] >= least[1])
    for side, name in enumerate(("fwd", "bwd")):
        syn = flags[side] & SYN != 0
        syn_packets = syn * np.where(half_open, packets[side], 1)  # A SYN that is not acknowledged is sent again.
        bare = tcp & ~pushed[side] & (beyond[side] <= packets[side] * TIMESTAMP_OPTION + syn_packets * SYN_OPTIONS)
        options = np.where(stamped, stamps[side] + syn * (SYN_OPTIONS - TIMESTAMP_OPTION), syn * PLAIN_SYN_OPTIONS)
        payload = np.where(bare | (header == 0), 0, beyond[side] - tcp * options)
        headers = frame_bytes[side] - payload + packets[side] * (ETHERNET - link)
        for unit, values in (("packets", packets[side]), ("bytes", payload), ("headers", headers)):
            flows[f"{name}_{unit}"] = np.clip(values, 0, min(np.iinfo(FLOW[f"{name}_{unit}"]).max, 2**53))
