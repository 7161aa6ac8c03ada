"""Notices to people, through Apprise. Incidents are gathered into digests, so a bad hour is a few messages."""

import json
import logging
import os
import sys
from collections.abc import Sequence
from typing import Annotated, Self

import numpy as np
from msgspec import Meta

from flowhawk.alerts.alert import Alert
from flowhawk.alerts.policy import Policy
from flowhawk.outputs.delivery import Delivery, after
from flowhawk.outputs.digest import Digest
from flowhawk.outputs.host_names import HostNames
from flowhawk.outputs.outage import Outage
from flowhawk.outputs.sink import RunInfo, Sink
from flowhawk.outputs.wording import SEVERITIES
from flowhawk.schema.errors import InputError
from flowhawk.schema.flow import MINUTE, SECOND
from flowhawk.schema.settings import SECRET, Positive, Text, choice
from flowhawk.schema.tally import Tally

GATHER = 3 * SECOND
"""A digest waits this long after its first incident, for others that begin with it."""
LAST_WAIT = 10.0
"""Seconds that the last digest may take, at the end of a run."""
HIGH = 1
NOTICE_TYPES = {1: "failure", 2: "warning", 3: "info"}
"""From an alert's severity to Apprise's type, which chooses the colour and the icon."""
MOST_TOLD = 100_000
UNSENT = "incidents whose notice could not be sent"

Urls = Annotated[tuple[Text, ...], Meta(description="a list of Apprise URLs in quotes"), SECRET]
Severity = Annotated[Text, choice("least severity of a notice", SEVERITIES.values())]


class _Destination:
    """One URL. Any part of it may be a secret, so messages name it by its place in the list and its service."""

    def __init__(self, url: str, number: int) -> None:
        import apprise

        # Apprise's own messages quote parts of URLs.
        logging.getLogger("apprise").disabled = True
        # With either of these on, it would send from a pool of threads, which Python waits for at exit.
        self._apprise = apprise.Apprise(asset=apprise.AppriseAsset(async_mode=False, service_timeout=0))
        if not self._apprise.add(url) or len(self._apprise) != 1:
            raise InputError(
                f"notify URL {number} is not one valid Apprise URL, such as mailtos://USER:PASSWORD@example.com or "
                "jsons://example.com/PATH; it is not shown here, as it may hold a secret"
            )
        self.outage = Outage(f"notify URL {number} ({self._apprise[0].service_name})", UNSENT)
        self.delivery = Delivery(self._send, self.outage, backs_off=True)

    def _send(self, message: bytes) -> None:
        if not self._apprise.notify(**json.loads(message), body_format="text"):
            raise OSError("the notice was not delivered; `apprise -vv -b test URL` shows why")


def _keep_certificates_reachable() -> None:
    """Python may be installed under root's home, which the sensor cannot enter once it has given up root."""
    if not os.environ.keys() & {"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}:
        import certifi

        os.environ["REQUESTS_CA_BUNDLE"] = f"/proc/self/fd/{os.open(certifi.where(), os.O_RDONLY)}"


class NotifySink(Sink):
    """A live run sends a digest at most every `every` microseconds, and any run sends what waits at its end."""

    def __init__(self, urls: Sequence[str], sensor: str, least: int = 3, every: float = 15 * MINUTE) -> None:
        self._destinations = [_Destination(url, number) for number, url in enumerate(urls, 1)]
        self._sensor, self._least, self._every = sensor, least, every
        self._digest, self._host_names = Digest(), HostNames()
        self._told: dict[int, tuple[int, bool]] = {}
        """The gravest state that each open incident has had."""
        self._waiting_since: int | None = None
        self._last_sent: int | None = None
        self._last_was_high = False

    @classmethod
    def start(
        cls, run: RunInfo, notify: Urls, notify_severity: Severity = "low", notify_minutes: Positive = 15
    ) -> Self:
        least = next(level for level, word in SEVERITIES.items() if word == notify_severity)
        if run.live and sys.platform == "linux" and not os.geteuid():
            _keep_certificates_reachable()
        return cls(notify, run.sensor, least, notify_minutes * MINUTE)

    def policy(self, policy: Policy) -> None:
        self._host_names.configure(policy.home, policy.hosts)

    def names(self, names: np.ndarray) -> None:
        self._host_names.add(names)

    def alert(self, alert: Alert) -> None:
        if (self._is_news(alert) and alert.severity <= self._least) or alert.incident in self._digest:
            self._digest.add(alert)

    def _is_news(self, alert: Alert) -> bool:
        """An incident is told when it begins, and again if it grows graver or a login follows."""
        state, before = (alert.severity, not alert.login_followed), self._told.pop(alert.incident, None)
        if alert.status != "closed":
            self._told[alert.incident] = min(state, before or state)
            if len(self._told) > MOST_TOLD:
                del self._told[next(iter(self._told))]
        if before:
            return state < before
        # An update of an unknown incident began before a restart. A grave one is told again, in case it has worsened.
        return not alert.update or (alert.severity == HIGH and alert.status != "closed")

    def tick(self, now: int, tally: Tally) -> None:
        for destination in self._destinations:
            destination.outage.add_to(tally)
        if not self._digest:
            return
        self._waiting_since = self._waiting_since or now
        is_high = self._digest.severity == HIGH
        rested = self._last_sent is None or abs(now - self._last_sent) >= self._every  # The clock can be set back.
        if abs(now - self._waiting_since) >= GATHER and (rested or (is_high and not self._last_was_high)):
            self._last_sent, self._last_was_high = now, is_high
            self._send()

    def close(self, tally: Tally) -> None:
        self.abort()
        for destination in self._destinations:
            destination.outage.add_to(tally)

    def abort(self) -> None:
        if self._digest:
            self._send()
        give_up = after(LAST_WAIT)
        for destination in self._destinations:
            destination.delivery.hurry()
        for destination in self._destinations:
            destination.outage.lost += destination.delivery.drain(give_up)

    def failure(self) -> str | None:
        return "; ".join(filter(None, (destination.outage.failure() for destination in self._destinations))) or None

    def _send(self) -> None:
        digest, self._digest, self._waiting_since = self._digest, Digest(), None
        title, body = digest.text(self._sensor, self._host_names.get)
        message = json.dumps({"title": title, "body": body, "notify_type": NOTICE_TYPES[digest.severity]}).encode()
        for destination in self._destinations:
            if not destination.delivery.put(message, len(digest)):
                destination.outage.lost += len(digest)
