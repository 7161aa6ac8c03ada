"""How long each page of the console takes with a full store."""

import math
import os
import secrets
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import numpy as np

from benchmarks.frame import FLOWHAWK, Bench, Result
from flowhawk.alerts.alert import Alert, Suspect
from flowhawk.outputs.sink import RunInfo
from flowhawk.outputs.store.sink import StoreSink
from flowhawk.schema.families import ALERT_FAMILIES
from flowhawk.schema.files import Files
from flowhawk.schema.flow import DAY, FLOW, IPV4_PREFIX, MINUTE, TCP
from flowhawk.schema.tally import Tally

PAGES = (
    *(
        "/",
        "/hosts",
        "/hosts/10.0.0.1",
        "/hosts/10.0.0.50",
        "/hosts/10.1.0.1",
        "/incidents",
        "/incidents?status=all&page=1000",
    ),
    *("/incidents?q=10.0.0.0/8", "/incidents?q=443+example&severity=2", "/incidents?family=bot&since=7d"),
    *("/incidents/{first}", "/hunting", "/suppressions", "/sensors"),
)
REPEATS = 5


def measure(bench: Bench) -> Iterator[Result]:
    count = 10_000 if bench.quick else 100_000
    state = bench.built(f"state-{count}", lambda folder: _fill(folder, count))
    token = secrets.token_hex(16)
    command = [FLOWHAWK, "serve", "--state", state, "--port", "0"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | {"FLOWHAWK_TOKEN": token}
    ) as run:
        try:
            address = next(line for line in run.stdout if line.startswith("Open")).split("/")[2]
            with closing(HTTPConnection(address)) as connection:
                for page in PAGES:
                    path = page.format(first=_id(0))
                    before = _cpu_milliseconds(run.pid)
                    times = [_milliseconds(connection, path, token) for _ in range(REPEATS)]
                    name = f"Console, {count:,} incidents: {page.format(first='ID')}"
                    cpu = (_cpu_milliseconds(run.pid) - before) / REPEATS
                    ours = f"slowest {max(times):.0f} ms; {cpu:.0f} CPU ms a page"
                    yield Result(name, ours, "", statistics.median(times), None, 200, "ms")
        finally:
            run.terminate()


def _milliseconds(connection: HTTPConnection, path: str, token: str) -> float:
    start = time.perf_counter()
    connection.request("GET", path, headers={"Authorization": f"token {token}"})
    response = connection.getresponse()
    if not response.read() or response.status != 200:
        raise RuntimeError(f"{path} answered with status {response.status}")
    return 1000 * (time.perf_counter() - start)


def _cpu_milliseconds(process: int) -> float:
    """Linux only. On a busy machine it says more than the wall clock does."""
    counts = Path(f"/proc/{process}/schedstat")
    return int(counts.read_text().split()[0]) / 1e6 if counts.exists() else math.nan


def _id(number: int) -> int:
    return (number + 1) * 0x9E3779B97F4A7C15 % 2**51


def _fill(folder: Path, count: int) -> None:
    """Sixty days of open incidents. Half are by own hosts, a few of which have thousands; all hit one server."""
    sink = StoreSink(RunInfo(Files(), "bench", ["made up"]), folder)
    random, now = np.random.default_rng(0), time.time_ns() // 1000
    flows = np.zeros(20, FLOW)
    flows["protocol"], flows["dport"], flows["src_lo"] = TCP, 443, IPV4_PREFIX + (10 << 24) + 1
    for number in range(count):
        end, host = now - 60 * DAY * (count - number) // count, min(random.zipf(1.3), 2000)
        own = (f"10.0.{host >> 8}.{host & 255}",) if number % 2 == 0 else ()
        source, name = own or (f"198.18.{number >> 8 & 255}.{number & 255}",), (f"site{number % 97}.example",)
        family = ALERT_FAMILIES[random.integers(len(ALERT_FAMILIES))]
        flows["start"], flows["fwd_bytes"] = end - random.integers(0, 10 * MINUTE, 20), random.integers(0, 9999, 20)
        alert = Alert(
            *(_id(number), 0, family, family.capitalize(), 1, 1 + number % 3, "T1046", "Network Service Discovery"),
            message=f"{source[0]} made 1,000 connections to port 443 on 10.1.0.1 in 10 min; 996 were refused",
            reasons=("every 61 s for 9 h", "no other host calls this name", "first seen today"),
            confidence=random.uniform(0.5, 1),
            wireshark_filter=f"ip.addr == {source[0]} && ip.addr == 10.1.0.1 && tcp.port == 443",
            **{"start": end - 10 * MINUTE, "end": end, "sources": source, "targets": ("10.1.0.1",), "ports": (443,)},
            **{"source_count": 1, "target_count": 1, "port_count": 1, "flow_count": 1000, "packet_count": 2000},
            **{"byte_count": 9000, "flows": flows.copy(), "names": name, "own_hosts": own},
            controllers=name if family == "bot" else (),
        )
        sink.alert(alert)
        if number % 20 == 0:
            sink.suspect(Suspect(number, "bot", random.random(), source[0], "192.0.2.1", 443, name[0], (), 0, end, 9))
    minutes = np.repeat(flows[:1], 60 * 24 * 60)
    minutes["start"] = now - MINUTE * np.arange(len(minutes))
    sink.traffic(minutes, np.arange(len(minutes)) % 5 == 0)
    sink.close(Tally())
