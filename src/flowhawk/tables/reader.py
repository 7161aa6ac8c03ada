"""Opening a table. The content decides what it is, never the name."""

import codecs
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from flowhawk.schema.errors import InputError
from flowhawk.schema.tally import Tally
from flowhawk.tables.delimited import DelimitedSource
from flowhawk.tables.dialects import NOT_CONN_LOG
from flowhawk.tables.export_log import ExportLog
from flowhawk.tables.foreign import PACKET_LIST, foreign_cause, is_packet_list
from flowhawk.tables.formats.aws import aws_header
from flowhawk.tables.formats.azure import azure_tuples, is_azure
from flowhawk.tables.json_documents import document_rewrite
from flowhawk.tables.json_lines import JsonSource, is_json_lines
from flowhawk.tables.lines import BLOCK_BYTES, MAX_LINE, TextSource, read_head, read_pieces
from flowhawk.tables.name_log import NameLog
from flowhawk.tables.source import NotATableError, Source
from flowhawk.tables.table import Table
from flowhawk.tables.times import TimeOptions
from flowhawk.tables.typed import FrameSource


@dataclass
class Contents:
    """What a file holds. A table of export records is also a `table`, since a model may be trained on its columns."""

    table: Table | None = None
    names: NameLog | None = None
    exports: ExportLog | None = None
    obstacle: str | None = None
    """A message that says why a file of a known format gives no flows, and what to do."""


def is_table(path: str | Path) -> bool:
    """Whether a file found in a folder is meant as flows. One with a fault is, so that opening it names the fault."""
    try:
        open_table(path, Tally())
    except InputError as error:
        return not isinstance(error, NotATableError)
    return True


def open_table(path: str | Path, tally: Tally, *, date_order: str | None = None, timezone: str | None = None) -> Table:
    """A CSV or Parquet table, Zeek's conn.log or Suricata's eve.json.

    `date_order` is "dmy" or "mdy". `timezone`, a name or an offset, is for times that give none; the default is UTC.
    """
    options = TimeOptions.of(date_order, timezone)
    return Table(_open_source(Path(path)), tally, options)


def open_contents(
    path: str | Path, tally: Tally, *, date_order: str | None = None, timezone: str | None = None
) -> Contents:
    options, source = TimeOptions.of(date_order, timezone), _open_source(Path(path))
    contents = Contents(*flows_and_names(source, tally, options))
    if contents.table and not contents.table.has_flows:
        try:
            contents.exports = ExportLog.of(source, tally, options)
        except NotATableError as error:
            contents.obstacle = str(error)
        if isinstance(source, TextSource) and is_packet_list(source.head):
            contents.obstacle = f"{path}: {PACKET_LIST}"
        elif contents.table.dialect == "other" and _is_zeeks(source):
            contents.obstacle = f"{path}: {NOT_CONN_LOG}"
    return contents


def _is_zeeks(source: Source) -> bool:
    if isinstance(source, JsonSource):
        return source.kind == "zeek"
    return isinstance(source, TextSource) and source.head.startswith(b"#separator")


def flows_and_names(source: Source, tally: Tally, options: TimeOptions) -> tuple[Table | None, NameLog | None]:
    names = NameLog.of(source, tally, options)
    try:
        table = Table(source, tally, options)
    except NotATableError:
        if not names:
            raise
        return None, names
    return None if names and table.dialect == "other" else table, names


def frame_table(frame: Any, tally: Tally, *, date_order: str | None = None, timezone: str | None = None) -> Table:
    """A polars or pandas frame, read as a file with its columns would be."""
    name = "the frame"
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        source = FrameSource(frame.lazy().collect(), name)
    elif hasattr(frame, "iloc") and hasattr(frame, "columns"):
        source = FrameSource.of_pandas(frame, name)
    else:
        raise InputError(f"a {type(frame).__name__} is not a polars or pandas frame")
    if not source.headers:
        raise InputError(f"{name} has no columns")
    return Table(source, tally, TimeOptions.of(date_order, timezone))


def text_source(path: Path, head: bytes, rest: Iterable[bytes] | None = None) -> TextSource:
    """The reader of a file that begins with these lines."""
    if not head.strip():
        raise NotATableError(f"{path}: is empty")
    if cause := foreign_cause(head, str(path)):
        raise NotATableError(f"{path}: {cause}")
    if is_packet_list(head) and b'","' not in head[:20] and b".," not in head[:20]:
        raise NotATableError(f"{path}: {PACKET_LIST}")
    if is_azure(head):
        if rest is None:
            raise NotATableError(
                f"{path}: is an Azure flow log, which has many records to a line and cannot be followed"
            )
        return DelimitedSource(path, head, azure_tuples)
    if rewrite := document_rewrite(head):
        if rest is None:
            raise NotATableError(f"{path}: is one JSON document, and only a log of lines can be followed")
        return JsonSource(path, head, rewrite(rest), rewrite)
    if len(head) >= MAX_LINE - len(codecs.BOM_UTF8) and b"\n" not in head and b"\r" not in head:
        raise NotATableError(f"{path}, line 1: is longer than the limit of {MAX_LINE >> 20} MiB")
    if is_json_lines(head):
        return JsonSource(path, head, rest)
    return DelimitedSource(path, head, header=aws_header(head, str(path)))


def _open_source(path: Path) -> Source:
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise NotATableError(f"{path}: is not a regular file, and a table has to be read more than once")
        with path.open("rb") as file:
            if file.read(4) == b"PAR1":
                return FrameSource.of_parquet(path)
        return text_source(path, read_head(path), read_pieces(path, BLOCK_BYTES))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error
