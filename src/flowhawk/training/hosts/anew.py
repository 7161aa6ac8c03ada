"""A new host model for a user's labelled flows, by the recipe of the bundled one."""

import numpy as np

from flowhawk.model.file import Part
from flowhawk.model.hosts import HostModel
from flowhawk.schema.families import BENIGN
from flowhawk.training.hosts.episodes import Episodes
from flowhawk.training.hosts.fit import fit_host_network, host_part
from flowhawk.training.hosts.hostile import FAMILIES
from flowhawk.training.hosts.lab_sample import lab_sample
from flowhawk.training.hosts.recordings import SNAPSHOT, SPLIT, WHOLE
from flowhawk.training.hosts.scenarios import Scenarios, scenarios_for
from flowhawk.training.hosts.site import SiteFlows
from flowhawk.training.recipe import Recipe
from flowhawk.training.watcher import Watcher

UPDATES = 2500
AS_RECORDED = 0.2
"""The share of the steps that are the user's flows as they were recorded, beside the varied scenarios."""
FALSE_ALARMS = 0.0002
"""The share of benign validation flows that the host model may flag, on top of the flow classifier."""


def fit_hosts(site: SiteFlows, recipe: Recipe, watcher: Watcher) -> Part | None:
    """None where the flows cannot teach or check one."""
    families, updates = site.attacks, recipe.updates or UPDATES
    checked = [~timeline.taught & site.is_benign(timeline) for timeline in site.timelines]
    if not families or not site.recordings([BENIGN]) or not any(map(np.any, checked)):
        return None
    watcher.stage(f"The rows have addresses and times: training the host model, for {updates:,} updates.")
    # Our lab has no packets of a label that the user made up. Without theirs, the model can score only logs.
    snapshots = {*families} <= {*FAMILIES} or any(timeline.view == SNAPSHOT for timeline in site.timelines)
    lab = [run for run in lab_sample() if run.family in (BENIGN, *families)]
    views = (SNAPSHOT, WHOLE, SPLIT) if snapshots else (WHOLE, SPLIT)
    scenarios = Scenarios([*site.recordings([BENIGN, *families]), *lab], recipe.seed, families, views)
    (recorded, _), random = site.episodes(families), np.random.default_rng(recipe.seed)

    def draw() -> Episodes:
        varied = scenarios.draw(scenarios_for(updates))
        return Episodes.join([varied, recorded.sample(int(AS_RECORDED * len(varied.labels)), random)])

    network, typical = fit_host_network(draw, families, updates, recipe.seed, progress=watcher.updates)
    benign_odds = []
    for timeline, chosen in zip(site.timelines, checked, strict=True):
        model = HostModel(host_part(network, families, typical, snapshots=snapshots))
        benign_odds.append(model.step(timeline.flows, model.context.by_target(timeline.flows))[1][chosen])
    odds = np.concatenate(benign_odds)
    for heads in (slice(-1), slice(-1, None)):
        highest = np.quantile(np.logaddexp.reduce(odds[:, heads], axis=1), 1 - FALSE_ALARMS, method="higher")
        network.margins[heads] += max(float(highest) + 0.5, 0)
    return host_part(network, families, typical, snapshots=snapshots, general=False)
