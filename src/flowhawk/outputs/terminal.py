"""The terminal of a run over files: progress, then own hosts and incidents, then the summary."""

import sys

from flowhawk.alerts.alert import Alert
from flowhawk.outputs.coverage import evicted, hidden, no_flows, read_text, unread, unread_warning
from flowhawk.outputs.findings import Findings, counts_text
from flowhawk.outputs.progress import Progress
from flowhawk.outputs.screen import Line, labelled, message, show, width_of
from flowhawk.outputs.terminal_hosts import story_blocks, suspect_lines
from flowhawk.outputs.wording import SEVERITIES, confidence_text, span_text
from flowhawk.schema.errors import InputError
from flowhawk.schema.tally import Tally
from flowhawk.schema.text import count_text, some_text

MOST_INCIDENTS = 100
"""More would scroll away unread. The EVE log has them all."""
FEW_NOTES = 4
"""More than this go before the results, or they would push them off the screen."""
SEVERITY_STYLES = {1: "bold red", 2: "bold yellow", 3: "bold cyan"}


class TerminalSink(Findings):
    """Results go to standard output, unless `stdout_taken` says that another output has it."""

    def __init__(self, total_bytes: int | None = None, *, stdout_taken: bool = False) -> None:
        super().__init__(MOST_INCIDENTS)
        self._stdout_taken = stdout_taken
        self._progress = Progress("Reading", total_bytes)

    def progress(self, bytes_done: int) -> None:
        self._progress.update(bytes_done)

    def close(self, tally: Tally) -> None:
        self._progress.stop()
        notes_first = len(tally.notes) > FEW_NOTES
        if notes_first:
            _print_notes(tally)
        stream = sys.stderr if self._stdout_taken else sys.stdout
        width = width_of(stream)
        try:
            show(_results(self, width) + summary_lines(self, tally, width), stream)
        except OSError as error:
            raise InputError(f"standard output: {error.strerror}") from error
        if notes_first:
            message(f"See the {len(tally.notes):,} notes above.", "yellow")
        else:
            _print_notes(tally)

    def abort(self) -> None:
        self._progress.stop()


def _results(findings: Findings, width: int | None) -> list[Line]:
    """Own hosts, incidents, background noise and suspects, with an empty line after each block."""
    incidents = findings.incidents()
    if blocks := story_blocks(findings, width):
        blocks.append([[("Incidents", "bold underline")]])
    blocks += [incident_lines(alert, width) for alert in sorted(incidents, key=lambda alert: alert.background)]
    if (more := findings.incident_counts.total() - len(incidents)) > 0:
        blocks.append([[(f"Not shown: {count_text(more, 'lesser incident')}. --eve writes them all.", "yellow")]])
    return _spaced([*blocks, suspect_lines(findings, width)])


def closing_lines(findings: Findings, tally: Tally, width: int | None) -> list[Line]:
    """The end of a live run, whose incidents have been shown as they came."""
    blocks = [*story_blocks(findings, width), suspect_lines(findings, width)]
    return _spaced(blocks) + summary_lines(findings, tally, width)


def _spaced(blocks: list[list[Line]]) -> list[Line]:
    return [line for block in blocks if block for line in (*block, [])]


def incident_lines(alert: Alert, width: int | None) -> list[Line]:
    facts = f"{alert.family}, {SEVERITIES[alert.severity]} severity, confidence {confidence_text(alert.confidence)}"
    heading = [(alert.kind, "bold" if alert.background else SEVERITY_STYLES[alert.severity]), (f"  ({facts})", "")]
    next_step = labelled("  next", filter(None, [alert.next_step]), width, "green")
    if alert.background:
        services = [f"{service} ({count:,})" for service, count in alert.services[:6]]
        return [
            heading,
            *labelled("  what", [alert.message], width),
            *labelled("  most to", [", ".join(services)] if services else [], width),
            *labelled("  from", [some_text(alert.sources, alert.source_count, most=4)], width),
            *next_step,
        ]
    return [
        heading,
        *labelled("  what", [alert.message], width, "bold"),
        *labelled("  when", [span_text(alert.start, alert.end)], width),
        *labelled("  names", [some_text(alert.names, most=4)] if alert.names else [], width),
        *labelled("  why", alert.reasons, width),
        *next_step,
        *labelled("  ATT&CK", [f"{alert.technique} {alert.technique_name}"] if alert.technique else [], width),
        *labelled("  filter", [alert.wireshark_filter], None, "cyan"),  # Unwrapped, so that it can be copied.
    ]


def summary_lines(findings: Findings, tally: Tally, width: int | None) -> list[Line]:
    lines: list[Line] = [[(findings.headline(tally), "bold green" if findings.is_calm(tally) else "bold")]]
    remarks = (findings.advice(), "bold red"), (findings.scored and unread_warning(tally), "yellow")
    lines += [[(text, style)] for text, style in (*remarks, (findings.caveat(), "")) if text]
    verdicts = counts_text(findings.verdict_counts)
    return lines + labelled("Verdicts", [verdicts] if verdicts else [], width) + _tally_lines(tally, width)


def _tally_lines(tally: Tally, width: int | None) -> list[Line]:
    skipped = [
        f"{count:,} {reason}" + (f" (first: {tally.first_skipped[reason]})" if reason in tally.first_skipped else "")
        for reason, count in unread(tally).most_common()
    ]
    return [
        *labelled("Read", [read_text(tally)], width),
        *labelled("Skipped", skipped or ["nothing"], width),
        *labelled("Evicted", evicted(tally), width),
        *labelled("Hidden", hidden(tally), width, "yellow"),
    ]


def _print_notes(tally: Tally) -> None:
    for note in tally.notes:
        message(f"Note: {note}", "yellow")


def print_tally(tally: Tally) -> None:
    """What was read and skipped, on standard error, for commands whose result is a file."""
    if not tally.read["flows"] and not tally.read["rows"]:
        message(no_flows(tally), "bold")
    show(_tally_lines(tally, width_of(sys.stderr)), sys.stderr)
    _print_notes(tally)
