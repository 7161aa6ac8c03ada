"""What must be in place before Spark is started. Nothing here imports it."""

import os
import re
import shutil
import socket
from importlib.util import find_spec
from pathlib import Path

from flowhawk.schema.errors import InputError

CONNECT_SECONDS = 5
GET_JAVA = "install Java 17 or 21 (apt install default-jre-headless), or set JAVA_HOME"

_MASTER = re.compile(r"local(\[(\*|[1-9]\d*)(,\s*\d+)?\])?|spark://\S+:\d+|yarn|k8s://\S+")


def check_needs(master: str) -> None:
    for module in ("pyspark", "pyarrow", "pandas"):
        if find_spec(module) is None:
            raise InputError(f"--spark needs {module}, which is not installed: pip install 'flowhawk[spark]'")
    if not has_java():
        raise InputError(f"--spark needs Java, and there is none: {GET_JAVA}")
    if not _MASTER.fullmatch(master):
        raise InputError(f"--spark {master!r} is not a master: give spark://HOST:7077, yarn, k8s://URL or 'local[*]'")
    if master.startswith("spark://"):
        _check_port(master)


def has_java() -> bool:
    home = os.environ.get("JAVA_HOME")
    return shutil.which("java", path=Path(home, "bin") if home else None) is not None


def _check_port(master: str) -> None:
    """Spark itself would try a closed port for a minute. Of several masters, one must be up."""
    for address in master.removeprefix("spark://").split(","):
        host, _, port = address.rpartition(":")
        try:
            socket.create_connection((host.strip("[]"), port), CONNECT_SECONDS).close()
            return
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or str(error)
    raise InputError(f"{master} does not answer ({cause.lower()}): start the master, or correct its host and port")
