import numpy as np
import pytest

from flowhawk.schema import flow as f
from tests.detectors.builders import (
    HOST,
    HOUR,
    MINUTE,
    OUTSIDER,
    SERVER,
    Run,
    calls,
    datagrams,
    every,
    flagged,
    hosts,
    incidents,
    kinds,
    later,
    opened,
    strangers,
    the_incident,
    unanswered,
)

SHAPED = f.HAS_FLAGS | f.HAS_SHAPE | f.EARLY


def burst(count, start=0.0):
    return every(0.1 / count, count, start)


def requests(times, src=OUTSIDER, dst=SERVER, **fields):
    return flagged(calls(times, src, dst, 80, 80, 850, **{"seconds": 0.01} | fields), "dos")


def busy(times, seconds):
    """Logged connections of some 200 requests each."""
    return requests(times, fwd_bytes=40_000, fwd_packets=650, bwd_packets=400, seconds=seconds)


def syns(times, src=OUTSIDER, dst=SERVER, dport=80, **fields):
    return unanswered(times, src, dst, dport, **fields)


def held(times, dport=80, **fields):
    return flagged(opened(times, OUTSIDER, SERVER, dport, **{"sent": 200, "received": 0} | fields), "dos")


def replies(times, victim=SERVER, size=400, count=10, **fields):
    """The meter takes the receiver of a lone reply for the flow's source."""
    fields = {"dport": 123, "sent": 0, "received": size * count, "bwd_packets": count} | fields
    return datagrams(times, victim, strangers(200), **fields)


@pytest.mark.parametrize(
    ("kind", "under", "over", "flood"),
    [
        ("Request flood", 235, 250, requests),
        ("Request flood", 23, 25, lambda times: requests(times, validity=SHAPED, turns=20)),
        ("Request flood", 115, 125, lambda times: requests(times, fwd_packets=12, bwd_packets=12)),
        ("Request flood", 2, 3, lambda times: busy(times, seconds=1)),
        ("Request flood", 7, 9, lambda times: busy(times, seconds=60)),
        ("Request flood", 47, 50, lambda times: held(times, received=5000)),
        ("Request flood", 47, 50, lambda times: held(times, fwd_packets=30)),
        ("Slow connection exhaustion", 23, 25, held),
        ("Slow connection exhaustion", 23, 25, lambda times: held(times, received=500, fwd_packets=20)),
        ("SYN flood", 590, 630, lambda times: flagged(syns(times), "dos")),
        ("SYN flood", 1490, 1560, syns),
        ("Packet flood", 75, 82, lambda times: datagrams(times, OUTSIDER, fwd_packets=20)),
        ("Packet flood", 59, 64, lambda times: datagrams(times, OUTSIDER, fwd_packets=500)),
        ("Reflected flood", 78, 84, replies),
        ("Reflected flood", 65, 70, lambda times: replies(times, count=500, dport=4500)),
        ("Reflected flood", 1, 2, lambda times: replies(times, count=500)),
        ("Reflected flood", 4, 6, lambda times: replies(times, count=500, seconds=30)),
        ("Reflected flood", 7, 9, lambda times: replies(times, size=1200)),
    ],
)
def test_each_kind_of_flood_opens_at_its_own_size(kind, under, over, flood):
    assert kinds(flood(burst(under))) == []
    assert kinds(flood(burst(over))) == [kind]


def test_a_trickle_is_no_flood_however_long():
    assert kinds(requests(every(1 / 20, 20_000))) == []
    assert kinds(requests(every(1 / 30, 1500))) == ["Request flood"]


def test_one_unflagged_stream_is_no_flood_unless_its_port_takes_none():
    assert kinds(datagrams(0, OUTSIDER, fwd_packets=100_000)) == []
    assert kinds(datagrams(0, OUTSIDER, dport=53, fwd_packets=2000)) == ["Packet flood"]
    assert kinds(datagrams(0, OUTSIDER, dport=53, fwd_packets=2000, seconds=20)) == []


def test_a_login_service_holds_connections_open_by_itself():
    assert kinds(held(burst(100), dport=22)) == []


def test_empty_packets_to_scattered_ports_weigh_little():
    def scattered(count):
        return flagged(syns(burst(count), strangers(count), dport=np.arange(count) + 1), "dos")

    assert kinds(scattered(4500)) == []
    assert kinds(scattered(5200)) == ["SYN flood"]


def test_a_flagged_stream_counts_its_later_packets_and_its_whole_length():
    first = flagged(datagrams(0, OUTSIDER, fwd_packets=15_000, seconds=3, validity=SHAPED, sport=7), "dos")
    rest = datagrams(3, OUTSIDER, fwd_packets=15_000, seconds=3, validity=SHAPED | f.LATER, sport=7)
    alert = the_incident(first, rest)
    assert alert.message == f"{OUTSIDER} flooded UDP port 9999 on {SERVER} with 30,000 packets in 6 s"
    assert (alert.flow_count, alert.blockable) == (1, ())


