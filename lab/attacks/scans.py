"""Port scans of one host, and sweeps of a few ports across many."""

from collections.abc import Callable
from functools import partial
from ipaddress import ip_network

from lab.addresses import TARGETS, endpoint
from lab.clients import ask, knock, scapy
from lab.recipes import Plan, recipe
from lab.servers.sockets import open_ports
from lab.stage import Stage

TCP_SERVICES = (21, 22, 23, 25, 53, 80, 110, 111, 135, 139, 143, 443, 445, 993, 1433, 3306, 3389, 5432, 5900, 8080)
UDP_SERVICES = (53, 67, 69, 123, 137, 161, 500, 514, 1900, 5060)
PLAIN_NMAP = ("", "-sT", "-F", "-sV", "-Pn", "-p-")
PLAIN_STEALTH = ("-sF", "-sX", "-sN", "-sA")
FLAGS = {"fin": ("-F", "fin"), "xmas": ("-F -P -U", "fin,psh,urg"), "ack": ("-A", "ack")}


def _prepare_host(stage: Stage, protocol: str) -> None:
    """Open a few ports, and refuse, drop or forbid the rest."""
    services = TCP_SERVICES if protocol == "tcp" else UDP_SERVICES
    opened = stage.rng.sample(services, stage.choose.one("open_ports", (0, 1, 2, 3, 5, 9)))
    banner = stage.rng.choice((b"", b"220 lab ESMTP Postfix\r\n", b"SSH-2.0-OpenSSH_9.2\r\n"))
    open_ports(stage, tcp=opened * (protocol == "tcp"), udp=opened * (protocol == "udp"), banner=banner)
    closed = stage.choose.option("other_ports", ("refused", "refused", "refused", "dropped", "dropped", "forbidden"))
    if closed != "refused":
        verdict = "drop" if closed == "dropped" else "reject with icmpx admin-prohibited"
        stage.firewall(f"{protocol} dport != {{ {', '.join(map(str, [*opened, 1]))} }} {verdict}")
    if stage.choose.chance("unlimited_icmp", 0.5):
        stage.target.sysctl("ipv4.icmp_ratelimit", 0)
        stage.target.sysctl("ipv6.icmp.ratelimit", 0)


def _slowly(stage: Stage) -> float:
    return stage.choose.span("flow_gap", 0.1, 20) if stage.choose.chance("slow", 0.3) else 0


def _nmap(stage: Stage, mode: str, ports: str, target: str, slow: bool) -> str:
    six = "-6" if stage.version == 6 else ""
    if stage.choose.plain:
        return f"nmap {six} {mode} {target}"
    paces = (
        "",
        "",
        "-T4",
        "-T5",
        "--max-rate 50",
        "--min-rate 500",
        "--max-retries 0",
        "-r",
        "--data-length 24",
        "-g 53",
    )
    pace = "--scan-delay 20ms --max-retries 1" if slow else stage.choose.one("pace", paces)
    if stage.choose.settings.get("other_ports", "refused") != "refused":
        pace += " -Pn"
    return f"nmap {six} {mode} {ports} {pace} {stage.choose.one('names', ('', '-n'))} {target}"


def _masscan(stage: Stage, ports: str, target: str) -> str:
    rate = stage.choose.option("rate", (100, 300, 2_000, 10_000))
    where = f"-e eth0 --router-mac {stage.target.mac} --adapter-ip {stage.client.address()}"
    return f"masscan {target} -p{ports} --rate {rate} --wait 1 --seed {stage.rng.randrange(10**6)} {where}"


