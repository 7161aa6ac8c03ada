"""Whole runs over files, as the command line and the Python API both make them."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from flowhawk.alerts.policy import Policy
from flowhawk.engine.config import Config
from flowhawk.engine.file_run import FileRun, Progress, Stopped
from flowhawk.engine.loading import make_scorer
from flowhawk.engine.needs import needs_of
from flowhawk.engine.outputs import Outputs, check_outputs
from flowhawk.engine.stages import Alerter, Learner, Stage
from flowhawk.model.baseline import Baseline
from flowhawk.model.file import Model
from flowhawk.outputs.findings import Findings
from flowhawk.outputs.sink import Sink
from flowhawk.schema.errors import InputError
from flowhawk.schema.files import check_output, real_path
from flowhawk.schema.tally import Tally
from flowhawk.sources.finding import FOREIGN, Sources, find_sources
from flowhawk.sources.seen import SEEN_FILES, SEEN_PACKETS, SEEN_ROWS
from flowhawk.sources.source import Setup, Source


def check_scored(findings: Findings, tally: Tally) -> None:
    """Refuse to call a run a success when its input held something, and none of it could be used."""
    if findings.scored:
        return
    from flowhawk.tables.delimited import EMPTY, REPEATED  # Here, as it needs polars.

    harmless = {EMPTY, REPEATED, FOREIGN, SEEN_FILES, SEEN_ROWS, SEEN_PACKETS}
    if set(+tally.skipped) - harmless or any(" cut off" in note or " damaged" in note for note in tally.notes):
        raise InputError("no flow was scored, so this run says nothing about the traffic")


def _unseen(size: int) -> None:
    """Progress that nobody watches."""


class Batch:
    """Making one finds and checks the sources; nothing is read through or written until a method is called."""

    def __init__(
        self, names: Sequence[Any], config: Config, model: Model | None = None, baseline: Baseline | None = None
    ) -> None:
        # The configuration may be a live sensor's too.
        self.config = replace(config.without("metrics"), interface=None)
        self.titles = [str(name) if isinstance(name, str | PathLike) else "a frame" for name in names]
        self.tally = Tally()
        self.scorer = make_scorer(config, model, baseline)
        self.sources: Sources = find_sources(
            names,
            self.tally,
            needs_of(self.scorer),
            date_order=config.date_order,
            timezone=config.timezone,
            leave_out=config.evidence,
            eve=config.outputs.get("eve"),
        )

    def detect(self, sink: Sink, progress: Progress = _unseen, in_input_order: bool = False) -> None:
        """Run to the configured outputs and to `sink`, which is served last."""
        config, tally = self.config, self.tally
        policy = config.with_lists(config.policy(self.scorer.names[2:]), tally)
        check_outputs(config, self.sources.paths)
        if config.evidence and self.sources.tables:
            tally.note("flow tables hold no packets, so their alerts have no evidence")
        with ExitStack() as cleanup:
            if config.state:
                from flowhawk.engine.state_folder import make_state_folder

                make_state_folder(real_path(config.state))
            outputs = cleanup.enter_context(Outputs())
            outputs.open(config, self.sources, self.titles)
            outputs.add(sink)
            outputs.apply(policy, self.scorer.baseline)
            ordered = in_input_order or "verdicts" in config.outputs
            try:
                with FileRun(self.sources, self._setup(outputs.sinks), progress, outputs.tap, ordered) as run:
                    for source in run.timelines():
                        self._detect_in(source, run, outputs, policy)
                    run.replay(Stage(self.scorer, tally, outputs.sinks))
            except Stopped:
                unwritten = ", and no verdict file or report was written" if outputs.abandon_whole_files() else ""
                tally.note(f"stopped early: these results cover only a part of the input{unwritten}")
                outputs.close(tally)
                raise
            outputs.close(tally)

    def learn(self, output: Path | None, progress: Progress = _unseen) -> Baseline:
        if output:
            check_output(output, [*self.sources.paths, *filter(None, (self.config.model, self.config.path))])
        for table in self.sources.tables:
            if not table.has_flows:
                raise InputError(f"{table.path}: has no addresses or no times, and a baseline is about hosts")
        learner = Learner(self.scorer, self.tally)
        with FileRun(self.sources, self._setup(), progress) as run:
            for source in run.timelines():
                run.read(source, learner)
        baseline = learner.baseline()
        if not baseline.flows:
            raise InputError(f"{', '.join(self.titles)}: no flows to learn from")
        if output:
            baseline.save(output)
        return baseline

    def _setup(self, sinks: Sequence[Sink] = ()) -> Setup:
        return Setup(needs_of(self.scorer), self.tally, self.config, wants_ended=any(s.wants_ended for s in sinks))

    def _detect_in(self, source: Source, run: FileRun, outputs: Outputs, policy: Policy) -> None:
        sinks = outputs.sinks
        if self.config.state and source.key:
            from flowhawk.engine.state import KeptState
            from flowhawk.engine.state_files import StateFiles

            with closing(StateFiles(self.config.state, source.key)) as files:
                kept = KeptState(files, source, self.tally)
                if not source.read_before:
                    kept.attach(alerter := Alerter(self.scorer, self.tally, sinks, policy), live=False)
                    run.read(source, alerter, kept.finish)
                    self.scorer.reset()
                    return
            self.tally.note(
                "an earlier run has read this input, so it was scored without history, and not stored again"
            )
            sinks = [sink for sink in sinks if sink not in outputs.stores]
        run.read(source, Alerter(self.scorer, self.tally, sinks, policy))
