"""The scorer that a configuration asks for."""

from pathlib import Path

import numpy as np

from flowhawk.alerts.policy import Policy
from flowhawk.engine.config import Config
from flowhawk.engine.stages import Alerter
from flowhawk.model.baseline import Baseline, load_baseline
from flowhawk.model.file import Model, load_model
from flowhawk.model.runtime import open_graph
from flowhawk.model.scorer import Scorer
from flowhawk.schema.errors import InputError
from flowhawk.schema.flow import FLOW, FlowBatch
from flowhawk.schema.names import NAME
from flowhawk.schema.tally import Tally


def make_scorer(config: Config, model: Model | None = None, baseline: Baseline | None = None) -> Scorer:
    """A model or baseline that is given stands in for the configured file."""
    baseline = baseline or (load_baseline(config.baseline) if config.baseline else None)
    if not model:
        model = load_model(config.model)
        if config.model:
            _try_model(model, config.model)
    return Scorer(model, baseline, config.sensitivity, config.probabilities)


def _try_model(model: Model, path: Path) -> None:
    """Score one flow with each part, so that a damaged file is refused before any input is read."""
    try:
        scorer = Scorer(model)
        if scorer.rows:
            scorer.rows.decide(scorer.rows.probabilities(np.zeros((1, len(scorer.rows.inputs)), np.float32)))
        for part in filter(None, (model.names, model.channels)):
            open_graph(part.graph)
        alerter = Alerter(scorer, Tally(), [], Policy())
        alerter.names(np.ones(1, NAME))
        alerter.add(scorer.classify(FlowBatch(np.ones(1, FLOW))), 0)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except Exception as error:  # Any setting can be missing or of any type, and onnxruntime has errors of its own.
        raise InputError(f"{path}: the model file is damaged ({type(error).__name__}: {str(error)[:100]})") from error
