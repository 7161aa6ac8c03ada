import threading

import pytest

import flowhawk
from flowhawk.engine import read_ahead
from flowhawk.sources.finding import DEMO_CAPTURE
from flowhawk.sources.source import Reading


@pytest.fixture
def cores(monkeypatch):
    return lambda count: monkeypatch.setattr(read_ahead, "cores", lambda: count)


@pytest.mark.parametrize("as_table", [False, True])
def test_more_threads_change_no_alert_and_no_verdict(cores, monkeypatch, tmp_path, as_table):
    source = tmp_path / "flows.csv" if as_table else DEMO_CAPTURE
    if as_table:
        flowhawk.flows(DEMO_CAPTURE).write_csv(source)
    monkeypatch.setattr("flowhawk.tables.sorting.BATCH_RECORDS", 100)
    monkeypatch.setattr("flowhawk.capture.reader.CHUNK", 1 << 16)
    monkeypatch.setattr("flowhawk.engine.file_run.WORTH_A_BATCH", 100)
    cores(1)
    one = flowhawk.detect(source)
    cores(2)
    two = flowhawk.detect(source)
    assert len(one.alerts) and one.alerts.equals(two.alerts) and one.verdicts.equals(two.verdicts)


def test_a_fault_of_the_reader_comes_after_what_it_read_and_ends_its_thread(cores):
    def readings():
        yield Reading(watermark=1)
        assert threading.current_thread() is not threading.main_thread()
        raise flowhawk.InputError("damaged")

    cores(2)
    with read_ahead.second_thread() as ahead:
        coming = ahead(readings(), 2)
        assert next(coming).watermark == 1
        with pytest.raises(flowhawk.InputError):
            next(coming)
    assert not any(thread.name.startswith("ahead") for thread in threading.enumerate())
