"""Styled lines, in colour on a terminal and plain elsewhere. Nothing in them is read as markup."""

from __future__ import annotations

import shutil
import sys
import textwrap
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, TextIO

from flowhawk.outputs.line_log import write_now
from flowhawk.outputs.wording import printable

if TYPE_CHECKING:
    from rich.text import Text

Line = list[tuple[str, str]]
"""Pieces of text, each with the name of a rich style."""

LABEL_WIDTH = 10


def show(lines: Iterable[Line], stream: TextIO) -> None:
    """Write the lines. A reader that has gone, such as `head`, is no error."""
    if stream.isatty():
        from rich.console import Console

        console = Console(file=stream, soft_wrap=True)
        with console.capture() as drawn:
            for line in lines:
                console.print(styled(line))
        text = drawn.get()
    else:
        text = "".join("".join(printable(piece) for piece, _ in line) + "\n" for line in lines)
    encoding = stream.encoding or "utf-8"
    with suppress(BrokenPipeError):
        write_now(stream, text.encode(encoding, "backslashreplace").decode(encoding))


def message(text: str, style: str = "") -> None:
    """One line on standard error. If that fails, there is nowhere left to say so."""
    with suppress(OSError):
        show([[(text, style)]], sys.stderr)


def styled(line: Line) -> Text:
    from rich.text import Text

    return Text.assemble(*((printable(piece), style) for piece, style in line))


def labelled(label: str, texts: Iterable[str], width: int | None, style: str = "") -> list[Line]:
    """The texts under one another beside a label, wrapped to the width if there is one."""
    room = max(width - LABEL_WIDTH, 20) if width else 0
    rows = [row for text in texts for row in (textwrap.wrap(text, room, break_on_hyphens=False) if room else [text])]
    return [[(("" if at else label).ljust(LABEL_WIDTH), "dim"), (row, style)] for at, row in enumerate(rows)]


def width_of(stream: TextIO) -> int | None:
    """None for a pipe or a file, where a sentence should stay on one line for grep."""
    return shutil.get_terminal_size().columns if stream.isatty() else None
