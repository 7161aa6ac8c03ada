"""`demo`, `detect` and `baseline`."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from flowhawk.cli.options import (
    ConfigFile,
    DateOrder,
    Model,
    Timezone,
    examples,
    option,
    with_outputs,
)
from flowhawk.cli.spark import Spark, for_spark
from flowhawk.schema.errors import InputError
from flowhawk.sensor.signals import Requests, catch_signals
from flowhawk.sources.live import LIVE_SOURCES

if TYPE_CHECKING:
    from flowhawk.engine.config import Config
    from flowhawk.outputs.findings import Findings

ALERTED = 1


@with_outputs("eve", "verdicts", "report", "evidence", "notify")
def demo(
    state: Annotated[Path | None, option("Store its incidents here, for `serve`.", metavar="DIR")] = None,
    **outputs: Any,
) -> None:
    """Detect on a small bundled capture. It needs no network."""
    from flowhawk.sources.finding import DEMO_CAPTURE

    _run([str(DEMO_CAPTURE)], home=["192.0.2.0/24"], state=state, **outputs)


@with_outputs(live=True)
def detect(
    context: typer.Context,
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="SOURCE",
            help="Captures, flow tables (CSV, Parquet, Zeek, Suricata), folders of them, or - for a piped capture.",
            show_default=False,
        ),
    ] = None,
    follow: Annotated[bool, option("Keep reading a growing Zeek or Suricata log.", "--follow")] = False,
    model: Model = None,
    baseline: Annotated[Path | None, option("What `baseline` learnt of this network.", metavar="FILE")] = None,
    config: ConfigFile = None,
    home: Annotated[list[str] | None, option("Our own networks. Can be repeated.", metavar="CIDR")] = None,
    intel: Annotated[
        list[Path] | None, option("A list of bad addresses, ranges and domains. Can be repeated.", metavar="FILE")
    ] = None,
    state: Annotated[
        Path | None, option("Keep history and incidents here. A live run does so unasked.", metavar="DIR")
    ] = None,
    allow: Annotated[
        list[str] | None, option("Raise no alert about what these addresses send. Can be repeated.", metavar="CIDR")
    ] = None,
    sensitivity: Annotated[str | None, option("How little evidence makes an alert.", metavar="low|normal|high")] = None,
    probabilities: Annotated[bool, option("Add each class's probability to --verdicts.", "--probabilities")] = False,
    user: Annotated[
        str | None, option("Whom root becomes once the interface is open: the sudo user, or nobody.", metavar="NAME")
    ] = None,
    date_order: DateOrder = None,
    timezone: Timezone = None,
    fail_on_alert: Annotated[bool, option("Exit with status 1 if there is an alert.", "--fail-on-alert")] = False,
    spark: Spark = None,
    **listed: Any,
) -> None:
    """Find attacks in captures, flow tables or on a live link."""
    live = {name: target for name in LIVE_SOURCES if (target := listed.pop(name, None))}
    if sources and live:
        raise InputError(f"give sources or --{next(iter(live))}, not both")
    options: dict[str, Any] = dict(
        config=config,
        allow=allow or (),
        home=home,
        intel=intel,
        state=state,
        model=model,
        baseline=baseline,
        sensitivity=sensitivity,
        probabilities=probabilities or None,
        user=user,
        date_order=date_order,
        timezone=timezone,
        **listed,
    )
    if spark:
        findings = _on_spark(spark, sources or [], follow, **for_spark(spark, context, **options))
    else:
        findings = _run(sources or [], follow, live, file=options.pop("config"), **options)
    if fail_on_alert and findings.incident_counts:
        raise typer.Exit(ALERTED)


def baseline(
    sources: Annotated[
        list[str],
        typer.Argument(metavar="SOURCE", help="Ordinary traffic: captures, flow logs, or folders of them."),
    ],
    output: Annotated[Path, option("The baseline to write.", "--output", "-o", metavar="FILE")],
    model: Model = None,
    config: ConfigFile = None,
    date_order: DateOrder = None,
    timezone: Timezone = None,
) -> None:
    """Learn what is normal on a network, from unlabelled traffic."""
    from flowhawk.cli.progress import counting
    from flowhawk.engine.batch import Batch
    from flowhawk.engine.config import settings
    from flowhawk.outputs.progress import Progress
    from flowhawk.outputs.terminal import print_tally
    from flowhawk.outputs.wording import printable
    from flowhawk.schema.text import count_text

    chosen = settings(config, model=model, date_order=date_order, timezone=timezone)
    batch = Batch(sources, replace(chosen, baseline=None))  # The file's baseline may be the one to be written.
    with catch_signals() as requests, Progress("Learning", batch.sources.size) as progress:
        learnt = batch.learn(output, counting(progress.update, requests))
    print_tally(batch.tally)
    if learnt.habits:
        print("Learnt as normal, and hidden wherever this baseline is used:")
        print(*(f"  {printable(str(habit))}" for habit in learnt.habits), sep="\n")
    habits, flows = count_text(len(learnt.habits), "habit"), count_text(learnt.flows, "flow")
    print(f"Wrote {printable(str(output))}: {habits} in {flows}.")


def register(app: typer.Typer) -> None:
    app.command(epilog=examples("demo", "demo --report demo.html"))(demo)
    shown = examples(
        "detect traffic.pcap",
        "detect /opt/zeek/logs/2026-03-01 --report report.html",
        "detect Friday.csv --verdicts verdicts.csv",
        "sudo flowhawk detect --interface eth0 --eve eve.json",
        "detect --listen 0.0.0.0:2055",
        "tcpdump -U -w - | flowhawk detect -",
        "detect --follow /var/log/suricata/eve.json",
    )
    app.command(epilog=shown)(detect)
    app.command(epilog=examples("baseline last-week/ -o site.baseline", "detect today/ --baseline site.baseline"))(
        baseline
    )


def _is_piped(sources: list[str]) -> bool:
    return len(sources) == 1 and (sources == ["-"] or Path(sources[0]).is_fifo())


def _on_spark(master: str, sources: list[str], follow: bool, config: str | None, **options: Any) -> Findings:
    if follow or not sources or _is_piped(sources) or options["metrics"]:
        raise InputError("--spark reads files; it does not go with --interface, --follow, --metrics or a pipe")
    from flowhawk.spark.detect import detect

    return detect(master, sources, file=config, **options)


def _run(sources: list[str], follow: bool = False, live: dict[str, str] | None = None, **options: Any) -> Findings:
    """Signals are caught before the slow imports, so that an early SIGHUP does not kill a sensor."""
    piped = _is_piped(sources)
    endless = follow or piped or not sources
    if endless:
        from flowhawk.sensor.privileges import forbid_new_privileges

        forbid_new_privileges()
    with catch_signals(reloads=endless) as requests, ExitStack() as streams:
        from flowhawk.engine.config import settings
        from flowhawk.outputs.streams import queued_streams

        streams.enter_context(queued_streams(lambda: bool(requests.stopped_by), live=endless))
        if follow and (len(sources) != 1 or piped):
            raise InputError("--follow takes one growing file: a Zeek conn.log or a Suricata eve.json")
        if endless:
            return _watch({"follow" if follow else "pipe": sources[0]} if sources else live or {}, options, requests)
        if options.get("metrics"):
            raise InputError("--metrics is for a run without an end: --interface, --follow or a piped capture")
        return _read_files(sources, settings(**options), requests)


def _read_files(sources: list[str], config: Config, requests: Requests) -> Findings:
    from flowhawk.cli.progress import counting
    from flowhawk.engine.batch import Batch, check_scored
    from flowhawk.outputs.terminal import TerminalSink

    batch = Batch(sources, config)
    terminal = TerminalSink(batch.sources.size, stdout_taken=config.takes_stdout)
    batch.detect(terminal, counting(terminal.progress, requests))
    check_scored(terminal, batch.tally)
    return terminal


def _watch(live: dict[str, str], options: dict[str, Any], requests: Requests) -> Findings:
    """`live` has the sources that the command line names, with their targets. They win over the configuration's."""
    from flowhawk.engine.batch import check_scored
    from flowhawk.engine.config import Config, settings
    from flowhawk.sensor.live import Sensor

    keys: dict[str, Any] = {kind: target for kind, target in live.items() if hasattr(Config, kind)}
    config = (read_settings := partial(settings, **options, **keys))()
    given = live or {kind: target for kind in LIVE_SOURCES if (target := getattr(config, kind, None))}
    if not given:
        raise InputError(
            "nothing to read: give a capture, a flow table, a folder or --interface; or try: flowhawk demo"
        )
    if len(given) > 1:
        raise InputError(f"a sensor watches one source, and {' and '.join(given)} are both given")
    [(kind, target)] = given.items()
    sensor = Sensor(config, read_settings, requests)
    findings = sensor.watch(kind, str(target))
    if not requests.stopped_by:
        check_scored(findings, sensor.tally)
    return findings
