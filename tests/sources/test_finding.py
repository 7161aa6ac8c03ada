import pytest

from flowhawk.engine.needs import needs_of
from flowhawk.model.file import load_model
from flowhawk.model.scorer import Scorer
from flowhawk.schema.errors import InputError
from flowhawk.schema.tally import Tally
from flowhawk.sources.finding import FOREIGN, OWN_OUTPUT, find_sources
from flowhawk.tables.source import UNREADABLE
from tests.capture.builders import connection, write_pcap
from tests.cli.running import zeek_line
from tests.tables.builders import cic_csv, cic_row, eve_record, json_lines, zeek_record, zeek_tsv
from tests.tables.test_exports import FILES
from tests.tables.test_names import DNS


@pytest.fixture(scope="module")
def needs():
    return needs_of(Scorer(load_model()))


def test_a_folder_is_searched_to_its_depth_and_foreign_files_are_counted(tmp_path, needs):
    for name in ("deep/er", ".git", "evidence"):
        (tmp_path / name).mkdir(parents=True)
    capture = write_pcap(tmp_path / "deep" / "er" / "a", connection(0))
    for name in (".git/b", "evidence/c"):
        write_pcap(tmp_path / name, connection(0))
    (tmp_path / "conn.log").write_text(zeek_line(0))
    (tmp_path / "notes.txt").write_text("Taken on Tuesday.\n")
    (tmp_path / "prices.csv").write_text("item,price\ntea,2\n")
    (tmp_path / "empty").touch()
    (tmp_path / "stub").write_bytes(capture.read_bytes()[:10])
    (tmp_path / "deep" / "loop").symlink_to(tmp_path)
    (tmp_path / "latest").symlink_to(capture)

    sources = find_sources([capture, tmp_path], tally := Tally(), needs, leave_out=tmp_path / "evidence")
    assert sources.paths == [capture, tmp_path / "conn.log"]
    assert tally.skipped == {FOREIGN: 4}


def test_a_named_table_that_the_model_cannot_use_is_refused(tmp_path, needs):
    (tmp_path / "prices.csv").write_text("item,price\ntea,2\n")
    with pytest.raises(InputError, match=r"prices\.csv: the table"):
        find_sources([tmp_path / "prices.csv"], Tally(), needs)
    with pytest.raises(InputError, match=r"holds no capture or flow table \(.*prices\.csv"):
        find_sources([tmp_path], Tally(), needs)


CSV_LIST = '"No.","Time","Source","Destination","Protocol","Length","Info"\n"1","0.0","::1","::1","TCP","74","SYN"\n'
REFUSED = {
    r"is an nfcapd file; .*nfdump -r \S*file -o json": b"\x0c\xa5\x02\x00" + bytes(200),
    "is Wireshark's list of packets": CSV_LIST.encode(),
    "is Wireshark's list": "    1   0.000000 192.0.2.1 \u2192 192.0.2.2 TCP 74 40000 \u2192 80 [SYN]\n".encode(),
    "zeek-cut -m": b"1521018007.250001\tC1\t192.0.2.1\t40000\t198.51.100.2\t80\ttcp\n",
    "is an AWS VPC flow log with custom fields and no header": b"eni-0123abcd 192.0.2.1 192.0.2.2 ACCEPT\n",
    "is an AWS VPC flow log, but has no times": b"interface-id srcaddr dstaddr\neni-0123abcd 192.0.2.1 192.0.2.2\n",
    "is Zeek's conn.log, but lacks proto": zeek_tsv([{k: v for k, v in zeek_record().items() if k != "proto"}]),
    "is a Zeek log, but not conn.log": zeek_tsv([{"ts": 1.5, "fuid": "F1", "seen_bytes": 5}]),
    "is a Zeek log, but not conn": json_lines([{"ts": 1.5, "fuid": "F1", "seen_bytes": 5}]),
    "is a Zeek log of names": zeek_tsv([DNS]),
    r"columns \(item, price\) are of no flow format.*flowhawk train": b"item,price\ntea,2\n",
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_refusal_names_the_format_and_the_next_step(tmp_path, needs, message):
    (tmp_path / "file").write_bytes(REFUSED[message])
    with pytest.raises(InputError, match=message) as refusal:
        find_sources([tmp_path / "file"], Tally(), needs)
    assert "\n" not in str(refusal.value) and "Fwd" not in str(refusal.value)


def test_one_unreadable_file_does_not_end_a_run_over_its_folder(tmp_path, needs):
    unclear = cic_csv([cic_row(Timestamp="1/2/2018 10:00"), cic_row(Timestamp="2/1/2018 10:00")])
    files = {"a": b"\x1f\x8b" + bytes(100), "b": b"a,b,c\n1,2,3,4\n", "c": unclear, "d": zeek_tsv([zeek_record()])}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "e").write_bytes(b"\x0a\x0d\x0d\x0a" + bytes(5000))
    sources = find_sources([tmp_path], tally := Tally(), needs)
    assert [len(batch) for table in sources.tables for batch in table.batches([])] == [1]
    assert tally.skipped == {FOREIGN: 3, UNREADABLE: 1} and "--date-order" in tally.notes[0]
    with pytest.raises(InputError, match="--date-order"):
        list(find_sources([tmp_path / "c"], Tally(), needs).tables[0].batches([]))
    with pytest.raises(InputError, match=r"^--timezone"):
        find_sources([tmp_path], Tally(), needs, timezone="Mars")


def test_flowhawks_own_eve_file_in_a_folder_is_no_input(tmp_path, needs):
    live = '{"timestamp":"","event_type":"alert","alert":{"signature":"FLOWHAWK Scan"},"in_iface":"eth0","host":"a"}\n'
    (tmp_path / "alerts").write_text(live)
    (tmp_path / "flows").write_bytes(json_lines([eve_record()]))
    (tmp_path / "suricata").write_bytes(json_lines([eve_record(in_iface="eth0")]))
    for eve, inputs in (("flows", ["suricata"]), ("suricata", ["flows", "suricata"])):
        found = find_sources([tmp_path], tally := Tally(), needs, eve=tmp_path / eve)
        assert [path.name for path in found.paths] == inputs and tally.skipped == {OWN_OUTPUT: 3 - len(inputs)}


def test_names_and_export_records_are_found_beside_flows(tmp_path, needs):
    for name, content in {"a": zeek_tsv([DNS]), "b": zeek_tsv([zeek_record()]), "c": FILES["aws"]}.items():
        (tmp_path / name).write_bytes(content)
    sources = find_sources([tmp_path], tally := Tally(), needs)
    assert [log.path.name for log in (*sources.name_logs, *sources.tables, *sources.export_logs)] == ["a", "b", "c"]
    assert not tally.skipped
