"""How each of an array of FLOW records went, and how many requests it held."""

import numpy as np

from flowhawk.schema import flow as f

FEW_REQUESTS, MOST_REQUESTS = 4, 100
"""The most that a logged connection is taken to hold: any connection, and one that is plainly busy."""
OPENING, SHORTEST_REQUEST, LONGEST_REQUEST = 600, 80, 600
"""In bytes: what a client sends before its first request, the least for each request, and the most for each packet."""


def is_closed(flows: np.ndarray) -> np.ndarray:
    return (flows["fwd_flags"] | flows["bwd_flags"]) & (f.FIN | f.RST) != 0


def held_open(flows: np.ndarray) -> np.ndarray:
    """Which flows are connections that were answered, and still stood SNAPSHOT_AFTER from their start."""
    lasted = np.where(flows["validity"] & f.EARLY, ~is_closed(flows), flows["duration"] > f.SNAPSHOT_AFTER)
    return (flows["protocol"] == f.TCP) & (flows["bwd_packets"] > 0) & lasted


def failed(flows: np.ndarray) -> np.ndarray:
    """Which flows were refused or unanswered, where the sensor could have seen an answer."""
    refused = (flows["bwd_flags"] & (f.RST | f.SYN) == f.RST) & (flows["fwd_bytes"] == 0)
    unanswered = (flows["bwd_packets"] == 0) & (flows["validity"] & f.ONE_WAY == 0)
    return (flows["bwd_bytes"] == 0) & (refused | unanswered)


def requests(flows: np.ndarray) -> np.ndarray:
    """A tool may put many requests in one connection. A log does not say how many, so there it is a guess."""
    sent, size = flows["fwd_packets"], flows["fwd_bytes"]
    # Ten or more packets a second that are not full segments are likely requests, as far as their bytes go.
    rapid = (size <= LONGEST_REQUEST * sent) & (sent * (f.SECOND / 10) >= flows["duration"])
    most = np.clip(rapid * (size - OPENING) / SHORTEST_REQUEST, FEW_REQUESTS, MOST_REQUESTS)
    logged = np.clip(exchanges(flows), 1, most)
    return np.where(flows["validity"] & f.HAS_SHAPE, np.maximum(flows["turns"] / 2, 1), logged)


def exchanges(flows: np.ndarray) -> np.ndarray:
    """How many requests and replies a connection's packets would be, with an acknowledgement for each."""
    return np.minimum(flows["fwd_packets"], flows["bwd_packets"]) / 2 - 2