def _scan(stage: Stage, protocol: str, nmap_mode: str, flags: tuple[str, str] = ("-S", "syn")) -> Plan:
    choose, server = stage.choose, stage.server
    _prepare_host(stage, protocol)
    gap = _slowly(stage)
    count = choose.note("ports", 1_024) if choose.plain else choose.count("ports", 40, 300 if gap else 1_500)
    first = choose.option("first_port", (1, 1, 1, 20, 1_000, 8_000))
    last = first + count - 1
    udp = protocol == "udp"
    action: Callable[[], object]
    if stage.tool == "python":
        ports = list(range(first, last + 1))
        if choose.chance("shuffled", 0.3):
            stage.rng.shuffle(ports)
        timeout = choose.one("timeout", (0.3, 0.5, 1))
        probe = (
            partial(ask, server, message=bytes(choose.one("payload", (0, 1, 16))), timeout=timeout)
            if udp
            else partial(knock, server, timeout=timeout)
        )
        action = partial(stage.in_parallel, probe, ports, choose.option("workers", (1, 1, 10, 50, 100)))
    else:
        pause = choose.count("pause_ms", 1, 60)
        commands = {
            "nmap": lambda: _nmap(
                stage,
                nmap_mode,
                choose.one("port_list", (f"--top-ports {count}", f"-p {first}-{last}", "-F")),
                server,
                gap > 0,
            ),
            "masscan": lambda: _masscan(stage, f"{first}-{last}", server),
            "hping3": lambda: (
                f"hping3 -n -q {'-2' if udp else flags[0]} -p ++{first} -c {count} -i u{pause}000 {server}"
            ),
            "nping": lambda: (
                f"nping -q {'--udp' if udp else f'--tcp --flags {flags[1]}'} "
                f"-p {first}-{last} -c 1 --delay {pause}ms {server}"
            ),
            "netcat": lambda: f"nc -n -z {'-u' * udp} -w 1 {server} {first}-{last}",
            "ncat": lambda: (
                f"sh -c 'for p in $(seq {first} {last}); do timeout 0.4 ncat -n -z {'-u' * udp} {server} $p; done'"
            ),
            "scapy": lambda: scapy(
                f"send(IP(dst='{server}') / {protocol.upper()}(sport=50000, dport={first, last}"
                + ("" if udp else f", flags='{flags[0].replace('-', '').replace(' ', '')}'")
                + f"), inter={pause / 1000}, verbose=0)"
            ),
            "pnscan": lambda: f"pnscan -t 500 {server}:{server} {first}:{last}",
            "bash": lambda: (
                f"bash -c 'for p in $(seq {first} {last}); do "
                f'timeout 0.4 bash -c "echo >/dev/{protocol}/{server}/$p"; done 2>/dev/null\''
            ),
        }
        action = partial(stage.launch, commands[stage.tool](), check=stage.tool == "nmap")
    return Plan(action, stage.attack("scan"), min_flows=20, seconds=30, packets=8_000, flow_gap=gap)


@recipe(
    "tcp-scan",
    train={"nmap": 15, "python": 4, "hping3": 2, "masscan": 2},
    validation={"nmap": 2, "netcat": 2, "nping": 1, "pnscan": 2, "bash": 1},
    test={"nmap": 2, "scapy": 2, "ncat": 1},
    plain_runs={"nmap": len(PLAIN_NMAP)},
)
def tcp_scan(stage: Stage) -> Plan:
    mode = PLAIN_NMAP[stage.index] if stage.choose.plain else stage.choose.one("mode", ("-sS", "-sS", "-sT"))
    return _scan(stage, "tcp", mode)


@recipe(
    "stealth-scan",
    train={"nmap": 10},
    validation={"nmap": 1, "hping3": 2, "nping": 2},
    test={"nmap": 1, "scapy": 2},
    plain_runs={"nmap": len(PLAIN_STEALTH)},
)
def stealth_scan(stage: Stage) -> Plan:
    choose = stage.choose
    mode = PLAIN_STEALTH[stage.index] if choose.plain else choose.one("mode", (*PLAIN_STEALTH, "-sW", "-sM"))
    return _scan(stage, "tcp", mode, FLAGS[choose.one("flags", list(FLAGS))])


@recipe(
    "udp-scan",
    train={"nmap": 6, "python": 3},
    validation={"nmap": 1, "nping": 2, "hping3": 1, "bash": 1},
    test={"nmap": 1, "scapy": 1, "ncat": 1},
)
def udp_scan(stage: Stage) -> Plan:
    return _scan(stage, "udp", "-sU")


