"""`train --from`: going on from a trained model, on a site's labels or marks."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from flowhawk.model.file import Model, load_model
from flowhawk.schema.errors import InputError
from flowhawk.tables.table import Table
from flowhawk.training.dataset import Dataset, row_hashes
from flowhawk.training.evaluate import read_for_model
from flowhawk.training.marked import UNMARKED
from flowhawk.training.preflight import require_extra
from flowhawk.training.reading import Reading
from flowhawk.training.recipe import Recipe, recipe_for
from flowhawk.training.results import Json
from flowhawk.training.splits import VALIDATION_SHARE, row_places
from flowhawk.training.trials import score_model
from flowhawk.training.watcher import Watcher

COUNTS = ("duration", "fwd_packets", "bwd_packets", "fwd_bytes", "bwd_bytes")
OPTIONS = ("seed", "device", "updates", "epochs")
"""The model's shape and preprocessing are settled, so no other option applies."""


def go_on(
    base: Model,
    name: str,
    tables: Sequence[Table],
    traffic: Sequence[Any],
    domains: Path | None,
    reading: Reading,
    watcher: Watcher,
    **choices: Any,
) -> Model:
    """Each part is tuned where it is wrong. `traffic` is as `traffic_in` gives it."""
    if unused := [*({*choices} - {*OPTIONS}), *(option for option in ("keep", "drop") if getattr(reading, option))]:
        raise InputError(f"{unused[0]} is for training a new model, and does not go with --from")
    require_extra(recipe := recipe_for("hybrid", **choices))
    from flowhawk.training.channels.names_onward import tune_names
    from flowhawk.training.channels.site import with_channels

    model, sources, figures = base, list[Any](), dict[str, Any]()
    if domains:
        part = base.names or load_model().names
        assert part
        names, figures["names"] = tune_names(part, domains, reading.benign, recipe.seed, watcher)
        model, sources = replace(model, names=names), [domains.name]
    if tables:
        dataset, hosts_only = read_for_model(base, tables, reading, watcher)
        model, on_flows = _on_flows(model, dataset, hosts_only, recipe, watcher)
        model = with_channels(model, traffic, reading, dataset, recipe.seed, watcher)
        sources, figures = [*dataset.sources, *sources], figures | on_flows
    record = {"from": name, "flowhawk": version("flowhawk"), "data": sources, "seed": recipe.seed}
    provenance = {"data": base.provenance.get("data", []), "tuned": [*base.provenance.get("tuned", []), record]}
    provenance |= {key: base.provenance[key] for key in ("recipe", "left_out") if key in base.provenance}
    return replace(model, provenance=provenance | figures)


def _on_flows(
    base: Model, dataset: Dataset, hosts_only: list[int], recipe: Recipe, watcher: Watcher
) -> tuple[Model, Json]:
    """Tunes the host model and the flow classifier. Also gives the figures on held-out rows, before and after."""
    labelled = np.array(dataset.families)[dataset.labels] != UNMARKED
    if not labelled.any():
        raise InputError("none of these flows belongs to a marked incident; give the traffic that raised them")
    if not dataset.inputs and dataset.flows is not None:  # Without columns, rows are equal when their counts are.
        dataset.hashes = row_hashes(np.array([dataset.flows[name] for name in COUNTS], np.float32).T)
    held = labelled & (row_places(dataset, VALIDATION_SHARE, recipe.seed) >= 1 - VALIDATION_SHARE)

    model = _with_hosts(base, dataset, held, recipe, watcher) if base.hosts and dataset.flows is not None else base
    if base.rows and len(rows := np.flatnonzero(labelled & ~held & ~np.isin(dataset.files, hosts_only))):
        from flowhawk.training.patch import tune_rows

        model = replace(model, rows=tune_rows(base.rows, dataset, rows, recipe, watcher))
    scored = {"before": base, "validation": model} if held.any() else {}
    return model, {
        key: score_model(one, dataset, np.flatnonzero(held), hosts_only).reported for key, one in scored.items()
    }


def _with_hosts(base: Model, dataset: Dataset, held: np.ndarray, recipe: Recipe, watcher: Watcher) -> Model:
    from flowhawk.training.hosts.onward import tune_hosts
    from flowhawk.training.hosts.site import SiteFlows

    assert base.hosts
    site = SiteFlows(dataset, np.flatnonzero(~held), np.flatnonzero(held))
    if unlearnt := [family for family in site.unlearnt if family not in base.hosts.settings["families"]]:
        watcher.note(f"The host model does not learn {', '.join(unlearnt)}: too few flows, or only content shows it.")
    return replace(base, hosts=tune_hosts(base.hosts, site, recipe, watcher))
