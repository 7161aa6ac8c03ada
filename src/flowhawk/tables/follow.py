"""The lines of a log that is still being written, across rotations and across restarts of the reader."""

import json
import os
import re
import time
from collections import deque
from contextlib import suppress
from dataclasses import asdict, dataclass
from io import BufferedIOBase
from pathlib import Path

from flowhawk.schema.errors import InputError
from flowhawk.schema.streams import DAMAGE, opened
from flowhawk.schema.tally import Tally
from flowhawk.tables.header import SEPARATORS, split
from flowhawk.tables.lines import HEAD_BYTES, MAX_LINE

LINGER_SECONDS = 2.0
"""A renamed log is read until it has been quiet this long: its writer may not yet have opened the new one."""
QUIET_SECONDS = 2.0
"""A last line that has all its cells, but no line break, is read once the file has been left alone this long."""
LAST_BYTES = 2048
"""A file is recognised by this many bytes before the reader's position, since a copy has another name and inode."""
MOST_HEADER_LINES = 10
"""Zeek's header has eight."""

_NEW_HEADER = b"#separator"
_ROW = re.compile(rb'^(?!#)(\s*\{|(.*[\t,;| "])?\d)', re.MULTILINE)
"""A line that is no header: a JSON record, or one with a cell that begins with a digit."""


@dataclass
class Position:
    """How far a log has been read. Text is Latin-1, which holds any bytes."""

    offset: int = 0
    line: int = 1
    last: str = ""
    header: str = ""
    """The lines that name the columns. A log that is emptied in place goes on without them."""
    modified: int = 0
    """When the file was last written to, in nanoseconds. Files that were rotated away since then are unread."""


