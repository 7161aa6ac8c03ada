from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowhawk.alerts.distinct import Distinct
from flowhawk.alerts.policy import Allow, Policy
from flowhawk.features.counts import keyed
from flowhawk.schema.flow import HAS_SIZES, SECOND
from tests.capture.builders import START, connection, tcp, udp
from tests.model.builders import browsing, detect, flood, incidents_of, mixed, scan, snapshots

TRAFFIC = mixed(browsing(), scan(20, ports=range(1, 401), step=0.2), flood(40, 400))


def test_browsing_raises_nothing():
    assert incidents_of(browsing()) == []


def test_a_scan_is_one_explained_sentence():
    (alert,) = incidents_of(mixed(browsing(), scan(30, src="192.0.2.7", step=0.002)))
    assert (alert.family, alert.kind, alert.technique) == ("scan", "Port scan", "T1046")
    assert 995 <= alert.port_count <= 1000
    ports = f"{alert.port_count:,}"
    assert alert.message == f"192.0.2.7 probed {ports} ports on 192.0.2.9 in 2 s; {ports} were refused"
    assert alert.reasons
    assert 0.5 < alert.confidence < 1


def test_a_sweep_of_one_port_is_named_so():
    sweep = snapshots(
        [tcp(n * 0.01, dst=f"2001:db8::{n + 1:x}", src="2001:db8:1::7", dport=445, flags=2) for n in range(250)]
    )
    (alert,) = incidents_of(sweep)
    assert (alert.family, alert.kind, alert.ports) == ("scan", "Host sweep", (445,))


def test_a_flood_from_many_sources_is_one_incident_about_its_target():
    (alert,) = incidents_of(flood(count=1500, sources=[f"198.18.{n // 200}.{n % 200}" for n in range(500)]))
    assert (alert.family, alert.targets, alert.source_count) == ("dos", ("192.0.2.9",), 500)
    assert alert.message.startswith("500 sources flooded port 80 on 192.0.2.9")


def test_rows_whose_protocol_a_meter_could_not_read_are_no_evidence():
    flows = flood(count=3000)
    flows["protocol"] = 0
    assert incidents_of(flows)
    flows["validity"] = HAS_SIZES
    assert not incidents_of(flows)


def test_an_earlier_visitor_is_not_blamed_for_a_flood():
    visits = snapshots(
        [p for n in range(5) for p in connection(n * 3, "192.0.2.20", sport=1000 + n, exchanges=((80, 850),))]
    )
    (alert,) = incidents_of(mixed(visits, flood(60)))
    assert alert.sources == ("192.0.2.66",)


def test_a_long_incident_gets_a_few_updates():
    alerts = detect(scan(ports=range(1, 9001), step=2))[2]
    assert len({alert.incident for alert in alerts}) == 1
    assert [alert.update for alert in alerts] == [0, 1, 2, 3]
    assert alerts[0].end < START + 120 * SECOND
    assert alerts[-1].port_count > 8900


def test_a_scan_that_comes_back_the_next_day_is_a_new_incident():
    assert len(incidents_of(mixed(scan(0), scan(4000)))) == 1
    assert len(incidents_of(mixed(scan(0), scan(86_400)))) == 2


@settings(max_examples=10)
@given(st.lists(st.integers(0, len(TRAFFIC)), max_size=30))
def test_batching_changes_no_alert(cuts):
    whole, cut = (
        [replace(a, flows=a.flows["start"].tolist(), strength=()) for a in detect(TRAFFIC, c)[2]] for c in ((), cuts)
    )
    assert len(whole) >= 3
    assert cut == whole


@pytest.mark.parametrize(
    ("allow", "left"),
    [
        (Allow("192.0.2.1"), {"dos"}),
        (Allow("192.0.2.9"), {"dos", "scan"}),
        (Allow("192.0.2.9", side="target"), set()),
        (Allow("192.0.2.0/24", families=("scan",)), {"dos"}),
        (Allow(ports=(80,)), {"scan"}),
    ],
)
def test_the_allow_list(allow, left):
    assert {alert.family for alert in incidents_of(TRAFFIC, policy=Policy((allow,)))} == left


def test_an_attack_from_home_is_graver():
    (outside,), (inside,) = (incidents_of(scan(), policy=Policy(home=(net,))) for net in ("10.0.0.0/8", "192.0.2.0/24"))
    assert inside.severity == outside.severity - 1


def test_distinct_is_exact_for_few_and_close_for_many():
    for count, error in ((50_000, 0), (2_000_000, 0.02)):
        distinct = Distinct(np.dtype("i8"))
        for batch in np.array_split(np.arange(2 * count) % count, 40):
            distinct.add(keyed(batch), batch, np.ones(len(batch)))
        assert len(distinct) == pytest.approx(count, rel=error)


def test_a_stream_is_a_flood_to_one_host_and_not_to_a_group():
    def stream(target):
        return snapshots([udp(n / 2000, dst=target, dport=5004, size=64) for n in range(6000)])

    assert [alert.family for alert in incidents_of(stream("192.0.2.9"))] == ["dos"]
    assert incidents_of(stream("239.1.2.3")) == []
