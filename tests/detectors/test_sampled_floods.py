"""Floods, and what is none, in NetFlow that is sampled at 1 in 1,000."""

import re

import numpy as np
import pytest

import flowhawk
from flowhawk.schema.flow import ACK, PSH, SAMPLED, SYN, UDP
from tests.capture.builders import write_pcap
from tests.detectors.builders import FAR, SERVER, datagrams, every, kinds, strangers, unanswered
from tests.exports import datagrams as d
from tests.sources.test_exported import sent

HOST = "192.0.2.9"
DATAGRAM = {"protocol": UDP, "flags": 0, "bytes": 300}


def to_host(n, dport=80, **fields):
    return d.v5_record(f"198.18.{n // 250}.{1 + n % 250}", HOST, 40000 + n, dport, **fields)


def from_host(n, sport=80, **fields):
    return d.v5_record(HOST, f"198.19.{n // 250}.{1 + n % 250}", sport, 40000 + n, **fields)


def alerts(tmp_path, sample, count=60, seconds=3, rate=1000):
    """`sample(n, first=..., last=...)` gives the records of the n-th of `count` moments."""
    moments = np.linspace(1000, 1000 + 1000 * seconds, count).astype(int).tolist()
    messages = [d.v5(*sample(n, first=at, last=at), sampling=rate) for n, at in enumerate(moments)]
    return flowhawk.detect(write_pcap(tmp_path / "a.pcap", sent(*messages))).alerts


FLOODS = {
    "SYN flood": lambda n, **at: [to_host(n, **at)],
    "Packet flood": lambda n, **at: [to_host(n, 2000 + n, **DATAGRAM, **at)],
    "Reflected flood": lambda n, **at: [d.v5_record(f"198.18.0.{1 + n}", HOST, 123, 50000, **DATAGRAM, **at)],
}
ORDINARY = {
    "a web server": lambda n, **at: [
        to_host(n, **at),
        to_host(n + 99, flags=ACK, **at),
        from_host(n, flags=PSH | ACK, bytes=999, **at),
    ],
    "a name server": lambda n, **at: [
        to_host(n, 53, **DATAGRAM, **at),
        *[from_host(n, 53, **DATAGRAM, **at)] * (n % 2),
    ],
    "one stream": lambda n, **at: [to_host(0, 5004, **DATAGRAM, **at)],
    "handshakes of a client": lambda n, **at: [d.v5_record("198.18.0.1", HOST, 80, 40000 + n, flags=SYN | ACK, **at)],
    "QUIC downloads": lambda n, **at: [d.v5_record(f"198.18.0.{1 + n}", HOST, 443, 50000, **DATAGRAM, **at)],
    "a sweep": lambda n, **at: [d.v5_record(HOST, f"10.0.0.{1 + n}", **at)],
}


@pytest.mark.parametrize("signature", FLOODS)
def test_a_flood_is_scaled_and_named(tmp_path, signature):
    (alert,) = alerts(tmp_path, FLOODS[signature]).to_dicts()
    assert (alert["kind"], alert["targets"]) == (signature, [HOST])
    assert re.search(r"with about \d\d,000 packets", alert["message"])


def test_a_flood_in_one_flow_needs_many_samples(tmp_path):
    for samples, found in ((10, 0), (30, 1)):
        flood = [to_host(0, packets=samples, bytes=44 * samples)]
        assert len(alerts(tmp_path, lambda n, flood=flood, **at: flood, count=1)) == found


def test_a_few_samples_are_no_flood_however_high_the_rate(tmp_path):
    assert alerts(tmp_path, FLOODS["SYN flood"], count=15, rate=16000).is_empty()


def test_empty_packets_to_many_ports_may_be_a_scan(tmp_path):
    assert alerts(tmp_path, lambda n, **at: [to_host(0, 1 + n, **at)], rate=100).is_empty()


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_traffic_is_silent(tmp_path, name):
    assert alerts(tmp_path, ORDINARY[name]).is_empty()


def test_one_flow_of_datagrams_is_a_flood_on_a_port_that_takes_no_streams(tmp_path):
    for port, found in ((123, ["Packet flood"]), (5004, [])):
        flood = [to_host(0, port, **DATAGRAM | {"packets": 30, "bytes": 9000})]
        assert alerts(tmp_path, lambda n, flood=flood, **at: flood, count=1)["kind"].to_list() == found


def acks(each=lambda n, **at: []):
    """Ten bare ACKs at each moment, each of a flow of its own, beside the records that `each` gives."""
    return lambda n, **at: [*(to_host(10 * n + k, flags=ACK, **at) for k in range(10)), *each(n, **at)]


def test_bare_acks_are_a_flood_only_in_hundreds(tmp_path):
    assert alerts(tmp_path, acks(), count=30, seconds=1).is_empty()
    (alert,) = alerts(tmp_path, acks(), count=36, seconds=1).to_dicts()
    assert (alert["kind"], alert["targets"]) == ("Packet flood", [HOST])


@pytest.mark.parametrize(
    "fields", [{"flags": SYN}, {"flags": PSH | ACK, "bytes": 500}, {"flags": ACK, "packets": 2, "bytes": 80}], ids=str
)
def test_bare_acks_are_honest_among_handshakes_requests_or_flows_that_recur(tmp_path, fields):
    def beside(gap):
        return acks(lambda n, **at: [to_host(2000 + n, **fields, **at)] * (n % gap == 0))

    assert alerts(tmp_path, beside(8)).is_empty()
    assert len(alerts(tmp_path, beside(30))) == 1


def sampled(flows, samples=1, rate=1000):
    flows["validity"], flows["fwd_data_packets"], flows["fwd_packets"] = SAMPLED, samples, samples * rate
    return flows


def syns(count, start=0, rate=1000, **fields):
    return sampled(unanswered(every(0.001, count, start), strangers(count), **fields), rate=rate)


def work(count, start=-1, gap=0.001):
    return sampled(unanswered(every(gap, count, start), FAR, fwd_flags=ACK, fwd_bytes=9000))


def questions(count):
    return sampled(datagrams(every(0.001, count), strangers(count), dport=53))


@pytest.mark.parametrize(
    ("under", "over", "traffic"),
    [
        pytest.param(18, 20, lambda n: [syns(n)], id="no sample is a rate"),
        pytest.param(290, 330, lambda n: [syns(n, rate=100, dport=range(1, 999))], id="many ports"),
        pytest.param(110, 130, lambda n: [sampled(datagrams(0), n)], id="one stream"),
        pytest.param(100, 112, lambda n: [work(100), syns(n)], id="a TCP server at work"),
        pytest.param(260, 295, lambda n: [sampled(datagrams(-1, SERVER, FAR), 100, 1), questions(n)], id="a UDP one"),
        pytest.param(45, 55, lambda n: [work(6000, -600, 0.001), syns(n)], id="usually at work"),
    ],
)
def test_the_samples_that_a_flood_takes(under, over, traffic):
    assert (len(kinds(*traffic(under))), len(kinds(*traffic(over)))) == (0, 1)
