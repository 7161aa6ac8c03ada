import numpy as np
import pytest

from flowhawk.schema import flow as f
from tests.detectors.builders import (
    FAR,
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
    lookups,
    refused,
    strangers,
    the_incident,
    unanswered,
)


def ports(count, gap=1.0, **options):
    return refused(every(gap, count), dport=range(1, count + 1), **options)


def test_flagged_probes_of_new_ports_open_a_scan_at_the_threshold():
    assert kinds(flagged(ports(11), "scan")) == []
    assert kinds(flagged(ports(12), "scan")) == ["Port scan"]


def test_flagged_probes_fade():
    assert kinds(flagged(ports(20, gap=MINUTE), "scan")) == ["Port scan"]
    assert kinds(flagged(ports(20, gap=5 * MINUTE), "scan")) == []


def test_a_barely_flagged_probe_weighs_less():
    assert kinds(flagged(ports(20), "scan", score=0.8)) == []
    assert kinds(flagged(ports(28), "scan", score=0.8)) == ["Port scan"]


def test_suspected_probes_join_a_scan_and_open_none():
    first = calls(every(1, 5), dport=range(101, 106))
    rest = flagged(refused(every(1, 12, 5), dport=range(1, 13)), "scan")
    assert the_incident(flagged(first, "scan", score=0.01), rest).port_count == 17
    assert the_incident(flagged(first, "scan", score=0.001), rest).port_count == 12


def test_retries_of_one_port_are_no_scan():
    assert kinds(flagged(refused(every(1, 60)), "scan")) == []


def test_transfers_to_ports_that_were_opened_for_them_are_no_scan():
    def transfers(first_port, **fields):
        return flagged(calls(every(1, 20), dport=range(first_port, first_port + 20), **fields), "scan")

    assert kinds(transfers(50_000)) == []
    assert kinds(transfers(5000)) == kinds(transfers(50_000, sent=0)) == ["Port scan"]


@pytest.mark.parametrize(("protocol", "errors", "ping"), [(f.ICMP, [3, 11], 8), (f.ICMPV6, [1, 4], 128)])
def test_a_flooded_host_that_answers_with_icmp_errors_is_not_sweeping(protocol, errors, ping):
    def sent(types):
        return flagged(datagrams(every(0.1, 40), dst=hosts(40), dport=0, protocol=protocol, sport=types), "scan")

    assert (kinds(sent(errors)), kinds(sent(ping))) == ([], ["Host sweep"])


def test_what_is_left_of_old_connections_is_no_scan():
    leftovers = calls(every(1, 20), dport=range(1, 21), received=0, fwd_flags=f.ACK | f.PSH, bwd_flags=f.RST)
    assert kinds(flagged(leftovers, "scan")) == []


@pytest.mark.parametrize(
    ("targets", "port", "under", "over"),
    [
        pytest.param([SERVER], range(1, 200), 29, 31, id="ports of one host"),
        pytest.param(hosts(200), 8080, 49, 51, id="our own hosts"),
        pytest.param(hosts(200), 445, 49, 51, id="a login service of our own hosts"),
        pytest.param(hosts(200, "203.0.113.1"), 8080, 49, 52, id="one subnet outside"),
        pytest.param(strangers(200), 8080, 89, 91, id="all over the Internet"),
        pytest.param(strangers(200), 23, 14, 16, id="a login service of strangers"),
        pytest.param(strangers(200), 25, 89, 91, id="mail servers"),
    ],
)
def test_failed_first_tries_are_a_scan_without_the_model(targets, port, under, over):
    assert kinds(unanswered(every(1, under), dst=targets, dport=port)) == []
    alert = the_incident(unanswered(every(1, over), dst=targets, dport=port))
    assert (alert.family, alert.flow_count) == ("scan", over)
    assert alert.reasons == ("100% of these first contacts were refused or unanswered",)


def test_a_scan_that_lasts_a_day_is_one_incident_from_its_first_probe():
    alert = the_incident(ports(144, gap=10 * MINUTE), scored=True)
    assert alert.message == f"{HOST} probed 144 ports on {SERVER} in 24 h; 144 were refused"


def test_a_sweep_that_lasts_a_day_is_found():
    assert kinds(refused(every(6 * MINUTE, 240), dst=hosts(240), dport=8080)) == ["Host sweep"]


def test_a_few_failures_a_day_never_add_up():
    assert kinds(ports(150, gap=HOUR)) == []
    assert kinds(refused(every(HOUR, 200), dst=hosts(200), dport=8080)) == []


def test_a_worm_that_resends_its_probes_is_one_sweep():
    probes = unanswered(every(2, 200), dst=strangers(200), dport=445, fwd_packets=3, seconds=9)
    alert = the_incident(probes, scored=True)
    assert alert.message == f"{HOST} probed port 445 on 200 hosts in 6.8 min; 200 got no answer"
    assert (alert.kind, alert.own_hosts, alert.severity) == ("Host sweep", (HOST,), 2)


