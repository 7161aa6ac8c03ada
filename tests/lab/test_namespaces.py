import errno
import json
import os
import shutil
import socket
from pathlib import Path

import pytest

from lab.addresses import require_reserved
from lab.delay import DelayLine
from lab.namespaces import THIS_NAMESPACE, Network
from lab.pcap import read_packets, split_flows
from lab.recipes import Job
from lab.record import record_job


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(os.geteuid() != 0 or bool(missing), reason=f"needs root and {', '.join(programs)}")


@pytest.mark.parametrize("cidr", ["10.0.0.1", "0.0.0.0/0", "192.0.2.0/23", "198.20.0.1/24", "2001:db9::1"])
def test_addresses_that_could_be_someones_are_refused(cidr):
    with pytest.raises(ValueError, match="is outside"):
        require_reserved(cidr)


@pytest.mark.root
@needs("ip")
@pytest.mark.parametrize("delay", [None, DelayLine(0.01)])
def test_hosts_reach_each_other_and_nothing_else(delay):
    home, devices = Path(THIS_NAMESPACE).readlink(), socket.if_nameindex()
    with Network() as network:
        server, client = network.host("192.0.2.1/24"), network.host("192.0.2.2/24", delay=delay)
        sleeper = server.spawn(["sleep", "60"])
        with server.enter():
            listener = socket.create_server(("192.0.2.1", 80))
        with listener, client.enter():
            with socket.create_connection(("192.0.2.1", 80), 10), listener.accept()[0] as accepted:
                assert accepted.getpeername()[0] == "192.0.2.2"
            with socket.socket() as stray:
                assert stray.connect_ex(("198.51.100.1", 80)) == errno.ENETUNREACH
        assert socket.if_nameindex() == devices
    assert Path(THIS_NAMESPACE).readlink() == home
    assert sleeper.returncode is not None


@pytest.mark.root
@needs("ip", "nft", "nginx", "dnsmasq", "tcpdump", "openssl", "nmap")
def test_a_recorded_scan_matches_its_label_and_leaves_the_accounts_alone(tmp_path):
    accounts = Path("/etc/passwd").read_bytes()
    job = Job("tcp-scan", "nmap", "train", index=0, seed=1, plain=True)
    assert record_job(job, tmp_path) == ""
    (attack,) = json.loads((tmp_path / f"{job.name}.json").read_text())["attacks"]
    flows, _ = split_flows(read_packets(tmp_path / f"{job.name}.pcap"))
    assert attack["family"] == "scan"
    assert len({flow.port for flow in flows if attack["start"] < flow.start < attack["end"]}) >= 1_000
    assert Path("/etc/passwd").read_bytes() == accounts
