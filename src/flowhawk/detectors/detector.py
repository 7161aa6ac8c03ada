"""The contract of a detector, and what it is shown."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flowhawk.alerts.alert import Suspect
from flowhawk.alerts.distinct import KEPT, LISTED
from flowhawk.alerts.incident import Incident
from flowhawk.alerts.policy import Policy
from flowhawk.alerts.signatures import Description
from flowhawk.alerts.signs import BY_MODEL, OWN_SOURCE, OWN_TARGET, SIGN, SLIGHT, Rule, Signs
from flowhawk.alerts.totals import Totals
from flowhawk.features.domains import POPULAR
from flowhawk.features.state import State
from flowhawk.features.traffic import Traffic
from flowhawk.model.channels import ChannelModel
from flowhawk.model.names import NameModel
from flowhawk.model.scorer import SENSITIVITIES, Scored, Scorer
from flowhawk.schema import flow as f
from flowhawk.schema import hints
from flowhawk.schema.records import plain

SURE = 3.0
"""The log-odds at which a flagged flow has its full weight. A sign that a detector counts by itself has these too."""
SUSPECT_SCORE = 0.005
"""An attack's first flows come before any pattern. Those that score this much join its incident, without weight."""
FEWEST_IN_A_CROWD = 10
"""Among many sources, one is blamed or blocked only with this many flows."""
SQUID = 3128
"""The one usual proxy port that web applications do not use. What goes to it is bound for the Internet."""


@dataclass
class Site:
    """What every detector is made with."""

    state: State
    scorer: Scorer
    names: NameModel
    channels: ChannelModel
    policy: Policy
    """The one in force. It is replaced when the configuration is read again."""

    @property
    def shift(self) -> float:
        """What the sensitivity adds to a model's log-odds."""
        return SENSITIVITIES[self.scorer.sensitivity]


