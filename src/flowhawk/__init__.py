"""flowhawk: a network intrusion detector. `flowhawk.detect("traffic.pcap").alerts` is the place to start."""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from flowhawk.schema.errors import InputError

if TYPE_CHECKING:
    from flowhawk.api import Detection, baseline, detect, flows
    from flowhawk.training.evaluate import evaluate
    from flowhawk.training.reproduce import reproduce
    from flowhawk.training.train import train
    from flowhawk.training.tune import tune

__all__ = ["Detection", "InputError", "baseline", "detect", "evaluate", "flows", "reproduce", "train", "tune"]
_WORKBENCH = ("evaluate", "reproduce", "train", "tune")


class _FlowsPackage(ModuleType):
    """`flowhawk.flows` names both the meter's package and a function of the API, so the package can be called."""

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return import_module("flowhawk.api").flows(*arguments, **options)


import_module("flowhawk.flows").__class__ = _FlowsPackage


def __getattr__(name: str) -> Any:
    # Imported on first use, so that the command line starts without polars or numba.
    if name == "__version__":
        return import_module("importlib.metadata").version("flowhawk")
    if name in __all__:
        return getattr(import_module(f"flowhawk.training.{name}" if name in _WORKBENCH else "flowhawk.api"), name)
    raise AttributeError(f"module 'flowhawk' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
