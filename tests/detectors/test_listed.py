import json
import signal
import subprocess

import pytest

import flowhawk
from flowhawk.outputs.store.marks import set_status
from flowhawk.outputs.store.reading import Selection
from tests.capture.builders import connection, pcap_bytes, port_scan, tcp, write_pcap
from tests.capture.messages import datagram, question, response
from tests.cli.running import browsing, eve_records, started
from tests.cli.running import flowhawk as command
from tests.outputs.store.builders import reading

HOST, RESOLVER, BAD = "10.0.0.5", "203.0.113.53", "198.51.100.7"


def lookup(name, address=None, seconds=1):
    sent = [datagram(question(name), src=HOST, dst=RESOLVER, seconds=seconds)]
    if address:
        sent.append(datagram(response(name, address), 53, 40000, RESOLVER, HOST, seconds + 0.01))
    return sent


def visit(name, address=BAD):
    return lookup(name, address) + connection(2, HOST, address, dport=443)


@pytest.fixture
def detect(tmp_path):
    def run(entries, sent, config=""):
        (tmp_path / "list.csv").write_text(entries)
        (tmp_path / "site.toml").write_text(config)
        capture = write_pcap(tmp_path / "a.pcap", sorted(sent))
        return flowhawk.detect(capture, intel=tmp_path / "list.csv", config=tmp_path / "site.toml", home="10.0.0.0/24")

    return run


def test_one_call_to_a_listed_address_alerts_even_unanswered(detect):
    [alert] = detect(f"dst_ip,malware\n{BAD},Emotet\n", [tcp(1, HOST, BAD, flags=2)]).alerts.to_dicts()
    assert (alert["family"], alert["signature_id"], alert["severity"]) == ("listed", 1001201, 1)
    assert alert["message"] == f"{HOST} contacted {BAD}: 1 connection at once"
    assert alert["reasons"] == [f"{BAD} is listed in list.csv (Emotet)"]


def test_a_lookup_alone_alerts_and_names_the_listed_domain(detect):
    [alert] = detect("b.evil.test\n", lookup(b"a.b.evil.test")).alerts.to_dicts()
    assert alert["message"] == f"{HOST} looked up b.evil.test: 1 lookup at once"


def test_unlisted_traffic_and_our_own_listed_addresses_are_silent(detect):
    sent = visit(b"notevil.test") + connection(3, HOST, "10.0.0.1") + connection(4, "203.0.113.9", "10.0.0.1")
    assert detect("evil.test\n198.51.100.8\n10.0.0.1\n10.0.0.0/8\n", sent).alerts.is_empty()


@pytest.mark.parametrize(
    ("entry", "name", "alerts", "suspects"),
    [
        ("https://xq7-files.net/a.exe", "xq7-files.net", 1, 0),
        ("https://xq7-files.net/a.exe", "mail.xq7-files.net", 0, 0),
        ("https://xq7.github.io/a.exe", "xq7.github.io", 1, 0),
        ("https://bad.example.com/a.exe", "bad.example.com", 1, 0),
        ("https://files.catbox.moe/a.exe", "files.catbox.moe", 0, 1),
        ("https://github.com/a/b.exe", "github.com", 0, 0),
        ("https://objects.githubusercontent.com/a", "objects.githubusercontent.com", 0, 0),
        ("github.com", "github.com", 1, 0),
    ],
)
def test_a_url_does_not_list_a_shared_host(detect, entry, name, alerts, suspects):
    found = detect(entry, visit(name.encode()))
    assert (len(found.alerts), len(found.suspects)) == (alerts, suspects)


def test_listed_callers_are_one_mild_incident(detect):
    sent = [packet for n in range(1, 21) for packet in port_scan(n, f"198.51.100.{n}", HOST, [22])]
    [alert] = detect("198.51.100.0/24", sent).alerts.filter(family="listed").to_dicts()
    assert (alert["signature_id"], alert["severity"], alert["source_count"]) == (1001202, 3, 20)


def test_the_allow_list_and_the_threshold_apply(detect):
    sent = visit(b"www.evil.test")
    assert detect("evil.test", sent, "[[allow]]\ndomains = 'evil.test'").alerts.is_empty()
    assert detect("evil.test", sent, "[detectors.listed]\nthreshold = 3").alerts.is_empty()


def test_the_controller_is_blocked_and_never_the_resolver(tmp_path):
    capture = write_pcap(tmp_path / "a.pcap", sorted(browsing() + visit(b"www.evil.test")))
    (tmp_path / "list.txt").write_text("evil.test\n")
    outputs = "--blocklist", tmp_path / "blocked", "--eve", "-"
    result = command("detect", capture, "--intel", tmp_path / "list.txt", "--home", "10.0.0.0/24", *outputs)
    metadata = json.loads(result.stdout.splitlines()[-1])["alert"]["metadata"]
    assert metadata["names"] == ["evil.test"]
    assert metadata["message"][0].startswith(f"{HOST} contacted evil.test, {BAD}: 1 connection and 1 lookup")
    assert (tmp_path / "blocked").read_text().splitlines()[2:] == [BAD]


def test_a_sensor_reads_its_lists_again_on_sighup(tmp_path):
    listed, eve = tmp_path / "list.txt", tmp_path / "eve.json"
    listed.write_text("198.51.100.99\n")
    with started("detect", "-", "--intel", listed, "--eve", eve, stdin=subprocess.PIPE) as sensor:
        sensor.wait_for("Watching")
        listed.write_text(f"{BAD}\n")
        sensor.process.send_signal(signal.SIGHUP)
        sensor.wait_for("reread")
        listed.write_text("<html>Access denied</html>")
        sensor.process.send_signal(signal.SIGHUP)
        sensor.wait_for("stay as they were")
        sensor.process.stdin.write(pcap_bytes(connection(1, HOST, BAD)))
        sensor.process.stdin.close()
        assert sensor.finish() == 0
    assert {record["dest_ip"] for record in eve_records(eve)} == {BAD}


@pytest.mark.parametrize("pause", [100, 10**6], ids=["while the incident is open", "after it has closed"])
def test_a_false_mark_on_one_listed_domain_does_not_hide_another(tmp_path, pause):
    (tmp_path / "list.txt").write_text("wrongly.example\nevil.example\n")

    def open_incidents(*sent):
        capture = write_pcap(tmp_path / "a.pcap", sorted(sent))
        flowhawk.detect(capture, intel=tmp_path / "list.txt", state=tmp_path, home="10.0.0.0/24")
        with reading(tmp_path) as reader:
            return [stored.alert for stored in reader.incidents(reader.find(Selection("open")))]

    [wrong] = open_incidents(*visit(b"wrongly.example"))
    with reading(tmp_path) as reader:
        set_status(reader.connection, wrong.incident, "false")
    assert not open_incidents(*lookup(b"wrongly.example", seconds=pause), *connection(pause + 1, HOST, BAD, dport=443))
    [evil] = open_incidents(*lookup(b"evil.example", seconds=pause + 50))
    assert "evil.example" in evil.names
