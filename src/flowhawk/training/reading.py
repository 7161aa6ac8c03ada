"""From files, folders and frames to a data set. The values go to a temporary file, so memory holds one copy at most."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from flowhawk.capture.reader import is_capture
from flowhawk.meter.export import note_unused
from flowhawk.meter.labels import Rule
from flowhawk.model.preprocess import as_text, encode, text_code
from flowhawk.schema.errors import InputError
from flowhawk.schema.flow import FLOW
from flowhawk.schema.tally import Tally
from flowhawk.tables.reader import frame_table, is_table, open_contents, open_table
from flowhawk.tables.table import Table
from flowhawk.training.captured import CaptureTable
from flowhawk.training.dataset import Dataset, hashes_of
from flowhawk.training.labels import UNLABELLED, Labels, RuleLabels, label_column
from flowhawk.training.leaks import leak_by_name, leaks_by_content
from flowhawk.training.watcher import Watcher

MAX_TEXTS = 10_000
"""Different values of a text column that are remembered; a model uses only the commonest few."""


@dataclass(frozen=True)
class Reading:
    """How to read labelled tables."""

    label: str | None = None
    benign: Sequence[str] = ()
    """The labels that mean benign, where their names do not say."""
    binary: bool = False
    keep: Sequence[str] = ()
    """Columns to use although they may give the label away."""
    drop: Sequence[str] = ()
    date_order: str | None = None
    timezone: str | None = None
    rules: Sequence[Rule] = ()
    """Label the flows in place of a column. What no rule fits is benign."""
    marks: Sequence[Rule] = ()
    """Come before the rules and the column, and leave the other flows to those."""


class UnlabelledError(InputError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"{path}: no usable row has a label; --labels gives them by rules")


def open_tables(data: Any, reading: Reading) -> list[Table]:
    """`data` is a path, a folder, a polars or pandas frame, or a list of those."""
    tally, tables = Tally(), list[Table]()
    times = {"date_order": reading.date_order, "timezone": reading.timezone}
    seen: set[Path] = set()
    captures = []
    for item in _items(data):
        if not isinstance(item, str | os.PathLike):
            tables.append(frame_table(item, tally, **times))
            continue
        for path in _files(Path(item), tally, bool(reading.rules or reading.marks)):
            if path.resolve() in seen:
                continue
            seen.add(path.resolve())
            if path.is_file() and is_capture(path):
                captures.append(path)
            elif not _holds_only_names(path):
                tables.append(open_table(path, tally, **times))
    if captures and not (reading.rules or reading.marks):
        raise InputError(f"{captures[0]}: is a capture, and has no labels; give them with --labels RULES.csv")
    tables += [CaptureTable(captures, tally)] if captures else []
    if not tables:
        raise InputError("a log of names holds no flows: give conn.log too" if seen else "no data was given")
    return tables


def traffic_in(data: Any, tables: Sequence[Table]) -> list[Any]:
    """What was given to `open_tables` that has addresses and times, and can be read again as `detect` reads it."""
    flowless = {table.path for table in tables if not table.has_flows}
    paths = {Path(item) for item in _items(data) if isinstance(item, str | os.PathLike)}
    frames = [item for item in _items(data) if not isinstance(item, str | os.PathLike) and not flowless - paths]
    files = sorted(path for path in paths - flowless if path.is_file() or path.is_dir())
    return [*files, *frames] if any(table.has_flows for table in tables) else []


def _items(data: Any) -> Sequence[Any]:
    return data if isinstance(data, list | tuple) else [data]


def _holds_only_names(path: Path) -> bool:
    """Zeek's dns.log, ssl.log and http.log have no rows to learn from. They name the channels of its conn.log."""
    try:
        contents = open_contents(path, Tally())
    except InputError:  # Opening it as a table names the fault.
        return False
    return not contents.table


