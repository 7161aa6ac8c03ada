"""`incidents`, `mark` and `serve`, as a user runs them."""

import json
import os
import re
import signal
import sys
from pathlib import Path

import pytest

from flowhawk.outputs.evidence import evidence_name
from flowhawk.outputs.store.database import now
from flowhawk.schema.flow import HOUR
from tests.cli.running import SCANNER, flowhawk, started, wait_until, zeek_line, zeek_scan
from tests.console.requests import PAGES, ask
from tests.outputs.builders import alert, by_host, tally
from tests.outputs.store.builders import reading, store, store_sink


def listed(*options):
    run = flowhawk("incidents", "--json", *options)
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)


def test_incidents_are_listed_and_marked_while_a_sensor_writes(tmp_path):
    sink, state = store_sink(tmp_path, live=True), ("--state", tmp_path)
    sink.alert(by_host("10.0.0.8", "bot", 5, end=now() - HOUR))
    sink.alert(alert())
    sink.tick(now(), tally())
    marked = flowhawk("mark", 77, "False", *state)
    assert "Silenced from now on: scan from 192.0.2.7 to 192.0.2.9 on TCP." in marked.stdout
    scan, bot = listed(*state)
    expected = {"id": 77, "family": "scan", "sources": ["192.0.2.7"], "targets": ["192.0.2.9"], "status": "false"}
    assert scan.items() >= (expected | {"message": alert().message}).items()
    assert listed("--since", "2h", "--host", "10.0.0.0/24", *state) == [bot]
    assert flowhawk("incidents", "--host", "192.0.2.9", *state).stdout.splitlines()[1:] == [
        f"{77:16}  2017-07-04 12:00:02  false    medium    Port scan: {alert().message}"
    ]
    sink.close(tally())


def test_the_demo_ranks_its_infected_host_and_stores_the_baseline_in_force(tmp_path):
    assert "Look at 192.0.2.27 first" in flowhawk("demo", "--state", tmp_path / "demo").stdout
    assert [one["family"] for one in listed("--state", tmp_path / "demo", "--host", "192.0.2.27")] == ["bot"]
    (log := tmp_path / "conn.log").write_text(zeek_line(0))
    flowhawk("detect", log, "--baseline", Path(__file__).parents[1] / "formats/baseline-1.json", "--state", tmp_path)
    with reading(tmp_path) as reader:
        assert reader.sensors()[0].learnt[2].startswith("scan: 192.0.2.50 to any TCP port")


def test_on_the_2017_set_the_infiltrated_host_comes_first_and_five_bots_are_linked(data_dir):
    table = data_dir / "tables" / "cicids2017-improved.csv.gz"
    results = flowhawk("detect", table, "--home", "192.168.10.0/24").stdout
    assert results.splitlines()[1].startswith("1. 192.168.10.8 ")
    assert "Look at 192.168.10.8 first: Infiltration, Port scan, Bot check-ins." in results
    assert "5 hosts share the controller 205.174.165.73" in results


def test_a_mark_reaches_a_running_sensor_which_counts_what_it_hides(tmp_path):
    def append(seconds, *scanners):
        scans = sorted(line for scanner in scanners for line in zeek_scan(seconds, scanner, ports=200))
        with log.open("a") as file:
            file.writelines([*scans, *(zeek_line(seconds + 100 * n, "192.0.2.20", refused=False) for n in range(1, 9))])

    def heartbeat():
        with reading(state) as reader:
            return reader.sensors()[0].heartbeat

    log, state, other = tmp_path / "conn.log", tmp_path / "state", "198.51.100.8"
    append(0, SCANNER)
    with started("detect", "--follow", log, "--state", state) as sensor:
        sensor.wait_for("Port scan")
        [scan] = listed("--state", state)
        assert flowhawk("mark", scan["id"], "false", "--state", state).returncode == 0
        marked = now()
        wait_until(lambda: heartbeat() > marked)
        append(3 * 86_400, SCANNER, other)
        sensor.wait_for(other)
        assert sensor.finish(signal.SIGTERM) == 0
    assert [(one["sources"], one["status"]) for one in listed("--state", state)] == [
        ([SCANNER], "false"),
        ([other], "open"),
    ]
    assert re.search(r"Hidden +\d+ flagged flows that incidents marked false silenced", sensor.output)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["mark", "78", "false"], "there is no incident 78"),
        (["incidents", "--host", "192.0.2"], "'192.0.2' is not an address"),
        (["serve", "--state", "elsewhere"], "elsewhere: holds no incidents"),
    ],
)
def test_a_mistake_is_named(tmp_path, arguments, cause):
    store(tmp_path / "flowhawk", alert())
    run = flowhawk(*arguments, cwd=tmp_path, env=os.environ | {"XDG_STATE_HOME": str(tmp_path)})
    assert (run.returncode, run.stdout) == (2, "")
    assert cause in run.stderr


@pytest.mark.root
@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
@pytest.mark.parametrize(("owner", "runs_as"), [(0, 65534), (4321, 4321)])
def test_the_console_gives_up_root_and_still_shows_and_marks(tmp_path, owner, runs_as):
    state, evidence = tmp_path / "state", tmp_path / "evidence"
    for folder in state, evidence:
        folder.mkdir(0o700)
        os.chown(folder, owner, owner)
    (evidence / evidence_name(alert(incident=1))).write_bytes(b"the packets")
    store(state, alert(incident=1), evidence=evidence)
    environment = {name: value for name, value in os.environ.items() if name != "SUDO_USER"}
    with started("serve", "--state", state, "--port", 0, env=environment) as console:
        console.wait_for("token=")
        port, token = re.search(r"http://127.0.0.1:(\d+)/\?token=(\w+)", console.output).groups()
        status = Path(f"/proc/{console.process.pid}/status").read_text()
        assert re.search(rf"Uid:(\t{runs_as}){{4}}\n.*CapPrm:\t0+\n.*NoNewPrivs:\t1", status, re.DOTALL)
        assert {ask(port, f"{path}?token={token}").status for path in PAGES} == {200}
        assert ask(port, f"/incidents/1/handled?token={token}", "POST").status == 303
        if not owner:  # The other user cannot enter the test's private folder.
            assert ask(port, f"/incidents/1/evidence.pcapng?token={token}").body == b"the packets"
        assert console.finish(signal.SIGTERM) == 0
    assert {path.stat().st_uid for path in state.iterdir()} == {owner}
    assert listed("--state", state)[0]["status"] == "handled"
