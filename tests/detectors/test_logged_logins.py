"""Guessing as a flow log or a router shows it."""

import numpy as np
import pytest

from flowhawk.schema import flow as f
from tests.detectors.builders import FAR, HOST, HOUR, SERVER, calls, every, flagged, kinds, the_incident

GUESSING = ["Password guessing"]


def tries(count, score=0.99, dst=SERVER, dport=110, packets=60, sent=1000, received=2000, **fields):
    """Connections that last a minute, flagged with this score."""
    fields |= {"fwd_packets": packets, "bwd_packets": packets}
    return flagged(calls(every(1, count), HOST, dst, dport, sent, received, 60, **fields), "brute-force", score)


def test_three_flagged_connections_of_many_short_exchanges_are_guessing():
    assert (kinds(tries(2)), kinds(tries(3))) == ([], GUESSING)


@pytest.mark.parametrize(
    "other",
    [{"received": 5000}, {"packets": 18, "received": 100}, {"dport": 21}, {"dst": FAR}, {"dport": 8080}],
    ids=str,
)
def test_other_connections_count_for_fewer_tries(other):
    assert kinds(tries(3, **other)) == []


def brief(count, score, **fields):
    return tries(count, score, **{"dport": 22, "packets": 6} | fields)


def test_a_session_too_brief_for_a_login_is_a_whole_try_at_even_odds():
    assert (kinds(brief(23, 0.5)), kinds(brief(26, 0.5))) == ([], GUESSING)
    assert (kinds(brief(46, 0.18)), kinds(brief(54, 0.18))) == ([], GUESSING)


@pytest.mark.parametrize(
    "other",
    [{"received": 7000}, {"dport": 3306, "received": 200}, {"dst": FAR}, {"validity": f.HAS_FLAGS | f.HAS_SHAPE}],
    ids=str,
)
def test_even_odds_count_for_nothing_elsewhere(other):
    assert kinds(brief(50, 0.5, **other)) == []


@pytest.mark.parametrize(
    ("after", "ends", "sent", "found"),
    [
        (1, (HOST, SERVER), 0, []),
        (1, (SERVER, HOST), 0, []),
        (200, (HOST, SERVER), 0, []),
        (300, (HOST, SERVER), 0, GUESSING),
        (1, (HOST, FAR), 0, GUESSING),
        (1, (HOST, SERVER), 500, GUESSING),
    ],
)
def test_ftp_sessions_are_honest_after_a_transfer(after, ends, sent, found):
    def ftp(ago):
        return calls(-ago, dport=21, received=500), calls(after - ago, *ends, 50_000, sent, 9000), tries(20, dport=21)

    assert kinds(*ftp(3 * HOUR)) == found
    assert kinds(*ftp(5 * HOUR)) == GUESSING


@pytest.mark.parametrize("port", [445, 5432])
def test_a_quick_burst_of_brief_sessions_counts_at_once_where_a_welcome_is_long(port):
    def sessions(gap, count):
        return calls(every(gap, count), dport=port, sent=150, received=200)

    assert kinds(sessions(0.1, 25)) == kinds(sessions(2, 38)) == []
    assert the_incident(sessions(0.1, 26)).flow_count == 26
    assert kinds(sessions(1, 35)) == GUESSING
    assert kinds(sessions(0.1, 40), calls(np.arange(7) / 2 + 0.25, dport=port, received=40_000)) == []
