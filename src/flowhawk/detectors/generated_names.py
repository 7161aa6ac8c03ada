"""Counts each host's lookups of new domains that look generated or do not exist."""

import numpy as np

from flowhawk.features.counts import Counts, keyed
from flowhawk.features.domains import LOCAL, UNKNOWN
from flowhawk.features.state import State
from flowhawk.features.traffic import Traffic
from flowhawk.model.names import NameModel
from flowhawk.schema.flow import HOUR
from flowhawk.schema.names import ANSWER, NO_SUCH_NAME, QUESTION

ODD_NAMES = 14
"""This many new, unlisted domains that look generated and do not exist, within about an hour, are an incident."""
PLAIN_FAILURE = 0.3
"""The weight of a missing domain that reads like words."""
ODD_QUESTION = 0.3
"""That of a question for one that is surely generated, whatever the answer."""
LISTED_QUESTION = -0.15
"""That of a well-known domain, since whoever looks up many names meets some odd ones."""
LIKELY = 0.5
SURELY = 0.9
"""The name model's scores from which a domain is likely, and surely, generated."""


class GeneratedNames:
    def __init__(self, state: State, model: NameModel) -> None:
        self._model = model
        self._asked = Counts(state, "bot.asked", 6 * HOUR, 1 << 17)
        self._odd = Counts(state, "bot.odd_names", HOUR, 1 << 14)

    def count(self, traffic: Traffic) -> tuple[np.ndarray, np.ndarray]:
        """Which rows speak for generated names, and which of those come when their host has gathered enough."""
        kinds, domains = traffic.lookups["kind"], traffic.domains
        missing = (kinds == ANSWER) & (traffic.lookups["code"] == NO_SUCH_NAME)
        public = ((kinds == QUESTION) | missing) & traffic.named & (domains["traits"] & LOCAL == 0)
        new = self._asked.is_new(keyed(traffic.source, domains["domain"], kinds), traffic.times, public)
        unlisted, chances = new & (domains["popularity"] == UNKNOWN), np.zeros(len(traffic))
        chances[unlisted] = self._model.generated(domains[unlisted])
        failures = np.where(chances > LIKELY, 1 - ODD_QUESTION, PLAIN_FAILURE)
        amounts = np.select(
            [unlisted & missing, unlisted, new & ~missing],
            [failures, ODD_QUESTION * (chances > SURELY), LISTED_QUESTION],
        )
        odd = amounts > 0
        return odd, odd & (self._odd.total(traffic.source, amounts, traffic.times) >= ODD_NAMES)