def _files(path: Path, tally: Tally, by_rules: bool) -> Iterator[Path]:
    """Rules label captures too, but only those tables that have addresses and times."""
    if not path.is_dir():
        yield path
        return
    found = [file for file in sorted(path.rglob("*")) if file.is_file()]
    shown = [file for file in found if not any(part[0] == "." for part in file.relative_to(path).parts)]
    captures = [file for file in shown if is_capture(file)]
    tables = [file for file in shown if file not in captures and is_table(file)]
    tables = [file for file in tables if not by_rules or open_table(file, Tally()).has_flows]
    taken = tables + (captures if by_rules or not tables else [])
    if not taken:
        raise InputError(f"{path}: the folder holds no capture or flow table")
    name_logs = [file for file in shown if file not in taken and file not in captures and _holds_only_names(file)]
    tally.skip("files in folders that are not tables", len(found) - len(taken) - len(name_logs))
    yield from taken


def read_for_training(
    tables: Sequence[Table],
    reading: Reading,
    watcher: Watcher,
    flows: bool = True,
    read: Callable[..., Dataset] | None = None,
) -> Dataset:
    """Every column that all the tables have, but for the label and what gives it away."""
    keep, drop = ({_named(tables, name) for name in names} for names in (reading.keep, reading.drop))
    labels = {_label_source(table, reading) for table in tables}
    reasons: dict[str, str | None] = {}
    for name in dict.fromkeys(_named(tables, name) for table in tables for name in table.names if name not in labels):
        reasons[name] = "asked for" if name in drop else None if name in keep else leak_by_name(name)
        if not reasons[name] and not all(table.find(name) for table in tables):
            reasons[name] = "not in every file"
    inputs = [name for name, reason in reasons.items() if not reason]
    if not inputs:
        raise InputError("no column is left to learn from" + ": the files have none in common" * (len(tables) > 1))
    flows = flows and all(table.has_flows for table in tables)
    dataset = (read or read_dataset)(tables, reading, watcher, inputs, flows=flows)
    leaks = {name: reason for name, reason in leaks_by_content(dataset).items() if name not in keep}
    if leaks and len(leaks) < len(inputs):
        dataset, reasons = _without(dataset, leaks), reasons | leaks
    dataset.left_out = {name: reason for name, reason in reasons.items() if reason}
    if dataset.left_out:
        listed = ", ".join(f"{name} ({reason})" for name, reason in dataset.left_out.items())
        watcher.note(f"Left out: {listed}. --keep COLUMN puts one back.")
    return dataset


def read_dataset(
    tables: Sequence[Table],
    reading: Reading,
    watcher: Watcher,
    inputs: Sequence[str],
    text_inputs: Collection[str] | None = None,
    flows: bool = True,
    report: bool = True,
) -> Dataset:
    """The usable, labelled rows. Without `text_inputs`, the first table decides which columns hold text.

    Without `report`, what was skipped stays in the tables' tally.
    """
    label_names, ruled = [_label_source(table, reading) for table in tables], RuleLabels(reading.marks, reading.rules)
    sizes = [table.path.stat().st_size if table.path.is_file() else 0 for table in tables]
    flows, labels, tally = flows and any(table.has_flows for table in tables), Labels(reading.benign), tables[0].tally
    texts = None if text_inputs is None else {name: dict[int, str]() for name in text_inputs}
    numbers: list[np.ndarray] = []
    sources: list[dict[str, Any]] = []

    def advance(count: int) -> None:
        watcher.progress("reading", (sum(sizes[: len(sources)]) + count) / max(sum(sizes), 1))

    with ExitStack() as files:
        values_file, flows_file = (files.enter_context(tempfile.TemporaryFile()) for _ in range(2))
        for table, label, size in zip(tables, label_names, sizes, strict=True):
            present, rows = [name for name in inputs if table.find(name)], 0
            for batch in table.batches([*present, *filter(None, [label])], flows or bool(ruled.rules), advance):
                columns = pl.DataFrame({"": np.zeros(len(batch))}) if batch.columns is None else batch.columns
                classes = labels.number(ruled.of(batch.flows, columns[label] if label else None))
                usable = np.ones(len(batch), bool) if batch.usable is None else batch.usable
                tally.skip("rows without a label", int((usable & (classes == UNLABELLED)).sum()), str(table.path))
                usable = usable & (classes != UNLABELLED)
                frame = columns.with_columns(pl.lit(None).alias(name) for name in {*inputs} - {*present})
                if texts is None:
                    texts = {name: {} for name in inputs if not frame[name].dtype.is_numeric()}
                _remember(texts, frame)
                values_file.write(encode(frame, inputs, texts)[usable].tobytes())
                if flows:
                    records = np.zeros(len(batch), FLOW) if batch.flows is None else batch.flows
                    flows_file.write(records.view(f"V{FLOW.itemsize}")[usable].tobytes())
                numbers.append(classes[usable])
                rows += len(numbers[-1])
            name, has_flows = table.path.name, flows and table.has_flows
            sources.append({"name": name, "dialect": table.dialect, "rows": rows, "bytes": size, "flows": has_flows})
            sources[-1] |= {"captured": True} if isinstance(table, CaptureTable) else {}
        note_unused(ruled.rules, ruled.used, tally)
        if report:
            report_skipped(tally, watcher)
        if not (count := sum(map(len, numbers))):
            raise UnlabelledError(tables[0].path)
        values = mapped_array(values_file, np.float32, (count, len(inputs)))
        flow_records = mapped_array(flows_file, FLOW, (count,)) if flows else None
    file_numbers = np.repeat(np.arange(len(tables), dtype=np.int32), [source["rows"] for source in sources])
    dataset = Dataset([*inputs], values, *labels.finish(np.concatenate(numbers)), np.empty(0), file_numbers, sources)
    dataset.texts, dataset.flows = texts or {}, flow_records
    dataset.hashes = hashes_of(dataset.blocks(np.arange(count)))
    return dataset.binary() if reading.binary else dataset


