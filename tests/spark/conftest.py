from importlib.util import find_spec

import pytest

from flowhawk.spark.needs import has_java
from tests.spark.standalone import SHORT_LIVED, only_loopback, standalone

# Sockets that pyspark leaves to the collector, and its notes on its own dependencies.
THEIR_WARNINGS = ("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning", "ignore:::pyspark")


def pytest_itemcollected(item):
    for rule in THEIR_WARNINGS:
        item.add_marker(pytest.mark.filterwarnings(rule))


@pytest.fixture(scope="session")
def spark_installed():
    if find_spec("pyspark") is None:
        pytest.skip("needs the spark extra")
    if not has_java():
        pytest.skip("needs Java")


@pytest.fixture(scope="module")
def cluster(spark_installed, tmp_path_factory):
    """A master and two workers. viewfs://far/data is its `far` folder, which only Hadoop's client can reach so."""
    far = tmp_path_factory.mktemp("far")
    settings = {"spark.hadoop.fs.viewfs.mounttable.far.link./data": far.as_uri(), "spark.executor.memory": "1g"}
    settings["spark.executor.extraJavaOptions"] = SHORT_LIVED
    settings["spark.shuffle.readHostLocalDisk"] = "false"  # A dead worker's files must be out of reach.
    with only_loopback(), standalone(2, settings) as running, pytest.MonkeyPatch.context() as patch:
        for name, value in (running.environment | {"FLOWHAWK_SPARK_WAIT": "600"}).items():
            patch.setenv(name, value)
        running.far = far
        yield running


@pytest.fixture(scope="module")
def session(cluster):
    """One driver for a module's tests, since each would take longer to start than to run."""
    from pyspark import SparkContext

    from flowhawk.spark.cluster import Cluster

    with Cluster(cluster.url) as held:
        yield held.session
    gateway, SparkContext._gateway, SparkContext._jvm = SparkContext._gateway, None, None
    gateway.shutdown()
    gateway.proc.communicate()
