import io

import numpy as np
import pytest

from flowhawk.exports import record as r
from flowhawk.exports.pairing import DOUBLES, HURRIED, LIVE_WAIT, REPEATS, Pairing
from flowhawk.schema import flow as f
from flowhawk.schema.flow import ACK, FIN, FLOW, PSH, RST, SECOND, SYN
from flowhawk.schema.tally import Tally
from tests.exports.records import CLIENT, EPOCH, SERVER, WHOLE, ends, paired, record, reply

UDP = {"protocol": f.UDP, "flags": 0}
BARE = {"packets": 1, "bytes": 40}
HIGH, HIGHER = ("10.0.0.1", 40000), ("10.0.0.2", 50000)


@pytest.mark.parametrize("order", [1, -1])
def test_two_directions_are_one_flow(order):
    (flow,) = paired(*[record(end=2, packets=7, bytes=900), reply(start=0.1, end=3, packets=9, bytes=9000)][::order])
    assert ends(flow) == (CLIENT, SERVER)
    assert (flow["start"], flow["duration"]) == (EPOCH, 3 * SECOND)
    assert (flow["fwd_packets"], flow["bwd_packets"], flow["validity"]) == (7, 9, f.HAS_FLAGS)
    assert flow["bwd_bytes"] + flow["bwd_headers"] == 9000 + 9 * 14
    assert 9000 - 9 * 52 - 20 <= flow["bwd_bytes"] <= 9000 - 9 * 40


@pytest.mark.parametrize(
    ("probe", "answer"), [(SYN, RST | ACK), (SYN | RST, SYN | ACK), (ACK, RST), (FIN | PSH, RST | ACK), (0, RST | ACK)]
)
def test_a_scanner_is_the_caller_whatever_its_port_and_the_order(probe, answer):
    scanner, target = ("10.0.0.1", 53), ("10.0.0.2", 40000)
    (flow,) = paired(record(target, scanner, flags=answer, **BARE), record(scanner, target, flags=probe, **BARE))
    assert ends(flow) == (scanner, target)
    assert (flow["fwd_flags"], flow["bwd_flags"], flow["fwd_bytes"], flow["validity"]) == (
        probe,
        answer,
        0,
        f.HAS_FLAGS,
    )


@pytest.mark.parametrize(
    "lone",
    [
        record(HIGHER, HIGH, flags=SYN | ACK, **BARE),
        record(HIGHER, HIGH, flags=RST | ACK, **BARE),
        record(HIGHER, HIGH, flags=RST, **BARE),
        record(("10.0.0.2", 53), HIGH, **UDP),
        record(HIGHER, HIGH, flags=SYN | ACK | FIN, traits=r.KNOWS_FLAGS | r.NO_ACK_FLAG),
    ],
)
def test_the_sender_of_a_lone_reply_is_not_the_caller(lone):
    (flow,) = paired(lone)
    assert (ends(flow)[0], flow["fwd_packets"]) == (HIGH, 0)


def test_empty_datagrams_from_the_port_of_a_service_are_no_replies():
    assert ends(paired(record(("10.0.0.2", 53), HIGH, bytes=280, **UDP))[0])[1] == HIGH


@pytest.mark.parametrize(("options", "payload"), [(12, (300, 4000)), (0, (0, 4000)), (12, (0, 0)), (0, (0, 0))])
def test_payload_is_exact_where_the_sizes_show_whether_there_are_timestamps(options, payload):
    sent, received = (size + 10 * (40 + options) + (8 if options else 12) for size in payload)
    sides = record(bytes=sent, flags=WHOLE & ~f.PSH), reply(bytes=received, flags=WHOLE & ~f.PSH)
    assert paired(*sides)[["fwd_bytes", "bwd_bytes"]].tolist() == [payload]


def test_a_syn_ack_that_is_sent_again_is_no_payload():
    assert paired(record(flags=SYN, **BARE), reply(flags=SYN | ACK, packets=6, bytes=360))["bwd_bytes"] == 0


def test_where_ports_do_not_tell_the_first_to_send_called():
    (flow,) = paired(record(HIGHER, HIGH, start=0.1, **UDP), record(HIGH, HIGHER, end=0.2, **UDP))
    assert ends(flow) == (HIGH, HIGHER)


def test_in_the_middle_of_a_connection_the_first_to_send_is_no_evidence():
    (flow,) = paired(record(HIGH, HIGHER, flags=ACK), record(HIGHER, HIGH, start=0.1, flags=ACK))
    assert ends(flow) == (HIGHER, HIGH)


def test_an_exporter_that_names_the_caller_is_believed():
    (flow,) = paired(reply(traits=r.TWO_WAY | r.FROM_CALLER, reverse_packets=3, reverse_bytes=200))
    assert (ends(flow), flow["bwd_packets"]) == ((SERVER, CLIENT), 3)


