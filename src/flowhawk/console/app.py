"""The console's addresses, and what each does."""

import os
import sqlite3
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from flowhawk.console import views
from flowhawk.console.downloads import evidence_path, incident_json
from flowhawk.console.guard import Guard
from flowhawk.outputs.page import Page
from flowhawk.outputs.store.database import now, transaction
from flowhawk.outputs.store.marks import set_handled, set_status
from flowhawk.outputs.store.reading import Reader
from flowhawk.schema.errors import InputError
from flowhawk.schema.files import Files

View = Callable[[Reader, Request], dict[str, Any]]
PAGES: dict[str, View] = {
    "/": views.overview,
    "/hosts": views.hosts,
    "/hosts/{address}": views.host,
    "/incidents": views.incidents,
    "/incidents/{id:int}": views.incident,
    "/hunting": views.hunting,
    "/suppressions": views.suppressions,
    "/sensors": views.sensors,
}
"""Each view has a template of its name."""


class Console:
    """It answers one request at a time, on one connection to the store."""

    def __init__(self, connection: sqlite3.Connection, token: str) -> None:
        self.files = Files()
        """How evidence is opened."""
        self._connection = connection
        connection.execute(f"PRAGMA mmap_size = {1 << 30}")
        self._page = Page("console", ["findings"], ["flowhawk.console"], [view.__name__ for view in PAGES.values()])
        routes = [
            *(Route(path, self._showing(view)) for path, view in PAGES.items()),
            Route("/incidents/{id:int}/incident.json", self._json),
            Route("/incidents/{id:int}/evidence.pcapng", self._evidence),
            Route("/incidents/{id:int}/{status}", self._mark, methods=["POST"]),
            Route("/hosts/{address}/handled", self._mark_host, methods=["POST"]),
        ]
        problems = dict.fromkeys([HTTPException, InputError, sqlite3.DatabaseError], self._problem)
        policy = (
            f"default-src 'none'; style-src 'sha256-{self._page.style_hash}'; img-src data:; connect-src 'self'; "
            f"script-src 'sha256-{self._page.script_hash}'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
        )
        headers = {
            "Content-Security-Policy": policy,
            "Cross-Origin-Opener-Policy": "same-origin",
            "Cross-Origin-Resource-Policy": "same-origin",
            "Referrer-Policy": "same-origin",  # Under no-referrer, a form's Origin would be null.
            "X-Content-Type-Options": "nosniff",
            "Cache-Control": "no-store",
        }
        self.app = Guard(Starlette(routes=routes, exception_handlers=problems), token, headers, self._login)

    def _showing(self, view: View) -> Callable[[Request], Awaitable[Response]]:
        async def show(request: Request) -> Response:
            reader = Reader(self._connection)
            with transaction(self._connection, writes=False):
                page = self._page.render(
                    view.__name__,
                    **view(reader, request) | views.navigation(reader),
                    url=request.url,
                    now=now(),
                    has_evidence=self._has_evidence,
                    name_of=reader.name,
                    host_link="/hosts/{}".format,
                    incident_link="/incidents/{}".format,
                )
            return HTMLResponse(page)

        return show

    async def _json(self, request: Request) -> Response:
        stored = views.stored_incident(Reader(self._connection), request)
        return _download(incident_json(stored), f"incident-{stored.alert.incident}.json", "application/json")

    async def _evidence(self, request: Request) -> Response:
        path = evidence_path(views.stored_incident(Reader(self._connection), request))
        if not path or not self._has_evidence(path):
            raise HTTPException(404, "No packets are kept for this incident")
        with os.fdopen(self.files.open(path, os.O_RDONLY), "rb") as file:
            return _download(file.read(), path.name, "application/x-pcapng")

    def _has_evidence(self, path: Path) -> bool:
        try:
            os.close(self.files.open(path, os.O_RDONLY))
        except OSError:
            return False
        return True

    async def _mark(self, request: Request) -> Response:
        incident = views.incident_id(request)
        set_status(self._connection, incident, request.path_params["status"])
        return _back(request, f"/incidents/{incident}")

    async def _mark_host(self, request: Request) -> Response:
        host = views.host_address(request)
        set_handled(self._connection, host)
        return _back(request, f"/hosts/{host}")

    def _login(self, refused: bool) -> Response:
        return HTMLResponse(self._page.render("notice", problem="", refused=refused), 403)

    async def _problem(self, request: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            status, problem = error.status_code, error.detail
        else:
            status, problem = (400, str(error)) if isinstance(error, InputError) else (503, f"The store: {error}")
        return HTMLResponse(self._page.render("notice", problem=problem), status)


def _download(content: bytes, name: str, kind: str) -> Response:
    return Response(content, media_type=kind, headers={"Content-Disposition": f'attachment; filename="{name}"'})


def _back(request: Request, otherwise: str) -> Response:
    """Redirect to the console's page that the request came from."""
    page = request.headers.get("referer", "")
    return RedirectResponse(page if page.startswith(str(request.base_url)) else otherwise, 303)
