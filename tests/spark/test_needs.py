"""Without Java, the extra or a master, one line says what to do."""

import os
import socket

import pytest

from flowhawk.schema.errors import InputError
from flowhawk.sources.finding import DEMO_CAPTURE
from flowhawk.spark import needs
from tests.cli.running import flowhawk
from tests.spark.standalone import LOOPBACK, free_port


def refusal(*arguments, **variables):
    run = flowhawk(*arguments, env=os.environ | {"SPARK_LOCAL_IP": LOOPBACK} | variables)
    assert (run.returncode, run.stdout, run.stderr.count("\n")) == (2, "", 1), run.stderr
    return run.stderr


def test_without_the_extra(monkeypatch):
    monkeypatch.setattr(needs, "find_spec", lambda module: None)
    with pytest.raises(InputError, match=r"pip install 'flowhawk\[spark\]'"):
        needs.check_needs("local")


@pytest.mark.parametrize("command", ["detect", "flows -o f.csv", "train -o m.fhm", "evaluate", "tune -o m.fhm"])
def test_without_java(spark_installed, tmp_path, command):
    assert "install Java" in refusal(*command.split(), DEMO_CAPTURE, "--spark", "local", JAVA_HOME=str(tmp_path))


def test_with_a_java_that_cannot_run_spark(spark_installed, tmp_path):
    (java := tmp_path / "bin" / "java").parent.mkdir()
    java.write_text("#!/bin/sh\necho UnsupportedClassVersionError >&2\nexit 1\n")
    java.chmod(0o755)
    assert "install Java" in refusal("detect", DEMO_CAPTURE, "--spark", "local", JAVA_HOME=str(tmp_path))


def test_with_a_closed_port(spark_installed):
    assert "start the master" in refusal("detect", DEMO_CAPTURE, "--spark", f"spark://{LOOPBACK}:{free_port()}")


def test_with_a_silent_port(spark_installed):
    with socket.create_server((LOOPBACK, 0)) as listener:
        master = f"spark://{LOOPBACK}:{listener.getsockname()[1]}"
        assert "did not answer in 8 s" in refusal("detect", DEMO_CAPTURE, "--spark", master, FLOWHAWK_SPARK_WAIT="8")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--spark", "localhost:7077"], "is not a master"),
        (["--spark", "local", "--follow"], "--spark reads files"),
        (["--spark", "local", "--evidence", "packets"], "evidence needs one process"),
        (["--spark", "local", "--state", "kept"], "state needs one process"),
        (["--spark", "local", "--verdicts", "-"], "must be a file"),
        (["--spark", "local", "missing.pcap"], "no such file"),
    ],
)
def test_bad_usage(spark_installed, arguments, cause):
    assert cause in refusal("detect", DEMO_CAPTURE, *arguments)
