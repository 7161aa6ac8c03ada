"""A user's labels reach the channel model and the name model."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

pytest.importorskip("torch", reason="needs the [train] extra")

import flowhawk
from flowhawk.features.channel_inputs import SETTING
from flowhawk.features.domains import POPULAR, UNKNOWN
from flowhawk.model.names import encode_labels
from flowhawk.model.runtime import open_graph
from flowhawk.outputs.store.database import connect, store_path
from flowhawk.outputs.store.marks import set_status
from flowhawk.schema.flow import FLOW
from flowhawk.training.channels.collector import Found
from flowhawk.training.channels.site import _missed
from flowhawk.training.reading import Reading, open_tables, traffic_in
from tests.capture.builders import connection, write_pcap
from tests.capture.messages import datagram, question, response
from tests.training.builders import labelled_frame

QUICK = {"base": "default", "updates": 2, "quiet": True}
AGENT = {"dport": 8443, "exchange": (300, 200), "jitter": 0.1}
"""It looks like a bot, and the bundled model flags it."""
BOT = {"dport": 80, "exchange": (250, 2600), "jitter": 0.1}
STEALTHY = {"dport": 443, "exchange": (1400, 1400), "jitter": 1.5, "repeats": 9}
"""The bundled model misses it."""


@pytest.fixture(autouse=True)
def few_updates(monkeypatch):
    monkeypatch.setattr("flowhawk.training.channels.patch.UPDATES", 96)
    monkeypatch.setattr("flowhawk.training.channels.names_onward.UPDATES", 96)


def calls(host, target, dport, exchange, jitter, repeats=1):
    times = np.cumsum(60 * np.random.default_rng(host).lognormal(0, jitter, 40))
    source, name = f"192.168.1.{host}", f"sync-{host}.top".encode()
    sent = [
        datagram(question(name), 30000, 53, source, "192.168.1.1", 0),
        datagram(response(name, target), 53, 30000, "192.168.1.1", source, 0.01),
    ]
    for n, at in enumerate(times):
        sent += connection(at, source, target, 20000 + n, dport, [exchange] * repeats, 0.02 + n / 1e4)
    return sent


def capture(path, *parts):
    write_pcap(path, sorted(packet for part in parts for packet in part))
    return path


def bots(path, model=None, **options):
    return {*flowhawk.detect(path, model=model, **options).alerts.filter(family="bot")["sources"].list.first()}


def channels_only(model):
    """So that neither the host model nor the marks that the file keeps can explain a change."""
    return replace(flowhawk.load_model(), channels=model.channels)


def test_a_missed_bot_is_then_found_on_another_host_with_another_controller(tmp_path):
    (tmp_path / "rules.csv").write_text("src,label\n192.168.1.5,bot\n")
    first = capture(tmp_path / "a.pcap", calls(5, "203.0.113.5", **STEALTHY))
    later = capture(tmp_path / "b.pcap", calls(6, "198.51.100.6", **STEALTHY))
    model = flowhawk.train(first, labels=tmp_path / "rules.csv", **QUICK)
    assert (bots(later), bots(later, channels_only(model))) == (set(), {"192.168.1.6"})
    assert flowhawk.train(first, labels=tmp_path / "rules.csv", **QUICK | {"base": model}).channels == model.channels


def test_an_agent_marked_false_goes_quiet_on_other_hosts_and_bots_score_as_before(tmp_path):
    first = capture(tmp_path / "a.pcap", calls(5, "203.0.113.5", **AGENT))
    later = capture(tmp_path / "b.pcap", calls(6, "198.51.100.6", **AGENT), calls(7, "203.0.113.7", **BOT))
    incident = flowhawk.detect(first, state=tmp_path / "state").alerts.filter(family="bot")["incident"][0]
    with closing(connect(store_path(tmp_path / "state"))) as store:
        set_status(store, incident, "false")
    model = channels_only(flowhawk.train(first, state=tmp_path / "state", **QUICK))
    assert (bots(later), bots(later, model)) == ({"192.168.1.6", "192.168.1.7"}, {"192.168.1.7"})
    alone = capture(tmp_path / "c.pcap", calls(7, "203.0.113.7", **BOT))
    assert flowhawk.detect(alone, model=model).alerts.equals(flowhawk.detect(alone).alerts)


def test_a_new_model_learns_channels_too(tmp_path):
    (tmp_path / "rules.csv").write_text("src,label\n192.168.1.5,bot\n")
    first = capture(tmp_path / "a.pcap", calls(5, "203.0.113.5", **STEALTHY), calls(8, "198.51.100.8", **AGENT))
    model = flowhawk.train(first, labels=tmp_path / "rules.csv", updates=2, epochs=1, least_steps=0, quiet=True)
    assert (bots(first), bots(first, channels_only(model))) == ({"192.168.1.8"}, {"192.168.1.5"})


def test_which_channels_of_a_bot_are_taught():
    flows, settings = np.zeros(5, FLOW), np.zeros(5, SETTING)
    flows["src_lo"], settings["popularity"] = [1, 1, 2, 3, 3], [UNKNOWN, POPULAR, POPULAR, UNKNOWN, UNKNOWN]
    missed = _missed(Found(flows, settings, flows, np.arange(5)), np.ones(5, bool), passed=np.arange(5) == 4)
    assert missed.tolist() == [True, False, True, False, False]


def test_zeeks_logs_of_names_are_traffic_but_not_tables(tmp_path):
    ends = {"ts": 1.7e9, "uid": "C1", "id.orig_h": "10.0.0.1", "id.orig_p": 9, "id.resp_h": "10.0.0.2", "id.resp_p": 53}
    counts = dict.fromkeys(("orig_bytes", "resp_bytes", "orig_pkts", "resp_pkts"), 1)
    logs = {"conn.log": {"proto": "udp", "conn_state": "SF"} | counts, "dns.log": {"query": "example.com"}}
    for name, fields in logs.items():
        pl.DataFrame([ends | fields]).write_ndjson(tmp_path / name)
    tables = open_tables(given := [tmp_path / name for name in logs], Reading())
    assert [table.path.name for table in tables] == ["conn.log"] and traffic_in(given, tables) == given
    assert not open_tables(tmp_path, Reading())[0].tally.skipped
    with pytest.raises(flowhawk.InputError, match=r"give conn\.log too"):
        open_tables(given[1], Reading())


def domains(seed, count=150):
    """One generator joins two words and a year. Real names are two words."""
    words = ["mail", "shop", "news", "cloud", "water", "green", "market", "travel", "online", "garden", "home", "city"]
    pairs = ["".join(row) for row in np.random.default_rng(seed).choice(words, (2 * count, 2))]
    names = [f"www.{pair}{'-2019' * (n % 2)}.com" for n, pair in enumerate(pairs)]
    return pl.DataFrame({"Domain": names, "class": ["legit", "dga"] * count})


def test_a_list_of_domains_teaches_the_name_model_a_generator(tmp_path):
    domains(0).write_csv(tmp_path / "domains.csv", separator=";")
    bundled, model = flowhawk.load_model(), flowhawk.train(domains=tmp_path / "domains.csv", base="default", quiet=True)
    labels = {"labels": encode_labels([b"bookriver-2019", b"bookriver", b"qzkxwjvbqhdx"])}
    before, after = ((open_graph(one.names.graph).run(None, labels)[0] > 0.5).tolist() for one in (bundled, model))
    assert (before, after) == ([False, False, True], [True, False, True])
    assert model.provenance["names"]["after"] == {"detection_rate": 1, "false_alarm_rate": 0}
    assert (model.names.tables, model.hosts, model.channels) == (bundled.names.tables, bundled.hosts, bundled.channels)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("domain,label\nqzkx.com,dga\n", "0 real domains to learn from, and 50 of each are needed"),
        ("domain,label\n", "no row has both"),
        ("dga,qzkx.com\n", "has no header"),
    ],
)
def test_lists_that_cannot_teach_are_refused(tmp_path, text, cause):
    (tmp_path / "domains.csv").write_text(text)
    with pytest.raises(flowhawk.InputError, match=cause):
        flowhawk.train(domains=tmp_path / "domains.csv", base="default")
    with pytest.raises(flowhawk.InputError, match="add --from default"):
        flowhawk.train(labelled_frame(), domains=tmp_path / "domains.csv")
