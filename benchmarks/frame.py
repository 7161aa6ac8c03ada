"""What a suite is given, and what it gives back."""

import json
import os
import subprocess
import sys
import sysconfig
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | Path]

FLOWHAWK = Path(sysconfig.get_path("scripts")) / "flowhawk"
PYTHON = sys.executable

# A process inherits its parent's peak memory, so a small one stands between us and the one that is measured.
_STOPWATCH = """
import json, os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(json.dumps([usage.ru_utime + usage.ru_stime, time.perf_counter() - start, peak / 1e6]))
sys.exit(os.waitstatus_to_exitcode(status))
"""


class UnavailableError(RuntimeError):
    """A suite cannot run here; the message says what it lacks."""


@dataclass(frozen=True)
class Timing:
    """Of a whole process and the children that it waited for. `peak_mb` is that of the largest of them."""

    cpu: float
    wall: float
    peak_mb: float


@dataclass(frozen=True)
class Result:
    """One row of the table. `ratio` is held against `at_least` or `at_most`, whichever is given."""

    name: str
    ours: str
    peer: str = ""
    ratio: float | None = None
    at_least: float | None = None
    at_most: float | None = None
    unit: str = "x"

    @property
    def met(self) -> bool | None:
        if self.ratio is None or (self.at_least is None and self.at_most is None):
            return None
        return (self.at_least or 0) <= self.ratio <= (self.at_most or float("inf"))


def speedup(
    name: str, count: int, unit: str, ours: Timing, peer: str, theirs: Timing, at_least: float | None
) -> Result:
    """Both did `count` units of work: how many times less CPU time did we need?"""
    return Result(
        name, rate(count, unit, ours), f"{peer}: {rate(count, unit, theirs)}", theirs.cpu / ours.cpu, at_least
    )


def rate(count: int, unit: str, timing: Timing) -> str:
    return f"{count / timing.cpu:,.0f} {unit}/CPU s, {timing.peak_mb:.0f} MB"


@dataclass(frozen=True)
class Bench:
    scratch: Path
    quick: bool
    """Use about a tenth of the input. Start-up then weighs more, so the ratios are lower."""

    @property
    def data(self) -> Path:
        if not (folder := os.environ.get("FLOWHAWK_DATA")):
            raise UnavailableError("needs the public data: set FLOWHAWK_DATA")
        return Path(folder)

    def built(self, name: str, build: Callable[[Path], object]) -> Path:
        """An input in the scratch folder, made by `build(path)` unless an earlier run left it there."""
        path = self.scratch / name
        if not path.exists():
            draft = path.with_name(f"draft-{name}")
            build(draft)
            draft.replace(path)
        return path

    def time(self, command: Command, repeats: int = 1) -> Timing:
        """The run with the least CPU time. Standard output is thrown away; a failure is an error."""
        timings = []
        for _ in range(repeats):
            run = subprocess.run([PYTHON, "-S", "-c", _STOPWATCH, *map(str, command)], capture_output=True, text=True)
            if run.returncode:
                raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{run.stderr[-2000:]}")
            timings.append(Timing(*json.loads(run.stdout)))
        return min(timings, key=lambda timing: timing.cpu)
