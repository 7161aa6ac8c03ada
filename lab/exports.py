"""Scores recorded runs as a router would report them: through softflowd, sampled and not. Needs root.

python -m lab.exports RECORDINGS/test
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterator
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import Any

import flowhawk
from flowhawk.model.file import Model, load_model
from flowhawk.schema.errors import InputError
from flowhawk.schema.families import BENIGN
from lab.softflowd import RATES, router

VISIBLE = ("scan", "dos", "brute-force")
"""The families that must be named from unsampled exports."""


def _is_right(alert: dict[str, Any], attack: dict[str, Any]) -> bool:
    return alert["family"] == attack["family"] and all(
        any(ip_address(host) in ip_network(block) for host in alert[end] for block in attack[end])
        for end in ("sources", "targets")
    )


def outcome(capture: Path, run: dict[str, Any], model: Model) -> tuple[bool, bool]:
    """Whether the run's attack was named, and whether anything else was raised."""
    try:
        alerts = flowhawk.detect(capture, model=model).alerts.to_dicts()
    except InputError:  # No packet of a small run was sampled.
        alerts = []
    right = [any(_is_right(alert, attack) for attack in run["attacks"]) for alert in alerts]
    return any(right), not all(right)


def report(folder: Path, model: Model) -> Iterator[str]:
    """A Markdown table: how many runs of each kind were named, and how many raised something else."""
    groups = defaultdict(list)
    with router() as exporter:
        for label in sorted(folder.glob("*.json")):
            run, capture = json.loads(label.read_text()), label.with_suffix(".pcap")
            family = run["attacks"][0]["family"] if run["attacks"] else BENIGN
            views = [exporter.export(capture, rate) for rate in RATES]
            outcomes = [outcome(view, run, model) for view in (capture, *views)]
            groups[family, run["kind"] if family != BENIGN else "look-alikes"].append(outcomes)
            if family in VISIBLE:
                groups["~", "**Scans, floods and guessing**"].append(outcomes)
    yield f"| Runs | Packets | Exports | {' | '.join(f'1 in {rate}' for rate in RATES[1:])} |"
    yield "|---" * (2 + len(RATES)) + "|"
    for (_, kind), runs in sorted(groups.items()):
        totals = (map(sum, zip(*view, strict=True)) for view in zip(*runs, strict=True))
        yield f"| {len(runs)} {kind} | {' | '.join(f'{named} named, {other} other' for named, other in totals)} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m lab.exports", description=__doc__)
    parser.add_argument("folder", type=Path, help="what `python -m lab record` wrote")
    parser.add_argument("--model", type=Path)
    arguments = parser.parse_args()
    print(*report(arguments.folder, load_model(arguments.model)), sep="\n")
