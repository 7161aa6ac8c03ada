"""Progress on standard error."""

from __future__ import annotations

import sys
import time
from typing import TYPE_CHECKING, Self

from flowhawk.outputs.screen import message
from flowhawk.outputs.wording import printable, short_number

if TYPE_CHECKING:
    import rich.progress

BAR_AFTER = 0.5
"""Seconds. Shorter work shows nothing, and does not pay for importing rich."""
LINE_EVERY = 10.0
"""Seconds between plain lines, when standard error is not a terminal."""


class Progress:
    """How many bytes of the input are done: a bar on a terminal, and elsewhere a line now and then."""

    def __init__(self, label: str, total_bytes: int | None = None) -> None:
        self._label, self._total = printable(label), total_bytes or None
        self._on_terminal = sys.stderr.isatty()
        self._last_shown = time.monotonic()
        self._bar: rich.progress.Progress | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def update(self, bytes_done: int) -> None:
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=bytes_done)
        elif time.monotonic() - self._last_shown >= (BAR_AFTER if self._on_terminal else LINE_EVERY):
            self._last_shown = time.monotonic()
            if self._on_terminal:
                self._start_bar(bytes_done)
            else:
                share = f" of {short_number(self._total, 'B')} ({bytes_done / self._total:.0%})" if self._total else ""
                message(f"{self._label}: {short_number(bytes_done, 'B')}{share}")

    def stop(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None

    def _start_bar(self, bytes_done: int) -> None:
        from rich import progress
        from rich.console import Console

        self._bar = progress.Progress(
            progress.SpinnerColumn(),
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.DownloadColumn(),
            progress.TransferSpeedColumn(),
            progress.TimeRemainingColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
        )
        self._bar.add_task(self._label, total=self._total, completed=bytes_done)
        self._bar.start()
