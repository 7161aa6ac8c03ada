"""Every export format gives the same flow, and real files give the counts that other tools found in them."""

import csv
import gzip
import io
import json
from contextlib import suppress

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowhawk.exports import record as r
from flowhawk.schema.errors import InputError
from flowhawk.schema.flow import ACK, FIN, ICMP, ONE_WAY, PSH, SAMPLED, SECOND, SYN, TCP, address_text
from flowhawk.schema.tally import Tally
from flowhawk.sources.export_logs import ExportLogs
from flowhawk.sources.seen import SEEN_ROWS
from flowhawk.sources.source import Setup
from flowhawk.tables.reader import open_contents
from tests.tables.builders import MARCH_14, csv_bytes, json_lines
from tests.tables.test_bad_input import SPLINTERS

# One connection, the reply first: addresses, ports, packets and IP bytes.
SIDES = [("198.51.100.2", "192.0.2.1", 443, 40000, 4, 3200), ("192.0.2.1", "198.51.100.2", 40000, 443, 5, 700)]
START, END, EPOCH = "2018-03-14T09:00:00", "2018-03-14T09:00:02", MARCH_14 // SECOND
AWS_HEADER = "version account-id interface-id srcaddr dstaddr srcport dstport protocol packets bytes start end action"


def each_side(line, header=""):
    return "".join([header and header + "\n", *(line.format(*side) + "\n" for side in SIDES)]).encode()


def records(*names, **fixed):
    return [dict(zip(names, side, strict=True)) | fixed for side in SIDES]


def parquet(rows):
    pl.DataFrame(rows).write_parquet(content := io.BytesIO())
    return content.getvalue()


def azure(*tuples):
    return json.dumps({"records": [{"flowRecords": {"flows": [{"flowGroups": [{"flowTuples": tuples}]}]}}]}).encode()


NFDUMP = records(
    "src4_addr", "dst4_addr", "src_port", "dst_port", "in_packets", "in_bytes", first=START, last=END, proto=6
)
ECS = {"event.start": START + "Z", "event.duration": 2 * 10**9, "network.transport": "tcp", "source.ip": "192.0.2.1"}
ECS |= {"source.port": 40000, "source.packets": 5, "source.bytes": 700}
ECS |= {"destination": {"ip": "198.51.100.2", "port": 443, "packets": 4, "bytes": 3200}}
AWS_ROW = f"2 123456789012 eni-0123abcd {{}} {{}} {{}} {{}} 6 {{}} {{}} {EPOCH} {EPOCH + 2} ACCEPT OK"
FILES = {
    "nfdump 1.6 CSV": each_side(
        "2018-03-14 09:00:00,2.000,{},{},{},{},TCP,.AP.SF,{},{},    0.000", "ts,td,sa,da,sp,dp,pr,flg,ipkt,ibyt,cl"
    )
    + b"Summary\nflows,bytes,packets,avg_bps,avg_pps,avg_bpp\n2,3900,9,15600,4,433\n",
    "nfdump 1.7 CSV": each_side(
        "2018-03-14 09:00:00.000,2.000,6,{0},{2},{1},{3},{4},{5},1",
        "firstSeen,duration,proto,srcAddr,srcPort,dstAddr,dstPort,packets,bytes,flows",
    ),
    "nfdump JSON": json.dumps(NFDUMP, indent="\t").encode(),
    "nfdump JSON on one line": gzip.compress(json.dumps(NFDUMP).encode(), mtime=0),
    "nfdump ndjson": json_lines(NFDUMP),
    "argus": b"StartTime,Dur,Proto,SrcAddr,Sport,Dir,DstAddr,Dport,State,TotPkts,TotBytes,SrcBytes\n"
    b"2018/03/14 09:00:00.000000,2.000000,tcp,192.0.2.1,0x9c40,   ->,198.51.100.2,443,FSPA_FSPA,9,4026,770\n",
    "goflow2": json_lines(
        records(
            *("src_addr", "dst_addr", "src_port", "dst_port", "packets", "bytes"),
            **{"type": "IPFIX", "proto": "TCP", "time_flow_start_ns": MARCH_14 * 1000},
            time_flow_end_ns=(MARCH_14 + 2 * SECOND) * 1000,
        )
    ),
    "ecs": json_lines([ECS]),
    "ecs, one indented document": json.dumps(ECS, indent=2).encode(),
    "ecs, dumped from an index": json_lines([{"_index": "flows", "_source": ECS}]),
    "ecs, a search's answer": json.dumps({"took": 1, "hits": {"hits": [{"_id": "}", "_source": ECS}]}}).encode(),
    "aws": each_side(AWS_ROW, AWS_HEADER + " log-status"),
    "aws without a header": each_side(AWS_ROW),
    "aws without a header, with more fields": each_side(AWS_ROW + " vpc-0123abcd"),
    "aws from CloudWatch": each_side("2018-03-14T09:00:00.000Z " + AWS_ROW),
    "aws, custom": each_side(
        f"{EPOCH + 2} {EPOCH} 10.0.0.9 10.0.0.8 {{5}} {{4}} {{0}} {{1}} {{2}}  {{3}} 6",
        "end start srcaddr dstaddr bytes packets pkt-srcaddr pkt-dstaddr srcport dstport protocol",
    ),
    "aws as Parquet": parquet(
        records(
            *("srcaddr", "dstaddr", "srcport", "dstport", "packets", "bytes"),
            **{"protocol": 6, "start": EPOCH, "end": EPOCH + 2, "log_status": "OK"},
        )
    ),
    "azure": azure(
        f"{EPOCH}000,192.0.2.1,198.51.100.2,40000,443,6,O,B,NX,0,0,0,0",
        f"{EPOCH + 2}000,192.0.2.1,198.51.100.2,40000,443,6,O,E,NX,5,770,4,3256",
    ),
    "azure NSG": azure(
        f"{EPOCH},192.0.2.1,198.51.100.2,40000,443,T,O,A,B,,,,",
        f"{EPOCH + 2},192.0.2.1,198.51.100.2,40000,443,T,O,A,E,5,770,4,3256",
    ),
}


