import numpy as np
import pytest
from sklearn import metrics

from streambls.estimators.predictions import ClassPredictions, ValuePredictions
from streambls.inputs.table import Table
from streambls.monitoring import ClassificationMonitor, RegressionMonitor

ROWS = 5000
NO_FEATURES = Table((), np.empty((ROWS, 0)))


def classify(classes, delays=0, runs=1):
    rng = np.random.default_rng(0)
    probabilities = np.repeat(rng.dirichlet(np.ones(len(classes)), ROWS // runs), runs, axis=0)
    draws = np.repeat(rng.random(ROWS // runs), runs)
    labels = np.array(classes)[(probabilities.cumsum(axis=1) > draws[:, None]).argmax(axis=1)]
    served = ClassPredictions(
        classes, probabilities, probabilities.argmax(axis=1), np.full(ROWS, len(classes))
    )
    monitor = ClassificationMonitor()
    monitor.observe_labels(NO_FEATURES, served, labels.tolist(), delays)
    return monitor.report(), labels, probabilities


@pytest.mark.parametrize("classes", [[False, True], ["a", "b", "c", "d"]])
def test_class_scores_match_scikit_learn(classes):
    report, labels, probabilities = classify(classes)
    predicted, scores = np.array(classes)[probabilities.argmax(axis=1)], report.scores()
    assert scores["accuracy"] == metrics.accuracy_score(labels, predicted)
    assert scores["log_loss"] == pytest.approx(metrics.log_loss(labels, probabilities))
    if len(classes) == 2:
        auc = metrics.roc_auc_score(labels, probabilities[:, 1])
    else:
        auc = metrics.roc_auc_score(labels, probabilities, multi_class="ovr", average="micro")
    assert scores["roc_auc"] == pytest.approx(auc, abs=0.005)
    assert scores["calibration_error"] < 0.03

    precision, recall, *_ = metrics.precision_recall_fscore_support(
        labels, predicted, labels=report.quality.classes
    )
    actual, guessed, correct, _ = report.quality.class_sums.T
    np.testing.assert_allclose(correct / guessed, precision, atol=0.005)
    np.testing.assert_allclose(correct / actual, recall)


@pytest.mark.parametrize("delay", [0, 3, 50])
def test_the_baseline_sees_labels_no_sooner_than_the_model(delay):
    report, labels, _ = classify([0, 1], np.full(ROWS, delay), runs=10)
    known = labels[np.maximum(np.arange(ROWS) - delay - 1, 0)]
    assert report.quality.correct[1] == (known == labels).sum()


def test_a_label_without_a_prediction_is_not_scored():
    monitor = ClassificationMonitor()
    served = ClassPredictions(
        ["a"], np.array([[0.0], [1.0], [1.0]]), np.array([-1, 0, 0]), np.array([0, 1, 1])
    )
    monitor.observe_labels(Table((), np.empty((3, 0))), served, ["a", "a", "new"])
    assert monitor.report().scores()["accuracy"] == 0.5
    assert np.isfinite(monitor.report().scores()["log_loss"])
    assert ClassificationMonitor().report().scores() == {}


def test_value_scores_match_scikit_learn():
    rng = np.random.default_rng(0)
    mean = rng.standard_normal(ROWS).cumsum()
    labels = mean + rng.standard_normal(ROWS)
    mean[0] = np.nan
    monitor = RegressionMonitor()
    monitor.observe_labels(NO_FEATURES, ValuePredictions(mean, np.ones(ROWS), mean - 1, mean + 1), labels)
    scores = monitor.report().scores()
    assert scores["mae"] == pytest.approx(metrics.mean_absolute_error(labels[1:], mean[1:]))
    assert scores["rmse"] == pytest.approx(metrics.root_mean_squared_error(labels[1:], mean[1:]))
    assert scores["baseline_mae"] == pytest.approx(np.abs(np.diff(labels)).mean())
    assert scores["coverage"] == pytest.approx(np.mean(np.abs(labels - mean)[1:] <= 1))
