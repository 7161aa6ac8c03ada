"""The last stage. The detectors count across hosts, so one task takes a timeline's scored flows and names in order."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from flowhawk.alerts.alert import Alert
from flowhawk.alerts.policy import Policy
from flowhawk.engine.stages import Alerter
from flowhawk.model.scorer import Scored, Scorer
from flowhawk.outputs.findings import Findings
from flowhawk.schema.flow import SNAPSHOT_AFTER
from flowhawk.schema.names import NAME
from flowhawk.schema.tally import Tally
from flowhawk.spark.blocks import Blocks, blocks_in, mapped, parted, report, sent, shuffled
from flowhawk.spark.envelopes import envelope_layout, in_turn, unwrapped, wrapped
from flowhawk.tables.name_order import NamesInOrder

SCORED, NAMES = "scored", "names"
KEPT_SUSPECTS = 1000


class Raised(Findings):
    """What the driver is told: every alert in its order, the hunting list, and the names of own hosts."""

    def __init__(self) -> None:
        super().__init__(KEPT_SUSPECTS)
        self.alerts: list[Alert] = []

    def alert(self, alert: Alert) -> None:
        self.alerts.append(alert)


@dataclass
class NameSender:
    """Sends one input's NAME records to the last stage. `place` orders those of equal time."""

    place: int

    def send(self, names: np.ndarray) -> Blocks:
        first, self.place = self.place, self.place + len(names)
        return sent(NAMES, 0, wrapped(names, (names["time"], 0, np.arange(first, self.place))))


def detected(blocks: DataFrame, scorer: Callable[[], Scorer], layout: np.dtype, policy: Policy, rank: int) -> DataFrame:
    """Reports of Raised and Tally in place of the channels SCORED, whose envelopes have this layout, and NAMES."""

    def detect(scored: Blocks, names: Blocks) -> Blocks:
        tally, raised = Tally(), Raised()
        raised.policy(policy)
        alerter = Alerter(scorer(), tally, [raised], policy)
        coming = NamesInOrder.of_sorted(map(unwrapped, in_turn(names, envelope_layout(NAME))))
        for envelopes in in_turn(scored, layout):
            records = unwrapped(envelopes)
            newest = int(records["flow"]["start"][-1])
            for batch in coming.until(newest + SNAPSHOT_AFTER):
                alerter.names(batch)
            alerter.review(Scored(records, np.ascontiguousarray(envelopes["numbers"])), newest)
        for batch in coming.until():
            alerter.names(batch)
        alerter.end_timeline()
        yield from (report(raised, rank), report(tally, rank))

    def task(batches: Iterable[pa.RecordBatch]) -> Blocks:
        with parted(blocks_in(batches), SCORED) as (scored, rest), parted(rest, NAMES) as (names, others):
            yield from detect(scored, names)
            yield from others

    return mapped(shuffled(blocks, 1), task)
