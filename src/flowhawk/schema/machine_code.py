"""Kernels' machine code: kept on disk, and loaded into the process."""

import hashlib
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from flowhawk.schema.errors import InputError
from flowhawk.schema.files import whole_file

_DIGEST_SIZE = 12


def load(function: Callable[..., Any], text: str, build: Callable[[str], str]) -> int:
    """The address of a function's machine code. `text` differs whenever that code would.

    If no folder has the code, `build` is given a symbol, and returns LLVM's text of a module that exports it.
    """
    symbol = f"{function.__name__}_{_digest(_setting() + text.encode()).hex()}"
    if not (address := _engine().get_function_address(symbol)):
        code = next(filter(None, (_read(folder / f"{symbol}.o") for folder in _folders(function))), None)
        if code is None:
            folder = next(filter(_is_writable, _folders(function)), None)
            _announce(bool(folder))
            code = _target_machine().emit_object(llvm.parse_assembly(build(symbol)))
            if folder:
                _write(folder / f"{symbol}.o", code)
        _engine().add_object_file(llvm.ObjectFileRef.from_data(code))
        _engine().finalize_object()
        address = _engine().get_function_address(symbol)
    return address


def _folders(function: Callable[..., Any]) -> Iterator[Path]:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen)
        return
    yield Path(function.__code__.co_filename).with_name("__pycache__")
    from platformdirs import user_cache_path

    yield user_cache_path("flowhawk", appauthor=False) / "kernels"


def _is_writable(folder: Path) -> bool:
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        return os.access(folder, os.W_OK)
    return False


def _read(path: Path) -> bytes | None:
    with suppress(OSError):
        stored = path.read_bytes()
        if _digest(code := stored[_DIGEST_SIZE:]) == stored[:_DIGEST_SIZE]:  # A power cut can leave half a file.
            return code
    return None


def _write(path: Path, code: bytes) -> None:
    with suppress(OSError, InputError), whole_file(path) as draft:  # On a full disk, the next run compiles again.
        draft.write_bytes(_digest(code) + code)


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:_DIGEST_SIZE]


@cache
def _announce(is_kept: bool) -> None:
    once = "this happens once for each kind of input, and takes up to half a minute"
    always = "no folder can keep the result, so set NUMBA_CACHE_DIR to one that is writable"
    print(f"flowhawk: compiling for this machine; {once if is_kept else always}", file=sys.stderr, flush=True)


@cache
def _processor() -> dict[str, str]:
    features = ""
    with suppress(RuntimeError):  # LLVM cannot list them on every system.
        features = llvm.get_host_cpu_features().flatten()
    return {"cpu": llvm.get_host_cpu_name(), "features": features}


@cache
def _setting() -> bytes:
    """What machine code depends on besides its function."""
    machine = (llvm.get_process_triple(), llvm.llvm_version_info, _processor(), os.environ.get("NUMBA_BOUNDSCHECK"))
    return repr(machine).encode() + Path(__file__).with_name("compiler.py").read_bytes()


def _target_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(**_processor(), opt=3, codemodel="jitdefault", jit=True)


@cache
def _engine() -> Any:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())
