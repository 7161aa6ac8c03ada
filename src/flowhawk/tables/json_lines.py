"""A JSON object on each line: Zeek's JSON logs and Suricata's eve.json. Nested keys are joined with a point."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from flowhawk.schema.features import name_key
from flowhawk.tables.cells import Style, to_numbers
from flowhawk.tables.lines import Lines, TextSource, no_rows
from flowhawk.tables.names import SURICATA_FIELDS, ZEEK_FIELDS, by_name, column_names, log_kind
from flowhawk.tables.source import Fault, NotATableError, Rows

NOT_FLOWS, NOT_JSON = "records that are not flows", "lines that are not JSON objects"
SAMPLE_RECORDS = 1000

# A file may mix kinds of record: the text that marks a record of any kind, and a flow among them.
_MARKS = {
    "suricata": (r'(?i)"event_type"\s*:', r'(?i)"event_type"\s*:\s*"flow"'),
    "zeek": (r'(?i)"(ts|uid)"\s*:', r'(?i)"(conn_state|orig_pkts|orig_bytes)"\s*:'),
}


def is_json_lines(head: bytes) -> bool:
    return any(line.lstrip().startswith(b"{") for line in head.split(b"\n", 10)[:10])


class JsonSource(TextSource):
    def __init__(self, path: Path, head: bytes) -> None:
        super().__init__(path, head)
        records = [record for line in self.head.split(b"\n")[:SAMPLE_RECORDS] if (record := _flattened(line))]
        if not records:
            raise NotATableError(f"{path}: is JSON, but not a log with one whole record on each line")
        paths = {".".join(keys): keys for record in records for keys in record if "".join(keys).isprintable()}
        self._kind = log_kind(paths)
        self._title_lines = self.head.partition(b"{")[0].count(b"\n")
        lowered, optional = {name.lower(): keys for name, keys in paths.items()}, {}
        if kind := lowered.get("event_type"):
            flows = [record for record in records if str(record.get(kind)).lower() == "flow"]
            paths = {name: keys for name, keys in paths.items() if any(keys in record for record in flows)}
            self._kind, optional = "suricata", {name: tuple(name.split(".")) for name in SURICATA_FIELDS}
        elif self._kind == "zeek" and ("conn_state" in lowered or "_path" in lowered):
            optional = {name: (name,) for name in ZEEK_FIELDS}
        given = set(map(name_key, paths))  # Both tools leave out a field that has no value.
        paths |= {name: keys for name, keys in optional.items() if name_key(name) not in given}
        self.headers = by_name(column_names(list(paths), self.name), list(paths))
        self._paths = {name: paths[header] for name, header in self.headers.items()}

    def parse(self, blocks: Iterable[Lines], numbers: Sequence[str], others: Sequence[str]) -> Iterator[Rows]:
        names = [*numbers, *others]
        for lines in blocks:
            text = pl.Series(lines.block.decode(errors="replace").split("\n")[:-1], dtype=pl.String)
            empty = text.str.contains(r"^\s*(#|//|$)").to_numpy() | (lines.numbers <= self._title_lines)
            foreign = np.zeros(len(text), bool)
            if self._kind:
                record, flow = _MARKS[self._kind]
                foreign = (text.str.contains(record) & ~text.str.contains(flow)).to_numpy()
            wanted = ~(empty | foreign)
            rows = no_rows(numbers, others)
            if wanted.any():
                frame, broken = self._frame(text.filter(wanted), names)
                frame, faults = to_numbers(frame, numbers, Style())
                rows = Rows(frame, lines.numbers[wanted], [Fault(NOT_JSON, broken), *faults])
            rows.passed_over[NOT_FLOWS] = lines.numbers[foreign]
            yield rows

    def _frame(self, text: pl.Series, names: Sequence[str]) -> tuple[pl.DataFrame, np.ndarray]:
        """The named fields as text, and which lines are broken."""
        paths = [self._paths[name] for name in names]
        with suppress(pl.exceptions.PolarsError, OSError):
            records = pl.read_ndjson(text.str.join("\n").item().encode(), schema=_schema(paths))
            if len(records) == len(text):
                columns = [_field(records, keys).alias(name) for name, keys in zip(names, paths, strict=True)]
                return pl.DataFrame(columns), np.zeros(len(text), bool)
        flat = [_flattened(line) for line in text]
        cells = {name: [_text(record.get(self._paths[name])) for record in flat] for name in names}
        return pl.DataFrame(cells, dict.fromkeys(names, pl.String)), np.array([not record for record in flat])


def _flattened(line: bytes | str) -> dict[tuple[str, ...], Any]:
    """A line's values by their keys, two levels deep; none if it is not an object."""
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    flat: dict[tuple[str, ...], Any] = {}
    for key, value in record.items() if isinstance(record, dict) else ():
        flat |= {(key, inner): value[inner] for inner in value} if isinstance(value, dict) else {(key,): value}
    return flat


def _text(value: Any) -> str | None:
    if value is None or isinstance(value, dict | list):
        return None
    return value.encode(errors="replace").decode() if isinstance(value, str) else json.dumps(value)


def _schema(paths: Sequence[tuple[str, ...]]) -> dict[str, Any]:
    inner = {keys[0]: {other[1]: pl.String for other in paths if other[:-1] == keys[:1]} for keys in paths}
    return {key: pl.Struct(fields) if fields else pl.String for key, fields in inner.items()}


def _field(records: pl.DataFrame, keys: tuple[str, ...]) -> pl.Series:
    return records[keys[0]].struct.field(keys[1]) if keys[1:] else records[keys[0]]
