"""Who may use the console: a browser on this machine that has the token, and is on the console's own pages."""

import re
import secrets
from collections.abc import Callable
from urllib.parse import urlencode

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

COOKIE_SECONDS = 30 * 86_400

# Any port, since an SSH tunnel may use another. A page that rebinds its own name to loopback still sends that name.
_LOOPBACK = re.compile(r"(?:localhost|127\.0\.0\.1|\[::1\])(?::(\d{1,5}))?", re.IGNORECASE)


class Guard:
    """Every request passes through here, and every response gets `headers`."""

    def __init__(self, app: ASGIApp, token: str, headers: dict[str, str], login: Callable[[bool], Response]) -> None:
        self._app, self._token, self._headers, self._login = app, token, headers, login
        self._session = secrets.token_urlsafe(32)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(self._headers)
            await send(message)

        await (self._answer(Request(scope)) or self._app)(scope, receive, send_with_headers)

    def _answer(self, request: Request) -> Response | None:
        """The refusal or the redirect for this request, or None if it may pass."""
        headers = request.headers
        if not (host := _LOOPBACK.fullmatch(headers.get("host", ""))):
            return PlainTextResponse("The console answers only to localhost and 127.0.0.1.\n", 403)
        origin = f"http://{host[0]}"
        is_own = headers.get("sec-fetch-site", "none") in ("none", "same-origin")
        if not is_own or headers.get("origin", origin) != origin:
            return PlainTextResponse("The console refuses requests from other sites. Type its address yourself.\n", 403)
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if scheme.lower() in ("token", "bearer") and _same(given, self._token):
            return None
        cookie = f"flowhawk-{host[1] or 80}"  # Browsers share cookies between the ports of a host.
        if _same(request.query_params.get("token", "").strip(), self._token):
            return self._log_in(request, cookie) if "text/html" in headers.get("accept", "") else None
        if not _same(request.cookies.get(cookie, ""), self._session):
            return self._login("token" in request.query_params)
        if request.method not in ("GET", "HEAD") and "origin" not in headers:
            return PlainTextResponse("A change must come from the console's own pages.\n", 403)
        return None

    def _log_in(self, request: Request, cookie: str) -> Response:
        """A browser goes on to the same page, with the token out of its address bar."""
        query = urlencode([pair for pair in request.query_params.multi_items() if pair[0] != "token"])
        response = RedirectResponse(request.url.replace(query=query), 303)
        response.set_cookie(cookie, self._session, COOKIE_SECONDS, httponly=True, samesite="strict")
        return response


def _same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), secret.encode(errors="replace"))
