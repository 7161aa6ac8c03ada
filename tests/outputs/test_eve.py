import json
import os
import signal

import jsonschema
import numpy as np
import pytest

from flowhawk.meter.community_id import community_id
from flowhawk.outputs.eve import UNWRITTEN, EveSink
from flowhawk.outputs.eve_records import CATEGORIES, flow_ids
from flowhawk.outputs.sink import RunInfo
from flowhawk.schema.errors import InputError
from flowhawk.schema.families import ALERT_FAMILIES
from flowhawk.schema.files import Files
from flowhawk.schema.flow import ICMP, ICMPV6, SECOND, UDP
from flowhawk.schema.tally import DROPPED
from tests.outputs import processes
from tests.outputs.builders import HOSTILE, NOON, alert, flows, tally

RUN = RunInfo(Files(), "gate", interface="eth0")
EVERY_PROTOCOL = np.concatenate(
    [
        flows(),
        flows(validity=0, bwd_flags=0),
        flows(protocol=UDP, dport=53, bwd_packets=0),
        flows(protocol=ICMP, sport=8, dport=0),
        flows(source="2001:db8::1", target="2001:db8::2", protocol=ICMPV6, sport=128, dport=0),
        flows(protocol=253, sport=0, dport=0, start=2**62),
    ]
)


