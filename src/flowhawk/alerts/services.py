"""Services in words, such as tcp/22."""

from functools import lru_cache

from flowhawk.schema.flow import ICMP, ICMPV6, SCTP, TCP, UDP

PROTOCOLS = {"tcp": TCP, "udp": UDP, "icmp": ICMP, "icmpv6": ICMPV6, "sctp": SCTP}
PROTOCOL_NAMES = {number: name for name, number in PROTOCOLS.items()}


@lru_cache(1 << 12)
def service_name(service: int) -> str:
    """`service` has the protocol above its 16 bits of port."""
    protocol, port = divmod(service, 1 << 16)
    return PROTOCOL_NAMES.get(protocol, f"ip-{protocol}") + (f"/{port}" if protocol in (TCP, UDP) else "")


def protocol_and_port(service: str) -> tuple[int, int]:
    """The numbers in a text from `service_name`."""
    name, _, port = service.partition("/")
    return PROTOCOLS.get(name) or int(name.removeprefix("ip-")), int(port or 0)
