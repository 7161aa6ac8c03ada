"""Numbers, times and users' text, as people read them."""

from datetime import UTC, datetime, timedelta

from flowhawk.schema import text as amounts
from flowhawk.schema.flow import ICMP, ICMPV6, SCTP, SECOND, TCP, UDP

LAST_TIME = 253_402_300_799 * SECOND
"""The end of the year 9999, the last time that Python can format. A damaged file can hold a later one."""

SEVERITIES = {1: "high", 2: "medium", 3: "low"}
PROTOCOLS = {ICMP: "ICMP", TCP: "TCP", UDP: "UDP", 47: "GRE", 50: "ESP", ICMPV6: "IPv6-ICMP", SCTP: "SCTP"}
"""As Suricata spells them."""
PORTED = (TCP, UDP, SCTP)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def moment(time: int) -> datetime:
    return _EPOCH + timedelta(microseconds=min(max(int(time), 0), LAST_TIME))


def time_text(time: int) -> str:
    return f"{moment(time):%Y-%m-%d %H:%M:%S}"


def duration_text(duration: float) -> str:
    return amounts.time_text(duration / SECOND)


def short_number(number: float, unit: str = "") -> str:
    """Three digits and a prefix: 12.3k, or with a unit 12.3 kB."""
    prefixes = ["", "k", "M", "G", "T", "P", "E"]
    while abs(number) >= 999.5 and len(prefixes) > 1:
        number /= 1000
        prefixes.pop(0)
    return f"{number:.3g}{' ' if unit else ''}{prefixes[0]}{unit}"


def confidence_text(confidence: float) -> str:
    """Never 100%: the model is not certain of anything."""
    return f"{min(confidence, 0.99):.0%}"


def share_text(part: float, whole: float) -> str:
    """A percentage that is 0% only for none, and 100% only for all."""
    if part in (0, whole):
        return "100%" if part else "0%"
    return "<0.1%" if part < whole / 1000 else ">99.9%" if part > whole * 0.999 else f"{part / whole:.1%}"


def span_text(start: int, end: int) -> str:
    """Two times, the second without its date if that is the same."""
    first, last = time_text(start), time_text(end)
    return f"{first} UTC" if first == last else f"{first} to {last.removeprefix(first[:11])} UTC"


def protocol_text(protocol: int) -> str:
    return PROTOCOLS.get(int(protocol), f"{protocol:03d}")


def printable(text: str) -> str:
    """Spell out control characters, so that a name from a user's file cannot steer a terminal or forge a line."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
