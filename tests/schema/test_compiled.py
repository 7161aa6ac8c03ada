import os
import subprocess
import sys

CALLEE = "from flowhawk.schema.compiled import inlined\nSTEP = {}\n@inlined\ndef step(x):\n    return x {} STEP\n"
CALLER = """
import sys
from flowhawk.schema.compiled import kernel
from callee import step
@kernel
def twice(x):
    return step(step(x))
print(twice(10), "numba.np.linalg" in sys.modules)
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
