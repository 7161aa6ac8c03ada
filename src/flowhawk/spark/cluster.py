"""A command's Spark session. It starts when first needed, within a time limit, and its failures become one line."""

import os
import re
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from py4j.protocol import Py4JError
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from flowhawk.schema.errors import InputError
from flowhawk.spark.needs import GET_JAVA
from flowhawk.spark.progress import showing_progress

WAIT_VARIABLE, WAIT_SECONDS = "FLOWHAWK_SPARK_WAIT", 45
"""How long Spark may take to start and to find an executor."""
SETTLE_SECONDS = 2
"""Executors start together: when no other has come for this long, they are all there."""
PARTITION_BYTES = 512 << 20
MOST_PARTITIONS = 2000

QUICK_COMPILER = "-XX:TieredStopAtLevel=1"
"""Java only passes blocks on, so its optimising compiler costs more than it saves."""
DEFAULTS = {
    "spark.executor.defaultJavaOptions": QUICK_COMPILER,
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    # A row here is a block of megabytes, and Spark's batches of rows are sized for small ones.
    "spark.sql.execution.arrow.maxBytesPerBatch": "8m",
    "spark.sql.inMemoryColumnarStorage.batchSize": "1",
    "spark.sql.inMemoryColumnarStorage.compressed": "false",
    "spark.sql.adaptive.enabled": "false",
    "spark.executorEnv.TORCH_CPP_LOG_LEVEL": "ERROR",
    # Spark gives a task one core.
    **{f"spark.executorEnv.{name}": "1" for name in ("POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS")},
}
"""spark-defaults.conf wins over these."""
SPARK_ERRORS = (Py4JError, PySparkException)

_ON_THIS_HOST = re.compile(r"local.*|spark://(localhost|127\.0\.0\.1):\d+")
_OURS = re.compile(r"^(?:\[rank\d+\]: )?flowhawk\.[\w.]+Error: (.+)", re.MULTILINE)
_ANY = re.compile(r"(?:Error|Exception): (\w.+)")


class Cluster:
    """A context manager. A session that was already running, as in a notebook, is used and left running."""

    def __init__(self, master: str) -> None:
        self.master = master
        self._started = ExitStack()
        self._log: Path | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        with suppress(*SPARK_ERRORS, OSError):
            self._started.close()
        cause = own_cause(error) if isinstance(error, SPARK_ERRORS) else None
        if isinstance(error, SPARK_ERRORS) and not cause:
            raise InputError(self._failure(error)) from error
        if self._log:
            self._log.unlink(missing_ok=True)
        if cause:
            raise InputError(cause) from error

    @cached_property
    def session(self) -> SparkSession:
        if SparkContext._active_spark_context:
            return SparkSession.builder.getOrCreate()
        wait = os.environ.get(WAIT_VARIABLE, str(WAIT_SECONDS))
        if not wait.isdecimal():
            raise InputError(f"{WAIT_VARIABLE}={wait!r} is not a number of seconds")
        deadline, longer = time.monotonic() + int(wait), f"{WAIT_VARIABLE}=SECONDS waits longer"
        self._launch_java()
        conf = self._conf()
        if (session := _session_by(conf, deadline)) is None:
            raise InputError(f"{self.master} did not answer in {wait} s: check that it is a Spark master; {longer}")
        self._started.callback(session.stop)
        self._started.enter_context(showing_progress(session.sparkContext.statusTracker()))
        on_demand = conf.get("spark.dynamicAllocation.enabled", "false") == "true"
        if not self.master.startswith("local") and not on_demand and not _await_executors(session, deadline):
            raise InputError(f"{self.master} gave no executor in {wait} s: start a worker, or free one; {longer}")
        return session

    @property
    def slots(self) -> int:
        """How many tasks can run at once, now."""
        return max(_slots(self.session), 1)

    def partitions(self, size: int) -> int:
        """How many partitions this many bytes of input need. Each has host tables of its own."""
        return max(self.session.sparkContext.defaultParallelism, min(size // PARTITION_BYTES, MOST_PARTITIONS))

    def _launch_java(self) -> None:
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        os.environ.setdefault("SPARK_SUBMIT_OPTS", QUICK_COMPILER)
        with tempfile.NamedTemporaryFile(prefix="flowhawk-spark-", suffix=".log", delete=False) as log:
            self._log = Path(log.name)
            try:
                with _inherited(log.fileno()):
                    SparkContext._ensure_initialized()
            except (PySparkException, OSError) as error:
                said = self._log.read_text(errors="replace").strip().rpartition("\n")[2].strip()
                raise InputError(f"Spark did not start ({said or error}): {GET_JAVA}") from error

    def _conf(self) -> SparkConf:
        conf = SparkConf().setMaster(self.master).setAppName("flowhawk")
        for name, value in DEFAULTS.items():
            conf.setIfMissing(name, value)
        if _ON_THIS_HOST.fullmatch(self.master):  # Then nothing need listen on the network.
            conf.setIfMissing("spark.driver.host", "127.0.0.1")
        return conf

    def _failure(self, error: BaseException) -> str:
        if missing := re.search(r"No module named '(\w+)|Cannot run program", str(error)):
            lacking = f"lack {missing[1]}" if missing[1] else f"have no {os.environ['PYSPARK_PYTHON']}"
            return f"the workers {lacking}: on each, pip install '.[spark,train]' in a clone, and set PYSPARK_PYTHON"
        found = _ANY.search(str(error))
        cause = found[1] if found else str(error).strip().partition("\n")[0]
        if self._log:
            with self._log.open("a") as log:
                print(error, file=log)
        return f"Spark failed: {cause[:300]}" + (f" (more in {self._log})" if self._log else "")


def own_cause(error: BaseException) -> str | None:
    """The message of the InputError that ended a task, if one did. Spark hands it over only as a traceback's text."""
    return next(reversed(_OURS.findall(str(error))), None)


@contextmanager
def _inherited(log: int) -> Iterator[None]:
    """A process that is started in the block writes to the log, and not among the results."""
    sys.stdout.flush()
    saved = {stream: os.dup(stream) for stream in (1, 2)}
    try:
        for stream in saved:
            os.dup2(log, stream)
        yield
    finally:
        for stream, original in saved.items():
            os.dup2(original, stream)
            os.close(original)


def _session_by(conf: SparkConf, deadline: float) -> SparkSession | None:
    """A thread starts the session, since Spark waits for ever on a port that is open and silent."""
    outcome: Future[SparkSession] = Future()

    def start() -> None:
        try:
            outcome.set_result(SparkSession.builder.config(conf=conf).getOrCreate())
        except SPARK_ERRORS as error:
            outcome.set_exception(error)

    threading.Thread(target=start, daemon=True).start()
    try:
        return outcome.result(max(deadline - time.monotonic(), 0))
    except TimeoutError:
        return None


def _slots(session: SparkSession) -> int:
    context: Any = session.sparkContext._jsc.sc()
    return context.maxNumConcurrentTasks(context.resourceProfileManager().defaultResourceProfile())


def _await_executors(session: SparkSession, deadline: float) -> bool:
    slots, settled = 0, deadline
    while time.monotonic() < settled:
        if (now := _slots(session)) > slots:
            slots, settled = now, time.monotonic() + SETTLE_SECONDS
        time.sleep(0.1)
    return slots > 0
