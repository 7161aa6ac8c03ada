"""`detect` on a cluster. Only alerts and counts come to the driver, which feeds the ordinary sinks."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from pyspark.sql import DataFrame

from flowhawk.engine.batch import Batch, check_scored
from flowhawk.engine.config import settings
from flowhawk.engine.needs import needs_of
from flowhawk.engine.outputs import Outputs, check_outputs, output_files
from flowhawk.outputs.findings import Findings
from flowhawk.outputs.report import ReportSink
from flowhawk.outputs.terminal import TerminalSink
from flowhawk.outputs.verdicts import VerdictSink
from flowhawk.schema.errors import InputError
from flowhawk.schema.tally import Tally
from flowhawk.sources.exported import ExportCaptures, capture_sources
from flowhawk.sources.finding import Sources
from flowhawk.sources.packets import Metering
from flowhawk.sources.source import Setup
from flowhawk.sources.timelines import timelines
from flowhawk.spark.blocks import Block, Blocks, for_each, report, reports, together
from flowhawk.spark.detecting import NameSender, Raised
from flowhawk.spark.envelopes import PIECE_BITS, in_turn, unwrapped
from flowhawk.spark.packets import STEPPING, Stream, metered
from flowhawk.spark.places import Place, rename
from flowhawk.spark.scoring import AFTER_CAPTURES, VERDICT_ENVELOPE, VERDICTS, Scoring, Traffic, classified
from flowhawk.spark.snapshots import classified_flows
from flowhawk.spark.splitting import add_tally, split_if_possible
from flowhawk.spark.store import Name, Store, reaching
from flowhawk.spark.tables import Piece, pieces_of
from flowhawk.spark.writing import Destination
from flowhawk.tables.name_log import name_frames
from flowhawk.tables.name_records import as_records
from flowhawk.tables.reader import open_contents

ONE_PROCESS_ONLY = ("evidence", "eve_flows", "probabilities", "state")


def detect(master: str, sources: Sequence[Name], verdicts: Name | None = None, **options: Any) -> Findings:
    """`options` are those of `engine.config.settings`. The results are shown as a run on one machine shows them."""
    with reaching(master) as store:
        inputs = store.inputs(sources)
        options |= {name: store.small_input(options.get(name)) for name in ("file", "model", "baseline")}
        options |= {name: store.small_output(options.get(name)) for name in ("eve", "report")}
        config = settings(**options)
        for name in ONE_PROCESS_ONLY:
            if getattr(config, name, None) or config.outputs.get(name):
                raise InputError(f"the setting {name} needs one process; leave it out, or leave out --spark")
        verdicts = verdicts or config.outputs.get("verdicts")
        batch = Batch(inputs, config.without("verdicts"))
        rename(batch.tally, store.prefixes)
        check_outputs(batch.config, batch.sources.paths)
        if verdicts and Path(verdicts).resolve() in map(Path.resolve, output_files(batch.config)):
            raise InputError(f"{verdicts}: is given for two outputs")
        run = _Run(store, batch, Destination(store, verdicts, batch.sources.paths) if verdicts else None)
        with Outputs() as outputs:
            outputs.open(batch.config, Sources(), batch.titles)
            outputs.add(terminal := TerminalSink(stdout_taken=config.takes_stdout))
            outputs.apply(run.policy)
            _deliver(split_if_possible(run.job, batch.tally), outputs, batch.tally)
            outputs.close(batch.tally)
    check_scored(terminal, batch.tally)
    return terminal


class _Run:
    def __init__(self, store: Store, batch: Batch, destination: Destination | None) -> None:
        self._store, self._batch, self._destination = store, batch, destination
        self.policy = batch.config.with_lists(batch.config.policy(batch.scorer.names[2:]), batch.tally)
        for log in batch.sources.export_logs:
            raise InputError(f"{log.path}: is {log.title}, whose records are paired in one process; leave out --spark")
        if batch.sources.captures:
            Metering(setup := Setup(needs_of(batch.scorer)))  # Refuses a model that cannot score captures.
            if isinstance(first := next(capture_sources(batch.sources.captures, setup, 0)), ExportCaptures):
                raise InputError(f"{first.paths[0]}: holds exports, which are paired in one process; leave out --spark")

    def job(self, whole: Collection[str]) -> list[Any]:
        store, config, sources, scorer = self._store, self._batch.config, self._batch.sources, self._batch.scorer
        pieces = pieces_of(store, sources.tables, config.date_order, config.timezone, whole)
        parts = store.cluster.partitions(sum(store.place(path).size for path in sources.paths))
        with self._destination.drafted(len(pieces) or parts) if self._destination else nullcontext() as drafts:
            scoring = Scoring(scorer.model, scorer.baseline, scorer.sensitivity, parts, policy=self.policy)
            scoring = replace(scoring, verdict_parts=drafts.parts if drafts else 0, traffic="report" in config.outputs)
            blocks = together([*self._captures(scoring, STEPPING not in whole), *self._tables(scoring, pieces)])
            if drafts:
                shape = {"with_flows": sources.has_flows, "with_source": sources.several_tables}
                names = [piece.place.name for piece in pieces]
                blocks = drafts.write(blocks, VERDICTS, partial(_write_verdicts, scorer.names, names, shape))
            return reports(blocks)

    def _captures(self, scoring: Scoring, split: bool) -> Iterator[DataFrame]:
        if captures := self._batch.sources.captures:
            scoring = replace(scoring, of_tables=False)
            work = partial(_meter, scoring, split)
            yield scoring.scored(metered(self._store, captures, scoring.parts, work, split, names=True))

    def _tables(self, scoring: Scoring, pieces: list[Piece]) -> Iterator[DataFrame]:
        sources, session = self._batch.sources, self._store.cluster.session
        tables = sources.tables
        groups = timelines(pieces, lambda piece: (tables[piece.table].dialect, tables[piece.table].has_flows))
        scoring = replace(scoring, shapes=list({(table.dialect, table.names, table.has_flows) for table in tables}))
        for rank, (dialect, own) in enumerate(groups.items(), 1):
            entered = for_each(session, own, partial(_classify, scoring))
            if logs := [self._store.place(log.path) for log in sources.name_logs if log.dialect == dialect]:
                read = partial(_names, self._batch.config.date_order, self._batch.config.timezone)
                entered = together([entered, for_each(session, list(enumerate(logs)), read)])
            yield scoring.scored(entered, rank) if dialect else entered


def _meter(scoring: Scoring, split: bool, stream: Stream, tally: Tally) -> Blocks:
    return scoring.enter(classified_flows(stream, scoring.scorer(), tally, split))


def _names(date_order: str | None, timezone: str | None, numbered: tuple[int, Place]) -> Blocks:
    (number, place), tally = numbered, Tally()
    sender = NameSender(number << PIECE_BITS)
    with place.readable(tally) as path:
        log = open_contents(path, tally, date_order=date_order, timezone=timezone).names
        for frame in name_frames([log] if log else []):
            yield from sender.send(as_records(frame))
    yield report(tally, number)


def _classify(scoring: Scoring, piece: Piece) -> Blocks:
    tally, scorer = Tally(), scoring.scorer()
    with piece.opened(tally) as table:
        yield from scoring.enter_rows(
            classified(table, scorer, piece.number << PIECE_BITS), scorer.names, table.has_flows
        )
    yield report(tally, piece.number)


def _write_verdicts(
    names: tuple[str, ...], files: list[str], shape: dict[str, bool], blocks: Blocks, path: Path
) -> list[Block]:
    sink = VerdictSink(path, **shape)
    for envelopes in in_turn(blocks, VERDICT_ENVELOPE):
        pieces = np.where(envelopes["time"] == AFTER_CAPTURES, envelopes["place"] >> PIECE_BITS, -1)
        firsts = np.flatnonzero(np.diff(pieces, prepend=-2))
        for piece, records in zip(pieces[firsts], np.split(unwrapped(envelopes), firsts[1:]), strict=True):
            sink.verdicts(records, names, shape["with_flows"], files[piece] if piece >= 0 else "")
    sink.close(Tally())
    return []


def _deliver(results: list[Any], outputs: Outputs, tally: Tally) -> None:
    for result in results:
        if isinstance(result, Tally):
            add_tally(tally, result)
        if isinstance(result, Raised):
            for suspect, sink in product(result.suspects(), outputs.sinks):
                sink.suspect(suspect)
            for alert, sink in product(result.alerts, outputs.sinks):
                sink.alert(alert)
        for sink in outputs.sinks:
            if isinstance(result, Findings) and isinstance(sink, Findings):
                sink.verdict_counts += result.verdict_counts
                sink.unaddressed += result.unaddressed
                sink.host_names.include(result.host_names)
            elif isinstance(result, Traffic) and isinstance(sink, ReportSink):
                sink.include(result.timeline, result.hosts)
