"""Web servers for the made-up site: nginx, and Python's own with HTTP/1.0 or 1.1."""

import ssl
import time
from collections.abc import Callable
from dataclasses import dataclass
from http.server import SimpleHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qs, urlsplit

from lab.addresses import endpoint
from lab.namespaces import Host
from lab.sandbox import PASSWORD, SCRATCH, USER, scratch_file
from lab.servers.daemons import counter, log_path, start_daemon
from lab.servers.site import CERTIFICATE, ROOT, add_prefix
from lab.servers.sockets import serve_tcp
from lab.stage import Stage

SOFTWARE = ("nginx", "nginx", "nginx", "python-1.0", "python-1.1")


@dataclass(frozen=True)
class Site:
    address: str
    port: int
    tls: bool
    #: How many requests the server has logged.
    requests: Callable[[], int] = lambda: 0
    prefix: str = ""

    @property
    def url(self) -> str:
        return f"{'https' if self.tls else 'http'}://{endpoint(self.address, self.port)}{self.prefix}"


def serve_site(stage: Stage, *, tls_share: float = 0.3, software: tuple[str, ...] = SOFTWARE, port: int = 0) -> Site:
    """Start a seeded choice of web server on the target."""
    choose = stage.choose
    tls = choose.chance("tls", tls_share)
    unusual = stage.rng.randint(1025, 30_000)
    port = port or choose.one("port", (443, 443, 443, 8443, unusual) if tls else (80, 80, 80, 8080, 8000, unusual))
    name = choose.one("server", software)
    stage.public_site = port, tls
    prefix = add_prefix(choose.count("prefix", 30, 420)) if choose.chance("long_requests", 0.55) else ""
    if name != "nginx":
        return Site(stage.server, port, tls, _start_python(stage, port, tls, name.removeprefix("python-")), prefix)
    tuning = (
        f"keepalive_timeout {choose.option('keepalive_timeout', (75, 75, 15, 5))};"
        f"keepalive_requests {choose.option('keepalive_requests', (1000, 1000, 100))};"
        f"client_header_timeout {choose.option('header_timeout', (60, 60, 20))};"
    )
    # nginx answers for a file without waiting for the body. A mirror makes it wait, as for an application.
    if choose.one("reads_body", (True, True, True, False)):
        tuning += "location ~ /login$ { mirror /sink; } location = /sink { internal; return 204; }"
    return Site(stage.server, port, tls, start_nginx(stage.target, {port: tls}, tuning), prefix)


def start_nginx(host: Host, ports: dict[int, bool], tuning: str = "", upstreams: str = "") -> Callable[[], int]:
    """Serve the site on each port, with TLS or not. Returns a count of the requests."""
    name = f"nginx-{host.address()}"
    first = next(iter(ports))
    log = log_path(name, first)
    listen = "".join(f"listen [::]:{port} ipv6only=off{' ssl' * tls};" for port, tls in ports.items())
    accounts = scratch_file("accounts", f"{USER}:{{PLAIN}}{PASSWORD}")
    config = scratch_file(
        f"{name}.conf",
        f"daemon off; master_process off; user root; pid {SCRATCH}/{name}.pid; error_log stderr crit;",
        "events { worker_connections 4096; }",
        f"http {{ {upstreams} server {{ {listen} {tuning} root {ROOT}; access_log {log}; sendfile on;",
        f"ssl_certificate {CERTIFICATE}; ssl_certificate_key {CERTIFICATE}; ssl_protocols TLSv1.2 TLSv1.3;",
        # nginx refuses a POST to a file; this answers it with the file, as a login form would.
        "error_page 404 /missing.html; error_page 405 =200 $uri;",
        f"location /private {{ auth_basic lab; auth_basic_user_file {accounts}; }} }} }}",
    )
    start_daemon(host, f"nginx -c {config}", first, log)
    return counter(log, "HTTP/")


class SiteHandler(SimpleHTTPRequestHandler):
    """The stock file server, with a login form and `?wait=SECONDS`. It never closes an idle connection."""

    requests: list[str]
    think_time = 0.0

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments, directory=str(ROOT))

    def do_GET(self) -> None:
        time.sleep(self.think_time + float(parse_qs(urlsplit(self.path).query).get("wait", ["0"])[0]))
        if self.path.startswith("/private"):
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="lab"')
            self.send_header("Content-Length", "0")
            self.end_headers()
        else:
            super().do_GET()

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.do_GET()

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        self.requests.append(self.requestline)

    def log_message(self, format: str, *args: Any) -> None:
        """Stay quiet: `log_request` keeps the count."""


def _start_python(stage: Stage, port: int, tls: bool, version: str) -> Callable[[], int]:
    class Handler(SiteHandler):
        protocol_version = f"HTTP/{version}"
        think_time = stage.choose.option("think_time", (0, 0, 0.005, 0.03, 0.15))

    Handler.requests = []
    context = None
    if tls:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(CERTIFICATE)
    serve_tcp(stage.target, port, Handler, context, backlog=stage.choose.option("backlog", (5, 128, 128)))
    return lambda: len(Handler.requests)
