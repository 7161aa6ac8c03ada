"""Detection as three shuffles: by target, by source, and by incident.

Each stage takes its partition in order of time, with the code that one process runs. None needs a flow from another
partition, so the verdicts and alerts are the same.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from pyspark.sql import DataFrame

from flowhawk.alerts.alert import Alert
from flowhawk.alerts.incidents import incident_keys, suspects
from flowhawk.alerts.policy import Policy
from flowhawk.alerts.totals import scramble
from flowhawk.detection.captures import PacketScreen
from flowhawk.detection.detector import Detector
from flowhawk.detection.input_order import VERDICT
from flowhawk.model.baseline import Baseline
from flowhawk.model.context import TARGET_INPUTS
from flowhawk.model.file import Model
from flowhawk.model.inputs import INPUTS
from flowhawk.model.judge import SKIPPED_CODE, Judge, Judged
from flowhawk.outputs.findings import Findings
from flowhawk.outputs.host_counts import HostCounts
from flowhawk.outputs.report import HOST_CAPACITY
from flowhawk.outputs.sink import Sink
from flowhawk.outputs.timeline import Timeline
from flowhawk.schema.flow import FLOW, FlowBatch
from flowhawk.schema.tally import Tally
from flowhawk.spark.blocks import Blocks, Router, plain, report, stage
from flowhawk.spark.parcels import PIECE_BITS, by_start, in_turn, parcel_layout, turn_of, unwrapped, wrapped

VERDICTS = "verdicts"
VERDICT_PARCEL = parcel_layout(VERDICT)
AFTER_CAPTURES = np.iinfo(np.int64).max
"""The time in the turn of a table's verdicts, which follow those of captures in input order."""

_BY_TARGET, _BY_SOURCE, _BY_INCIDENT = "by target", "by source", "by incident"


@dataclass
class Traffic:
    """What a report shows of a partition's flows."""

    timeline: Timeline = field(default_factory=Timeline)
    hosts: HostCounts = field(default_factory=lambda: HostCounts(HOST_CAPACITY))


class Raised(Sink):
    def __init__(self) -> None:
        self.alerts: list[Alert] = []

    def alert(self, alert: Alert) -> None:
        self.alerts.append(alert)


