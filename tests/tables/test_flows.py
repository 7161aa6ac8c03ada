"""A flow from a table means what one from the meter means."""

import pytest

from flowhawk.features.outcomes import failed
from flowhawk.schema import flow as f
from flowhawk.schema.columns import identity_frame
from flowhawk.schema.errors import InputError
from flowhawk.schema.hints import DIALOGUE, HTTP, OTHER, SSH, TLS
from tests.tables.builders import (
    MARCH_14,
    cic_cells,
    cic_csv,
    cic_row,
    csv_bytes,
    eve_record,
    json_lines,
    zeek_record,
    zeek_tsv,
)

ENDS = ("192.0.2.1", 40000, "198.51.100.2", 80, 6)
COUNTS = ["duration", "fwd_packets", "bwd_packets", "fwd_bytes", "bwd_bytes"]
FLAGS = ["fwd_flags", "bwd_flags"]


def flag_counts(**counts):
    return {f"{flag} Flag Count": counts.get(flag, 0) for flag in ("FIN", "SYN", "RST", "PSH", "ACK", "URG", "CWR")}


def traffic(packets, payload, largest=(0, 0)):
    names = ("Total Fwd Packet", "Total Bwd packets", "Total Length of Fwd Packet", "Total Length of Bwd Packet")
    return dict(
        zip((*names, "Fwd Packet Length Max", "Bwd Packet Length Max"), packets + payload + largest, strict=True)
    )


def test_a_cic_row(read):
    flows = read(cic_csv([cic_row()])).flows
    assert identity_frame(flows).row(0)[1:6] == ENDS
    assert flows[COUNTS].item() == (250_000, 4, 3, 120, 1500)
    assert flows[["fwd_max", "bwd_max", "fwd_headers"]].item() == (120, 1000, 136 + 4 * 34)
    assert flows[[*FLAGS, "validity"]].item() == (f.SYN, 0, f.HAS_SIZES | f.COARSE_TIME)


def test_ipv6_and_phantom_rows(read):
    rows = [cic_row(Src_IP="2001:DB8::0:1", Dst_IP="fe80::1%eth0"), cic_row(Src_IP="8.6.0.1", Protocol=0, Dst_Port=0)]
    whole = read(cic_csv(rows))
    assert all(whole.usable)
    assert identity_frame(whole.flows)["Flow ID"].to_list() == [
        "2001:db8::1-fe80::1-40000-80-6",
        "8.6.0.1-198.51.100.2-40000-0-0",
    ]


def test_old_flag_columns_are_put_back(read):
    rows = [cic_row(**flag_counts(**{column: 1})) for column in ("FIN", "PSH", "ACK", "URG")]
    assert read(cic_csv(rows)).flows["fwd_flags"].tolist() == [f.RST, f.SYN, f.ACK, f.FIN]


def test_the_flag_columns_of_2019_are_moved_to_those_of_2017(read):
    rows = [cic_row(**flag_counts(ACK=1)), cic_row(**flag_counts(URG=1, RST=1), Fwd_PSH_Flags=1)]
    whole = read(cic_csv(rows, "cic2017"))
    assert whole.flows["fwd_flags"].tolist() == [f.SYN, f.ACK | f.PSH]
    assert whole.columns["PSH Flag Count"].to_list() == [1, 0]


def test_padding_is_taken_off_2017_rows_only(read):
    rows = [
        cic_row(**traffic((1, 1), (2, 6), (2, 6)), Bwd_Header_Length=20),
        cic_row(**traffic((3, 2), (26, 700), (20, 400))),
    ]
    whole = read(cic_csv(rows))
    assert whole.table.dialect == "cic2017"
    assert whole.flows[["fwd_bytes", "bwd_bytes", "bwd_max"]].tolist() == [(0, 0, 0), (20, 700, 400)]
    assert read(cic_csv(rows[1:])).flows["fwd_bytes"].item() == 26


@pytest.mark.parametrize(
    ("packets", "counts", "flags"),
    [
        ((1, 0), dict(SYN=1), (f.SYN, 0)),
        ((1, 1), dict(SYN=1, RST=1, ACK=1), (f.SYN, f.RST | f.ACK)),
        ((3, 3), dict(SYN=3, RST=3, ACK=3), (f.SYN, f.RST | f.ACK)),
        ((2, 1), dict(SYN=2, RST=1, ACK=1), (f.SYN | f.RST, f.SYN | f.ACK)),
        ((4, 2), dict(SYN=2, FIN=2, ACK=5), (f.SYN | f.ACK | f.FIN,) * 2),
    ],
)
def test_flag_counts_are_dealt_to_the_sides(read, packets, counts, flags):
    flows = read(cic_csv([cic_row(**traffic(packets, (0, 0)), **flag_counts(**counts))], "standard")).flows
    assert flows[FLAGS].item() == flags and flows["validity"].item() & f.HAS_FLAGS


