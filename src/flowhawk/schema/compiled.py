"""Kernels: functions that numba compiles once, and that later runs load as machine code.

Importing numba and reading its own cache would make a small run half as long again, and that cache misses a change in
a function that another file holds. So a run imports numba only when it has something to compile.
"""

import ctypes
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from flowhawk.schema import machine_code
from flowhawk.schema.code_text import describe

Record = Any
"""A row of a structured array, as compiled code sees it: its fields are attributes."""

_CONTIGUOUS, _ALIGNED, _WRITEABLE = 0x1, 0x100, 0x400  # Bits of an array's flags.
_TYPE_FLAGS = _CONTIGUOUS | _ALIGNED | _WRITEABLE
_C_TYPES = {"b": ctypes.c_bool, "i": ctypes.c_int64, "u": ctypes.c_int64, "f": ctypes.c_double}
_Results = ctypes.c_int64 * 8
"""How many numbers a kernel returned, and then those numbers."""
_loading = threading.Lock()


class _Inlined:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.__wrapped__ = function

    @property
    def _numba_type_(self) -> Any:
        """numba asks for this when it meets the object in a function that it compiles."""
        from flowhawk.schema.compiler import callable_type

        return callable_type(self)


class _Kernel(_Inlined):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._entries: dict[tuple[Any, ...], Any] = {}

    def __call__(self, *arguments: Any) -> Any:
        kinds = tuple(
            (each.dtype, each.ndim, each.flags.num & _TYPE_FLAGS) if isinstance(each, np.ndarray) else type(each)
            for each in arguments
        )
        if (entry := self._entries.get(kinds)) is None:
            with _loading:
                entry = self._entries[kinds] = self._entry(arguments, kinds)
        if entry(results := _Results(), *arguments):
            raise IndexError(f"the kernel {self.__wrapped__.__name__} failed one of numba's checks")
        return None if not (count := results[0]) else results[1] if count == 1 else tuple(results[1 : count + 1])

    def _entry(self, arguments: tuple[Any, ...], kinds: tuple[Any, ...]) -> Any:
        """The C function for arguments of these kinds."""
        arrays = [kind for kind in kinds if isinstance(kind, tuple)]
        c_types: list[Any] = [
            ctypes.py_object if isinstance(kind, tuple) else _C_TYPES[np.dtype(kind).kind] for kind in kinds
        ]

        def build(symbol: str) -> str:
            from flowhawk.schema.compiler import llvm_text

            return llvm_text(self, arguments, symbol)

        text = "\n".join(describe((self, arrays, c_types), set()))
        return ctypes.CFUNCTYPE(ctypes.c_int32, _Results, *c_types)(machine_code.load(self.__wrapped__, text, build))


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls, for each combination of types that it is given. It takes arrays and
    numbers, makes no arrays, and may return whole numbers. Other threads run while it does."""
    return _Kernel(function)


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a small function that only kernels call."""
    return _Inlined(function)


@inlined
def prefetch(array: np.ndarray, row: int, byte_offset: int) -> None:
    """Start to fetch memory that is needed soon. Any row is harmless. `schema.compiler` supplies the instruction."""
