"""The kind of flood that each flow would be part of, and what it costs its target, in requests."""

import numpy as np

from flowhawk.features.outcomes import FEW_REQUESTS, exchanges, held_open, is_closed
from flowhawk.features.traffic import Traffic
from flowhawk.schema import flow as f

REQUESTS, SLOW, SYNS, PACKETS, REFLECTED = KINDS = range(5)

SLOW_PACKETS = 24
"""A held connection is starving the server if it sends fewer packets than this..."""
SLOW_REPLY = 600
"""...and draws no more bytes than an error page has."""
SLOW_WEIGHT = 10
"""The weight of such a connection, in requests."""
HELD_WEIGHT = 5
"""That of any other connection that is held open."""
EMPTY_WEIGHT = 0.5
"""That of a flagged packet that drew no data."""
LOGGED_HANDSHAKE = 2
"""A logged connection's requests are guessed from its packets, and this many of them are only its handshakes."""

JUNK_PACKETS = 5
"""Without the model, this many packets that draw no data weigh as one request."""
MOST_JUNK = 20
"""A flow counts for only so many of them, since a longer one is a stream."""

MOST_REFLECTED = 12
"""How many of a flow's unasked replies count, if it may be a stream that is seen in one direction."""
REFLECTED_WEIGHT = 0.3
"""The weight of each."""
AMPLIFIED_BYTES = 900
AMPLIFIED_WEIGHT = 3
"""That of a reply of that size or more."""
QUIC = 443
NO_STREAMS = (19, 53, 80, 123, 389, 1900)
"""UDP ports that take brief requests, if anything, so a long flow of datagrams to one of them is no honest stream."""


def flood_kinds(flows: np.ndarray) -> np.ndarray:
    tcp, empty = flows["protocol"] == f.TCP, flows["fwd_bytes"] + flows["bwd_bytes"] == 0
    reflected = (flows["fwd_packets"] == 0) & np.where(tcp, empty, flows["dport"] != QUIC)
    syn = (empty & (flows["fwd_flags"] & f.SYN != 0)) | ((flows["fwd_flags"] == f.SYN) & (flows["bwd_bytes"] == 0))
    talked = tcp & (flows["fwd_bytes"] > 0) & (flows["fwd_flags"] & (f.SYN | f.ACK) == f.SYN | f.ACK)
    junk = ~tcp | ((empty | (flows["bwd_packets"] == 0)) & ~syn & ~talked)
    held = held_open(flows) | (talked & (flows["bwd_packets"] == 0) & ~is_closed(flows))
    slow = held & (flows["fwd_packets"] < SLOW_PACKETS) & (flows["bwd_bytes"] <= SLOW_REPLY)
    return np.select([reflected, junk, syn, slow], [REFLECTED, PACKETS, SYNS, SLOW], REQUESTS)


def share_within(flows: np.ndarray, window: int) -> np.ndarray:
    """A flood is a rate, so of a long flow only what falls in one window counts."""
    return window / np.maximum(flows["duration"], window)


def flagged_weights(traffic: Traffic, kinds: np.ndarray, window: int) -> np.ndarray:
    """For flows that the model flags. A login service holds a connection open by itself, to delay a refusal."""
    flows = traffic.flows
    held = np.select([traffic.login != 0, kinds == SLOW, held_open(flows)], [0, SLOW_WEIGHT, HELD_WEIGHT])
    share = share_within(flows, window)
    logged = np.minimum(traffic.requests, np.maximum(exchanges(flows) * share, FEW_REQUESTS))
    asked = np.where(flows["validity"] & f.HAS_SHAPE, traffic.requests, logged - LOGGED_HANDSHAKE)
    sent = flows["fwd_packets"] * share
    packets = EMPTY_WEIGHT * np.where(flows["bwd_bytes"] == 0, np.maximum(sent, 1), traffic.requests)
    return np.where(kinds >= SYNS, packets, np.maximum(asked, np.maximum(held, 1)))


def junk_weights(traffic: Traffic, kinds: np.ndarray, window: int) -> np.ndarray:
    """For packets that draw no data, on whatever service."""
    flows = traffic.flows
    junk = ((kinds == SYNS) | (kinds == PACKETS)) & (flows["bwd_bytes"] == 0) & traffic.calls & ~traffic.one_way
    later_acks = (flows["validity"] & f.LATER != 0) & (flows["protocol"] == f.TCP) & (flows["bwd_packets"] > 0)
    return (junk & ~later_acks) * _counted(flows, flows["fwd_packets"], MOST_JUNK, window) / JUNK_PACKETS


def reflected_weights(flows: np.ndarray, window: int) -> np.ndarray:
    packets = flows["bwd_packets"]
    each = np.where(flows["bwd_bytes"] >= AMPLIFIED_BYTES * packets, AMPLIFIED_WEIGHT, REFLECTED_WEIGHT)
    return _counted(flows, packets, MOST_REFLECTED, window) * each


def _counted(flows: np.ndarray, packets: np.ndarray, most: int, window: int) -> np.ndarray:
    """Of a flow that may be an honest stream, only `most` packets count."""
    no_stream = (flows["protocol"] == f.UDP) & np.isin(flows["dport"], NO_STREAMS)
    return np.maximum(np.minimum(packets, most), no_stream * packets * share_within(flows, window))
