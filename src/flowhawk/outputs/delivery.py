"""The bounded queue, with retry, behind every output that can block."""

import threading
import time
from collections import deque
from collections.abc import Callable

from flowhawk.outputs.outage import Outage

BACKLOG_BYTES = 8 << 20
"""How much may wait for one destination. Messages beyond it are refused."""
RETRY_AFTER = 2.0
"""Seconds."""
LONGEST_RETRY = 300.0
_POLL = 0.05


def after(seconds: float) -> Callable[[], bool]:
    """A condition that comes true this long from now."""
    deadline = time.monotonic() + seconds
    return lambda: time.monotonic() >= deadline


class Delivery:
    """Calls `send` for each message from a thread of its own, and again for as long as it raises OSError.

    Each destination has its own, so that a dead one holds up neither detection nor the others. The thread lives only
    while messages wait, so it never keeps rights that the sensor has since given up.

    With `backs_off`, the wait between tries doubles, and a message that keeps failing lets the others pass.
    """

    def __init__(self, send: Callable[[bytes], None], outage: Outage | None = None, backs_off: bool = False) -> None:
        self._send, self._outage, self._backs_off = send, outage, backs_off
        self._queue: deque[tuple[bytes, int]] = deque()
        self._changed = threading.Condition()
        self._bytes, self._running, self._last_try = 0, False, False
        self._moved = time.monotonic()
        self.error: OSError | None = None
        """Why the latest try failed."""

    def __len__(self) -> int:
        return len(self._queue)

    @property
    def busy(self) -> bool:
        """After `drain`, this says that a send is stuck."""
        return self._running

    def stalled(self, seconds: float) -> bool:
        """Whether no message has gone out for this long."""
        return time.monotonic() - self._moved >= seconds

    def put(self, message: bytes, count: int = 1, patience: float = 0) -> bool:
        """Queue a message of `count` records, and return whether there was room.

        A full queue is waited for as long as some message goes out every `patience` seconds.
        """
        with self._changed:
            while self._queue and self._bytes + len(message) > BACKLOG_BYTES:
                if self.stalled(patience):
                    return False
                self._changed.wait(_POLL)
            self._queue.append((message, count))
            self._bytes += len(message)
            if not self._running:
                self._running, self._moved = True, time.monotonic()
                threading.Thread(target=self._send_all, name="delivery", daemon=True).start()
        return True

    def hurry(self) -> None:
        """Try again at once, and stop at the first failure. `drain` must follow."""
        with self._changed:
            self._last_try = True
            self._changed.notify_all()

    def drain(self, give_up: Callable[[], bool]) -> int:
        """Wait until all is sent, a try fails, or `give_up` says so. Drop the rest, and count its records."""
        self.hurry()
        with self._changed:
            while self._running and not give_up():
                self._changed.wait(_POLL)
            dropped = sum(count for _, count in self._queue)
            self._queue.clear()
            self._bytes, self._last_try = 0, False
        return dropped

    def _send_all(self) -> None:
        pause = RETRY_AFTER
        while True:
            with self._changed:
                if not self._queue:
                    return self._stop()
                entry = self._queue[0]
            sent = self._try(entry[0])
            with self._changed:
                if sent:
                    pause, self._moved = RETRY_AFTER, time.monotonic()
                    if self._queue and self._queue[0] is entry:  # Unless `drain` has dropped it meanwhile.
                        self._bytes -= len(self._queue.popleft()[0])
                    self._changed.notify_all()
                elif self._last_try:
                    return self._stop()
                else:
                    self._changed.wait_for(lambda: self._last_try, pause)
                    if pause >= LONGEST_RETRY:
                        self._queue.rotate(-1)
                    pause = min(2 * pause, LONGEST_RETRY) if self._backs_off else pause

    def _stop(self) -> None:
        self._running = False
        self._changed.notify_all()

    def _try(self, message: bytes) -> bool:
        try:
            self._send(message)
        except OSError as error:
            self.error = error
        else:
            self.error = None
        if self._outage and self.error:
            self._outage.fail(self.error)
        elif self._outage:
            self._outage.recover()
        return not self.error
