"""Finding out what the user's paths hold. The content decides, never the name."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flowhawk.capture.reader import first_time, is_capture
from flowhawk.capture.streams import STDIN, is_pipe
from flowhawk.schema.errors import InputError
from flowhawk.schema.tally import Tally
from flowhawk.sources.refusals import NEEDS_HOST_MODEL, refusal

if TYPE_CHECKING:
    from flowhawk.sources.source import Needs
    from flowhawk.tables.export_log import ExportLog
    from flowhawk.tables.name_log import NameLog
    from flowhawk.tables.reader import Contents, Table

Source = Any
"""A path, "-", or a polars or pandas frame."""

DEMO_CAPTURE = Path(__file__).parent.parent / "data" / "demo.pcap.zst"
FOREIGN = "files in folders that are not captures or usable flow tables"
NOT_CAPTURES = "files in folders that are not captures"
_EVE_BYTES = 1 << 14
_SURICATA = re.compile(rb'"(alerted|pcap_cnt|pkt_src)"|"in_iface":\s*"[^"]*"(?!,"host")')
"""Keys that only Suricata writes. Flowhawk's live alerts have `in_iface` too, but just before `host`."""
OWN_OUTPUT = "files in folders that flowhawk wrote"


@dataclass
class Sources:
    """The inputs of one run, each once."""

    captures: list[str | Path] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    name_logs: list[NameLog] = field(default_factory=list)
    """Each belongs to the tables of its dialect. A file with flows and names is in both lists."""
    export_logs: list[ExportLog] = field(default_factory=list)

    @property
    def paths(self) -> list[Path]:
        captures = (Path("/dev/stdin" if name == STDIN else name) for name in self.captures)
        flows = [*captures, *(table.path for table in self.tables), *(log.path for log in self.export_logs)]
        return flows + sorted({log.path for log in self.name_logs}.difference(flows))

    @property
    def has_flows(self) -> bool:
        """Whether any verdict will come with a flow's addresses and time."""
        return (
            bool(self.captures or self.export_logs) or not self.tables or any(table.has_flows for table in self.tables)
        )

    @property
    def several_tables(self) -> bool:
        """Whether a table's verdicts must name their file, to be told from other sources'."""
        return bool(self.tables) and len(self.captures) + len(self.tables) + len(self.export_logs) > 1

    @property
    def size(self) -> int | None:
        """In bytes, as stored; unknown for a pipe."""
        return None if any(map(is_pipe, self.captures)) else sum(path.stat().st_size for path in self.paths)


def find_sources(
    given: Sequence[Source],
    tally: Tally,
    needs: Needs | None = None,
    *,
    date_order: str | None = None,
    timezone: str | None = None,
    leave_out: Path | None = None,
    eve: str | Path | None = None,
) -> Sources:
    """Sort what was given into captures and the tables that the model can use; captures only, without a model.

    A file that was named must be usable. One that was found in a folder is passed over and counted if it is not.
    Folders are searched but for the folder `leave_out`, and for what earlier runs appended to the file `eve`.
    """
    if not given:
        raise InputError("no source was given")
    if date_order or timezone:  # A wrong option is the user's fault, and not that of each file in a folder.
        from flowhawk.tables.times import TimeOptions

        TimeOptions.of(date_order, timezone)
    search = _Search(tally, needs, {"date_order": date_order, "timezone": timezone})
    for source in given:
        if not isinstance(source, str | os.PathLike):
            search.take_frame(source)
        elif is_pipe(name := os.fspath(source)):
            search.sources.captures.append(checked_pipe(name))
        elif not name or not Path(name).exists():
            raise InputError(f"{name or repr(name)}: no such file or folder")
        elif Path(name).is_dir():
            search.take_folder(Path(name), leave_out, eve)
        else:
            search.take_file(Path(name))
    search.drop_lone_names()
    return search.sources


