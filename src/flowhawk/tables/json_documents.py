"""JSON that is a list of records or is indented, rewritten with one record on each line."""

import re
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from flowhawk.schema.compiled import kernel
from flowhawk.tables.lines import NEWLINE, Rewrite

_QUOTE, _BACKSLASH, _OPEN, _CLOSE, _SPACE = b'"\\{} '
_DOCUMENT = re.compile(rb"\s*(\[\s*\{|\{[ \t]*\r?\n)")
_SEARCH_RESULT = re.compile(rb'\s*\{\s*"(took|_scroll_id|pit_id)"')
"""Elasticsearch's answer to a search. Its records lie in `hits.hits`, within two objects."""


def document_rewrite(head: bytes) -> Rewrite | None:
    """None for what is not such a document."""
    if _SEARCH_RESULT.match(head):
        return partial(_one_a_line, outer=2)
    return partial(_one_a_line, outer=0) if _DOCUMENT.match(head) else None


def _one_a_line(pieces: Iterable[bytes], outer: int) -> Iterator[bytes]:
    state = np.array([-outer, 0, 0])
    for piece in pieces:
        lines = np.empty(2 * len(piece), "u1")
        yield lines[: _rewrite(np.frombuffer(piece, "u1"), state, lines)].tobytes()


@kernel
def _rewrite(data: np.ndarray, state: np.ndarray, lines: np.ndarray) -> int:
    """`state` carries the depth within a record, and whether the last byte was in a string and began an escape."""
    depth, quoted, escaping, written = state[0], state[1] != 0, state[2] != 0, 0
    for byte in data:
        if quoted:
            # No string holds a line break, so a lost quote costs no more than its record.
            quoted, escaping = byte != NEWLINE and (escaping or byte != _QUOTE), byte == _BACKSLASH and not escaping
        elif byte <= _SPACE:
            continue
        else:
            quoted, depth = byte == _QUOTE, depth + (byte == _OPEN)
        if depth > 0 and byte != NEWLINE:
            lines[written], written = byte, written + 1
        if byte == _CLOSE and not quoted:
            depth -= 1
            if depth == 0:
                lines[written], written = NEWLINE, written + 1
    state[0], state[1], state[2] = depth, quoted, escaping
    return written
