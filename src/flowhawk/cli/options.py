"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer


def option(description: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=description, metavar=metavar, show_default=False)


def examples(*commands: str) -> str:
    # The \b keeps the lines from being rewrapped.
    return "\n".join(["\b", "Examples:", *(f"  {c}" if "flowhawk" in c else f"  flowhawk {c}" for c in commands)])


Model = Annotated[Path | None, option("A model from `train`, in place of the bundled one.", metavar="FILE")]
ConfigFile = Annotated[Path | None, option("Settings in TOML. Options given here win.", metavar="FILE.toml")]
Eve = Annotated[Path | None, option("Append alerts as Suricata EVE JSON; - is standard output.", metavar="FILE|-")]
Verdicts = Annotated[Path | None, option("Write a verdict and a score for each flow.", metavar="FILE.csv|.parquet")]
Report = Annotated[Path | None, option("Write a report that opens in a browser.", metavar="FILE.html")]
Evidence = Annotated[Path | None, option("Save the packets behind each alert in this folder.", metavar="DIR")]
DateOrder = Annotated[str | None, option("How a table writes a date such as 03/07/2017.", metavar="dmy|mdy")]
Timezone = Annotated[
    str | None, option("The zone of a table's times, if it names none; UTC by default.", metavar="AREA/CITY")
]
