"""Scoring as two shuffles, by target and by source, before the detectors.

Each stage takes its partition in order of time, with the code that one process runs. Neither needs a flow from another
partition, so the verdicts are the same.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from pyspark.sql import DataFrame

from flowhawk.alerts.policy import Policy
from flowhawk.detectors.detection import GIVEN_UP
from flowhawk.engine.input_order import VERDICT
from flowhawk.engine.needs import needs_of
from flowhawk.features.context import TARGET_INPUTS
from flowhawk.features.counts import keyed
from flowhawk.features.inputs import INPUTS
from flowhawk.model.baseline import Baseline
from flowhawk.model.file import Model
from flowhawk.model.scorer import SKIPPED_CODE, Scorer, is_later
from flowhawk.outputs.findings import Findings
from flowhawk.outputs.host_counts import HostCounts
from flowhawk.outputs.report import HOST_CAPACITY
from flowhawk.outputs.timeline import Timeline
from flowhawk.schema.flow import FLOW, FlowBatch
from flowhawk.schema.records import plain
from flowhawk.schema.tally import Tally
from flowhawk.sources.packets import Metering
from flowhawk.sources.source import Setup
from flowhawk.sources.tables import table_readings
from flowhawk.spark.blocks import Block, Blocks, Router, report, sent, stage
from flowhawk.spark.detecting import SCORED, detected
from flowhawk.spark.envelopes import PIECE_BITS, by_start, envelope_layout, in_turn, turn_of, unwrapped, wrapped
from flowhawk.tables.table import Table

VERDICTS = "verdicts"
VERDICT_ENVELOPE = envelope_layout(VERDICT)
AFTER_CAPTURES = np.iinfo(np.int64).max
"""The time in the sort key of a table's verdicts. So they follow those of captures, and keep their input order."""

_BY_TARGET, _BY_SOURCE = "by target", "by source"


@dataclass
class Traffic:
    """What a report shows of a partition's flows."""

    timeline: Timeline = field(default_factory=Timeline)
    hosts: HostCounts = field(default_factory=lambda: HostCounts(HOST_CAPACITY))


