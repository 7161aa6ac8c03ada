"""Running a job with its inputs split, and again without, for an input that turns out not to bear it."""

from collections.abc import Callable, Collection
from typing import TypeVar

from flowhawk.schema.errors import InputError
from flowhawk.schema.tally import Tally
from flowhawk.spark.cluster import SPARK_ERRORS, own_cause

_MARK = "cannot be split: "

Result = TypeVar("Result")


class UnsplittableError(InputError):
    """What a task raises when the meaning of its part of the input depends on an earlier part."""

    def __init__(self, what: str) -> None:
        super().__init__(_MARK + what)


def split_if_possible(job: Callable[[Collection[str]], Result], tally: Tally) -> Result:
    """`job` is told what it must leave whole."""
    whole: list[str] = []
    while True:
        try:
            result = job(whole)
        except SPARK_ERRORS as error:
            _, found, what = (own_cause(error) or "").partition(_MARK)
            if not found or what in whole:
                raise
            whole.append(what)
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
