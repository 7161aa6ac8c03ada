"""Labelled flows as the host model's recipe takes them: one recording for each run, file or label."""

from dataclasses import dataclass

import numpy as np

SNAPSHOT, WHOLE, SPLIT = "look", "whole", "split"
"""The views of traffic: as `detect` sees its packets, as a flow log has it, and as older CICFlowMeters cut it up."""
EXPORTED, SAMPLED = "exported", "sampled"
"""Two more views of the lab's runs: as a router exports all their packets, and as it exports a sample of them."""
LAB, EVERYDAY, CAPTURES = "own runs", "everyday", "captures"
"""The sources that were recorded as packets: our lab, ordinary applications, and a user's network."""


@dataclass
class Recording:
    """One run, file or label, in one view."""

    source: str
    """One of the three above, a data set, or a network of flow logs."""
    name: str
    kind: str
    family: str
    view: str
    flows: np.ndarray
    attack: np.ndarray
    split: str = "train"
    tool: str = ""

    @property
    def has_snapshots(self) -> bool:
        """Whether its packets were at hand, so that there is a true snapshot view of it."""
        return self.source in (LAB, EVERYDAY, CAPTURES)


def view_of(dialect: str) -> str:
    """The view that a table of this dialect gives."""
    return SPLIT if dialect in ("cic2017", "cic2018", "cicflowmeter4") else WHOLE