def test_ports_that_are_each_tried_only_twice_are_still_scattered():
    assert kinds(flagged(syns(burst(4000), strangers(4000), dport=np.arange(4000) // 2 + 1), "dos")) == []


def test_a_syn_flood_from_one_port_is_told_in_packets():
    assert "with 2,000 empty connections" in the_incident(syns(burst(2000), fwd_packets=3)).message
    alert = the_incident(flagged(syns(0, fwd_packets=5000, seconds=2), "dos"))
    assert alert.message == f"{OUTSIDER} flooded port 80 on {SERVER} with 5,000 packets in 2 s"


def test_a_stream_without_replies_weighs_little_where_one_direction_is_seen():
    halves = calls(every(0.1, 12, -5), dst=strangers(12), received=0, bwd_packets=0, bwd_flags=0)
    streams = flagged(datagrams(burst(3), OUTSIDER, fwd_packets=3000), "dos")
    assert kinds(streams[0][:1], flagged(streams[0][:1], "dos")) == ["Packet flood"]
    assert kinds(halves, flagged(streams[0][:2], "dos")) == []
    assert kinds(halves, streams) == ["Packet flood"]


def test_reflectors_are_the_sources_and_are_never_blocked():
    alert = the_incident(replies(every(0.01, 600), "10.0.1.255"))
    assert alert.message == "200 sources flooded 10.0.1.255 with 6,000 packets from port 123 in 6 s"
    assert (alert.blockable, alert.own_hosts) == ((), ())


def test_half_seen_downloads_and_streams_are_no_reflection():
    assert kinds(replies(burst(100), size=1200, dport=443)) == []
    assert kinds(replies(burst(100), size=1200, validity=SHAPED | f.LATER)) == []


def test_a_flood_over_a_subnet_is_one_incident_though_no_host_gets_enough():
    assert kinds(requests(burst(450), dst=hosts(250))) == []
    assert the_incident(requests(burst(2500), dst=hosts(250))).target_count == 250
    assert the_incident(replies(burst(2000), hosts(250))).target_count == 250


def test_a_few_busy_hosts_of_a_subnet_do_not_add_up():
    assert kinds(requests(burst(2400), dst=hosts(12))) == []


def test_a_second_victim_is_a_new_incident_at_once():
    first, second = requests(every(0.01, 12_000)), requests(every(0.01, 3000, 90), dst="10.0.1.10")
    openings = [alert for alert in Run(first, second).alerts if alert.update == 0]
    assert [alert.targets for alert in openings] == [(SERVER,), ("10.0.1.10",)]
    assert openings[1].end - openings[1].start < 5 * f.SECOND


def test_a_new_kind_of_flood_on_the_same_target_is_a_new_incident():
    junk = datagrams(burst(200, 20), OUTSIDER, fwd_packets=20)
    found = kinds(requests(burst(300)), syns(burst(2000, 10), dport=25), junk, replies(burst(200, 30)))
    assert found == ["Packet flood", "Reflected flood", "Request flood", "SYN flood"]


def test_connections_that_an_overrun_server_leaves_unanswered_are_the_same_flood():
    assert kinds(requests(burst(3000)), syns(burst(2000, 1))) == ["Request flood"]
    assert the_incident(requests(burst(3)), syns(burst(2000, 1))).flow_count == 2000


def test_the_resets_that_follow_a_syn_flood_are_part_of_it():
    assert kinds(syns(burst(3000)), syns(burst(2000, 1), fwd_flags=f.RST)) == ["SYN flood"]


def test_a_flood_that_comes_back_after_an_hour_is_a_new_incident():
    assert len(incidents(requests(burst(300)), requests(burst(300, 10 * MINUTE)))) == 1
    assert len(incidents(requests(burst(300)), requests(burst(300, HOUR)))) == 2


def test_honest_clients_that_are_caught_up_in_a_flood_are_neither_blocked_nor_blamed():
    flood, visits = requests(every(0.001, 1000)), requests(every(0.01, 6, 0.5), ["203.0.113.1", HOST])
    alert = the_incident(flood, visits)
    assert (alert.source_count, alert.blockable, alert.own_hosts) == (3, (OUTSIDER,), ())
    alert = the_incident(requests(every(0.001, 1000), "10.0.0.66"), visits)
    assert alert.own_hosts == ("10.0.0.66",)


def test_a_crowd_is_blocked_only_if_each_did_more_than_a_visitor():
    assert the_incident(requests(burst(900), strangers(100))).blockable == ()
    assert len(the_incident(requests(burst(1000), strangers(100))).blockable) == 100


def test_our_own_addresses_in_a_crowd_that_may_be_forged_are_not_blamed():
    assert the_incident(syns(burst(2000), hosts(20))).own_hosts == ()
    assert the_incident(syns(burst(2000), HOST)).own_hosts == (HOST,)


def test_requests_that_go_on_inside_flagged_connections_count():
    def found(connections, requests):
        starts = flagged(opened(every(0.01, connections), OUTSIDER, dport=80, seconds=0.1), "dos")
        return kinds(starts, later(every(0.05, 50, 4), OUTSIDER, dport=80, seconds=0.04, turns=2 * requests))

    assert found(8, 8) == ["Request flood"]
    assert found(8, 7) == found(4, 8) == []
