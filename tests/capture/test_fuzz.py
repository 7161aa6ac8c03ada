import os
import subprocess
import sys


def test_damaged_captures_cause_no_crash_and_no_read_outside_a_buffer(pytestconfig):
    command = [sys.executable, "-m", "tests.capture.fuzz", "500"]
    checking = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
    run = subprocess.run(command, env=checking, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
