import os
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowhawk.alerts.policy import Allow, Policy
from flowhawk.alerts.stories import Stories
from flowhawk.outputs.store import database, pending
from flowhawk.outputs.store.activity import ALL_TRAFFIC
from flowhawk.outputs.store.sink import EVICTED, UNSTORED
from flowhawk.schema.errors import InputError
from flowhawk.schema.families import ALERT_FAMILIES
from flowhawk.schema.flow import DAY, MINUTE, SECOND
from flowhawk.schema.names import ANSWER, HOST_NAME
from flowhawk.schema.tally import DROPPED
from tests.outputs.builders import HOSTILE, NOON, alert, by_host, flows, name_records, suspect, tally
from tests.outputs.store.builders import reading, store, store_sink, stored_ids


def test_an_incident_comes_back_as_it_last_stood(tmp_path):
    last = by_host("10.0.0.8", HOSTILE, 1, update=1, names=(HOSTILE,), controllers=(HOSTILE,), services=(("icmp", 3),))
    store(tmp_path, replace(last, update=0, message="early"), last)
    store(tmp_path, replace(last, end=NOON, message="a sensor that is behind"))
    with reading(tmp_path) as reader:
        stored = reader.incident(1)
    assert replace(stored.alert, flows=None) == replace(last, flows=None)
    assert np.array_equal(stored.alert.flows, last.flows)
    assert (stored.status, stored.sensor) == ("open", "eth0")


def test_an_incident_is_from_the_last_run_that_saw_its_traffic(tmp_path):
    store(tmp_path, first := alert(incident=1), title="monday")
    for title, end, sensor in ("tuesday", first.end, "monday"), ("wednesday", first.end + 1, "wednesday"):
        store(tmp_path, replace(first, update=1, end=end), title=title)
        with reading(tmp_path) as reader:
            assert reader.incident(1).sensor == sensor


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes")
def test_only_the_owner_can_read_it(tmp_path):
    sink = store_sink(tmp_path / "state")
    sink.alert(alert())
    modes = [path.stat().st_mode & 0o777 for path in (tmp_path / "state", *(tmp_path / "state").iterdir())]
    sink.close(tally())
    assert modes == [0o700, 0o600, 0o600, 0o600]


@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(1, 4), st.sampled_from(ALERT_FAMILIES[:5]), st.integers(1, 3)), max_size=40))
def test_the_store_ranks_hosts_as_a_run_does(tmp_path_factory, drawn):
    folder, stories = tmp_path_factory.mktemp("state"), Stories()
    alerts = [
        by_host(f"10.0.0.{host}", family, at, confidence=0.3 * sure, controllers=(f"{sure}.example",))
        for at, (host, family, sure) in enumerate(drawn)
    ]
    store(folder, *alerts)
    for one in alerts:
        stories.add(one)
    with reading(folder) as reader:
        assert [replace(story, links=()) for story in reader.stories(9)] == [
            replace(story, links=()) for story in stories.ranked(9)
        ]


def test_incidents_are_found_by_any_host_port_domain_or_name(tmp_path):
    swept = tuple(f"10.1.0.{n}" for n in range(30))
    sink = store_sink(tmp_path)
    sink.names(name_records(HOST_NAME, ("10.1.0.29", "printer")))
    sink.alert(alert(incident=1, sources=("192.0.2.5",), targets=swept[:8], all_targets=swept, ports=(22,)))
    sink.alert(alert(incident=2, sources=("192.0.2.54",), names=("a.evil.example",), ports=(222,)))
    sink.alert(alert(incident=3, sources=("2001:db8::1",), names=("devil.example",), end=NOON + DAY))
    sink.close(tally())
    expected = {"192.0.2.5": [1], "10.1.0.29": [1], "Printer": [1], "22": [1], "192.0.2.48/28": [2], "%": []}
    expected |= {"evil.example": [2], "2001:db8::/32": [3]}
    assert {term: stored_ids(tmp_path, terms=(term,)) for term in expected} == expected
    assert stored_ids(tmp_path, since=NOON + MINUTE) == [3]


def test_several_sensors_start_and_write_at_once(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: store(tmp_path, *(alert(incident=10 * k + n) for k in range(30))), range(4)))
    assert len(stored_ids(tmp_path)) == 120


def test_a_locked_store_never_holds_up_a_live_sensor_and_loses_only_past_its_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(pending, "MOST", 3)
    sink, counts = store_sink(tmp_path, live=True), tally()
    with reading(tmp_path) as other, database.transaction(other.connection):
        began = time.monotonic()
        for number in range(5):
            sink.alert(alert(incident=number))
        sink.tick(NOON, counts)
        assert time.monotonic() - began < database.PATIENCE / 2
        assert stored_ids(tmp_path) == []
    sink.tick(NOON + SECOND, counts)
    assert stored_ids(tmp_path) == [2, 3, 4]
    sink.close(counts)
    assert counts.skipped == {UNSTORED: 2}
    assert sink.failure().endswith(f"2 {UNSTORED}")


