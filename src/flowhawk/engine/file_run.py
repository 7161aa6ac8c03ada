"""A run over files: their timelines, one after another."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from flowhawk.capture.packets import Packets
from flowhawk.engine.input_order import InputOrder
from flowhawk.engine.read_ahead import AHEAD, second_thread, without_empty
from flowhawk.engine.run import Run
from flowhawk.engine.stages import Stage
from flowhawk.sources.captures import WORTH_A_BATCH
from flowhawk.sources.export_logs import ExportLogs
from flowhawk.sources.exported import capture_sources
from flowhawk.sources.finding import Sources
from flowhawk.sources.source import Reading, Setup, Source
from flowhawk.sources.tables import Tables
from flowhawk.sources.timelines import timelines

Progress = Callable[[int], None]
"""Is told, often, how many more bytes of input have been read."""


class Stopped(SystemExit):
    """Raised by a progress function to end the program early. Open flows and incidents are still reported."""


class FileRun:
    """With `in_input_order`, the verdicts on tables wait on disk for `replay`."""

    def __init__(
        self,
        sources: Sources,
        setup: Setup,
        progress: Progress,
        tap: Callable[[Packets], None] | None = None,
        in_input_order: bool = False,
    ) -> None:
        self._sources, self._progress, self._tap = sources, progress, tap
        self._stopped: Stopped | None = None
        self._setup = replace(setup, stop=lambda: self._stopped is not None)
        ordered = in_input_order and any(table.has_flows for table in sources.tables)
        self._folder = TemporaryDirectory(prefix="flowhawk-") if ordered else None
        self._order = InputOrder(Path(self._folder.name)) if self._folder else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._folder:
            self._folder.cleanup()

    def timelines(self) -> Iterator[Source]:
        """Captures first, as one stream; then tables."""
        sources = self._sources
        if sources.captures:
            # A tap holds only recent packets, so alerts must not lag behind it.
            yield from capture_sources(sources.captures, self._setup, gather=0 if self._tap else WORTH_A_BATCH)
        groups = timelines(enumerate(sources.tables), lambda pair: (pair[1].dialect, pair[1].has_flows))
        for dialect, tables in groups.items():
            yield Tables(dialect, tables, sources.name_logs, self._setup)
        for dialect, logs in timelines(sources.export_logs, lambda log: (log.dialect, True)).items():
            yield ExportLogs(str(dialect), logs, self._setup)

    def read(self, source: Source, stage: Stage, finish: Callable[[], None] | None = None) -> None:
        """Score a timeline and end it. If it was read to its end, `finish` is called instead."""
        with second_thread() as ahead:
            run = Run(stage, self._attend, stop=self._setup.stop, tap=self._tap, order=self._order, ahead=ahead)
            run.read(source.read() if self._tap else ahead(without_empty(source.read()), AHEAD), source.in_order)
        if self._stopped:
            stage.end_timeline()
            raise self._stopped
        (finish or stage.end_timeline)()

    def replay(self, stage: Stage) -> None:
        for verdicts in self._order.replay() if self._order else ():
            stage.verdicts(*verdicts)
            self._progress(0)

    def _attend(self, reading: Reading) -> None:
        try:
            self._progress(reading.size)
        except Stopped as request:
            self._stopped = request
