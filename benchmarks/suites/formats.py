"""Other kinds of capture to alerts: IPv6, a tunnel, pcapng, compressed files, and a few huge flows."""

import gzip
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import traffic
from benchmarks.frame import FLOWHAWK, Bench, Result, rate, speedup
from benchmarks.inputs import NFSTREAM, everyday, nfstream, warm_up
from flowhawk.schema.streams import zstd


def measure(bench: Bench) -> Iterator[Result]:
    count = 200_000 if bench.quick else 2_000_000
    warm_up(bench)
    captures = {
        "IPv6": everyday(bench, count, traffic.as_ipv6),
        "VXLAN": everyday(bench, count, traffic.in_vxlan),
        "pcapng": everyday(bench, count, pcapng=True),
        "Eight huge flows": bench.built(f"transfers-{count}.pcap", partial(traffic.write_transfers, count=count)),
    }
    for name, capture in captures.items():
        ours, theirs = bench.time([FLOWHAWK, "detect", capture], repeats=2), bench.time(nfstream(capture))
        yield speedup(f"{name} to alerts, {count:,} packets", count, "packets", ours, NFSTREAM, theirs, None)
    plain = everyday(bench, count)
    for name, opener in (("gzip", partial(gzip.open, compresslevel=1)), ("zstd", zstd.open)):
        packed = bench.built(f"{plain.name}.{name}", partial(_compress, plain, opener))
        ours = bench.time([FLOWHAWK, "detect", packed])
        yield Result(f"{name} to alerts, {count:,} packets", rate(count, "packets", ours), f"{NFSTREAM} cannot read it")


def _compress(plain: Path, opener: Callable[..., Any], path: Path) -> None:
    with plain.open("rb") as source, opener(path, "wb") as target:
        shutil.copyfileobj(source, target, 1 << 20)
