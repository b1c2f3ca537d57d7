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
        labels, predicted, labels=report.quality.classes, average=None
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


def rare_scores(rng, classes, share=0.02):
    is_positive = rng.random(ROWS) < share
    scores = 1 / (1 + np.exp(4 - 2 * is_positive - rng.standard_normal(ROWS)))
    served = ClassPredictions(
        classes, np.column_stack([1 - scores, scores]), 0 * is_positive, np.full(ROWS, 2)
    )
    return served, [classes[index] for index in is_positive.tolist()], is_positive, scores


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("classes", [[False, True], [0, 1], ["ok", "fraud"], ["a", "b"]])
def test_average_precision_is_that_of_the_rare_class_whichever_came_first(classes, first):
    served, labels, is_positive, scores = rare_scores(np.random.default_rng(0), classes)
    labels[0], is_positive[0] = classes[first], first
    monitor = ClassificationMonitor()
    monitor.observe_labels(NO_FEATURES, served, labels)
    found, expected = monitor.report().scores(), metrics.average_precision_score(is_positive, scores)
    assert found["average_precision"] == pytest.approx(expected, abs=0.005)
    assert found["baseline_average_precision"] == is_positive.mean()
    assert monitor.report().quality.positive_class == classes[1]


@pytest.mark.parametrize("rows", [[0], [1, 5], [3000]])
@pytest.mark.parametrize(
    ("classes", "share"), [([False, True], 0.02), (["no", "yes"], 0.5), (["no", "yes"], 0.2)]
)
def test_a_mistyped_label_leaves_the_scores_true(classes, share, rows):
    served, labels, is_positive, scores = rare_scores(np.random.default_rng(0), classes, share)
    for row in rows:
        labels[row] = "flase"
    monitor = ClassificationMonitor()
    monitor.observe_labels(NO_FEATURES, served, labels)
    expected = metrics.roc_auc_score(is_positive, scores)
    assert monitor.report().scores()["roc_auc"] == pytest.approx(expected, abs=0.005)


def test_a_declared_class_is_ranked_against_all_others():
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet(np.ones(3), ROWS)
    labels = (probabilities.cumsum(axis=1) > rng.random((ROWS, 1))).argmax(axis=1)
    served = ClassPredictions([0, 1, 2], probabilities, probabilities.argmax(axis=1), np.full(ROWS, 3))
    monitor = ClassificationMonitor()
    monitor.observe_labels(NO_FEATURES, served, labels.tolist(), positive_class=2)
    expected = metrics.average_precision_score(labels == 2, probabilities[:, 2])
    assert monitor.report().scores()["average_precision"] == pytest.approx(expected, abs=0.005)


def score_values(monitor, labels, mean):
    """What these rows add to each predictor's mean squared error."""
    before = monitor.report().quality
    served = ValuePredictions.gaussian(mean, np.ones(len(mean)))
    monitor.observe_labels(Table((), np.empty((len(mean), 0))), served, labels)
    after = monitor.report().quality
    return (after.squared_errors - before.squared_errors) / (after.scored - before.scored)


@pytest.mark.parametrize("wild", [3.4e38, -1e12])
@pytest.mark.parametrize(
    "rows", [slice(1), slice(5, 6), slice(900, 901), slice(50, 1000, 20), slice(200, 400)]
)
def test_the_errors_are_true_again_after_wild_labels(rows, wild):
    labels, monitor = np.random.default_rng(0).standard_normal(1000 + ROWS), RegressionMonitor()
    labels[rows] = wild
    score_values(monitor, labels[:1000], np.zeros(1000))
    np.testing.assert_allclose(score_values(monitor, labels[1000:], np.zeros(ROWS)), [1, 2, 1], rtol=0.1)
    assert monitor.report().scores()["recent_mae"] == pytest.approx(0.8, abs=0.1)


def test_a_wild_prediction_shows_in_the_errors_without_stopping_them():
    labels, monitor = np.random.default_rng(0).standard_normal(ROWS), RegressionMonitor()
    assert score_values(monitor, labels, np.where(np.arange(ROWS) == 900, 1e38, 0))[0] > 1000
    assert score_values(monitor, labels, np.zeros(ROWS))[0] == pytest.approx(np.mean(labels**2))


def test_heavy_tails_and_a_change_of_units_are_scored():
    rng, monitor = np.random.default_rng(0), RegressionMonitor()
    claims = rng.pareto(1, ROWS) * (rng.random(ROWS) < 0.1) * 1e7
    assert score_values(monitor, claims, np.zeros(ROWS))[0] == pytest.approx(np.mean(claims**2))
    assert score_values(monitor, np.full(ROWS, 1e20), np.zeros(ROWS))[0] == pytest.approx(1e40)
    assert monitor.report().quality.wild_labels < 64


@pytest.mark.parametrize(("n_labels", "best", "width"), [(ROWS + 1, 0, 2), (ROWS, 2, 2), (ROWS, 0, 1)])
def test_predictions_that_do_not_fit_their_rows_are_refused(n_labels, best, width):
    served = ClassPredictions([0, 1], np.ones((ROWS, width)), np.full(ROWS, best), np.full(ROWS, 2))
    monitor = ClassificationMonitor()
    with pytest.raises(ValueError, match="rows"):
        monitor.observe_labels(NO_FEATURES, served, [0] * n_labels)
    assert monitor.report().quality.classes == ()
