"""The captures that several suites share, and the peer that reads them."""

import importlib.util
from pathlib import Path

from benchmarks import traffic
from benchmarks.frame import FLOWHAWK, PYTHON, Bench, Command, UnavailableError

NFSTREAM = "NFStream"
_STREAMER = "import sys, nfstream; s = nfstream.NFStreamer(sys.argv[1], statistical_analysis=True, n_dissections=0)"


def everyday(bench: Bench, count: int, form: traffic.Form = traffic.as_captured, pcapng: bool = False) -> Path:
    """A capture of so many packets of ordinary traffic."""
    name = f"everyday-{count}-{form.__name__}.{'pcapng' if pcapng else 'pcap'}"
    oracle = bench.data / "captures" / "oracle"
    return bench.built(name, lambda path: traffic.write_everyday(path, oracle, count, form, pcapng))


def flood(bench: Bench, count: int) -> Path:
    return bench.built(f"flood-{count}.pcap", lambda path: traffic.write_flood(path, count))


def warm_up(bench: Bench) -> None:
    """So that no timing includes the one-off compiling."""
    bench.time([FLOWHAWK, "detect", flood(bench, 5000)])


def nfstream(capture: Path, csv: Path | None = None) -> Command:
    """NFStream metering a capture, with its statistics and no protocol dissection."""
    if importlib.util.find_spec("nfstream") is None:
        raise UnavailableError("needs the peer: pip install nfstream")
    if csv is None:
        return [PYTHON, "-c", f"{_STREAMER}; sum(1 for _ in s)", capture]
    return [PYTHON, "-c", f"{_STREAMER}; s.to_csv(sys.argv[2])", capture, csv]