def gcp(src, dst, sport, dport, packets, size, reporter="SRC"):
    connection = {"src_ip": src, "dest_ip": dst, "src_port": sport, "dest_port": dport, "protocol": 6}
    counts = {"packets_sent": str(packets), "bytes_sent": str(size - 40 * packets), "reporter": reporter}
    return {"jsonPayload": {"connection": connection, "start_time": START + "Z", "end_time": END + "Z", **counts}}


FILES["gcp, from both ends"] = json_lines(gcp(*side, reporter) for side in SIDES for reporter in ("SRC", "DEST"))


def flows_of(*paths):
    tally = Tally()
    logs = [open_contents(path, tally).exports for path in paths]
    readings = ExportLogs(logs[0].dialect, logs, Setup(None, tally)).read()
    return np.concatenate([reading.flows.flows for reading in readings if reading.flows is not None]), tally


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")

    def saved(content, name="export"):
        (folder / name).write_bytes(content)
        return folder / name

    return saved


def records_of(path, tally=None):
    return np.concatenate(list(open_contents(path, tally or Tally()).exports.batches()))


@pytest.mark.parametrize("name", FILES)
def test_each_format_gives_the_connection(saved, monkeypatch, name):
    monkeypatch.setattr("flowhawk.tables.lines.BLOCK_BYTES", 150)
    (flow,), tally = flows_of(saved(FILES[name]))
    assert [address_text(flow[f"{end}_hi"], flow[f"{end}_lo"]) for end in ("src", "dst")] == list(SIDES[1][:2])
    assert flow[["start", "duration", "sport", "dport", "protocol"]].item() == (MARCH_14, 2 * SECOND, 40000, 443, TCP)
    assert (flow["fwd_packets"], flow["bwd_packets"]) == (5, 4)
    assert (flow["fwd_bytes"] + flow["fwd_headers"], flow["bwd_bytes"] + flow["bwd_headers"]) == (770, 3256)
    assert sum(tally.skipped.values()) == 2 * name.startswith("gcp")


@pytest.mark.parametrize("name", ["nfdump 1.6 CSV", "argus"])
def test_flags_from_letters(saved, name):
    (flow,), _ = flows_of(saved(FILES[name]))
    assert flow["fwd_flags"] == flow["bwd_flags"] == SYN | ACK | PSH | FIN


def test_the_two_directions_may_lie_in_two_files(saved):
    (flow,), _ = flows_of(saved(json_lines(NFDUMP[:1]), "a"), saved(json_lines(NFDUMP[1:]), "b"))
    assert (flow["fwd_packets"], flow["bwd_packets"]) == (5, 4)


