"""A log of flows or export records that is still being written, with the logs of names beside it."""

import os
import time
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from flowhawk.schema.errors import InputError
from flowhawk.schema.flow import FlowBatch
from flowhawk.sources.clock import LogTime, StreamClock, wall_clock
from flowhawk.sources.source import Origin, Reading, Setup, Source, State
from flowhawk.tables.growing_log import GrowingFlows, GrowingNames
from flowhawk.tables.times import TimeOptions

POLL_SECONDS = 0.2
ZEEK_NAME_LOGS = ("dns", "ssl", "quic", "http", "dhcp")


class FollowedLog(Source):
    def __init__(self, name: str, setup: Setup) -> None:
        path, self._setup = Path(name), setup
        if not path.exists():
            raise InputError(f"{name}: no such file")
        if not os.access(path, os.R_OK):
            raise InputError(f"{name}: no permission to read it")
        # Zeek keeps names in logs beside conn.log. Any other log may hold them among its flows.
        beside = [path.with_name(path.name.replace("conn", kind, 1)) for kind in ZEEK_NAME_LOGS]
        self.paths = list(dict.fromkeys([path, *beside]))
        self.title, self.key = name, f"log {os.path.abspath(path)}"  # noqa: PTH100 (Zeek's `current` is a link.)
        options = TimeOptions.of(setup.config.date_order, setup.config.timezone)
        self._flows = GrowingFlows(path, setup.tally, options, setup.needs.columns_for)
        self._names = [GrowingNames(log, setup.tally, options) for log in self.paths[1:] or self.paths]
        self._tails = {"flows": self._flows.tail} | {f"names {log.tail.path.name}": log.tail for log in self._names}
        self._time, self._clock = LogTime(), StreamClock()

    def read(self) -> Iterator[Reading]:
        """What is there at each look is one backlog, so the run sorts it, however large it is."""
        origin = Origin(0, self.title)
        while True:
            stopping, heard = self._setup.stop(), False
            for batch in self._written(stopping):
                if batch:
                    self._time.hear(batch, self._setup.tally)
                    heard = True
                yield Reading(batch, backlog=True, origin=origin)
            if heard and self._time.now:
                self._clock.heard(self._time.now, wall_clock())
            elif (until := self._clock.complete_until(wall_clock())) is not None:
                self._time.now = max(self._time.now, until)
            # Names are read after the flows, so that those which were logged first are all there.
            yield Reading(backlog=True, name_frames=chain.from_iterable(log.read() for log in self._names))
            yield Reading(watermark=self._time.now)
            if stopping:
                return
            time.sleep(POLL_SECONDS)

    def _written(self, stopping: bool) -> Iterator[FlowBatch | None]:
        yield from self._flows.read()
        while self._flows.tail.behind and not self._setup.stop():
            yield from self._flows.read()
            yield None  # A long stretch without flows must not hold up the run.
        if stopping:
            yield from self._flows.exports.finish()

    def state(self) -> State:
        return {name: np.array(tail.position()) for name, tail in self._tails.items()} | self._flows.exports.state()

    def restore(self, state: State) -> None:
        for name in self._tails.keys() & state.keys():
            self._tails[name].resume(str(state[name]))
        self._flows.exports.restore(state)

    def close(self) -> None:
        for tail in self._tails.values():
            tail.close()
