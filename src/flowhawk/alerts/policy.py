"""What a site has said of its own addresses."""

from dataclasses import dataclass

import numpy as np

from flowhawk.schema.flow import within


@dataclass(frozen=True)
class Allow:
    """Traffic that raises no alert. A field that is left empty matches everything."""

    network: str | None = None
    side: str = "source"
    """Which end must lie in the network: "source", "target" or "either"."""
    ports: tuple[int, ...] = ()
    families: tuple[str, ...] = ()

    def matches(self, flows: np.ndarray, families: np.ndarray) -> np.ndarray:
        matched = np.full(len(flows), self.network is None)
        for side, end in (("source", "src"), ("target", "dst")):
            if self.network and self.side in (side, "either"):
                matched |= within(flows[f"{end}_hi"], flows[f"{end}_lo"], self.network)
        if self.ports:
            matched &= np.isin(flows["dport"], self.ports)
        if self.families:
            matched &= np.isin(families, self.families)
        return matched


@dataclass(frozen=True)
class Policy:
    allow: tuple[Allow, ...] = ()
    home: tuple[str, ...] = ()
    """The site's own ranges. An attack that comes from one is a step graver, since that host may be taken over."""

    def is_home(self, flows: np.ndarray) -> bool:
        """Whether all these flows come from the site's own hosts."""
        inside = np.zeros(len(flows), bool)
        for network in self.home:
            inside |= within(flows["src_hi"], flows["src_lo"], network)
        return bool(inside.all())
