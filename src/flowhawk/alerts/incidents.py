"""Gathers flagged flows into incidents: a flood by its target, anything else by its source."""

import numpy as np

from flowhawk.alerts.alert import Alert
from flowhawk.alerts.evidence import SUSPECT_SCORE, WINDOW, opening, weights
from flowhawk.alerts.incident import Incident
from flowhawk.alerts.policy import Policy
from flowhawk.alerts.totals import scramble
from flowhawk.model.judge import BENIGN_CODE, SKIPPED_CODE, Judge, Judged

MAX_OPEN = 2048
"""Past this many open incidents, the one that has been quiet longest is closed."""
MAX_WAITING = 16_384
"""Flows kept while they are too few for an incident. Past this, those of the weakest cases go."""


def suspects(records: np.ndarray) -> np.ndarray:
    """Which records can matter to an incident."""
    return (records["score"] > SUSPECT_SCORE) & (records["suspect"] > SKIPPED_CODE)


def incident_keys(records: np.ndarray, names: tuple[str, ...]) -> np.ndarray:
    """Flows with different keys never meet in an incident."""
    flows, flood = records["flow"], np.array([name == "dos" for name in names])[records["suspect"]]
    host = (np.where(flood, flows[f"dst_{half}"], flows[f"src_{half}"]) for half in ("hi", "lo"))
    return scramble(records["suspect"], *host)


class Incidents:
    """Takes judged flows in order of their start, and gives alerts in the order in which they fell due."""

    def __init__(self, judge: Judge, policy: Policy | None = None) -> None:
        self.judge, self.policy = judge, policy or Policy()
        self.allowed = 0
        """Flagged flows that the allow-list kept out of alerts."""
        self._open: dict[int, Incident] = {}
        self._waiting: list[Judged] = []
        self._told: list[tuple[int, Alert]] = []

    def add(self, judged: Judged, watermark: int) -> list[Alert]:
        """`watermark` is a time before which no more flows will start."""
        fresh = self._unlisted(judged[suspects(judged.records)])
        if len(fresh):
            self._sort_out(Judged.join([*self._waiting, fresh]), watermark)
        return self.advance(watermark)

    def advance(self, watermark: int) -> list[Alert]:
        for key in list(self._open):
            self._run_clock(key, watermark)
        told, self._told = self._told, []
        return [alert for _, alert in sorted(told, key=lambda pair: (pair[0], pair[1].incident))]

    def finish(self) -> list[Alert]:
        self._waiting = []
        return self.advance(np.iinfo(np.int64).max)

    def _unlisted(self, judged: Judged) -> Judged:
        for allow in self.policy.allow:
            listed = allow.matches(judged.records["flow"], np.array(self.judge.names)[judged.records["suspect"]])
            self.allowed += int((judged.records["verdict"][listed] != BENIGN_CODE).sum())
            judged = judged[~listed]
        return judged

    def _sort_out(self, pool: Judged, watermark: int) -> None:
        shares = weights(pool.records, self.judge)
        keys, case, sizes = np.unique(
            incident_keys(pool.records, self.judge.names), return_inverse=True, return_counts=True
        )
        strengths = np.bincount(case, shares)
        by_case, ends = np.argsort(case, kind="stable"), np.cumsum(sizes)
        waits = np.ones(len(pool), bool)
        for at in np.flatnonzero((strengths > 0.9) | np.isin(keys, np.array(list(self._open), np.uint64))):
            numbers = by_case[ends[at] - sizes[at] : ends[at]]
            waits[numbers[: self._pursue(int(keys[at]), pool[numbers], shares[numbers])]] = False
        kept = np.flatnonzero(waits & (pool.records["flow"]["start"] >= watermark - WINDOW))
        if len(kept) > MAX_WAITING:
            kept = np.sort(kept[np.argsort(strengths[case[kept]], kind="stable")[-MAX_WAITING // 2 :]])
        self._waiting = [pool[kept]]

    def _pursue(self, key: int, judged: Judged, shares: np.ndarray) -> int:
        """Open and feed the key's incidents; return how many of its flows are dealt with."""
        starts = np.maximum.accumulate(judged.records["flow"]["start"])
        done = 0
        while done < len(judged):
            self._run_clock(key, int(starts[done]))
            if incident := self._open.get(key):
                until = int(np.searchsorted(starts, incident.due, side="right"))
                joining = judged[done:until]
                flagged = joining.records["verdict"] != BENIGN_CODE
                incident.add(joining if flagged.all() else joining[flagged])
                done = until
            elif found := opening(starts[done:], shares[done:]):
                self._begin(key, judged[done + found[0] : done + found[1] + 1])
                done += found[1] + 1
            else:
                break
        return done

    def _begin(self, key: int, lead_up: Judged) -> None:
        if len(self._open) >= MAX_OPEN:
            stalest = min(self._open, key=lambda other: self._open[other].closes)
            self._run_clock(stalest, np.iinfo(np.int64).max)
        flows, flagged = lead_up.records["flow"], lead_up.records["verdict"] != BENIGN_CODE
        # An unflagged flow belongs if it went where the flagged ones did: their host in a port scan, else their port.
        many_ports = len(set(flows["dport"][flagged].tolist())) > flagged.sum() // 2 > 0
        place = scramble(flows["dst_hi"], flows["dst_lo"]) if many_ports else flows["dport"]
        family = self.judge.names[lead_up.records["suspect"][0]]
        self._open[key] = Incident(key, family, lead_up[flagged | np.isin(place, place[flagged])])

    def _run_clock(self, key: int, now: int) -> None:
        while (incident := self._open.get(key)) and (due := incident.due) < now:
            if alert := incident.tell(self.judge, self.policy):
                self._told.append((due, alert))
            if due == incident.closes:
                del self._open[key]
