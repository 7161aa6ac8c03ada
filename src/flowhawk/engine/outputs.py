"""The outputs that a configuration asks for: checked, opened, and closed or abandoned together."""

import os
import platform
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import mkdtemp
from typing import Self

from flowhawk.alerts.policy import Policy
from flowhawk.capture.packets import Packets
from flowhawk.engine.config import Config, section_keys
from flowhawk.engine.output_list import OUTPUTS
from flowhawk.model.baseline import Baseline
from flowhawk.outputs.sink import RunInfo, Sink
from flowhawk.schema.errors import InputError
from flowhawk.schema.files import Files, check_output, real_path
from flowhawk.schema.settings import STANDARD_OUTPUT, Role, declared, marks
from flowhawk.schema.tally import Tally
from flowhawk.sources.finding import Sources


def _paths(config: Config, *roles: Role) -> Iterator[tuple[str, Path]]:
    for key, kind in section_keys("outputs", config.outputs).items():
        if key in config.outputs and any(role in marks(kind) for role in roles):
            yield key, config.outputs[key]


def output_files(config: Config) -> list[Path]:
    return [path for _, path in _paths(config, Role.FILE, Role.WHOLE) if path != STANDARD_OUTPUT]


def check_outputs(config: Config, inputs: Iterable[Path]) -> None:
    """Refuse, before any work, an output that cannot be written, or that is an input or another output.

    Output folders are made here.
    """
    inputs = [*inputs, *config.intel, *(path for path in (config.model, config.baseline, config.path) if path)]
    on_stdout = [key for key, value in config.outputs.items() if value == STANDARD_OUTPUT]
    if len(on_stdout) > 1 or set(on_stdout) - dict(_paths(config, Role.STREAM)).keys():
        raise InputError("standard output (-) can take either --eve or --verdicts; give the other outputs a path")
    folders = dict(_paths(config, Role.FOLDER))
    taken = [real_path(folder) for folder in folders.values()]
    for path in output_files(config):
        check_output(path, inputs)
        if path.resolve() in taken and not path.is_char_device():
            raise InputError(f"{path}: is given for two outputs")
        taken.append(path.resolve())
    for key, folder in folders.items():
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder}: is a file, and {key} needs a folder")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not os.access(folder, os.W_OK):
            raise InputError(f"{folder}: no permission to write in it")


class Outputs:
    """A context manager around a run's sinks. Unless `close` was reached, leaving it abandons them."""

    def __init__(self) -> None:
        self.sinks: list[Sink] = []
        self.tap: Callable[[Packets], None] | None = None
        self.staging: Path | None = None
        """A private folder, where a sensor without root writes the files that its helper then puts in place."""
        self.stores: list[Sink] = []
        """The sinks that write to the state folder."""
        self._open: list[Sink] = []
        self._whole_files: list[Sink] = []
        self._staged: list[tuple[Path, Path, int]] = []
        self._files = Files()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._abort(list(self._open))
        if self.staging:
            shutil.rmtree(self.staging, ignore_errors=True)

    def add(self, sink: Sink) -> Sink:
        """Sinks are served in the order of adding: the EVE log has an alert before any screen shows it."""
        self.sinks.append(sink)
        self._open.append(sink)
        return sink

    def open(
        self, config: Config, sources: Sources, titles: Sequence[str], files: Files | None = None, live: bool = False
    ) -> None:
        self._files = files or Files()
        sensor, shape = config.sensor or platform.node(), (sources.has_flows, sources.several_tables)
        run = RunInfo(self._files, sensor, titles, live, config.interface, config.state, config.evidence, *shape)
        whole = {key: self._place(path) for key, path in _paths(config, Role.WHOLE)}
        values = {**config.outputs, **whole}
        for output in OUTPUTS:
            if values.get(output.name) if output.help else config.state:
                start = output.load().start
                sink = self.add(start(run, **{key: values[key] for key in declared(start) if key in values}))
                self.tap = self.tap or sink.tap
                self.stores += [] if output.help else [sink]
                if output.name in whole:
                    self._whole_files.append(sink)

    def apply(self, policy: Policy, baseline: Baseline | None = None) -> None:
        """Call it once every sink is added, and after each reload."""
        policy.learnt = baseline.habits if baseline else ()
        for sink in self.sinks:
            sink.policy(policy)

    def abandon_whole_files(self) -> bool:
        """Of a run that was cut short, keep the logs but not the files that stand for the whole input."""
        self._abort(self._whole_files)
        return bool(self._whole_files)

    def close(self, tally: Tally) -> None:
        """Finish every output, even if one of them fails. Then raise an InputError if any has lost alerts."""
        with ExitStack() as steps:
            steps.callback(self._publish)
            for sink in reversed(self._open):
                steps.callback(self._close, sink, tally)
        if failures := [failure for sink in self.sinks if (failure := sink.failure())]:
            raise InputError("; ".join(failures))

    def _close(self, sink: Sink, tally: Tally) -> None:
        self._open.remove(sink)
        sink.close(tally)

    def _abort(self, sinks: Sequence[Sink]) -> None:
        for sink in sinks:
            self._open.remove(sink)
            sink.abort()

    def _place(self, path: Path) -> Path:
        if self._files.direct or path == STANDARD_OUTPUT or (path.exists() and not path.is_file()):
            return path
        self.staging = self.staging or Path(mkdtemp(prefix="flowhawk-"))
        staged = self.staging / f"{len(self._staged)}-{path.name}"
        self._staged.append((staged, path, path.stat().st_mode & 0o777 if path.exists() else 0o666))
        return staged

    def _publish(self) -> None:
        stranded = []
        for staged, path, mode in self._staged:
            if staged.exists():
                try:
                    with staged.open("rb") as finished, self._files.whole(path, mode) as file:
                        shutil.copyfileobj(finished, file)
                except OSError as error:
                    self.staging = None  # The folder then stays, with the finished file in it.
                    stranded.append(f"{path}: {error.strerror}; the finished file is {staged}")
        if stranded:
            raise InputError("; ".join(stranded))
