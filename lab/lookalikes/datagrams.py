"""Mostly UDP: DNS, NTP, logs, calls, peer-to-peer and traceroute."""

import socket
import time
from contextlib import suppress
from functools import partial

from lab.choices import log_uniform
from lab.clients import ask, dns_query, udp_socket
from lab.recipes import Plan, recipe
from lab.sandbox import SCRATCH, scratch_file
from lab.servers.daemons import log_path, start_daemon
from lab.servers.names import NAMES, start_dnsmasq
from lab.servers.sockets import open_ports, redirect
from lab.stage import Stage


def _names(stage: Stage, count: int) -> list[str]:
    known = [f"site{stage.rng.randrange(1, NAMES)}" for _ in range(count)]
    return [
        f"{stage.rng.choice((name, name, word))}.example"
        for name, word in zip(known, stage.choose.words(count), strict=True)
    ]


@recipe(
    "dns-burst",
    train={"python": 4, "dig": 3},
    validation={"nslookup": 1, "python": 1, "mdig": 1},
    test={"kdig": 1, "dig": 1},
)
def dns_burst(stage: Stage) -> Plan:
    choose = stage.choose
    server = stage.target.address(stage.version)
    queries = start_dnsmasq(stage.target)
    names = _names(stage, choose.count("queries", 60, 1_200 if stage.tool == "python" else 300))
    if stage.tool == "python":
        people = stage.crowd(150) if choose.chance("many_clients", 0.35) else [""]
        look_up = partial(
            stage.in_parallel, lambda name: ask(server, 53, dns_query(name), source=stage.rng.choice(people))
        )
        action = partial(look_up, names, choose.one("workers", (1, 8, 32)), choose.one("pause", (0, 0.02)))
    else:
        file = scratch_file("queries", *names)
        commands = {
            "dig": f"dig @{server} +short +timeout=1 -f {file}",
            "mdig": f"mdig @{server} +short -f {file}",
            "kdig": f"kdig @{server} +short +timeout=1 {' '.join(names)}",
            "nslookup": f"sh -c 'nslookup - {server} <{file}'",
        }
        action = partial(stage.launch, commands[stage.tool], check=False)
    return Plan(action, proof=queries, min_proof=40, seconds=25)


@recipe("resolver", train={"dnsmasq": 2, "python": 3}, validation={"python": 1}, test={"dnsmasq": 1})
def resolver(stage: Stage) -> Plan:
    """A resolver's own questions: to a few forwarders, or to many name servers on one port, as in a sweep."""
    choose = stage.choose
    names = _names(stage, choose.count("queries", 150, 900))
    workers, pause = choose.one("workers", (2, 8, 20)), choose.one("pause", (0.01, 0.05, 0.2))
    if stage.tool == "dnsmasq":
        queries = start_dnsmasq(stage.target)
        start_dnsmasq(stage.client, f"--server={stage.target.address()} --cache-size=0")
        servers = ["127.0.0.1"]
    else:
        queries = open_ports(stage, udp=[53], reply=(70, 900))
        servers = stage.servers(choose.count("name_servers", 30, 400))
        stage.firewall(f"{stage.ip} daddr {{ {', '.join(servers[::-25])} }} drop")

    def resolve(name: str) -> None:
        ask(servers[int(log_uniform(stage.rng, 1, len(servers) + 1)) - 1], 53, dns_query(name), timeout=0.6)

    return Plan(
        partial(stage.in_parallel, resolve, names, workers, pause),
        min_flows=40,
        proof=queries,
        min_proof=40,
        seconds=25,
    )


@recipe("ntp", train={"python": 3, "chrony": 1}, validation={"chrony": 1}, test={"python": 1})
def ntp(stage: Stage) -> Plan:
    choose = stage.choose
    config = scratch_file("chrony.conf", "local stratum 2", "allow all", "cmdport 0", f"pidfile {SCRATCH}/chrony.pid")
    # -x: never touch the machine's clock, which no namespace hides. The client's -Q only prints.
    start_daemon(stage.target, f"chronyd -d -x -u root -f {config}", 123, log_path("chronyd", 123), "udp")
    servers = stage.servers(choose.one("servers", (1, 2, 4, 8)))
    redirect(stage, "udp", [123], 123)
    sources = " ".join(f"'server {server} iburst'" for server in servers)

    def act() -> None:
        for _ in stage.every(choose.one("period", (16, 64, 64, 256)), choose.count("turns", 20, 70), jitter=0.02):
            if stage.tool == "chrony":
                stage.launch(f"chronyd -Q -x -u root -t 8 {sources}", check=False)
            else:
                stage.in_parallel(
                    lambda server: ask(server, 123, b"\x23" + bytes(39) + stage.rng.randbytes(8)), servers
                )

    return Plan(act, min_flows=8, min_packets=24, seconds=35)


