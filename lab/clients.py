"""Small clients in plain Python, of the kind that people write for themselves."""

import ftplib
import random
import socket
import ssl
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import cache
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from threading import Event

from lab.servers.logins import SYSTEM_PYTHON
from lab.servers.site import ASSETS, PAGES
from lab.servers.web import Site

TIMEOUT = 6
#: Commands that fetch a URL and keep nothing.
FETCHERS = {"curl": "curl -gsk -o /dev/null", "wget": "wget -q --no-check-certificate -O /dev/null"}


@cache
def _trusting_context() -> ssl.SSLContext:
    """The lab's certificate is self-signed, and new in each run."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context


def http_connection(site: Site, source: str = "", timeout: float = TIMEOUT) -> HTTPConnection:
    bound = (source, 0) if source else None
    if site.tls:
        return HTTPSConnection(
            site.address, site.port, timeout=timeout, source_address=bound, context=_trusting_context()
        )
    return HTTPConnection(site.address, site.port, timeout=timeout, source_address=bound)


def request(connection: HTTPConnection, path: str, body: bytes | None = None, padding: int = 0) -> None:
    """GET, or POST a body. Padding stands for cookies and a browser's other headers."""
    headers = {"Cookie": "c" * padding} if padding else {}
    try:
        connection.request("GET" if body is None else "POST", path, body, headers)
        connection.getresponse().read()
    except (OSError, HTTPException):
        connection.close()  # the next request reconnects, as real clients do


def fetch(
    site: Site,
    *paths: str,
    body: bytes | None = None,
    padding: int = 0,
    source: str = "",
    pause: float = 0,
    until: Event | None = None,
) -> None:
    """Make these requests on one connection, or as many as fit before `until` is set, and close it."""
    until = until or Event()
    with closing(http_connection(site, source)) as connection:
        for path in paths:
            request(connection, path, body, padding)
            if until.wait(pause):
                return


def load_page(rng: random.Random, sites: list[Site], source: str = "") -> list[HTTPConnection]:
    """Load a page as a browser does: the document, then assets over up to six connections a site.

    The first site is the page's own. Returns the connections, still open.
    """
    padding = rng.randint(250, 1_100)
    connections = [http_connection(sites[0], source) for _ in range(rng.choice((1, 1, 2, 4, 6, 6)))]
    connections += [http_connection(site, source) for site in sites[1:] for _ in range(rng.choice((1, 1, 1, 2)))]
    request(connections[0], f"/page{rng.randrange(PAGES)}.html", padding=padding)
    # An empty share is a connection opened in advance and never used.
    shares = [[rng.randrange(ASSETS + 2) for _ in range(rng.choice((0, 1, 1, 1, 2, 3, 6)))] for _ in connections]

    def load(connection: HTTPConnection, assets: list[int]) -> None:
        if connection.sock is None:
            with suppress(OSError):
                connection.connect()
        for asset in assets:
            request(connection, f"/assets/{asset}.png", padding=padding)

    with ThreadPoolExecutor(len(connections)) as pool:
        list(pool.map(load, connections, shares))
    return connections


def close_all(connections: list[HTTPConnection]) -> None:
    for connection in connections:
        connection.close()


def look_up(name: str, version: int) -> str:
    """Ask the system's resolver for both kinds of address, and keep one."""
    family = socket.AF_INET if version == 4 else socket.AF_INET6
    answers = socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)
    for found, *_, address in answers:
        if found == family:
            return str(address[0])
    raise socket.gaierror(f"{name} has no IPv{version} address")


def knock(address: str, port: int, timeout: float = 1, say: bytes = b"", listen: bool = False) -> None:
    """Connect, perhaps exchange one message, and close."""
    with socket.create_connection((address, port), timeout) as connection:
        connection.sendall(say)
        if listen:
            connection.recv(65536)


def try_ftp_login(address: str, port: int, user: str, password: str) -> None:
    with closing(ftplib.FTP(timeout=TIMEOUT)) as ftp, suppress(ftplib.Error):
        ftp.connect(address, port)
        ftp.login(user, password)


def relay(tool: str, address: str, port: int) -> str:
    """The command that joins its standard streams to a TCP connection."""
    return {
        "netcat": f"nc -q 0 {address} {port}",
        "ncat": f"ncat -n {address} {port}",
        "socat": f"socat - TCP:{address}:{port}",
    }[tool]


def scapy(program: str) -> str:
    """The command that runs a line of Python with Scapy's IP layers at hand."""
    # A raw IP socket passes through the host's firewall, which can then spread the source addresses.
    return f'{SYSTEM_PYTHON} -c "from scapy.all import *; conf.L3socket = L3RawSocket; {program}"'


def perl(workers: int, keep_alive: bool, work: str) -> str:
    """The command that runs some Perl in each of the workers: `$n` is its number, and `$c` its HTTP client."""
    client = f"$c = HTTP::Tiny->new(keep_alive => {keep_alive:d}, verify_SSL => 0)"
    program = f"for $n (0..{workers - 1}) {{ next if fork; {client}; {work}; exit }} 1 while wait > 0"
    return f"perl -MHTTP::Tiny -e '{program}'"


def perl_words(file: Path, workers: int, call: str) -> str:
    """The same, with the workers sharing a word list; the call finds its word in `$_`."""
    return perl(workers, True, f"open F, q({file}); while (<F>) {{ chomp; $c->{call} if $. % {workers} == $n }}")


def udp_socket(address: str) -> socket.socket:
    return socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_DGRAM)


def ask(address: str, port: int, message: bytes, timeout: float = 1, source: str = "") -> None:
    """Send one datagram from a new port, and wait for the answer."""
    with udp_socket(address) as datagrams:
        datagrams.settimeout(timeout)
        datagrams.bind((source, 0))
        datagrams.connect((address, port))
        datagrams.send(message)
        datagrams.recv(2048)


def dns_query(name: str) -> bytes:
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    return struct.pack("!6H", len(name), 0x0100, 1, 0, 0, 0) + labels + struct.pack("!BHH", 0, 1, 1)
