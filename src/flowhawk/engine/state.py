"""The one owner of all that outlasts a run: the alerter's history and incidents, and the source's position."""

import time
from contextlib import suppress
from dataclasses import replace

from flowhawk.alerts.alert import Alert
from flowhawk.engine.stages import Alerter
from flowhawk.engine.state_files import DamagedError, StateFiles
from flowhawk.schema.tally import Tally
from flowhawk.sources.source import Source

SOONEST, LATEST = 10.0, 300.0
"""The fewest and most seconds between a live run's saves. In between, it writes BYTES_A_SECOND on average."""
BYTES_A_SECOND = 100_000
REST = 10
"""After a save, this many times its duration passes before the next, however many incidents open."""
LONGEST_HOLD = 1.0
"""Seconds for which an alert may wait for a save."""


class KeptState:
    """Restores a source when it is made, and an alerter when it is given one. It then saves the two together.

    A new incident is saved before it is told, so that a sensor which is killed gives it the same id afterwards. Other
    alerts are noted as they are told, so that rows which are read again do not repeat them.
    """

    def __init__(self, files: StateFiles, source: Source, tally: Tally) -> None:
        self._files, self._source, self._tally = files, source, tally
        self._held: list[Alert] = []
        self._held_at = self._rested_at = self._due_at = 0.0
        self._changed = False
        self._told = {incident: (update, end, status) for incident, update, end, status in files.told()}
        try:
            source.restore(files.load("source"))
        except DamagedError as error:
            tally.note(f"starting without history: {error}")

    def attach(self, alerter: Alerter, live: bool) -> None:
        """A run over files is saved only at its end, and a failure to save is its error. A live one goes on."""
        self._alerter, self._live, self._tell = alerter, live, alerter.tell
        if live:
            alerter.tell = self._hold
        try:
            if state := self._files.load("stage"):
                alerter.restore(state)
        except DamagedError as error:
            self._tally.note(f"starting without history: {error}")
        except (LookupError, ValueError, TypeError) as error:
            alerter.restore({})
            kept = self._files.path / self._files.set_aside()
            self._tally.note(
                f"starting without history, which this flowhawk cannot use ({error!r}); it is kept as {kept}"
            )

    def attend(self, settled: bool, heard: bool) -> None:
        """Call between readings. Only when the run is `settled` do the source and the alerter agree."""
        now = time.monotonic()
        self._changed |= heard or bool(self._held)
        if any(not alert.update for alert in self._held):
            self._due_at = now
        if settled and self._changed and now >= max(self._due_at, self._rested_at):
            self._save_or_note()
        elif self._due_at > now or now - self._held_at >= LONGEST_HOLD:
            self.release()

    def finish(self) -> None:
        """Tell the incidents that have grown, and save."""
        self._alerter.pause()
        if self._live:
            self._save_or_note()
        else:
            self._save()

    def release(self, note: bool = True) -> None:
        """Tell the alerts that were waiting for a save."""
        held, self._held = self._held, []
        for alert in held:
            self._tell(alert)
            if note:
                with suppress(OSError):  # The next save meets the same fault, and reports it.
                    self._files.add_told(alert.incident, alert.update, alert.end, alert.status)

    def _hold(self, alert: Alert) -> None:
        if told := self._told.get(alert.incident):
            update, end, status = told
            if alert.end <= end and (alert.status == "open" or status == "closed"):
                return
            alert = replace(alert, update=max(alert.update, update + 1))
            self._told[alert.incident] = alert.update, end, status
        if not self._held:
            self._held_at = time.monotonic()
        self._held.append(alert)

    def _save(self) -> None:
        began = time.monotonic()
        size = self._files.save(source=self._source.state(), stage=self._alerter.state())
        now = time.monotonic()
        self.release(note=False)
        self._files.clear_told()
        self._changed, self._rested_at = False, now + REST * (now - began)
        self._due_at = now + min(max(size / BYTES_A_SECOND, SOONEST), LATEST)

    def _save_or_note(self) -> None:
        try:
            self._save()
        except OSError as error:
            self._tally.note(f"{self._files.path}: the state cannot be saved, so a restart forgets: {error.strerror}")
            self._rested_at = self._due_at = time.monotonic() + SOONEST
            self.release()
