"""A long cable: delay, jitter and loss between two tap devices, on kernels without netem."""

import fcntl
import os
import random
import select
import struct
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

TUNSETIFF = 0x400454CA
TAP_WITHOUT_PREFIX = 0x0002 | 0x1000
#: How often an idle line looks whether it should stop, in seconds.
IDLE_WAKE = 0.25
#: Frames read from one end before the other gets its turn.
BURST = 64


@contextmanager
def open_tap(name: str) -> Iterator[int]:
    """Make a tap device in the calling thread's namespace."""
    tap = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
    try:
        fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH22x", name.encode(), TAP_WITHOUT_PREFIX))
        yield tap
    finally:
        os.close(tap)


@dataclass(frozen=True)
class DelayLine:
    """Holds each frame for half a round trip, keeping their order."""

    round_trip: float
    jitter: float = 0.1
    loss: float = 0.0
    seed: int = 0

    @contextmanager
    def between(self, near: int, far: int) -> Iterator[None]:
        stop = threading.Event()
        thread = threading.Thread(target=self._carry, args=(near, far, stop), daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def _carry(self, near: int, far: int, stop: threading.Event) -> None:
        rng = random.Random(self.seed)
        held: deque[tuple[float, int, bytes]] = deque()
        other = {near: far, far: near}
        poller = select.poll()
        for tap in other:
            poller.register(tap, select.POLLIN)
        while not stop.is_set():
            wait = max(0.0, held[0][0] - time.monotonic()) if held else IDLE_WAKE
            for tap, _ in poller.poll(wait * 1000):
                due = time.monotonic() + self.round_trip / 2 * (1 + self.jitter * rng.random())
                with suppress(BlockingIOError):
                    for _ in range(BURST):
                        frame = os.read(tap, 65536)
                        if rng.random() >= self.loss:
                            held.append((due, other[tap], frame))
            now = time.monotonic()
            while held and held[0][0] <= now:
                _, tap, frame = held.popleft()
                with suppress(OSError):  # the far device is not up yet
                    os.write(tap, frame)
