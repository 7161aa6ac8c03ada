"""Keeps the flows of recorded runs in lab/flows, so that the model can be rebuilt without root or the tools.

python -m lab.store RECORDINGS/train RECORDINGS/validation ...

A folder named `exported` also goes through softflowd, which needs root.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from flowhawk.capture.names.reader import NameReader
from flowhawk.capture.reader import read_captures
from flowhawk.meter import views
from flowhawk.meter.meter import Meter
from flowhawk.schema.families import BENIGN
from flowhawk.schema.features import IDENTITY, LABEL
from flowhawk.schema.flow import FLOW, LATER, SECOND, within
from flowhawk.schema.names import NAME
from flowhawk.schema.tally import Tally
from flowhawk.tables.reader import frame_table
from flowhawk.training.hosts.recordings import EXPORTED, SAMPLED, SNAPSHOT, SPLIT, WHOLE
from lab.softflowd import RATES, router

FOLDER = Path(__file__).parent / "flows"
TRAINING_FLOWS = {SNAPSHOT: 1200, WHOLE: 500, SPLIT: 500}
"""A training run keeps this many of its first flows. The others keep all, but not the split view."""
EXPORTED_FLOWS = {SNAPSHOT: 200, WHOLE: 100, EXPORTED: 250, SAMPLED: 120}
"""The same for the training runs of the folder `exported`."""
EXPORTS_EARLY = 1
"""A NetFlow v9 header gives the time in whole seconds, so its flows seem to start up to this many too early."""
ROWS_A_RUN = 20
"""Rows with all the CIC features that a training attack keeps in each dialect. Look-alikes and check-ins keep none:
flow by flow, they are the same as attacks and polls."""
ROW_DIALECTS = ("cic2017", "cic2018", "improved")
UNUSED_FIELDS = ("fwd_headers", "bwd_headers")
STORED_AS = {"validity": "facts", "hints": "cues", "http_4xx": "missing", "auth_failures": "denied"}
"""The columns of lab/flows whose names differ from their fields'."""


def meter_capture(capture: Path, dialect: str, *, snapshots: bool = False, later: bool = False) -> np.ndarray:
    meter = Meter(dialect, snapshots=snapshots, ended=not snapshots, later=later)
    pieces = [*map(meter.feed, read_captures([capture], Tally())), meter.flush()]
    return np.concatenate(
        [piece.snapshots if snapshots else piece.ended for piece in pieces], dtype=FLOW if snapshots else None
    )


def capture_views(capture: Path, later: bool = False) -> dict[str, np.ndarray]:
    """FLOW records in order of start, in each view. With `later`, the snapshots include those flagged LATER."""
    ended = meter_capture(capture, "cic2018")
    split = views.summaries(ended)
    if len(split):
        # Through the table reader, which knows what such a file loses; its 12-hour clock is not part of the lesson.
        rows = views.table(ended, "cic2018").with_columns(Timestamp=pl.Series(split["start"]).cast(pl.Datetime("us")))
        split = np.concatenate([batch.flows for batch in frame_table(rows, Tally()).batches([])], dtype=FLOW)
    whole = views.summaries(meter_capture(capture, "standard"))
    found = {SNAPSHOT: meter_capture(capture, "standard", snapshots=True, later=later), WHOLE: whole, SPLIT: split}
    return {view: flows[np.argsort(flows["start"], kind="stable")] for view, flows in found.items()}


def is_attack(flows: np.ndarray, run: dict[str, Any], early: float = 0) -> np.ndarray:
    """The flows' times may be `early` by so many seconds."""
    matched = np.zeros(len(flows), bool)
    for attack in run["attacks"]:
        first, last = (attack["start"] - early - 0.001) * SECOND, (attack["end"] + 0.001) * SECOND
        match = (flows["start"] >= first) & (flows["start"] <= last)
        for end, ranges in (("src", attack["sources"]), ("dst", attack["targets"])):
            match &= np.any([within(flows[f"{end}_hi"], flows[f"{end}_lo"], cidr) for cidr in ranges], axis=0)
        matched |= match & (np.isin(flows["dport"], attack["ports"]) if attack["ports"] else True)
    return matched


def _family(run: dict[str, Any]) -> str:
    return run["attacks"][0]["family"] if run["attacks"] else BENIGN


def _views(capture: Path, exported: bool) -> Iterator[tuple[str, np.ndarray]]:
    yield from capture_views(capture, later=not exported).items()
    if exported:
        with router() as exporter:
            unsampled, *samples = (exporter.flows(capture, rate) for rate in RATES)
        for view, flows in ((EXPORTED, unsampled), (SAMPLED, _enough(samples))):
            yield view, flows[np.argsort(flows["start"], kind="stable")]


def _enough(samples: list[np.ndarray]) -> np.ndarray:
    """The sparsest of a run's samples that is still worth learning from."""
    return next((flows for flows in reversed(samples) if len(flows) >= EXPORTED_FLOWS[SAMPLED] / 3), samples[0])


