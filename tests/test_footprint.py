"""What a run must not do: use the network, leave files about, or import what it does not need."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import flowhawk
from tests.cli.running import FLOWHAWK, PATIENCE


def imported(*arguments):
    run = subprocess.run(
        [sys.executable, "-X", "importtime", *FLOWHAWK[1:], *arguments], capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in run.stderr.splitlines()}


def bare_environment(home, **extra):
    """No CI=true in particular, under which onnxruntime keeps quiet by itself."""
    kept = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    return kept | {"HOME": str(home), "TMPDIR": str(home)} | extra


def test_help_imports_nothing_heavy():
    modules = imported("--help")
    assert "typer" in modules
    assert not modules & {"numpy", "numba", "onnxruntime", "polars", "rich", "torch"}


def test_a_capture_needs_neither_torch_nor_polars_and_once_compiled_no_numba():
    imported("demo")
    modules = imported("demo")
    assert "onnxruntime" in modules
    assert not modules & {"torch", "sklearn", "xgboost", "pyspark", "pandas", "polars", "jinja2", "numba"}


def test_no_device_id_or_other_file_is_left_in_the_home_folder(tmp_path):
    subprocess.run([*FLOWHAWK, "demo"], env=bare_environment(tmp_path), cwd=tmp_path, capture_output=True, check=True)
    assert [path for path in tmp_path.rglob("*") if path.is_file() and "kernels" not in path.parts] == []


@pytest.mark.root
@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_no_internet_socket_is_opened(tmp_path):
    trace = tmp_path / "trace"
    # In a namespace without a route, so that a failure of this test sends nothing either.
    watched = ["unshare", "--net", "strace", "-f", "--seccomp-bpf", "-e", "trace=socket,connect", "-o", trace]
    command = [*watched, *FLOWHAWK, "demo", "--report", "r.html", "--verdicts", "v.csv"]
    subprocess.run(command, env=bare_environment(tmp_path), cwd=tmp_path, capture_output=True, check=True)
    assert "exited with 0" in trace.read_text()
    assert "AF_INET" not in trace.read_text()


@pytest.mark.root
def test_compiling_happens_once_even_when_the_install_folder_is_read_only(tmp_path):
    install = tmp_path / "install"
    shutil.copytree(Path(flowhawk.__file__).parent, install / "flowhawk", ignore=shutil.ignore_patterns("__pycache__"))
    read_only = ["unshare", "--mount", "sh", "-c", 'mount --bind -o ro "$0" "$0" && exec "$@"', install]
    environment = bare_environment(tmp_path, PYTHONPATH=str(install))
    first, second = (
        subprocess.run(
            [*read_only, *FLOWHAWK, "demo"], env=environment, capture_output=True, text=True, timeout=PATIENCE
        )
        for _ in range(2)
    )
    assert (first.returncode, first.stderr.count("compiling")) == (0, 1), first.stderr
    assert (second.stdout, second.stderr) == (first.stdout, "")
    assert not list(install.rglob("__pycache__"))
