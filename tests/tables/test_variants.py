"""However a table is saved, it gives the same batches."""

import bz2
import codecs
import csv
import gzip
import io
import lzma
import re

import numpy as np
import polars as pl
import pytest

from flowhawk.schema.streams import zstd
from tests.tables.builders import (
    cic_cells,
    cic_rows,
    csv_bytes,
    eve_record,
    json_lines,
    read_whole,
    zeek_record,
    zeek_tsv,
)


def decimal_commas(cells):
    number = re.compile(r"-?\d+\.\d+(e[-+]?\d+)?", re.IGNORECASE)
    return [[cell.replace(".", ",") if number.fullmatch(cell) else cell for cell in row] for row in cells]


def as_parquet(cells):
    content = io.BytesIO()
    pl.read_csv(csv_bytes(cells), infer_schema_length=None).write_parquet(content)
    return content.getvalue()


def two_zstd_frames(cells):
    return zstd.compress(csv_bytes(cells[:3])) + zstd.compress(csv_bytes(cells[3:]))


VARIANTS = {
    "semicolons": lambda cells: csv_bytes(decimal_commas(cells), delimiter=";"),
    "semicolons and points": lambda cells: csv_bytes(cells, delimiter=";"),
    "quoted decimal commas": lambda cells: csv_bytes(decimal_commas(cells)),
    "tabs": lambda cells: csv_bytes(cells, delimiter="\t"),
    "capitals": lambda cells: csv_bytes([[name.upper() for name in cells[0]], *cells[1:]]),
    "snake case": lambda cells: csv_bytes([[n.strip().lower().replace(" ", "_") for n in cells[0]], *cells[1:]]),
    "byte-order mark": lambda cells: codecs.BOM_UTF8 + csv_bytes(cells),
    "title": lambda cells: csv_bytes([["Flows, March"], ["Exported", "2018"] + [""] * (len(cells[0]) - 2), [], *cells]),
    "sep line": lambda cells: b"sep=;\n" + csv_bytes(cells, delimiter=";"),
    "empty rows": lambda cells: csv_bytes([cells[0], [], *cells[1:4], [""] * len(cells[0]), [" "], *cells[4:], [], []]),
    "repeated header": lambda cells: csv_bytes([*cells[:3], cells[0], *cells[3:], cells[0]]),
    "reversed columns": lambda cells: csv_bytes([row[::-1] for row in cells]),
    "joined, with other order": lambda cells: csv_bytes([*cells[:4], *(row[::-1] for row in cells[:1] + cells[4:])]),
    "CRLF": lambda cells: csv_bytes(cells, lineterminator="\r\n"),
    "CR": lambda cells: csv_bytes(cells, lineterminator="\r"),
    "no last newline": lambda cells: csv_bytes(cells)[:-1],
    "quotes": lambda cells: csv_bytes(cells, quoting=csv.QUOTE_ALL),
    "spaces": lambda cells: csv_bytes([[f" {cell} " for cell in row] for row in cells]),
    "trailing separator": lambda cells: csv_bytes([cells[0], *([*row, ""] for row in cells[1:])]),
    "pandas index": lambda cells: csv_bytes([[n - 1 if n else "", *row] for n, row in enumerate(cells)]),
    "pandas index, saved twice": lambda cells: csv_bytes([[n or "Unnamed: 0", *row] for n, row in enumerate(cells)]),
    "gzip": lambda cells: gzip.compress(csv_bytes(cells)),
    "zstd": two_zstd_frames,
    "xz": lambda cells: lzma.compress(csv_bytes(cells), preset=0),
    "bzip2": lambda cells: bz2.compress(csv_bytes(cells)),
    "parquet": as_parquet,
}
SAMPLES = [
    "tables/as-saved/2017-85-columns.csv",
    "tables/as-saved/2018-retyped.csv",
    "tables/cicids2017-improved.csv.gz",
    "tables/nsl-kdd.csv.gz",
    "flow-logs/lab/data.csv.gz",
]


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_gives_the_clean_files_batches(read, small_blocks, variant):
    cells = cic_cells(cic_rows(25))
    clean = read(csv_bytes(cells))
    assert clean.usable == [True] * 25
    read(VARIANTS[variant](cells)).assert_same(clean)


@pytest.mark.parametrize("sample", SAMPLES)
def test_variants_of_public_tables(read, data_dir, sample):
    with (gzip.open if sample.endswith(".gz") else open)(data_dir / sample, "rt", encoding="utf-8") as file:
        cells = [row for row, _ in zip(csv.reader(file), range(60), strict=False)]
    clean = read(csv_bytes(cells))
    for variant in VARIANTS.values():
        read(variant(cells)).assert_same(clean)


@pytest.mark.parametrize("variant", VARIANTS)
def test_zeek_fields_saved_as_a_table(read, variant):
    records = [zeek_record(id_orig_p=40000 + n, ts=1521018007.25 + n) for n in range(6)]
    cells = [list(records[0]), *([str(value) for value in record.values()] for record in records)]
    assert np.array_equal(read(VARIANTS[variant](cells), []).flows, read(zeek_tsv(records), []).flows)


@pytest.mark.parametrize(
    "log",
    [zeek_tsv([zeek_record()] * 2), json_lines([zeek_record()]), json_lines([eve_record()])],
    ids=["zeek", "zeek-json", "eve"],
)
def test_variants_of_logs(read, log):
    capitals = re.sub(rb'#fields.*|"[\w.]+":', lambda name: name[0].upper(), log)
    variants = [capitals, codecs.BOM_UTF8 + log, b"Flows, March\n\n" + log, log.replace(b"\n", b"\r\n\r\n")]
    if b"\t" in log:
        variants.append(re.sub(rb"(?<=\t0)\.|(?<=\d{10})\.", b",", log).replace(b"\t", b";"))
    for variant in variants:
        whole = read(variant, [])
        assert np.array_equal(whole.flows, read(log, []).flows) and all(whole.usable)


def test_thousands_marks(read):
    assert read(b"size;rate\n1.234;0,5\n1.234.567,5;2\n").columns.rows() == [(1234, 0.5), (1234567.5, 2)]
    assert read(b'size,rate\n"1,234",0.5\n"1,234,567.5",2\n').columns.rows() == [(1234, 0.5), (1234567.5, 2)]


def test_frames_give_what_their_file_gives(read):
    pandas = pytest.importorskip("pandas")
    content = csv_bytes(cic_cells(cic_rows(25)))
    clean = read(content)
    read_whole(pl.read_csv(content)).assert_same(clean)
    read_whole(pandas.read_csv(io.BytesIO(content))).assert_same(clean)
    typed = pandas.read_csv(io.BytesIO(content), parse_dates=["Timestamp"], dayfirst=True).convert_dtypes()
    read_whole(typed.astype({"Label": "category"})).assert_same(clean)
    typed["Timestamp"] = typed["Timestamp"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    read_whole(typed, timezone="Europe/Paris").assert_same(clean)
