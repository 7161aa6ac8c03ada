"""The names of a timeline's logs in order of time, in bounded memory.

A NAME record is mostly the room for its text. So the records are sorted without it, while the text waits in a file.
"""

from collections.abc import Iterable, Iterator
from tempfile import SpooledTemporaryFile
from typing import IO

import numpy as np
import polars as pl

from flowhawk.schema.names import NAME
from flowhawk.tables.sorting import RUN_BYTES, on_disk, sort_records

_FIELDS = [name for name in NAME.names or () if name != "name"]
_NARROW = np.dtype([*((name, NAME[name]) for name in _FIELDS), ("text", "i8"), ("number", "i8")], align=True)
"""`text` is the name's place in the file, times 256, plus its length. `number` keeps equal times in the logs' order."""
_BY_TIME = (lambda records: records["time"], lambda records: records["number"])


class NamesInOrder:
    """Takes the frames of `name_log.name_frames`. They are read when the first names are asked for."""

    def __init__(self, frames: Iterable[pl.DataFrame]) -> None:
        self._batches, self._front = _sorted(frames), np.empty(0, NAME)

    @classmethod
    def of_sorted(cls, batches: Iterator[np.ndarray]) -> "NamesInOrder":
        """From NAME records that are in order already."""
        names = cls(())
        names._batches = batches
        return names

    def until(self, time: int | None = None) -> Iterator[np.ndarray]:
        """The NAME records up to this time that have not been given yet; without a time, all the rest."""
        while True:
            end = len(self._front) if time is None else self._front["time"].searchsorted(time, "right")
            taken, self._front = self._front[:end], self._front[end:]
            if len(taken):
                yield taken
            if len(self._front) or (batch := next(self._batches, None)) is None:
                return
            self._front = batch


def _sorted(frames: Iterable[pl.DataFrame]) -> Iterator[np.ndarray]:
    with SpooledTemporaryFile(RUN_BYTES // 4, prefix="flowhawk-") as texts:
        for narrow in sort_records(_narrowed(frames, texts), RUN_BYTES // 2, _BY_TIME):
            places, which = np.unique(narrow["text"], return_inverse=True)
            distinct = np.zeros(len(places), NAME)
            distinct["name"] = [_text(texts, place) for place in places.tolist()]
            records = distinct.take(which)
            records[_FIELDS] = narrow[_FIELDS]
            yield records


def _narrowed(frames: Iterable[pl.DataFrame], texts: IO[bytes]) -> Iterator[np.ndarray]:
    count = 0
    for frame in frames:
        distinct = frame["name"].unique()
        lengths = distinct.str.len_bytes().cast(pl.Int64)
        places = (texts.tell() + lengths.cum_sum() - lengths) * 256 + lengths
        with on_disk():
            texts.write(distinct.str.join().item().encode())
        narrow = np.zeros(len(frame), _NARROW)
        for name in _FIELDS:
            narrow[name] = frame[name].to_numpy()
        narrow["text"] = frame["name"].replace_strict(distinct, places).to_numpy()
        narrow["number"] = np.arange(count, count := count + len(frame))
        yield narrow


def _text(texts: IO[bytes], place: int) -> bytes:
    texts.seek(place >> 8)
    return texts.read(place & 0xFF)
