"""The quick form of benchmarks/health.py."""

import numpy as np
import pytest

from benchmarks.health import MODELS, STREAMS, examine
from streambls import BLSRegressor, OSELMRegressor
from streambls.storage import stored


@pytest.mark.parametrize("stream", STREAMS)
@pytest.mark.parametrize("name", MODELS)
def test_predictions_stay_near_the_labels_with_the_right_mean_and_beat_a_constant(name, stream):
    assert examine(name, stream, 20_000).faults() == []


def test_the_mean_of_rare_large_labels_is_right():
    """It takes this many rows to tell a bias of a tenth from chance."""
    assert examine("BLSRegressor", "mostly_zero", 200_000).mean == pytest.approx(1, abs=0.04)


def test_a_faint_signal_under_a_heavy_tail_is_found_about_as_well_as_least_squares_finds_it():
    ours = theirs = 0
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(40_000, 6))
        chance = 0.06 * np.exp(0.5 * X[:, 0] - 0.3 * X[:, 1]).clip(max=16)
        y = (rng.random(len(X)) < chance) * rng.lognormal(-0.72, 1.2, len(X))
        A = np.column_stack([np.ones(len(X)), X])
        fits = [A[i:][:1000] @ np.linalg.lstsq(A[:i], y[:i])[0] for i in range(10_000, len(X), 1000)]
        ours += np.square(BLSRegressor(seed=1).predict_then_learn_many(X, y) - chance)[10_000:].sum()
        theirs += np.square(np.concatenate(fits) - chance[10_000:]).sum()
    assert ours < 1.8 * theirs


@pytest.mark.parametrize(
    ("factor", "fault"), [(0.9, "mean is wrong"), (1.3, "worse than a constant"), (3, "outside the labels")]
)
def test_a_sick_model_is_found(monkeypatch, factor, fault):
    @stored("tests.sick")
    class Sick(OSELMRegressor):
        def serve(self, examples):
            served = super().serve(examples)
            served.predictions.mean[:] *= factor
            return served

    monkeypatch.setitem(MODELS, "sick", Sick)
    assert fault in str(examine("sick", "one_hot", 13_000).faults())