@pytest.mark.parametrize(("mean", "dialect"), [(1620 / 7, "standard"), (1620 / 8, "cicflowmeter4")])
def test_standard_and_cicflowmeter4_share_a_header_and_differ_in_their_means(read, mean, dialect):
    row = cic_row(**flag_counts(SYN=2, ACK=6), Packet_Length_Mean=mean, Average_Packet_Size=1620 / 7)
    assert read(cic_csv([row], "standard")).table.dialect == dialect


def test_a_row_of_totals_does_not_change_the_dialect(read):
    rows = [cic_row(**flag_counts(ACK=1))] * 5
    whole = read(cic_csv([*rows, cic_row(**flag_counts(ACK=5), Timestamp="Total")]))
    assert whole.table.dialect == "cic2018" and whole.usable == [True] * 5 + [False]


def test_the_build_that_counts_the_first_packet_as_a_reply(read):
    row = cic_row(
        **traffic((1, 2), (10, 140)), **flag_counts(ACK=3), FWD_Init_Win_Bytes=-1, Average_Packet_Size=190 / 3
    )
    assert read(cic_csv([row])).flows[COUNTS[1:]].item() == (2, 1, 50, 100)


def test_icmp_and_continued_flows_of_the_fork(read):
    rows = [cic_row(Protocol=1, Src_Port=0, Dst_Port=0, ICMP_Type=3, ICMP_Code=1), cic_row(Total_TCP_Flow_Time=9**9)]
    flows = read(cic_csv(rows, "improved")).flows
    assert flows[["sport", "dport"]].tolist() == [(3, 1), (40000, 80)]
    assert (flows["validity"] & f.CONTINUED).tolist() == [0, f.CONTINUED]


@pytest.mark.parametrize("duration", [0.25, 250_000])
def test_the_python_cicflowmeter_counts_frames_and_either_unit_of_time(read, duration):
    row = cic_row(**traffic((1, 1), (75, 142)), Protocol=17, Packet_Length_Min=75, Flow_Duration=duration)
    header, cells = cic_cells([row | {"Flow Packets/s": 8}], without=["Flow ID", "Label"])
    whole = read(csv_bytes([[name.lower().replace(" ", "_").replace("/", "_") for name in header], cells]))
    assert whole.table.dialect == "python-cicflowmeter"
    assert whole.flows[COUNTS].item() == (250_000, 1, 1, 33, 100)


@pytest.mark.parametrize("form", [zeek_tsv, json_lines])
class TestZeek:
    @pytest.mark.parametrize("ts", [1521018007.250001, "2018-03-14T09:00:07.250001Z"])
    def test_a_connection(self, read, form, ts):
        whole = read(form([zeek_record(ts=ts)]))
        assert whole.table.dialect == "zeek" and identity_frame(whole.flows).row(0)[1:6] == ENDS
        assert whole.flows[["start", *COUNTS]].item() == (MARCH_14 + 7_250_001, 250_000, 4, 3, 120, 1500)
        assert whole.flows[[*FLAGS, "validity"]].item() == (*[f.SYN | f.ACK | f.PSH | f.FIN] * 2, f.HAS_FLAGS)

    def test_one_packet_has_no_duration_or_payload_fields(self, read, form):
        unset = dict.fromkeys(("duration", "orig_bytes", "resp_bytes")) | dict(
            orig_pkts=1, resp_pkts=0, resp_ip_bytes=0
        )
        records = [zeek_record(**unset, orig_ip_bytes=60, proto=p, history=h) for p, h in (("udp", "D"), ("tcp", "S"))]
        assert read(form(records)).flows[COUNTS].tolist() == [(0, 1, 0, 32, 0), (0, 1, 0, 0, 0)]

    def test_payload_from_wild_sequence_numbers_is_bounded_by_the_packets(self, read, form):
        assert read(form([zeek_record(orig_bytes=4_000_000_000)])).flows["fwd_bytes"].item() == 336 - 4 * 40

    def test_a_sender_whose_checksums_are_offloaded_has_sent_something(self, read, form):
        flows = read(form([zeek_record(history="ChCadf", orig_pkts=0, orig_ip_bytes=0, orig_bytes=0)])).flows
        assert flows[["fwd_packets", "fwd_flags", "validity"]].item() == (3, f.SYN, 0)

    def test_a_packet_that_zeek_dropped_is_not_taken_for_an_unanswered_one(self, read, form):
        silent = dict(orig_ip_bytes=0, orig_bytes=0, resp_pkts=0, resp_ip_bytes=0, resp_bytes=0)
        records = [zeek_record(history="C", orig_pkts=0, **silent), zeek_record(history="S", orig_pkts=1, **silent)]
        assert failed(read(form(records)).flows).tolist() == [False, True]

    def test_conn_state_stands_in_for_history(self, read, form):
        assert read(form([zeek_record(history=None, conn_state="REJ")])).flows[FLAGS].item() == (f.SYN, f.RST)

    def test_the_service_gives_the_cues(self, read, form):
        named = {"ssh": SSH, "ssl": TLS, "smtp,ssl": DIALOGUE, "HTTP": HTTP, "rdp": OTHER, "-http": 0, None: 0}
        records = [zeek_record(service=name) for name in named] + [zeek_record(service="dns", proto="udp")]
        assert read(form(records)).flows["hints"].tolist() == [*named.values(), 0]

    def test_icmpv6(self, read, form):
        record = zeek_record(id_orig_h="fe80::1", id_resp_h="ff02::1", proto="icmp", id_orig_p=135, id_resp_p=136)
        assert read(form([record])).flows[["protocol", "sport", "dport"]].item() == (f.ICMPV6, 135, 0)

    def test_another_log_is_named_as_such(self, read, form):
        with pytest.raises(InputError, match=r"not conn\.log"):
            read(form([dict(list(zeek_record().items())[:7], query="example.org")]))


