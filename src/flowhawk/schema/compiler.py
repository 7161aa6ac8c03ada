"""Compiles a kernel with numba, and gives it a C function as its entry. No other module imports numba."""

import ctypes
from functools import cache
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from flowhawk.schema.compiled import prefetch

_njit: Any = numba.njit  # Its type stubs lack the options below.
_WORD = ir.IntType(64)
_NUMBERS = {"b": numba.boolean, "i": numba.int64, "u": numba.int64, "f": numba.float64}
_DATA, _SHAPE, _STRIDES = (object.__basicsize__ // ctypes.sizeof(ctypes.c_void_p) + word for word in (0, 2, 3))
"""Where these pointers stand in numpy's PyArrayObject, in words. That layout is part of numpy's C API."""


@intrinsic
def _prefetch(_: Any, array: Any, row: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        at = builder.gep(builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t), [arguments[2]])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        read, keep, data_cache = (cgutils.int32_t(setting) for setting in (0, 3, 1))
        builder.call(builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind), [at, read, keep, data_cache])

    return numba.void(array, numba.int64, numba.int64), generate


@cache
def _dispatcher(function: Any) -> Any:
    # Without numba's runtime there is no reference counting, and the code needs nothing but the C library.
    bare = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return _njit(error_model="numpy", forceinline=not callable(function), **bare)(function.__wrapped__)


def callable_type(function: Any) -> Any:
    """numba's type for a kernel or an inlined function."""
    if function is prefetch:
        return _dispatcher(function).typingctx.resolve_value_type(_prefetch)
    return _dispatcher(function)._numba_type_


def llvm_text(kernel: Any, arguments: tuple[Any, ...], symbol: str) -> str:
    """A module that exports only `int32 symbol(int64 *results, arguments...)`, which returns 0 unless a check failed.

    Arrays are passed as Python objects. `results` gets the count of the numbers that the kernel returned, and those.
    """
    kinds = tuple(map(_argument_type, arguments))
    dispatcher = _dispatcher(kernel)
    dispatcher.compile(kinds)
    module = llvm.parse_assembly(dispatcher.inspect_llvm(kinds))
    module.link_in(llvm.parse_assembly(str(_entry(dispatcher.overloads[kinds], symbol))))
    for each in (*module.functions, *module.global_variables):
        if each.is_declaration and each.name.lower().startswith(("numba", "nrt", "py")):
            raise TypeError(f"{symbol} uses {each.name}, which a run that has not imported numba lacks")
        if not each.is_declaration and each.name != symbol and not each.name.startswith("llvm."):
            each.linkage = "internal"
    return str(module)


def _argument_type(argument: Any) -> Any:
    if not isinstance(argument, np.ndarray):
        return _NUMBERS[np.dtype(type(argument)).kind]
    return numba.typeof(np.asarray(argument)).copy(layout="C" if argument.flags.c_contiguous else "A")


def _entry(compiled: Any, symbol: str) -> ir.Module:
    context, kinds, result_type = compiled.target_context, compiled.signature.args, compiled.signature.return_type
    module = context.create_module(symbol)
    passed = [
        _WORD.as_pointer() if isinstance(kind, numba.types.Array) else context.get_data_type(kind) for kind in kinds
    ]
    entry = ir.Function(module, ir.FunctionType(cgutils.int32_t, [_WORD.as_pointer(), *passed]), symbol)
    builder, (results, *given) = ir.IRBuilder(entry.append_basic_block()), entry.args
    arguments = [_unboxed(context, builder, kind, value) for kind, value in zip(kinds, given, strict=True)]
    callee = context.declare_function(module, compiled.fndesc)
    status, result = context.call_conv.call_function(builder, callee, result_type, kinds, arguments)
    if hasattr(result_type, "types"):
        returned = list(zip(cgutils.unpack_tuple(builder, result), result_type.types, strict=True))
    else:
        returned = [] if result_type == numba.void else [(result, result_type)]
    numbers = [context.cast(builder, value, kind, numba.int64) for value, kind in returned]
    for place, number in enumerate([_WORD(len(numbers)), *numbers]):
        builder.store(number, builder.gep(results, [_WORD(place)]))
    builder.ret(builder.zext(status.is_error, cgutils.int32_t))
    return module


def _unboxed(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if not isinstance(kind, numba.types.Array):
        return context.data_model_manager[kind].from_data(builder, value)

    def word(pointer: Any, place: int) -> Any:
        return builder.load(builder.gep(pointer, [_WORD(place)]))

    def per_axis(place: int) -> list[Any]:
        return [word(builder.inttoptr(word(value, place), value.type), axis) for axis in range(kind.ndim)]

    array = context.make_array(kind)(context, builder)
    data = builder.inttoptr(word(value, _DATA), array.data.type)
    size = context.get_abi_sizeof(context.get_data_type(kind.dtype))
    shape, strides = per_axis(_SHAPE), per_axis(_STRIDES)
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None)
    return array._getvalue()
