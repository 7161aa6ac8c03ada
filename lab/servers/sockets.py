"""Servers that run as threads of the recorder, and end with it."""

import random
import socket
import socketserver
import ssl
import threading
from collections.abc import Callable, Iterable
from typing import Any

from lab.choices import log_uniform
from lab.namespaces import Host
from lab.stage import Stage, add_rules

#: Where `open_ports` really listens.
RESPONDER_PORT = 61_000


class DualStackServer(socketserver.ThreadingTCPServer):
    address_family = socket.AF_INET6
    daemon_threads = True

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Scanners and floods break connections by design."""


def serve_tcp(
    host: Host, port: int, handler: Callable[..., Any], tls: ssl.SSLContext | None = None, backlog: int = 128
) -> None:
    with host.enter():
        server = DualStackServer(("::", port), handler)
    server.socket.listen(backlog)
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    threading.Thread(target=server.serve_forever, daemon=True).start()


def open_ports(
    stage: Stage,
    *,
    tcp: Iterable[int] = (),
    udp: Iterable[int] = (),
    reply: tuple[int, int] | None = (20, 400),
    banner: bytes = b"",
) -> Callable[[], int]:
    """Answer on these ports of every target address, each message with a reply of a size in this range.

    Returns a count of the connections and datagrams that arrived.
    """
    rng = random.Random(stage.rng.random())
    arrivals: list[None] = []

    def converse(connection: socket.socket, *_: object) -> None:
        arrivals.append(None)
        connection.sendall(banner)
        while connection.recv(65536):
            if reply:
                connection.sendall(bytes(round(log_uniform(rng, *reply))))

    def answer(datagrams: socket.socket) -> None:
        while True:
            _, sender = datagrams.recvfrom(2048)
            arrivals.append(None)
            if reply:
                datagrams.sendto(bytes(min(1200, round(log_uniform(rng, *reply)))), sender)

    serve_tcp(stage.target, RESPONDER_PORT, converse)
    with stage.target.enter():
        datagrams = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
    datagrams.bind(("::", RESPONDER_PORT))
    threading.Thread(target=answer, args=(datagrams,), daemon=True).start()
    redirect(stage, "tcp", tcp, RESPONDER_PORT)
    redirect(stage, "udp", udp, RESPONDER_PORT)
    return lambda: len(arrivals)


def redirect(stage: Stage, protocol: str, ports: Iterable[int], to: int) -> None:
    """Let one socket answer for these ports of every target address."""
    if listed := ", ".join(map(str, ports)):
        add_rules(
            stage.target, "nat hook prerouting priority -100", f"{protocol} dport {{ {listed} }} redirect to :{to}"
        )
