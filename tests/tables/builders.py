"""Small tables and logs, and a way to read them whole."""

import csv
import io
import json
from dataclasses import dataclass

import numpy as np
import polars as pl

from flowhawk.schema.features import FEATURES, IDENTITY, feature_names
from flowhawk.schema.flow import SECOND
from flowhawk.schema.tally import Tally
from flowhawk.tables.reader import Table, frame_table, open_table

MARCH_14 = 1_521_018_000 * SECOND  # 2018-03-14 09:00:00 UTC


def cic_row(**changes):
    """An HTTP request and its reply, as the meter of 2018 writes them. Keys are standard names, `_` for a space."""
    row = dict.fromkeys(feature_names("cic2018"), 0) | {
        "Flow ID": "192.0.2.1-198.51.100.2-40000-80-6",
        "Src IP": "192.0.2.1",
        "Src Port": 40000,
        "Dst IP": "198.51.100.2",
        "Dst Port": 80,
        "Protocol": 6,
        "Timestamp": "14/03/2018 09:00:07",
        "Flow Duration": 250_000,
        "Total Fwd Packet": 4,
        "Total Bwd packets": 3,
        "Total Length of Fwd Packet": 120,
        "Total Length of Bwd Packet": 1500,
        "Fwd Packet Length Max": 120,
        "Bwd Packet Length Max": 1000,
        "Fwd Header Length": 136,
        "Bwd Header Length": 104,
        "Flow Bytes/s": 6480.5,
        "Flow Packets/s": 28.25,
        "PSH Flag Count": 1,
        "FWD Init Win Bytes": 29200,
        "Fwd Seg Size Min": 32,
        "Label": "Benign",
    }
    return row | {name.replace("_", " "): value for name, value in changes.items()}


def cic_rows(count):
    return [cic_row(Src_Port=40000 + n, Timestamp=f"14/03/2018 09:{n // 60 % 60:02}:{n % 60:02}") for n in range(count)]


def cic_cells(rows, dialect="cic2018", without=()):
    """The header and the rows, as lists of text."""
    usual = [*IDENTITY, *feature_names(dialect), "Label"]
    names = [name for name in dict.fromkeys([*usual, *rows[0]]) if name not in without]
    header = [FEATURES[name].spelling(dialect) if name in FEATURES else name for name in names]
    return [header, *([str(row.get(name, 0)) for name in names] for row in rows)]


def csv_bytes(cells, **form):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | form).writerows(cells)
    return text.getvalue().encode()


def cic_csv(rows, dialect="cic2018", without=()):
    return csv_bytes(cic_cells(rows, dialect, without))


def zeek_record(**changes):
    record = {"ts": 1521018007.250001, "uid": "C1", "id.orig_h": "192.0.2.1", "id.orig_p": 40000}
    record |= {"id.resp_h": "198.51.100.2", "id.resp_p": 80, "proto": "tcp", "duration": 0.25}
    record |= {"orig_bytes": 120, "resp_bytes": 1500, "conn_state": "SF", "history": "ShADadFf"}
    record |= {"orig_pkts": 4, "orig_ip_bytes": 336, "resp_pkts": 3, "resp_ip_bytes": 1664}
    return record | {name.replace("id_", "id."): value for name, value in changes.items()}


def zeek_tsv(records):
    names = list(records[0])
    header = ["#separator \\x09", "#set_separator\t,", "#empty_field\t(empty)", "#unset_field\t-", "#path\tconn"]
    header += ["#open\t2018-03-14-09-00-00", "\t".join(["#fields", *names]), "#types" + "\tstring" * len(names)]
    rows = ["\t".join("-" if record[name] is None else str(record[name]) for name in names) for record in records]
    return "\n".join([*header, *rows, ""]).encode()


def json_lines(records):
    kept = ({key: value for key, value in record.items() if value is not None} for record in records)
    return "".join(json.dumps(record) + "\n" for record in kept).encode()


def eve_record(packets=(4, 3), sizes=(392, 1706), flags=("1b", "1b"), **changes):
    flow = {"start": "2018-03-14T10:00:07.250001+0100", "end": "2018-03-14T10:00:07.500001+0100"}
    flow |= dict(
        zip(("pkts_toserver", "pkts_toclient", "bytes_toserver", "bytes_toclient"), packets + sizes, strict=True)
    )
    record = {"timestamp": "2018-03-14T10:05:00.000000+0100", "event_type": "flow", "proto": "TCP", "flow": flow}
    record |= {"src_ip": "192.0.2.1", "src_port": 40000, "dest_ip": "198.51.100.2", "dest_port": 80}
    return record | {"tcp": flags and {"tcp_flags_ts": flags[0], "tcp_flags_tc": flags[1]}} | changes


@dataclass
class Whole:
    table: Table
    tally: Tally
    columns: pl.DataFrame
    flows: np.ndarray | None
    usable: list[bool]

    def assert_same(self, other):
        """But for the order of the columns, and the case of names that flowhawk does not know."""
        assert (self.table.dialect, self.usable) == (other.table.dialect, other.usable)
        assert self.columns.shape == other.columns.shape
        for column in other.columns:
            assert self.columns[self.table.find(column.name)].equals(column, check_dtypes=True), column.name
        assert (self.flows is None) == (other.flows is None)
        assert self.flows is None or np.array_equal(self.flows, other.flows)


def read_whole(source, columns=None, **options):
    """A path or a frame."""
    tally = Tally()
    table = (frame_table if hasattr(source, "columns") else open_table)(source, tally, **options)
    batches = list(table.batches(columns))
    frames = [batch.columns for batch in batches if batch.columns is not None]
    flows = np.concatenate([batch.flows for batch in batches]) if table.has_flows and batches else None
    usable = [flag for b in batches for flag in ([True] * len(b) if b.usable is None else b.usable.tolist())]
    return Whole(table, tally, pl.concat(frames) if frames else pl.DataFrame(), flows, usable)
