import numpy as np
import pytest

from flowhawk.outputs.report import ReportSink
from flowhawk.outputs.study import write_study
from flowhawk.schema.flow import IPV4_PREFIX, SECOND
from flowhawk.schema.names import HOST_NAME
from tests.browsing import assert_legible_on_a_phone, click, shown
from tests.outputs.builders import (
    HOSTILE,
    NAMES,
    NOON,
    alert,
    by_host,
    flows,
    name_records,
    scored,
    study,
    study_run,
    suspect,
    tally,
)

FLOOD = alert(
    incident=78,
    family="dos",
    kind="HTTP flood",
    signature_id=1000010,
    severity=1,
    message="192.0.2.70 sent 900 requests to 192.0.2.80",
    sources=("192.0.2.70",),
    targets=("192.0.2.80",),
    start=NOON + 5 * SECOND,
    end=NOON + 9 * SECOND,
)


def write(path, alerts, counts=None, sources=("/home/me/monday.pcap",)):
    sink = ReportSink(path, sources)
    for source, target, verdict in ("7", "9", 2), ("70", "80", 3), ("100", "80", 0):
        traffic = flows(50, f"192.0.2.{source}", f"192.0.2.{target}")
        sink.verdicts(scored([verdict] * 50), NAMES, True)
        sink.traffic(traffic, np.full(50, verdict > 0))
    for one in alerts:
        sink.alert(one)
    sink.close(counts or tally({"frames that are not IP": 4}, packets=300))
    return path


@pytest.fixture
def report(tmp_path):
    return write(tmp_path / "report.html", [alert(), FLOOD])


@pytest.fixture
def study_report(tmp_path):
    write_study(
        study(study_run(), study_run(architecture="cnn-gru", predict_seconds=90, bytes=9_000_000)),
        tmp_path / "study.html",
    )
    return tmp_path / "study.html"


def test_the_page_has_the_verdict_reasons_flows_and_skips(report):
    page = report.read_text()
    for text in "2 incidents in 150 flows", "1,000 different ports", "192.0.2.7:40000", "4 frames that are not IP":
        assert text in page
    assert "monday.pcap" in page
    assert "The gravest: 192.0.2.70 sent 900 requests" in page


def test_the_worst_input_stays_under_5_mb(tmp_path):
    long, counts = '"' * 5000, tally()
    sink = ReportSink(tmp_path / "report.html", [long] * 1000)
    times = np.sort(np.random.default_rng(0).integers(0, 2**57, 100_000))
    sink.traffic(flows(100_000, start=times, src_lo=IPV4_PREFIX + np.arange(100_000)), times % 2 == 0)
    for number in range(900):
        sink.alert(alert(incident=number, kind=f"{number}{long}", message=long))
        counts.note(f"{number}{long}")
    sink.close(counts)
    assert (tmp_path / "report.html").stat().st_size < 5_000_000
    assert "900 incidents" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(("verdicts", "headline"), [([], "No flows: the input"), ([0, 2, 3], "2 of 3 flows look like")])
def test_a_run_without_addresses_has_verdicts_and_no_timeline(tmp_path, verdicts, headline):
    sink = ReportSink(tmp_path / "report.html", ["a.csv"])
    sink.verdicts(scored(verdicts), NAMES, False)
    sink.close(tally())
    assert f"<h1>{headline}" in (tmp_path / "report.html").read_text()
    assert "<h2>Timeline" not in (tmp_path / "report.html").read_text()


def test_filters_narrow_incidents_hosts_and_the_timeline(browser, report):
    browser.get(report.as_uri())
    assert shown(browser, "h3") == ["1. Port scan", "2. HTTP flood"]
    browser.find_element("id", "search").send_keys("192.0.2.7")
    assert (shown(browser, "h3"), shown(browser, ".hosts .address")) == (["1. Port scan"], ["192.0.2.7"])
    click(browser, "#clear")
    click(browser, "button[data-family=dos]")
    assert (shown(browser, "h3"), shown(browser, "#incidents-shown")) == (["2. HTTP flood"], ["1 of 2 match"])
    click(browser, ".timeline a.faded")
    assert len(shown(browser, "h3")) == 2
    click(browser, "tr[data-address='192.0.2.80'] .address")
    assert shown(browser, "h3") == ["2. HTTP flood"]
    click(browser, "#clear")
    click(browser, "option[value='1']")
    assert shown(browser, "h3") == ["2. HTTP flood"]
    click(browser, "#incident-2 summary")
    assert len(shown(browser, "#incident-2 tbody tr")) == 10


