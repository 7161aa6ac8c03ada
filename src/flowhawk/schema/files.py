"""Output files that appear whole or not at all, and never replace an input."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from flowhawk.schema.errors import InputError


def check_output(path: Path, inputs: Iterable[str | Path] = ()) -> None:
    """Refuse, before any work is done, an output that cannot be written or that is one of the inputs."""
    if path.is_dir():
        raise InputError(f"{path}: is a folder, and the output must be a file")
    if not path.parent.is_dir():
        raise InputError(f"{path}: the folder {path.parent} does not exist")
    if path.exists() and any(Path(source).exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{path}: is also an input, and would be overwritten")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InputError(f"{path}: no permission to write it")


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a draft to write, which takes the file's place only if the block ends well."""
    check_output(path)
    if path.exists() and not path.is_file():  # A device or a pipe must not be replaced.
        yield path
        return
    path = path.resolve()
    draft = path.with_name(f".{secrets.token_hex(4)}.{path.name}")
    try:
        if path.exists():
            draft.touch(path.stat().st_mode & 0o777)  # A private file stays private.
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
