"""A capture that another program writes to standard input or to a named pipe."""

from collections.abc import Iterator

from flowhawk.capture.reader import read_captures
from flowhawk.capture.streams import source_name
from flowhawk.sources.clock import StreamClock, wall_clock
from flowhawk.sources.finding import Sources, checked_pipe
from flowhawk.sources.packets import Metering
from flowhawk.sources.source import Reading, Setup, Source


class Pipe(Source):
    in_order = True
    keeps_state = False  # Each run may show another network's traffic.

    def __init__(self, name: str, setup: Setup) -> None:
        self._name, self._setup = checked_pipe(name), setup
        self.title, self.paths = source_name(name), Sources([name]).paths
        self.key = f"pipe {self.paths[0].absolute()}"

    def read(self) -> Iterator[Reading]:
        metering, clock = Metering(self._setup), StreamClock()
        for packets in read_captures([self._name], self._setup.tally):
            now = wall_clock()
            yield from metering.feed(packets)
            if len(packets):
                clock.heard(metering.now, now)
            elif (until := clock.complete_until(now)) is not None:
                yield from metering.advance(until)
            if self._setup.stop():
                break
        yield from metering.flush()
