from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import flowhawk
from flowhawk.alerts.policy import Policy
from flowhawk.engine.needs import needs_of
from flowhawk.engine.run import Run
from flowhawk.engine.stages import Alerter
from flowhawk.model.file import Part, load_model
from flowhawk.model.scorer import Scorer
from flowhawk.outputs.sink import Sink
from flowhawk.schema.tally import Tally
from flowhawk.sources.packets import Metering
from flowhawk.sources.source import Setup
from tests.capture.builders import ACK, packets, tcp, write_pcap
from tests.cli.running import browsing, scan, scan_among_browsing

SENT = sorted(scan_among_browsing() + scan(100, ports=200) + browsing(200))


class Told(Sink):
    def __init__(self):
        self.alerts = []

    def alert(self, alert):
        self.alerts.append((alert.incident, alert.update, alert.message, alert.reasons, round(alert.confidence, 3)))


def told(cuts, clock_runs):
    sink = Told()
    alerter = Alerter(Scorer(load_model()), Tally(), [sink], Policy())
    metering = Metering(Setup(needs_of(alerter.scorer)))

    def readings():
        for first, end in zip([0, *cuts], [*cuts, len(SENT)], strict=True):
            if clock_runs and first:
                yield from metering.advance(SENT[first].time)
            yield from metering.feed(packets(SENT[first:end]))
        yield from metering.flush()

    Run(alerter).read(readings(), in_order=True)
    alerter.end_timeline()
    return sink.alerts


@settings(max_examples=15)
@given(st.lists(st.integers(1, len(SENT) - 1), max_size=30, unique=True).map(sorted), st.booleans())
def test_batching_and_a_running_clock_change_no_alert(cuts, clock_runs):
    assert told(cuts, clock_runs) == told([], False) != []


def test_a_model_of_ended_flows_gets_them_in_order_of_start():
    hosts = load_model().hosts
    scorer = Scorer(replace(load_model(), rows=None, hosts=Part(hosts.graph, hosts.settings | {"looks": False})))
    sent = sorted(SENT + [tcp(second, sport=7, flags=ACK, size=10) for second in range(1, 110, 5)])
    metering = Metering(Setup(needs_of(scorer)))
    steps = [step for first in range(0, len(sent), 50) for step in metering.feed(packets(sent[first : first + 50]))]
    promised, starts = 0, []
    for reading in (*steps, *metering.flush()):
        if reading.flows:
            assert np.all(reading.flows.flows["start"] >= promised)
            starts += reading.flows.flows["start"].tolist()
        promised = reading.watermark or promised
    assert starts == sorted(starts)
    assert len(starts) == 80 + 800 + 1


def test_a_model_of_rows_gets_the_capture_in_its_own_dialect(tmp_path):
    capture, rows = write_pcap(tmp_path / "a.pcap", SENT), load_model().rows
    for dialect in rows.settings["dialects"][:2]:
        model = replace(load_model(), hosts=None, rows=Part(rows.graph, rows.settings | {"dialects": [dialect]}))
        flowhawk.flows(capture, dialect=dialect).write_parquet(tmp_path / "flows.parquet")
        direct, by_table = (flowhawk.detect(source, model=model) for source in (capture, tmp_path / "flows.parquet"))
        assert sorted(direct.verdicts["score"]) == pytest.approx(sorted(by_table.verdicts["score"]), abs=1e-4)


def test_a_model_that_packets_cannot_feed_refuses_them(tmp_path):
    rows = load_model().rows
    model = replace(load_model(), hosts=None, rows=Part(rows.graph, rows.settings | {"dialects": ["other"]}))
    with pytest.raises(flowhawk.InputError, match="cannot score a capture"):
        flowhawk.detect(write_pcap(tmp_path / "a.pcap", SENT), model=model)
