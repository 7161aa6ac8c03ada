"""State across runs over files. tests/sensor/test_restart.py has the live runs."""

import sqlite3
from contextlib import closing
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest

import flowhawk
from flowhawk.engine import state_files
from flowhawk.engine.state import KeptState
from flowhawk.engine.state_files import StateFiles, folder_name
from flowhawk.schema.tally import Tally
from flowhawk.sources.seen import SEEN_FILES, SEEN_PACKETS, SEEN_ROWS
from flowhawk.sources.source import Source
from tests.capture.builders import write_pcap
from tests.cli.running import SCANNER, scan, zeek_scan
from tests.outputs.builders import alert
from tests.tables.builders import zeek_tsv
from tests.tables.test_names import DNS

OTHER = "198.51.100.8"


@pytest.fixture
def state(tmp_path):
    return tmp_path / "kept" / "state"


@pytest.fixture
def logs(tmp_path):
    (folder := tmp_path / "logs").mkdir()
    (folder / "monday.log").write_text("".join(zeek_scan()))
    return folder


def sources(detection):
    return [source for listed in detection.alerts["sources"] for source in listed]


def saved(state):
    return state / folder_name("tables zeek") / "state.npz"


def test_files_keep_no_state_unasked(logs, state_home):
    flowhawk.detect(logs)
    assert not state_home.exists()


def test_the_same_file_again_is_shown_but_changes_nothing(logs, state):
    first = flowhawk.detect(logs, state=state)
    before = saved(state).read_bytes()
    (logs / "monday.log").rename(logs / "renamed.log")
    again = flowhawk.detect(logs, state=state)
    assert again.alerts["incident"].to_list() == first.alerts["incident"].to_list() != []
    assert saved(state).read_bytes() == before
    assert "an earlier run has read this input" in again.tally.notes[0]


def test_of_a_folder_only_the_new_files_and_rows_are_read(logs, state):
    flowhawk.detect(logs, state=state)
    (logs / "tuesday.log").write_text("".join(zeek_scan(86_400, OTHER)))
    second = flowhawk.detect(logs, state=state)
    assert (len(second.verdicts), second.tally.skipped[SEEN_FILES]) == (600, 1)
    with (logs / "tuesday.log").open("a") as log:
        log.writelines(zeek_scan(90_000, ports=250))
    third = flowhawk.detect(logs, state=state)
    assert (len(third.verdicts), third.tally.skipped[SEEN_ROWS]) == (250, 600)
    assert set(third.verdicts["Src IP"]) == {SCANNER}


def test_the_last_lookups_are_judged_and_a_grown_log_of_names_gives_only_its_new_ones(logs, state, tmp_path):
    (listed := tmp_path / "listed.txt").write_text("evil.example\n")
    lookups = [DNS | {"ts": 1900000000 + second, "query": "evil.example"} for second in range(5)]
    for count, new in (3, 3), (5, 2):
        (logs / "dns.log").write_bytes(zeek_tsv(lookups[:count]))
        run = flowhawk.detect(logs, state=state, intel=listed)
        assert run.tally.read["names"] == 2 * new and "listed" in run.alerts["family"]  # A query and its reply.


def test_of_a_capture_that_has_grown_only_the_new_packets_are_read(tmp_path, state):
    flowhawk.detect(write_pcap(tmp_path / "a.pcap", scan()), state=state)
    grown = flowhawk.detect(write_pcap(tmp_path / "a.pcap", scan() + scan(5000, OTHER)), state=state)
    assert set(grown.verdicts["Src IP"]) == {OTHER}
    assert grown.tally.skipped[SEEN_PACKETS] == len(scan())


def test_a_file_that_only_begins_alike_is_new(logs, state):
    flowhawk.detect(logs, state=state)
    (logs / "monday.log").write_text("".join(zeek_scan()[:300] + zeek_scan(5, OTHER)[300:]))
    assert len(flowhawk.detect(logs, state=state).verdicts) == 600


@pytest.mark.parametrize("cut", [0, 30, -30])
def test_a_damaged_state_is_set_aside(logs, state, cut):
    flowhawk.detect(logs, state=state)
    saved(state).write_bytes(damaged := saved(state).read_bytes()[:cut])
    again = flowhawk.detect(logs, state=state)
    assert sources(again) == [SCANNER] and "is damaged" in again.tally.notes[0]
    assert saved(state).with_name("unusable.npz").read_bytes() == damaged


def test_a_newer_state_is_refused_and_left_alone(logs, state):
    flowhawk.detect(logs, state=state)
    np.savez(saved(state), format=99)
    with pytest.raises(flowhawk.InputError, match="format 99 needs a newer flowhawk"):
        flowhawk.detect(logs, state=state)
    with np.load(saved(state)) as arrays:
        assert arrays["format"] == 99


def test_a_pickle_in_the_state_is_not_loaded(logs, state):
    flowhawk.detect(logs, state=state)
    np.savez(saved(state), format=1, **{"source/files": np.array([{}], object)})
    assert "is damaged" in flowhawk.detect(logs, state=state).tally.notes[0]


def test_a_state_has_one_user_at_a_time(logs, state, monkeypatch):
    monkeypatch.setattr(state_files, "LOCK_PATIENCE", 0)
    state.mkdir(parents=True)
    holder = StateFiles(state, "tables zeek")
    with pytest.raises(flowhawk.InputError, match="another flowhawk is using this state"):
        flowhawk.detect(logs, state=state)
    holder.close()
    assert sources(flowhawk.detect(logs, state=state)) == [SCANNER]


def test_history_carries_from_one_run_to_the_next(tmp_path, state):
    lines, whole = zeek_scan(ports=600), tmp_path / "whole.log"
    whole.write_text("".join(lines))
    for number, part in enumerate((lines[:5], lines[5:300], lines[300:])):
        (path := tmp_path / f"{number}.log").write_text("".join(part))
        last = flowhawk.detect(path, state=state)
    columns = ("incident", "message", "start", "flow_count")
    assert last.alerts.select(columns).rows() == flowhawk.detect(whole).alerts.select(columns).rows() != []


def test_the_store_has_an_incident_once_however_often_its_file_is_given(logs, state):
    for _ in range(2):
        flowhawk.detect(logs, state=state)
    with closing(sqlite3.connect(state / "incidents.sqlite")) as store:
        assert store.execute("SELECT count(*) FROM incidents").fetchone() == (1,)


def test_alerts_told_since_the_last_save_are_not_told_again(state):
    def run(*alerts):
        detector = Mock(tell=(told := []).append)
        with closing(StateFiles(state, "log a")) as files:
            kept = KeptState(files, Source(), Tally())
            kept.attach(detector, live=True)
            for one in alerts:
                detector.tell(one)
            kept.release()
        return [(one.update, one.status) for one in told]

    state.mkdir(parents=True)
    first = alert()
    second = replace(first, update=1, end=first.end + 1)
    assert run(first, second) == [(0, "open"), (1, "open")]
    assert run(first, second, replace(first, end=first.end + 2)) == [(2, "open")]
    assert run(first, replace(second, status="closed")) == [(3, "closed")]
