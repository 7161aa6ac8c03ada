import re
import shutil
import signal
import socket
from pathlib import Path

import pytest

from flowhawk.alerts.policy import Allow, Policy
from flowhawk.outputs import blocklist
from flowhawk.outputs.blocklist import CROWDED_OUT, BlocklistSink
from flowhawk.schema.errors import InputError
from flowhawk.schema.files import Files
from flowhawk.schema.flow import HOUR
from flowhawk.sources.clock import wall_clock
from lab.namespaces import Network
from tests.cli.running import started, wait_until
from tests.outputs.builders import NOON, alert, flows, tally

ROOT = Path(__file__).parents[2]
ATTACKER, ATTACKER6 = "198.51.100.7", "2001:db8::66"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "blocklist.txt"


def listed(path):
    return sorted(line for line in path.read_text().splitlines() if not line.startswith("#"))


def sink_with(path, *addresses, policy=None):
    sink = BlocklistSink(path, Files())
    sink.policy(policy or Policy())
    sink.alert(alert(sources=addresses, blockable=addresses))
    sink.tick(wall_clock(), tally())
    return sink


def test_only_blockable_addresses_are_listed_and_the_file_is_replaced_whole(path):
    sink = sink_with(path, ATTACKER)
    with path.open() as being_read:
        sink.alert(alert(incident=2, sources=("203.0.113.1", ATTACKER6), blockable=(ATTACKER6,)))
        sink.close(tally())
        assert being_read.read().splitlines()[2:] == [ATTACKER]
    assert listed(path) == [ATTACKER, ATTACKER6]
    assert list(path.parent.iterdir()) == [path]


def test_own_and_allowed_addresses_are_never_listed(path):
    allow = (
        Allow("203.0.113.0/30", ports=(22,)),
        Allow(sources=("0.0.0.0/0",), targets=("203.0.113.9",)),
        Allow(ATTACKER, expires=NOON),
    )
    policy = Policy(allow, home=("192.0.2.0/24",), hosts={"203.0.113.20": "partner"})
    spared = ("192.0.2.255", "203.0.113.3", "203.0.113.9", "203.0.113.20", "127.0.0.1", "fe80::1", "224.0.0.251")
    sink_with(path, *spared, ATTACKER, "203.0.113.4", policy=policy)
    assert listed(path) == [ATTACKER, "203.0.113.4"]
    sink_with(path, "10.0.0.1")
    assert "10.0.0.1" not in listed(path)


def test_a_mark_or_a_later_doubt_takes_an_address_off(path):
    sink = sink_with(path, ATTACKER, ATTACKER6, "203.0.113.4", policy=(policy := Policy()))
    policy.set_marks([Allow(sources=(ATTACKER,))])
    sink.tick(wall_clock(), tally())
    assert listed(path) == [ATTACKER6, "203.0.113.4"]
    sink.alert(alert(update=1, sources=(ATTACKER6,)))
    sink.alert(alert(incident=2, sources=("203.0.113.4",)))  # A forged flood in its name does not clear an attacker.
    sink.close(tally())
    assert listed(path) == ["203.0.113.4"]


def test_addresses_survive_a_restart_and_still_expire(path):
    sink_with(path, ATTACKER).close(tally())
    restarted = BlocklistSink(path, Files(), lasts=100 * HOUR)
    restarted.tick(wall_clock() + 23 * HOUR, tally())
    assert listed(path) == [ATTACKER]
    restarted.tick(wall_clock() + 25 * HOUR, tally())
    assert listed(path) == []


def test_a_close_long_after_the_attack_does_not_list_it_anew(path):
    sink = BlocklistSink(path, Files())
    sink.traffic(flows(start=NOON + 25 * HOUR), None)
    sink.alert(alert(blockable=(ATTACKER,), update=3, status="closed"))
    sink.close(tally())
    assert listed(path) == []


def test_format_1_is_read(path):
    shutil.copy(ROOT / "tests/formats/blocklist-1.txt", path)
    BlocklistSink(path, Files()).close(tally())
    assert listed(path) == [ATTACKER, ATTACKER6]


def test_a_list_that_the_site_keeps_itself_is_not_overwritten(path):
    path.write_text(f"{ATTACKER}\n")
    with pytest.raises(InputError, match="would be overwritten"):
        BlocklistSink(path, Files())
    path.write_text("")  # As one who sets its owner and mode beforehand leaves it.
    sink_with(path, ATTACKER6)
    assert listed(path) == [ATTACKER6]


