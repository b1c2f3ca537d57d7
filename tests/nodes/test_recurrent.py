import numpy as np
import pytest
from scipy.special import expit

from streambls import BLSForecaster, ORELMForecaster
from streambls.nodes.orelm import advance, new_orelm_nodes, train_encoder
from streambls.nodes.recurrent import (
    GatedFeatures,
    RecurrentEnhancements,
    RecurrentFeatures,
    SeriesNodes,
    activate,
    count_remembered,
)

EQUATIONS = {
    SeriesNodes: lambda c, x, z, h: (z := np.tanh(x @ c.W), np.tanh(z @ c.W_h)),
    RecurrentFeatures: lambda c, x, z, h: (z := np.tanh(x @ c.W + z @ c.U), np.tanh(z @ c.W_h)),
    RecurrentEnhancements: lambda c, x, z, h: (z := np.tanh(x @ c.W), np.tanh(z @ c.W_h + h @ c.V)),
    GatedFeatures: lambda c, x, z, h: (
        z := np.tanh(x @ c.W + (expit(x @ c.W_f + z @ c.U_f) * z) @ c.U),
        np.tanh(z @ c.W_h),
    ),
}


@pytest.mark.parametrize("form", EQUATIONS)
def test_each_form_follows_its_equations(form):
    rng = np.random.default_rng(0)
    cell = form(n_features=7, n_enhancements=5).build(np.ones(6), rng)
    z, h, memory, out = np.zeros(7), np.zeros(5), np.zeros(count_remembered(cell)), np.zeros(12)
    for x in rng.normal(size=(50, 6)):
        z, h = EQUATIONS[form](cell, x, z, h)
        activate(cell, x, memory, out)
        np.testing.assert_allclose(out, np.concatenate([z, h]), atol=1e-6)


def echo_error(nodes):
    """The value repeats an outside feature of four readings ago, which no lag holds."""
    x = np.random.default_rng(0).normal(size=(6000, 1))
    y = np.roll(x[:, 0], 4)
    forecasts = BLSForecaster(nodes=nodes, seed=1).learn_then_forecast_many(y, x)
    return np.sqrt(np.mean((forecasts[-1001:-1, 0] - y[-1000:]) ** 2))


@pytest.mark.parametrize("form", [RecurrentFeatures, RecurrentEnhancements, GatedFeatures])
def test_recurrent_forms_remember_what_plain_nodes_cannot(form):
    assert echo_error(SeriesNodes()) > 0.95
    assert echo_error(form()) < 0.75


def squash(v, epsilon):
    return expit((v - v.mean(axis=-1, keepdims=True)) / np.sqrt(v.var(axis=-1, keepdims=True) + epsilon))


def ridge_decoder(encoder, rows):
    hidden = squash(rows @ encoder.W + encoder.b, 1e-4)
    return np.linalg.solve(hidden.T @ hidden + 1e-5 * np.eye(hidden.shape[1]), hidden.T @ rows)


def test_orelm_follows_its_equations_with_auto_encoders_fitted_in_one_batch():
    rng = np.random.default_rng(0)
    nodes, X, work = new_orelm_nodes(9, 5, rng), rng.normal(size=(60, 9)), np.zeros((2, 16))
    states = [rng.random(5)]
    for t, x in enumerate(X):
        h = states[-1].copy()
        train_encoder(nodes.inputs, x, work)
        train_encoder(nodes.hidden, h, work)
        B_x, B_h = ridge_decoder(nodes.inputs, X[: t + 1]), ridge_decoder(nodes.hidden, np.array(states))
        expected = squash(x @ B_x.T + h @ B_h + nodes.b, 1e-6)
        advance(nodes, x, h, work)
        np.testing.assert_allclose(h, expected, atol=1e-6)
        states.append(h)


def test_orelm_remembers_beyond_its_window():
    # After a 0 comes a 1 or a −1, by the value before it. Without memory the best error is 0.5.
    y = np.resize([0.0, 1.0, 0.0, -1.0], 2000)
    forecasts = ORELMForecaster(window=1, seed=1).learn_then_forecast_many(y)
    assert np.abs(forecasts[-501:-1, 0] - y[-500:]).mean() < 0.1
