"""Runs the name model: convolutions over a domain's characters, which say whether a program made it up."""

from functools import cached_property
from typing import Any

import numpy as np

from flowhawk.features.domains import LITERAL, LOCAL, Domains, domain_texts
from flowhawk.model.file import Part
from flowhawk.model.runtime import open_graph

CHARACTERS = 32
AT_ONCE = 256
REMEMBERED = 1 << 17
"""Scores that are kept, since many hosts ask for the same domains. A new one pushes out the one in its place."""


def encode_labels(domains: list[bytes]) -> np.ndarray:
    """The bytes of each registered domain's own label, without its suffix, padded with zeros."""
    labels = np.array([domain.partition(b".")[0] for domain in domains], f"S{CHARACTERS}")
    return np.minimum(labels.view(np.uint8).reshape(len(labels), CHARACTERS), 127).astype(np.int64)


class NameModel:
    def __init__(self, part: Part) -> None:
        self._part, self.domains = part, Domains(part.tables)
        self._known = np.zeros(REMEMBERED, [("domain", "u8"), ("chance", "f4")])

    @cached_property
    def _graph(self) -> Any:
        return open_graph(self._part.graph)

    def generated(self, domains: np.ndarray) -> np.ndarray:
        """For each DOMAIN record, the chance that it was generated, were half of all names so. 0 if it is no domain."""
        chances = np.zeros(len(domains), np.float32)
        rows = np.flatnonzero((domains["domain"] != 0) & (domains["traits"] & (LITERAL | LOCAL) == 0))
        keys, firsts, which = np.unique(domains["domain"][rows], return_index=True, return_inverse=True)
        places = (keys >> 1) % REMEMBERED
        known = self._known[places]
        new = np.flatnonzero(known["domain"] != keys)
        for first in range(0, len(new), AT_ONCE):
            part = new[first : first + AT_ONCE]
            labels = encode_labels(domain_texts(domains[rows[firsts[part]]]))
            known["domain"][part], known["chance"][part] = keys[part], self._graph.run(None, {"labels": labels})[0]
        self._known[places], chances[rows] = known, known["chance"][which]
        return chances
