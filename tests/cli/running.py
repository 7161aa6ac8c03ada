"""flowhawk as a user runs it, and traffic for it to read."""

import json
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

from tests.capture.builders import START, connection, port_scan

FLOWHAWK = [sys.executable, "-m", "flowhawk"]
SCANNER, TARGET = "198.51.100.7", "192.0.2.9"
PATIENCE = 180
"""Seconds before a test gives up waiting: long enough for a first compile on a busy machine."""


def flowhawk(*arguments, **options):
    command = [*FLOWHAWK, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **options)


def browsing(seconds=0.0, count=40):
    """A few clients, each fetching pages of all sizes now and then."""
    sent = []
    for n in range(count):
        exchanges = ((517, 1400), (80 + n * 37 % 500, 300 + n * 211 % 1100), (200 + n * 53 % 400, 1400))
        ends = f"192.0.2.{20 + n % 5}", f"203.0.113.{1 + n % 7}", 41000 + n, 443
        sent += connection(seconds + n * 0.7 + n * n % 5 / 10, *ends, exchanges, step=0.012)
    return sorted(sent)


def scan(seconds=0.0, source=SCANNER, ports=600):
    return port_scan(seconds, source, TARGET, [1 + n * 7919 % 10_000 for n in range(ports)])


def scan_among_browsing():
    return sorted(browsing() + scan(10))


def zeek_line(seconds, source=SCANNER, port=80, refused=True):
    record = {"ts": START / 1e6 + seconds, "uid": f"C{port}x{seconds}", "id.orig_h": source, "id.orig_p": 54321}
    record |= {"id.resp_h": TARGET, "id.resp_p": port, "proto": "tcp", "duration": 0.0002 if refused else 1.5}
    record |= {"conn_state": "REJ" if refused else "SF", "history": "Sr" if refused else "ShADadFf"}
    for side, payload in (("orig", 700), ("resp", 9000)):
        packets, payload = (1, 0) if refused else (12, payload)
        record |= {f"{side}_pkts": packets, f"{side}_bytes": payload, f"{side}_ip_bytes": payload + 42 * packets}
    return json.dumps(record) + "\n"


def zeek_scan(seconds=0.0, source=SCANNER, ports=600):
    return [zeek_line(seconds + n / 1000, source, 1 + n * 7919 % 10_000) for n in range(ports)]


def eve_records(path, kind="alert"):
    lines = path.read_text().splitlines(keepends=True) if path.exists() else []
    records = [json.loads(line) for line in lines if line.endswith("\n")]
    return [record for record in records if record["event_type"] == kind]


def alerts_in(path):
    """Alerts, less the one field that only a live sensor can give."""
    return [{key: value for key, value in record.items() if key != "in_iface"} for record in eve_records(path)]


def wait_until(condition, context=str):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting\n{context()}"
        time.sleep(0.02)
    return result


class Running:
    """A flowhawk process, with both its streams gathered in `output`."""

    def __init__(self, process):
        self.process, self.output = process, ""
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        for line in self.process.stdout:
            self.output += line.decode()

    def wait_for(self, text, times=1):
        wait_until(lambda: not self._reader.is_alive() or self.output.count(text) >= times, lambda: self.output)
        assert self.output.count(text) >= times, self.output

    def finish(self, signal=None):
        if signal:
            self.process.send_signal(signal)
        status = self.process.wait(PATIENCE)
        self._reader.join(PATIENCE)
        assert "Traceback" not in self.output, self.output
        return status


@contextmanager
def started(*arguments, wrapper=(), **options):
    command = [*wrapper, *FLOWHAWK, *map(str, arguments)]
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT} | options
    with subprocess.Popen(command, **options) as process:
        running = Running(process)
        try:
            yield running
        finally:
            process.kill()
            running.finish()
