"""Programs that talk to their services all day: chatty protocols, batch jobs, logins, and crowds of small clients."""

import ftplib
import socket
import time
from contextlib import closing, suppress
from functools import partial

from lab.addresses import endpoint
from lab.clients import ask, dns_query, fetch, knock
from lab.recipes import Plan, recipe
from lab.sandbox import PASSWORD, USER
from lab.servers.logins import SSH_OPTIONS, serve_ftp, serve_ssh
from lab.servers.names import NAMES, start_dnsmasq
from lab.servers.site import RECORDS
from lab.servers.sockets import open_ports
from lab.servers.web import serve_site
from lab.stage import Stage

#: For each imitated protocol: its port, and the ranges of its request and reply sizes.
PROTOCOLS = {
    "redis": (6379, (25, 70), (5, 300)),
    "memcached": (11211, (18, 40), (30, 900)),
    "postgres": (5432, (60, 600), (60, 1_400)),
    "modbus": (502, (12, 12), (29, 29)),
    "rpc": (50051, (110, 125), (70, 80)),
    "ldap": (389, (90, 140), (14, 600)),
}


@recipe("chatty-service", train={"python": 10}, validation={"python": 2}, test={"python": 2})
def chatty_service(stage: Stage) -> Plan:
    """Hundreds of turns of near-constant size, on one connection or a pool."""
    choose = stage.choose
    port, requests, replies = PROTOCOLS[choose.one("protocol", list(PROTOCOLS))]
    arrivals = open_ports(stage, tcp=[port], reply=replies)
    pool = choose.one("pool", (1, 1, 2, 5, 10, 20))
    pause = choose.span("pause", 0.002, 0.5)

    def converse(turns: int) -> None:
        with socket.create_connection((stage.server, port), 5) as connection:
            for _ in range(turns):
                connection.sendall(bytes(stage.rng.randint(*requests)))
                connection.recv(65536)
                if stage.over.wait(pause if port == 502 else stage.rng.expovariate(1 / pause)):
                    return

    turns = [max(40, choose.count("turns", 200, 3_000) // pool)] * pool
    return Plan(partial(stage.in_parallel, converse, turns, pool), min_packets=80, proof=arrivals, seconds=20)


@recipe("batch-job", train={"python": 6, "curl": 3}, validation={"python": 1, "wget": 1}, test={"python": 1, "wget": 1})
def batch_job(stage: Stage) -> Plan:
    """Pages through an API, or uploads records, on a few kept-alive connections."""
    choose, rng = stage.choose, stage.rng
    site = serve_site(stage, tls_share=0.6, software=("nginx", "nginx", "python-1.1"))
    records = rng.sample(range(RECORDS), choose.one("reply_sizes", (1, 3, RECORDS)))
    paths = [f"/api/{rng.choice(records)}?page={n}" for n in range(choose.count("calls", 80, 600))]
    urls = [site.url + path for path in paths]
    if stage.tool == "python":
        workers = choose.one("workers", (1, 1, 2, 4))
        body = bytes(choose.count("body", 100, 8_000)) if choose.chance("upload", 0.4) else None
        work = partial(fetch, site, until=stage.over, body=body, padding=choose.count("padding", 60, 1_200))
        pause = choose.span("pause", 0.003, 0.08)
        action = partial(stage.in_parallel, lambda n: work(*paths[n::workers], pause=pause), range(workers), workers)
    elif stage.tool == "curl":
        rate = choose.count("rate", 15, 200)
        action = partial(stage.launch, f"curl -gsk --rate {rate}/s -o /dev/null {' -o /dev/null '.join(urls)}")
    else:
        action = partial(stage.launch, f"wget -q -w 0.02 --no-check-certificate -O /dev/null {' '.join(urls)}")
    return Plan(action, proof=site.requests, min_proof=40, seconds=30)


@recipe("parallel-ssh", train={"ssh": 6}, validation={"ssh": 1}, test={"ssh": 1})
def parallel_ssh(stage: Stage) -> Plan:
    """Configuration management or a build farm: bursts of successful logins, to one host or to many."""
    choose, rng = stage.choose, stage.rng
    service = serve_ssh(stage)
    hosts = stage.servers(choose.one("hosts", (1, 1, 5, 20)))
    most = choose.one("most_output", (2, 500, 10_000))

    def log_in(host: str) -> None:
        task = f"'sleep {rng.choice((0, 0.1, 0.5))}; seq {rng.randrange(most)}'"
        stage.launch(f"sshpass -p {PASSWORD} ssh {SSH_OPTIONS} -p {service.port} {USER}@{host} {task}", check=False)

    logins = rng.choices(hosts, k=choose.count("logins", 12, 36))
    action = partial(stage.in_parallel, log_in, logins, choose.one("workers", (2, 4, 5)))
    return Plan(action, min_flows=10, proof=service.successes, min_proof=10)


@recipe("banner-check", train={"python": 4}, validation={"ssh-keyscan": 1}, test={"python": 1})
def banner_check(stage: Stage) -> Plan:
    choose = stage.choose
    port = serve_ssh(stage).port
    hosts = stage.servers(choose.one("hosts", (1, 1, 3)))
    greeting = choose.one("greeting", ("", "SSH-2.0-check_ssh_2.3\r\n")).encode()

    def act() -> None:
        for _ in stage.every(choose.one("period", (2, 5, 10, 30, 60)), choose.count("turns", 15, 30)):
            if stage.tool == "python":
                stage.in_parallel(lambda host: knock(host, port, 3, greeting, listen=True), hosts)
            else:
                stage.launch(f"ssh-keyscan -t ed25519 -p {port} {' '.join(hosts)}", check=False)

    return Plan(act, min_flows=12)


@recipe("login-loop", train={"python": 5, "curl": 2}, validation={"python": 1}, test={"curl": 1})
def login_loop(stage: Stage) -> Plan:
    """Logs in, looks for something new, and leaves: by FTP, or as a mail client does."""
    choose = stage.choose
    mail = stage.tool == "python" and choose.one("mail", (True, False))
    if mail:
        port = choose.one("port", (110, 143, 993))
        proof = open_ports(stage, tcp=[port], reply=(25, 500), banner=b"* OK [CAPABILITY IMAP4rev1] ready\r\n")
    else:
        service = serve_ftp(stage)
        port, proof = service.port, service.successes

    def visit() -> None:
        if mail:
            with socket.create_connection((stage.server, port), 5) as connection:
                for size in (15, 42, 20, *[24] * stage.rng.choice((1, 1, 1, 4)), 12):
                    connection.recv(4096)
                    connection.sendall(bytes(size))
                connection.recv(4096)
        elif stage.tool == "curl":
            stage.launch(f"curl -gs -O -u {USER}:{PASSWORD} ftp://{endpoint(stage.server, port)}/health")
        else:
            with closing(ftplib.FTP(timeout=10)) as ftp:
                ftp.connect(stage.server, port)
                ftp.login(USER, PASSWORD)
                ftp.retrbinary("RETR health", len)
                ftp.quit()

    def act() -> None:
        for _ in stage.every(choose.one("period", (1, 5, 30, 60, 300)), choose.count("turns", 20, 60)):
            with suppress(OSError):
                visit()

    return Plan(act, min_flows=10, proof=proof, min_proof=10)


@recipe("busy-udp-server", train={"python": 6}, validation={"python": 1}, test={"python": 1})
def busy_udp_server(stage: Stage) -> Plan:
    choose, rng = stage.choose, stage.rng
    port = choose.one("port", (53, 123))
    proof = start_dnsmasq(stage.target) if port == 53 else open_ports(stage, udp=[port], reply=(48, 48))
    server = stage.target.address(stage.version)
    sources = rng.choices(stage.crowd(choose.count("clients", 30, 1_500)), k=choose.count("queries", 500, 2_500))
    pause = choose.span("pause", 0.01, 0.4)

    def query(source: str) -> None:
        time.sleep(rng.expovariate(1 / pause))
        name = f"{rng.choice(('site', 'host', 'gone.site'))}{rng.randrange(1, NAMES)}.example"
        ask(server, port, dns_query(name) if port == 53 else b"\x23" + bytes(47), source=source)

    return Plan(partial(stage.in_parallel, query, sources, 24), min_flows=200, proof=proof, min_proof=200, seconds=25)


@recipe("outage", train={"python": 6}, validation={"python": 1}, test={"python": 1})
def outage(stage: Stage) -> Plan:
    """A server is down, and all its clients keep trying it every few seconds."""
    choose = stage.choose
    port = choose.one("port", (80, 443, 1883, 5432, 5672, 6379))
    if choose.chance("dropped", 0.4):
        stage.firewall(f"tcp dport {port} drop")
    clients = stage.crowd(choose.count("clients", 8, 120))
    pause = choose.one("pause", (1, 2, 5, 10))

    def retry(source: str) -> None:
        wait = stage.rng.uniform(0, pause)
        while not stage.over.wait(wait):
            with suppress(OSError):
                socket.create_connection((stage.server, port), 4, (source, 0)).close()
            wait = pause * stage.rng.uniform(0.9, 1.2)

    return Plan(partial(stage.in_parallel, retry, clients, len(clients)), min_flows=12, seconds=25)
