"""Logs and tables in the shapes in which they are met."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowhawk.schema.errors import InputError
from flowhawk.schema.hints import KERBEROS, SMB, VNC
from flowhawk.tables.json_fields import BROKEN, RECORD, find_fields
from flowhawk.tables.lines import Lines
from flowhawk.training.labels import label_column
from tests.tables.builders import cic_cells, cic_rows, csv_bytes, eve_record, json_lines, zeek_record, zeek_tsv
from tests.tables.test_names import DNS


def test_a_later_header_may_lack_a_column_that_flows_can_do_without(read):
    whole = read(zeek_tsv([zeek_record(ip_proto=6)] * 2) + zeek_tsv([zeek_record()] * 3), [])
    assert whole.usable == [True] * 5 and len(np.unique(whole.flows)) == 1


def test_another_zeek_log_joined_on_gives_no_flows(read):
    whole = read(zeek_tsv([zeek_record()]) + zeek_tsv([DNS] * 2) + zeek_tsv([zeek_record()]), [])
    assert whole.usable == [True, False, False, True]


def test_a_row_with_an_unknown_protocol_is_counted_and_not_given_another(read):
    zeek = read(zeek_tsv([zeek_record(proto=name) for name in ("udp", "tpc", "unknown_transport", "300")]), [])
    eve = read(json_lines([eve_record(proto=name) for name in ("GRE", "TPC", "047")]), [])
    assert (zeek.usable, eve.usable) == ([True, False, True, False], [True, False, True])
    assert zeek.tally.skipped == {"rows with a missing or unknown protocol": 2}


def test_a_zeek_row_that_begins_with_a_spreadsheets_error_is_counted(read):
    whole = read(zeek_tsv([zeek_record(), zeek_record(ts="#VALUE!"), zeek_record()]), [])
    assert (whole.usable, whole.tally.skipped) == ([True, False, True], {"rows without a readable time": 1})


def test_a_quote_in_a_zeek_log_is_text(read):
    content = zeek_tsv([zeek_record(uid=uid) for uid in ('"a', "b", 'c"')])
    for log in (content, content + b"\n"):  # An empty line takes the block off the fast path.
        assert read(log, ["uid"]).columns["uid"].to_list() == ['"a', "b", 'c"']


def test_labels_added_with_spaces_are_columns(read):
    whole = read(zeek_tsv([zeek_record(**{"tunnel_parents   label   detailed-label": "-   Malicious   C&C"})]))
    assert label_column(whole.table, None) == "Label"
    assert whole.columns["Label", "detailed-label"].row(0) == ("Malicious", "C&C")


def test_two_label_columns_are_read_and_training_asks_which(read):
    header, *rows = cic_cells(cic_rows(2))
    whole = read(csv_bytes([[*header, "Label"], *([*row, "Chat"] for row in rows)]))
    assert whole.usable == [True] * 2 and whole.columns[label_column(whole.table, "Label.1")][0] == "Chat"
    with pytest.raises(InputError, match=r"--label Label or --label Label\.1"):
        label_column(whole.table, None)


@pytest.mark.parametrize(
    "prefix", [b"Mar 14 10:05:00 ids suricata[71]: ", b'<174>1 2018-03-14T10:05:00Z ids suricata 71 - [meta id="1"] ']
)
def test_eve_behind_a_syslog_header(read, prefix):
    line = json_lines([eve_record()])
    assert np.array_equal(read(prefix + line + prefix + line, []).flows, read(line * 2, []).flows)


def test_a_shippers_fields_do_not_hide_the_logs_own(read):
    shipped = {"@timestamp": "2020-01-01T00:00:00Z", "event": {"type": "connection"}}
    for record in (zeek_record(), eve_record()):
        assert np.array_equal(read(json_lines([shipped | record]), []).flows, read(json_lines([record]), []).flows)


def test_a_column_of_many_different_words(read):
    names = [f"C{n}" for n in range(5000)]
    assert read(json_lines(zeek_record(uid=name) for name in names), ["uid"]).columns["uid"].to_list() == names


def test_the_service_names_the_login_protocol(read):
    services = ["gssapi,krb,smb", "krb_tcp", "rfb", "http", "-"]
    flows = read(zeek_tsv([zeek_record(service=service) for service in services]), []).flows
    assert flows["login"].tolist() == [SMB, KERBEROS, VNC, 0, 0]


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


@given(VALUES, st.text(), st.floats(allow_nan=False, allow_infinity=False) | st.integers(0, 2**60), st.booleans())
def test_fields_are_what_a_json_parser_finds(other, text, number, plain):
    line = json.dumps({"other": other, "a": {"text": text, "other": other}, "number": number}, ensure_ascii=plain)
    spans, states = find_fields(Lines(f"{line}\n{line[:-1]}\n".encode(), 1), [["a.text"], ["number"]])
    frame, faults = spans.frame({"number": 1, "text": 0}, ["number"])
    assert states.tolist() == [RECORD, BROKEN] and not faults
    assert frame.row(0) == (float(number), text)
