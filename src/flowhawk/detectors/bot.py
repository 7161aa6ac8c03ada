"""A host under outside control: check-ins, a held control session, or generated names. An incident is one host's,
across controllers and days."""

import numpy as np

from flowhawk.alerts.cases import ENOUGH
from flowhawk.alerts.incident import Incident
from flowhawk.alerts.sentences import Phrases, domain_names
from flowhawk.alerts.signatures import Description, Signature
from flowhawk.alerts.signs import JOINS, NEWS, Rule, Signs
from flowhawk.detectors.channel_reasons import channel_reasons, suspect_of
from flowhawk.detectors.detector import Detector, Observation, Site
from flowhawk.detectors.generated_names import GeneratedNames
from flowhawk.features.channel_watch import ChannelWatch
from flowhawk.features.channels import OPENED
from flowhawk.features.counts import Counts
from flowhawk.features.domains import UNKNOWN
from flowhawk.schema.flow import DAY, MINUTE
from flowhawk.schema.text import count_text, time_text

_NEXT_STEP = "Isolate the host, find the program that makes these connections, and block the destination."
_NAMES_STEP = "Isolate the host, find the program that asks for these names, and block any of them that resolve."
CHECK_INS = Signature(1000501, "Bot check-ins", 1, _NEXT_STEP, "T1071", "Application Layer Protocol")
HELD_SESSION = Signature(1000502, "Held control session", 1, _NEXT_STEP, "T1071", "Application Layer Protocol")
GENERATED_NAMES = Signature(
    1000503, "Generated domain names", 1, _NAMES_STEP, "T1568.002", "Domain Generation Algorithms"
)

CALLS, HELD, NAMES = range(3)
MOST_CONTROLLERS = 16
"""A bot that calls more is one of a peer-to-peer network. Its peers are other victims, whose addresses soon change
hands, so a new one is no news, and none is blocked unless it gets one call in this many."""
HUNTING_ODDS = -3.0
"""A channel whose log-odds lie between this and 0 is listed as a suspect."""
SURPRISING = 1.0
"""So is an unpopular one whose surprise is over this many times the model's limit for ordinary channels."""


class Bot(Detector):
    family = "bot"
    rule = Rule(threshold=24, window=DAY, quiet=3 * DAY)
    """The threshold counts flows that are flagged on their own within half an hour. A flagged channel counts as 24."""
    has_controllers = True

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        state = site.state
        self.watch = ChannelWatch(state, site.names.domains, site.names.generated)
        self._channels = Counts(state, "bot.channels", DAY, 1 << 12)
        self._flagged = Counts(state, "bot.flagged", 30 * MINUTE, 1 << 14)
        self._names = GeneratedNames(state, site.names)

    def signs(self, seen: Observation) -> Signs:
        traffic, times = seen.traffic, seen.traffic.times
        watched = self.watch.watch(traffic, ~seen.explained)
        odds, surprise = self.site.channels.score(watched.due, watched.settings)
        odds += self.site.shift
        hostile = np.zeros(len(traffic), bool)
        hostile[watched.due["row"][odds > 0]] = True
        known = self._channels.add(watched.keys, hostile, times, watched.keys != 0).before > 0

        belief = seen.belief(self.family) * ~traffic.inbound * (traffic.domains["popularity"] == UNKNOWN)
        flagged = self._flagged.total(traffic.service, belief, times) >= ENOUGH * self.rule.threshold
        odd, many_odd = self._names.count(traffic)
        weights = np.select([hostile | many_odd, flagged, known], [Bot.rule.threshold, self.rule.threshold, JOINS])
        signs = seen.signs((weights > 0) | (belief > 0) | odd, weights, traffic.source, family=self.family)
        signs.records["kind"] = np.select([odd, known & ~traffic.opens], [NAMES, HELD], CALLS)[signs.rows]

        new = ~known[watched.due["row"]]
        controllers = self._channels.total(traffic.source, (hostile & ~known) * 1.0, times)
        signs.mark(hostile & ~known & (controllers <= MOST_CONTROLLERS), NEWS)
        for at in np.flatnonzero(odds > 0).tolist():
            place = int(np.searchsorted(signs.rows, watched.due["row"][at]))
            signs.reasons[place] = channel_reasons(watched, at, traffic)
            signs.records["odds"][place] = odds[at] - self.site.shift
            if new[at]:
                _stand_for(signs.records[place], watched.due[at])
        surprising = (watched.settings["popularity"] == UNKNOWN) & (surprise > SURPRISING)
        for at in np.flatnonzero(new & (odds <= 0) & (surprising | (odds > HUNTING_ODDS))).tolist():
            family = self.family if odds[at] > HUNTING_ODDS else "anomaly"
            suspect = suspect_of(watched, at, traffic, family, max(odds[at], HUNTING_ODDS))
            seen.suspects.append((watched.due["row"][at], suspect))
        return signs

    def describe(self, incident: Incident) -> Description:
        totals = incident.totals
        say, names = Phrases(totals), domain_names(totals)
        if totals.of_kind(NAMES) == totals.known:
            message = f"{say.source} looked up {count_text(len(totals.domains), 'odd domain')} {say.span}"
            reason = "they are in no list of known sites, and look generated or do not exist"
            return Description(GENERATED_NAMES, f"{message}, such as {names[0]}", (reason,))
        where = f"{say.service} ({', '.join(names[:2])}{', and others' * (len(names) > 2)})" if names else say.service
        reasons: tuple[str, ...] = ("it also looked up domains that look generated",) if totals.of_kind(NAMES) else ()
        if not incident.reasons and totals.counts["flows"] > 1 and totals.seconds:
            reasons += (f"a connection every {time_text(totals.seconds / (totals.counts['flows'] - 1))} on average",)
        if totals.of_kind(HELD) and totals.counts["flows"] <= 2 * totals.of_kind(HELD):
            message = f"{say.source} held a control session with {where} for {say.length}"
            return Description(HELD_SESSION, message, reasons)
        return Description(CHECK_INS, f"{say.source} checked in with {where}: {say.flows} {say.span}", reasons)


def _stand_for(sign: np.void, channel: np.void) -> None:
    """The sign at which a channel is first flagged stands for all that the channel has carried so far."""
    sign["kind"] = HELD if (channel["calls"]["marks"] & OPENED != 0).sum() <= 1 else CALLS
    sign["since"] = channel["start"]
    for total in ("flows", "packets", "bytes"):
        sign[total] = channel[total]
