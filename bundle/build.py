"""Puts the bundled model together."""

from collections import Counter
from dataclasses import replace

from bundle.corpus import LAB
from bundle.rows import same_network_figures
from bundle.workshop import Workshop
from flowhawk.model.file import Model
from lab.store import SNAPSHOT

FIGURES = ("detection_rate", "false_alarm_rate", "mcc")
LISTS = "rankings by Cisco Umbrella, Majestic (CC BY 3.0) and the Chrome UX Report (CC BY 4.0), as MISP lists them"


def build(workshop: Workshop) -> Model:
    model, corpus = workshop.model(), workshop.host_corpus
    flows: Counter[str] = Counter()
    for each in corpus:
        if each.view == SNAPSHOT or not each.has_snapshots:
            flows[each.source] += len(each.flows)
    runs = sum(each.source == LAB and each.view == SNAPSHOT for each in corpus)
    data = [f"{source}: {count:,} flows" + (f" of {runs} runs" * (source == LAB)) for source, count in flows.items()]
    data += ["the training files of cicids2017 and ids2018", f"{len(workshop.recordings)} real recordings", LISTS]
    provenance: dict[str, object] = {"data": data}
    for name, figures in same_network_figures(model.rows, workshop.data).items():
        provenance[f"{name} test rows, same network"] = {key: round(figures[key], 4) for key in FIGURES}
    return replace(model, provenance=provenance)
