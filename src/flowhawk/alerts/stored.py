"""Open incidents as plain arrays, for the state that outlasts a run."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from flowhawk.alerts.incident import Incident
from flowhawk.features.state import copied_by_name
from flowhawk.model.scorer import Scored
from flowhawk.schema.flow import FLOW
from flowhawk.schema.records import joined

_PLAIN = ("id", "family", "group", "opened", "closes", "next_update", "alerts", "has_grown", "explained_at")
_TEXTS = ("reasons", "explained")


def _arrays(incident: Incident) -> dict[str, np.ndarray]:
    sets = incident.totals.sets().items()
    arrays = {f"{name}.{part}": getattr(values, part) for name, values in sets for part in ("smallest", "busiest")}
    return arrays | {"shown": incident.shown}


def saved_incidents(incidents: Iterable[Incident]) -> dict[str, np.ndarray]:
    """Each kind of array is laid end to end, and an index in JSON holds their lengths and all else."""
    index, parts = [], []
    samples: list[Scored] = []
    for incident in incidents:
        parts.append(_arrays(incident))
        samples += filter(None, [incident.sample])
        lengths = {name: len(array) for name, array in parts[-1].items()} | {"sample": len(incident.sample or ())}
        sums = {"counts": incident.totals.counts, "times": incident.totals.times, "lengths": lengths}
        index.append({name: getattr(incident, name) for name in (*_PLAIN, *_TEXTS)} | sums)
    saved = {name: joined([part[name] for part in parts]) for name in (parts[0] if parts else ())}
    saved |= vars(Scored.join(samples)) if samples else {}
    saved["index"] = np.frombuffer(json.dumps(index).encode(), np.uint8)
    return {f"open.{name}": array for name, array in saved.items()}


def restored_incidents(saved: Mapping[str, np.ndarray], with_samples: bool) -> Iterator[Incident]:
    """Leave out `with_samples` if the model has changed, since a sample holds the old one's inputs and verdicts."""
    taken: Counter[str] = Counter()

    def take(name: str, count: int) -> np.ndarray:
        taken[name] += count
        return saved[f"open.{name}"][taken[name] - count : taken[name]]

    for entry in json.loads(saved["open.index"].tobytes()):
        incident, lengths = Incident(**{name: entry[name] for name in _PLAIN}), entry["lengths"]
        incident.reasons, incident.explained = (tuple(entry[name]) for name in _TEXTS)
        incident.shown = copied_by_name(take("shown", lengths["shown"]), FLOW)
        if with_samples and lengths["sample"]:
            incident.sample = Scored(take("records", lengths["sample"]), take("inputs", lengths["sample"]))
        totals = incident.totals
        totals.counts, totals.times = Counter(entry["counts"]), entry["times"]
        for name, values in totals.sets().items():
            values.smallest = take(f"{name}.smallest", lengths[f"{name}.smallest"])
            values.busiest = copied_by_name(take(f"{name}.busiest", lengths[f"{name}.busiest"]), values.busiest.dtype)
        yield incident
