"""Files as a task reaches them: by a path that all machines share, or by a URL, through Spark's own Hadoop client."""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.sax.saxutils import escape

from pyspark.find_spark_home import _find_spark_home

from flowhawk.schema.errors import InputError
from flowhawk.schema.tally import Tally

NOT_SHARED = "give a path that every machine has, or a URL such as hdfs://HOST/PATH"

_URL = re.compile(r"(?!file:)[a-z][a-z0-9+.-]+://")


def is_url(name: object) -> bool:
    return bool(_URL.match(str(name)))


@dataclass(frozen=True)
class Place:
    name: str
    """As the user gave it."""
    location: str
    """An absolute path, or a URL."""
    size: int = 0
    hadoop: dict[str, str] = field(default_factory=dict, repr=False)
    """The driver's spark.hadoop.* settings, which may hold credentials."""

    @contextmanager
    def readable(self, tally: Tally) -> Iterator[Path]:
        """A local file with the content. What errors and the tally say of it, they say under the user's name."""
        with TemporaryDirectory(prefix="flowhawk-") as folder:
            path = Path(folder, "input") if is_url(self.location) else Path(self.location)
            if is_url(self.location):
                self._copy("-get", re.sub(r"([*?\[\]{}])", r"\\\1", self.location), path.as_uri())
            elif not path.exists():
                raise InputError(f"{self.name}: a worker cannot see it; {NOT_SHARED}")
            with renaming(names := {str(path): self.name}):
                yield path
            rename(tally, names)

    @contextmanager
    def writable(self) -> Iterator[Path]:
        """A local path to write the file at."""
        if is_url(self.location):
            with TemporaryDirectory(prefix="flowhawk-") as folder:
                yield (path := Path(folder, f"output{Path(self.location).suffix}"))
                self._copy("-put", "-f", path.as_uri(), self.location)
        elif Path(self.location).parent.is_dir():
            yield Path(self.location)
        else:
            raise InputError(f"{self.name}: a worker cannot see its folder; {NOT_SHARED}")

    def _copy(self, *arguments: str) -> None:
        """Run Hadoop's shell, since a task's Python cannot call into its executor."""
        pairs = (f"<name>{escape(name)}</name><value>{escape(value)}</value>" for name, value in self.hadoop.items())
        with TemporaryDirectory(prefix="flowhawk-") as folder:  # Private, where a command line is public.
            # The shell insists on a file of this name. The cluster's own, if any, comes first on the class path.
            conf = Path(folder, "core-site.xml")
            conf.write_text(
                f"<configuration>{''.join(f'<property>{pair}</property>' for pair in pairs)}</configuration>"
            )
            fetched_jars = str(Path.cwd() / "*")
            classes = os.pathsep.join(filter(None, (os.environ.get("SPARK_DIST_CLASSPATH"), fetched_jars, folder)))
            shell = [f"{_find_spark_home()}/bin/spark-class", "org.apache.hadoop.fs.FsShell", "-conf", str(conf)]
            environment = os.environ | {"SPARK_DIST_CLASSPATH": classes}
            run = subprocess.run([*shell, *arguments], env=environment, capture_output=True, text=True)
        if run.returncode:
            cause = re.search(r"^(?:-?get|-?put|Exception in thread \S+):? (.+)", run.stderr, re.MULTILINE)
            raise InputError(f"{self.name}: {cause[1] if cause else 'a worker could not copy it'}")


def rename(tally: Tally, names: dict[str, str]) -> None:
    """Put the user's names in place of local paths."""
    tally.notes[:] = [_renamed(sentence, names) for sentence in tally.notes]
    tally.first_skipped |= {reason: _renamed(where, names) for reason, where in tally.first_skipped.items()}


@contextmanager
def renaming(names: dict[str, str]) -> Iterator[None]:
    """The same for an error from the block."""
    try:
        yield
    except InputError as error:
        error.args = (_renamed(str(error), names),)
        raise


def _renamed(text: str, names: dict[str, str]) -> str:
    for path, name in names.items():
        text = text.replace(path, name)
    return text
