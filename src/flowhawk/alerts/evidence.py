"""How much flagged traffic makes an incident, and how sure its alert is."""

import math

import numpy as np

from flowhawk.model.judge import BENIGN_CODE, SENSITIVITIES, Judge
from flowhawk.schema.flow import SECOND

WINDOW = 1800 * SECOND
"""Evidence counts towards an incident for this long."""
NEEDED = {"scan": 12.0, "dos": 16.0, "brute-force": 6.0, "web": 8.0, "bot": 24.0, "anomaly": 40.0}
NEEDED_OTHERWISE = 5.0
"""The weight of flagged flows that opens an incident. A flow that the model is sure of weighs 1..."""
TURNS_A_FLOW = 16
"""...and one with many requests weighs 1 for each this many turns, since a tool may use a single connection."""
SURE = 4.0
"""Log-odds at which a flow has its full weight."""
SUSPECT_SCORE = 0.005
"""An attack's first flows come before any pattern. Those that score this much join its incident, without weight."""


def log_odds(scores: np.ndarray, judge: Judge) -> np.ndarray:
    """The model's own log-odds, whatever the sensitivity."""
    scores = np.clip(scores.astype(np.float64), 1e-4, 1 - 1e-4)
    return np.log(scores / (1 - scores)) - SENSITIVITIES[judge.sensitivity]


def weights(records: np.ndarray, judge: Judge) -> np.ndarray:
    """Each flow's share of the evidence that its family needs."""
    needed = np.array([NEEDED.get(name, NEEDED_OTHERWISE) for name in judge.names])[records["suspect"]]
    sureness = np.clip((log_odds(records["score"], judge) + SENSITIVITIES[judge.sensitivity]) / SURE, 0, 1)
    size = np.clip(records["flow"]["turns"] / TURNS_A_FLOW, 1, 2 * needed)
    return sureness * size / needed * (records["verdict"] != BENIGN_CODE)


def opening(starts: np.ndarray, shares: np.ndarray) -> tuple[int, int] | None:
    """The first and last of the earliest flows that are evidence enough within one window."""
    sums = np.concatenate(([0], np.cumsum(np.round(shares * 1024))))  # Whole numbers add up alike in any batching.
    firsts = np.searchsorted(starts, starts - WINDOW)
    enough = np.flatnonzero(sums[1:] - sums[firsts] >= 1024)
    return (int(firsts[enough[0]]), int(enough[0])) if len(enough) else None


def confidence(judge: Judge, strength: float, flows: int) -> float:
    """The chance that the incident is real and rightly named, from its flows' mean log-odds and their number.
    A model that was not calibrated on incidents gives its flows' mean score."""
    settings = judge.model.hosts.settings if judge.model.hosts else {}
    bias, by_strength, by_size = settings.get("calibration", (0.0, 1.0, 0.0))
    return round(min(1 / (1 + math.exp(-bias - by_strength * strength - by_size * math.log(flows))), 0.99), 2)
