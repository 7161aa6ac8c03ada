"""What the lab can record: the recipes, their tools, and how the tools are split."""

import importlib
import pkgutil
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lab.stage import Stage

SPLITS = ("train", "validation", "test")
MAX_FLOWS = 3_000
MAX_PACKETS = 60_000


@dataclass(frozen=True)
class Attack:
    """A flow is an attack flow if and only if it matches. No ports means any port."""

    family: str
    sources: Sequence[str]
    targets: Sequence[str]
    ports: Sequence[int] = ()


@dataclass
class Plan:
    """What to do once the servers are up, and how to tell that it was done."""

    action: Callable[[], object]
    attacks: Sequence[Attack] = ()
    #: The run is rejected with fewer flows or packets than this, in each attack or else in the whole action.
    min_flows: int = 1
    min_packets: int = 1
    #: Counts what the server saw (requests, failed logins); the run is rejected below `min_proof`.
    proof: Callable[[], int] | None = None
    min_proof: int = 1
    seconds: float = 40
    packets: int = 25_000
    #: If set, flows are spread out until they start this many seconds apart on average.
    flow_gap: float = 0
    one_direction: bool = False
    #: How many ordinary visits surround the action, if not a seeded number.
    visits: int | None = None


Script = Callable[["Stage"], Plan]


@dataclass(frozen=True)
class Recipe:
    kind: str
    script: Script
    #: For each split, how many runs of each tool.
    runs: dict[str, dict[str, int]]
    #: How many of a tool's first runs use its defaults, where that is not one.
    plain_runs: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Job:
    """One run to record."""

    kind: str
    tool: str
    split: str
    index: int
    seed: int
    plain: bool

    @property
    def name(self) -> str:
        return f"{self.kind}-{self.tool}-{self.seed:08x}"


_recipes: dict[str, Recipe] = {}


def recipe(
    kind: str,
    train: dict[str, int],
    validation: dict[str, int],
    test: dict[str, int],
    plain_runs: dict[str, int] | None = None,
) -> Callable[[Script], Script]:
    def register(script: Script) -> Script:
        runs = dict(zip(SPLITS, (train, validation, test), strict=True))
        _recipes[kind] = Recipe(kind, script, runs, plain_runs or {})
        return script

    return register


def all_recipes() -> dict[str, Recipe]:
    for package in ("lab.attacks", "lab.lookalikes"):
        for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
            importlib.import_module(f"{package}.{module.name}")
    return _recipes


def jobs(split: str, seed: int = 0) -> list[Job]:
    """List a split's runs, each tool's first before any second, so that a partial recording is varied."""
    found = []
    for entry in all_recipes().values():
        for tool, count in entry.runs[split].items():
            # A tool's defaults are recorded once: a later split must bring fresh settings.
            first_use = split == "train" or tool not in entry.runs["train"]
            for index in range(count):
                own_seed = zlib.crc32(f"{split}/{seed}/{entry.kind}/{tool}/{index}".encode())
                plain = first_use and count > 1 and index < entry.plain_runs.get(tool, 1)
                found.append(Job(entry.kind, tool, split, index, own_seed, plain))
    return sorted(found, key=lambda job: (job.index, job.seed))