@recipe(
    "sweep",
    train={"nmap": 9, "python": 4, "masscan": 2},
    validation={"nmap": 1, "netcat": 1, "nping": 1, "pnscan": 2, "curl": 1},
    test={"nmap": 1, "zmap": 2, "doscan": 1},
)
def sweep(stage: Stage) -> Plan:
    choose = stage.choose
    gap = _slowly(stage)
    bits = choose.option("host_bits", (8, 6, 7, 8, 8) if gap else (8, 6, 7, 8, 8, 9, 10))
    block = ip_network(TARGETS.cidr(stage.version))
    block = ip_network(f"{block[0]}/{block.max_prefixlen - bits}")
    hosts = [str(address) for address in block][1:-1]
    udp = stage.tool in ("nmap", "python") and choose.chance("udp", 0.2)
    ports = choose.note(
        "ports", stage.rng.sample(UDP_SERVICES if udp else TCP_SERVICES, choose.option("port_count", (1, 1, 1, 2, 3)))
    )
    alive = stage.rng.sample(hosts, max(2, int(len(hosts) * choose.one("alive_share", (0.03, 0.1, 0.3, 0.6, 1)))))
    serving = alive[: max(1, int(len(alive) * choose.one("serving_share", (0.05, 0.2, 0.5))))]
    open_ports(stage, tcp=ports, udp=ports)
    stage.firewall(
        f"{stage.ip} daddr {{ {', '.join(serving)} }} accept",
        f"{stage.ip} daddr {{ {', '.join(alive)} }} meta l4proto tcp reject with tcp reset",
        f"{stage.ip} daddr {{ {', '.join(alive)} }} meta l4proto udp reject",
        f"{stage.ip} daddr {block} {stage.ip} daddr != {{ {', '.join(alive)} }} drop",
    )
    listed = ",".join(map(str, ports))
    if choose.chance("shuffled", 0.3):
        stage.rng.shuffle(hosts)
    probes: dict[str, Callable[[tuple[str, int]], object]] = {
        "python": lambda to: ask(*to, bytes(40), 0.5) if udp else knock(*to, 0.5),
        "netcat": lambda to: stage.launch(f"nc -n -z -w 1 {to[0]} {to[1]}", check=False),
        "curl": lambda to: stage.launch(f"curl -s -m 1 -o /dev/null {endpoint(*to)}", check=False),
    }
    action: Callable[[], object]
    if stage.tool in probes:
        pairs = [(host, port) for host in hosts[: None if stage.tool == "python" else 150] for port in ports]
        action = partial(stage.in_parallel, probes[stage.tool], pairs, choose.one("workers", (1, 8, 32, 64)))
    else:
        mode = "-sU -Pn" if udp else choose.option("mode", ("", "-Pn", "-Pn", "-sT -Pn"))
        commands = {
            "nmap": lambda: _nmap(stage, f"{mode} -p {listed}", "", str(block), slow=False),
            "masscan": lambda: _masscan(stage, listed, str(block)),
            "nping": lambda: f"nping -q --tcp -p {listed} -c 1 --delay {choose.count('pause_ms', 2, 50)}ms {block}",
            "pnscan": lambda: f"pnscan -t 500 {block} {ports[0]}",
            "zmap": lambda: (
                f"zmap -q -C /dev/null -i eth0 -G {stage.target.mac} -S {stage.client.address()} -c 1 -o /dev/null "
                f"-r {choose.option('rate', (10_000, 50, 300, 2_000))} -p {ports[0]} {block}"
            ),
            "doscan": lambda: f"doscan -t 500 -p {ports[0]} {block}",
        }
        action = partial(stage.launch, commands[stage.tool](), check=False)
    return Plan(action, stage.attack("scan", target=str(block)), min_flows=25, seconds=30, packets=8_000, flow_gap=gap)
