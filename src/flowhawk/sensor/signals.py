"""Signals, turned into flags that the run looks at between batches."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class Requests:
    """What the operator has asked for."""

    reload: bool = False
    stopped_by: int = 0
    """The number of the signal."""

    def should_stop(self) -> bool:
        # When it is imported, polars puts its own handler first, which would abort a query halfway. Undo that.
        signal.signal(signal.SIGINT, signal.getsignal(signal.SIGINT))
        return bool(self.stopped_by)


@contextmanager
def catch_signals(reloads: bool = False) -> Iterator[Requests]:
    """Ctrl-C and SIGTERM ask to stop, and a second Ctrl-C insists. SIGHUP asks to reload, if the run can."""
    requests = Requests()

    def note(number: int, _frame: object) -> None:
        if reloads and number not in (signal.SIGINT, signal.SIGTERM):
            requests.reload = True
        elif not requests.stopped_by:
            requests.stopped_by = number
        elif number == signal.SIGINT:
            raise KeyboardInterrupt

    numbers = [signal.SIGINT, signal.SIGTERM]
    if reloads and hasattr(signal, "SIGHUP"):
        numbers.append(signal.SIGHUP)
    before = {number: signal.signal(number, note) for number in numbers}
    try:
        yield requests
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
