"""Hosts in network namespaces, on one switch, with no route out. Needs root and iproute2.

    with Network() as network:
        server = network.host("192.0.2.1/24")
        client = network.host("192.0.2.2/24")
        server.spawn([sys.executable, "-m", "http.server", "80"])
        network.switch.spawn(["tcpdump", "-i", network.switch.interface, "-w", "all.pcap"])
        with client.enter():  # sockets, threads and processes made here belong to the client
            socket.create_connection(("192.0.2.1", 80))

The namespaces have no names and live only as open files, so a crash leaves no device behind.
"""

import ctypes
import os
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from lab.addresses import require_reserved
from lab.delay import DelayLine, open_tap

CLONE_NEWNET = 0x40000000
THIS_NAMESPACE = "/proc/thread-self/ns/net"
#: The longest that a set-up command may take, in seconds.
COMMAND_TIMEOUT = 60

_libc = ctypes.CDLL(None, use_errno=True)


def system_call(name: str, *arguments: int) -> None:
    """Call `unshare` or `setns`, which `os` has only from Python 3.12."""
    if getattr(_libc, name)(*arguments) != 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{name}: {os.strerror(code)}")


@contextmanager
def _returning() -> Iterator[None]:
    with Path(THIS_NAMESPACE).open("rb") as home:
        try:
            yield
        finally:
            system_call("setns", home.fileno(), CLONE_NEWNET)


def end_process(process: "subprocess.Popen[bytes]") -> None:
    """Kill a process that `Host.spawn` started, and its children."""
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


class Host:
    """One network namespace, and the processes started in it."""

    def __init__(self, cleanup: ExitStack, interface: str, mac: str = "") -> None:
        self.interface = interface
        self.mac = mac
        self.addresses: list[str] = []
        self._cleanup = cleanup
        with _returning():
            system_call("unshare", CLONE_NEWNET)
            self._namespace = os.open(THIS_NAMESPACE, os.O_RDONLY)
        cleanup.callback(os.close, self._namespace)

    @property
    def path(self) -> str:
        """The namespace as a file, for `nsenter --net=` and `ip link set netns`."""
        return f"/proc/{os.getpid()}/fd/{self._namespace}"

    def address(self, version: int = 4) -> str:
        return next(a for a in self.addresses if (":" in a) == (version == 6))

    @contextmanager
    def enter(self) -> Iterator[None]:
        """Move the calling thread to this host for the length of the block."""
        with _returning():
            system_call("setns", self._namespace, CLONE_NEWNET)
            yield

    def run(self, command: Sequence[object], stdin: str = "") -> str:
        """Run a command to its end and return its output. Its errors go to standard error."""
        with self.enter():
            return subprocess.check_output(
                [str(word) for word in command], input=stdin, text=True, timeout=COMMAND_TIMEOUT
            )

    def spawn(self, command: Sequence[object], **options: Any) -> "subprocess.Popen[bytes]":
        """Start a command, with `Popen`'s options. It is ended when the network closes."""
        options.setdefault("stdin", subprocess.DEVNULL)
        with self.enter():
            process = subprocess.Popen([str(word) for word in command], start_new_session=True, **options)
        self._cleanup.enter_context(process)
        self._cleanup.callback(end_process, process)
        return process

    def ip(self, *commands: str) -> None:
        self.run(["ip", "-batch", "-"], "\n".join(commands) + "\n")

    def sysctl(self, name: str, value: object) -> None:
        """Set a `net.` setting, such as `ipv4.tcp_timestamps`, for this host alone."""
        with self.enter():
            Path("/proc/sys/net", *name.split(".")).write_text(str(value))

    def route(self, routes: dict[str, str]) -> None:
        """Reach each block through a neighbour."""
        self.ip(*(f"route add {require_reserved(to)} via {via}" for to, via in routes.items()))

    def own(self, *blocks: str) -> None:
        """Answer for, and allow sending from, every address of these blocks."""
        self.sysctl("ipv6.ip_nonlocal_bind", 1)
        self.ip(*(f"route add local {require_reserved(block)} dev lo" for block in blocks))


class Network:
    """A switch and its hosts. `switch.interface` sees every frame, as a mirror port does."""

    def __enter__(self) -> Self:
        self._count = 0
        with ExitStack() as cleanup:
            self.switch = Host(cleanup, "switch")
            self.switch.sysctl("ipv6.conf.default.disable_ipv6", 1)
            self.switch.ip("link add name switch up type bridge mcast_snooping 0")
            self._cleanup = self.switch._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def host(self, *addresses: str, delay: DelayLine | None = None, mtu: int = 1500) -> Host:
        """Plug in a host whose `eth0` has these addresses, such as `192.0.2.1/24`."""
        for address in addresses:
            require_reserved(address)
        self._count += 1
        port = f"port{self._count}"
        host = Host(self._cleanup, "eth0", "02:00:00:00:" + self._count.to_bytes(2).hex(":"))
        host.addresses = [address.partition("/")[0] for address in addresses]
        host.sysctl("ipv6.conf.default.accept_dad", 0)
        host.sysctl("ipv6.conf.default.router_solicitations", 0)
        plug = [f"link set {port} master switch up"]
        if delay is None:
            plug.insert(0, f"link add name {port} type veth peer name eth0 netns {host.path}")
        else:
            with self.switch.enter():
                near = self._cleanup.enter_context(open_tap(port))
            with host.enter():
                far = self._cleanup.enter_context(open_tap("eth0"))
            self._cleanup.enter_context(delay.between(near, far))
        self.switch.ip(*plug)
        host.ip(
            "link set lo up",
            f"link set eth0 address {host.mac} mtu {mtu} txqueuelen 4000 up",
            *(f"address add {address} dev eth0" for address in addresses),
        )
        return host
