"""Machines that ask again and again: monitors, API clients, retries, and pools of idle connections."""

import socket
import time
from contextlib import ExitStack, closing, suppress
from functools import partial

from lab.addresses import endpoint
from lab.choices import log_uniform
from lab.clients import FETCHERS, ask, fetch, http_connection, knock, request
from lab.recipes import Plan, recipe
from lab.servers.site import RECORDS
from lab.servers.sockets import open_ports
from lab.servers.web import serve_site
from lab.stage import Stage

SERVICES = (22, 25, 80, 389, 443, 445, 3306, 5432, 5666, 6379, 8080, 9100, 10050)
#: Schedulers fire on round periods, with no jitter of their own.
PERIODS = (5, 10, 15, 30, 60, 120, 300)


@recipe("monitoring", train={"python": 4, "curl": 3}, validation={"wget": 2}, test={"wget": 1, "curl": 1})
def monitoring(stage: Stage) -> Plan:
    choose = stage.choose
    site = serve_site(stage, tls_share=0.4)
    path = choose.one("path", ("/health", "/", "/api/3"))
    keep_alive = stage.tool == "python" and choose.one("keep_alive", (True, False))

    def act() -> None:
        with closing(http_connection(site)) as connection:
            for _ in stage.every(
                choose.one("period", PERIODS),
                choose.count("turns", 20, 80),
                fixed_rate=choose.one("fixed_rate", (True, True, False)),
            ):
                if keep_alive:
                    request(connection, path, padding=100)
                elif stage.tool == "python":
                    fetch(site, path)
                else:
                    stage.launch(f"{FETCHERS[stage.tool]} {site.url}{path}")

    return Plan(act, proof=site.requests, min_proof=15)


