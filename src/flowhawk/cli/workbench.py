"""`train`, `evaluate`, `compare`, `tune`, `reproduce` and `info`."""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from flowhawk.cli import options as shared
from flowhawk.cli import workbench_options as own
from flowhawk.cli.options import examples, option
from flowhawk.cli.spark import Spark, for_spark
from flowhawk.schema.errors import InputError


def train(
    context: typer.Context,
    output: own.Output,
    data: own.OptionalData = None,
    arch: own.Arch = None,
    base: Annotated[str | None, option("Go on from a trained model.", "--from", metavar="default|MODEL")] = None,
    state: Annotated[Path | None, option("With --from: learn from the marks kept here.", metavar="DIR")] = None,
    domains: Annotated[Path | None, option("With --from: learn these labelled names.", metavar="LIST.csv")] = None,
    label: own.Label = None,
    labels: own.Labels = None,
    benign: own.Benign = None,
    binary: own.Binary = False,
    keep: own.Keep = None,
    drop: own.Drop = None,
    split: own.Split = "rows",
    device: own.Device = None,
    seed: own.Seed = None,
    drop_duplicates: own.Duplicates = None,
    pearson: own.Pearson = None,
    scaling: own.Scaling = None,
    balance: own.Balance = None,
    convolutions: own.Convolutions = None,
    recurrent: own.Recurrent = None,
    dense: own.Dense = None,
    optimiser: own.Optimiser = None,
    learning_rate: own.LearningRate = None,
    batch_size: own.BatchSize = None,
    epochs: own.Epochs = None,
    patience: own.Patience = None,
    caution: own.Caution = None,
    updates: own.Updates = None,
    trees: own.Trees = None,
    depth: own.Depth = None,
    date_order: shared.DateOrder = None,
    timezone: shared.Timezone = None,
    spark: Spark = None,
) -> None:
    """Train a model on labelled flows. A killed run resumes when it is started again."""
    data = data or []
    options = own.given(locals())
    from flowhawk.training.train import train

    _print_model(_run(train, **options), output)


def evaluate(
    context: typer.Context,
    data: own.Data,
    model: shared.Model = None,
    json: own.Json = None,
    report: shared.Report = None,
    label: own.Label = None,
    labels: own.Labels = None,
    benign: own.Benign = None,
    binary: own.Binary = False,
    folds: Annotated[int | None, option("Cross-validate: train K new models, like --model's.", metavar="K")] = None,
    split: Annotated[str | None, option("Score new models on rows held out so.", metavar="rows|time|host|file")] = None,
    arch: Annotated[str | None, option(f"Score new models of {own.ARCHITECTURES}.", metavar="NAME")] = None,
    keep: own.Keep = None,
    drop: own.Drop = None,
    epochs: own.Epochs = None,
    device: own.Device = None,
    seed: own.Seed = None,
    date_order: shared.DateOrder = None,
    timezone: shared.Timezone = None,
    spark: Spark = None,
) -> None:
    """Measure a model on labelled flows, or cross-validate an architecture."""
    options = own.given(locals())
    from flowhawk.training.evaluate import evaluate

    _print_result(_run(evaluate, **options))


def compare(
    data: own.Data,
    arch: Annotated[list[str], option(f"Two or more of {own.ARCHITECTURES}.", metavar="NAME,NAME...")],
    seeds: Annotated[int | None, option("How often each is trained; 3 by default.", metavar="N")] = None,
    test: Annotated[list[Path] | None, option("Score on this file, not a held-out quarter.", metavar="FILE")] = None,
    json: own.Json = None,
    report: shared.Report = None,
    csv: Annotated[Path | None, option("Write the table's numbers as CSV.", metavar="FILE")] = None,
    latex: Annotated[Path | None, option("Write the table as LaTeX.", metavar="FILE.tex")] = None,
    label: own.Label = None,
    labels: own.Labels = None,
    benign: own.Benign = None,
    binary: own.Binary = False,
    keep: own.Keep = None,
    drop: own.Drop = None,
    split: own.Split = "rows",
    epochs: own.Epochs = None,
    device: own.Device = None,
    seed: own.Seed = None,
    date_order: shared.DateOrder = None,
    timezone: shared.Timezone = None,
) -> None:
    """Train several architectures on the same rows, and score them side by side."""
    options = own.given(locals())
    from flowhawk.training.compare import compare

    _print_result(compare(**options))


