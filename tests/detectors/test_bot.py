"""These ask the bundled channel and name models, so they also hold those to cases that they were not trained on."""

import numpy as np
import pytest

from flowhawk.alerts.policy import Allow, Policy
from flowhawk.model.channels import ChannelModel
from flowhawk.schema import flow as f
from flowhawk.schema import hints as h
from flowhawk.schema.names import NO_SUCH_NAME
from tests.detectors.builders import (
    DAY,
    FAR,
    HOST,
    HOUR,
    MINUTE,
    RESOLVER,
    SERVER,
    Run,
    calls,
    datagrams,
    every,
    flagged,
    hellos,
    hosts,
    incidents,
    kinds,
    later,
    lookups,
    opened,
    random_labels,
    refused,
    strangers,
    the_incident,
    unanswered,
)

NAME = "cdn-sync-7.top"
CHECK_INS, GENERATED = ["Bot check-ins"], ["Generated domain names"]
MINUTES = every(MINUTE, 60, 10, jitter=0.2)
_PAGES = calls(every(5 * MINUTE, 20, jitter=0.9), dst=strangers(20), hints=h.TLS)
BROWSING = _PAGES, hellos(_PAGES, "www.google.com")


def polls(times=MINUTES, src=HOST, dst=FAR, dport=443, **fields):
    return calls(times, src, dst, dport, **{"sent": 600, "received": 1500, "hints": h.TLS} | fields)


@pytest.mark.parametrize("port", [443, 8443, 51234])
@pytest.mark.parametrize(("gap", "jitter"), [(5, 0.2), (MINUTE, 0), (MINUTE, 0.5), (15 * MINUTE, 0.3), (HOUR, 0.2)])
def test_check_ins_are_found_with_jitter_on_any_port(gap, jitter, port):
    alert = the_incident(polls(every(gap, 60, 10, jitter), dport=port, sent=300, received=200), *BROWSING)
    assert (alert.kind, alert.flow_count, alert.own_hosts, alert.controllers) == (*CHECK_INS, 60, (HOST,), (FAR,))


@pytest.mark.parametrize("controller", [FAR, SERVER], ids=["outside", "inside"])
@pytest.mark.parametrize("tries", [polls, refused, unanswered])
def test_the_controller_may_be_live_or_dead(tries, controller):
    alert = the_incident(tries(MINUTES, HOST, controller, 8443), *BROWSING)
    assert alert.kind == "Bot check-ins"
    assert alert.reasons[0].endswith("none was accepted") == (tries is not polls)
    assert alert.blockable == ((FAR,) if controller == FAR else ())


def test_the_reasons_are_ones_that_a_defender_can_check():
    alert = the_incident(polls(every(61, 60, 10)), lookups(9, NAME, FAR))
    assert alert.message == f"{HOST} checked in with port 443 on {FAR} ({NAME}): 60 connections in 60 min"
    rhythm, others, domain = alert.reasons
    assert rhythm.startswith("a call every 61 s for ")
    assert others.startswith("no other host calls this name, first seen ")
    assert domain == "the domain is in no list of known sites"
    assert (alert.names, alert.controllers) == ((NAME,), (FAR, NAME))


def test_uneven_calls_are_not_called_a_rhythm():
    times = np.cumsum(np.resize([40, 85, 60, 80, 42], 60))
    assert " s apart" in the_incident(polls(times), lookups(9, NAME, FAR)).reasons[0]


def test_one_host_is_one_incident_across_controllers_and_days():
    second = polls(MINUTES + 2 * DAY, dst="203.0.113.200", dport=8443)
    names = lookups([9, 2 * DAY], [NAME, "img-sync-8.top"], [FAR, "203.0.113.200"])
    alert = the_incident(polls(), second, names)
    assert (alert.flow_count, alert.target_count, len(alert.names)) == (120, 2, 2)
    assert len(incidents(polls(), polls(MINUTES + 5 * DAY, dst="203.0.113.200"), names)) == 2


def test_the_same_rhythm_is_silent_to_a_popular_domain_or_from_many_hosts():
    assert kinds(polls(), lookups(9, "www.google.com", FAR)) == []
    office = [polls(every(MINUTE, 60, 10 + seed, 0.2, seed), host) for seed, host in enumerate(hosts(20))]
    assert kinds(*office, lookups([0] * 20, NAME, FAR, hosts(20))) == []


