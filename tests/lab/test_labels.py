import random
import struct
from ipaddress import ip_address

import pytest

from lab.labels import Take, label
from lab.pcap import ACK, FIN, SYN, Packet, read_packets, split_flows, write_packets
from lab.recipes import MAX_FLOWS, Attack, Plan
from lab.stage import RejectedRun
from lab.timeline import Clock, stretch

CLIENT, SERVER, ELSEWHERE = "192.0.2.7", "198.18.0.9", "203.0.113.5"
SCAN = Attack("scan", [f"{CLIENT}/32"], [f"{SERVER}/32"])


def segment(time, source, destination, ports, flags=ACK, payload=0, sequence=1):
    tcp = struct.pack("!HHIIBB6x", *ports, sequence, 0, 5 << 4, flags)
    addresses = ip_address(source).packed + ip_address(destination).packed
    ip = b"\x86\xdd\x60" + bytes(5) + b"\x06\x40" if ":" in source else b"\x08\x00\x45" + bytes(8) + b"\x06\0\0"
    frame = bytes(12) + ip + addresses + tcp
    return Packet(time, frame, len(frame) + payload)


def exchange(time, port, client=CLIENT, server=SERVER, sequence=1):
    return [
        segment(time, client, server, (40_000, port), SYN, sequence=sequence),
        segment(time + 0.002, server, client, (port, 40_000), SYN | ACK),
    ]


def scan(ports, start=100.0):
    return [packet for port in range(1, ports + 1) for packet in exchange(start + port / 100, port)]


def labelled(packets, **plan):
    return label(Take(packets, Clock(), [0.0], began=100), Plan(print, [SCAN], **plan), random.Random(1))


@pytest.mark.parametrize("hosts", [(CLIENT, SERVER), ("2001:db8::1", "2001:db8::2")])
def test_a_new_syn_starts_a_flow_and_a_repeated_one_does_not(hosts):
    packets = exchange(1, 80, *hosts) + exchange(2, 80, *hosts) + exchange(3, 80, *hosts, sequence=2)
    flows, _ = split_flows(packets)
    assert [[packet.from_client for packet in flow.packets] for flow in flows] == [[True, False] * 2, [True, False]]
    assert (str(ip_address(flows[0].client)), flows[0].port) == (hosts[0], 80)


def test_a_written_capture_is_in_time_order_with_true_lengths(tmp_path):
    late, early = (segment(time, CLIENT, SERVER, (1, 2), payload=1_400) for time in (1.8e9 + 2.5, 1.8e9 + 0.25))
    write_packets(tmp_path / "a.pcap", [late, early])
    assert read_packets(tmp_path / "a.pcap") == [early, late]


def test_an_open_connection_jumps_only_when_its_client_speaks():
    packets = [
        *exchange(1, 80),
        segment(3, SERVER, CLIENT, (80, 40_000), payload=10),
        segment(4, CLIENT, SERVER, (40_000, 80), payload=10),
        segment(6, CLIENT, SERVER, (40_000, 80), FIN | ACK),
    ]
    Clock(marks=[0, 2, 5], offsets=[0, 60, 120]).apply(split_flows(packets)[0])
    assert [packet.time for packet in packets] == [1, 1.002, 3, 64, 126]


@pytest.mark.parametrize("seed", range(10))
def test_stretching_scales_the_gaps_and_keeps_the_round_trips(seed):
    rng = random.Random(seed)
    starts = sorted(rng.uniform(0, 10) for _ in range(20))
    factor = rng.uniform(1, 500)
    flows, _ = split_flows(packet for port, start in enumerate(starts) for packet in exchange(start, port))
    stretch(flows, factor)
    assert [flow.start - starts[0] for flow in flows] == pytest.approx([(s - starts[0]) * factor for s in starts])
    assert [flow.packets[1].time - flow.start for flow in flows] == pytest.approx([0.002] * 20)


def test_the_span_covers_a_slowed_attack_and_ordinary_traffic_moves_beside_it():
    visit = exchange(1, 443, server=ELSEWHERE)
    packets, (attack,) = labelled(visit + scan(50), flow_gap=10)
    assert attack["end"] - attack["start"] == pytest.approx(500, abs=0.1)
    assert all(attack["start"] < packet.time < attack["end"] for packet in packets[2:])
    assert attack["start"] - 31 < visit[0].time < attack["end"] + 31


def test_one_direction_keeps_what_clients_sent():
    packets, _ = labelled(scan(5), one_direction=True)
    assert [packet.flags for packet in packets] == [SYN] * 5


def test_a_run_is_cut_at_the_most_flows():
    packets, _ = labelled(scan(MAX_FLOWS + 50))
    assert len(packets) == 2 * MAX_FLOWS


@pytest.mark.parametrize(
    ("packets", "plan", "reason"),
    [
        (scan(5), {"min_flows": 6}, "5 flows"),
        (scan(5), {"min_packets": 11}, "10 packets"),
        (exchange(1, 443) + scan(5), {}, "ordinary traffic matches"),
        (exchange(1, 443, client="10.0.0.1") + scan(5), {}, "10.0.0.1 is outside"),
    ],
)
def test_a_run_that_does_not_fit_its_label_is_rejected(packets, plan, reason):
    with pytest.raises(RejectedRun, match=reason):
        labelled(packets, **plan)
