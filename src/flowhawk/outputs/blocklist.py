"""A file of outside addresses for a firewall to block.

It has an address a line, under comments that say when they expire. Those comments are all that a restart needs.
"""

import ipaddress
import os
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from itertools import compress, groupby
from pathlib import Path
from typing import Self

import numpy as np

from flowhawk.alerts.alert import Alert
from flowhawk.alerts.policy import Policy
from flowhawk.outputs.outage import Outage
from flowhawk.outputs.sink import RunInfo, Sink
from flowhawk.outputs.wording import moment
from flowhawk.schema.addresses import NO_HOSTS, PRIVATE, covered, range_keys
from flowhawk.schema.errors import InputError
from flowhawk.schema.files import Files
from flowhawk.schema.flow import HOUR, SECOND
from flowhawk.schema.settings import OutputFile, Positive
from flowhawk.schema.tally import Tally
from flowhawk.sources.clock import wall_clock

HEADING = "# flowhawk blocklist, format 1"
UNTIL = "# until "
MOST_ADDRESSES = 100_000
"""Past this, those that expire soonest go."""
CROWDED_OUT = "addresses left off a full blocklist"


class BlocklistSink(Sink):
    def __init__(self, path: Path, files: Files, lasts: float = 24 * HOUR) -> None:
        if path.exists() and not path.is_file():
            raise InputError(f"{path}: the blocklist must be a plain file, since it is replaced whole")
        self._path, self._files, self._lasts = path.resolve() if files.direct else path, files, int(lasts)
        self._mode = path.stat().st_mode & 0o777 if path.exists() else 0o644
        self._outage = Outage(str(path), "")
        self._until = self._read()
        self._cause: dict[str, int] = {}
        """The incident that listed each address."""
        self._policy = Policy()
        self._checked: set[str] = set()
        """Addresses that have been checked against the policy since it or its marks last changed."""
        self._marks = self._policy.marks
        self._changed, self._newest_flow, self._next_expiry = True, 0, 0

    @classmethod
    def start(cls, run: RunInfo, blocklist: OutputFile, blocklist_hours: Positive = 24) -> Self:
        return cls(blocklist, run.files, blocklist_hours * HOUR)

    def policy(self, policy: Policy) -> None:
        self._policy, self._checked, self._changed = policy, set(), True

    def traffic(self, flows: np.ndarray, flagged: np.ndarray) -> None:
        if len(flows):
            self._newest_flow = int(flows["start"][-1])

    def alert(self, alert: Alert) -> None:
        """An address stays for a set time on the wall clock, less the time that its incident has been quiet."""
        quiet = max(self._newest_flow - max(alert.end, alert.last_packet), 0) if alert.status == "closed" else 0
        until = wall_clock() + self._lasts - quiet
        for address in {*alert.sources, *alert.targets, *alert.controllers}.difference(alert.blockable):
            if self._cause.get(address) == alert.incident:  # It has since proved to serve honest names, say.
                self._until[address], self._changed = 0, True
        for address in alert.blockable:
            if until > self._until.get(address, 0):
                self._until[address], self._cause[address], self._changed = until, alert.incident, True

    def tick(self, now: int, tally: Tally) -> None:
        if self._marks is not self._policy.marks:
            self._marks = self._policy.marks
            self.policy(self._policy)
        if self._changed or now >= self._next_expiry:
            self._changed = True
            self._prune(now, tally)
            self._write()

    def close(self, tally: Tally) -> None:
        self.tick(wall_clock(), tally)

    def abort(self) -> None:
        if self._cause:
            self.close(Tally())

    def failure(self) -> str | None:
        return f"{self._outage.output}: the blocklist could not be written" if self._outage.failing else None

    def _prune(self, now: int, tally: Tally) -> None:
        new = list(self._until.keys() - self._checked)
        for address in compress(new, covered(range_keys(new)[:, 0], range_keys(self._spared(now)))):
            del self._until[address]
        kept = sorted((-until, address) for address, until in self._until.items() if until > now)
        tally.skip(CROWDED_OUT, max(len(kept) - MOST_ADDRESSES, 0))
        self._until = {address: -until for until, address in kept[:MOST_ADDRESSES]}
        self._cause = {address: cause for address, cause in self._cause.items() if address in self._until}
        self._checked = set(self._until)
        self._next_expiry = min(self._until.values(), default=2**63)

    def _spared(self, now: int) -> Iterable[str]:
        """The site's own ranges, and each range that the allow-list or a mark names, for whatever traffic."""
        policy = self._policy
        yield from (*NO_HOSTS, *(policy.home or PRIVATE), *policy.hosts)
        for entry in (*policy.allow, *policy.marks, *policy.tuned):
            if entry.expires is None or entry.expires > now:
                named = (entry.network, *entry.sources, *entry.targets)
                yield from (cidr for cidr in named if cidr and not cidr.endswith("/0"))

    def _write(self) -> None:
        lines = [HEADING]
        for second, entries in groupby(self._until.items(), lambda entry: -(-entry[1] // SECOND)):
            lines += [f"{UNTIL}{moment(second * SECOND):%Y-%m-%dT%H:%M:%SZ}", *(address for address, _ in entries)]
        try:
            with self._files.whole(self._path, self._mode) as file:
                file.write("\n".join([*lines, ""]).encode())
        except OSError as error:
            self._outage.fail(error)
        else:
            self._changed = False
            self._outage.recover()

    def _read(self) -> dict[str, int]:
        """What an earlier run listed. A list that something else keeps is refused, since it would be overwritten."""
        listed, until = {}, 0
        with suppress(FileNotFoundError), os.fdopen(self._files.open(self._path, os.O_RDONLY), "rb") as file:
            lines = filter(None, (raw.decode("utf-8-sig", "replace").strip() for raw in file))
            if next(lines, HEADING) != HEADING:
                raise InputError(f"{self._path}: is not a blocklist of flowhawk's, and would be overwritten")
            for line in lines:
                with suppress(ValueError):
                    if line.startswith(UNTIL):
                        until = int(datetime.fromisoformat(line.removeprefix(UNTIL)).timestamp()) * SECOND
                    elif "%" not in line:
                        listed[str(ipaddress.ip_address(line))] = until
        return listed