@recipe(
    "udp-stream",
    train={"python": 5, "logger": 2, "iperf3": 1},
    validation={"python": 1, "socat": 1},
    test={"python": 1, "logger": 1},
)
def udp_stream(stage: Stage) -> Plan:
    """Logs and metrics, which nothing answers, and calls and video, which come at a steady rate."""
    choose, rng = stage.choose, stage.rng
    if stage.tool == "iperf3":
        start_daemon(stage.target, "iperf3 -s", 5201, log_path("iperf3", 5201))
        return Plan(partial(stage.launch, f"iperf3 -u -t 8 -c {stage.target.address()}"), min_packets=200)
    style = choose.note(
        "style", ("call", "logs", "video", "call", "logs")[stage.index % 5] if stage.tool == "python" else "logs"
    )
    port = choose.note("port", rng.choice((514, 8125, 2055)) if style == "logs" else 2 * rng.randint(5_000, 10_000))
    size = choose.one("size", (172, 172, 60, 92)) if style == "call" else 1_200
    arrivals = open_ports(stage, udp=[port], reply=(size, size) if style == "call" else None)
    rate = {"call": 50, "video": choose.count("video_rate", 80, 400), "logs": choose.count("log_rate", 3, 80)}[style]
    commands = {
        "logger": f"logger -d -n {stage.server} -P {port} {{}}",
        "socat": f"sh -c 'echo {{}} | socat -u - UDP:{stage.server}:{port}'",
    }

    def stream(_: int) -> None:
        with udp_socket(stage.server) as datagrams:
            while not stage.over.wait(rng.expovariate(rate) if style == "logs" else 1 / rate):
                length = size if style == "call" else rng.randint(*((60, 400) if style == "logs" else (700, size)))
                datagrams.sendto(bytes(length), (stage.server, port))

    def log_lines() -> None:
        for _ in stage.every(
            choose.span("pause", 0.1, 10), choose.count("lines", 40, 150), jitter=0.99, fixed_rate=False
        ):
            stage.launch(commands[stage.tool].format("x" * rng.randint(20, 300)))

    streams = choose.one("streams", (1, 2, 6)) if style == "call" else 1
    action = partial(stage.in_parallel, stream, range(streams), streams) if stage.tool == "python" else log_lines
    return Plan(action, proof=arrivals, min_proof=30, seconds=20, packets=8_000)


@recipe("peer-to-peer", train={"python": 6}, validation={"python": 2}, test={"python": 2})
def peer_to_peer(stage: Stage) -> Plan:
    """Many peers on many ports, a good share of them gone; the rest answer look-ups or trade pieces."""
    choose, rng = stage.choose, stage.rng
    peers = [
        (host, rng.choice((6881, 51413, *rng.sample(range(1025, 60_000), 5))))
        for host in stage.servers(choose.count("peers", 40, 350))
    ]
    ports = {port for _, port in peers}
    arrivals = open_ports(stage, tcp=ports, udp=ports, reply=(70, 30_000))
    gone = [host for host, _ in peers[: int(len(peers) * choose.one("gone_share", (0.2, 0.35, 0.55)))]]
    stage.firewall(
        f"{stage.ip} daddr {{ {', '.join(gone[::3])} }} meta l4proto tcp reject with tcp reset",
        f"{stage.ip} daddr {{ {', '.join(gone)} }} drop",
    )
    rng.shuffle(peers)
    udp_share = choose.one("udp_share", (0, 0.5, 0.8))

    def act() -> None:
        with udp_socket(stage.server) as table:

            def meet(peer: tuple[str, int]) -> None:
                if rng.random() < udp_share:
                    for _ in range(rng.randint(1, 3)):
                        table.sendto(bytes(rng.randint(65, 110)), peer)
                        time.sleep(rng.random())
                    return
                with suppress(OSError), socket.create_connection(peer, 3.5) as connection:
                    for size in (68, *rng.choices((17, 17, 34, 16_397), k=round(log_uniform(rng, 0.3, 25)))):
                        connection.sendall(bytes(size))
                        connection.recv(65536)
                        time.sleep(rng.random() / 4)

            stage.in_parallel(meet, peers, choose.one("workers", (8, 20, 50)))

    return Plan(act, min_flows=30, proof=arrivals, min_proof=12, seconds=35, packets=15_000)


@recipe("traceroute", train={"traceroute": 5}, validation={"traceroute": 1}, test={"traceroute": 1})
def traceroute(stage: Stage) -> Plan:
    """Each probe goes to the next port up. The routers on the way are of the silent kind."""
    choose = stage.choose
    stage.firewall(f"ip ttl < {choose.count('hops', 4, 22)} drop")
    method = choose.option("method", ("", "", "", "-T", "-U"))
    servers = stage.servers(choose.one("destinations", (1, 1, 2, 3)))

    def act() -> None:
        for turn in stage.every(15, len(servers), jitter=0.8, fixed_rate=False):
            stage.launch(f"traceroute -n -w 1 {method} {servers[turn]}")

    return Plan(act, min_flows=9)
