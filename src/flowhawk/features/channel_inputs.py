"""What the channel model is told: a channel's calls, their first packets, and what the site knows of its two ends.

Addresses, clock times and port numbers are not among it.
"""

from collections.abc import Callable

import numpy as np

from flowhawk.features import channels as c
from flowhawk.features import domains as d
from flowhawk.features.naming import LOOKUPS_SEEN, NAMES_SEEN
from flowhawk.schema import flow as f
from flowhawk.schema import hints

SETTING = np.dtype(
    [
        ("others", "f4"),  # other hosts that call the destination
        ("neighbours", "f4"),  # other hosts that call its /24 or /64, if it is outside
        ("rivals", "f4"),  # the site's hosts that have a channel to a place that no ranking lists; this is not an input
        ("calls", "f4"),  # all that it has made
        ("known_for", "f4"),  # seconds for which the site knew the destination before this channel began
        ("generated", "f4"),  # from the name model
        ("port", "u2"),
        ("protocol", "u1"),
        ("popularity", "u1"),
        ("traits", "u1"),
        ("names_seen", "u1"),
        ("named", "?"),
        ("inside", "?"),  # the target is one of our own hosts
        ("cloud", "?"),
    ]
)
"""A channel's setting: what the site knows of its destination and its source, apart from the calls themselves."""

Measure = Callable[[np.ndarray], np.ndarray]


def _log(name: str, ceiling: float, unit: float = 1) -> Measure:
    """From 0 to 2. Values stop at the ceiling, so that a sensor of any age gives none that training lacked."""
    return lambda rows: 2 * np.log1p(np.clip(rows[name], 0, ceiling) / unit) / np.log1p(ceiling / unit)


def _bit(name: str, bit: int) -> Measure:
    return lambda rows: rows[name] & bit != 0


def _change(name: str, floor: float) -> Measure:
    """How much a call differs from the one before, on a scale that tells a clock from a little jitter."""

    def measure(calls: np.ndarray) -> np.ndarray:
        before = np.concatenate((calls[name][:, :1], calls[name][:, :-1]), axis=1)
        return np.log1p(200 * np.abs(calls[name] - before) / (calls[name] + before + floor)) / 2.5

    return measure


SETTING_INPUTS: dict[str, Measure] = {
    "others": _log("others", 16),
    "neighbours": _log("neighbours", 16),
    "calls": _log("calls", 512, 24),
    "known_for": _log("known_for", 86_400, 600),
    "generated": lambda rows: rows["generated"],
    "web_port": lambda rows: np.isin(rows["port"], (80, 443)),
    "service_port": lambda rows: rows["port"] < 1024,
    "tcp": lambda rows: rows["protocol"] == f.TCP,
    "listed": lambda rows: rows["popularity"] >= d.LISTED,
    "popular": lambda rows: rows["popularity"] == d.POPULAR,
    "hosted": _bit("traits", d.HOSTED),
    "local_name": _bit("traits", d.LOCAL),
    "literal_name": _bit("traits", d.LITERAL),
    "resolved": _bit("traits", d.RESOLVED),
    "names_seen": _bit("names_seen", NAMES_SEEN),
    "lookups_seen": _bit("names_seen", LOOKUPS_SEEN),
    "named": lambda rows: rows["named"],
    "inside": lambda rows: rows["inside"],
    "cloud": lambda rows: rows["cloud"],
}

CALL_INPUTS: dict[str, Measure] = {
    "gap": _log("gap", 14_400),
    "sent": _log("sent", 1e6, 10),
    "received": _log("received", 1e6, 10),
    "duration": _log("duration", 3600, 0.1),
    "accepted": _bit("marks", c.ACCEPTED),
    "refused": _bit("marks", c.REFUSED),
    "opened": _bit("marks", c.OPENED),
    "within": _bit("marks", c.WITHIN),
    "flows": _log("flows", 32),
    "early": _bit("marks", c.EARLY),
    "gap_change": _change("gap", 0.01),
    "sent_change": _change("sent", 1),
    "received_change": _change("received", 1),
    "http": _bit("hints", hints.HTTP),
    "tls": _bit("hints", hints.TLS),
    "dialogue": _bit("hints", hints.SSH | hints.DIALOGUE),
    "submits": _bit("hints", hints.SUBMITS),
}
PREDICTED = 3
"""The model predicts this many of a call's first inputs from the calls before it."""

PACKET_INPUTS: dict[str, Measure] = {
    "size": lambda calls: np.log1p(np.minimum(np.abs(calls["sizes"], dtype=np.float32), 1400)) / 4,
    "direction": lambda calls: np.sign(calls["sizes"]),
    "gap": lambda calls: calls["gaps"] / 100,
    "opening": _bit("packet_flags", f.SYN),
    "closing": _bit("packet_flags", f.FIN | f.RST),
}


def _stacked(measures: dict[str, Measure], rows: np.ndarray) -> np.ndarray:
    return np.stack([measure(rows) for measure in measures.values()], axis=-1, dtype=np.float32, casting="unsafe")


def channel_inputs(channels: np.ndarray, settings: np.ndarray) -> dict[str, np.ndarray]:
    """By the names of the graph's inputs. `present` is 0 for the places before a channel's first kept call."""
    present = (np.arange(c.CALLS) >= c.CALLS - channels["kept"].astype(np.int64)[:, None]).astype(np.float32)
    return {
        "setting": _stacked(SETTING_INPUTS, settings),
        "calls": _stacked(CALL_INPUTS, channels["calls"]) * present[..., None],
        "packets": _stacked(PACKET_INPUTS, channels["calls"]),
        "present": present,
    }
