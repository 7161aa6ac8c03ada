"""The detectors' finer decisions. Each case gives one result at its first value, and another at its second."""

from unittest.mock import patch

import numpy as np
import pytest

from flowhawk.model.channels import ChannelModel
from flowhawk.model.names import NameModel
from flowhawk.schema import hints as h
from flowhawk.schema.flow import ICMP
from flowhawk.schema.names import NO_SUCH_NAME
from tests.detectors import test_exfiltration as uploads
from tests.detectors import test_flood as floods
from tests.detectors.builders import (
    DAY,
    FAR,
    HOST,
    HOUR,
    MINUTE,
    OUTSIDER,
    calls,
    datagrams,
    every,
    flagged,
    hosts,
    kinds,
    later,
    lookups,
    opened,
    random_labels,
    refused,
    setting,
    strangers,
    the_incident,
    unanswered,
)
from tests.detectors.test_flood import burst
from tests.detectors.test_guessing import forms, login, refusals
from tests.detectors.test_lateral_movement import WATCHED, rounds
from tests.detectors.test_tunnel import DOMAIN, carried

CASES = []
NEAR = hosts(130, "203.0.113.1")
ONE_EACH_WAY = {"fwd_packets": 1, "bwd_packets": 1}


def boundary(one, other):
    """The function says whether its alert is raised, which it must not be at `one`, and must be at `other`."""

    def register(case):
        CASES.append(pytest.param(case, one, other, id=case.__name__))
        return case

    return register


def probes(count, start=0, dst=NEAR, dport=7680, gap=0.1):
    return flagged(unanswered(every(gap, count, start), dst=dst, dport=dport), "scan")


@boundary(28, 33)
def peers_that_answer_excuse_failed_tries(answering):
    awake = calls(np.linspace(0, 299, answering), dst=hosts(answering, "12.0.0.1", 1 << 16), dport=7680)
    return not kinds(unanswered(every(1, 300), dst=strangers(300), dport=7680), awake)


@boundary(110, 130)
def expected_probes_weigh_a_tenth(count):
    return kinds(probes(count), lookups(np.full(130, -1), "peers.example.org", NEAR))


@boundary(110, 130)
def answered_pings_to_the_internet_weigh_a_tenth(count):
    pings = datagrams(every(0.1, count), dst=NEAR, dport=0, sent=0, protocol=ICMP, sport=8, **ONE_EACH_WAY)
    return kinds(flagged(pings, "scan"))


@boundary(50_000, 20_000)
def high_udp_ports_on_the_internet_are_a_trace_of_the_route(first_port):
    return kinds(flagged(datagrams(every(1, 40), dst=FAR, dport=first_port + np.arange(40), bwd_packets=0), "scan"))


@boundary(600, 10)
def a_logged_stream_without_replies_counts_by_its_rate(seconds):
    return kinds(flagged(datagrams(0, sent=60_000, fwd_packets=600, bwd_packets=0, seconds=seconds), "dos"))


@boundary(3128, 8080)
def logged_requests_to_a_proxy_are_not_taken_for_guesses(port):
    return kinds(flagged(calls(every(1, 100), dst="10.0.0.238", dport=port, hints=h.HTTP), "brute-force"))


@boundary(1023, 1040)
def only_unreserved_ports_have_peers(port):
    return not kinds(probes(40, dport=port), calls(-1, dst=FAR, dport=port))


@boundary(45, 50)
def peers_are_forgotten(hours):
    return kinds(probes(40), calls(-hours * HOUR, dst=FAR, dport=7680))


@boundary(11, 12)
def a_port_that_was_tried_is_new_again(hours):
    return kinds(unanswered(every(0.1, 20, -hours * HOUR), dst=NEAR, dport=7680), probes(20))


@boundary(3, 4)
def a_subnet_is_a_new_part_of_the_internet_again(hours):
    far = strangers(20)
    return not kinds(unanswered(every(0.1, 20, -hours * HOUR), dst=far, dport=81), probes(20, dst=far))


@boundary(852, 866)
def failures_at_one_port_fade(gap):
    return not kinds(refused(every(gap, 200), dst=hosts(200), dport=8080))


@boundary(130, 150)
def flagged_probes_fade(gap):
    return not kinds(probes(29, gap=gap))


@boundary(1000, 1200)
def a_slow_scans_probe_after_a_pause_stands_for_those_that_faded(pause):
    times = [*every(1, 29), *every(pause, 12, pause)]
    return kinds(refused(times, dport=range(1, 42)), policy=setting("scan", threshold=20))


