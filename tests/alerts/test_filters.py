"""Each filter is given to tshark, and must show the attack's packets and no others."""

import shutil
import subprocess

import pytest

from flowhawk.schema.flow import ICMP, SYN, TCP
from tests.capture.builders import (
    CLIENT,
    SERVER,
    Sent,
    connection,
    ethernet,
    icmp,
    ip,
    port_scan,
    tcp_segment,
    udp,
    write_pcap,
)
from tests.detectors.builders import hosts
from tests.model.builders import incidents_of, snapshots

pytestmark = pytest.mark.skipif(not shutil.which("tshark"), reason="needs tshark")


def port_scan_among_others():
    return port_scan(5, ports=range(1, 301)), connection(5.1, "192.0.2.20") + connection(5000) + connection(-5000)


def ping_sweep_beside_udp():
    lookup = udp(5.5, CLIENT, SERVER, size=40)
    answer = udp(5.55, SERVER, CLIENT, 53, 40000, size=90)
    unreachable = Sent(5.6, ethernet(ip(SERVER, CLIENT, ICMP, bytes([3, 3]) + bytes(6) + lookup.frame[14:])))
    return [icmp(5 + n / 100, CLIENT, target) for n, target in enumerate(hosts(200))], [lookup, answer, unreachable]


def fragmented_scan():
    sent = []
    for port in range(1, 201):
        segment = tcp_segment(54321, port, SYN)
        for part, fragment in ((segment[:16], 0x2000), (segment[16:], 2)):
            packet = ip(CLIENT, SERVER, TCP, part, identity=port, fragment=fragment)
            sent.append(Sent(port / 100 + (fragment == 2) / 1e5, ethernet(packet)))
    return sent, [udp(1, SERVER, CLIENT, size=40)]


def ipv6_scan():
    return port_scan(5, "2001:db8::1", "2001:db8::9", range(1, 201)), connection(5.1, "2001:db8::2", "2001:db8::9")


@pytest.mark.parametrize("traffic", [port_scan_among_others, ping_sweep_beside_udp, fragmented_scan, ipv6_scan])
def test_the_filter_shows_the_attack(traffic, tmp_path):
    attack, others = traffic()
    sent = sorted(attack + others)
    (alert,) = incidents_of(snapshots(sent))
    command = ["tshark", "-n", "-r", write_pcap(tmp_path / "a.pcap", sent), "-Y", alert.wireshark_filter]
    shown = subprocess.run([*command, "-Tfields", "-eframe.number"], capture_output=True, check=True).stdout.split()
    assert [sent[int(number) - 1] for number in shown] == sorted(attack)