def test_zeek_logs_joined_end_to_end(read):
    second = dict(reversed(zeek_record(id_resp_p=22).items()))
    whole = read(zeek_tsv([zeek_record()]) + b"#close\t2018-03-14-10-00-00\n" + zeek_tsv([second]))
    assert whole.flows["dport"].tolist() == [80, 22]


def test_suricata_flows_among_other_records(read):
    alert = eve_record(event_type="alert")
    records = [
        {"event_type": "stats", "stats": {"flow": {"tcp": 1}}},
        alert,
        eve_record(),
        eve_record((3, 3), (222, 180), ("02", "14")),
        eve_record((1, 1), (75, 142), None, proto="UDP"),
        eve_record(flags=("00", "00")),
        eve_record((1, 0), (98, 0), None, proto="ICMP", src_port=None, dest_port=None, icmp_type=8, icmp_code=0),
    ]
    whole = read(json_lines(records))
    assert whole.table.dialect == "suricata" and whole.tally.skipped == {"records that are not flows": 2}
    request, refused, dns, midstream, ping = whole.flows
    assert (request["start"], request["duration"]) == (MARCH_14 + 7_250_001, 250_000)
    assert abs(request["fwd_bytes"] - 120) <= 4 * 6 and request["fwd_bytes"] + request["fwd_headers"] == 392
    assert refused[["fwd_bytes", "bwd_bytes", *FLAGS]].item() == (0, 0, f.SYN, f.RST | f.ACK)
    assert dns[["fwd_bytes", "bwd_bytes", "validity"]].item() == (33, 100, f.HAS_FLAGS)
    assert midstream["validity"] == 0
    assert ping[["protocol", "sport", "fwd_bytes"]].item() == (f.ICMP, 8, 56)


def test_an_eve_log_without_flow_records_says_what_to_turn_on(read):
    whole = read(json_lines([eve_record(event_type="alert")]))
    assert "`flow` type" in whole.tally.notes[0]


def test_netflow_with_addresses_and_times(read):
    names = "FLOW_START_MILLISECONDS,FLOW_END_MILLISECONDS,IPV4_SRC_ADDR,L4_SRC_PORT,IPV4_DST_ADDR,L4_DST_PORT,PROTOCOL"
    row = "1521018007000,1521018007250,192.0.2.1,40000,198.51.100.2,53,17,1,61,1,128"
    whole = read(f"{names},IN_PKTS,IN_BYTES,OUT_PKTS,OUT_BYTES\n{row}\n".encode())
    assert whole.flows[["start", *COUNTS]].item() == (MARCH_14 + 7_000_000, 250_000, 1, 1, 33, 100)


def test_suricatas_application_protocol_gives_the_cues(read):
    records = [eve_record(app_proto=name) for name in ("tls", "ftp", "failed", None)]
    assert read(json_lines(records)).flows["hints"].tolist() == [TLS, DIALOGUE, OTHER, 0]
