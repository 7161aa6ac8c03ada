"""The lab's address plan. Every block is reserved for documentation or benchmarks."""

from dataclasses import dataclass
from ipaddress import ip_network

#: The only ranges that a lab host may own, route to or forge (RFC 5737, 2544 and 3849).
RESERVED = tuple(
    ip_network(cidr)
    for cidr in (
        "192.0.2.0/24",
        "198.51.100.0/24",
        "203.0.113.0/24",
        "198.18.0.0/15",
        "2001:db8::/32",
    )
)


def require_reserved(cidr: str) -> str:
    """Return an address or block unchanged, or refuse it if it could be someone's."""
    block = ip_network(cidr, strict=False)
    if not any(block[0] in allowed and block[-1] in allowed for allowed in RESERVED):
        raise ValueError(f"{cidr} is outside {', '.join(map(str, RESERVED))}")
    return cidr


@dataclass(frozen=True)
class Block:
    """A role's addresses, in both IP versions."""

    v4: str
    v6: str

    def cidr(self, version: int) -> str:
        return self.v4 if version == 4 else self.v6

    def address(self, version: int, number: int) -> str:
        return str(ip_network(self.cidr(version))[number])


#: The link that every host is plugged into.
LINK = Block("192.0.2.0/24", "2001:db8:1::/64")
#: Answered by the target host: the servers that a run is about.
TARGETS = Block("198.18.0.0/22", "2001:db8:2::/118")
#: Answered by the elsewhere host: the sites and the resolver of ordinary traffic.
ELSEWHERE = Block("203.0.113.0/24", "2001:db8:3::/120")
#: The many sources of a distributed flood, or the many clients of a busy server.
CROWD = Block("198.19.0.0/16", "2001:db8:4::/112")

RESOLVER = ELSEWHERE.address(4, 53)


def endpoint(address: str, port: int) -> str:
    """Spell an address and port as a URL does."""
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"
