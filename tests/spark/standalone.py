"""A standalone Spark cluster on loopback: a master and worker processes of one core each.

    python -m tests.spark.standalone [WORKERS]

prints the master's URL and the settings that a driver needs, and runs until Ctrl-C.
"""

import base64
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from lab.namespaces import CLONE_NEWNET, THIS_NAMESPACE, system_call

LOOPBACK = "127.0.0.1"
PATIENCE = 600
PAGE_LOCK = "org.apache.spark.ui.JWSFilter"
SHORT_LIVED = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
"""The optimising compiler and parallel collection cost a small cluster more than they save."""


@dataclass
class Standalone:
    url: str
    folder: Path
    environment: dict[str, str]
    """What a driver needs, to stay on loopback."""
    stack: ExitStack
    workers: list[subprocess.Popen] = field(default_factory=list)

    def add_workers(self, count):
        numbers = range(len(self.workers), len(self.workers) + count)
        for number in numbers:
            work = self.folder / f"worker-{number}"
            options = ["--cores", "1", "--memory", "2g", "--work-dir", work, self.url]
            self.workers.append(self.daemon("worker.Worker", work.name, options))
        for number in numbers:
            self.await_line(self.workers[number], f"worker-{number}", "Successfully registered with master")

    def daemon(self, kind, name, options):
        import pyspark

        command = [Path(pyspark.__file__).parent / "bin" / "spark-class", f"org.apache.spark.deploy.{kind}"]
        with (self.folder / f"{name}.log").open("w") as log:
            process = subprocess.Popen(
                [*command, "--host", LOOPBACK, "--webui-port", "0", *options],
                env=os.environ | self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.stack.callback(kill, process)
        return process

    def await_line(self, process, name, text):
        log, deadline = self.folder / f"{name}.log", time.monotonic() + PATIENCE
        while text not in log.read_text():
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"the {name} did not start:\n{log.read_text()[-2000:]}")
            time.sleep(0.1)


def kill(process):
    """End a daemon and its executors at once, as a machine that loses power would. Their Python follows them."""
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def free_port():
    with socket.create_server((LOOPBACK, 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def only_loopback():
    """As root, put this thread and what it starts in a network namespace that has nothing but loopback."""
    if sys.platform != "linux" or os.geteuid():
        yield
        return
    with Path(THIS_NAMESPACE).open() as before:
        system_call("unshare", CLONE_NEWNET)
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            yield
        finally:
            system_call("setns", before.fileno(), CLONE_NEWNET)


@contextmanager
def standalone(workers=2, settings=None):
    """`settings` join the cluster's spark-defaults.conf."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="spark-", ignore_cleanup_errors=True)))
        defaults = {
            "spark.master.rest.enabled": "false",
            "spark.ui.enabled": "false",
            # A daemon's page has no switch. This refuses every request that is not signed with a key that nobody has.
            "spark.ui.filters": PAGE_LOCK,
            f"spark.{PAGE_LOCK}.param.secretKey": base64.urlsafe_b64encode(secrets.token_bytes(48)).decode(),
            "spark.driver.extraJavaOptions": SHORT_LIVED,
            "spark.executor.extraJavaOptions": "-XX:+UseSerialGC",
        } | (settings or {})
        (folder / "spark-defaults.conf").write_text("".join(f"{name} {value}\n" for name, value in defaults.items()))
        environment = {
            "SPARK_CONF_DIR": str(folder),
            "SPARK_LOCAL_DIRS": str(folder),
            "SPARK_LOCAL_IP": LOOPBACK,
            "SPARK_DAEMON_JAVA_OPTS": SHORT_LIVED,
            "PYSPARK_PYTHON": sys.executable,
            "GLOO_SOCKET_IFNAME": socket.if_nameindex()[0][1],
        }
        port = free_port()
        cluster = Standalone(f"spark://{LOOPBACK}:{port}", folder, environment, stack)
        master = cluster.daemon("master.Master", "master", ["--port", str(port)])
        cluster.await_line(master, "master", "I have been elected leader")
        cluster.add_workers(workers)
        yield cluster


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), standalone(int(sys.argv[1]) if sys.argv[1:] else 2) as running:
        for variable, setting in (running.environment | {"MASTER": running.url}).items():
            print(f"export {variable}='{setting}'", flush=True)
        signal.pause()
