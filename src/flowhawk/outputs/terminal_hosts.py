"""Ranked hosts and the hunting list, as lines for a terminal."""

from flowhawk.alerts.alert import Suspect
from flowhawk.alerts.stories import Story, shared_controllers
from flowhawk.outputs.findings import Findings
from flowhawk.outputs.screen import Line, labelled
from flowhawk.outputs.wording import time_text
from flowhawk.schema.text import count_text, some_text

MOST_STORIES = 10
MOST_SUSPECTS = 5
MOST_CONTROLLERS = 5


def story_blocks(findings: Findings, width: int | None) -> list[list[Line]]:
    stories = findings.stories.ranked(MOST_STORIES)
    if not stories:
        return []
    blocks = [_story_lines(rank, story, findings, width) for rank, story in enumerate(stories, 1)]
    blocks[0].insert(0, [("Own hosts, the likeliest to be compromised first", "bold underline")])
    if (more := len(findings.stories) - len(stories)) > 0:
        blocks.append([[(f"Not shown: {count_text(more, 'more host')}. --report lists them.", "yellow")]])
    shared = [
        f"{len(hosts):,} hosts share the controller {some_text(controllers, most=3)}: {some_text(hosts)}"
        for controllers, hosts in shared_controllers(stories).items()
    ]
    return [*blocks, labelled("Linked", shared[:MOST_CONTROLLERS], width)]


def _story_lines(rank: int, story: Story, findings: Findings, width: int | None) -> list[Line]:
    facts = f"  ({story.level} signs, {count_text(story.incident_count, 'incident')})"
    steps = [f"{time_text(step.start)}  {step.kind}: {step.message}" for step in story.steps]
    return [
        [(f"{rank}. {findings.host_text(story.host)}", "bold red"), (facts, "")],
        *labelled("  story", steps, width),
        *labelled("  next", filter(None, [story.next_step]), width, "green"),
    ]


def suspect_lines(findings: Findings, width: int | None) -> list[Line]:
    suspects = findings.suspects()
    if not suspects:
        return []
    lines: list[Line] = [[("For hunting: suspect, but short of an alert", "bold")]]
    for suspect in suspects[:MOST_SUSPECTS]:
        lines += labelled(f"  {suspect.score:.2f}", [_suspect_text(suspect, findings)], width)
    if len(suspects) > MOST_SUSPECTS:
        lines += labelled("", ["There are more: --report lists them."], width, "dim")
    return lines


def _suspect_text(suspect: Suspect, findings: Findings) -> str:
    target = f"{suspect.name} ({suspect.target})" if suspect.name else suspect.target
    reasons = f": {'; '.join(suspect.reasons[:2])}" if suspect.reasons else ""
    return f"{findings.host_text(suspect.source)} to {target}, port {suspect.port} ({suspect.family}){reasons}"
