import logging
import os
import sys

import numpy as np
import pytest

from flowhawk.alerts.incidents import CLOSED_EARLY
from flowhawk.alerts.policy import Allow, Policy
from flowhawk.detectors.detection import GIVEN_UP
from flowhawk.exports.pairing import DOUBLES
from flowhawk.outputs import progress
from flowhawk.outputs.coverage import mark_label
from flowhawk.outputs.live import LiveSink
from flowhawk.outputs.terminal import MOST_INCIDENTS, TerminalSink, print_tally
from flowhawk.schema.flow import SECOND
from flowhawk.schema.names import HOST_NAME
from flowhawk.schema.tally import DROPPED
from flowhawk.tables.source import NOT_FLOWS
from tests.outputs import processes
from tests.outputs.builders import HOSTILE, NAMES, NOON, alert, by_host, flows, name_records, scored, suspect, tally


def pretend_terminal(monkeypatch):
    for stream in sys.stdout, sys.stderr:
        monkeypatch.setattr(stream, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "100")


def test_each_incident_is_shown_once_as_it_last_stood(capsys):
    sink, counts = TerminalSink(), tally(files=1, packets=2000, bytes=1_234_567)
    counts.skip("frames that are not IP", 4, "a.pcap, packet 9")
    counts.note("a.pcap is cut off")
    sink.alert(alert(message="the early state"))
    sink.alert(alert(update=1))
    sink.verdicts(scored([0, 2, 2]), NAMES, True)
    sink.close(counts)
    out, err = capsys.readouterr()
    assert out.splitlines() == [
        "Port scan  (scan, medium severity, confidence 97%)",
        "  what    192.0.2.7 probed 1,000 ports on 192.0.2.9 in 2 s; 996 were refused",
        "  when    2017-07-04 12:00:00 to 12:00:02 UTC",
        "  why     1,000 different ports",
        "          no payload",
        "  ATT&CK  T1046 Network Service Discovery",
        "  filter  ip.addr == 192.0.2.7 && ip.addr == 192.0.2.9",
        "",
        "1 incident in 3 flows: 1 scan.",
        "Verdicts  2 scan, 1 benign",
        "Read      1 file, 2,000 packets, 1.23 MB",
        "Skipped   4 frames that are not IP (first: a.pcap, packet 9)",
    ]
    assert err == "Note: a.pcap is cut off\n"


def test_own_hosts_come_first_and_noise_and_suspects_last(capsys):
    sink = TerminalSink()
    sink.names(name_records(HOST_NAME, ("10.0.0.8", "laptop")))
    sink.alert(alert(background=True, services=(("tcp/22", 1400), ("tcp/23", 9)), source_count=80, message="noise"))
    for number, host in enumerate(("10.0.0.5", "10.0.0.8")):
        sink.alert(by_host(host, "bot", number, controllers=("203.0.113.9",), next_step="Isolate it."))
    sink.alert(by_host("10.0.0.8", "scan", 3, start=NOON - SECOND))
    for one in suspect(), suspect(id=6, score=0.8, name=""), suspect(id=7, source="10.0.0.5", target="203.0.113.9"):
        sink.suspect(one)
    sink.close(tally())
    blocks = [block.splitlines() for block in capsys.readouterr().out.split("\n\n")]
    assert blocks[0] == [
        "Own hosts, the likeliest to be compromised first",
        "1. 10.0.0.8 (laptop)  (strong signs, 2 incidents)",
        "  story   2017-07-04 11:59:59  Scan: 10.0.0.8 did scan",
        "          2017-07-04 12:00:00  Bot: 10.0.0.8 did bot",
        "  next    Isolate it.",
    ]
    assert blocks[2] == ["Linked    2 hosts share the controller 203.0.113.9: 10.0.0.8, 10.0.0.5"]
    assert "  next    Isolate it." in blocks[5]
    assert blocks[-3][1:] == [
        "  what    noise",
        "  most to tcp/22 (1,400), tcp/23 (9)",
        "  from    192.0.2.7 and 79 more",
    ]
    assert blocks[-2][1:] == [
        "  0.80    10.0.0.7 to 203.0.113.5, port 443 (bot): every 61 s for 2 h",
        "  0.60    10.0.0.7 to poll.example (203.0.113.5), port 443 (bot): every 61 s for 2 h",
    ]
    assert blocks[-1][1] == "Look at 10.0.0.8 (laptop) first: Scan, Bot."


