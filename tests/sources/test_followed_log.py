"""A followed log must give the incidents that the same log gives as a file."""

import json
import time
from itertools import chain, takewhile

import pytest

import flowhawk
from flowhawk.engine.config import Config
from flowhawk.engine.needs import needs_of
from flowhawk.engine.run import Run
from flowhawk.engine.stages import Alerter
from flowhawk.model.file import load_model
from flowhawk.model.scorer import Scorer
from flowhawk.outputs.findings import Findings
from flowhawk.schema.tally import Tally
from flowhawk.sources.followed_log import FollowedLog
from flowhawk.sources.source import Setup
from tests.capture.builders import START
from tests.cli.running import SCANNER, zeek_line


class Heard(Findings):
    def __init__(self):
        super().__init__(keep=100)
        self.heard = []

    def names(self, names):
        self.heard += names["name"].tolist()


@pytest.fixture
def follow(monkeypatch):
    """Follow a log while (path, lines) pieces are written, one at each look."""

    def follow(log, pieces):
        pieces, done, sink = iter(pieces), [], Heard()

        def write(_seconds):
            path, lines = next(pieces, (log, None))
            with path.open("a") as file:
                file.writelines(lines or done.append(True) or ())

        monkeypatch.setattr("flowhawk.sources.followed_log.time.sleep", write)
        log.touch()
        alerter = Alerter(Scorer(load_model()), Tally(), [sink], Config().policy())
        source = FollowedLog(str(log), Setup(needs_of(alerter.scorer), config=Config(), stop=lambda: bool(done)))
        Run(alerter).read(source.read())
        alerter.end_timeline()
        source.close()
        return sink

    return follow


def scan_among_long_connections():
    """Zeek logs a connection when it ends, so every sixth row starts 20 minutes back."""
    probes = [zeek_line(2000 + n / 5, port=1 + n * 7919 % 10_000) for n in range(125)]
    lasting = [json.loads(zeek_line(800 + n, f"192.0.2.{20 + n}", 443, refused=False)) for n in range(25)]
    lasting = [json.dumps(record | {"duration": 1200.0}) + "\n" for record in lasting]
    return list(chain.from_iterable([*probes[5 * n : 5 * n + 5], lasting[n]] for n in range(25)))


@pytest.mark.parametrize("rows_at_once", [6, 1000])
@pytest.mark.parametrize("wild", [[], [zeek_line(90_000, "192.0.2.99", 443, refused=False)]], ids=["", "wild"])
def test_late_and_wild_rows_change_no_incident(follow, tmp_path, rows_at_once, wild):
    lines, log = scan_among_long_connections(), tmp_path / "conn.log"
    lines[59:59] = wild
    followed = follow(log, ((log, lines[at : at + rows_at_once]) for at in range(0, len(lines), rows_at_once)))
    # An id comes from the flow that opens the incident, and the order of the target's other flows can move that by one.
    as_file = flowhawk.detect(log).alerts["message"].to_list()
    assert [alert.message for alert in followed.incidents()] == as_file
    assert len(as_file) == 1 and f"{SCANNER} probed 125 ports" in as_file[0]


def test_names_come_from_zeek_logs_that_appear_beside_the_flows(follow, tmp_path):
    ends = {"ts": START / 1e6, "uid": "C", "id.orig_h": "192.0.2.20", "id.orig_p": 5000, "id.resp_h": "192.0.2.1"}
    records = {
        "dns": {"id.resp_p": 53, "proto": "udp", "query": "a.example", "qtype": 1},
        "ssl": {"id.resp_p": 443, "server_name": "b.example", "established": True},
        "http": {"id.resp_p": 80, "trans_depth": 1, "method": "GET", "host": "c.example"},
    }
    pieces = [(tmp_path / f"{kind}.log", [json.dumps(ends | record) + "\n"]) for kind, record in records.items()]
    assert follow(tmp_path / "conn.log", pieces).heard == [b"a.example", b"b.example", b"c.example"]


def test_names_come_from_suricatas_own_records(follow, tmp_path):
    ends = {"timestamp": "2026-03-01T10:00:00.000000+0000", "src_ip": "192.0.2.20", "dest_ip": "192.0.2.1"}
    records = [{"event_type": "stats"}, ends | {"event_type": "tls", "proto": "TCP", "tls": {"sni": "a.example"}}]
    log = tmp_path / "eve.json"
    assert follow(log, [(log, [json.dumps(record) + "\n"]) for record in records]).heard == [b"a.example"]


NFDUMP_HEADER = "ts,td,sa,da,sp,dp,pr,flg,ipkt,ibyt\n"


def nfdump_scan(ports):
    """Each refusal comes in the line before its probe, so a piece may end between the two."""
    for port in ports:
        start = f"2026-03-01 10:00:{port / 10:06.3f},0.000"
        yield f"{start},192.0.2.1,{SCANNER},{port},40000,TCP,.A.R..,1,40\n"
        yield f"{start},{SCANNER},192.0.2.1,40000,{port},TCP,....S.,1,44\n"


@pytest.mark.parametrize("rows_at_once", [7, 1000])
def test_a_growing_file_of_exports_is_paired_as_the_finished_one(follow, tmp_path, rows_at_once):
    lines, log = [NFDUMP_HEADER, *nfdump_scan(range(1, 61))], tmp_path / "flows.csv"
    followed = follow(log, ((log, lines[at : at + rows_at_once]) for at in range(0, len(lines), rows_at_once)))
    as_file = flowhawk.detect(log).alerts["message"].to_list()
    assert [alert.message for alert in followed.incidents()] == as_file
    assert as_file == [f"{SCANNER} probed 60 ports on 192.0.2.1 in 5.9 s; 60 were refused"]


def test_export_records_wait_across_a_restart_and_are_released_when_the_file_goes_quiet(tmp_path, monkeypatch):
    (log := tmp_path / "flows.csv").write_text("".join([NFDUMP_HEADER, *nfdump_scan([1, 2])][:-1]))
    now = [time.time_ns()]
    monkeypatch.setattr("flowhawk.tables.growing_exports.time.time_ns", lambda: now[0])

    def one_look(source):
        readings = takewhile(lambda reading: reading.watermark is None, source.read())
        return [row for each in readings if each.flows for row in each.flows.flows[["dport", "bwd_packets"]].tolist()]

    first, second = (FollowedLog(str(log), Setup(needs_of(Scorer(load_model())), config=Config())) for _ in range(2))
    assert one_look(first) == []
    second.restore(first.state())
    with log.open("a") as file:
        file.write([*nfdump_scan([2])][-1])
    assert one_look(second) == []
    now[0] += 5 * 10**9
    assert one_look(second) == [(1, 1), (2, 1)]
    first.close(), second.close()
