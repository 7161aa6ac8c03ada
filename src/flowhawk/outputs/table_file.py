"""CSV and Parquet files, written a batch at a time, that appear whole or not at all."""

import io
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import polars as pl

from flowhawk.schema.errors import InputError
from flowhawk.schema.files import whole_file

FORMULA = r"^(\s*[=+\-@]|[\t\r])"
"""What a spreadsheet would run. A leading apostrophe keeps it text."""
PART_BYTES = 32 << 20
"""How much of a Parquet file waits in memory."""
PART_FRAMES = 256

Append = Callable[[pl.DataFrame], None]


def write_table(frames: Iterable[pl.DataFrame], path: str | Path) -> int:
    """Write frames that have the same columns, and return the number of rows. An empty frame gives the header."""
    rows = 0
    with table_file(Path(path)) as append:
        for frame in frames:
            append(frame)
            rows += len(frame)
    return rows


@contextmanager
def table_file(path: Path) -> Iterator[Append]:
    """Yield a function that appends a frame. The ending chooses the format; "-" is CSV on standard output."""
    ending = path.suffix.lower()
    if ending not in ("", ".csv", ".parquet"):
        raise InputError(f"{path}: cannot write {ending} files; end the name in .csv or .parquet")
    with ExitStack() as stack:
        with _naming(path):
            if str(path) == "-":
                file = sys.stdout.buffer
            else:
                file = stack.enter_context(stack.enter_context(whole_file(path)).open("wb"))
        writer = _Parquet(file, path.parent, stack) if ending == ".parquet" else _Csv(file)

        def append(frame: pl.DataFrame) -> None:
            with _naming(path, stack):
                writer.append(frame)

        yield append
        with _naming(path, stack):
            writer.finish()
            stack.close()


@contextmanager
def _naming(path: Path, files: ExitStack | None = None) -> Iterator[None]:
    """Turn a failure of the disk into one line, and give up the open files."""
    try:
        try:
            yield
        except (OSError, pl.exceptions.ComputeError):
            with files or ExitStack():
                raise
    except BrokenPipeError:
        raise  # The reader has seen enough; the command line ends quietly on this.
    except (OSError, pl.exceptions.ComputeError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def _as_text(text: pl.Expr) -> pl.Expr:
    return pl.when(text.str.contains(FORMULA)).then("'" + text).otherwise(text).name.keep()


class _Csv:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._begun = False

    def append(self, frame: pl.DataFrame) -> None:
        text = io.BytesIO()
        if not self._begun:
            names = pl.DataFrame({"name": frame.columns}).select(_as_text(pl.col("name")))
            names.transpose().write_csv(text, include_header=False)
            self._begun = True
        columns = pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String)
        frame.with_columns(_as_text(columns)).write_csv(text, include_header=False)
        self._file.write(text.getbuffer())

    def finish(self) -> None:
        self._file.flush()


class _Parquet:
    """polars cannot append to a Parquet file, so a large table is set down in parts and joined at the end."""

    def __init__(self, file: BinaryIO, folder: Path, cleanup: ExitStack) -> None:
        self._file, self._folder, self._cleanup = file, folder, cleanup
        self._waiting: list[pl.DataFrame] = []
        self._waiting_bytes = 0.0
        self._parts: list[Path] = []

    def append(self, frame: pl.DataFrame) -> None:
        if self._waiting_bytes >= PART_BYTES:
            self._set_down()
        elif len(self._waiting) >= PART_FRAMES:
            self._waiting = [pl.concat(self._waiting, rechunk=True)]
        self._waiting.append(frame)
        self._waiting_bytes += frame.estimated_size()

    def _set_down(self) -> None:
        if not self._parts:
            self._folder = Path(self._cleanup.enter_context(TemporaryDirectory(dir=self._folder, prefix=".parts-")))
        self._parts.append(self._folder / f"{len(self._parts)}.arrow")
        pl.concat(self._waiting).write_ipc(self._parts[-1], compression="lz4")
        self._waiting, self._waiting_bytes = [], 0

    def finish(self) -> None:
        if self._parts:
            self._set_down()
            pl.scan_ipc(self._parts, glob=False, hive_partitioning=False).sink_parquet(self._file)
        else:
            pl.concat(self._waiting or [pl.DataFrame()]).write_parquet(self._file)
