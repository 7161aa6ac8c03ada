"""Columns that give the label away. A model that reads them scores well, and has learnt nothing about traffic."""

import re

import numpy as np

from flowhawk.schema.features import FEATURES, name_key
from flowhawk.training.dataset import Dataset
from flowhawk.training.labels import LABEL_NAMES

SAMPLE_ROWS = 100_000
MIN_ROWS = 50
"""Fewer rows than this can look like anything."""

_END = r"(src|source|dst|dest|destination|client|server|orig|resp)"
_BY_NAME = {
    "an id": r"(flow|row|record|dnsquery|community|conn|stream|pkseq)?u?id|index|no|seq|tunnelparents",
    "an address": rf"(ipv[46]|ip|id|eth)?{_END}(h|ip|host|mac|oui|(ip)?addr(ess)?)|(ip|eth){_END}|[sd](addr|mac)",
    "a time": r"(flow)?(start|end|first|last|s|l)?(time(stamp)?|date(time)?)|ts|flow(start|end)((milli|micro)?seconds)?"
    r"|(first|last)(seen|switched)|.*(first|last)seenms",
    "a port": rf"(l4|tcp|udp|id)?{_END}p(ort)?|(s|d|ds)port",
    "a second label": "|".join((*LABEL_NAMES, "attemptedcategory", "difficulty(level)?", "score")),
    # CIC-DDoS2019 adds these two: whether the flow entered the victim's network, and the attacked URL.
    "made from the testbed's addresses": "inbound|simillarhttp",
}
_ADDRESS = re.compile(r"\d+\.\d+\.\d+\.\d+|([0-9a-f]*:){2,}[0-9a-f.]*", re.IGNORECASE)
_TIME = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([ T].*)?|\d\d?:\d\d(:\d\d.*)?")


def leak_by_name(name: str) -> str | None:
    return next((reason for reason, pattern in _BY_NAME.items() if re.fullmatch(pattern, name_key(name))), None)


def leaks_by_content(dataset: Dataset) -> dict[str, str]:
    """Leaks under names that say nothing, found on an even sample of the rows."""
    if len(dataset) < MIN_ROWS:
        return {}
    rows = np.arange(0, len(dataset), 1 + len(dataset) // SAMPLE_ROWS)
    unknown = [column for column, name in enumerate(dataset.inputs) if name not in FEATURES]
    sample = np.concatenate(list(dataset.blocks(rows, unknown)))
    names = [dataset.inputs[column] for column in unknown]
    reasons = (_leak(values, dataset.texts.get(n), dataset, rows) for n, values in zip(names, sample.T, strict=True))
    return {name: reason for name, reason in zip(names, reasons, strict=True) if reason}


def _leak(values: np.ndarray, texts: dict[int, str] | None, dataset: Dataset, rows: np.ndarray) -> str | None:
    distinct, codes = np.unique(values, return_inverse=True)
    if texts is not None:
        words = [text for text in texts.values() if text]
        for reason, pattern in (("a time", _TIME), ("an address", _ADDRESS)):
            if words and sum(bool(pattern.fullmatch(word)) for word in words) > 0.9 * len(words):
                return reason
        if len(distinct) > len(values) / 2:
            return "an id"
    elif len(distinct) > 0.9 * len(values) and (values[1:] >= values[:-1]).mean() > 0.999:
        return "a row number or a time"
    labels = dataset.labels[rows].astype(int)
    attack = ~dataset.benign[labels]
    parts_them = 0 < attack.mean() < 1 and len(np.unique(2 * codes + attack)) == len(distinct)
    follows_label = len(np.unique(labels * len(distinct) + codes)) == len(np.unique(labels))
    return "a second label" if parts_them and follows_label else None
