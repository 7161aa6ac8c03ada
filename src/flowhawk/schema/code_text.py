"""A compiled function as text: its code, and that of every function and constant that it reaches, in any file."""

from collections.abc import Iterator
from functools import cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np


def describe(value: Any, seen: set[Any]) -> Iterator[str]:
    """Text that changes whenever the machine code made from the value would."""
    if hasattr(value, "__wrapped__"):
        yield type(value).__name__
        value = value.__wrapped__
    if isinstance(value, FunctionType):
        yield value.__qualname__
        if value not in seen and value.__module__.partition(".")[0] != "numpy":
            seen.add(value)
            yield from describe((value.__defaults__, [cell.cell_contents for cell in value.__closure__ or ()]), seen)
            yield from _describe_code(value.__code__, value.__globals__, seen)
    elif isinstance(value, np.ndarray):
        yield f"{_layout(value.dtype)} {value.shape} {value.tobytes().hex()}"
    elif isinstance(value, np.dtype):
        yield _layout(value)
    elif isinstance(value, tuple | list):
        yield repr(getattr(value, "_fields", len(value)))
        for item in value:
            yield from describe(item, seen)
    elif isinstance(value, frozenset):
        yield repr(sorted(value))
    elif isinstance(value, type):
        yield f"{value.__qualname__} {getattr(value, '_fields', '')} {getattr(value, '__members__', '')}"
    else:
        yield repr(value) if isinstance(value, int | float | str | bytes | np.generic) else str(type(value))


def _describe_code(code: CodeType, scope: dict[str, Any], seen: set[Any]) -> Iterator[str]:
    yield f"{code.co_code.hex()} {code.co_names}"
    for constant in code.co_consts:
        nested = isinstance(constant, CodeType)
        yield from _describe_code(constant, scope, seen) if nested else describe(constant, seen)
    for value in (scope[name] for name in code.co_names if name in scope):
        if not isinstance(value, ModuleType):
            yield from describe(value, seen)
        elif value.__name__.partition(".")[0] != "numpy":
            yield from describe([vars(value)[name] for name in code.co_names if name in vars(value)], seen)


@cache
def _layout(dtype: np.dtype) -> str:
    return str(dtype.descr)
