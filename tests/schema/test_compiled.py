import os
import subprocess
import sys

import numpy as np
import pytest

from flowhawk.schema.compiled import kernel

CALLEE = "from flowhawk.schema.compiled import inlined\nSTEP = {}\n@inlined\ndef step(x):\n    return x {} STEP\n"
CALLER = """
import sys
from flowhawk.schema.compiled import kernel
from callee import step
@kernel
def twice(x):
    return step(step(x))
print(twice(10), "numba" in sys.modules)
"""


def run(folder, **environment):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    command = [sys.executable, "-B", folder / "caller.py"]
    done = subprocess.run(command, env=inherited | environment, capture_output=True, text=True, check=True)
    result, loaded_compiler = done.stdout.split()
    assert ("compiling" in done.stderr) == (loaded_compiler == "True")
    return int(result), done.stderr.count("compiling")


def test_a_kernel_is_compiled_again_only_when_something_that_it_uses_changes(tmp_path):
    (tmp_path / "caller.py").write_text(CALLER)
    results = []
    for callee in (
        CALLEE.format(1, "+"),
        CALLEE.format(1, "+") + "OTHER = 1",
        CALLEE.format(2, "+"),
        CALLEE.format(2, "-"),
    ):
        (tmp_path / "callee.py").write_text(callee)
        results.append(run(tmp_path))
    assert results == [(12, 1), (12, 0), (14, 1), (6, 1)]
    for entry in (tmp_path / "__pycache__").iterdir():
        entry.write_bytes(b"")
    assert [run(tmp_path) for _ in range(2)] == [(6, 1), (6, 0)]


def test_the_cache_goes_to_the_user_when_the_install_folder_cannot_take_it(tmp_path):
    (tmp_path / "caller.py").write_text(CALLER)
    (tmp_path / "callee.py").write_text(CALLEE.format(1, "+"))
    (tmp_path / "__pycache__").touch()  # A file in its place stops root too.
    home = {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": str(tmp_path / "home")}
    assert [run(tmp_path, **home) for _ in range(2)] == [(12, 1), (12, 0)]
    assert run(tmp_path, **dict.fromkeys(home, str(tmp_path / "__pycache__"))) == (12, 1)


@kernel
def _sums(grid, records, scale, negated, out):
    for row in range(grid.shape[0]):
        out[row] = (grid[row, 0] + grid[row, grid.shape[1] - 1] + records[row].size) * (-scale if negated else scale)
    return len(out), -grid.size, negated


@pytest.mark.parametrize("cut", [np.s_[:], np.s_[::2, 1:], np.s_[::-1], np.s_[:0]])
def test_a_kernel_sees_arrays_of_any_layout_and_numbers_of_any_type(cut):
    grid = np.arange(20).reshape(5, 4)[cut]
    records = np.ones(2 * len(grid), np.dtype([("mark", "u1"), ("size", "i8")], align=True))[::2]
    for scale, negated in ((0.5, False), (np.float32(-2), np.True_)):
        out = np.zeros(len(grid))
        assert _sums(grid, records, scale, negated, out) == (len(grid), -grid.size, negated)
        assert out.tolist() == ((grid[:, 0] + grid[:, -1] + 1) * (-scale if negated else scale)).tolist()


def test_a_failed_bounds_check_raises(tmp_path):
    caller = CALLER.replace("twice(10)", "twice(__import__('numpy').zeros(2, int))").replace("step(step(x))", "step(x)")
    (tmp_path / "caller.py").write_text(caller)
    (tmp_path / "callee.py").write_text(CALLEE.format(1, "+").replace("x + STEP", "x[STEP + 1]"))
    with pytest.raises(subprocess.CalledProcessError) as failure:
        run(tmp_path, NUMBA_BOUNDSCHECK="1")
    assert "IndexError: the kernel twice failed" in failure.value.stderr