def test_a_live_run_ends_with_its_hosts_but_not_those_marked_false_meanwhile(capsys):
    sink, policy = LiveSink("eth0"), Policy()
    sink.policy(policy)
    sink.alert(by_host("10.0.0.5", "bot", 5))
    sink.alert(by_host("10.0.0.8", "scan", 8))
    policy.set_marks([Allow(sources=("10.0.0.5",), label=mark_label(5))])
    sink.close(tally())
    ending = capsys.readouterr().out.partition("Own hosts")[2]
    assert "1. 10.0.0.8" in ending
    assert "10.0.0.5" not in ending


def test_the_summary_says_what_was_hidden_and_what_was_not_read(capsys):
    silenced = {f"flagged flows that {label} silenced": 2 for label in ("mark 7", "mark 8", "the baseline")}
    sink = TerminalSink()
    sink.verdicts(scored([0]), NAMES, True)
    sink.close(tally(silenced | {"damaged packets": 90}, packets=100))
    assert capsys.readouterr().out.splitlines()[1:] == [
        "Much of the input was not scored: 90 damaged packets, 90.0% of the packets.",
        "Verdicts  1 benign",
        "Read      100 packets",
        "Skipped   90 damaged packets",
        "Hidden    4 flagged flows that incidents marked false silenced",
        "          2 flagged flows that the baseline silenced",
    ]


def test_evictions_and_duplicates_are_not_called_unread_input(capsys):
    sink = TerminalSink()
    sink.verdicts(scored([0]), NAMES, True)
    sink.close(tally({GIVEN_UP.format("weak counts"): 900, CLOSED_EARLY: 80, DOUBLES: 50, NOT_FLOWS: 40}, rows=100))
    lines = capsys.readouterr().out.splitlines()
    assert [line[:8].strip() for line in lines[1:]] == ["Verdicts", "Read", "Skipped", "", "Evicted"]
    assert lines[-1] == "Evicted   from full tables: 900 weak counts, 80 small incidents"


def test_thousands_of_one_kind_are_counted_and_hide_no_other(capsys):
    sink = TerminalSink()
    sink.alert(alert(incident=-1, family="bot", kind="Check-ins", signature_id=1000009, severity=3, flow_count=9))
    for number in range(2000):
        sink.alert(alert(incident=number))
    sink.close(tally())
    out = capsys.readouterr().out
    assert out.count("  what ") == MOST_INCIDENTS
    assert "Check-ins" in out
    assert "Not shown: 1,901 lesser incidents" in out


def test_many_notes_do_not_bury_the_result(capsys):
    counts = tally()
    for number in range(30):
        counts.note(f"{number}.pcap is cut off")
    TerminalSink(stdout_taken=True).close(counts)
    lines = capsys.readouterr().err.splitlines()
    assert [line.split()[0] for line in lines] == ["Note:"] * 30 + ["No", "Read", "Skipped", "See"]


def test_zero_flows_is_said_with_the_cause(capsys):
    counts = tally({"frames that are not IP": 12}, packets=12)
    TerminalSink().close(counts)
    print_tally(counts)
    for text in capsys.readouterr():
        assert text.startswith("No flows: nothing in the input could be used. Skipped 12 frames that are not IP.")


