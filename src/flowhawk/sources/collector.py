"""A UDP port to which routers send NetFlow, IPFIX and sFlow."""

from collections.abc import Iterator

import numpy as np

from flowhawk.exports.decoder import ExportDecoder
from flowhawk.exports.memory import LOST_DATAGRAMS, REASONS
from flowhawk.exports.pairing import LIVE_WAIT, Pairing
from flowhawk.exports.receiver import Receiver
from flowhawk.meter.rules import FLOW_LIMIT
from flowhawk.schema.errors import InputError
from flowhawk.schema.flow import FlowBatch
from flowhawk.schema.records import joined
from flowhawk.schema.settings import listen_address
from flowhawk.sources.clock import LogTime, StreamClock, wall_clock
from flowhawk.sources.source import Reading, Setup, Source, State

DIALECT = "netflow"
POLL_SECONDS = 0.2
SMALL_BUFFER = "the socket's buffer is small, so bursts may be lost there; on Linux: sysctl net.core.rmem_max=33554432"
LOSSES = REASONS[LOST_DATAGRAMS:]
LAST_READS = 256
"""On stopping, the socket is read this many more times at most, so that a sender cannot keep the run going."""


class Collecting:
    """Datagrams to flows, for one stream. Nobody waits for a backlog, so its records are held longer for pairing."""

    def __init__(self, setup: Setup, backlog: bool = False) -> None:
        try:
            setup.needs.columns_for(DIALECT, [], True)
        except InputError as error:
            raise InputError(f"this model cannot score exported flows: {error}") from error
        self._setup, self._backlog = setup, backlog
        self.decoder = ExportDecoder(setup.tally, setup.config.exporters, setup.config.sampling)
        self.pairing = Pairing(setup.tally, FLOW_LIMIT if backlog else LIVE_WAIT)

    def feed(self, buffer: np.ndarray, datagrams: np.ndarray) -> Iterator[np.ndarray]:
        return (self.pairing.add(records).flows for records in self.decoder.decode(buffer, datagrams))

    def finish(self) -> np.ndarray:
        self.decoder.finish()
        return self.pairing.finish().flows

    def reading(self, *parts: np.ndarray) -> Reading:
        flows = joined(parts)
        self._setup.tally.read["flows"] += len(flows)
        ended = flows if self._setup.wants_ended and len(flows) else None
        return Reading(FlowBatch(flows, dialect=DIALECT), backlog=self._backlog, ended=ended)


class Collector(Source):
    gives_up_root = True

    def __init__(self, target: str, setup: Setup) -> None:
        self._address, self._setup = listen_address(target, "flow exports", 2055), setup
        self.key = "listen {} {}".format(*self._address)
        self.title = target
        self.collecting = Collecting(setup)
        self._time, self._clock = LogTime(), StreamClock()

    def open(self) -> None:
        try:
            self._receiver = Receiver(*self._address)
        except (OSError, UnicodeError) as error:
            raise InputError(f"{self.title}: cannot listen there: {getattr(error, 'strerror', error)}") from error
        host, port = self._receiver.socket.getsockname()[:2]
        self.title = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"

    def warm_up(self) -> None:
        self.collecting.decoder.warm_up()
        self.collecting.pairing.advance(0)

    def read(self) -> Iterator[Reading]:
        last_reads = LAST_READS
        while last_reads:
            if not (stopping := self._setup.stop()):
                self._receiver.wait(POLL_SECONDS)
            now = wall_clock()
            buffer, datagrams = self._receiver.receive(now)
            self._setup.tally.read.update(packets=len(datagrams), bytes=int(datagrams["length"].sum()))
            # One reading holds all of a batch, so that the state is whole between any two.
            yield self._timed(*self.collecting.feed(buffer, datagrams), self.collecting.pairing.advance(now).flows)
            if not self._receiver.is_roomy and any(self._setup.tally.skipped[reason] for reason in LOSSES):
                self._setup.tally.note(SMALL_BUFFER)
            if stopping:
                last_reads = last_reads - 1 if len(datagrams) else 0
        yield self._timed(self.collecting.finish())

    def _timed(self, *parts: np.ndarray) -> Reading:
        """Time is the exporters', but an exporter whose clock is ahead of ours cannot move it past ours."""
        now, reading = wall_clock(), self.collecting.reading(*parts)
        if reading.flows:
            starts = np.minimum(np.concatenate([flows["start"] for flows in parts]), now)
            self._time.hear(FlowBatch(starts.view([("start", "i8")])), self._setup.tally)
            if self._time.now:
                self._clock.heard(self._time.now, now)
        else:
            self._time.now = max(self._time.now, self._clock.complete_until(now) or 0)
        reading.watermark = self._time.now or None
        return reading

    def state(self) -> State:
        parts = {"decoder": self.collecting.decoder.state(), "pairing": self.collecting.pairing.state()}
        return {f"{part} {name}": array for part, state in parts.items() for name, array in state.items()}

    def restore(self, state: State) -> None:
        for part in ("decoder", "pairing") if state else ():
            own = {name.removeprefix(f"{part} "): array for name, array in state.items() if name.startswith(part)}
            getattr(self.collecting, part).restore(own)

    def close(self) -> None:
        self._receiver.socket.close()
