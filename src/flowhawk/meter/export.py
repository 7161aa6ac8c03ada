"""Captures to a dialect's table of flows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from flowhawk.capture.packets import Packets
from flowhawk.capture.reader import read_captures
from flowhawk.meter.labels import UNMATCHED, Rule, first_rules
from flowhawk.meter.meter import PIECE, Meter
from flowhawk.meter.records import ENDED
from flowhawk.meter.views import summaries, table
from flowhawk.schema.features import LABEL
from flowhawk.schema.records import joined
from flowhawk.schema.tally import Tally

UNLABELLED = "NeedManualLabel"
"""As CICFlowMeter fills the column."""


def flow_tables(
    sources: Sequence[str | Path],
    dialect: str = "standard",
    rules: Sequence[Rule] = (),
    tally: Tally | None = None,
    progress: Callable[[int], None] | None = None,
    stop: Callable[[], bool] = lambda: False,
) -> Iterator[pl.DataFrame]:
    """Rows in the order in which flows end; one empty frame if there are none.

    `stop` is asked after each batch of packets; once it says so, the open flows are the last rows.
    """
    tally = Tally() if tally is None else tally
    used: set[int] = set()
    for ended in ended_flows(read_captures(sources, tally, progress), dialect, tally, stop):
        tally.read["flows"] += len(ended)
        yield labelled_table(ended, dialect, rules, used)
    note_unused(rules, used, tally)


def labelled_table(ended: np.ndarray, dialect: str, rules: Sequence[Rule], used: set[int]) -> pl.DataFrame:
    """`used` gains the number of each rule that labels a flow."""
    chosen = first_rules(rules, summaries(ended))
    used.update(np.unique(chosen).tolist())
    return table(ended, dialect).with_columns(_label_names(rules).gather(chosen))


def note_unused(rules: Sequence[Rule], used: set[int], tally: Tally) -> None:
    for index in sorted(set(range(len(rules))) - used):
        tally.note(f"the rule on {rules[index].place} labels no flow; a time without a zone is UTC")


def ended_flows(
    batches: Iterable[Packets], dialect: str, tally: Tally, stop: Callable[[], bool] = lambda: False
) -> Iterator[np.ndarray]:
    """ENDED records, gathered into batches that are worth a table's fixed costs. The last may be empty."""
    meter = Meter(dialect, snapshots=False, ended=True, tally=tally)

    def pieces() -> Iterator[np.ndarray]:
        for packets in batches:
            yield from (piece.ended for piece in meter.stream(packets))
            if stop():
                break
        yield from (piece.ended for piece in meter.drain())

    gathered, count = [np.empty(0, ENDED)], 0
    for ended in pieces():
        if count + len(ended) > PIECE:
            yield joined(gathered)
            gathered, count = [], 0
        if len(ended):
            gathered.append(ended)
            count += len(ended)
    yield joined(gathered)


def _label_names(rules: Sequence[Rule]) -> pl.Series:
    return pl.Series(LABEL, [*(rule.label for rule in rules), UNMATCHED if rules else UNLABELLED])
