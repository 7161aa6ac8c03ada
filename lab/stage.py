"""The network of one run, and the ways in which a recipe acts on it."""

import shlex
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException
from ipaddress import ip_network
from typing import TypeVar

from lab.addresses import CROWD, ELSEWHERE, LINK, TARGETS, Block
from lab.choices import Choices
from lab.delay import DelayLine
from lab.namespaces import Host, Network, end_process
from lab.recipes import Attack, Job
from lab.timeline import Clock

T = TypeVar("T")

#: Tools that are run over IPv6 as well as IPv4.
IPV6_TOOLS = {"nmap", "python", "curl", "wget", "wrk", "gobuster", "hydra", "sshpass", "ssh", "netcat", "ffuf", "hey"}
#: The share of runs that use IPv6, among those tools.
IPV6_SHARE = 0.25


class RejectedRun(Exception):
    """The run did not do what its recipe says, and must not be labelled as if it had."""


class Stage:
    """A client that acts, a target that it acts on, bystanders, and the rest of the world."""

    def __init__(self, network: Network, job: Job) -> None:
        self.network = network
        self.tool, self.index = job.tool, job.index
        self.choose = choose = Choices(job.seed, job.plain)
        self.rng = choose.rng
        self.over = threading.Event()
        self.version = choose.note(
            "ip_version", 6 if job.tool in IPV6_TOOLS and choose.chance("ip_version", IPV6_SHARE) else 4
        )
        self.round_trip = choose.span("round_trip", 0.002, 0.25) if choose.chance("far", 0.65) else 0.0
        self.clock = Clock(settle=0.01 + 1.5 * self.round_trip)
        self._numbers = self.rng.sample(range(2, 250), 20)
        line = DelayLine(self.round_trip, loss=choose.option("loss", (0, 0, 0, 0.002, 0.01)), seed=job.seed)
        far_end = choose.one("far_end", ("client", "target")) if self.round_trip else None
        self.client = self.new_host(line if far_end == "client" else None)
        self.target = self.new_host(line if far_end == "target" else None)
        self.elsewhere = self.new_host(DelayLine(choose.span("elsewhere_round_trip", 0.003, 0.08)))
        self.target.own(TARGETS.v4, TARGETS.v6)
        self.elsewhere.own(ELSEWHERE.v4, ELSEWHERE.v6)
        self.client.own(CROWD.v4, CROWD.v6)
        self.target.route(_through(CROWD, self.client))
        self._connect(self.client)
        self.bystanders = [self.new_client() for _ in range(choose.one("bystanders", (1, 2, 3)))]
        self._vary_stacks()
        #: The target's address: a neighbour on the link, or one behind a router.
        self.server = self.target.address(self.version)
        if choose.one("on_link", (False, True)) is False:
            self.server = self.servers(1)[0]
        self.sources = [self.client.address(self.version)]
        #: The target's web site as (port, TLS), if it has one that bystanders can use.
        self.public_site: tuple[int, bool] | None = None

    def new_host(self, delay: DelayLine | None = None) -> Host:
        number = self._numbers.pop()
        mtu = 1500 if delay is None else self.rng.choice((1500, 1500, 1492, 1420))
        return self.network.host(f"{LINK.address(4, number)}/24", f"{LINK.address(6, number)}/64", delay=delay, mtu=mtu)

    def new_client(self) -> Host:
        return self._connect(self.new_host())

    def _connect(self, host: Host) -> Host:
        host.route(_through(TARGETS, self.target) | _through(ELSEWHERE, self.elsewhere))
        return host

    def _vary_stacks(self) -> None:
        if not self.choose.option("offload", (True, False, False)):
            for host in (self.client, self.target):
                host.run(["ethtool", "-K", host.interface, "tso", "off", "gso", "off"])
        self.client.sysctl("ipv4.tcp_timestamps", self.choose.option("tcp_timestamps", (1, 1, 0)))
        self.target.sysctl("ipv4.ip_default_ttl", self.choose.option("ttl", (64, 128, 52)))

    def servers(self, count: int) -> list[str]:
        """Distinct addresses that the target answers for."""
        return [TARGETS.address(self.version, number) for number in self.rng.sample(range(1, 1023), count)]

    def crowd(self, count: int) -> list[str]:
        """Distinct addresses that the client may send from."""
        return [CROWD.address(self.version, number) for number in self.rng.sample(range(1, 65535), count)]

    @property
    def ip(self) -> str:
        """The IP version, as nftables spells it."""
        return "ip" if self.version == 4 else "ip6"

    def distribute(self, count: int) -> None:
        """Make the client's connections to the target come from many addresses, whatever the tool."""
        table = ", ".join(f"{n}: {address}" for n, address in enumerate(self.crowd(count)))
        rewrite = f"snat {self.ip} to numgen random mod {count} map {{ {table} }}"
        rule = f"{self.ip} daddr {self.server} meta l4proto {{ tcp, udp }} {rewrite}"
        add_rules(self.client, "nat hook postrouting priority 100", rule)
        self.sources = [CROWD.cidr(self.version)]

    def firewall(self, *rules: str) -> None:
        add_rules(self.target, "filter hook prerouting priority -150", *rules)

    def attack(self, family: str, *ports: int, target: str = "") -> list[Attack]:
        sources = [str(ip_network(source)) for source in self.sources]
        return [Attack(family, sources, [str(ip_network(target or self.server))], ports)]

    def launch(self, command: str, *, check: bool = True, host: Host | None = None) -> None:
        """Run a command line (there is no shell) until it ends or the run is over."""
        if self.over.is_set():
            return
        self.choose.settings.setdefault("command", command[:300])
        process = (host or self.client).spawn(shlex.split(command), stdout=sys.stderr)
        while not self.over.is_set():
            with suppress(subprocess.TimeoutExpired):
                if process.wait(0.1) and check:
                    raise RejectedRun(f"exit status {process.returncode} from {command[:200]}")
                return
        end_process(process)

    def in_parallel(self, work: Callable[[T], object], items: Iterable[T], workers: int = 1, pause: float = 0) -> None:
        """Do the work for each item. A failed connection is traffic too, and does not stop the rest."""

        def attempt(item: T) -> None:
            if not self.over.is_set():
                with suppress(OSError, EOFError, HTTPException):
                    work(item)
                time.sleep(pause)

        with ThreadPoolExecutor(workers) as pool:
            list(pool.map(attempt, items))

    def every(self, period: float, count: int, jitter: float = 0, fixed_rate: bool = True) -> Iterator[int]:
        """Yield once a period of capture time, without really waiting. Jitter is a share of the period."""
        due = self.clock.now()
        for turn in range(count):
            if self.over.is_set():
                return
            self.clock.skip_to(due)
            yield turn
            due = (due if fixed_rate else self.clock.now()) + period * (1 + self.rng.uniform(-jitter, jitter))


def add_rules(host: Host, hook: str, *rules: str) -> None:
    """Append nftables rules to the host's chain of this type and hook."""
    chain = "_".join(hook.split()[:3])
    body = "\n".join(rules)
    host.run(["nft", "-f", "-"], f"table inet lab {{ chain {chain} {{ type {hook};\n{body}\n}}\n}}\n")


def _through(block: Block, host: Host) -> dict[str, str]:
    return {block.v4: host.address(4), block.v6: host.address(6)}
