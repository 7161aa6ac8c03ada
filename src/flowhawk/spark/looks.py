"""Metering a partition's packets for the model, so that its flows fall into the order that one meter would give."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from flowhawk.alerts.totals import scramble
from flowhawk.detection.captures import PacketScreen
from flowhawk.model.judge import Judge
from flowhawk.schema.flow import EARLY
from flowhawk.schema.tally import Tally
from flowhawk.spark.packets import Stream, conversation
from flowhawk.spark.parcels import by_start, wrapped


def screened_flows(stream: Stream, judge: Judge, tally: Tally) -> Iterator[np.ndarray]:
    """Parcels of screened records."""
    screen, split = PacketScreen(judge, tally), False
    recent: deque[np.ndarray] = deque()

    def in_order(screened: Iterator[tuple[np.ndarray, int]]) -> Iterator[np.ndarray]:
        for records, watermark in screened:
            if len(records) and not records["flow"]["facts"][0] & EARLY:
                yield by_start(records)
            elif len(records):
                starts, ties = (records["flow"]["start"], _openers(records["flow"], recent)) if split else (0, 0)
                yield wrapped(records, (starts, ties, records["row"]))
            while recent and recent[0][0, -1] < watermark:
                recent.popleft()

    for packets, parcels in stream:
        if parcels is not None:
            split, keys = True, scramble(parcels["time"], conversation(parcels["record"]))
            recent.append(np.array([parcels["time"], keys.view(np.int64), parcels["place"]]))
        yield from in_order(screen.feed(packets))
    yield from in_order(screen.flush())


def _openers(looks: np.ndarray, recent: deque[np.ndarray]) -> np.ndarray:
    """Where each look's first packet stood in the input, which orders the looks that start in one microsecond."""
    first, last = looks["start"][[0, -1]]
    _, keys, places = np.hstack([batch for batch in recent if batch[0, -1] >= first and batch[0, 0] <= last])
    known, earliest = np.unique(keys, return_index=True)
    return places[earliest[known.searchsorted(scramble(looks["start"], conversation(looks)).view(np.int64))]]