class Observation:
    """A batch of traffic with the verdicts on its flows."""

    def __init__(self, traffic: Traffic, scored: Scored, scorer: Scorer) -> None:
        self.traffic, self.scored, self._scorer = traffic, scored, scorer
        self.claimed = np.zeros(len(traffic), bool)
        """The rows that an earlier detector has made part of an incident."""
        self.explained = np.zeros(len(traffic), bool)
        """Those of them that were evidence for it, and did not just go with it."""
        self.suspects: list[tuple[int, Suspect]] = []
        """A detector adds what is worth hunting, though short of an alert, each with its row."""

    def claim(self, signs: Signs, chosen: np.ndarray) -> None:
        self.claimed[signs.rows[chosen & (signs.records["weight"] > 0)]] = True
        self.explained[signs.rows[chosen & (signs.records["weight"] > SLIGHT)]] = True

    def _column(self, name: str) -> np.ndarray:
        return np.append(self.scored.records[name], np.zeros(1, self.scored.records.dtype[name]))[self.traffic.origins]

    @cached_property
    def odds(self) -> np.ndarray:
        scores = np.clip(self._column("score"), 1e-4, 1 - 1e-4)
        return np.log(scores / (1 - scores))

    @cached_property
    def _suspected(self) -> np.ndarray:
        return self._column("suspect") * (self._column("score") > SUSPECT_SCORE)

    @cached_property
    def _belief(self) -> np.ndarray:
        flows = self.traffic.flows
        # A few packets with no payload say too little for the flow classifier to be believed against the host model.
        believed = ~self._column("doubted") | (flows["fwd_bytes"] > 0)
        # CICFlowMeter writes protocol 0 for what it cannot read, such as ARP, often under addresses that do not exist.
        misread = (flows["protocol"] == 0) & (flows["validity"] & f.HAS_SHAPE == 0)
        return np.clip(self.odds / SURE, 0, 1) * self._column("certainty") * believed * ~misread

    def suspected(self, family: str) -> np.ndarray:
        """Which rows the model leans to call this family, however slightly."""
        names = self._scorer.names
        return (self._suspected == (names.index(family) if family in names else -1)) & self.traffic.calls

    def belief(self, family: str) -> np.ndarray:
        """From 0 to 1, how sure the model is that each row is an attack of this family."""
        return self._belief * self.suspected(family)

    @cached_property
    def ordinary_web(self) -> np.ndarray:
        """Which rows may be any web application at work. A busy one looks much like guessing or probing from outside,
        and all the more inside TLS, so what our own hosts do on the Internet's web servers is weak evidence."""
        traffic, flows = self.traffic, self.traffic.flows
        readable = (flows["hints"] & hints.HTTP != 0) & (flows["validity"] & f.HAS_SHAPE != 0)
        web = (flows["hints"] & (hints.TLS | hints.HTTP) != 0) | np.isin(flows["dport"], (80, 443, SQUID))
        popular = traffic.domains["popularity"] == POPULAR
        for_internet = traffic.outbound | traffic.named | (flows["dport"] == SQUID)
        return web & ~traffic.inbound & (popular | (~readable & for_internet))

    def signs(self, chosen: np.ndarray, weights: np.ndarray, *keys: np.ndarray, family: str = "") -> Signs:
        """The chosen rows as signs, given a weight and keys for every row. Those that the model flagged as `family`
        are marked so, and take its odds."""
        traffic, rows = self.traffic, np.flatnonzero(chosen)
        records, flows = np.zeros(len(rows), SIGN), traffic.flows.take(rows)
        plain(records["flow"])[:] = plain(flows)
        records["time"], records["origin"] = traffic.times[rows], traffic.origins[rows]
        records["weight"] = weights[rows]
        records["since"], records["flows"] = flows["start"], flows["validity"] & f.LATER == 0
        records["packets"] = flows["fwd_packets"].astype(np.int64) + flows["bwd_packets"]
        records["bytes"] = flows["fwd_bytes"] + flows["bwd_bytes"]
        if (named := traffic.named[rows]).any():
            records["name"][named] = traffic.domains["name"][rows[named]]
            records["domain_length"][named] = traffic.domains["domain_length"][rows[named]]
        by_model = self.belief(family)[rows] > 0 if family else np.zeros(len(rows), bool)
        records["odds"] = np.where(by_model, self.odds[rows] - SENSITIVITIES[self._scorer.sensitivity], SURE)
        records["marks"] = (
            OWN_SOURCE * traffic.own_source[rows] | OWN_TARGET * traffic.own_target[rows] | BY_MODEL * by_model
        )
        return Signs(records, rows, np.stack([key[rows] for key in keys], axis=1))


def took_part(totals: Totals, least: float) -> np.ndarray:
    """The sources with at least this many flows, and in a crowd, with more than an honest visitor would have."""
    sources = totals.sources.busiest
    return sources["value"][sources["count"] >= max(least, FEWEST_IN_A_CROWD * (len(sources) > LISTED))]


class Detector:
    """Finds one family. A subclass is listed in `detectors.families`, and keeps its memory in `site.state`."""

    family: str
    rule: Rule
    """A site's configuration may replace its threshold and its window."""
    has_controllers = False
    """Whether an incident's targets control its source or take its data, and are not its victims."""

    def __init__(self, site: Site) -> None:
        self.site = site

    def signs(self, seen: Observation) -> Signs | None:
        raise NotImplementedError

    def culprits(self, incident: Incident) -> np.ndarray:
        """Those of an incident's sources that took part, and were not just caught up in it."""
        return took_part(incident.totals, 0) if incident.group else incident.totals.sources.most(KEPT)

    def controllers(self, targets: np.ndarray) -> np.ndarray:
        """Those of an incident's targets that control its source. A lookup's target is only a resolver."""
        return targets[~targets["resolver"] & self.has_controllers]

    def describe(self, incident: Incident) -> Description:
        """It is not asked about background noise, which is worded alike for every family."""
        raise NotImplementedError