@boundary(300, 340)
def outsiders_that_rush_one_host_are_no_scan(milliseconds):
    return kinds(refused(every(milliseconds / 1000, 300), strangers(300), dport=23))


@boundary(5, 6)
def guessing_on_a_few_hosts_is_no_spray(targets):
    return "Password spraying" in kinds(refusals(every(1, 200), HOST, hosts(targets)))


@boundary(270, 300)
def a_stale_password_weighs_a_tenth(count):
    return kinds(refusals(every(MINUTE, count), HOST, sent=40))


@boundary(10, 11)
def a_known_client_fails_at_leisure(gap):
    return not kinds(login(-DAY), refusals(every(gap, 100)))


@boundary(79, 88)
def a_good_session_makes_up_for_a_few_brief_ones(good):
    sessions = calls(np.linspace(0.5, 299, good), dport=445, received=40_000)
    return not kinds(calls(every(1, 300), dport=445, sent=150, received=700), sessions)


@boundary(5, 6)
def a_port_is_busy_after_a_few_empty_connections(each):
    return kinds(flagged(floods.syns(burst(1200), strangers(1200), dport=np.arange(1200) // each + 1), "dos"))


@boundary(4, 5)
def a_port_stays_busy_for_seconds(gap):
    earlier = floods.syns(burst(2100, -gap), strangers(2100), dport=range(1, 701))
    return not kinds(earlier, flagged(floods.syns(burst(700), strangers(700), dport=range(1, 701)), "dos"))


@boundary(130, 150)
def a_source_is_blamed_with_a_quarter_of_the_mean(count):
    return FAR in the_incident(floods.requests(burst(1000)), floods.requests(burst(count), FAR)).blockable


@boundary(8, 9)
def resent_syns_are_told_in_packets(packets):
    return "packets" in the_incident(floods.syns(burst(2000), fwd_packets=packets)).message


@boundary(570, 640)
def a_held_connection_that_draws_a_page_is_not_starving_the_server(size):
    return kinds(floods.held(burst(100), received=size)) == ["Request flood"]


@boundary(850, 950)
def large_replies_are_amplified(size):
    return kinds(floods.replies(burst(20), size=size))


@boundary(77, 86)
def later_requests_count_soon_after_the_flagged_ones(pause):
    starts = flagged(opened(every(0.01, 20), OUTSIDER, dport=80, seconds=0.1), "dos")
    return not kinds(starts, later(every(0.05, 50, pause), OUTSIDER, dport=80, seconds=0.04, turns=16))


@boundary(220, 260)
def unanswered_connections_are_a_flood_of_their_own_after_a_pause(pause):
    return len(kinds(floods.requests(burst(300)), floods.syns(burst(2000, pause)))) == 2


@boundary(210, 250)
def rejected_requests_count_soon_after_the_flagged_ones(pause):
    start = flagged(opened(0, OUTSIDER, dport=80, hints=h.HTTP, turns=10, sport=40000), "web")
    return not kinds(start, later(every(3, 4, pause), OUTSIDER, dport=80, hints=h.HTTP, turns=20, http_4xx=10))


@boundary(330, 370)
def flows_of_a_labelled_family_fade(gap):
    return not kinds(flagged(calls(every(gap, 10), OUTSIDER), "exploit"))


@boundary(550, 620)
def a_known_domain_counts_only_at_a_high_pace(milliseconds):
    return not kinds(carried(400, gap=milliseconds / 1000, domain="google.com"))


def _long_names(count):
    return np.array([f"{label}.{DOMAIN}" for label in random_labels(count, 56)])


@boundary(1400, 1600)
def a_name_that_comes_again_soon_was_resent(milliseconds):
    names = _long_names(60)
    return not kinds(lookups(every(0.5, 60), names), lookups(every(0.5, 60, milliseconds / 1000), names))


@boundary(7, 8)
def a_repeat_excuses_a_few_new_names(each):
    names = _long_names(200)
    names[each::each] = names[0]
    return kinds(lookups(every(2, 200), names))


@boundary(45, 50)
def names_are_new_again(hours):
    names = _long_names(30)
    return kinds(lookups(every(1, 15, -hours * HOUR), names), lookups(every(1, 30), names))


@boundary(4600, 5200)
def repeats_excuse_new_names_for_an_hour(pause):
    names = _long_names(41)
    return kinds(lookups(every(2, 12, -pause - 24), names[40]), lookups(every(1, 40), names[:40]))


@boundary(9400, 10500)
def small_flows_are_no_part_of_an_upload(size):
    small = calls(100, dst=FAR, sent=size, received=1)
    return the_incident(uploads.history(), uploads.upload(200), small).flow_count > 1


@boundary(25, 30)
def a_place_is_new_again(days):
    return kinds(calls(-days * DAY, dst=FAR), uploads.history(), uploads.upload(500))


@boundary(11, 12)
def the_pieces_of_an_upload_fade(hours):
    return not kinds(uploads.history(), uploads.upload(60, [0, hours * HOUR]))


@boundary(2100, 2500)
def a_service_was_used_if_it_carried_some_bytes(size):
    return kinds(WATCHED, rounds(20, received=size))


@boundary(37, 42)
def hosts_that_were_administered_are_new_again(days):
    return kinds(rounds(5, start=-days * DAY), calls(-2 * DAY, "10.0.0.99"), rounds(10))


@boundary(59, 66)
def an_administrator_is_forgotten(days):
    return kinds(rounds(12, start=-days * DAY, first="10.0.3.1"), WATCHED, rounds(20))


@boundary(11, 12)
def a_source_is_an_administrator_after_some_hours(hours):
    slowly = rounds(7, start=-hours * HOUR, first="10.0.3.1", gap=1)
    return not kinds(calls(-9 * DAY, "10.0.0.99"), slowly, rounds(8))


@boundary(19, 22)
def servers_are_forgotten(days):
    visits = calls(every(1, 100, -days * DAY), np.repeat(hosts(10, "10.0.9.1"), 10), hosts(10), 445, 700, 9000)
    return kinds(visits, WATCHED, rounds(10))


@boundary(590, 660)
def new_hosts_fade(gap):
    return not kinds(WATCHED, rounds(12, gap=gap))


def odd_names(times):
    return lookups(times, [f"{label}.net" for label in random_labels(len(times), 16)], code=NO_SUCH_NAME)


@boundary(1, 2)
def known_sites_excuse_odd_names(count):
    sites = "google microsoft apple amazon facebook youtube twitter instagram linkedin netflix yahoo bing ebay adobe"
    known = lookups(np.full(count, 10.5), [f"www.{site}.com" for site in sites.split()])
    return not kinds(odd_names(every(1, 15)), known)


def _found_with_a_name_score(percent, count, code):
    with patch.object(NameModel, "generated", lambda _, domains: np.full(len(domains), percent / 100)):
        return kinds(lookups(every(1, count), [f"{label}.net" for label in random_labels(count, 16)], code=code))


@boundary(48, 54)
def a_missing_domain_weighs_more_if_it_is_likely_generated(percent):
    return _found_with_a_name_score(percent, 30, NO_SUCH_NAME)


@boundary(86, 95)
def a_domain_that_exists_counts_if_it_is_surely_generated(percent):
    return _found_with_a_name_score(percent, 60, 0)


@boundary(230, 260)
def odd_names_fade(gap):
    return not kinds(odd_names(every(gap, 40)))


@boundary(22, 25)
def odd_names_are_new_again(hours):
    return kinds(odd_names(every(1, 10, -hours * HOUR)), odd_names(every(1, 18)))


@boundary(68, 75)
def flagged_check_ins_fade(gap):
    return not kinds(flagged(calls(every(gap, 60), dst=FAR, dport=25), "bot"))


@boundary(64, 71)
def flagged_tries_fade(gap):
    return not kinds(forms(every(gap, 60)))


@boundary(25, 30)
def a_client_that_was_let_in_is_forgotten(days):
    return kinds(login(-days * DAY), refusals(every(MINUTE, 100)))


@boundary(4, 5)
def tries_before_a_login_fade(hours):
    return not kinds(refusals(every(1, 22)), login(hours * HOUR))


@boundary(92, 101)
def a_flagged_channel_is_forgotten(hours):
    polls = calls(every(MINUTE, 8), dst=FAR)
    with patch.object(ChannelModel, "score", lambda _, due, settings: np.outer([1.0, 0], [1] * len(due))):
        return the_incident(polls, calls(hours * HOUR, dst=FAR), policy=setting("bot", window=50 * DAY)).flow_count == 8


@pytest.mark.parametrize(("case", "one", "other"), CASES)
def test_the_result_changes_between_the_two_values(case, one, other):
    assert (bool(case(one)), bool(case(other))) == (False, True)
