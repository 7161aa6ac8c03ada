"""What the commands share of `--spark`."""

import sys
from pathlib import Path
from typing import Annotated, Any

from flowhawk.cli.options import option

Spark = Annotated[str | None, option("Run on a Spark cluster, such as spark://HOST:7077.", metavar="MASTER")]


def for_spark(master: str, **arguments: Any) -> dict[str, Any]:
    """Make sure that Spark can start, and give the arguments with their URLs as they were typed."""
    from flowhawk.spark.needs import check_needs

    check_needs(master)
    # A Path makes one slash of the two in hdfs://, and so forgets whether a host follows.
    words = (word.partition("=")[2] if word.startswith("--") else word for word in sys.argv)
    urls = {Path(word): word for word in words if "://" in word}

    def typed(value: Any) -> Any:
        if isinstance(value, list):
            return [typed(item) for item in value]
        return urls.get(value, value) if isinstance(value, Path) else value

    return {name: typed(value) for name, value in arguments.items()}