def _flows(capture: Path, run: dict[str, Any], exported: bool) -> Iterator[pl.DataFrame]:
    most = EXPORTED_FLOWS if exported else TRAINING_FLOWS
    for view, flows in _views(capture, exported):
        attack = is_attack(flows, run, EXPORTS_EARLY * (view in (EXPORTED, SAMPLED)))
        if run["split"] == "train":
            kept = (attack if run["attacks"] else ~attack).nonzero()[0][: most.get(view, 0)]
            flows, attack = flows[kept], attack[kept]
        elif view == SPLIT:
            continue
        yield _frame(flows, "start").with_columns(run=pl.lit(run["name"]), view=pl.lit(view), attack=attack)


def _names(capture: Path, run: dict[str, Any]) -> pl.DataFrame:
    reader = NameReader(Tally())
    pieces = [piece for packets in read_captures([capture], Tally()) for piece in reader.read(packets)]
    return _frame(np.concatenate([np.empty(0, NAME), *pieces]), "time").with_columns(run=pl.lit(run["name"]))


def _frame(records: np.ndarray, time: str) -> pl.DataFrame:
    columns = {STORED_AS.get(n, n): records[n].copy() for n in records.dtype.names or () if n not in UNUSED_FIELDS}
    columns[time] = np.diff(records[time], prepend=0)  # Gaps pack far smaller than times.
    return pl.DataFrame(columns)


def _records(frame: pl.DataFrame, layout: np.dtype, time: str) -> np.ndarray:
    """A field that the file lacks is 0."""
    records = np.zeros(len(frame), layout)
    for field in layout.names or ():
        if STORED_AS.get(field, field) in frame.columns:
            records[field] = frame[STORED_AS.get(field, field)].to_numpy()
    records[time] = np.cumsum(records[time])
    return records


def _rows(capture: Path, run: dict[str, Any]) -> Iterator[pl.DataFrame]:
    random = np.random.default_rng(run["seed"])
    for dialect in ROW_DIALECTS:
        ended = meter_capture(capture, dialect)
        attack = np.flatnonzero(is_attack(views.summaries(ended), run))
        rows = views.table(ended[np.sort(random.permutation(attack)[:ROWS_A_RUN])], dialect, standard_names=True)
        rows = rows.drop(*IDENTITY[:4], "Timestamp", LABEL, strict=False).cast(pl.Float32)
        yield rows.with_columns(pl.lit(_family(run)).alias(LABEL), dialect=pl.lit(dialect), run=pl.lit(run["name"]))


def store(folders: list[Path]) -> None:
    """Each folder's recordings are stored under the folder's name."""
    FOLDER.mkdir(exist_ok=True)
    for folder in folders:
        runs = {path.with_suffix(".pcap"): json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))}
        split = folder.name
        flows = pl.concat(frame for capture, run in runs.items() for frame in _flows(capture, run, split == EXPORTED))
        flows.sort("view", maintain_order=True).write_parquet(FOLDER / f"{split}.parquet", compression_level=19)
        if split != EXPORTED:  # Only the host model learns from those runs, and it is told no names.
            names = pl.concat(_names(capture, run) for capture, run in runs.items())
            names.write_parquet(FOLDER / f"{split}-names.parquet", compression_level=19)
        listed = [
            {key: run[key] for key in ("name", "kind", "tool", "seed")} | {"family": _family(run)}
            for run in runs.values()
        ]
        (FOLDER / f"{split}.jsonl").write_text("".join(json.dumps(run) + "\n" for run in listed))
        if split == "train":
            attacks = {capture: run for capture, run in runs.items() if _family(run) not in (BENIGN, "bot")}
            rows = pl.concat((frame for pair in attacks.items() for frame in _rows(*pair)), how="diagonal")
            rows.write_parquet(FOLDER / "rows.parquet", compression_level=19)


def stored(split: str, later: bool = False) -> Iterator[tuple[dict[str, Any], str, np.ndarray, np.ndarray]]:
    """Each run and view of a split, with its FLOW records and which of them are the attack. See `capture_views`."""
    runs = {run["name"]: run for run in map(json.loads, (FOLDER / f"{split}.jsonl").read_text().splitlines())}
    for (name, view), frame in pl.read_parquet(FOLDER / f"{split}.parquet").group_by(
        "run", "view", maintain_order=True
    ):
        flows = _records(frame, FLOW, "start")
        kept = later | (flows["validity"] & LATER == 0)
        yield runs[name], str(view), flows[kept], frame["attack"].to_numpy()[kept]


def stored_names(split: str) -> dict[str, np.ndarray]:
    """NAME records by the name of their run, for the runs that have any. `train` and `validation` have no such file."""
    frames = pl.read_parquet(FOLDER / f"{split}-names.parquet").group_by("run")
    return {str(name): _records(frame, NAME, "time") for (name,), frame in frames}


if __name__ == "__main__":
    store([Path(argument) for argument in sys.argv[1:]])