def test_housekeeping_mail_and_outsiders_make_no_channel():
    assert (
        kinds(datagrams(MINUTES, dst=FAR, dport=123, received=48), polls(dport=993), polls(src=FAR, dst=SERVER)) == []
    )


def test_a_few_calls_are_not_judged():
    run = Run(polls(MINUTES[:4]), lookups(9, NAME, FAR))
    assert run.incidents == run.suspects == []


def session(name=NAME):
    """Polls inside one connection, which the meter continues as a new flow every two minutes."""
    times = every(20, 180, 30, jitter=0.1)
    inside = later(times, dst=FAR, sent=90, received=60, seconds=0.05, fwd_packets=2, bwd_packets=1, hints=h.TLS)
    inside["validity"][::6] ^= f.LATER | f.CONTINUED
    return opened(10, dst=FAR, sport=40000, hints=h.TLS), inside, lookups(9, name, FAR)


def test_polls_inside_one_connection_are_a_held_session():
    alert = the_incident(*session())
    assert alert.message == f"{HOST} held a control session with port 443 on {FAR} ({NAME}) for 60 min"
    assert alert.reasons[0].startswith("a call inside one connection every ")
    assert kinds(*session("www.google.com")) == []


def test_flows_that_are_flagged_on_their_own_count_within_half_an_hour():
    def found(times, *names, **ends):
        return kinds(flagged(polls(times, **ends), "bot"), *names)

    assert found(every(1, 24)) == CHECK_INS
    assert found(every(1, 22)) == found(every(1, 24), lookups(-1, "www.google.com", FAR)) == []
    assert found(every(1, 24), src=FAR, dst=SERVER) == found(every(3 * MINUTE, 60), dport=993) == []


def generated(count, gap=1.0, code=NO_SUCH_NAME):
    return lookups(every(gap, count), [f"{label}.net" for label in random_labels(count, 16)], code=code)


def test_missing_domains_that_look_generated():
    assert kinds(generated(13)) == []
    alert = the_incident(generated(16))
    assert alert.message.startswith(f"{HOST} looked up 16 odd domains in 15 s, such as ")
    assert (alert.kind, alert.blockable) == (*GENERATED, ())
    assert RESOLVER not in alert.controllers


def test_generated_names_must_come_within_hours():
    assert kinds(generated(60, gap=2 * MINUTE)) == GENERATED
    assert kinds(generated(60, gap=20 * MINUTE)) == []


def test_it_takes_more_names_that_exist_or_that_read_like_words():
    assert kinds(generated(40, code=0)) == []
    assert kinds(generated(70, code=0)) == GENERATED
    firsts = ("garden", "window", "silver", "market", "winter", "forest", "little", "morning")
    words = [f"{one}{other}house.net" for one in firsts for other in firsts if one != other]
    assert kinds(lookups(every(1, 40), words, code=NO_SUCH_NAME)) == []
    assert kinds(lookups(every(1, 56), words, code=NO_SUCH_NAME)) == GENERATED


def test_local_names_and_one_name_again_and_again_are_not_generated_names():
    labels = random_labels(60, 16)
    assert kinds(lookups(every(1, 60), [f"{label}.lan" for label in labels], code=NO_SUCH_NAME)) == []
    assert kinds(lookups(every(1, 60), f"{labels[0]}.net", code=NO_SUCH_NAME)) == []


def test_whoever_looks_up_many_known_sites_meets_some_odd_ones():
    sites = "google microsoft apple amazon facebook youtube twitter instagram linkedin netflix yahoo bing ebay adobe"
    known = lookups(every(1, 14, 1.5), [f"www.{site}.com" for site in sites.split()])
    assert kinds(generated(15), known) == []
    assert kinds(generated(20), known) == GENERATED


@pytest.fixture
def channel_scores(monkeypatch):
    """Sets the log-odds and the surprise that the channel model gives every channel."""

    def set_scores(odds, surprise=0.0):
        monkeypatch.setattr(ChannelModel, "score", lambda _, due, settings: np.outer([odds, surprise], [1] * len(due)))

    return set_scores