@pytest.mark.parametrize("port", ["2048", "8.0"])
def test_nfdump_has_icmps_type_in_the_port(saved, port):
    content = f"ts,sa,da,sp,dp,pr,ipkt,ibyt\n2018-03-14 09:00:00,192.0.2.1,192.0.2.2,0,{port},ICMP,1,84\n"
    assert records_of(saved(content.encode()))[["protocol", "sport", "dport"]].tolist() == [(ICMP, 8, 0)]


@pytest.mark.parametrize(
    ("packets", "rate"), [([1000] * 12, 1000), ([10, 20, 50] * 4, 10), ([10] * 12, 0), ([1000, 1], 0), ([500], 0)]
)
def test_the_rate_by_which_nfdump_scaled_is_worked_out(saved, packets, rate):
    rows = [
        [START, "192.0.2.1", "192.0.2.2", 40000 + n, 53, "UDP", count, count * 60] for n, count in enumerate(packets)
    ]
    flows, _ = flows_of(saved(csv_bytes([["ts", "sa", "da", "sp", "dp", "pr", "ipkt", "ibyt"], *rows])))
    assert sorted(flows["fwd_packets"]) == sorted(packets)
    assert set(flows["validity"] & SAMPLED) == {SAMPLED * bool(rate)}


def test_times_without_a_date_are_refused_with_the_command_that_adds_it(saved):
    with pytest.raises(InputError, match=r"is Argus output, but its times have no date.* -u "):
        flows_of(saved(FILES["argus"].replace(b"2018/03/14 ", b"")))


def test_a_sample_of_sflow_is_scaled(saved):
    sample = {"type": "SFLOW_5", "time_flow_start_ns": MARCH_14 * 1000, "sampling_rate": 100, "bytes": 70}
    sample |= {"src_addr": "192.0.2.1", "dst_addr": "192.0.2.2", "proto": "UDP", "src_port": 40000, "dst_port": 53}
    (flow,), _ = flows_of(saved(json_lines([sample] * 2)))
    assert (flow["fwd_packets"], flow["fwd_bytes"] + flow["fwd_headers"]) == (200, 14000)


def test_a_missing_reply_is_evidence_only_where_it_would_have_been_logged(saved):
    def one_way(content):
        return bool(flows_of(saved(content))[0]["validity"][0] & ONE_WAY)

    assert one_way(json_lines([gcp(*SIDES[1][:4], 1, 40)]))
    assert one_way(azure(f"{EPOCH},192.0.2.1,198.51.100.2,40000,443,T,I,A"))
    assert not one_way(azure(f"{EPOCH},192.0.2.1,198.51.100.2,40000,443,T,I,D"))


def test_rows_that_are_no_records_are_counted_by_cause(saved):
    quiet = f"2 123456789012 eni-0123abcd - - - - - - - {EPOCH} {EPOCH + 2} - NODATA\n"
    bad = AWS_ROW.format("192.0.2.300", *SIDES[0][1:]) + "\n" + AWS_ROW.format(*SIDES[0][:3], 70000, 1, 1) + "\n"
    assert len(records_of(saved((quiet + bad).encode() + FILES["aws without a header"]), tally := Tally())) == 2
    assert tally.skipped == {
        "intervals without traffic": 1,
        "rows without a valid address": 1,
        "rows with a missing or impossible port or count": 1,
    }
    lookup = ECS | {"dns": {"question": {"name": "example.com"}}}
    assert len(records_of(saved(json_lines([ECS, lookup])), tally := Tally())) == 1
    assert tally.skipped == {"records that are not flows": 1}


@given(
    name=st.sampled_from([name for name in FILES if "Parquet" not in name]),
    edits=st.lists(st.tuples(st.integers(0, 9999), st.integers(0, 12), st.sampled_from(SPLINTERS)), max_size=4),
)
def test_a_damaged_file_is_read_or_refused(saved, name, edits):
    content, tally = FILES[name], Tally()
    for place, length, splinter in edits:
        place = place * len(content) // 10_000
        content = content[:place] + splinter + content[place + length :]
    with suppress(InputError):
        if log := open_contents(saved(content), tally).exports:
            assert sum(map(len, log.batches())) + tally.skipped.total() >= tally.read["rows"]


