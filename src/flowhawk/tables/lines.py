"""A text file as blocks of whole lines, and counts within each line at the speed of numpy."""

import codecs
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from flowhawk.schema.errors import InputError
from flowhawk.schema.streams import DAMAGE, decompressed
from flowhawk.tables.source import Progress, Rows, batch_rows

BLOCK_BYTES = 6 << 20
"""Large enough that polars' cost for each call is small beside its cost for the rows."""
HEAD_BYTES = 1 << 20
"""The start of a file, from which its layout and dialect are told."""
MAX_LINE = 4 << 20

NEWLINE = ord("\n")

Rewrite = Callable[[Iterable[bytes]], Iterator[bytes]] | None
"""Turns the pieces of a file that has another layout into those of a file of lines."""


class Lines:
    """The lines of a block that ends with a newline."""

    def __init__(self, block: bytes, first: int) -> None:
        self.block, self.bytes = block, np.frombuffer(block, "u1")
        self.ends = np.flatnonzero(self.bytes == NEWLINE)
        self.starts = np.concatenate(([0], self.ends[:-1] + 1))
        self.numbers = np.arange(first, first + len(self.ends))

    def __len__(self) -> int:
        return len(self.ends)

    def __getitem__(self, index: int) -> bytes:
        return self.block[self.starts[index] : self.ends[index]]

    def between(self, first: int, end: int) -> bytes:
        return self.block[self.starts[first] : self.ends[end - 1] + 1] if first < end else b""

    def count(self, flags: np.ndarray) -> np.ndarray:
        """How many of each line's bytes are flagged. Counts 64 at a time, as the bits of a word."""
        bits = np.packbits(flags, bitorder="little")
        words = np.pad(bits, (0, -len(bits) % 8)).view("<u8")
        word, bit = self.ends >> 6, (self.ends & 63).astype("u8")
        before_end = np.cumsum(np.bitwise_count(words), dtype="i8")[word] - np.bitwise_count(words[word] >> bit)
        return np.diff(before_end, prepend=0)


def read_pieces(path: Path, size: int, progress: Progress = None) -> Iterator[bytes]:
    """The file's content in pieces of about `size` bytes. Raises one of DAMAGE after the last good one."""
    with path.open("rb") as raw:
        pieces, held = [], 0
        try:
            for piece in decompressed(raw, size):
                pieces.append(piece)
                held += len(piece)
                if held >= size:
                    yield b"".join(pieces)
                    pieces, held = [], 0
                    if progress:
                        progress(raw.tell())
        except DAMAGE:
            yield b"".join(pieces)
            raise
        if pieces:
            yield b"".join(pieces)
        if progress:
            progress(raw.tell())


def read_head(path: Path) -> bytes:
    """The first lines, whole, and without a byte-order mark."""
    head = b""
    try:
        for piece in read_pieces(path, HEAD_BYTES):
            head += piece
            if len(piece) >= HEAD_BYTES and (end := head.rfind(b"\n", 0, MAX_LINE)) >= HEAD_BYTES // 2:
                return head[: end + 1].removeprefix(codecs.BOM_UTF8)
            if len(head) > MAX_LINE:
                break
    except DAMAGE as error:
        if not head:
            raise InputError(f"{path}: the compressed data is damaged from its start") from error
    return head[:MAX_LINE].removeprefix(codecs.BOM_UTF8)


class TextSource:
    """What CSV and JSON lines share: a file is parsed a block of lines at a time."""

    unit = "line"
    headers: dict[str, str]
    layout_changed = False
    """Whether a header with other columns has been met, so that a line's meaning depends on the lines before it."""

    def __init__(self, path: Path, head: bytes, rewrite: Rewrite = None) -> None:
        self.path, self.name, self._rewrite = path, str(path), rewrite
        if rewrite:
            self.unit, head = "record", b"".join(rewrite([head]))
        self._ends_with_return = b"\n" not in head and b"\r" in head  # A spreadsheet's "Macintosh" CSV.
        self.head = head.replace(b"\r", b"\n") if self._ends_with_return else head

    def parse(self, blocks: Iterable[Lines], numbers: Sequence[str], others: Sequence[str]) -> Iterator[Rows]:
        raise NotImplementedError

    def sample(self, numbers: Sequence[str], others: Sequence[str]) -> pl.DataFrame:
        empty, parsed = no_rows(numbers, others).frame, self.parse(self.blocks([self.head]), numbers, others)
        return pl.concat([empty, *(rows.frame.cast(empty.schema) for rows in parsed if rows.frame.width)])

    def read(self, numbers: Sequence[str], others: Sequence[str], progress: Progress = None) -> Iterator[Rows]:
        pieces = read_pieces(self.path, BLOCK_BYTES, progress)
        try:
            yield from self.parse(self.blocks(self._rewrite(pieces) if self._rewrite else pieces), numbers, others)
        except DAMAGE as error:
            if isinstance(error, OSError) and error.strerror:  # The system's, and not a decompressor's.
                raise InputError(f"{self.name}: {error.strerror}") from error
            end = no_rows(numbers, others)
            end.damage = "cut off" if isinstance(error, EOFError) else "damaged"
            yield end

    def blocks(self, pieces: Iterable[bytes], first: int = 1) -> Iterator[Lines]:
        """Pieces of the file, cut anywhere, as whole lines. A piece that ends no line gives an empty block."""
        rest = b""
        for piece in pieces:
            piece = piece.replace(b"\r", b"\n") if self._ends_with_return else piece
            end = piece.rfind(b"\n") + 1
            block, rest = (b"".join((rest, memoryview(piece)[:end])), piece[end:]) if end else (b"", rest + piece)
            for lines in _parts(Lines(self._mended(block), first), batch_rows(len(self.headers))):
                if len(too_long := lines.numbers[lines.ends - lines.starts[: len(lines)] > MAX_LINE]):
                    raise self._too_long(too_long[0])
                first += len(lines)
                yield lines
            if len(rest) > MAX_LINE:
                raise self._too_long(first)
        if rest:
            yield Lines(self._mended(rest + b"\n"), first)

    def _mended(self, block: bytes) -> bytes:
        return block.removeprefix(codecs.BOM_UTF8)

    def _too_long(self, line: int) -> InputError:
        return InputError(f"{self.name}, line {line}: is longer than the limit of {MAX_LINE >> 20} MiB")


def _parts(lines: Lines, most: int) -> Iterator[Lines]:
    """Cut up a block of very short lines, since memory goes by the line."""
    if len(lines) <= most:
        yield lines
        return
    size = -(-len(lines) // -(-len(lines) // most))
    for first in range(0, len(lines), size):
        yield Lines(lines.between(first, min(first + size, len(lines))), int(lines.numbers[first]))


def no_rows(numbers: Sequence[str], others: Sequence[str]) -> Rows:
    schema = dict.fromkeys(numbers, pl.Float64) | dict.fromkeys(others, pl.String)
    return Rows(pl.DataFrame(schema=schema), np.empty(0, "i8"))