def test_age_counts_from_when_an_incident_was_stored(tmp_path, monkeypatch):
    today = database.now()
    for days, number in (31, 1), (29, 2), (0, 3):
        monkeypatch.setattr(database, "now", lambda days=days: today - days * DAY)
        store(tmp_path, by_host(f"10.0.0.{number}", "bot", number), store_days=30)
    with reading(tmp_path) as reader:
        assert [story.host for story in reader.stories(9)] == ["10.0.0.2", "10.0.0.3"]
    assert stored_ids(tmp_path) == [2, 3]


def test_the_size_limit_spares_own_hosts_and_counts_what_goes(tmp_path):
    noise = [alert(incident=n, end=NOON + DAY + n, message="x" * 9000) for n in range(1, 300)]
    counts = store(tmp_path, by_host("10.0.0.8", "bot", 0), *noise, store_megabytes=1)
    kept = stored_ids(tmp_path)
    assert (kept[0], kept[-1], counts.skipped[EVICTED]) == (0, 299, 300 - len(kept))
    assert 700_000 < sum(path.stat().st_size for path in tmp_path.iterdir()) <= 1 << 20


def test_a_file_that_is_not_a_store_of_this_version_is_refused_and_left_alone(tmp_path, caplog):
    store(tmp_path, alert())
    path = tmp_path / database.FILE_NAME
    for change, cause in ("user_version = 99", "needs a newer flowhawk"), ("application_id = 1", "not flowhawk's"):
        with closing(sqlite3.connect(path)) as connection:
            connection.execute(f"PRAGMA {change}")
        with pytest.raises(InputError, match=cause):
            store_sink(tmp_path)
    path.write_text("my notes")
    with pytest.raises(InputError, match="not a database"):
        store_sink(tmp_path)
    store(tmp_path, alert(), live=True)
    assert "Incidents are not stored" in caplog.text
    assert path.read_text() == "my notes"


def test_suspects_are_ranked_and_leave_when_they_become_incidents(tmp_path):
    sink = store_sink(tmp_path)
    for one in suspect(id=1), suspect(id=2, source="10.0.0.2"), suspect(id=3, score=0.7, source="10.0.0.3"):
        sink.suspect(one)
    sink.alert(by_host("10.0.0.2", "bot", 9, targets=("203.0.113.5",)))
    sink.close(tally())
    with reading(tmp_path) as reader:
        assert reader.suspects(9) == [suspect(id=3, score=0.7, source="10.0.0.3"), suspect(id=1)]


def test_a_host_has_its_best_name_and_its_traffic_from_before_the_incident(tmp_path):
    for _ in range(2):  # Reading the same traffic again does not double it.
        sink = store_sink(tmp_path)
        sink.policy(Policy(hosts={"10.0.0.8": "reception"}))
        sink.names(name_records(ANSWER, ("10.0.0.8", "pc8.example"), ("10.0.0.9", "pc9.example")))
        sink.traffic(flows(3, "10.0.0.8", fwd_bytes=10), np.zeros(3, bool))
        sink.traffic(flows(4, "10.0.0.9"), np.zeros(4, bool))
        sink.tick(database.now(), tally())
        sink.traffic(flows(2, "192.0.2.1", "10.0.0.8", start=NOON + MINUTE, fwd_bytes=7), np.ones(2, bool))
        sink.alert(by_host("10.0.0.8", "bot", 1))
        sink.close(tally())
    with reading(tmp_path) as reader:
        assert [reader.name(f"10.0.0.{n}") for n in (8, 9, 10)] == ["reception", "pc9.example", ""]
        assert reader.activity("10.0.0.8", 0, NOON + DAY) == [(NOON, 3, 0, 30, 0), (NOON + MINUTE, 2, 2, 0, 14)]
        assert reader.activity("10.0.0.9", 0, NOON + DAY) == []
        assert reader.activity(ALL_TRAFFIC, 0, NOON)[0][1] == 7


def test_health_tells_running_from_dropping_silent_lost_and_stopped(tmp_path):
    def health(time, **counts):
        sink.tick(now + time, tally({DROPPED: counts.pop("drops", 0)}, **counts))
        with reading(tmp_path) as reader:
            return reader.sensors()[0]

    sink, now = store_sink(tmp_path, live=True), database.now()
    sink.policy(Policy((Allow("10.0.0.50"),)))
    health(0)
    sink.traffic(flows(50), np.zeros(50, bool))
    running = health(10 * SECOND, packets=3000)
    assert (running.packet_rate, running.flow_rate, running.allowed) == (300, 5, ("everything from 10.0.0.50",))
    assert running.condition(now + 20 * SECOND) == ("running", "good")
    assert running.condition(now + 2 * MINUTE) == ("not responding", "bad")
    assert health(20 * SECOND, packets=6000, drops=500).condition(now + 20 * SECOND)[0] == "dropping packets"
    assert health(20 * MINUTE).condition(now + 20 * MINUTE)[0] == "seeing no traffic"
    sink.close(tally())
    with reading(tmp_path) as reader:
        assert [reader.sensors()[0].condition(now + days * DAY)[1] for days in (0, 8)] == ["bad", "neutral"]
