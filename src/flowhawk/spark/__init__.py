"""The same stages, on a cluster. Spark only moves the data. In a notebook, start from `with_verdicts`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from flowhawk.spark.frames import with_verdicts

__all__ = ["with_verdicts"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that a missing extra can be told in one line.
    if name in __all__:
        return import_module("flowhawk.spark.frames").with_verdicts
    raise AttributeError(f"module 'flowhawk.spark' has no attribute {name!r}")
