"""Telling the operator when a link goes down, comes back or falls silent."""

import logging

from flowhawk.schema.flow import SECOND

SILENT_AFTER = 30 * SECOND
"""A link that is up and has carried nothing for this long is reported: a mirror port may have been turned off."""

log = logging.getLogger("flowhawk")


class LinkWatch:
    """Says each change of state once."""

    def __init__(self, name: str, now: int) -> None:
        self._name = name
        self._up = True
        self._silent = False
        self._last_heard = now
        self._patience = SILENT_AFTER

    def update(self, now: int, heard: bool, up: bool = True) -> None:
        if up != self._up:
            log.warning("%s is up again" if up else "%s is down; waiting for it to come back", self._name)
            self._up = up
        quiet = now - self._last_heard
        if heard and self._silent:
            log.warning("%s has traffic again, after %d s of silence", self._name, quiet // SECOND)
            # A link that is often this quiet is not reported each time.
            self._patience = min(2 * self._patience, 120 * SILENT_AFTER)
            self._silent = False
        if heard or not up:
            self._last_heard = now
        elif quiet >= self._patience and not self._silent:
            log.warning("%s is silent: no traffic for %d s", self._name, quiet // SECOND)
            self._silent = True
