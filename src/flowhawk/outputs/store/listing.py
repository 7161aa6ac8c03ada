"""Stored incidents for `flowhawk incidents`: its filters, its lines and its JSON."""

import json
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import islice
from typing import Any, TextIO

from flowhawk.outputs.screen import Line, message, show
from flowhawk.outputs.store.reading import Reader, Stored
from flowhawk.outputs.terminal import SEVERITY_STYLES
from flowhawk.outputs.wording import SEVERITIES, moment, time_text
from flowhawk.schema.errors import InputError
from flowhawk.schema.flow import DAY, HOUR, MINUTE, SECOND
from flowhawk.schema.settings import network

_UNITS = {"s": SECOND, "m": MINUTE, "h": HOUR, "d": DAY, "w": 7 * DAY}
_AGO = re.compile(r"(\d{1,7}(?:\.\d+)?) ?(s|sec|second|m|min|minute|h|hour|d|day|w|week)s?(?: ago)?")
_PLAIN_FIELDS = (
    *("family", "kind", "message", "severity", "confidence", "reasons", "next_step", "sources", "targets", "ports"),
    *("source_count", "target_count", "flow_count", "names", "own_hosts", "controllers", "wireshark_filter"),
)
_HEADING = f"{'ID':>16}  {'LAST FLOW (UTC)':19}  {'STATUS':7}  {'SEVERITY':8}  WHAT"


def since_time(text: str, now: int) -> int:
    """A time ago such as 2h, "today", "yesterday", or an ISO date or time, which is UTC unless it says otherwise."""
    words = text.strip().lower()
    if ago := _AGO.fullmatch(words):
        return max(now - round(float(ago[1]) * _UNITS[ago[2][0]]), 0)
    if words in ("today", "yesterday"):
        return now - now % DAY - DAY * (words == "yesterday")
    try:
        when = datetime.fromisoformat(words.upper().removesuffix(" UTC"))
    except ValueError as error:
        raise InputError(f"--since takes 30m, 2h, 7d, today, 2026-03-01 or '2026-03-01 08:00', not {text!r}") from error
    return round(when.replace(tzinfo=when.tzinfo or UTC).timestamp() * SECOND)


def host_term(text: str, reader: Reader) -> str:
    """A mistyped address must not look like a host without incidents."""
    return text if reader.hosts_named(text) else network(text)


def as_object(stored: Stored) -> dict[str, Any]:
    alert = stored.alert
    return {
        "id": alert.incident,
        "status": stored.status,
        **{name: getattr(alert, name) for name in _PLAIN_FIELDS},
        "start": moment(alert.start).isoformat(),
        "end": moment(alert.end).isoformat(),
        "closed": alert.status == "closed",
        "background": alert.background,
        "sensor": stored.sensor,
    }


def print_json(incidents: Iterable[Stored], stream: TextIO) -> None:
    """One incident a line."""
    stream.write("[")
    for number, stored in enumerate(incidents):
        stream.write(("," if number else "") + "\n" + json.dumps(as_object(stored)))
    stream.write("\n]\n")


def print_lines(incidents: Iterable[Stored], stream: TextIO) -> None:
    lines, heading = map(_line, incidents), [[(_HEADING, "dim")]]
    while some := list(islice(lines, 1000)):
        show(heading + some, stream)
        heading = []
    if heading:
        message("No incidents.")


def _line(stored: Stored) -> Line:
    alert, is_open = stored.alert, stored.status == "open"
    return [
        (f"{alert.incident:>16}  {time_text(alert.end)}  {stored.status:7}  ", "" if is_open else "dim"),
        (f"{SEVERITIES[alert.severity]:8}  ", SEVERITY_STYLES[alert.severity] if is_open else "dim"),
        (f"{alert.kind}: {alert.message}", "" if is_open else "dim"),
    ]
