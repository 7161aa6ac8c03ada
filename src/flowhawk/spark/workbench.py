"""`train`, `evaluate` and `tune` on a cluster: the ordinary commands, with a cluster as their site."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from pyspark.sql import functions

from flowhawk.spark.blocks import Blocks, report, reports, stage
from flowhawk.spark.labelled import ROWS, Spread, read_spread
from flowhawk.spark.store import Name, Store, reaching
from flowhawk.spark.writing import partition
from flowhawk.tables.table import Table
from flowhawk.training.dataset import Dataset
from flowhawk.training.reading import Reading
from flowhawk.training.recipe import Recipe
from flowhawk.training.site import Job, Result, Site
from flowhawk.training.watcher import Watcher

if TYPE_CHECKING:
    from flowhawk.training.fit import HeadStart


def on_cluster(master: str, command: Callable[..., Result], data: Sequence[Name], **options: Any) -> Result:
    with reaching(master) as store:
        inputs = store.inputs(data)
        options |= {name: store.small_input(options[name]) for name in options.keys() & {"model"}}
        options |= {name: store.small_output(options[name]) for name in options.keys() & {"output", "json", "report"}}
        return command(inputs, site=ClusterSite(store), **options)


class ClusterSite(Site):
    keeps_checkpoints = False

    def __init__(self, store: Store) -> None:
        self._store = store

    @property
    def slots(self) -> int:
        return self._store.cluster.slots

    def read(
        self,
        tables: Sequence[Table],
        reading: Reading,
        watcher: Watcher,
        inputs: Sequence[str],
        text_inputs: Collection[str] | None = None,
        flows: bool = True,
    ) -> Dataset:
        return read_spread(self._store, tables, reading, watcher, inputs, text_inputs, flows)

    def each(self, dataset: Dataset, jobs: Sequence[Job[Result]], watcher: Watcher) -> Iterator[Result]:
        """Each task gets all the rows, and a share of the jobs."""
        assert isinstance(dataset, Spread) and dataset.blocks_kept is not None
        outline, tasks = dataset.outline(), min(self.slots, len(jobs))

        def work(blocks: Blocks) -> Blocks:
            whole = outline.whole(blocks)
            for number in range(partition(), len(jobs), tasks):
                own = Watcher(quiet=True)
                yield report((jobs[number](whole, own), own.notes), number)

        copies = dataset.blocks_kept.withColumn("part", functions.explode(functions.lit(list(range(tasks)))))
        for result, notes in reports(stage(copies, ROWS, tasks, work)):
            for sentence in notes:
                watcher.note(sentence)
            yield result

    def head_start(self, dataset: Dataset, recipe: Recipe, split: str, watcher: Watcher) -> HeadStart:
        from flowhawk.spark.shards import head_start  # Here, as it needs the train extra.

        assert isinstance(dataset, Spread)
        return head_start(self._store.cluster, dataset, recipe, split, watcher)
