"""The options of `train`, `evaluate`, `tune` and `reproduce`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from flowhawk.cli.options import option
from flowhawk.schema.errors import InputError

ARCHITECTURES = "hybrid, cnn-gru, cnn-lstm, cnn, hcrnn, logistic, tree, xgboost, or your own as FILE.py:NAME"

_DATA = typer.Argument(metavar="DATA...", help="Labelled tables, captures, or folders of them.")
Data = Annotated[list[Path], _DATA]
OptionalData = Annotated[list[Path] | None, _DATA]
Output = Annotated[Path, option("The model file to write.", "--output", "-o", metavar="FILE")]
Json = Annotated[Path | None, option("Write every figure as JSON.", metavar="FILE")]
Arch = Annotated[str | None, option(f"{ARCHITECTURES}; the first by default.", metavar="NAME")]
Split = Annotated[str, option("What stays together when rows are held out.", metavar="rows|time|host|file")]
Device = Annotated[str | None, option("Where networks train; a GPU if it is faster.", metavar="auto|cpu|cuda")]
Seed = Annotated[int | None, option("The same seed repeats the result; 0 by default.", metavar="N")]

Label = Annotated[str | None, option("The label column, if its name does not say.", metavar="COLUMN")]
Labels = Annotated[Path | None, option("Label captures and logs by these rules.", metavar="RULES.csv")]
Benign = Annotated[list[str] | None, option("A label that means benign, if its name does not say.", metavar="LABEL")]
Binary = Annotated[bool, option("Two classes: benign and attack.", "--binary")]
Keep = Annotated[list[str] | None, option("Use a column that is left out by default.", metavar="COLUMN")]
Drop = Annotated[list[str] | None, option("Leave a column out.", metavar="COLUMN")]

Duplicates = Annotated[
    bool | None, option("Whether equal training rows count once.", "--drop-duplicates/--keep-duplicates")
]
Pearson = Annotated[float | None, option("Of two columns correlated above R, drop the later.", metavar="R")]
Scaling = Annotated[str | None, option("How numbers are scaled.", metavar="log|standard|minmax")]
Balance = Annotated[str | None, option("How rare classes are raised.", metavar="none|weights|oversample|partial")]

Convolutions = Annotated[str | None, option("The filters of each convolutional layer.", metavar="N,N...")]
Recurrent = Annotated[str | None, option("The units of each recurrent layer.", metavar="N,N...")]
Dense = Annotated[str | None, option("The units of each dense layer.", metavar="N,N...")]
Optimiser = Annotated[str | None, option("A network's optimiser.", metavar="adam|adagrad|rmsprop|adamax|muon")]
LearningRate = Annotated[float | None, option("Of a network or XGBoost.", metavar="RATE")]
BatchSize = Annotated[int | None, option("Rows in each of a network's steps.", metavar="N")]
Epochs = Annotated[int | None, option("Passes over the rows; by default, fewer for more rows.", metavar="N")]
Patience = Annotated[int | None, option("Stop after N epochs without gain; 0 never stops early.", metavar="N")]
Caution = Annotated[float | None, option("The hybrid's lean towards benign, in log-odds; 0 is none.", metavar="X")]
Updates = Annotated[int | None, option("The host model's training steps.", metavar="N")]
Trees = Annotated[int | None, option("XGBoost's rounds.", metavar="N")]
Depth = Annotated[int | None, option("The greatest depth of a tree.", metavar="N")]


def given(arguments: dict[str, Any]) -> dict[str, Any]:
    """A command's arguments as the Python functions take them."""
    options = {name: value for name, value in arguments.items() if value is not None}
    for name in {"convolutions", "recurrent", "dense"} & options.keys():
        try:
            options[name] = tuple(map(int, options[name].split(",")))
        except ValueError as error:
            raise InputError(f"--{name} {options[name]!r} is not a list of sizes, such as 64,64") from error
    return options