def records(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "eve.json"


def write(path, *alerts):
    sink = EveSink(path)
    for one in alerts:
        sink.alert(one)
    sink.close(tally())


def test_a_file_run_writes_only_alerts(path):
    write(path, alert())
    [record] = records(path)
    assert record["timestamp"] == "2017-07-04T12:00:02.000000+0000"
    assert (record["src_ip"], record["dest_ip"], record["dest_port"]) == ("192.0.2.7", "192.0.2.9", 1)
    assert record["community_id"] == community_id(flows()[0])
    metadata = record["alert"]["metadata"]
    assert (metadata["family"], metadata["mitre_technique_id"]) == (["scan"], ["T1046"])
    assert {type(value) for values in metadata.values() for value in values} == {str}
    assert path.stat().st_size < 1400
    assert not path.stat().st_mode & 0o007


def test_an_alert_names_its_sensor_domains_status_and_next_step(path):
    sink = EveSink(path, run=RUN)
    names = tuple(f"{number}.example" for number in range(8))
    sink.alert(alert(family="tunnel", names=names, status="closed", next_step="Isolate the host."))
    sink.close(tally())
    [record] = records(path)
    metadata = record["alert"]["metadata"]
    assert (record["host"], record["in_iface"]) == ("gate", "eth0")
    assert (metadata["status"], metadata["next_step"]) == (["closed"], ["Isolate the host."])
    assert metadata["names"] == list(names)
    assert set(ALERT_FAMILIES) - CATEGORIES.keys() == {"exploit"}


def test_every_kind_of_record_passes_suricatas_schema(path, data_dir):
    sink = EveSink(path, flows=True, run=RUN)
    for at in range(len(EVERY_PROTOCOL)):
        sink.alert(
            alert(flows=EVERY_PROTOCOL[at:], family=HOSTILE, names=(HOSTILE,), technique="", reasons=(), end=2**62)
        )
    sink.ended(EVERY_PROTOCOL)
    sink.tick(NOON, tally())
    sink.close(tally(packets=5))
    validator = jsonschema.Draft7Validator(json.loads((data_dir / "eve-schema.json").read_text()))
    assert [record["event_type"] for record in records(path)] == ["alert"] * 6 + ["flow"] * 6 + ["stats"]
    for record in records(path):
        validator.validate(record)


def test_an_alert_and_its_flow_record_name_the_flow_alike(path):
    sink = EveSink(path, flows=True)
    for at in range(len(EVERY_PROTOCOL)):
        sink.alert(alert(flows=EVERY_PROTOCOL[at:]))
    sink.ended(EVERY_PROTOCOL)
    sink.close(tally())
    written = records(path)
    own = {"timestamp", "event_type", "alert", "flow", "tcp"}
    shared = [{key: record[key] for key in record.keys() - own} for record in written]
    assert shared[:6] == shared[6:]
    assert written[6]["tcp"] == {"tcp_flags": "16", "tcp_flags_ts": "02", "tcp_flags_tc": "14"}
    assert (written[6]["flow"]["end"], written[6]["flow"]["bytes_toserver"]) == ("2017-07-04T12:00:00.000250+0000", 58)
    assert [record["flow"]["state"] for record in written[6:8]] == ["closed", "established"]


def test_flow_ids_differ_and_fit_51_bits():
    ids = flow_ids(flows(50_000, start=NOON))
    assert len(set(ids.tolist())) == 50_000
    assert ids.max() < 2**51


def test_stats_come_every_eight_seconds_and_at_the_end(path):
    sink, counts = EveSink(path), tally({DROPPED: 3}, packets=100)
    for second in range(20):
        sink.tick(NOON + second * SECOND, counts)
    sink.close(counts)
    assert [record["stats"]["uptime"] for record in records(path)] == [8, 16, 19]
    assert records(path)[0]["stats"]["capture"] == {"kernel_packets": 103, "kernel_drops": 3}


def test_a_killed_run_has_lost_nothing_and_a_restart_appends(path):
    code = (
        "from flowhawk.outputs.eve import EveSink\ns = EveSink(sys.argv[1])\ns.alert(alert())\nos.kill(os.getpid(), 9)"
    )
    assert processes.run(code, path).returncode == -signal.SIGKILL
    write(path, alert(update=1))
    assert [record["alert"]["metadata"]["update"] for record in records(path)] == [["0"], ["1"]]


def test_a_torn_last_line_does_not_spoil_the_next(path):
    path.write_text('{"timest')
    write(path, alert(), alert())
    torn, *whole = path.read_text().splitlines()
    assert torn == '{"timest'
    assert [json.loads(line)["event_type"] for line in whole] == ["alert", "alert"]


def test_reopening_follows_a_rotation_and_keeps_the_old_file_if_it_cannot(tmp_path, caplog):
    folder = tmp_path / "logs"
    folder.mkdir()
    sink = EveSink(folder / "eve.json")
    sink.alert(alert())
    (folder / "eve.json").rename(folder / "eve.json.1")
    sink.reopen()
    sink.alert(alert())
    moved = folder.rename(tmp_path / "moved")
    sink.reopen()
    sink.alert(alert())
    sink.close(tally())
    assert (len(records(moved / "eve.json.1")), len(records(moved / "eve.json"))) == (1, 2)
    assert "cannot reopen" in caplog.text


def test_a_full_disk_is_reported_once_counted_and_leaves_whole_lines(path):
    code = """
from flowhawk.outputs.eve import EveSink
sink, counts = EveSink(sys.argv[1]), tally()
sink.alert(alert())
limit_file_size(os.path.getsize(sys.argv[1]) * 5 // 2)
for _ in range(5):
    sink.alert(alert())
limit_file_size(resource.RLIM_INFINITY)
sink.alert(alert())
sink.close(counts)
print(dict(counts.skipped))
"""
    result = processes.run(code, path)
    assert result.stdout.strip() == str({UNWRITTEN: 4})
    failed, recovered = result.stderr.splitlines()
    assert "Detection goes on" in failed
    assert "working again" in recovered
    assert len(records(path)) == 3


def test_standard_output_and_a_reader_that_has_gone(capsys):
    write("-", alert())
    assert json.loads(capsys.readouterr().out)["event_type"] == "alert"
    reader, writer = os.pipe()
    os.close(reader)
    code = "from flowhawk.outputs.eve import EveSink\ns = EveSink('-')\ns.alert(alert())\ns.alert(alert())"
    result = processes.run(code, stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (0, "standard output: Broken pipe. Detection goes on.\n")


def test_a_path_that_cannot_be_opened_is_named(tmp_path):
    with pytest.raises(InputError, match=r"missing/eve\.json: No such file"):
        EveSink(tmp_path / "missing/eve.json")