def test_attack_rows_without_addresses_are_never_called_quiet(capsys):
    sink = TerminalSink(stdout_taken=True)
    sink.verdicts(scored([0, 1, 2, 3]), NAMES, False)
    sink.close(tally(rows=4))
    out, err = capsys.readouterr()
    assert out == ""
    assert err.startswith("2 of 3 flows look like attacks.\n3 rows had no addresses")


@pytest.mark.parametrize("on_terminal", [False, True])
@pytest.mark.parametrize("make", [TerminalSink, lambda: LiveSink(HOSTILE)])
def test_text_from_files_stays_text(capsys, monkeypatch, make, on_terminal):
    if on_terminal:
        pretend_terminal(monkeypatch)
    sink, counts = make(), tally({HOSTILE: 1})
    counts.note(HOSTILE)
    sink.alert(alert(family=HOSTILE, kind=HOSTILE, message=HOSTILE, reasons=(HOSTILE,)))
    sink.tick(NOON, counts)
    sink.close(counts)
    shown = "".join(capsys.readouterr())
    assert "\x1b[2J" not in shown
    assert r"[bold red]\x1b[2J\n\udc96" in shown


def test_a_closed_pipe_is_quiet_and_a_plain_run_imports_no_rich():
    reader, writer = os.pipe()
    os.close(reader)
    code = """
from flowhawk.outputs.terminal import TerminalSink
sink = TerminalSink(10)
sink.progress(5)
sink.alert(alert())
sink.close(tally())
assert not {"rich", "polars", "jinja2"} & set(sys.modules)
"""
    result = processes.run(code, stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(("on_terminal", "expected"), [(False, "[a]: 2 MB of 8 MB (25%)"), (True, "2.0/8.0 MB")])
def test_progress_goes_to_standard_error(capsys, monkeypatch, on_terminal, expected):
    if on_terminal:
        pretend_terminal(monkeypatch)
    monkeypatch.setattr(progress, "BAR_AFTER", 0)
    monkeypatch.setattr(progress, "LINE_EVERY", 0)
    with progress.Progress("[a]", 8_000_000) as shown:
        shown.update(2_000_000)
    out, err = capsys.readouterr()
    assert out == ""
    assert expected in err


def test_a_live_run_prints_plain_lines_as_things_happen(capsys):
    sink, counts = LiveSink("eth0"), tally({DROPPED: 5})
    sink.alert(alert(update=2))
    logging.getLogger("flowhawk").warning("eth0 is down")
    for second in range(12):
        sink.tick(NOON + second * SECOND, counts)
        counts.skip(DROPPED)
    out, err = capsys.readouterr()
    sink.close(counts)
    [line] = out.splitlines()
    assert line.startswith("2017-07-04 12:00:02 UTC Port scan (scan, medium severity, confidence 97%, T1046, update 2)")
    assert [line.split(" UTC ")[1] for line in err.splitlines()] == [
        "Watching eth0",
        "eth0 is down",
        f"5 {DROPPED}; 5 in all",
        f"10 {DROPPED}; 15 in all",
    ]


def test_the_live_view_has_rates_drops_hosts_and_alerts(capsys, monkeypatch):
    pretend_terminal(monkeypatch)
    sink = LiveSink("eth0")
    sink.tick(NOON, tally())
    sink.traffic(flows(4321, source="198.51.100.5"), np.ones(4321, bool))
    sink.alert(alert())
    capsys.readouterr()
    sink.tick(NOON + 2 * SECOND, tally({DROPPED: 678}, packets=24_600))
    view = capsys.readouterr().err
    sink.close(tally())
    for expected in "12.3k", "678", "198.51.100.5", "4,321", "probed 1,000 ports":
        assert expected in view


def test_an_incident_from_an_earlier_run_is_said_to_be_one(capsys):
    sink = TerminalSink()
    for told in alert(incident=1), alert(incident=1, update=1), alert(incident=2, update=3, status="closed"):
        sink.alert(told)
    sink.close(tally(files=1))
    assert "1 incident began in an earlier run.\n" in capsys.readouterr().out