def test_the_page_opens_with_own_hosts_and_lists_noise_and_suspects_apart(browser, tmp_path):
    sink = ReportSink(tmp_path / "report.html", ["a.pcap"])
    sink.names(name_records(HOST_NAME, ("10.0.0.8", "laptop")))
    sink.alert(alert(background=True, kind="Background scans", services=(("tcp/22", 1400), ("tcp/23", 9))))
    sink.alert(FLOOD)
    for number, host in enumerate(("10.0.0.5", "10.0.0.8")):
        sink.alert(by_host(host, "bot", number, controllers=("bad.example",), next_step="Isolate it."))
    sink.alert(by_host("10.0.0.8", "scan", 3, start=NOON - SECOND))
    sink.suspect(suspect())
    sink.close(tally())
    browser.get((tmp_path / "report.html").as_uri())
    assert shown(browser, ".summary") == ["Look at 10.0.0.8 (laptop) first: Scan, Bot."]
    assert shown(browser, "h3")[:2] == ["10.0.0.8 laptop", "10.0.0.5"]
    assert shown(browser, ".story:first-of-type :is(.steps a, .linked, .next)") == [
        "Scan",
        "Bot",
        "Shares the controller bad.example with 10.0.0.5",
        "Next Isolate it.",
    ]
    assert shown(browser, "section :is(h3, .services .number)") == ["5. Background scans", "1,400", "9"]
    assert shown(browser, ".suspects .reasons") == ["every 61 s for 2 h"]
    assert not [text for text in shown(browser, "a") if "laptop" in text or ".example" in text]


def test_names_from_files_stay_text_and_nothing_is_fetched(browser, tmp_path):
    counts = tally({HOSTILE: 1})
    counts.note(HOSTILE)
    words = dict.fromkeys(["family", "kind", "message", "technique", "technique_name", "wireshark_filter"], HOSTILE)
    write(tmp_path / "a.html", [alert(reasons=(HOSTILE,), **words)], counts, [HOSTILE])
    write_study(study(*[study_run(HOSTILE, HOSTILE, (HOSTILE, "b"))] * 2, title=HOSTILE), tmp_path / "b.html")
    for name in "a.html", "b.html":
        browser.get((tmp_path / name).as_uri())
        assert "<img src=x" in shown(browser, "h1")[0]
        assert not browser.find_elements("css selector", "img, [onerror]")
        assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
        assert browser.get_log("browser") == []


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_pages_are_legible_in_both_schemes_and_fit_a_phone(browser, report, study_report, scheme):
    for page in report, study_report:
        assert_legible_on_a_phone(browser, page.as_uri(), scheme)


def test_a_study_shows_its_tables_and_figures(browser, study_report):
    browser.get(study_report.as_uri())
    assert "Tuesday 98.73 94.74" in shown(browser, "tr")
    assert shown(browser, ".confusion tbody td") == ["900", "100", "0", "900"]
    titles = {"Prediction time against input size", "Accuracy against prediction time", "Loss by epoch", "any attack"}
    assert titles <= set(shown(browser, "figcaption b"))


def test_a_study_leaves_out_undefined_figures(tmp_path):
    history = [{"epoch": 1, "loss": float("nan"), "accuracy": 1.0, "validation_loss": None}]
    curves = {"any attack": {"recall": [], "precision": [], "average_precision": None}}
    run = study_run(history=history, curves=curves, accuracy=None, train_seconds=None, predict_seconds=0)
    write_study(study(run, run), tmp_path / "study.html")
    page = (tmp_path / "study.html").read_text()
    assert "Accuracy by epoch" in page
    assert "Loss by epoch" not in page
    assert "None" not in page


def test_an_incident_that_ended_before_the_run_does_not_stretch_its_timeline(tmp_path):
    old = alert(update=1, start=NOON - 10**8 * SECOND, end=NOON - 10**8 * SECOND)
    assert "days, and each row" not in write(tmp_path / "report.html", [old, FLOOD]).read_text()
