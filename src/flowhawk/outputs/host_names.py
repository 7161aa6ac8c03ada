"""What the site's own hosts are called: by the configuration, else by DHCP, else by DNS answers."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from flowhawk.schema.addresses import PRIVATE
from flowhawk.schema.flow import address_text, within
from flowhawk.schema.names import ANSWER, HOST_NAME

MOST_NAMES = 20_000
"""How many names are kept from each origin. Past this, the one that was seen longest ago goes."""
CONFIGURED, DHCP, DNS = 0, 1, 2
"""Origins of a name, the most trusted first."""
MOST_VOTES = 100
"""A name's lead is capped, so that a host that is renamed in DNS takes its new name within this many answers."""


class HostNames:
    """Names are strangers' text, and any DNS server can give one of our addresses in its answers."""

    def __init__(self) -> None:
        self._home: tuple[str, ...] = PRIVATE
        self._names: dict[int, dict[str, str]] = {CONFIGURED: {}, DHCP: {}, DNS: {}}
        self._votes: dict[str, int] = {}

    def configure(self, home: Iterable[str], hosts: Mapping[str, str]) -> None:
        self._home, self._names[CONFIGURED] = (*PRIVATE, *home), dict(hosts)

    def get(self, address: str) -> str:
        """The host's best name, or an empty one."""
        return next((names[address] for names in self._names.values() if address in names), "")

    def add(self, records: np.ndarray) -> dict[tuple[str, int], str]:
        """Take NAME records. Return the names of the hosts in them, by address and origin."""
        named = {}
        for origin, kind, end in (DHCP, HOST_NAME, "client"), (DNS, ANSWER, "address"):
            at = np.flatnonzero(records["kind"] == kind)
            hi, lo = records[f"{end}_hi"][at], records[f"{end}_lo"][at]
            if origin == DNS and len(at):
                at = at[np.logical_or.reduce([within(hi, lo, network) for network in self._home])]
            seen = Counter(records[[f"{end}_hi", f"{end}_lo", "name"]][at[::-1]].tolist())
            for (*halves, name), count in reversed(seen.items()):
                if name:
                    address = address_text(*halves)
                    named[address, origin] = self._learn(origin, address, name.decode("ascii", "replace"), count)
        return named

    def include(self, other: "HostNames") -> None:
        """Take the names that were learnt in another process."""
        for origin in (DHCP, DNS):
            for address, name in other._names[origin].items():
                self._learn(origin, address, name, other._votes.get(address, 0))

    def _learn(self, origin: int, address: str, name: str, count: int) -> str:
        names = self._names[origin]
        known = names.pop(address, name)
        if origin == DNS:
            # A majority vote, so that one stray answer does not rename a host.
            votes = self._votes.get(address, 0) + (count if name == known else -count)
            name = name if votes < 0 else known
            self._votes[address] = min(abs(votes), MOST_VOTES)
        names[address] = name
        if len(names) > MOST_NAMES:
            del names[oldest := next(iter(names))]
            if origin == DNS:
                del self._votes[oldest]
        return name