class _Search:
    def __init__(self, tally: Tally, needs: Needs | None, time_options: dict[str, str | None]) -> None:
        self.sources = Sources()
        self._tally, self._needs, self._time_options = tally, needs, time_options
        self._taken: set[Path] = set()

    def take_folder(self, folder: Path, leave_out: Path | None, eve: str | Path | None) -> None:
        taken, cause = 0, "it is empty"
        for path in _walk(folder, self._tally, leave_out):
            try:
                if _is_own_eve(path, eve):
                    self._tally.skip(OWN_OUTPUT, where=str(path))
                    continue
                self.take_file(path, in_folder=True)
                taken += 1
            except (InputError, OSError) as error:
                cause = str(error) if isinstance(error, InputError) else f"{path}: {error.strerror}"
                self._tally.skip(FOREIGN if self._needs else NOT_CAPTURES, where=cause)
        if not taken:
            raise InputError(f"{folder}: holds no {'capture or flow table' if self._needs else 'capture'} ({cause})")

    def take_file(self, path: Path, in_folder: bool = False) -> None:
        if (real := path.resolve()) in self._taken:
            return
        if not os.access(path, os.R_OK):
            raise InputError(f"{path}: no permission to read it")
        if not path.stat().st_size:
            raise InputError(f"{path}: the file is empty")
        if is_capture(path):
            if in_folder:  # A rotating tcpdump that was killed leaves a stub, which must not end the run.
                first_time(path)
            self.sources.captures.append(path)
        elif self._needs is None:
            raise InputError(f"{path}: not a pcap or pcapng capture")
        else:
            from flowhawk.tables.reader import open_contents  # Here, as it needs polars.

            contents = open_contents(path, self._tally, **self._time_options)
            for reader in filter(None, (contents.table, contents.names, contents.exports)):
                reader.in_folder = in_folder
            self._take_contents(contents, self._needs)
        self._taken.add(real)

    def _take_contents(self, contents: Contents, needs: Needs) -> None:
        """A model that was trained on a table's own columns reads those, whatever else the table is."""
        if table := contents.table:
            try:
                self._take_table(table, needs)
            except InputError as error:
                if not contents.exports:
                    raise InputError(contents.obstacle or str(error)) from None
                if not needs.history:
                    raise InputError(f"{table.path}: is {contents.exports.title}, {NEEDS_HOST_MODEL}") from None
                self.sources.export_logs.append(contents.exports)
        if contents.names:
            self.sources.name_logs.append(contents.names)

    def drop_lone_names(self) -> None:
        """Names are of no use without the flows that the same tool logged."""
        sources, dialects = self.sources, {table.dialect for table in self.sources.tables if table.has_flows}
        for log in sources.name_logs:
            if log.dialect not in dialects:
                cause = f"{log.path}: is a Zeek log of names, but not conn.log, which holds the flows; give both"
                if not (sources.captures or sources.tables or sources.export_logs):
                    raise InputError(cause)
                self._tally.skip(FOREIGN, where=cause)
        sources.name_logs = [log for log in sources.name_logs if log.dialect in dialects]

    def take_frame(self, frame: object) -> None:
        from flowhawk.tables.reader import frame_table

        if self._needs is None:
            raise InputError(f"a {type(frame).__name__} is not the path of a capture")
        self._take_table(frame_table(frame, self._tally, **self._time_options), self._needs)

    def _take_table(self, table: Table, needs: Needs) -> None:
        try:
            needs.columns_for(table.dialect, table.names, table.has_flows)
        except InputError as error:
            trained_on_it = table.dialect in needs.dialects()
            cause = refusal(table, str(error), needs.history, trained_on_it)
            raise InputError(f"{table.path}: {cause}") from error
        self.sources.tables.append(table)


def _is_own_eve(path: Path, eve: str | Path | None) -> bool:
    """Whether the file is this run's EVE output or holds flowhawk's alerts, and Suricata has not written to it."""
    with path.open("rb") as file:
        head = file.read(_EVE_BYTES)
    is_eve = head.startswith(b'{"timestamp"') and not _SURICATA.search(head)
    return is_eve and (b'"FLOWHAWK ' in head or bool(eve and os.path.realpath(eve) == os.path.realpath(path)))


def checked_pipe(name: str) -> str:
    if name == STDIN and (sys.stdin is None or sys.stdin.isatty()):
        raise InputError("-: nothing is piped in; try: tcpdump -U -w - | flowhawk detect -")
    return name


def _walk(folder: Path, tally: Tally, leave_out: Path | None) -> Iterator[Path]:
    """The regular files under a folder, in order of name. Hidden folders, such as .git, are not searched."""

    def unreadable(error: OSError) -> None:
        tally.skip("folders that cannot be read", where=str(error.filename))

    visited = {leave_out.resolve()} if leave_out else set()
    for parent, folders, files in os.walk(folder, onerror=unreadable, followlinks=True):
        visited.add(Path(parent).resolve())
        folders[:] = sorted(f for f in folders if not f.startswith(".") and Path(parent, f).resolve() not in visited)
        yield from (path for name in sorted(files) if (path := Path(parent, name)).is_file())
