"""`detect --listen`, as a user runs it."""

import os
import re
import shutil
import signal
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from flowhawk.engine.config import Config
from flowhawk.engine.needs import needs_of
from flowhawk.model.file import load_model
from flowhawk.model.scorer import Scorer
from flowhawk.schema.errors import InputError
from flowhawk.schema.flow import SECOND
from flowhawk.sources.clock import wall_clock
from flowhawk.sources.collector import Collector
from flowhawk.sources.source import Setup
from lab.namespaces import Network
from tests.cli.running import SCANNER, alerts_in, started
from tests.exports import datagrams as d
from tests.sensor.test_interface import FIRST, SERVER, Site
from tests.sources.test_exported import exported_scan


def send(port, *messages, host="127.0.0.1"):
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM) as sender:
        for message in messages:
            sender.sendto(message, (host, port))


@contextmanager
def listening(*arguments):
    with started("detect", "--listen", 0, *arguments) as running:
        running.wait_for("Listening on")
        yield running, int(re.findall(r"Listening on 127\.0\.0\.1:(\d+)", running.output)[0])


def test_old_records_alert_while_it_runs_and_templates_outlast_it(tmp_path):
    with listening("--eve", tmp_path / "eve.json") as (running, port):
        send(port, d.ipfix(d.template()), b"junk", *exported_scan())
        running.wait_for(SCANNER)
        assert running.finish(signal.SIGTERM) == 0
    assert "not NetFlow" in running.output
    alert = alerts_in(tmp_path / "eve.json")[0]
    assert (alert["src_ip"], alert["timestamp"][:10]) == (SCANNER, "2023-11-14")
    with listening("--verdicts", tmp_path / "v.csv") as (running, port):
        send(port, d.ipfix(d.data()))
        assert running.finish(signal.SIGINT) == 0
    assert "10.0.0.2" in (tmp_path / "v.csv").read_text()


def test_every_kernel_is_loaded_while_the_cache_can_still_be_read(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\n"
        "sys.addaudithook(lambda event, args: event == 'open' and str(args[0]).endswith('.o') "
        "and print('LOADED', args[0], file=sys.stderr))"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with listening("--eve", tmp_path / "eve.json") as (running, port):
        send(port, *exported_scan())
        running.wait_for(SCANNER)
        assert running.finish(signal.SIGTERM) == 0
    before, _, after = running.output.partition("Listening on")
    assert "LOADED" in before and "LOADED" not in after


def collected(target, *messages, **settings):
    collector = Collector(target, Setup(needs_of(Scorer(load_model())), config=Config(**settings), stop=lambda: True))
    collector.open()
    try:
        host, _, port = collector.title.rpartition(":")
        send(int(port), *messages, host=host.strip("[]"))
        return list(collector.read())[-1]
    finally:
        collector.close()


def test_the_configuration_lists_exporters_and_gives_a_rate():
    message = d.v5(d.v5_record())
    assert not collected("0", message, exporters=("192.0.2.1",)).flows
    assert collected("0", message, exporters=("127.0.0.0/8",), sampling=64).flows.flows["fwd_packets"] == 64


def test_an_exporter_in_the_future_does_not_move_the_clock():
    message = d.v5(*(d.v5_record(sport=port) for port in range(50000, 50005)), exported=wall_clock() // SECOND + 10**7)
    reading = collected("0", message)
    assert len(reading.flows) == 5
    assert reading.watermark <= wall_clock()


def test_an_address_that_cannot_be_used_is_refused():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as taken:
        taken.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="cannot listen there: Address already in use"):
            collected(str(taken.getsockname()[1]))
    with pytest.raises(InputError, match="PORT or HOST:PORT, such as 2055"):
        collected("netflow")


@pytest.mark.root
@pytest.mark.skipif(not shutil.which("softflowd"), reason="needs softflowd")
def test_a_scan_between_namespaces_alerts_through_softflowd(tmp_path):
    with Network() as network:
        site, router = Site(network), network.switch
        router.ip("link set lo up")
        with router.enter(), listening("--eve", tmp_path / "eve.json") as (running, port):
            assert "Uid:\t0" not in Path(f"/proc/{running.process.pid}/status").read_text()
            timeouts = [word for timeout in ("tcp.rst=1", "expint=1") for word in ("-t", timeout)]
            command = ["softflowd", "-d", "-i", router.interface, "-v", 9, "-n", f"127.0.0.1:{port}", "-c", "none"]
            exporter = router.spawn([*command, *timeouts], stderr=subprocess.PIPE)
            assert any(b"Exporting flows" in line for line in exporter.stderr)
            for _ in range(4):  # softflowd sees no packet until a whole block of its capture buffer is full.
                site.scan()
            running.wait_for(FIRST)
            assert running.finish(signal.SIGTERM) == 0
    found = {(a["alert"]["metadata"]["family"][0], a["src_ip"], a["dest_ip"]) for a in alerts_in(tmp_path / "eve.json")}
    assert found == {("scan", FIRST, SERVER)}
