"""Where training jobs run. This class runs them in this process, and `flowhawk.spark` has one for a cluster."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

from flowhawk.tables.table import Table
from flowhawk.training.dataset import Dataset
from flowhawk.training.reading import Reading, read_dataset
from flowhawk.training.recipe import Recipe
from flowhawk.training.watcher import Watcher

if TYPE_CHECKING:
    from flowhawk.training.fit import HeadStart

Result = TypeVar("Result")
Job = Callable[[Dataset, Watcher], Result]
"""Work that reads a data set's rows. On a cluster only jobs can, and other code sees just the names and classes."""


class Site:
    keeps_checkpoints = True

    @property
    def slots(self) -> int:
        """How many jobs run at once."""
        return 1

    def read(
        self,
        tables: Sequence[Table],
        reading: Reading,
        watcher: Watcher,
        inputs: Sequence[str],
        text_inputs: Collection[str] | None = None,
        flows: bool = True,
    ) -> Dataset:
        return read_dataset(tables, reading, watcher, inputs, text_inputs, flows)

    def each(self, dataset: Dataset, jobs: Sequence[Job[Result]], watcher: Watcher) -> Iterator[Result]:
        """The results in order. Here, a job whose result is not asked for is not run."""
        return (job(dataset, watcher) for job in jobs)

    def one(self, dataset: Dataset, job: Job[Result], watcher: Watcher) -> Result:
        return next(self.each(dataset, [job], watcher))

    def head_start(self, dataset: Dataset, recipe: Recipe, split: str, watcher: Watcher) -> HeadStart | None:
        """The steps of a fit that many processes can share."""
        return None


HERE = Site()