@recipe(
    "health-checks",
    train={"python": 7, "fping": 1},
    validation={"netcat": 1, "python": 1},
    test={"socat": 1, "python": 1},
)
def health_checks(stage: Stage) -> Plan:
    """The same list of hosts and ports, round after round; nearly all are up."""
    choose, rng = stage.choose, stage.rng
    hosts = stage.servers(choose.count("hosts", 4, 60 if stage.tool in ("python", "fping") else 12))
    ports = rng.sample(SERVICES, choose.one("ports", (1, 2, 3, 6)))
    checks = [(host, port) for host in hosts for port in ports if port == ports[0] or rng.random() < 0.6]
    arrivals = open_ports(stage, tcp=ports, udp=[161], reply=(40, 6_000))
    for host in hosts[: int(len(hosts) * choose.one("down_share", (0, 0, 0.05, 0.12)))]:
        stage.firewall(f"{stage.ip} daddr {host} {rng.choice(('drop', 'meta l4proto tcp reject with tcp reset'))}")
    style = choose.one("style", ("connect", "exchange", "exchange", "snmp"))
    probes = {
        "connect": lambda to: knock(*to),
        "exchange": lambda to: knock(to[0], to[1], say=bytes(20 + to[1] % 200), listen=True),
        "snmp": lambda to: ask(to[0], 161, bytes(45)),
        "netcat": lambda to: stage.launch(f"nc -n -z -w 1 {to[0]} {to[1]}", check=False),
        "socat": lambda to: stage.launch(f"socat /dev/null TCP:{endpoint(*to)},connect-timeout=1", check=False),
    }
    rounds = choose.note(
        "rounds", max(4, min(rng.randint(5, 25), (900 if stage.tool == "python" else 150) // len(checks)))
    )
    workers = choose.one("workers", (2, 8, 32))

    def act() -> None:
        for _ in stage.every(choose.one("period", PERIODS), rounds):
            if stage.tool == "fping":
                stage.launch(f"fping -q -r 1 {' '.join(hosts)}", check=False)
            else:
                stage.in_parallel(probes[style if stage.tool == "python" else stage.tool], checks, workers)

    if stage.tool == "fping":
        return Plan(act, min_flows=len(hosts))
    return Plan(act, min_flows=12, proof=arrivals, min_proof=12)


@recipe(
    "api-client", train={"python": 6, "curl": 2}, validation={"python": 1, "wget": 1}, test={"python": 1, "wget": 1}
)
def api_client(stage: Stage) -> Plan:
    """A few calls a second at most, to varied resources."""
    choose, rng = stage.choose, stage.rng
    site = serve_site(stage, tls_share=0.6)
    keep_alive = choose.one("keep_alive", (True, False, False))
    post_share = choose.one("post_share", (0, 0.3, 1))
    padding = choose.count("padding", 40, 1_200)
    calls = choose.count("calls", 30, 250 if stage.tool == "python" else 80)

    def act() -> None:
        with closing(http_connection(site)) as connection:
            for _ in stage.every(choose.span("pause", 0.15, 10), calls, jitter=0.99, fixed_rate=False):
                path = f"/api/{rng.randrange(RECORDS)}"
                body = "x" * round(log_uniform(rng, 30, 3_000)) if rng.random() < post_share else ""
                if stage.tool == "curl":
                    stage.launch(f"curl -gsk -o /dev/null {f'-d {body}' * bool(body)} {site.url}{path}")
                elif stage.tool == "wget":
                    stage.launch(
                        f"wget -q --no-check-certificate -O /dev/null "
                        f"{f'--post-data {body}' * bool(body)} {site.url}{path}"
                    )
                else:
                    request(connection, path, body.encode() or None, padding=padding)
                    if not keep_alive:
                        connection.close()

    return Plan(act, proof=site.requests, min_proof=20)


@recipe(
    "dead-service", train={"python": 7, "curl": 2}, validation={"wget": 1, "python": 1}, test={"netcat": 1, "python": 1}
)
def dead_service(stage: Stage) -> Plan:
    """A client keeps trying a service that is down, at a steady pace or backing off."""
    choose = stage.choose
    port = choose.one("port", SERVICES)
    servers = [stage.server, *stage.servers(choose.one("fallbacks", (0, 0, 0, 1, 2)))]
    udp = stage.tool == "python" and choose.chance("udp", 0.2)
    dropped = choose.chance("dropped", 0.35)
    if dropped:
        stage.firewall(f"meta l4proto {{ tcp, udp }} th dport {port} drop")
    pause, growth = choose.span("pause", 0.1, 30), choose.one("backoff", (1, 1, 1, 1.3, 2))
    tries = choose.count("tries", 20, 400 if stage.tool == "python" else 80)
    commands = {
        "curl": "curl -gs -m 3.5 {url}",
        "wget": "wget -q -t 1 -T 3.5 {url}",
        "netcat": "nc -z -w 4 {host} {port}",
    }

    def attempt(server: str) -> None:
        if stage.tool in commands:
            stage.launch(
                commands[stage.tool].format(url=f"http://{endpoint(server, port)}", host=server, port=port), check=False
            )
        elif udp:
            ask(server, port, bytes(60), timeout=0.3)
        else:
            knock(server, port, timeout=1.5 + port % 3)

    def act() -> None:
        wait = pause
        for _ in range(tries):
            if stage.over.is_set():
                return
            stage.in_parallel(attempt, servers)
            stage.clock.skip(wait)
            wait = min(wait * growth, 60)

    return Plan(act, min_flows=8, seconds=45)


@recipe("idle-pool", train={"python": 9}, validation={"python": 2}, test={"python": 2})
def idle_pool(stage: Stage) -> Plan:
    """Many long-lived, quiet connections, as in a slow attack, but the server answers each message."""
    choose = stage.choose
    style = choose.one("style", ("keep-alive", "websocket", "long-poll"))
    many = choose.one("many_clients", (False, False, True))
    count = choose.count("connections", 8, 200 if many else 60)
    sources = stage.crowd(count) if many else [""] * count
    interval, seconds = choose.one("interval", (3, 5, 10, 15)), choose.one("seconds", (25, 35, 50))
    spread = choose.one("spread", (0.05, interval))
    if style == "websocket":
        port = choose.one("port", (443, 1883, 5432, 8080))
        proof = open_ports(stage, tcp=[port], reply=(4, 200))
    else:
        site = serve_site(stage, software=("python-1.1",) if style == "long-poll" else ("nginx", "python-1.1"))
        proof = site.requests

    def hold(source: str) -> None:
        time.sleep(stage.rng.uniform(0, spread))
        with ExitStack() as opened, suppress(OSError):
            if style == "websocket":
                sock = opened.enter_context(socket.create_connection((stage.server, port), 5, (source, 0)))
                size = stage.rng.randint(200, 500)
                while not stage.over.is_set():
                    sock.sendall(bytes(size))
                    sock.recv(1024)
                    size = stage.rng.choice((6, 6, 6, 90))
                    stage.over.wait(interval)
                return
            connection = opened.enter_context(closing(http_connection(site, source, interval + 5)))
            while not stage.over.is_set():
                waits = style == "long-poll"
                request(connection, f"/api/{stage.rng.randrange(RECORDS)}?wait={interval * waits}", padding=200)
                stage.over.wait(0.05 if waits else stage.rng.expovariate(0.3 / interval))

    return Plan(
        partial(stage.in_parallel, hold, sources, count), min_flows=6, proof=proof, min_proof=6, seconds=seconds
    )