def test_the_list_is_bounded(path, monkeypatch):
    monkeypatch.setattr(blocklist, "MOST_ADDRESSES", 1)
    sink = sink_with(path, ATTACKER)
    sink.alert(alert(incident=2, blockable=(ATTACKER6,)))
    sink.close(counts := tally())
    assert (listed(path), counts.skipped[CROWDED_OUT]) == ([ATTACKER6], 1)


def test_a_list_that_cannot_be_written_is_a_failure(tmp_path):
    with pytest.raises(InputError, match="plain file"):
        BlocklistSink(tmp_path, Files())
    sink = sink_with(tmp_path / "gone" / "list", ATTACKER)
    assert "could not be written" in sink.failure()
    (tmp_path / "gone").mkdir()
    sink.close(tally())
    assert (sink.failure(), listed(tmp_path / "gone" / "list")) == (None, [ATTACKER])


def nftables_recipe():
    """The table and the script, as the manual prints them."""
    manual = (ROOT / "docs/outputs.md").read_text()
    return re.search(r"```nft\n(.*?)```", manual, re.S)[1], re.search(r"```sh\n(#!/bin/sh.*?)```", manual, re.S)[1]


def reaches(host, source, target):
    with host.enter(), socket.socket(socket.AF_INET6 if ":" in source else socket.AF_INET) as probe:
        probe.settimeout(0.5)
        probe.bind((source, 0))
        try:
            probe.connect((target, 9))
        except (ConnectionRefusedError, TimeoutError) as error:
            return isinstance(error, ConnectionRefusedError)


@pytest.mark.root
@pytest.mark.skipif(not shutil.which("nft"), reason="needs nft")
def test_the_manuals_recipe_blocks_and_later_frees_an_attacker(path):
    table, script = nftables_recipe()
    with Network() as network:
        server = network.host("198.51.100.1/24", "2001:db8::1/64")
        others = network.host(f"{ATTACKER}/24", "198.51.100.8/24", f"{ATTACKER6}/64")
        ends = [(ATTACKER, "198.51.100.1"), (ATTACKER6, "2001:db8::1"), ("198.51.100.8", "198.51.100.1")]
        server.run(["nft", "-f", "-"], table)
        sink = sink_with(path, ATTACKER, ATTACKER6)
        server.run(["sh", "-c", script, "sh", path])
        assert [reaches(others, *pair) for pair in ends] == [False, False, True]
        sink.tick(wall_clock() + 25 * HOUR, tally())
        server.run(["sh", "-c", script, "sh", path])
        others.ip("neigh flush all")  # The block also stopped IPv6 neighbour discovery.
        assert [reaches(others, *pair) for pair in ends] == [True, True, True]


@pytest.mark.root
@pytest.mark.skipif(not shutil.which("nft"), reason="needs nft")
def test_a_sensor_without_root_lists_a_real_caller_and_the_firewall_stops_it(path, tmp_path):
    table, script = nftables_recipe()
    (tmp_path / "intel.txt").write_text(ATTACKER)
    options = "--home", "198.51.100.1", "--intel", tmp_path / "intel.txt", "--blocklist", path, "--user", "nobody"
    with Network() as network:
        server, attacker = network.host("198.51.100.1/24"), network.host(f"{ATTACKER}/24")
        server.run(["nft", "-f", "-"], table)
        with (
            server.enter(),
            socket.create_server(("", 80)) as service,
            started("detect", "-i", "eth0", *options) as sensor,
        ):
            sensor.wait_for("Listening on eth0")
            with (
                attacker.enter(),
                socket.create_connection(("198.51.100.1", 80), 5) as call,
                service.accept()[0] as answer,
            ):
                call.sendall(b"hello")
                answer.sendall(answer.recv(5))
                call.recv(5)
            wait_until(lambda: listed(path) == [ATTACKER], lambda: sensor.output)
            assert sensor.finish(signal.SIGTERM) == 0
        assert reaches(attacker, ATTACKER, "198.51.100.1")
        server.run(["sh", "-c", script, "sh", path])
        assert not reaches(attacker, ATTACKER, "198.51.100.1")
