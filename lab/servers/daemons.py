"""Starting a server program, and reading back what it logged."""

import re
import shlex
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from lab.namespaces import Host
from lab.sandbox import SCRATCH
from lab.stage import RejectedRun

START_TIMEOUT = 30


def log_path(name: str, port: int) -> Path:
    return SCRATCH / f"{name}-{port}.log"


def start_daemon(host: Host, command: str, port: int, log: Path, protocol: str = "tcp") -> None:
    """Start a server in the foreground and wait until it has bound its port."""
    with log.open("ab") as output:
        process = host.spawn(shlex.split(command), stdout=output, stderr=subprocess.STDOUT)
    deadline = time.monotonic() + START_TIMEOUT
    while process.poll() is None and time.monotonic() < deadline:
        with host.enter():
            sockets = "".join(Path(f"/proc/thread-self/net/{protocol}{six}").read_text() for six in ("", "6"))
        if f":{port:04X} 00000000" in sockets:
            return
        time.sleep(0.03)
    raise RejectedRun(f"{command} did not start: {log.read_text()[-300:]}")


def counter(log: Path, pattern: str) -> Callable[[], int]:
    return lambda: len(re.findall(pattern, log.read_text(errors="replace")))
