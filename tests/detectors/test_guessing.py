import numpy as np
import pytest

from flowhawk.schema import flow as f
from flowhawk.schema import hints as h
from tests.detectors.builders import (
    DAY,
    FAR,
    HOST,
    HOUR,
    MINUTE,
    OUTSIDER,
    SERVER,
    Run,
    calls,
    every,
    flagged,
    hosts,
    incidents,
    kinds,
    later,
    opened,
    strangers,
    the_incident,
)

SHAPED = f.HAS_FLAGS | f.HAS_SHAPE
GUESSING = ["Password guessing"]


def refusals(times, src=OUTSIDER, dst=SERVER, dport=21, **fields):
    """Connections in which the server plainly refuses one login."""
    fields = {"sent": 40 + np.arange(np.size(times)), "received": 150, "auth_failures": 1} | fields
    return calls(times, src, dst, dport, **fields)


def login(time, src=OUTSIDER, dport=21):
    return calls(time, src, dport=dport, sent=500, received=50_000, seconds=30)


def test_refused_logins_are_guessing_at_the_threshold():
    assert kinds(refusals(every(1, 24))) == []
    alert = the_incident(refusals(every(1, 25)))
    deed = f"{OUTSIDER} guessed at passwords on port 21 on {SERVER}: 25 connections in 24 s"
    assert alert.message == f"{deed}; no successful login was seen"
    assert (alert.reasons, alert.severity, alert.blockable) == (("the server refused 25 FTP logins",), 2, (OUTSIDER,))