def test_a_client_with_a_stale_list_of_peers_is_silent():
    peers, times = strangers(300), every(1, 300)
    asleep = unanswered(times, dst=peers, dport=7680)
    awake = calls(times[::6] - 0.5, dst=hosts(50, "12.0.0.1", 1 << 16), dport=7680)
    assert kinds(asleep) == ["Host sweep"]
    assert kinds(asleep, awake) == []
    assert kinds(asleep, awake[::10]) == ["Host sweep"]


def test_flagged_probes_weigh_little_where_they_are_expected():
    times, near = every(1, 40), hosts(40, "203.0.113.1")
    probes = flagged(unanswered(times, dst=near, dport=7680), "scan")
    assert kinds(probes) == ["Host sweep"]
    assert kinds(probes, calls(-1, dst=FAR, dport=7680)) == []
    assert kinds(probes, lookups(times - 0.5, "peers.example.org", near)) == []
    assert kinds(flagged(datagrams(times, dst="10.0.2.1", dport=range(33434, 33474)), "scan")) == []
    assert kinds(flagged(datagrams(times, dst="10.0.2.1", dport=range(33600, 33640)), "scan")) == ["Port scan"]
    reserved = flagged(unanswered(times, dst=near, dport=80), "scan")
    assert kinds(reserved, calls(-1, dst=FAR, dport=80)) == ["Host sweep"]


def test_flagged_probes_all_over_the_internet_weigh_little():
    assert kinds(flagged(unanswered(every(0.1, 70), dst=strangers(70)), "scan")) == []
    assert kinds(flagged(unanswered(every(0.1, 85), dst=strangers(85)), "scan")) == ["Host sweep"]


def test_enough_expected_probes_are_a_scan_all_the_same():
    times, near = every(0.1, 130), hosts(130, "203.0.113.1")
    probes = flagged(unanswered(times, dst=near), "scan")
    assert kinds(probes, lookups(times - 0.05, "peers.example.org", near)) == ["Host sweep"]


def test_pings_are_probes_and_other_icmp_is_not():
    def sweep(kind):
        return datagrams(every(1, 60), dst=hosts(60), protocol=f.ICMP, sport=kind, dport=0, sent=56)

    assert the_incident(sweep(8)).message == f"{HOST} probed 60 hosts in 59 s; 60 got no answer"
    assert kinds(sweep(3)) == []


def test_media_that_steps_through_high_udp_ports_is_no_scan():
    assert kinds(datagrams(every(1, 60), dport=range(50000, 50060))) == []
    assert kinds(datagrams(every(1, 60), dport=range(100, 160))) == ["Port scan"]


def test_missing_replies_are_no_evidence_where_one_direction_is_seen():
    halves = calls(every(0.1, 12, -5), dst=strangers(12), received=0, bwd_packets=0, bwd_flags=0)
    probes = unanswered(every(1, 100), dst=hosts(100), dport=8080)
    run = Run(halves, probes)
    assert run.incidents == []
    assert "one direction only" in run.tally.notes[0]
    assert kinds(halves[:8], probes) == ["Host sweep"]
    assert kinds(halves, refused(every(1, 100), dst=hosts(100), dport=8080)) == ["Host sweep"]


def knocks(count, gap=5.0, **options):
    return refused(every(gap, count), strangers(count), **{"dport": [23, 23, 8080]} | options)


def test_outsiders_who_each_try_a_port_are_one_background_incident():
    assert kinds(knocks(80)) == []
    alert = the_incident(knocks(300))
    assert (alert.kind, alert.background, alert.source_count) == ("Background scanning", True, 300)
    assert alert.services == (("tcp/23", 200), ("tcp/8080", 100))
    assert (alert.own_hosts, alert.blockable) == ((), ())


def test_a_rush_of_outsiders_on_one_host_is_a_flood_and_no_scan():
    assert kinds(knocks(3000, gap=0.002, dport=80)) == ["SYN flood"]


def test_an_outsider_who_stands_far_out_of_the_noise_keeps_an_incident():
    def amid_noise(count):
        probes = refused(every(0.1, count, 1000), OUTSIDER, dport=range(1, count + 1))
        return incidents(knocks(300), flagged(probes, "scan"))

    assert [alert.kind for alert in amid_noise(200)] == ["Background scanning"]
    (own,) = (alert for alert in amid_noise(400) if not alert.background)
    assert (own.kind, own.sources) == ("Port scan", (OUTSIDER,))


def test_an_outsider_stands_out_only_if_the_noise_is_not_far_louder():
    noise = flagged(refused(every(0.05, 3000), strangers(300), hosts(97), np.arange(3000) // 7), "scan")
    probes = flagged(refused(every(0.01, 400, 160), OUTSIDER, dport=range(1, 401)), "scan")
    assert kinds(noise, probes) == ["Background scanning"]
