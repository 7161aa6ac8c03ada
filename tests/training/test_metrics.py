import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowhawk.training.metrics import Counts, scores, wilson

LABELS, BENIGN = ["benign", "scan", "dos", "web"], np.array([True, False, False, False])


@settings(max_examples=5)
@given(seed=st.integers(0, 10**6))
def test_figures_equal_scikit_learns(seed):
    from sklearn import metrics

    random = np.random.default_rng(seed)
    truth = random.choice(4, 1000, p=[0.5, 0.3, 0.17, 0.03])
    probabilities = np.exp(2 * np.eye(4)[truth] + random.normal(size=(1000, 4)))
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    predicted, score = probabilities.argmax(axis=1), 1 - probabilities[:, 0]
    halves = [Counts.empty(LABELS, BENIGN) for _ in range(2)]
    for counts, rows in zip(halves, (slice(300), slice(300, None)), strict=True):
        counts.add(truth[rows], predicted[rows], score[rows], probabilities[rows])
    found = scores(halves[0] + halves[1])
    expected = {
        "accuracy": metrics.accuracy_score(truth, predicted),
        "macro_f1": metrics.f1_score(truth, predicted, average="macro"),
        "macro_f1_large": metrics.f1_score(truth, predicted, labels=[0, 1, 2], average="macro"),
        "detection_rate": metrics.recall_score(truth > 0, predicted > 0),
        "false_alarm_rate": 1 - metrics.recall_score(truth == 0, predicted == 0),
        "mcc": metrics.matthews_corrcoef(truth > 0, predicted > 0),
        "multiclass_mcc": metrics.matthews_corrcoef(truth, predicted),
        "f1": metrics.f1_score(truth > 0, predicted > 0),
    }
    for key, value in expected.items():
        assert found[key] == pytest.approx(value)
        assert found["intervals"][key][0] < value < found["intervals"][key][1]
    assert found["confusion"]["counts"] == metrics.confusion_matrix(truth, predicted).tolist()
    assert found["classes"]["dos"]["precision"] == pytest.approx(metrics.precision_score(truth == 2, predicted == 2))
    average = metrics.average_precision_score(truth == 1, probabilities[:, 1])
    assert found["curves"]["scan"]["average_precision"] == pytest.approx(average, abs=0.02)


def test_undefined_figures_are_null():
    counts = Counts.empty(LABELS, BENIGN)
    counts.add(np.zeros(5, int), np.zeros(5, int), np.zeros(5, np.float32))
    found = json.loads(json.dumps(scores(counts), allow_nan=False))
    assert (found["accuracy"], found["false_alarm_rate"], found["detection_rate"], found["mcc"]) == (1, 0, None, None)


def test_the_wilson_interval_equals_scipys():
    from scipy.stats import binomtest

    for hits in (0, 7, 50):
        assert wilson(hits, 50) == pytest.approx(list(binomtest(hits, 50).proportion_ci(method="wilson")), abs=1e-6)