def test_real_files_give_the_counts_of_their_index(data_dir):
    folder = data_dir / "flow-exports"
    with (folder / "INDEX.tsv").open() as index:
        rows = [row for row in csv.DictReader(index, delimiter="\t") if row["file"].startswith("text/")]
    for row in (row for row in rows if row["format"] != "Zeek JSON"):
        contents = open_contents(folder / row["file"], tally := Tally())
        if row["file"] in ("text/aws-nat.log", "text/aws-transit.log"):
            assert "is an AWS VPC flow log, but has no times" in contents.obstacle
            continue
        found = np.concatenate(list(contents.exports.batches()))
        counts = {name: found[name].sum() + found[f"reverse_{name}"].sum() for name in ("packets", "bytes")}
        counts["records"] = len(found)
        if tally.skipped["records that are not IP"]:  # Argus also counts ARP and EAPOL.
            counts = {name: counts[name] + more for name, more in (("records", 4), ("packets", 14), ("bytes", 950))}
        assert all(count == int(row[name]) for name, count in counts.items() if row[name]), row["file"]
        assert ("sampl" in row["file"] or "goflow2" in row["file"]) == bool((found["sampling"] > 1).any())
        assert (found["traits"] & r.FRAME_BYTES).all() or "argus" not in row["file"]


def test_files_of_one_capture_give_the_same_conversations(data_dir):
    def conversations(path):
        flows = flows_of(path)[0]
        flows = flows[flows["protocol"] != 2]  # Argus gives IGMP's destination as 0.0.0.1.
        both = flows["fwd_packets"] + flows["bwd_packets"]
        ends = flows[["src_hi", "src_lo", "dst_hi", "dst_lo", "sport", "dport", "protocol"]].tolist()
        return sorted(zip(ends, both.tolist(), strict=True))

    first, *others = map(conversations, sorted((data_dir / "flow-exports" / "text").glob("*iphone*")))
    assert len(first) == 50 and others == [first] * 4


def test_a_port_with_a_thousands_point_is_read_and_a_fraction_is_counted(saved):
    rows = "".join(
        f"2018-03-14 09:00:00;2,5;192.0.2.1;192.0.2.2;{port};53;UDP;1;70\n"
        for port in ("17.500", "40.000", "443", "1.5")
    )
    found = records_of(saved(f"ts;td;sa;da;sp;dp;pr;ipkt;ibyt\n{rows}".encode()), tally := Tally())
    assert (found["sport"].tolist(), sum(tally.skipped.values())) == ([17500, 40000, 443], 1)


def test_ports_that_may_be_words_are_read_under_any_thousands_mark(saved):
    ports = ("17.500", '"8,080"', "5 353", "0x50", "1.5")
    rows = "".join(f"2018/03/14 09:00:00,2.5,udp,192.0.2.1,{port},->,192.0.2.2,53,INT,1,70,70\n" for port in ports)
    header = "StartTime,Dur,Proto,SrcAddr,Sport,Dir,DstAddr,Dport,State,TotPkts,TotBytes,SrcBytes"
    found = records_of(saved(f"{header}\n{rows}".encode()), tally := Tally())
    assert (found["sport"].tolist(), sum(tally.skipped.values())) == ([17500, 8080, 5353, 80], 1)


def test_of_a_file_that_has_grown_only_the_new_records_are_read(saved):
    state, found = {}, []
    for count in (1, 3):
        rows = "".join(
            f"2018-03-14 09:00:00,2,192.0.2.1,192.0.2.2,{40000 + n},53,UDP,1,70\n" for n in range(10 * count)
        )
        path, tally = saved(f"ts,td,sa,da,sp,dp,pr,ipkt,ibyt\n{rows}".encode()), Tally()
        source = ExportLogs("nfdump", [open_contents(path, tally).exports], Setup(None, tally))
        source.restore(state)
        found.append(sum(len(reading.flows) for reading in source.read() if reading.flows))
        state = source.state()
    assert (found, tally.skipped[SEEN_ROWS]) == ([10, 20], 10)


def test_decimal_commas_are_read_beside_padded_cells_that_kept_their_points(saved):
    row = "2018-03-14 09:00:00;{};192.0.2.1;192.0.2.2;1;53;UDP;1;70; 0.000; 0.000\n".format
    found = records_of(saved(f"ts;td;sa;da;sp;dp;pr;ipkt;ibyt;cl;sl\n{row('0,000')}{row('30,052')}".encode()))
    assert (found["end"] - found["start"]).tolist() == [0, 30_052_000]
