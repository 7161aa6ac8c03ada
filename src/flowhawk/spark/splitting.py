"""Running a job with its inputs split among tasks. If an input cannot be split, the job runs again with it whole."""

from collections.abc import Callable, Collection
from typing import TypeVar

from flowhawk.schema.tally import Tally
from flowhawk.spark.blocks import UnsplittableError

Result = TypeVar("Result")


def split_if_possible(job: Callable[[Collection[str]], Result], tally: Tally) -> Result:
    """`job` is told what it must leave whole."""
    whole: list[str] = []
    while True:
        try:
            result = job(whole)
        except UnsplittableError as error:
            whole += error.args
        else:
            for what in whole:
                tally.note(f"one task had to read all of {what}")
            return result


def add_tally(total: Tally, part: Tally) -> None:
    total.read += part.read
    for reason, count in part.skipped.items():
        total.skip(reason, count, part.first_skipped.get(reason))
    for sentence in part.notes:
        total.note(sentence)
