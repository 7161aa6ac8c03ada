"""The model card's figures, as Markdown. Each function prints one section."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

import flowhawk
from bundle import ablations as trials
from bundle.channel_data import BOT, ORDINARY
from bundle.channels import highest_by_host, margin
from bundle.corpus import everyday_captures, lab_recordings, networks
from bundle.names import labelled_names
from bundle.recordings import FOLDS, Score, fold_of, network_fold
from bundle.replay import Outcome, Raised, alerts_of, as_zeek_log, latest, play, read_into
from bundle.workshop import Workshop
from flowhawk.alerts.policy import Policy
from flowhawk.engine.stages import Alerter
from flowhawk.model.file import load_model
from flowhawk.model.names import NameModel
from flowhawk.model.scorer import Scorer
from flowhawk.schema.families import ANOMALY, BENIGN
from flowhawk.schema.tally import Tally
from lab.store import SNAPSHOT, WHOLE, stored_names

CHECK_IN = "bot"


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    for row in (header, ["---"] * len(header), *rows):
        yield f"| {' | '.join(map(str, row))} |"
    yield ""


def recordings(workshop: Workshop) -> Iterator[str]:
    """Real recordings in four folds by origin, each scored by a model that went without it."""
    score = Score()
    for fold in range(FOLDS):
        workshop.score(fold, Scorer(workshop.model(fold)), score)
    rows = [[kind, f"{score.named[kind]} of {count}"] for kind, count in score.true.most_common()]
    yield from _table(["Kind", "Named"], [*rows, ["**All**", f"**{score.named.total()} of {score.true.total()}**"]])
    yield f"False alerts: {len(score.false)}. Incidents on the noisiest recording: {score.noisiest}.\n"
    yield from (f"- missed: {each}" for each in score.missed)
    yield from (f"- false: {each}" for each in score.false)


def confidence(workshop: Workshop) -> Iterator[str]:
    """Stated confidence against the truth, at high sensitivity, with each fold calibrated on the others."""
    score, bins = Score(), defaultdict(list)
    for fold in range(FOLDS):
        workshop.score(fold, Scorer(workshop.model(fold), sensitivity="high"), score)
    for alert, right in score.judged:
        bins[int(np.digitize(alert.confidence, [0.5, 0.8]))].append((alert.confidence, right))
    spans = ("under 50%", "50% to 80%", "80% or more")
    rows = [[spans[at], len(bins[at]), *(f"{mean:.0%}" for mean in np.mean(bins[at], axis=0))] for at in sorted(bins)]
    yield from _table(["Stated confidence", "Incidents", "Mean stated", "Really right"], rows)


def ordinary(workshop: Workshop) -> Iterator[str]:
    """Other ordinary traffic, by the channel model that went without it. The host model has seen it."""
    scorers, found = [Scorer(workshop.model(fold)) for fold in range(FOLDS)], []
    files = [(path, fold_of(path)) for path in everyday_captures(workshop.data)]
    for place, (name, paths) in enumerate(networks(workshop.data).items()):
        files += [(path, network_fold(name, place, workshop.recordings)) for path in paths]
    for path, fold in files:
        found += [f"- {path.name}: {alert.message}" for alert in latest(alerts_of(scorers[fold], path))]
    yield from (f"{len(found)} false alerts in {len(files)} files.\n", *found)


def site_size(workshop: Workshop) -> Iterator[str]:
    """How many of the left-out bots would pass the threshold in a site with more hosts that call obscure places."""
    data, odds = workshop.channel_data, workshop.left_out_scores[0]
    margins = np.array([margin(data.labels, odds, fold) for fold in range(FOLDS)])[data.labels["fold"]]
    alone = odds - margins + np.log1p(data.settings["rivals"])
    bots = highest_by_host(data.labels, alone, (data.labels["label"] == BOT) & (data.labels["fold"] >= 0))
    yield from _table(
        ["Other such hosts", "Bots found"],
        ([n, f"{(bots > np.log1p(n)).sum()} of {len(bots)}"] for n in (0, 10, 100, 1000)),
    )


def unknown_families(workshop: Workshop) -> Iterator[str]:
    """The two anomaly scores by themselves, on whole real recordings."""
    labels, surprise = workshop.channel_data.labels, workshop.left_out_scores[1]
    known = (labels["label"] >= ORDINARY) & (labels["fold"] >= 0)
    area = roc_auc_score(labels["label"][known], surprise[known], sample_weight=labels["weight"][known])
    yield f"The channel model's surprise ranks a bot's channel above an ordinary one with a chance of {area:.2f}.\n"
    noticed, true, false = Counter[str](), Counter[str](), 0
    for real in workshop.recordings:
        stage = Alerter(Scorer(load_model()), Tally(), [raised := Raised()], Policy())
        stage.detection.detectors = {ANOMALY: stage.detection.detectors[ANOMALY]}
        read_into(stage, [real.path])
        alerts = [alert for alert in latest(raised.alerts) if alert.family == ANOMALY]
        for truth in real.truths:
            true[truth.kind] += 1
            noticed[truth.kind] += any(truth.between(alert.sources, alert.targets) for alert in alerts)
        others = (alert for alert in alerts if not any(t.between(alert.sources, alert.targets) for t in real.truths))
        false += sum(real.counts_false(alert.sources) for alert in others)
    found = ", ".join(f"{kind} {noticed[kind]} of {count}" for kind, count in true.most_common())
    yield f"With every other detector off, `anomaly` alerts on: {found}; with {false} false alerts."


def ablations(workshop: Workshop) -> Iterator[str]:
    """One network of each kind on one fixed fold, at equal training length: the mean and range over three seeds."""
    rows = []
    for name in trials.MODELS:
        figures = []
        for seed in range(trials.SEEDS):
            bots, others = trials.host_scores(workshop.channel_data, name, seed)
            truth = np.arange(len(bots) + len(others)) < len(bots)
            figures.append((average_precision_score(truth, np.concatenate((bots, others))), (bots > others[1]).mean()))
        rows.append(
            [
                name,
                *(f"{np.mean(each):.3f} ({min(each):.3f} to {max(each):.3f})" for each in zip(*figures, strict=True)),
            ]
        )
    yield f"{len(bots)} bots and {len(others)} ordinary hosts.\n"
    yield from _table(["Model", "Average precision", "Bots found at one false alert"], rows)


def _passed(outcomes: Iterable[Outcome]) -> str:
    passed = [outcome.passed for outcome in outcomes]
    return f"{sum(passed)} of {len(passed)}"


def lab(workshop: Workshop) -> Iterator[str]:
    """The lab's test runs, with the bundled model."""
    scorer, runs, names = Scorer(load_model()), lab_recordings("test", later=True), stored_names("test")
    captured = [play(scorer, run, names=names.get(run.name)) for run in runs if run.view == SNAPSHOT]
    logged = [play(scorer, as_zeek_log(run), names=names.get(run.name)) for run in runs if run.view == WHOLE]
    groups = {family: (family,) for family in sorted({run.family for run in runs} - {BENIGN, CHECK_IN})}
    groups |= {
        "**All but check-ins**": tuple(groups),
        "check-ins": (CHECK_IN,),
        "Look-alikes that stay silent": (BENIGN,),
    }
    rows = (
        [name, *(_passed(o for o in each if o.run.family in own) for each in (captured, logged))]
        for name, own in groups.items()
    )
    yield from _table(["Runs", "From packets", "From logs"], rows)
    for outcome in (outcome for outcome in captured if not outcome.passed):
        yield f"- {outcome.run.name}: {'; '.join(alert.message for alert in outcome.alerts) or 'no alert'}"


def names(workshop: Workshop) -> Iterator[str]:
    """The name model, on the fifth of the labelled names that it went without."""
    model = NameModel(workshop.without_channels.names)
    chances = (
        model.generated(model.domains.describe(np.array(each, "S"))) for each in labelled_names(workshop.data, True)
    )
    yield "It calls {:.0%} of generated names, and {:.0%} of real ones, generated.".format(
        *((c > 0.5).mean() for c in chances)
    )


def rows(workshop: Workshop) -> Iterator[str]:
    """The bundled model's verdicts on the CIC test files."""
    lines = []
    for name in ("cicids2017", "ids2018"):
        found = flowhawk.evaluate(workshop.data / "tables" / name / "test.csv.gz", load_model(), quiet=True)
        lines.append(
            [name, f"{found['detection_rate']:.2%}", f"{found['false_alarm_rate']:.2%}", f"{found['mcc']:.3f}"]
        )
    yield from _table(["Test file", "Detection rate", "False alarm rate", "Binary MCC"], lines)


SECTIONS = {
    section.__name__: section
    for section in (recordings, confidence, ordinary, site_size, unknown_families, ablations, lab, names, rows)
}
