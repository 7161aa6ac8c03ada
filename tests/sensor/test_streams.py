import os
import signal
import subprocess

from tests.capture.builders import pcap_bytes, tcp, write_pcap
from tests.cli.running import SCANNER, alerts_in, flowhawk, scan, scan_among_browsing, started, zeek_scan


def test_a_piped_scan_alerts_while_the_pipe_is_open_and_silent():
    with started("detect", "-", stdin=subprocess.PIPE) as sensor:
        sensor.process.stdin.write(pcap_bytes(scan()))
        sensor.process.stdin.flush()
        sensor.wait_for(f"{SCANNER} probed")
        assert sensor.finish(signal.SIGTERM) == 0
    assert "1 incident in 600 flows" in sensor.output


def test_a_named_pipe_gives_the_alerts_of_the_file(tmp_path):
    capture = write_pcap(tmp_path / "a.pcap", scan_among_browsing())
    flowhawk("detect", capture, "--eve", tmp_path / "file.json")
    os.mkfifo(tmp_path / "pipe")
    with started("detect", tmp_path / "pipe", "--eve", tmp_path / "pipe.json") as sensor:
        sensor.wait_for("Watching")
        (tmp_path / "pipe").write_bytes(capture.read_bytes())
        assert sensor.finish() == 0
    assert alerts_in(tmp_path / "pipe.json") == alerts_in(tmp_path / "file.json") != []


def test_follow_reads_on_across_a_rotation(tmp_path):
    log, verdicts = tmp_path / "conn.log", tmp_path / "verdicts.csv"
    log.touch()
    with started("detect", "--follow", log, "--verdicts", verdicts) as sensor:
        sensor.wait_for("Watching")
        log.write_text("".join(zeek_scan()))
        sensor.wait_for(f"{SCANNER} probed")
        log.rename(tmp_path / "conn.1.log")
        log.write_text("".join(zeek_scan(100, "198.51.100.8")))
        sensor.wait_for("198.51.100.8 probed")
        assert sensor.finish(signal.SIGINT) == 0
    assert len(verdicts.read_text().splitlines()) == 1 + 1200


def test_a_signal_ends_a_piped_capture_and_its_open_flows_are_written(tmp_path):
    # More than a pipe holds, so that once it is written, the scan at its head has been taken.
    filler = [tcp(1, size=1400)] * 20_000
    with started("flows", "-", "-o", tmp_path / "flows.csv", stdin=subprocess.PIPE) as meter:
        meter.process.stdin.write(pcap_bytes(scan() + filler))
        meter.process.stdin.flush()
        assert meter.finish(signal.SIGTERM) == 0
    assert len((tmp_path / "flows.csv").read_text().splitlines()) == 1 + 601
