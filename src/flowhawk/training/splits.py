"""Splitting rows by row, time, host or file. Equal rows never lie on both sides."""

from collections.abc import Iterator

import numpy as np

from flowhawk.schema.errors import InputError
from flowhawk.training.dataset import Dataset
from flowhawk.training.recipe import check_choice, check_range

SPLITS = ("rows", "time", "host", "file")
MAX_FOLDS = 100
VALIDATION_SHARE = 0.1
MOST_GROUPS = 3
"""The share of the groups that is held out is at most this many times the share of the rows that was asked for."""

Split = tuple[np.ndarray, np.ndarray]
"""The numbers of the rows to train on, and of those held out."""


def hold_out(dataset: Dataset, share: float, by: str = "rows", seed: int = 0, rows: np.ndarray | None = None) -> Split:
    """Hold out about this share of the rows: of each class, or the latest, or those of some hosts or files."""
    rows = np.arange(len(dataset), dtype=np.int32) if rows is None else rows
    places = _places(dataset, rows, by, seed, share=share)
    # Where a few hosts or files make every place fall short, the last of them is held out.
    return _parted(dataset, rows, places >= min(1 - share, places.max()), by)


def three_ways(dataset: Dataset, by: str, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows to train on; to stop early and set thresholds by; and to report on. The last two share a tenth."""
    training, held_out = hold_out(dataset, VALIDATION_SHARE, by, seed)
    reported = _places(dataset, held_out, "rows", seed, share=0.5) >= 0.5
    return training, held_out[~reported], held_out[reported]


def row_places(dataset: Dataset, share: float, seed: int) -> np.ndarray:
    """The rows whose place is 1 - `share` or more are that share of each class. There may be none."""
    return _places(dataset, np.arange(len(dataset)), "rows", seed, share=share)


def folds(
    dataset: Dataset, count: int, by: str = "rows", seed: int = 0, rows: np.ndarray | None = None
) -> Iterator[Split]:
    """Hold out each of `count` parts in turn."""
    check_range("folds", count, 2, MAX_FOLDS)
    rows = np.arange(len(dataset), dtype=np.int32) if rows is None else rows
    places = _places(dataset, rows, by, seed, count)
    fold = np.floor(places * count)
    if (filled := len(np.unique(fold[fold >= 0]))) < count:
        raise InputError(f"split by {by}, these rows fill only {filled} of {count} folds")
    return (_parted(dataset, rows, fold == number, by) for number in range(count))


def check_classes(dataset: Dataset, parts: int = 2) -> list[str]:
    """Refuse rows that cannot teach or test anything. Returns a note on the classes too small to split."""
    if len(dataset.classes) < 2 or np.ptp(dataset.labels) == 0:
        only = dataset.classes[dataset.labels[0]]
        raise InputError(f"every row is of one class, {only!r}; training needs benign rows and attacks")
    if not dataset.benign.any():
        shown = ", ".join(map(repr, dataset.classes[:5]))
        raise InputError(f"no label means benign (they are {shown}); name the one that does with --benign")
    _, first = np.unique(dataset.hashes + dataset.labels.astype(np.uint64), return_index=True)
    sizes = np.bincount(dataset.labels[first], minlength=len(dataset.classes))
    small = ", ".join(f"{name} ({size})" for name, size in zip(dataset.classes, sizes, strict=True) if size < parts)
    if (sizes >= 2).sum() < 2:
        raise InputError(f"too few different rows of a class to split into training and validation: {small}")
    return [f"Classes with too few different rows to split {parts} ways: {small}."] if small else []


def _places(dataset: Dataset, rows: np.ndarray, by: str, seed: int, parts: int = 0, share: float = 0) -> np.ndarray:
    """Each row's place from 0 to 1; rows that must stay together share one. A place below 0 is never held out."""
    check_choice("split", by, SPLITS)
    random = np.random.default_rng(seed)
    if by == "rows":
        return _stratified(dataset.hashes[rows], dataset.labels[rows], random, share)
    if by == "file":
        keys = dataset.files[rows]
    elif dataset.flows is None or not dataset.has_flows:
        raise InputError(f"a split by {by} needs addresses and times in every file; use --split rows or file")
    elif by == "time":
        keys = dataset.flows["start"][rows]
    else:
        keys = dataset.flows["src_hi"][rows] * np.uint64(0x9E3779B97F4A7C15) + dataset.flows["src_lo"][rows]
    _, group, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        raise InputError(f"a split by {by} needs more than one {by}")
    if by == "time":
        return ((np.cumsum(sizes) - sizes) / len(rows))[group]
    if parts:
        return _dealt(sizes, parts)[group]
    return _lined_up(sizes, random, share)[group]


def _lined_up(sizes: np.ndarray, random: np.random.Generator, share: float) -> np.ndarray:
    """Shuffle groups of rows, and give each a place from 0 to 1; the highest places are held out. With `share`, places
    are spaced by the groups' sizes, and a group that alone would fill a quarter of that share gets a low place."""
    order = random.permutation(len(sizes))
    if not share:
        return (order + 0.5) / len(sizes)
    order = np.lexsort((order, -sizes * (sizes > max(share * sizes.sum() / 4, 1))))
    places = np.empty(len(sizes))
    places[order] = (np.cumsum(sizes[order]) - sizes[order] / 2) / sizes.sum()
    # Where most rows lie in large groups, the small ones must not all be held out: they are the variety.
    places[order[: int(len(sizes) * max(1 - MOST_GROUPS * share, 0))]] = 0
    return places


def _stratified(hashes: np.ndarray, labels: np.ndarray, random: np.random.Generator, share: float) -> np.ndarray:
    """Spread each class's different rows evenly. The order of the input does not matter."""
    order = np.lexsort((labels, hashes))
    ordered = hashes[order]
    opens = np.concatenate([[True], ordered[1:] != ordered[:-1]])
    group_labels, sizes = labels[order[opens]], np.diff(np.flatnonzero(opens), append=len(opens))
    group_places = np.full(len(group_labels), -1.0, np.float32)
    for label in np.unique(group_labels):
        members = np.flatnonzero(group_labels == label)
        if len(members) > 1:
            group_places[members] = np.minimum(_lined_up(sizes[members], random, share), 1 - 1e-6)
    places = np.empty(len(hashes), np.float32)
    places[order] = group_places[np.cumsum(opens, dtype=np.int32) - 1]
    return places


def _dealt(sizes: np.ndarray, parts: int) -> np.ndarray:
    """Deal groups to the folds like cards, the largest first."""
    ranks = np.argsort(np.argsort(-sizes, kind="stable"))
    return (ranks % parts + 0.5) / parts


def _parted(dataset: Dataset, rows: np.ndarray, held: np.ndarray, by: str) -> Split:
    training, held_out = rows[~held], rows[held]
    if by != "rows":
        held_out = held_out[~np.isin(dataset.hashes[held_out], dataset.hashes[training])]
    if not len(training) or not len(held_out):
        raise InputError(f"split by {by}, there are too few different rows to hold any out")
    if np.ptp(dataset.labels[training]) == 0:
        only = dataset.classes[dataset.labels[training[0]]]
        raise InputError(f"split by {by}, the training rows are all of one class, {only!r}")
    return training, held_out
