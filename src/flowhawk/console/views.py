"""What each page shows. A view gives its template's content."""

import ipaddress
from typing import Any, NamedTuple

import numpy as np
from starlette.exceptions import HTTPException
from starlette.requests import Request

from flowhawk.alerts.stories import shared_controllers
from flowhawk.console.downloads import evidence_path
from flowhawk.console.time_charts import around, flow_chart, incident_chart, traffic_chart
from flowhawk.outputs.store.activity import ALL_TRAFFIC
from flowhawk.outputs.store.database import now
from flowhawk.outputs.store.listing import since_time
from flowhawk.outputs.store.marks import marks, rule_of
from flowhawk.outputs.store.reading import Reader, Selection, Stored
from flowhawk.schema.families import ALERT_FAMILIES
from flowhawk.schema.flow import DAY

ROWS, STORIES = 50, 15
"""On one page."""
MOST_TERMS = 4
CHOICES = {
    "status": {"": "Open", "handled": "Handled", "false": "False", "all": "Any status"},
    "family": {"": "Any family"} | {family: family for family in ALERT_FAMILIES},
    "severity": {"": "Any severity", "2": "Medium and high", "1": "High only"},
    "since": {"": "Any time", "1h": "Last hour", "24h": "Last 24 hours", "7d": "Last 7 days", "30d": "Last 30 days"},
}

Content = dict[str, Any]


class Paging(NamedTuple):
    number: int
    size: int
    total: int

    @property
    def offset(self) -> int:
        return (self.number - 1) * self.size


def navigation(reader: Reader) -> Content:
    """What every page shows."""
    sensors = reader.sensors()
    return {
        "host_count": reader.count("hosts"),
        "suspect_count": reader.count("suspects"),
        "sensors": sensors,
        "ailing": [sensor for sensor in sensors if sensor.condition(now())[1] == "bad"],
    }


def overview(reader: Reader, request: Request) -> Content:
    waiting, stories = reader.find(Selection("open")), reader.stories(4)
    return {
        "stories": stories,
        "shared": shared_controllers(stories),
        "open_count": len(waiting),
        "high_count": int((waiting["severity"] == 1).sum()),
        "recent_count": len(reader.find(Selection(since=now() - DAY))),
        "latest": list(reader.incidents(waiting[~waiting["background"]][:8])),
        "chart": incident_chart(waiting, 14 * DAY),
        "traffic": flow_chart(reader),
        "noise": list(reader.incidents(waiting[waiting["background"]][:2])),
        "suspects": reader.suspects(4),
    }


def hosts(reader: Reader, request: Request) -> Content:
    paging = _paging(request, STORIES, reader.count("hosts"))
    stories = reader.stories(paging.size, paging.offset)
    return {"stories": stories, "shared": shared_controllers(stories), "paging": paging}


def host(reader: Reader, request: Request) -> Content:
    address = host_address(request)
    paging, rows = _page_of(reader.find(Selection(terms=(address,))), reader, request)
    return {
        "address": address,
        "story": reader.story(address),
        "rows": rows,
        "paging": paging,
        "chart": traffic_chart(reader, address, [row.alert for row in rows if row.status != "false"]),
        "suspects": reader.suspects(10, source=address),
    }


def incidents(reader: Reader, request: Request) -> Content:
    asked = {name: request.query_params.get(name, "") for name in ("q", *CHOICES)}
    if len(terms := tuple(asked["q"].split())) > MOST_TERMS:
        raise HTTPException(400, f"A search takes at most {MOST_TERMS} terms")
    selection = Selection(
        "" if asked["status"] == "all" else asked["status"] or "open",
        asked["family"],
        {"1": 1, "2": 2}.get(asked["severity"], 0),
        since_time(asked["since"], now()) if asked["since"] else None,
        terms=terms,
    )
    found = reader.find(selection)
    paging, rows = _page_of(found, reader, request)
    return {
        "asked": asked,
        "choices": {
            name: options | {asked[name]: options.get(asked[name], asked[name])} for name, options in CHOICES.items()
        },
        "rows": rows,
        "paging": paging,
        "chart": incident_chart(found, 90 * DAY),
    }


def incident(reader: Reader, request: Request) -> Content:
    stored = stored_incident(reader, request)
    alert = stored.alert
    address = (*alert.own_hosts, *(alert.targets if alert.target_count < alert.source_count else alert.sources))[0]
    return {
        "stored": stored,
        "alert": alert,
        "address": address,
        "chart": traffic_chart(reader, address, [alert], around(alert)),
        "rule": rule_of(alert),
        "evidence": evidence_path(stored),
    }


def hunting(reader: Reader, request: Request) -> Content:
    paging = _paging(request, ROWS, reader.count("suspects"))
    return {"suspects": reader.suspects(paging.size, paging.offset), "paging": paging}


def suppressions(reader: Reader, request: Request) -> Content:
    paging = _paging(request, ROWS, reader.count("marks"))
    return {"marks": marks(reader.connection, paging.size, paging.offset), "paging": paging}


def sensors(reader: Reader, request: Request) -> Content:
    return {"chart": traffic_chart(reader, ALL_TRAFFIC), "stored_count": reader.count("incidents")}


def incident_id(request: Request) -> int:
    return min(request.path_params["id"], 2**63 - 1)


def stored_incident(reader: Reader, request: Request) -> Stored:
    if stored := reader.incident(incident_id(request)):
        return stored
    raise HTTPException(404, "There is no such incident. It may have passed the store's limit of age or size")


def host_address(request: Request) -> str:
    try:
        return str(ipaddress.ip_address(request.path_params["address"].partition("%")[0]))
    except ValueError:
        raise HTTPException(404, "That is not a host's address") from None


def _page_of(found: np.ndarray, reader: Reader, request: Request) -> tuple[Paging, list[Stored]]:
    paging = _paging(request, ROWS, len(found))
    return paging, list(reader.incidents(found[paging.offset :][: paging.size]))


def _paging(request: Request, size: int, total: int) -> Paging:
    asked = request.query_params.get("page", "")[:9]
    return Paging(max(min(int(asked) if asked.isdecimal() else 1, -(-total // size)), 1), size, total)
