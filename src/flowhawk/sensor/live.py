"""A run without an end: its start, its duties between readings, and reloading."""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory

from flowhawk.engine.config import Config
from flowhawk.engine.input_order import InputOrder
from flowhawk.engine.loading import make_scorer
from flowhawk.engine.needs import needs_of
from flowhawk.engine.outputs import Outputs
from flowhawk.engine.run import Run
from flowhawk.engine.stages import Alerter
from flowhawk.outputs.findings import Findings
from flowhawk.outputs.live import LiveSink
from flowhawk.schema.errors import InputError
from flowhawk.schema.files import Files
from flowhawk.schema.flow import SECOND
from flowhawk.schema.tally import Tally
from flowhawk.sensor.link import LinkWatch
from flowhawk.sensor.signals import Requests
from flowhawk.sensor.start import Rights, open_state
from flowhawk.sensor.warm_up import warm_up
from flowhawk.sources.clock import wall_clock
from flowhawk.sources.finding import Sources
from flowhawk.sources.live import LIVE_SOURCES
from flowhawk.sources.source import Reading, Setup, Source

RELOADED = ("home", "allow", "sensitivity", "detectors", "hosts", "intel")
"""The settings that SIGHUP changes. The rest take a restart."""
STOP_WITHIN = 10.0
"""Seconds for which a sensor that is asked to stop goes on scoring a backlog."""

log = logging.getLogger("flowhawk")


class Sensor:
    """Watches one live source. `settings` reads the configuration afresh, through the `opener` that it is given."""

    def __init__(self, config: Config, settings: Callable[..., Config], requests: Requests) -> None:
        self.config, self._settings, self._requests = config, settings, requests
        self.tally, self.files, self.outputs = Tally(), Files(), Outputs()
        scorer = make_scorer(config)
        self.alerter = Alerter(scorer, self.tally, self.outputs.sinks, config.policy(scorer.names[2:]))
        self._setup = Setup(needs_of(scorer), self.tally, config, requests.should_stop)
        self._last_tick, self._heard, self._running_at = 0, False, time.monotonic()

    def watch(self, kind: str, target: str) -> Findings:
        """Run until the source ends or the operator asks to stop."""
        source = self._source = resolve_name(LIVE_SOURCES[kind].source)(target, self._setup)
        with ExitStack() as cleanup:
            screen = self._start(source, cleanup)
            self._link, self._order = LinkWatch(source.title, wall_clock()), None
            if "verdicts" in self.config.outputs and not source.in_order:
                self._order = InputOrder(Path(cleanup.enter_context(TemporaryDirectory(prefix="flowhawk-"))))
            self._run = Run(self.alerter, self._attend, stop=self._overdue, tap=self.outputs.tap, order=self._order)
            self._run.read(source.read(), source.in_order)
            self._finish()
        return screen

    def _start(self, source: Source, cleanup: ExitStack) -> Findings:
        """Where the source allows it, root is given up before any traffic is looked at."""
        rights = Rights(self.config, source)
        self.files = cleanup.enter_context(closing(rights.files))
        source.open()
        cleanup.callback(source.close)
        state, self._kept = open_state(self.config, source, rights.owner, self.tally, cleanup)
        rights.drop_capabilities()
        self.config.with_lists(self.alerter.policy, self.tally)
        cleanup.enter_context(self.outputs)
        self.outputs.open(replace(self.config, state=state), Sources(), [source.title], self.files, live=True)
        self.outputs.add(screen := LiveSink(source.title, stdout_taken=self.config.takes_stdout))
        self.outputs.apply(self.alerter.policy, self.alerter.scorer.baseline)
        self._setup.wants_ended = any(sink.wants_ended for sink in self.outputs.sinks)
        if source.gives_up_root:
            warm_up(source, self.alerter, self._setup)
        if self._kept:
            self._kept.attach(self.alerter, live=True)
            cleanup.callback(self._kept.release)
            log.warning("Keeping state in %s.", state)
        self._tick(wall_clock())
        rights.become_user(self.outputs.staging)
        return screen

    def _finish(self) -> None:
        if not self._run.settled:
            again = "the next run reads it again" if self._kept else "these results cover only a part of it"
            self.tally.note(f"stopped in the middle of a backlog; {again}")
        if not self._kept:
            self.alerter.end_timeline()
        elif self._run.settled:
            self._kept.finish()
        else:
            self._kept.release()
        self._tick(wall_clock())
        self.outputs.close(self.tally)

    def _overdue(self) -> bool:
        """Whether the run was asked to stop so long ago that it must leave its backlog."""
        if not self._requests.should_stop():
            self._running_at = time.monotonic()
        return time.monotonic() - self._running_at > STOP_WITHIN

    def _attend(self, reading: Reading) -> None:
        """The duties between two readings: saving state, reloading, and once a second the sinks' ticks."""
        heard = any(part is not None and len(part) for part in (reading.packets, reading.flows, reading.names))
        self._heard |= heard
        if self._kept:
            self._kept.attend(self._run.settled, heard)
        if self._order and self._run.settled:
            for verdicts in self._order.replay():
                self.alerter.verdicts(*verdicts)
        if self._requests.reload:
            self._requests.reload = False
            self._reload()
        if abs((now := wall_clock()) - self._last_tick) >= SECOND:  # The clock can also be set back.
            self._tick(now)
            self._link.update(now, self._heard, self._source.is_up())
            self._heard = False
            self._overdue()  # Notes the time, from which a later request to stop is counted.
            if fault := self.files.fault():
                self.tally.note(fault)

    def _tick(self, now: int) -> None:
        self._last_tick = now
        for sink in self.outputs.sinks:
            sink.tick(now, self.tally)

    def _reload(self) -> None:
        for sink in self.outputs.sinks:
            sink.reopen()
        if not (self.config.path or self.config.intel):
            log.warning("Reopened the outputs.")
            return
        scorer = self.alerter.scorer
        try:
            config = self._settings(opener=self.files.open)
            policy = config.policy(scorer.names[2:])
            self.alerter.detection.apply(config.with_lists(policy, self.tally, self.files.open))
        except InputError as error:
            log.warning("Reopened the outputs. The settings stay as they were: %s", error)
            return
        scorer.sensitivity = config.sensitivity
        self.outputs.apply(self.alerter.policy, self.alerter.scorer.baseline)
        waiting = ", ".join(key for key in config.changes(self.config) if key not in RELOADED)
        later = f" These changes need a restart: {waiting}." if waiting else ""
        log.warning("Reopened the outputs and reread %s.%s", config.path or "the lists", later)
