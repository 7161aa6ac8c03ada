"""A site's baseline: suspected traffic that is normal there, each for the hosts that send it and up to a pace."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import msgspec
import numpy as np

from flowhawk.features.inputs import INPUTS
from flowhawk.schema.errors import InputError
from flowhawk.schema.files import whole_file
from flowhawk.schema.flow import TCP, UDP, address_range

FORMAT_VERSION = 1
HEADROOM = 3.0
"""A habit covers traffic up to this many times the fastest pace seen while learning."""
MAX_FILE_BYTES = 1 << 27
SILENCED = "flagged flows that the baseline silenced"

_SOURCE, _TARGET = ("src_hi", "src_lo"), ("dst_hi", "dst_lo")
SCOPES = {
    "service": (*_SOURCE, *_TARGET, "protocol", "dport"),
    "pair": (*_SOURCE, *_TARGET, "protocol"),
    "port": (*_SOURCE, "protocol", "dport"),
    "listener": (*_TARGET, "protocol", "dport"),
    "source": (*_SOURCE, "protocol"),
}
"""The fields that a habit of each scope names. The scopes are those of `features.context`."""
KEY = np.dtype([(name, "u8") for name in SCOPES["service"]])


@dataclass(frozen=True)
class Habit:
    """An entry of a baseline file. An end or a port that is None stands for any."""

    family: str
    protocol: int
    source: str | None
    target: str | None
    port: int | None
    pace: float
    """The most flows in about 5 s."""

    @property
    def scope(self) -> str:
        if self.source is None:
            return "listener"
        return (("service", "pair"), ("port", "source"))[self.target is None][self.port is None]

    def key(self) -> tuple[int, ...]:
        ends = (divmod(address_range(end)[0] if end else 0, 1 << 64) for end in (self.source, self.target))
        return (*(half for end in ends for half in end), self.protocol, self.port or 0)

    def __str__(self) -> str:
        protocol = {TCP: "TCP", UDP: "UDP"}.get(self.protocol, f"protocol {self.protocol}")
        port = f"any {protocol} port" if self.port is None else f"{protocol} port {self.port}"
        ends = f"{self.source or 'any source'} to {port} on {self.target or 'any host'}"
        return f"{self.family}: {ends}, up to {HEADROOM * self.pace:,.0f} flows in 5 s"


def scope_keys(flows: np.ndarray, scope: str) -> np.ndarray:
    keys = np.zeros(len(flows), KEY)
    for name in SCOPES[scope]:
        keys[name] = flows[name]
    return keys.view(f"V{KEY.itemsize}")


def paces(inputs: np.ndarray, scope: str) -> np.ndarray:
    """From the host model's inputs, of which a model without that part has none."""
    return inputs[:, INPUTS.index(f"{scope}_recent")] if inputs.shape[1] else np.zeros(len(inputs))


class Baseline:
    def __init__(self, habits: Sequence[Habit], flows: int = 0, hours: float = 0) -> None:
        self.habits, self.flows, self.hours = tuple(habits), flows, hours
        groups: dict[str, dict[str, list[Habit]]] = {}
        for habit in habits:
            groups.setdefault(habit.family.lower(), {}).setdefault(habit.scope, []).append(habit)
        self._tables = {family: {scope: _table(own) for scope, own in each.items()} for family, each in groups.items()}

    def covers(self, flows: np.ndarray, family: str, inputs: np.ndarray) -> np.ndarray:
        """Which of these flows, suspected of this family, a habit accounts for."""
        covered = np.zeros(len(flows), bool)
        for scope, (known, fastest) in self._tables.get(family.lower(), {}).items():
            keys = scope_keys(flows, scope)
            at = np.minimum(np.searchsorted(known, keys), len(known) - 1)
            covered |= (known[at] == keys) & (paces(inputs, scope) <= HEADROOM * fastest[at])
        return covered

    def save(self, path: str | Path) -> None:
        content = {"format": FORMAT_VERSION, "flows": self.flows, "hours": self.hours}
        with whole_file(Path(path)) as draft:
            draft.write_text(json.dumps(content | {"habits": [asdict(h) for h in self.habits]}, indent=1) + "\n")


def _table(habits: Sequence[Habit]) -> tuple[np.ndarray, np.ndarray]:
    keys = np.array([habit.key() for habit in habits], KEY).view(f"V{KEY.itemsize}")
    order = np.argsort(keys)
    return keys[order], np.array([habit.pace for habit in habits])[order]


def load_baseline(path: str | Path) -> Baseline:
    try:
        if Path(path).stat().st_size > MAX_FILE_BYTES:
            raise ValueError("it is larger than 128 MiB")
        content = json.loads(Path(path).read_bytes())
        if content["format"] > FORMAT_VERSION:
            raise ValueError(f"format {content['format']} needs a newer flowhawk")
        habits = msgspec.convert(content["habits"], list[Habit], strict=False)
        return Baseline(habits, content["flows"], content["hours"])
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except KeyError as error:
        raise InputError(f"{path}: not a baseline that flowhawk can read (it has no {error})") from error
    except (ValueError, msgspec.ValidationError, TypeError, OverflowError, RecursionError) as error:
        raise InputError(f"{path}: not a baseline that flowhawk can read ({error})") from error
