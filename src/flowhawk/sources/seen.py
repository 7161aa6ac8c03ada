"""The files that earlier runs have read into a timeline's history, so that none counts twice."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from flowhawk.sources.source import Setup, Source, State

SEEN_FILES, SEEN_ROWS, SEEN_PACKETS = (f"{unit} that an earlier run had read" for unit in ("files", "rows", "packets"))
MOST_FILES = 100_000
"""Past this many, those that were read longest ago are forgotten."""
SEEN = np.dtype([("head", "u8"), ("size", "i8"), ("sample", "u8"), ("reached", "i8")])
"""A file is known by its content and not by its name. `reached` is in the source's own unit, rows or time."""


_HEAD_BYTES, _SAMPLE_BYTES, _SAMPLES = 128, 4096, 16


class SeenFiles:
    def __init__(self, state: State) -> None:
        self._by_head: dict[int, dict[tuple[int, int], int]] = {}
        for head, size, sample, reached in state.get("files", np.empty(0, SEEN)).tolist():
            self._by_head.setdefault(head, {})[size, sample] = reached
        self._sizes: dict[Path, int] = {}

    def look_up(self, path: Path) -> tuple[int | None, bool]:
        """How far the file was read before, if it was, and whether it has nothing new. It may have grown since."""
        if not path.is_file():
            return None, False
        size = self._sizes.setdefault(path, path.stat().st_size)
        for (old_size, sample), reached in sorted(self._by_head.get(_head(path), {}).items(), reverse=True):
            if old_size <= size and sample == _sample(path, old_size):
                return reached, old_size == size
        return None, False

    def add(self, path: Path, reached: int) -> None:
        """Note a file as it stood when it was looked up."""
        if (size := self._sizes.get(path)) and path.is_file():
            self._by_head.setdefault(_head(path), {})[size, _sample(path, size)] = reached

    def state(self) -> State:
        rows = [(head, *key, reached) for head, files in self._by_head.items() for key, reached in files.items()]
        return {"files": np.array(rows[-MOST_FILES:], SEEN)}


class FileSource(Source):
    """A timeline of finished files. With state, it leaves out those that an earlier run has read."""

    def __init__(self, paths: Iterable[str | Path], setup: Setup) -> None:
        self.paths, self._setup = list(map(Path, paths)), setup
        self._seen, self._left_out = SeenFiles({}), set[Path]()
        self.is_kept = False
        """Whether a later run goes on from this one."""
        self.reached: dict[Path, int] = {}
        """How far each file has been read, in the source's own unit. At first, by an earlier run if it has grown."""
        self._read_earlier: dict[Path, int] = {}

    def restore(self, state: State) -> None:
        self._seen, self.is_kept = SeenFiles(state), True
        known = {path: self._seen.look_up(path) for path in self.paths}
        self.read_before = all(whole for _, whole in known.values())
        if not self.read_before:
            self._left_out = {path for path, (_, whole) in known.items() if whole}
            self.reached = {path: reached for path, (reached, whole) in known.items() if reached and not whole}
            self._read_earlier = dict(self.reached)
            self._setup.tally.skip(SEEN_FILES, len(self._left_out))

    def is_new(self, path: str | Path) -> bool:
        return Path(path) not in self._left_out

    def repeated_rows(self, path: Path, first: int, count: int) -> int:
        """How many of a file's `count` rows from row `first` on an earlier run has read. They count as skipped."""
        repeated = min(max(self._read_earlier.get(path, 0) - first, 0), count)
        self.reached[path] = first + count
        self._setup.tally.skip(SEEN_ROWS, repeated)
        return repeated

    def state(self) -> State:
        for path in filter(self.is_new, self.paths):
            self._seen.add(path, self.reached.get(path, 0))
        return self._seen.state()


def _head(path: Path) -> int:
    with path.open("rb") as file:
        return _digest(file.read(_HEAD_BYTES))


def _sample(path: Path, size: int) -> int:
    """A digest of stretches all through the file's first `size` bytes, and of the last."""
    pieces = []
    with path.open("rb") as file:
        for start in (*range(0, size, max(size // _SAMPLES, _SAMPLE_BYTES)), max(size - _SAMPLE_BYTES, 0)):
            file.seek(start)
            pieces.append(file.read(min(_SAMPLE_BYTES, size - start)))
    return _digest(b"".join(pieces))


def _digest(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8])
