"""The state of a fit after an epoch, as plain arrays, so that a killed run resumes."""

import json
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from flowhawk.schema.files import whole_file


@dataclass
class State:
    network: torch.nn.Module
    optimiser: torch.optim.Optimizer
    history: list[dict[str, Any]] = field(default_factory=list)
    best: dict[str, torch.Tensor] = field(default_factory=dict)
    """The weights at the lowest validation loss."""


@dataclass
class Checkpoint:
    """`key` stands for the rows and the recipe: another run's file is never resumed."""

    path: Path
    key: str

    def save(self, state: State) -> None:
        moments = state.optimiser.state_dict()["state"]
        groups = {"network": state.network.state_dict(), "best": state.best} | moments
        arrays = {
            f"{group}/{name}": t.cpu().numpy() for group, tensors in groups.items() for name, t in tensors.items()
        }
        with whole_file(self.path) as draft, draft.open("wb") as file:
            np.savez(file, key=self.key, history=json.dumps(state.history), **arrays)

    def restore(self, state: State) -> bool:
        groups: dict[str, dict[str, torch.Tensor]] = {"best": {}}
        try:
            with self.path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
                if arrays["key"] != self.key:
                    return False
                history = json.loads(str(arrays["history"]))
                for entry in set(arrays.files) - {"key", "history"}:
                    group, name = entry.split("/")
                    groups.setdefault(group, {})[name] = torch.from_numpy(arrays[entry])
        except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile):
            return False
        state.history, state.best = history, groups.pop("best")
        state.network.load_state_dict(groups.pop("network"))
        moments = {int(parameter): tensors for parameter, tensors in groups.items()}
        state.optimiser.load_state_dict(state.optimiser.state_dict() | {"state": moments})
        return True
