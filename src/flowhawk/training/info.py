"""What a model file says of itself, in words."""

from collections.abc import Iterator
from typing import Any

from flowhawk.model.file import Model
from flowhawk.training.results import FIGURES, RATES, figure_text

_SHOWN_APART = ("data", "left_out", "validation", "history", "tuning", "tuned", "before", "marks", "names")


def describe(model: Model) -> Iterator[tuple[str, list[str]]]:
    """Headings, each with its sentences."""
    yield "Model", [model.architecture]
    if model.hosts:
        flows = "captures, live links and flow logs" if model.hosts.settings["looks"] else "flows with addresses"
        yield (
            "Hosts",
            [f"A GRU follows each host through {flows}.", f"Families: {_text(model.hosts.settings['families'])}"],
        )
    if model.channels:
        yield "Channels", ["Convolutions read each call's first packets and its name, and a GRU follows the calls."]
    if model.rows:
        settings = model.rows.settings
        pairs = zip(settings["classes"], settings["families"], strict=True)
        yield (
            "Classes",
            [", ".join(name if name.lower() == family.lower() else f"{name} ({family})" for name, family in pairs)],
        )
        yield "Dialects", [_text(settings["dialects"])]
        yield "Inputs", [f"{len(settings['inputs'])} columns: {_text(settings['inputs'])}"]
    provenance = model.provenance
    if data := provenance.get("data"):
        yield "Data", [_source(source) for source in data] if isinstance(data, list) else [_text(data)]
    if tuned := provenance.get("tuned"):
        yield "Tuned", [f"From {step['from']}, on {'; '.join(map(_source, step['data']))}" for step in tuned]
    if marks := provenance.get("marks"):
        yield (
            "Silences",
            [_text({key: value for key, value in mark.items() if value and key != "label"}) for mark in marks],
        )
    if left_out := provenance.get("left_out"):
        reasons = dict.fromkeys(left_out.values())
        yield "Left out", [f"{_text([name for name in left_out if left_out[name] == why])}: {why}" for why in reasons]
    if history := provenance.get("history"):
        yield "Epochs", [str(len(history))]
    if tuning := provenance.get("tuning"):
        yield "Tuning", [f"{len(tuning['trials'])} trials of {tuning['search']} search chose {_text(tuning['best'])}"]
    if {"validation", "names"} & provenance.keys():
        yield "Figures", validation_lines(model)
    others = [
        f"{key.replace('_', ' ')}: {_text(value)}" for key, value in provenance.items() if key not in _SHOWN_APART
    ]
    if others:
        yield "Details", others


def validation_lines(model: Model) -> list[str]:
    lines = []
    if figures := model.provenance.get("validation"):
        task = f", scored as {figures['task']}" if "task" in figures else ""
        lines += [f"On {figures['rows']:,} held-out rows of the training files{task}:", _figures(figures, FIGURES)]
    if before := model.provenance.get("before"):
        lines.append(f"Before tuning: {_figures(before, RATES)}")
    if names := model.provenance.get("names"):
        lines += [f"On {names['domains']:,} held-out domains:", _figures(names["after"], RATES)]
        lines.append(f"Before tuning: {_figures(names['before'], RATES)}")
    return lines or ["Too few rows were held out to give any."]


def _figures(figures: dict[str, Any], names: dict[str, str]) -> str:
    return "; ".join(f"{names[key]} {figure_text(key, figures[key])}" for key in names if figures.get(key) is not None)


def _source(source: Any) -> str:
    if isinstance(source, dict) and {"name", "rows", "dialect"} <= source.keys():
        return f"{source['name']}: {source['rows']:,} rows, {source['dialect']}"
    return _text(source)


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{key.replace('_', ' ')} {_text(item)}" for key, item in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(_text, value))
    return f"{value:.4g}" if isinstance(value, float) else str(value)