@dataclass(frozen=True)
class Scoring:
    """The stages for one timeline: all the captures, or the tables of one dialect."""

    model: Model
    baseline: Baseline | None
    sensitivity: str
    parts: int
    shapes: Sequence[tuple[str, Sequence[str], bool]] = ()
    """The arguments of `Scorer.columns_for` that decide the records' layout."""
    of_tables: bool = True
    policy: Policy | None = None
    """Without one, no incidents are looked for."""
    verdict_parts: int = 0
    """The partitions of the channel VERDICTS, or 0 for no verdicts. A table's go to the partition of their piece."""
    traffic: bool = False

    def scorer(self) -> Scorer:
        scorer = Scorer(self.model, self.baseline, self.sensitivity)
        for shape in self.shapes:
            scorer.columns_for(*shape)
        if not self.of_tables:
            Metering(Setup(needs_of(scorer)))  # It asks for the columns of the meter's own table.
        return scorer

    def enter(self, batches: Iterable[np.ndarray | Block]) -> Blocks:
        """Send envelopes of classified records on their way. Blocks pass as they are."""
        router = Router(_BY_TARGET, self.parts)
        for batch in batches:
            yield from [batch] if isinstance(batch, Block) else router.add(batch, _host(batch["record"], "dst"))
        yield from router.flush()

    def enter_rows(self, batches: Iterable[np.ndarray], names: tuple[str, ...], has_flows: bool) -> Blocks:
        """The same for a table's classified records, whose "row" is their place. Those without a flow are final."""
        router, settled = Router(_BY_TARGET, self.parts), _Settled(self, names, has_flows)
        for records in batches:
            timed = (records["verdict"] != SKIPPED_CODE) & has_flows
            if len(final := records.compress(~timed)):
                yield from settled.add(final, [final["row"]] * 3)
            if len(records := records.compress(timed) if len(final) else records):
                yield from router.add(by_start(records, records["row"]), _host(records, "dst"))
        yield from router.flush()
        yield from settled.finish()

    def scored(self, entered: DataFrame, rank: int = 0) -> DataFrame:
        """Verdicts, and reports of Findings, Traffic, Raised and Tally. `rank` is the timeline's place in the run."""
        blocks = stage(entered, _BY_TARGET, self.parts, self._by_target)
        blocks = stage(blocks, _BY_SOURCE, self.parts, self._by_source)
        if not self.policy:
            return blocks
        return detected(blocks, self.scorer, self._layout(self.scorer(), INPUTS), self.policy, rank)

    def _layout(self, scorer: Scorer, numbers: Sequence[str] = ()) -> np.dtype:
        return envelope_layout(
            scorer.classify(FlowBatch(np.zeros(0, FLOW))).dtype, len(numbers) if self.model.hosts else 0
        )

    def _by_target(self, blocks: Blocks) -> Blocks:
        scorer, router = self.scorer(), Router(_BY_SOURCE, self.parts)
        for envelopes in in_turn(blocks, self._layout(scorer)):
            records = unwrapped(envelopes)
            yield from router.add(
                wrapped(records, turn_of(envelopes), scorer.target_view(records)), _host(records, "src")
            )
        yield from router.flush()
        yield _evictions(scorer)

    def _by_source(self, blocks: Blocks) -> Blocks:
        scorer, traffic = self.scorer(), Traffic()
        settled = _Settled(self, scorer.names, has_flows=True)
        for envelopes in in_turn(blocks, self._layout(scorer, TARGET_INPUTS)):
            scored, turn = (
                scorer.score(unwrapped(envelopes), np.ascontiguousarray(envelopes["numbers"])),
                turn_of(envelopes),
            )
            if self.policy:
                yield from sent(SCORED, 0, wrapped(scored.records, turn, scored.inputs))
            first = ~is_later(scored.records)
            records = scored.records.compress(first)
            yield from settled.add(records, [key[first] for key in turn])
            if self.traffic:
                flows, flagged = records["flow"], records["verdict"] > SKIPPED_CODE
                traffic.timeline.add(flows["start"], flagged)
                traffic.hosts.add(flows, flagged)
        yield _evictions(scorer)
        yield from settled.finish()
        if len(traffic.hosts):  # Asking for its length also folds in the flows that wait.
            yield report(traffic)


class _Settled:
    """Counts final verdicts, and passes them on if they are wanted."""

    def __init__(self, scoring: Scoring, names: tuple[str, ...], has_flows: bool) -> None:
        self._scoring, self._names, self._has_flows = scoring, names, has_flows
        self._findings, self._router = Findings(), Router(VERDICTS, scoring.verdict_parts)

    def add(self, records: np.ndarray, turn: Sequence[np.ndarray]) -> Blocks:
        self._findings.verdicts(records, self._names, self._has_flows)
        if self._scoring.verdict_parts:
            verdicts = np.zeros(len(records), VERDICT)
            for name in VERDICT.names or ():
                plain(verdicts[name])[:] = plain(records[name])
            if self._scoring.of_tables:
                places = records["row"]
                yield from self._router.add(wrapped(verdicts, (AFTER_CAPTURES, 0, places)), places >> PIECE_BITS)
            else:
                yield from self._router.add(wrapped(verdicts, turn), _host(records, "src"))

    def finish(self) -> Blocks:
        yield from self._router.flush()
        yield report(self._findings)


def classified(table: Table, scorer: Scorer, first_row: int) -> Iterator[np.ndarray]:
    """A record for each row, in input order, with the verdict on that row alone."""
    for reading in table_readings(table, needs_of(scorer)):
        if reading.flows is not None:
            yield scorer.classify(reading.flows, first_row)
            first_row += len(reading.flows)


def _evictions(scorer: Scorer) -> Block:
    tally = Tally()
    for what, count in scorer.state.new_evictions().items():
        tally.skip(GIVEN_UP.format(what), count)
    return report(tally)


def _host(records: np.ndarray, end: str) -> np.ndarray:
    return keyed(records["flow"][f"{end}_hi"], records["flow"][f"{end}_lo"])
