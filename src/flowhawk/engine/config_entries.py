"""The parts of a configuration file that repeat: allow-list entries, detectors and host names."""

import ipaddress
import re
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Any

from msgspec import Meta

from flowhawk.alerts.allow import Allow
from flowhawk.alerts.services import PROTOCOLS
from flowhawk.schema.errors import InputError
from flowhawk.schema.flow import SECOND, address_range, address_text
from flowhawk.schema.settings import Network, Networks, Positive, Text, Then, checked, choice, one_of

DETECTOR_KEYS = {"window": Positive, "threshold": Positive}


def _ports(span: int | str) -> range:
    first, dash, last = (part.strip() for part in str(span).partition("-"))
    last = last if dash else first
    if not (first.isdecimal() and last.isdecimal() and int(first) <= int(last) <= 65535):
        raise InputError(f'{span!r} is not a port, or a range of ports such as "8000-8100"')
    return range(int(first), int(last) + 1)


def _protocol(protocol: int | str) -> int:
    return protocol if isinstance(protocol, int) else PROTOCOLS[one_of("protocol", protocol, PROTOCOLS)]


def _domain(text: str) -> str:
    try:
        domain = text.strip().lower().removeprefix("*").strip(".").encode("idna").decode()
    except UnicodeError:
        domain = ""
    if not re.fullmatch(r"([a-z0-9_-]+\.)*[a-z][a-z0-9_-]*", domain):
        raise InputError(f"{text!r} is not a domain such as example.com")
    return domain


def _expiry(day: date) -> int:
    """The end of the day, in UTC."""
    return int(datetime.combine(day, time(), UTC).timestamp() + timedelta(days=1).total_seconds()) * SECOND


Ports = Annotated[tuple[int | str, ...], Meta(description='a list such as [22, "8000-8100"]'), Then(_ports)]
Protocol = Annotated[
    Annotated[int, Meta(ge=0, le=255)] | str, Meta(description='a name such as "tcp", or its number'), Then(_protocol)
]
Families = Annotated[tuple[str, ...], Meta(description="a list of families in quotes")]
Domains = Annotated[tuple[str, ...], Meta(description="a list of domains in quotes"), Then(_domain)]
Expiry = Annotated[date, Meta(description="a date such as 2027-03-31"), Then(_expiry)]
Side = Annotated[Text, choice("side", ("source", "target", "either"))]
ALLOW_KEYS = {
    "network": Network,
    "side": Side,
    "sources": Networks,
    "targets": Networks,
    "ports": Ports,
    "protocol": Protocol,
    "families": Families,
    "domains": Domains,
    "expires": Expiry,
}


def allow_entry(**keys: Any) -> Allow:
    """An [[allow]] entry, from its checked keys."""
    if not any(value != () for key, value in keys.items() if key not in ("side", "expires")):
        raise InputError("an [[allow]] entry needs addresses, ports, domains or families, or would silence everything")
    if keys.keys() & {"network", "side"} and keys.keys() & {"sources", "targets"}:
        raise InputError("an [[allow]] entry takes either network and side, or sources and targets")
    keys["ports"] = tuple(port for span in keys.get("ports", ()) for port in span)
    return Allow(**keys)


def host_names(table: dict[str, Any]) -> dict[str, str]:
    """The [hosts] section, with each address spelt as alerts spell it."""
    names: dict[str, str] = {}
    for key, name in table.items():
        if isinstance(name, dict):  # TOML reads the dots of a bare key as nesting.
            names |= host_names({f"{key}.{part}": inner for part, inner in name.items()})
            continue
        try:
            address = str(ipaddress.ip_address(key.strip()))
        except ValueError as error:
            raise InputError(f'{key!r} under [hosts] is not an address; write "192.0.2.7" = "printer"') from error
        names[address_text(*divmod(address_range(address)[0], 1 << 64))] = checked(f"the name of {key}", Text, name)
    return names