class Tail:
    """Gives a log's rows from its start, and then as they are written. It never waits. The log need not exist yet."""

    def __init__(self, path: Path, tally: Tally) -> None:
        self.path, self._tally, self._at = path, tally, Position()
        self.behind = False
        """Whether more can be read at once."""
        self._file: BufferedIOBase | None = None
        self._rotated: deque[Path] = deque()
        self._is_current = self._in_header = self._resuming = False
        self._replaced_at: float | None = None

    @property
    def header(self) -> bytes:
        return self._at.header.encode("latin-1")

    def position(self) -> str:
        return json.dumps(asdict(self._at))

    def resume(self, position: str) -> None:
        self._at, self._resuming = Position(**json.loads(position)), True

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None

    def read(self) -> tuple[bytes, int]:
        """Whole lines without the header, and the number of the first."""
        looked_at, self.behind = time.monotonic(), False
        if self._resuming or (self._is_current and self._file and not self._holds_place(self._file)):
            self._find_place()
        if not (file := self._file or self._open_next()):
            return b"", self._at.line
        offset, line = self._at.offset, self._at.line
        text = self._lines(file, is_finished=False)
        if self._at.offset > offset:
            self._replaced_at = None
        elif not self._is_current or self._is_replaced(file, looked_at):
            text = self._lines(file, is_finished=True)
            self.close()
            self.behind = True
        rows = self._without_header(text, at_start=not offset)
        return rows, line + text.count(b"\n", 0, len(text) - len(rows))

    def _lines(self, file: BufferedIOBase, is_finished: bool) -> bytes:
        at, text = self._at, b""
        try:
            file.seek(at.offset)
            text = file.read(MAX_LINE)
        except DAMAGE as error:
            self._tally.note(f"a rotated copy of {self.path} cannot be read to its end, so rows were lost: {error}")
        if not at.offset and b"\0" in text[:16].lstrip(b"\0"):
            raise InputError(f"{self.path}: is compressed or not text, and only a plain log can be followed")
        if not at.offset and b"\n" not in text and b"\r" in text.rstrip():
            raise InputError(f"{self.path}: its lines end in carriage returns, so it cannot be followed")
        modified, whole = os.fstat(file.fileno()).st_mtime_ns, text.rfind(b"\n") + 1
        is_quiet = time.time() - modified / 1e9 >= QUIET_SECONDS
        ends_here = 0 < len(text) < MAX_LINE and not whole and (is_finished or (is_quiet and self._is_whole(text)))
        # A line that is still being written waits. Of one that passes the limit, only the end is kept.
        whole = whole or len(text) * (ends_here or len(text) == MAX_LINE)
        end = text.find(b"\n" + _NEW_HEADER, 0, whole) + 1 or whole
        self.behind = len(text) == MAX_LINE or end < whole or not self._is_current
        text, broke_off = text[:end], not at.last.endswith("\n") and at.offset > 0
        at.offset, at.line = at.offset + end, at.line + text.count(b"\n")
        at.last = (at.last + text[-LAST_BYTES:].decode("latin-1"))[-LAST_BYTES:]
        if text:
            at.modified = modified
        if broke_off and text.startswith((b"\n", b"\r\n")):  # The line before has been read without its break.
            text = text.partition(b"\n")[2]
        text += b"\n" * ends_here
        # A log that is emptied under a writer that does not append begins with a hole of zeros.
        return text.replace(b"\0", b"") if text.endswith(b"\n") else b""

    def _is_whole(self, line: bytes) -> bool:
        """Whether a line is a whole JSON record, or has as many cells as the header."""
        if line.lstrip().startswith(b"{"):
            with suppress(ValueError, RecursionError):
                return bool(json.loads(line))
        names = max((_cells(re.sub(rb"^#\w+\W", b"", header)) for header in self.header.split(b"\n")), key=len)
        return 1 < len(names) <= len(cells := _cells(line)) and bool(cells[-1])

    def _without_header(self, text: bytes, at_start: bool) -> bytes:
        if at_start or text.startswith(_NEW_HEADER):
            self._in_header = bool(text) and not _ROW.match(text)
            if self._in_header or text.lstrip().startswith(b"{"):
                self._at.header = ""
            elif text and not self._at.header:
                self._at.header = self._earlier_header()
        if not self._in_header:
            return text
        rows = _ROW.search(text)
        end = rows.start() if rows else len(text)
        if self._at.header.count("\n") + text.count(b"\n", 0, end) > MOST_HEADER_LINES:
            self._in_header, end = False, 0  # The reader of the rows will say what is wrong with them.
        self._at.header += text[:end].decode("latin-1")
        self._in_header &= not rows
        return text[end:]

    def _earlier_header(self) -> str:
        """A Zeek log that was emptied in place has its header only in an earlier copy."""
        for path in reversed(self._siblings()):
            with suppress(*DAMAGE), opened(path) as file:
                if found := re.match(rb"#separator.*\n(#.*\n)*", file.read(HEAD_BYTES)):
                    return found[0].decode("latin-1")
        return ""

    def _holds_place(self, file: BufferedIOBase) -> bool:
        last = self._at.last.encode("latin-1")
        file.seek(self._at.offset - len(last))
        return file.read(len(last)) == last

    def _find_place(self) -> None:
        """Go on in whichever file holds the bytes that were last read. A restart or an emptied log calls for this."""
        self.close()
        resuming, self._resuming, siblings = self._resuming, False, self._siblings()
        numbered = re.compile(rf"{re.escape(self.path.stem)}({re.escape(self.path.suffix)})?[._-]\d")
        found = self._at.offset and next(filter(self._go_on_in, (self.path, *reversed(siblings))), None)
        if found != self.path and self._at.modified:
            unread = [path for path in siblings if path != found and _modified(path) > self._at.modified]
            self._rotated = deque(path for path in unread if numbered.match(path.name))
        if not found and self._at.offset and resuming:
            self._tally.note(
                f"{self.path} was rotated while the sensor was stopped, and the old file is no longer beside it: "
                f"any rows after its line {self._at.line - 1:,} were lost"
            )

    def _go_on_in(self, path: Path) -> bool:
        with suppress(*DAMAGE):
            self._file, self._is_current = opened(path), path == self.path
            if self._holds_place(self._file):
                return True
        self.close()
        return False

    def _siblings(self) -> list[Path]:
        """The files beside the log that may be rotated copies of it, the oldest first."""
        with suppress(OSError):
            beside = (path for path in self.path.parent.iterdir() if path.name.startswith(self.path.stem))
            return sorted((path for path in beside if path != self.path and path.is_file()), key=_modified)
        return []

    def _open_next(self) -> BufferedIOBase | None:
        self._is_current, self._replaced_at = not self._rotated, None
        path = self._rotated.popleft() if self._rotated else self.path
        if path.exists() and not path.is_file():
            raise InputError(f"{path}: is not a regular file, so it cannot be followed")
        try:
            self._file = path.open("rb") if self._is_current else opened(path)
            self._at = Position(header=self._at.header, modified=self._at.modified)
        except OSError as error:
            self.behind = not self._is_current
            if not isinstance(error, FileNotFoundError):
                self._tally.note(f"{path}: {error.strerror}; {'its rows were lost' if self.behind else 'trying again'}")
        return self._file

    def _is_replaced(self, file: BufferedIOBase, looked_at: float) -> bool:
        if self._replaced_at and looked_at - self._replaced_at >= LINGER_SECONDS:
            return True
        with suppress(OSError):  # Until a new file has the name, the old one may still grow.
            if not os.path.samestat(os.fstat(file.fileno()), self.path.stat()):
                self._replaced_at = self._replaced_at or time.monotonic()
        return False


def _cells(line: bytes) -> list[str]:
    return max((split(line, separator) for separator in SEPARATORS), key=len)


def _modified(path: Path) -> int:
    try:
        return path.stat().st_mtime_ns
    except OSError:
        return 0