@dataclass(frozen=True)
class Judging:
    """The stages for one timeline: all the captures, or the tables of one dialect."""

    model: Model
    baseline: Baseline | None
    sensitivity: str
    parts: int
    shapes: Sequence[tuple[str, Sequence[str], bool]] = ()
    """The arguments of `Judge.columns_for` that decide the records' layout."""
    of_tables: bool = True
    policy: Policy | None = None
    """Without one, no incidents are looked for."""
    verdict_parts: int = 0
    """Of the channel VERDICTS, if it is wanted. A table's go to the partition of their piece."""
    traffic: bool = False

    def judge(self) -> Judge:
        judge = Judge(self.model, self.baseline, self.sensitivity)
        for shape in self.shapes:
            judge.columns_for(*shape)
        if not self.of_tables:
            PacketScreen(judge, Tally())  # It asks for the columns of the meter's own table.
        return judge

    def enter(self, batches: Iterable[np.ndarray]) -> Blocks:
        """Send parcels of screened records on their way."""
        router = Router(_BY_TARGET, self.parts)
        for parcels in batches:
            yield from router.add(parcels, _host(parcels["record"], "dst"))
        yield from router.flush()

    def enter_rows(self, batches: Iterable[np.ndarray], names: tuple[str, ...], has_flows: bool) -> Blocks:
        """The same for a table's screened records, whose "row" is their place. Those without a flow are final."""
        router, settled = Router(_BY_TARGET, self.parts), _Settled(self, names, has_flows)
        for records in batches:
            timed = (records["verdict"] != SKIPPED_CODE) & has_flows
            if len(final := records.compress(~timed)):
                yield from settled.add(final, [final["row"]] * 3)
            if len(records := records.compress(timed) if len(final) else records):
                yield from router.add(by_start(records, records["row"]), _host(records, "dst"))
        yield from router.flush()
        yield from settled.finish()

    def judged(self, entered: DataFrame) -> DataFrame:
        """Verdicts, and reports of Findings, Traffic, Raised and Tally."""
        blocks = stage(entered, _BY_TARGET, self.parts, self._by_target)
        blocks = stage(blocks, _BY_SOURCE, self.parts, self._by_source)
        return stage(blocks, _BY_INCIDENT, self.parts, self._by_incident) if self.policy else blocks

    def _layout(self, judge: Judge, numbers: Sequence[str] = ()) -> np.dtype:
        return parcel_layout(judge.screen(FlowBatch(np.zeros(0, FLOW))).dtype, len(numbers) if self.model.hosts else 0)

    def _by_target(self, blocks: Blocks) -> Blocks:
        judge, router = self.judge(), Router(_BY_SOURCE, self.parts)
        for parcels in in_turn(blocks, self._layout(judge)):
            records = unwrapped(parcels)
            yield from router.add(wrapped(records, turn_of(parcels), judge.target_view(records)), _host(records, "src"))
        yield from router.flush()

    def _by_source(self, blocks: Blocks) -> Blocks:
        judge, router, traffic = self.judge(), Router(_BY_INCIDENT, self.parts), Traffic()
        settled = _Settled(self, judge.names, has_flows=True)
        for parcels in in_turn(blocks, self._layout(judge, TARGET_INPUTS)):
            judged, turn = judge.judge(unwrapped(parcels), np.ascontiguousarray(parcels["numbers"])), turn_of(parcels)
            yield from settled.add(judged.records, turn)
            if self.traffic:
                flows, flagged = judged.records["flow"], judged.records["verdict"] > SKIPPED_CODE
                traffic.timeline.add(flows["start"], flagged)
                traffic.hosts.add(flows, flagged)
            if self.policy and len(kept := judged[chosen := suspects(judged.records)]):
                onward = wrapped(kept.records, (key[chosen] for key in turn), kept.inputs)
                yield from router.add(onward, incident_keys(kept.records, judge.names))
        yield from router.flush()
        yield from settled.finish()
        if len(traffic.hosts):  # Asking for its length also folds in the flows that wait.
            yield report(traffic)

    def _by_incident(self, blocks: Blocks) -> Blocks:
        judge, tally, raised = self.judge(), Tally(), Raised()
        detector = Detector(judge, tally, [raised], self.policy or Policy())
        for parcels in in_turn(blocks, self._layout(judge, INPUTS)):
            judged = Judged(unwrapped(parcels), np.ascontiguousarray(parcels["numbers"]))
            detector.review(judged, int(judged.records["flow"]["start"][-1]))
        detector.end_timeline()
        yield from (report(raised), report(tally))


class _Settled:
    """Counts final verdicts, and passes them on if they are wanted."""

    def __init__(self, judging: Judging, names: tuple[str, ...], has_flows: bool) -> None:
        self._judging, self._names, self._has_flows = judging, names, has_flows
        self._findings, self._router = Findings(), Router(VERDICTS, judging.verdict_parts)

    def add(self, records: np.ndarray, turn: Sequence[np.ndarray]) -> Blocks:
        self._findings.verdicts(records, self._names, self._has_flows)
        if self._judging.verdict_parts:
            verdicts = np.zeros(len(records), VERDICT)
            for name in VERDICT.names or ():
                plain(verdicts[name])[:] = plain(records[name])
            if self._judging.of_tables:
                places = records["row"]
                yield from self._router.add(wrapped(verdicts, (AFTER_CAPTURES, 0, places)), places >> PIECE_BITS)
            else:
                yield from self._router.add(wrapped(verdicts, turn), _host(records, "src"))

    def finish(self) -> Blocks:
        yield from self._router.flush()
        yield report(self._findings)


def _host(records: np.ndarray, end: str) -> np.ndarray:
    return scramble(records["flow"][f"{end}_hi"], records["flow"][f"{end}_lo"])