def test_a_ping_and_its_reply_are_one_flow():
    icmp = {"protocol": f.ICMP, "traits": r.KNOWS_ICMP_TYPE}
    pong, ping = record(("10.0.0.2", 0), ("10.0.0.1", 0), **icmp), record(("10.0.0.1", 8), ("10.0.0.2", 0), **icmp)
    assert [ends(flow) for flow in (*paired(pong, ping), *paired(pong))] == [(("10.0.0.1", 8), ("10.0.0.2", 0))] * 2
    pong["traits"] = 0
    assert ends(paired(pong)[0])[0] == ("10.0.0.2", 0)


@pytest.mark.parametrize("order", [1, -1])
def test_directions_on_the_two_sides_of_nat_are_paired(order):
    public = ("203.0.113.9", CLIENT[1])
    later = {"start": 200, "end": 260, "flags": ACK}
    flows = paired(*[record(end=1), reply(dst=public, end=1)][::order], *[record(**later), reply(dst=public, **later)])
    assert [(ends(flow), flow["bwd_packets"]) for flow in flows] == [((CLIENT, SERVER), 10)] * 2


def test_active_timeouts_are_joined_and_the_direction_lasts():
    spans = [{"start": at, "end": at + 59, "flags": ACK if at else SYN | ACK} for at in range(0, 300, 60)]
    halves = [(record(HIGH, HIGHER, **span), record(HIGHER, HIGH, **span)) for span in spans]
    halves[0][1]["start"] += 100
    flows = paired(*(half for both in halves for half in both))
    assert flows["fwd_packets"].tolist() == flows["bwd_packets"].tolist() == [30, 20]
    assert (flows["validity"] & f.CONTINUED).tolist() == [0, f.CONTINUED]
    assert {ends(flow) for flow in flows} == {(HIGH, HIGHER)}


def test_long_records_whose_timeouts_differ_are_paired():
    (flow,) = paired(record(end=3600, reported=0, **UDP), reply(start=900, end=4500, reported=900, **UDP))
    assert (flow["bwd_packets"], flow["duration"]) == (10, 4500 * SECOND)


def test_ports_used_again_make_a_new_flow_with_its_own_reply():
    flows = paired(record(), record(start=20), reply(reported=21, packets=4), reply(start=20, reported=21, packets=5))
    assert (flows["bwd_packets"].tolist(), flows["validity"].tolist()) == ([4, 5], [f.HAS_FLAGS] * 2)


@pytest.mark.parametrize(
    ("again", "reason"),
    [
        (record(end=5), REPEATS),
        (record(end=500, traits=r.TOTALS), REPEATS),
        (record(start=0.01, end=5.01, interface=2), DOUBLES),
        (record(start=0.01, end=5, reported=400, packets=9, exporter=2), DOUBLES),
        (record(start=900, end=905, reported=6, exporter=2), DOUBLES),
    ],
)
def test_packets_that_are_reported_twice_count_once(again, reason):
    tally = Tally()
    assert paired(record(end=5), again, tally=tally)["fwd_packets"].tolist() == [10]
    assert tally.skipped == {reason: 1}


def test_an_exact_count_replaces_a_sampled_one():
    (flow,) = paired(record(packets=1, sampling=100), record(exporter=2), reply())
    assert (flow["fwd_packets"], flow["validity"]) == (10, f.HAS_FLAGS)


def test_running_totals_count_only_their_increase():
    flows = paired(*(record(end=end, packets=end, bytes=99 * end, traits=r.TOTALS) for end in (10, 20, 300)))
    assert (flows["fwd_packets"].tolist(), flows["start"].tolist()) == ([20, 280], [EPOCH, EPOCH + 20 * SECOND])


def test_samples_are_scaled_and_equal_ones_all_count():
    sample = record(flags=SYN, sampling=1000, traits=r.KNOWS_FLAGS | r.ONE_PACKET, **BARE)
    (flow,) = paired(sample, sample)
    assert (flow["fwd_packets"], flow["validity"]) == (2000, f.SAMPLED | f.ONE_WAY)
    assert flow["fwd_data_packets"] == 2
    assert paired(record(packets=1000, sampling=1000, traits=r.SCALED))["fwd_packets"] == 1000


def test_a_missing_reply_is_no_evidence_only_at_an_exporter_that_reports_none():
    lone = [record(("10.0.0.1", 50001 + n), exporter=1) for n in range(3)]
    probes = [record(dst=("10.0.0.9", n), start=1, flags=SYN, exporter=n, **BARE) for n in (1, 2)]
    assert (paired(*lone, *probes)["validity"] & f.ONE_WAY != 0).tolist() == [True] * 4 + [False]
    answers = [reply(dst=("10.0.0.1", 50001 + n), exporter=1) for n in range(3)]
    assert not (paired(*lone, *answers, *probes)["validity"] & f.ONE_WAY).any()


def test_flags_of_the_first_packet_only_are_not_vouched_for():
    (flow,) = paired(record(flags=SYN), reply(flags=SYN | ACK))
    assert (flow["validity"], flow["fwd_flags"]) == (0, SYN | ACK)


