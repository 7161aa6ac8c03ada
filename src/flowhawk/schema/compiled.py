"""Compiling with numba, once.

numba's own cache looks only at the file that holds a function, so it serves stale code when a callee or a constant
in another file changes; and its first load imports the whole compiler. The cache here does neither.
"""

import functools
import hashlib
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pickle import UnpicklingError
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import caching, cgutils
from numba.core.runtime import rtsys
from numba.extending import intrinsic

Record = Any
"""A row of a structured array, as compiled code sees it: its fields are attributes."""

_njit: Any = numba.njit  # Its type stubs lack the options below.


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls, and cache it on disk."""
    return _cached(function)


def bare_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel that makes no arrays and returns none, and so is spared all reference counting, in its callees too."""
    return _cached(function, _nrt=False)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a small function that only kernels call."""
    return _njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True)(function)


@intrinsic
def _prefetch(_: Any, array: Any, row: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        at = builder.gep(builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t), [arguments[2]])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        read, keep, data_cache = (cgutils.int32_t(setting) for setting in (0, 3, 1))
        builder.call(builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind), [at, read, keep, data_cache])

    return numba.void(array, numba.int64, numba.int64), generate


prefetch: Any = _prefetch
"""In a kernel, `prefetch(array, row, byte_offset)` starts to fetch memory needed soon. Any row is harmless."""


def _cached(function: Callable[..., Any], **options: bool) -> Callable[..., Any]:
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return function
    dispatcher: Any = _njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    try:
        dispatcher._cache = _Cache(dispatcher)  # Beside the source or, if that is read-only, in the user's cache.
    except RuntimeError:
        dispatcher._cache = _NoCache()
    return dispatcher


class _Cache(caching.FunctionCache):
    """One entry for each signature and each state of all the code and constants that a kernel reaches."""

    def __init__(self, dispatcher: Any) -> None:
        super().__init__(dispatcher.py_func)
        self._dispatcher = dispatcher

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        if self._dispatcher.targetoptions.get("_nrt", True):
            rtsys.initialize(target_context)
        self._select(sig)
        with suppress(OSError, EOFError, UnpicklingError):  # A power cut can leave an entry half written.
            if (compiled := self._load_overload(sig, target_context)) is not None:
                return compiled
        _announce("this happens once, and takes up to half a minute")
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        self._select(sig)
        with suppress(OSError):  # A full disk costs the next run its head start, and this one nothing.
            self._cache_file.flush()
            self._save_overload(sig, data)

    def _select(self, sig: Any) -> None:
        # A file to each entry: processes that compile at the same time then cannot mix up each other's.
        codegen = self._dispatcher.targetctx.codegen()
        setting = (sig, codegen.magic_tuple(), numba.config.BOUNDSCHECK, np.__version__)  # type: ignore[attr-defined]
        digest = hashlib.sha256("\n".join([repr(setting), *_describe(self._dispatcher, set())]).encode()).hexdigest()
        name = f"{self._py_func.__name__}-{digest[:20]}.{sys.implementation.cache_tag}"
        self._cache_file = caching.IndexDataCacheFile(self._cache_path, name, digest)

    def _index_key(self, sig: Any, codegen: Any) -> str:
        return "kernel"


class _NoCache(caching.NullCache):
    def load_overload(self, sig: Any, target_context: Any) -> None:
        _announce("no folder can keep the result, so set NUMBA_CACHE_DIR to one that is writable")


@functools.cache
def _announce(detail: str) -> None:
    print(f"flowhawk: compiling for this machine; {detail}", file=sys.stderr, flush=True)


def _describe(value: Any, seen: set[Any]) -> Iterator[str]:
    """Text that changes whenever the machine code made from the value would."""
    if hasattr(value, "py_func"):
        yield repr(sorted(value.targetoptions.items()))
        value = value.py_func
    if isinstance(value, FunctionType):
        yield value.__qualname__
        if value not in seen and value.__module__.partition(".")[0] not in ("numba", "numpy"):
            seen.add(value)
            yield from _describe((value.__defaults__, [cell.cell_contents for cell in value.__closure__ or ()]), seen)
            yield from _describe_code(value.__code__, value.__globals__, seen)
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype} {value.shape} {value.tobytes().hex()}"
    elif isinstance(value, tuple | list):
        yield repr(getattr(value, "_fields", len(value)))
        for item in value:
            yield from _describe(item, seen)
    elif isinstance(value, frozenset):
        yield repr(sorted(value))
    elif isinstance(value, type):
        yield f"{value.__qualname__} {getattr(value, '_fields', '')} {getattr(value, '__members__', '')}"
    else:
        yield repr(value) if isinstance(value, int | float | str | bytes | np.generic | np.dtype) else str(type(value))


def _describe_code(code: CodeType, scope: dict[str, Any], seen: set[Any]) -> Iterator[str]:
    yield f"{code.co_code.hex()} {code.co_names}"
    for constant in code.co_consts:
        nested = isinstance(constant, CodeType)
        yield from _describe_code(constant, scope, seen) if nested else _describe(constant, seen)
    for value in (scope[name] for name in code.co_names if name in scope):
        if not isinstance(value, ModuleType):
            yield from _describe(value, seen)
        elif value.__name__.partition(".")[0] not in ("numba", "numpy"):
            yield from _describe([vars(value)[name] for name in code.co_names if name in vars(value)], seen)
