import numpy as np
import pytest

from flowhawk.alerts.policy import Policy
from flowhawk.outputs.store import database
from flowhawk.outputs.store.listing import since_time
from flowhawk.outputs.store.marks import marks, set_handled, set_status
from flowhawk.schema.errors import InputError
from flowhawk.schema.flow import DAY, HOUR, SECOND, UDP
from tests.outputs.builders import NOON, alert, by_host, flows, tally
from tests.outputs.store.builders import reading, store, store_sink, stored_ids

GUESSING = alert(family="brute-force", flows=flows(3, dport=22), ports=(22,), services=(("tcp/22", 9), ("tcp/21", 2)))


def mark(folder, incident, status):
    with reading(folder) as reader:
        return set_status(reader.connection, incident, status)


def policy_after_marking(folder, marked):
    store(folder, marked)
    mark(folder, marked.incident, "false")
    sink, policy = store_sink(folder), Policy()
    sink.policy(policy)
    sink.close(tally())
    return policy


def test_a_mark_silences_that_source_target_service_and_family_and_no_wider(tmp_path):
    policy = policy_after_marking(tmp_path, GUESSING)
    assert policy.silences(flows(dport=22), "brute-force")
    assert policy.silences(flows(dport=21), "brute-force")
    assert not policy.silences(flows(dport=22), "dos")
    reverse = {"source": "192.0.2.9", "target": "192.0.2.7"}
    for change in {"source": "192.0.2.70"}, {"target": "192.0.2.10"}, {"dport": 23}, {"protocol": UDP}, reverse:
        assert not policy.silences(flows(**{"dport": 22} | change), "brute-force"), change


def test_a_marked_scan_covers_all_ports_of_all_its_targets_and_no_others(tmp_path):
    swept = tuple(f"10.1.0.{n}" for n in range(30))
    policy = policy_after_marking(tmp_path, alert(targets=swept[:8], all_targets=swept))
    assert policy.silences(flows(target="10.1.0.29", dport=60000), "scan")
    assert not policy.silences(flows(target="10.1.0.30"), "scan")


def test_a_marked_tunnel_does_not_cover_other_domains_through_the_same_resolver(tmp_path):
    lookup = flows(dport=53, protocol=UDP)
    policy = policy_after_marking(
        tmp_path, alert(family="tunnel", flows=lookup, names=("av.example",), relays=("192.0.2.9",))
    )
    assert policy.silences(lookup, "tunnel", np.array([b"c2FtcGxl.av.example"]))
    assert not policy.silences(lookup, "tunnel", np.array([b"c2FtcGxl.evil.example"]))


def test_a_mark_covers_the_protocols_of_flows_that_the_alert_does_not_show(tmp_path):
    policy = policy_after_marking(tmp_path, alert(services=(("icmpv6", 9), ("ip-47", 2))))
    assert [bool(policy.silences(flows(protocol=number), "scan")) for number in (58, 47, 50)] == [True, True, False]


def test_a_running_sensor_takes_up_a_mark_counts_what_it_hides_and_drops_it_when_undone(tmp_path):
    sink, policy, counts, now = store_sink(tmp_path, live=True), Policy(), tally(), database.now()
    sink.policy(policy)
    sink.alert(GUESSING)
    mark(tmp_path, 77, "false")
    for seconds in 0, 10, 20:
        sink.tick(now + seconds * SECOND, counts)
        [(reason, mask)] = policy.silences(flows(4, dport=22), "brute-force").items()
        counts.skip(reason, int(mask.sum()))
    with reading(tmp_path) as reader:
        assert [(one.incident, one.hidden) for one in marks(reader.connection)] == [(77, 8)]
    mark(tmp_path, 77, "open")
    sink.tick(now + 21 * SECOND, counts)
    assert not policy.silences(flows(dport=22), "brute-force")
    sink.close(counts)


def test_only_open_incidents_count_against_a_host(tmp_path):
    def hosts():
        with reading(tmp_path) as reader:
            return [(story.host, len(story.links)) for story in reader.stories(9)]

    bots = [by_host(f"10.0.0.{n}", "bot", n, controllers=("203.0.113.9",)) for n in (1, 2)]
    store(tmp_path, *bots, by_host("10.0.0.1", "scan", 3))
    mark(tmp_path, 1, "false")
    store(tmp_path, bots[0])
    assert hosts() == [("10.0.0.2", 0), ("10.0.0.1", 0)]
    mark(tmp_path, 1, "open")
    assert hosts() == [("10.0.0.1", 1), ("10.0.0.2", 1)]
    with reading(tmp_path) as reader:
        set_handled(reader.connection, "10.0.0.1")
    assert (hosts(), stored_ids(tmp_path, status="handled")) == ([("10.0.0.2", 0)], [1, 3])


def test_a_handled_incident_opens_again_only_for_traffic_after_the_mark(tmp_path):
    store(tmp_path, alert())
    mark(tmp_path, 77, "handled")
    store(tmp_path, alert(end=NOON + DAY))
    assert stored_ids(tmp_path, status="open") == []
    store(tmp_path, alert(end=database.now() + SECOND))
    assert stored_ids(tmp_path, status="open") == [77]


def test_a_mark_outlives_its_incident_and_can_still_be_undone(tmp_path, monkeypatch):
    policy_after_marking(tmp_path, GUESSING)
    later = database.now() + 400 * DAY
    monkeypatch.setattr(database, "now", lambda: later)
    store(tmp_path)
    assert stored_ids(tmp_path) == []
    mark(tmp_path, 77, "open")
    with pytest.raises(InputError, match="there is no incident 77"):
        mark(tmp_path, 77, "open")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2h", NOON - 2 * HOUR),
        ("30 minutes ago", NOON - HOUR // 2),
        ("1.5D", NOON - 36 * HOUR),
        ("yesterday", NOON - 36 * HOUR),
        ("2017-07-04", NOON - 12 * HOUR),
        ("2017-07-04 12:00:00 UTC", NOON),
        ("2017-07-04T14:00+02:00", NOON),
    ],
)
def test_since(text, expected):
    assert since_time(text, NOON) == expected