def tune(
    context: typer.Context,
    data: own.Data,
    output: own.Output,
    arch: own.Arch = None,
    search: Annotated[str, option("How settings are chosen; tpe by default.", metavar="grid|random|tpe")] = "tpe",
    trials: Annotated[int | None, option("How many to try; 20, or the whole grid.", metavar="N")] = None,
    folds: Annotated[int | None, option("Folds for each trial; 3 by default.", metavar="K")] = None,
    label: own.Label = None,
    labels: own.Labels = None,
    benign: own.Benign = None,
    binary: own.Binary = False,
    keep: own.Keep = None,
    drop: own.Drop = None,
    split: own.Split = "rows",
    device: own.Device = None,
    seed: own.Seed = None,
    optimiser: own.Optimiser = None,
    learning_rate: own.LearningRate = None,
    batch_size: own.BatchSize = None,
    epochs: own.Epochs = None,
    date_order: shared.DateOrder = None,
    timezone: shared.Timezone = None,
    spark: Spark = None,
) -> None:
    """Search for the best settings, then train with them. Those that you give stay fixed. It resumes, too."""
    options = own.given(locals())
    from flowhawk.training.tune import tune

    _print_model(_run(tune, **options), output)


def reproduce(
    paper: Annotated[str, typer.Argument(metavar="henry2023|khan2021", help="Whose protocol to run.")],
    data: own.Data,
    json: own.Json = None,
    report: shared.Report = None,
    folds: Annotated[int | None, option("khan2021: also cross-validate.", metavar="K")] = None,
    trials: Annotated[int | None, option("khan2021: a random search for each classifier.", metavar="N")] = None,
    variants: Annotated[bool, option("henry2023: his other networks too.", "--variants/--no-variants")] = True,
    epochs: Annotated[int | None, option("Train for only N epochs, for a quick look.", metavar="N")] = None,
    device: own.Device = None,
    seed: own.Seed = None,
) -> None:
    """Run a paper's protocol, and show its printed tables beside the result."""
    options = own.given(locals())
    from flowhawk.papers.reproduce import reproduce

    _print_result(reproduce(**options))


def info(
    model: Annotated[Path | None, typer.Argument(metavar="[MODEL]", help="The bundled model by default.")] = None,
) -> None:
    """Show what a model was trained on, its classes, dialects and figures."""
    from flowhawk.model.file import load_model
    from flowhawk.training.info import describe

    _print_sections(describe(load_model(model)))


def _run(command: Callable[..., Any], context: typer.Context, spark: str | None = None, **options: Any) -> Any:
    if not spark:
        return command(**options)
    if local := {"base", "state", "labels"} & options.keys():
        raise InputError(f"--{local.pop().replace('base', 'from')} does not go with --spark")
    options = for_spark(spark, context, **options)
    from flowhawk.spark.workbench import on_cluster

    return on_cluster(spark, command, **options)


def _print_model(model: Any, output: Path) -> None:
    from flowhawk.training.info import validation_lines

    _print_sections([("Figures", validation_lines(model)), ("Wrote", [str(output)])])


def _print_sections(sections: Iterable[tuple[str, list[str]]]) -> None:
    from flowhawk.outputs.screen import labelled, show, width_of

    show([line for name, texts in sections for line in labelled(name, texts, width_of(sys.stdout))], sys.stdout)


def _print_result(result: dict[str, Any]) -> None:
    from flowhawk.outputs.screen import show
    from flowhawk.training.results import table_lines

    lines = [(result["title"], "bold"), ("", "")]
    for table in result["tables"]:
        header, *rows = table_lines(table)
        lines += [(table["title"], "bold"), (header, "dim"), *((row, "") for row in rows)]
        lines += [(table["note"], "dim"), ("", "")] if table["note"] else [("", "")]
    show([[line] for line in [*lines, (result["summary"], "bold")]], sys.stdout)


def register(app: typer.Typer) -> None:
    shown: dict[Any, tuple[str, ...]] = {
        train: (
            "train labelled.csv -o site.fhm",
            "train exercise.pcap --labels rules.csv --from default -o site.fhm",
            "train conn.log --state state/ --from default -o site.fhm",
            "train --domains labelled.csv --from default -o site.fhm",
            "train MachineLearningCVE/ -o henry.fhm --arch cnn-gru --recurrent 64,64",
            "train kdd.csv -o kdd.fhm --label outcome --benign ok --binary",
        ),
        evaluate: (
            "evaluate test.csv --model site.fhm --json figures.json --report figures.html",
            "evaluate labelled.csv --folds 10 --arch hcrnn",
            "evaluate labelled.csv --split time",
        ),
        compare: (
            "compare labelled.csv --arch hybrid,hcrnn,xgboost --report compared.html",
            "compare train.csv --test test.csv --arch hybrid,mine.py:Network --seeds 5 --latex table.tex",
        ),
        tune: (
            "tune labelled.csv -o tuned.fhm",
            "tune labelled.csv -o tuned.fhm --arch hcrnn --search random --trials 8",
        ),
        reproduce: (
            "reproduce henry2023 MachineLearningCVE/ --report henry.html",
            "reproduce khan2021 ids2018/ --folds 10",
        ),
        info: ("info", "info site.fhm"),
    }
    for command, lines in shown.items():
        app.command(epilog=examples(*lines))(command)
