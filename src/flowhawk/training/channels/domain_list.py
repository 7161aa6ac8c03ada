"""Reads a user's labelled list of domains."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import polars as pl

from flowhawk.features.domains import registered_domain
from flowhawk.model.names import encode_labels
from flowhawk.schema.errors import InputError
from flowhawk.schema.families import BENIGN
from flowhawk.schema.features import name_key
from flowhawk.tables.cells import Style
from flowhawk.tables.delimited import DelimitedSource
from flowhawk.tables.header import MAX_TITLE_LINES, SEPARATORS, Header, Layout, split
from flowhawk.tables.lines import read_head
from flowhawk.training.dataset import label_key
from flowhawk.training.labels import LABEL_NAMES, UNLABELLED, Labels
from flowhawk.training.watcher import Watcher

COLUMNS = {"domain": ("domain", "domainname", "fqdn", "hostname", "host", "name"), "label": (*LABEL_NAMES, "isdga")}
"""Their spellings, without case or punctuation."""
REAL = ("legit", "legitimate", "real")
"""What lists of domains call the benign ones, beside the words that tables of flows use."""


def read_domains(path: Path, benign: Collection[str], watcher: Watcher) -> tuple[np.ndarray, np.ndarray]:
    """Each different domain, as the name model reads it, and whether it is generated."""
    try:
        head = read_head(path)
    except OSError as error:
        raise InputError(f"{path}: {(error.strerror or 'cannot be read').lower()}") from error
    parts = list(DelimitedSource(path, head, header=_header(path, head)).read([], list(COLUMNS)))
    frame = pl.concat([pl.DataFrame(schema=dict.fromkeys(COLUMNS, pl.String)), *(rows.frame for rows in parts)])
    names = frame["domain"].fill_null("").str.to_lowercase().str.strip_chars(". ")
    domains, classes = [(registered_domain(name) or "").encode() for name in names], Labels(benign)
    numbers = classes.number(frame["label"].str.normalize("NFKC"))
    usable = (numbers != UNLABELLED) & np.array([*map(bool, domains)], bool)
    if not usable.any():
        raise InputError(f"{path}: no row has both a label and a public domain")
    if skipped := int((~usable).sum()):
        watcher.note(f"Skipped {skipped:,} rows of {path.name} that lack a label or a public domain.")
    numbers, texts, families = classes.finish(numbers[usable])
    real = [family == BENIGN or label_key(text) in REAL for text, family in zip(texts, families, strict=True)]
    encoded, first = np.unique(encode_labels(domains)[usable], axis=0, return_index=True)
    return encoded, ~np.array(real, bool)[numbers[first]]


def _header(path: Path, head: bytes) -> Header:
    """The first line that names both columns."""
    for number, line in enumerate(head.splitlines()[:MAX_TITLE_LINES], 1):
        for separator in SEPARATORS:
            keys = [*map(name_key, cells := split(line, separator))]
            places = {next((keys.index(key) for key in COLUMNS[name] if key in keys), None): name for name in COLUMNS}
            if None not in places:
                names = tuple(map(places.get, range(len(cells))))
                return Header(number, separator, Layout(tuple(cells), names), Style())
    raise InputError(f"{path}: has no header; a list of domains is a CSV that starts like domain,label")
