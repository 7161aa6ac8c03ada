"""What a small job costs: a small capture when warm, `--help`, and the first run's compiling."""

import tempfile
from collections.abc import Iterator

from benchmarks.frame import FLOWHAWK, PYTHON, Bench, Result
from benchmarks.inputs import warm_up

_IMPORTS = "import numba, onnxruntime"


def measure(bench: Bench) -> Iterator[Result]:
    detect = [FLOWHAWK, "detect", bench.data / "captures" / "everyday" / "teams.pcap"]
    warm_up(bench)
    ours = bench.time(detect, repeats=5)
    theirs = bench.time(["env", "ORT_DISABLE_TELEMETRY=1", PYTHON, "-c", _IMPORTS], repeats=5)
    peer = f"`{_IMPORTS}`: {theirs.cpu:.2f} CPU s"
    yield Result("A small capture, warm", f"{ours.cpu:.2f} CPU s", peer, ours.cpu / theirs.cpu, at_most=2)
    yield Result("`--help`", "", "", bench.time([FLOWHAWK, "--help"], repeats=5).cpu, at_most=0.3, unit="CPU s")
    with tempfile.TemporaryDirectory() as empty:
        cold = bench.time(["env", f"NUMBA_CACHE_DIR={empty}", *detect])
    yield Result("The first run, which compiles", f"{cold.peak_mb:.0f} MB", "", cold.cpu, at_most=30, unit="CPU s")
