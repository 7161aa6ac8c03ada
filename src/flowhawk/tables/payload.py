"""From the whole frames or IP packets that some tools count, to payload."""

import numpy as np

from flowhawk.schema.flow import SYN, TCP
from flowhawk.tables.records import ETHERNET, Draft

TIMESTAMP_OPTION = 12
"""What most TCP stacks but Windows add to every header."""
SYN_OPTIONS = 20
"""The most that a common SYN's options take."""


def set_payload(draft: Draft, side: str, packets: np.ndarray, frame_bytes: np.ndarray, link: int = ETHERNET) -> None:
    """Split a side's bytes into headers and payload. Needs the flags.

    The length of TCP's options is not logged. A side that is no longer than its headers could be had no payload;
    on a longer one, they are taken to be halfway between none and a timestamp.
    """
    tcp = draft.is_protocol(TCP)
    header = draft.transport_header()
    beyond = np.maximum(frame_bytes - packets * (link + draft.ip_header() + header), 0)
    handshake = SYN_OPTIONS * (draft.flows[f"{side}_flags"] & SYN != 0)
    unanswered = draft.flows["bwd_flags"] & SYN == 0
    syn_packets = np.where(unanswered, packets, 1)  # A SYN that is not accepted is sent again.
    bare = tcp & (beyond <= packets * TIMESTAMP_OPTION + syn_packets * handshake)
    options = tcp * (packets * TIMESTAMP_OPTION // 2 + handshake // 2)
    payload = np.where(bare | (header == 0), 0, beyond - options)
    draft.set(f"{side}_packets", packets)
    draft.set(f"{side}_bytes", payload)
    draft.set(f"{side}_headers", frame_bytes - payload + packets * (ETHERNET - link))