def test_a_router_that_gives_first_flags_does_not_make_small_exchanges_half_open():
    def exchange(port, size):
        client = CLIENT[0], port
        return record(client, flags=SYN, bytes=size), reply(dst=client, flags=SYN | ACK, bytes=size)

    large = [half for port in (1, 2, 3) for half in exchange(50000 + port, 5000)]
    assert [paired(*others, *exchange(50000, 600))[-1]["fwd_flags"] for others in ([], large)] == [SYN, SYN | ACK]


def test_payload_bytes_are_kept_and_missing_packets_estimated():
    (flow,) = paired(record(packets=0, bytes=3000, traits=r.PAYLOAD_BYTES | r.TWO_WAY, reverse_bytes=10))
    assert flow[["fwd_bytes", "fwd_packets", "bwd_bytes", "bwd_packets"]].tolist() == (3000, 3, 10, 1)


def test_a_collector_waits_longer_for_a_direction_that_must_exist():
    pairing = Pairing(Tally(), LIVE_WAIT)
    pairing.add(np.concatenate([reply(flags=RST | ACK, **BARE), record(HIGH, flags=SYN, **BARE)], dtype=r.RECORD))
    assert [ends(flow)[0] for flow in pairing.advance(EPOCH + 5 * SECOND).flows] == [HIGH]
    pairing.add(record(flags=SYN, reported=15, **BARE))
    (flow,) = pairing.advance(EPOCH + 16 * SECOND).flows
    assert (flow["fwd_flags"], flow["bwd_flags"]) == (SYN, RST | ACK)


def test_a_collector_learns_to_wait_for_late_replies():
    questions = [("10.0.0.1", 50001), ("10.0.0.1", 50002)]
    late = [
        (record(end, start=at, **UDP), reply(dst=end, start=at, reported=at + 20, **UDP))
        for end, at in zip(questions, (0, 30), strict=True)
    ]
    flows = paired(*late[0], *late[1], wait=LIVE_WAIT)
    assert flows[["fwd_packets", "bwd_packets"]].tolist() == [(10, 0), (0, 10), (10, 10)]


def _crowd(seed, count=3000):
    random = np.random.default_rng(seed)
    records = np.repeat(record(), count)
    hosts = np.array([0x0A000001, 0x0A000002, 0xC6336401, 0xCB007109], "u8") | f.IPV4_PREFIX
    records["src_lo"], records["dst_lo"] = random.choice(hosts, (2, count))
    records["sport"], records["dport"] = random.choice([0, 8, 53, 443, 5000, 40000, 50000], (2, count))
    records["protocol"] = random.choice([f.TCP, f.UDP, f.ICMP], count)
    records["flags"] = random.choice([SYN, ACK, WHOLE, RST], count)
    records["exporter"], records["packets"] = random.integers(1, 4, (2, count))
    records["reported"] += np.cumsum(random.integers(0, SECOND // 2, count))
    records["end"] = records["reported"] - random.integers(0, 30 * SECOND, count)
    records["start"] = records["end"] - random.integers(0, 30 * SECOND, count)
    return records


@pytest.mark.parametrize(("seed", "capacity"), [(0, 4096), (1, 64), (2, 256)])
def test_batching_and_restarts_change_nothing(seed, capacity):
    records, options, found = _crowd(seed), {"wait": LIVE_WAIT, "capacity": capacity}, []
    pairing = Pairing(Tally(), **options)
    for batch in np.split(records, np.sort(np.random.default_rng(seed).integers(0, len(records), 30))):
        found += [pairing.advance(int(batch["reported"][0])).flows] if len(batch) else []
        found.append(pairing.add(batch).flows)
        np.savez(saved := io.BytesIO(), **pairing.state())
        pairing = Pairing(Tally(), **options)
        pairing.restore(dict(np.load(io.BytesIO(saved.getvalue()))))
    flows = np.concatenate([*found, pairing.finish().flows], dtype=FLOW)
    assert np.array_equal(flows, paired(records, **options))


def test_a_full_table_loses_no_packet_and_says_so():
    records, tally = np.repeat(record(flags=SYN), 1000), Tally()
    records["sport"] = np.arange(1000)
    assert paired(records, tally=tally, capacity=64)["fwd_packets"].tolist() == [10] * 1000
    assert HURRIED in tally.notes


def test_a_file_in_order_of_start_gives_flows_in_order_with_their_rows():
    records = np.repeat(record(flags=SYN), 500)
    records["sport"] = records["row"] = np.arange(500)
    records["reported"] = records["start"] = records["end"] = EPOCH + np.arange(500) * SECOND
    pairing = Pairing(Tally())
    flows, rows = pairing.add(records)
    assert rows.tolist() == flows["sport"].tolist() == list(range(len(flows)))
    assert pairing.finish().rows.tolist() == list(range(len(flows), 500))


def test_a_side_that_pushed_data_had_some_though_timestamps_could_explain_its_size():
    sides = record(bytes=10 * 40 + 12 + 100), reply(bytes=10 * 40 + 12 + 300)
    assert paired(*sides)[["fwd_bytes", "bwd_bytes"]].tolist() == [(100, 300)]