@pytest.mark.parametrize(
    ("odds", "surprise", "name", "alerts", "suspects"),
    [
        (0.1, 0, NAME, 1, set()),
        (-0.1, 0, NAME, 0, {"bot"}),
        (-2.9, 0, "www.google.com", 0, {"bot"}),
        (-3.1, 0.9, NAME, 0, set()),
        (-3.1, 1.1, NAME, 0, {"anomaly"}),
        (-3.1, 1.1, "www.google.com", 0, set()),
    ],
)
def test_a_channel_short_of_an_alert_is_a_suspect(channel_scores, odds, surprise, name, alerts, suspects):
    channel_scores(odds, surprise)
    run = Run(polls(), lookups(9, name, FAR))
    assert (len(run.incidents), {suspect.family for suspect in run.suspects}) == (alerts, suspects)


def test_a_suspect_says_who_called_what_unless_that_is_allowed(channel_scores):
    channel_scores(-1)
    first, *_, last = Run(polls(), lookups(9, NAME, FAR)).suspects
    assert (last.id, last.source, last.target, last.port, last.name) == (first.id, HOST, FAR, 443, NAME)
    assert (last.score, last.start) == (0.538, first.start)
    assert last.flow_count > first.flow_count
    assert Run(polls(), policy=Policy((Allow(HOST),))).suspects == []


def test_the_sensitivity_moves_the_line(channel_scores):
    channel_scores(-1)
    assert kinds(polls(), sensitivity="high") == CHECK_INS
    channel_scores(1)
    assert kinds(polls(), sensitivity="low") == []


def test_a_flagged_channel_stays_part_of_the_incident_when_its_score_falls(monkeypatch):
    monkeypatch.setattr(ChannelModel, "score", lambda _, due, settings: np.outer([1, 0], 6.5 - due["count"]))
    run = Run(polls(every(HOUR, 60)))
    assert ([alert.flow_count for alert in run.incidents], run.suspects) == ([60], [])


@pytest.mark.parametrize(
    ("names", "reason"),
    [
        ([lookups(9, "x7.duckdns.org", FAR)], "the name is under a dynamic DNS or hosting domain"),
        ([lookups(9, "xk7qzv2hwj9dq3.net", FAR)], "the domain is in no list of known sites, and looks generated"),
        (BROWSING[1:], "the host called the address without a name"),
    ],
)
def test_the_destination_is_described(channel_scores, names, reason):
    channel_scores(1)
    assert the_incident(polls(), *names).reasons[2] == reason


def test_one_long_logged_connection_is_described_without_a_rhythm(channel_scores):
    channel_scores(1)
    alert = the_incident(polls(0, seconds=2 * HOUR))
    assert alert.kind == "Held control session"
    assert alert.reasons == ("one connection stood open for 2 h", "no other host calls this address, never seen before")


def test_a_controller_is_blockable_only_if_nothing_honest_goes_there(channel_scores):
    def blockable(*names, controller=FAR):
        return the_incident(polls(dst=controller), lookups(9, NAME, controller), *names).blockable

    channel_scores(1)
    assert blockable() == (FAR,)
    assert blockable(lookups(5, "shop.example.org", FAR, "10.0.0.6")) == ()
    assert blockable(lookups(5, "shop.example.org", "203.0.113.1", "10.0.0.6", resolver=FAR)) == ()
    assert blockable(controller="104.16.1.1") == ()  # A content network's.


def test_check_ins_through_our_proxy_are_told_apart_from_the_browsing_beside_them():
    proxy = {"dst": "10.0.0.80", "dport": 3128}
    pages = [calls(every(25, 140, 1, 0.9, seed), host, **proxy) for seed, host in enumerate([HOST, *hosts(10)])]
    browsing = [*pages, *(hellos(each, ["www.google.com", "www.wikipedia.org"]) for each in pages)]
    alert = the_incident(*browsing, polls(**proxy), hellos(polls(**proxy), NAME))
    assert (alert.sources, alert.names, alert.blockable) == ((HOST,), (NAME,), ())
    assert kinds(*browsing) == []


def test_a_crowd_of_peers_is_no_news_and_is_not_blocked(channel_scores):
    def peers(count):
        return [polls(every(MINUTE, 8, 600 * n), dst=peer) for n, peer in enumerate(strangers(count))]

    channel_scores(1)
    assert len(the_incident(*peers(16)).blockable) == 16
    assert the_incident(*peers(17)).blockable == ()
    crowd = Run(*peers(40), polls())
    assert crowd.incidents[0].blockable == (FAR,)
    assert 16 <= len(crowd.alerts) <= 20