@pytest.mark.parametrize(
    ("port", "reply", "from_outside", "from_inside"),
    [
        (22, 2500, 50, 440),
        (21, 150, 25, 440),
        (23, 300, 25, 25),
        (3389, 2000, 25, 25),
        (5900, 60, 25, 25),
        (445, 700, 25, 26),
        (88, 200, 25, 66),
        (3306, 200, 25, 440),
        (5432, 200, 25, 26),
        (1433, 900, 25, 440),
        (6379, 60, 25, 440),
    ],
)
def test_brief_sessions_are_guessing_on_each_service(port, reply, from_outside, from_inside):
    for source, count in ((OUTSIDER, from_outside), (HOST, from_inside)):
        tries = calls(every(0.1, count), source, dport=port, sent=150, received=reply)
        assert kinds(tries[: count - 2 - count // 15]) == []
        alert = the_incident(tries)
        assert (alert.kind, alert.flow_count) == ("Password guessing", count)
        assert kinds(calls(every(0.1, count), source, dport=port, sent=150, received=40_000)) == []


@pytest.mark.parametrize(("port", "protocol"), [(25, f.TCP), (110, f.TCP), (143, f.TCP), (389, f.TCP), (5060, f.UDP)])
def test_mail_ldap_and_sip_need_plain_refusals(port, protocol):
    assert kinds(refusals(every(1, 30), dport=port, protocol=protocol)) == GUESSING
    assert kinds(refusals(every(1, 30), dport=port, protocol=protocol, auth_failures=0)) == []


def test_guessing_on_another_port_is_known_by_its_payload():
    assert the_incident(refusals(every(1, 30), dport=2121, login=h.FTP)).ports == (2121,)


def test_slow_guessing_is_found_and_a_few_typos_a_day_are_not():
    assert the_incident(refusals(every(15 * MINUTE, 60))).flow_count == 60
    assert kinds(refusals(every(HOUR, 200))) == []


def test_a_busy_program_whose_sessions_also_succeed_is_silent():
    brief = calls(every(1, 300), dport=445, sent=150, received=700)
    assert kinds(brief, calls(every(3, 100, 0.5), dport=445, received=40_000)) == []
    assert kinds(brief, calls(every(30, 10, 0.5), dport=445, received=40_000)) == GUESSING
    assert kinds(calls(every(30, 300), dport=445, sent=150, received=700)) == []


def test_our_own_client_with_a_stale_password_is_silent():
    assert kinds(refusals(every(MINUTE, 100), HOST, sent=40)) == []
    assert kinds(refusals(every(MINUTE, 100), HOST)) == GUESSING
    assert kinds(refusals(every(1, 100), HOST, sent=40)) == GUESSING
    assert kinds(refusals(every(MINUTE, 600), HOST, sent=40)) == GUESSING


def test_a_client_that_was_let_in_may_fail_at_leisure():
    assert kinds(login(-DAY), refusals(every(MINUTE, 100))) == []
    assert kinds(login(-DAY), refusals(every(1, 100))) == GUESSING
    assert kinds(login(-60 * DAY), refusals(every(MINUTE, 100))) == GUESSING


def test_http_that_asks_for_credentials_is_not_refusing_them():
    def asked(failures, turns):
        return refusals(every(1, 30), dport=80, hints=h.HTTP, auth_failures=failures, validity=SHAPED, turns=turns)

    assert kinds(asked(2, 4)) == kinds(asked(5, 20)) == []
    assert kinds(asked(3, 6)) == GUESSING


def test_guesses_that_start_late_in_a_connection_count_it_once():
    tries = later(every(3, 5, 4), OUTSIDER, dport=80, hints=h.HTTP, auth_failures=50, turns=100, sport=[7, 8])
    alert = the_incident(tries)
    assert alert.message.endswith(f"on {SERVER}: 2 connections in 12 s, with at least 250 exchanges")
    assert alert.blockable == (OUTSIDER,)
    assert "tcp.port == 80" in alert.wireshark_filter


def forms(times, src=OUTSIDER, dst=SERVER, dport=8080, **fields):
    return flagged(calls(times, src, dst, dport, **{"hints": h.HTTP, "validity": SHAPED} | fields), "brute-force")


def test_what_only_the_model_sees_must_come_within_half_an_hour():
    assert kinds(forms(every(1, 23))) == kinds(forms(every(3 * MINUTE, 200))) == []
    assert the_incident(forms(every(1, 25))).flow_count == 25


def test_a_flagged_spray_needs_twice_the_tries():
    assert kinds(forms(every(1, 60), dst=hosts(60))) == []
    assert kinds(forms(every(1, 80), dst=hosts(80))) == ["Password spraying"]


def test_our_own_hosts_on_the_web_or_on_unknown_services_are_not_guessing():
    assert kinds(forms(every(1, 100), HOST, FAR, 443, hints=h.TLS)) == []
    assert kinds(forms(every(1, 100), HOST, dport=7000, hints=0)) == []
    assert kinds(forms(every(1, 100), dport=443, hints=h.TLS)) == GUESSING


def test_short_exchanges_inside_tls_go_on_with_what_the_model_flagged():
    def mail(begun, size):
        start = flagged(opened(0, OUTSIDER, dport=993, hints=h.TLS, turns=2 * begun, sport=40000), "brute-force")
        return start, later(
            every(3, 4, 3), OUTSIDER, dport=993, hints=h.TLS, turns=20, sent=5 * size, received=5 * size
        )

    assert kinds(*mail(6, 150)) == GUESSING
    assert kinds(*mail(4, 150)) == kinds(*mail(6, 250)) == []


def test_a_spray_is_one_incident():
    assert kinds(refusals(every(10, 22), HOST, hosts(22))) == []
    alert = the_incident(refusals(every(10, 120), HOST, hosts(60)))
    assert (alert.kind, alert.target_count, alert.flow_count) == ("Password spraying", 60, 120)


def test_guessing_spread_over_sources_is_one_incident():
    assert kinds(refusals(every(10, 35), strangers(35))) == []
    alert = the_incident(refusals(every(1, 600), strangers(300)))
    assert (alert.kind, alert.source_count, alert.flow_count) == ("Password guessing from many sources", 300, 600)


def test_a_few_people_who_mistype_do_not_add_up():
    assert kinds(refusals(every(10, 100), strangers(5))) == []
    assert kinds(refusals(every(10, 100), dst=hosts(5), src=HOST)) == []


def test_a_second_victim_is_told_of_within_a_minute():
    first, second = refusals(every(1, 600)), refusals(every(1, 200, 360), dst="10.0.1.77")
    openings = [alert for alert in Run(first, second).alerts if alert.update == 0]
    assert [alert.targets for alert in openings] == [(SERVER,), ("10.0.1.77",)]
    assert openings[1].end - openings[1].start < MINUTE * f.SECOND


def test_a_login_that_follows_is_told_at_once_and_is_grave():
    run = Run(refusals(every(1, 100)), login(500), calls(510))
    told = next(alert for alert in run.alerts if alert.login_followed)
    assert (told.status, told.severity, told.own_hosts) == ("open", 1, (SERVER,))
    assert told.message.endswith("a session that looks like a successful login followed")
    assert "stolen" in told.next_step


def test_a_login_after_a_few_tries_opens_an_incident_only_if_they_were_many():
    assert kinds(refusals(every(1, 14)), login(20)) == []
    assert the_incident(refusals(every(1, 16)), login(20)).login_followed
    assert kinds(refusals(every(1, 16)), login(2 * DAY)) == []


def test_the_usual_sessions_of_our_own_guessing_host_are_no_break_in():
    tries = refusals(every(1, 100), HOST)
    alert = the_incident(login(-HOUR, HOST), tries, login(500, HOST))
    assert (alert.login_followed, alert.own_hosts) == (False, (HOST,))
    assert alert.message.endswith("its own logins there would hide a right guess")
    assert the_incident(tries, login(500, HOST)).own_hosts == (HOST, SERVER)


def noise(count):
    """Each outsider tries a service of its own, so that no crowd or spray forms."""
    return refusals(every(5, 10 * count), np.repeat(strangers(count), 10), np.repeat(hosts(count), 10))


def test_outsiders_who_each_try_a_little_are_one_background_incident():
    assert kinds(noise(7)) == []
    assert kinds(noise(9)) == ["Background password guessing"]


def test_an_outsider_who_gets_in_amid_the_noise_keeps_an_incident():
    tries = refusals(every(1, 40, 600))
    assert kinds(noise(30), tries) == ["Background password guessing"]
    background, own = sorted(incidents(noise(30), tries, login(650)), key=lambda alert: alert.login_followed)
    assert (background.background, background.login_followed) == (True, False)
    assert (own.sources, own.severity, own.flow_count, own.background) == ((OUTSIDER,), 1, 41, False)


def test_of_the_noise_only_those_who_keep_trying_are_blockable():
    typo, customer = refusals(every(5, 3, 700), FAR), "203.0.113.10"
    known = login(-DAY, customer), refusals(every(MINUTE, 15, 700), customer)
    alert = the_incident(noise(30), typo, *known)
    assert (alert.source_count, set(alert.blockable)) == (32, set(strangers(30)))