def _label_source(table: Table, reading: Reading) -> str | None:
    """The table's label column, or None where rules or marks stand in for one."""
    if (reading.rules or reading.marks) and not table.has_flows:
        raise InputError(f"{table.path}: has no addresses or no times, which rules and marks need to label its rows")
    if reading.rules and reading.label:
        raise InputError("give --label or --labels, not both")
    # A meter may fill the label column with any word, so beside marks it counts only when asked for.
    if reading.rules or (reading.marks and not reading.label):
        return None
    return label_column(table, reading.label)


def _named(tables: Sequence[Table], name: str) -> str:
    """The column's name in the first table that has it."""
    if own := next(filter(None, (table.find(name) for table in tables)), None):
        return own
    raise InputError(f"{tables[0].path}: has no column {name!r}")


def _remember(texts: dict[str, dict[int, str]], frame: pl.DataFrame) -> None:
    for name, known in texts.items():
        if len(known) < MAX_TEXTS:
            known |= {text_code(text): text for text in as_text(frame[name]).fill_null("").unique()}


def mapped_array(file: IO[bytes], kind: Any, shape: tuple[int, ...]) -> np.ndarray:
    file.flush()
    return np.memmap(file, kind, "r", shape=shape) if all(shape) else np.empty(shape, kind)


def _without(dataset: Dataset, names: Collection[str]) -> Dataset:
    columns = [column for column, name in enumerate(dataset.inputs) if name not in names]
    rows = np.arange(len(dataset))
    with tempfile.TemporaryFile() as file:
        file.writelines(block.tobytes() for block in dataset.blocks(rows, columns))
        values = mapped_array(file, np.float32, (len(rows), len(columns)))
    dataset = replace(dataset, inputs=[dataset.inputs[column] for column in columns], values=values)
    dataset.texts = {name: known for name, known in dataset.texts.items() if name not in names}
    dataset.hashes = hashes_of(dataset.blocks(rows))
    return dataset


def report_skipped(tally: Tally, watcher: Watcher) -> None:
    for reason, count in tally.skipped.items():
        where = f" (first: {tally.first_skipped[reason]})" if reason in tally.first_skipped else ""
        watcher.note(f"Skipped {count:,} {reason}{where}.")
    for sentence in tally.notes:
        watcher.note(sentence)
    tally.skipped.clear()
