"""The published tables load as downloaded."""

import math

import polars as pl
import pytest

from flowhawk.schema.features import IDENTITY, feature_names
from flowhawk.schema.tally import Tally
from flowhawk.tables.reader import open_table
from tests.tables.builders import MARCH_14, cic_cells, cic_csv, cic_row, cic_rows, csv_bytes

ADDRESSES = ("Flow ID", "Src IP", "Src Port", "Dst IP")


def test_the_2017_header_with_its_spaces_and_doubled_column(read):
    cells = cic_cells([cic_row(Active_Mean=7)], "cic2017")
    first, place = cells[0].index("Fwd Header Length"), cells[0].index("Avg Bwd Segment Size") + 1
    doubled = [[*row[:place], row[first], *row[place:]] for row in cells]
    for header in (doubled[0], [*doubled[0][:place], "Fwd Header Length.1", *doubled[0][place + 1 :]], cells[0]):
        whole = read(csv_bytes([[f" {name}" for name in header], doubled[1]]))
        assert whole.table.names == (*IDENTITY, *feature_names("cic2017"), "Label")
        assert whole.columns.select("Active Mean", "Label").row(0) == (7, "Benign")


def test_a_rate_that_is_infinite_nan_or_empty_leaves_the_row_usable(read):
    whole = read(cic_csv([cic_row(**{"Flow Bytes/s": rate}) for rate in ("Infinity", "inf", "NaN", "", "#DIV/0!")]))
    assert whole.columns["Flow Bytes/s"].to_list() == [math.inf, math.inf, None, None, None]
    assert all(whole.usable) and not whole.tally.skipped


@pytest.mark.parametrize("dash", [b"\x96", "\x96".encode(), "\ufffd".encode(), "\N{EN DASH}".encode(), b"-"])
def test_the_dash_in_the_web_attack_labels(read, dash):
    whole = read(cic_csv([cic_row(Label="Web Attack @ XSS")]).replace(b"@", dash))
    assert whole.columns["Label"].to_list() == ["Web Attack - XSS"]


def test_headers_and_empty_rows_in_the_middle_are_counted_and_are_not_rows(read):
    header, *rows = cic_cells(cic_rows(2))
    whole = read(csv_bytes([header, rows[0], header, rows[1], *[[""] * len(header)] * 70_000]))
    assert whole.usable == [True, True]
    assert whole.tally.skipped == {"repeated headers": 1, "empty rows": 70_000}
    assert whole.tally.first_skipped["empty rows"].endswith("day.csv, line 5")


def test_the_84_column_day_joined_to_the_others(read):
    days = cic_csv([cic_row(Dst_Port=21)], without=ADDRESSES) + cic_csv([cic_row(Dst_Port=22)] * 2)
    whole = read(days)
    assert whole.columns["Dst Port"].to_list() == [21, 22, 22] and all(whole.usable)
    assert not whole.table.has_flows


def test_days_joined_by_pandas_lose_no_rows_for_want_of_addresses(read):
    whole = read(cic_csv([cic_row(), cic_row(**dict.fromkeys(ADDRESSES, ""))] * 5))
    assert whole.usable == [True] * 10 and not whole.table.has_flows


def test_rows_of_1970_with_negative_durations(read):
    whole = read(cic_csv([cic_row(), cic_row(Timestamp="10/01/1970 03:04:26", Flow_Duration=-188505000000)]))
    assert all(whole.usable)
    assert whole.flows["duration"].tolist() == [250_000, 0]
    assert whole.flows["start"][0] == MARCH_14 + 7_000_000
    assert whole.columns["Flow Duration"][1] == -188505000000


def test_a_table_without_a_label_or_with_coded_addresses(read):
    assert read(cic_csv(cic_rows(2), without=["Label"])).table.find("label") is None
    coded = read(cic_csv([cic_row(Src_IP=3, Dst_IP=4)] * 2))
    assert all(coded.usable) and not coded.table.has_flows


def test_columns_come_under_the_names_that_were_asked_for(read):
    whole = read(cic_csv(cic_rows(2)), ["total fwd packets", "LABEL", "Tot Fwd Pkts"])
    assert whole.columns.schema == {"total fwd packets": pl.Float64, "LABEL": pl.String, "Tot Fwd Pkts": pl.Float64}


def test_a_columns_type_is_not_taken_from_its_first_rows(read, small_blocks):
    rows = [[n, 0, 0, "", n] for n in range(2000)] + [[0.5, "ftp", "1e3", "dns", "0x0b"]]
    whole = read(csv_bytes([["rate", "service", "size", "late", "port"], *rows]))
    assert whole.columns.row(-1) == (0.5, "ftp", 1000, "dns", None)
    assert whole.columns.row(0) == (0, "0", 0, None, 0)
    assert whole.tally.skipped == {"rows with text where a number belongs": 1}


@pytest.mark.parametrize(
    ("pattern", "dialects", "rows"),
    [
        ("tables/as-saved/2017-*", {"cic2017"}, 621),
        ("tables/as-saved/2018-*", {"cic2018"}, 6938),
        ("tables/as-saved/2019-*", {"cic2017"}, 300),
        ("tables/cicids2017/*.gz", {"cic2017"}, 108_330),
        ("tables/ids2018/*", {"cic2018"}, 70_563),
        ("tables/cicids2017-improved*", {"improved"}, 56_277),
        ("tables/ddos2019*", {"cic2017"}, 65_439),
        ("tables/[nu]*.gz", {"other"}, 82_158),
        ("flow-logs/*/*", {"cic2017", "cic2018", "cicflowmeter4", "zeek", "suricata"}, 38_541),
    ],
)
def test_every_public_table_loads_whole(data_dir, pattern, dialects, rows):
    tally = Tally()
    tables = [open_table(path, tally) for path in data_dir.glob(pattern)]
    assert sum(len(batch) for table in tables for batch in table.batches()) == tally.read["rows"] == rows
    assert {table.dialect for table in tables} == dialects
    assert not tally.skipped


@pytest.mark.parametrize(("build", "dialect"), [("old", "cic2018"), ("orig", "cicflowmeter4"), ("fork22", "improved")])
def test_each_java_meter_is_recognised(data_dir, build, dialect):
    paths = list(data_dir.glob(f"captures/oracle/*.{build}.csv.gz"))
    assert paths and {open_table(path, Tally()).dialect for path in paths} == {dialect}
