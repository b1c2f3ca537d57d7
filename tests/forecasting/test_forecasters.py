import numpy as np
import pandas as pd
import pytest
from river import checks, datasets, time_series

from streambls import BLSForecaster, ORELMForecaster, load, save
from streambls.nodes.recurrent import GatedFeatures, RecurrentEnhancements, RecurrentFeatures
from streambls.storage import dumps

MODELS = {
    "bls": BLSForecaster(horizon=4, seed=1),
    "features": BLSForecaster(horizon=4, nodes=RecurrentFeatures(), seed=1),
    "enhancements": BLSForecaster(horizon=4, nodes=RecurrentEnhancements(), seed=1),
    "gated": BLSForecaster(horizon=4, nodes=GatedFeatures(), seed=1),
    "orelm": ORELMForecaster(horizon=4, window=30, seed=1),
}


@pytest.fixture(params=MODELS)
def model(request):
    return MODELS[request.param].clone()


def seasonal(n, period=24, noise=0.2, seed=0):
    rng = np.random.default_rng(seed)
    return 50 + np.resize(np.random.default_rng(period).normal(0, 2, period), n) + rng.normal(0, noise, n)


def wave(n):
    return 50 + 4 * np.sin(np.arange(n) * np.pi / 12) + np.random.default_rng(0).normal(0, 0.2, n)


def errors(forecasts, y, step=1):
    return np.abs(forecasts[:-step, step - 1] - y[step:])


def with_features(n):
    rng = np.random.default_rng(1)
    y = np.where(rng.random(n) < 0.05, np.nan, seasonal(n))
    X = pd.DataFrame({"heat": rng.normal(size=n), "sky": rng.choice(["sun", "rain"], n)})
    return y, X


def test_passes_rivers_checks(model):
    checks.check_estimator(model)


def test_a_future_value_changes_no_earlier_forecast(model):
    y, X = with_features(400)
    altered = np.concatenate([y[:300], y[300:] + 1])
    first, second = model.clone().learn_then_forecast_many(y, X), model.learn_then_forecast_many(altered, X)
    np.testing.assert_array_equal(first[:300], second[:300])
    assert (first[301:] != second[301:]).all()


def test_one_reading_at_a_time_and_any_batch_size_agree(model):
    y, X = with_features(300)
    whole, in_sevens = model.clone().learn_then_forecast_many(y, X), model.clone()
    parts = [in_sevens.learn_then_forecast_many(y[i : i + 7], X[i : i + 7]) for i in range(0, 300, 7)]
    np.testing.assert_array_equal(np.concatenate(parts), whole)
    for value, x, expected in zip(y, X.to_dict("records"), whole, strict=True):
        model.learn_one(value, x)
        np.testing.assert_allclose(model.forecast(), expected, rtol=1e-9)


def test_forecasting_has_no_side_effect(model):
    model.learn_many(*with_features(200))
    before = dumps(model)
    far = model.forecast(50, xs=[{"heat": 1.0, "new": "a"}] * 50)
    assert model.forecast(50)[:4] == model.forecast()
    assert np.isfinite(far).all()
    assert len(model.forecast_intervals(9)) == 9
    assert dumps(model) == before


def test_a_saved_model_carries_on_exactly(model, tmp_path):
    y, X = with_features(400)
    model.learn_many(y[:200], X[:200])
    save(model, tmp_path / "model")
    resumed = load(tmp_path / "model").step(y[200:], X[200:])
    np.testing.assert_array_equal(resumed.high, model.step(y[200:], X[200:]).high)


@pytest.mark.parametrize(
    ("y", "x", "cause"),
    [(np.inf, {"a": 1}, "reading"), ("high", None, "reading"), (1.0, {"a": 1e200}, "'a'")],
)
def test_a_bad_reading_is_refused_and_changes_nothing(y, x, cause):
    model = BLSForecaster(seed=1)
    model.learn_many(seasonal(50))
    before = dumps(model)
    with pytest.raises(ValueError, match=cause):
        model.learn_one(y, x)
    with pytest.raises(ValueError, match="row 1"):
        model.learn_many([1.0, np.inf])
    assert dumps(model) == before


@pytest.mark.parametrize(
    "settings",
    [{"horizon": 0}, {"horizon": 10**9}, {"seasons": (2, 3, 4)}, {"seasons": 2.5}, {"nodes": "gated"}],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings)).removesuffix("s")):
        BLSForecaster(**settings)


@pytest.mark.parametrize("period", [7, 24, 365])
def test_finds_its_season_and_nears_the_noise(period):
    y = seasonal(5000, period)
    model = BLSForecaster(horizon=10, seed=1)
    forecasts = model.learn_then_forecast_many(y)
    assert model.found_seasons[0] == period
    # The noise alone gives 0.16.
    assert errors(forecasts, y)[-1000:].mean() < 0.2
    assert errors(forecasts, y, 10)[-1000:].mean() < 0.22


def test_does_no_worse_than_the_last_value_on_a_random_walk():
    y = np.random.default_rng(0).normal(size=3000).cumsum()
    forecasts = BLSForecaster(horizon=10, seed=1).learn_then_forecast_many(y)
    assert errors(forecasts, y, 10).mean() < 1.04 * np.abs(y[10:] - y[:-10]).mean()


def test_keeps_up_on_a_short_series_with_a_peer_that_is_told_the_season():
    y = np.array([value for _, value in datasets.AirlinePassengers()], float)
    peer, theirs = time_series.SNARIMAX(p=12, d=1, q=12, m=12, sd=1), []
    for t, value in enumerate(y):
        peer.learn_one(value)
        theirs.append(peer.forecast(1) if t > 30 else [np.nan])
    ours = BLSForecaster(seed=1).learn_then_forecast_many(y)
    assert errors(ours, y)[48:].mean() < 1.1 * errors(np.array(theirs), y)[48:].mean()


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_unit_does_not_matter(model, unit):
    y = wave(600)
    plain = model.clone().learn_then_forecast_many(y)
    scaled = model.learn_then_forecast_many(y * unit) / unit
    assert errors(scaled, y)[300:].mean() == pytest.approx(errors(plain, y)[300:].mean(), rel=0.05)


DISTURBANCES = {
    "an outlier": lambda y, t: np.where(t == 1000, 1e9, y),
    "an outlier among the first values": lambda y, t: np.where(t == 2, 1e9, y),
    "a burst of outliers": lambda y, t: np.where((t >= 1000) & (t < 1003), 1e9, y),
    "a new level": lambda y, t: y + 1e6 * (t < 1000),
    "a larger unit": lambda y, t: np.where(t < 1000, y / 1e6, y),
    "a smaller unit": lambda y, t: np.where(t < 1000, y * 1e6, y),
    "a stuck sensor": lambda y, t: np.where(t < 1000, 0.0, y),
    "a long gap": lambda y, t: np.where((t > 700) & (t < 1000), np.nan, y),
}


@pytest.mark.parametrize("disturbance", DISTURBANCES)
@pytest.mark.parametrize("kind", ["bls", "orelm"])
def test_recovers_from(kind, disturbance):
    y = wave(3000)
    clean = MODELS[kind].clone().learn_then_forecast_many(y)
    disturbed = MODELS[kind].clone().learn_then_forecast_many(DISTURBANCES[disturbance](y, np.arange(3000)))
    assert np.isfinite(disturbed).all()
    assert errors(disturbed, y)[-1000:].mean() < 1.2 * errors(clean, y)[-1000:].mean()


def test_an_outlier_moves_no_forecast_and_a_new_level_is_followed_at_its_second_reading():
    y = seasonal(1200)
    y[1000:] += 1e6
    forecasts = BLSForecaster(seed=1).learn_then_forecast_many(np.where(np.arange(1200) == 800, 1e9, y))
    assert errors(forecasts, y)[800:999].max() < 1
    assert errors(forecasts, y)[1001:].max() < 1.5


def test_a_spike_that_recurs_is_learned():
    y = np.random.default_rng(0).normal(0, 0.1, 3000) + 100 * (np.arange(3000) % 24 == 5)
    assert errors(BLSForecaster(seed=1).learn_then_forecast_many(y), y)[-500:].max() < 5


def test_gaps_keep_the_season_in_step():
    y = seasonal(3000)
    holes = np.where(np.random.default_rng(2).random(3000) < 0.2, np.nan, y)
    assert errors(BLSForecaster(seed=1).learn_then_forecast_many(holes), y)[-1000:].mean() < 0.22


def test_says_nothing_before_the_first_value():
    model = BLSForecaster(horizon=2)
    assert model.forecast() == [0.0, 0.0]
    np.testing.assert_array_equal(model.learn_then_forecast_many([None, 3.0]), [[np.nan, np.nan], [3, 3]])


def test_features_known_in_advance_are_used_and_unknown_ones_do_no_harm():
    rng = np.random.default_rng(0)
    price, offer = rng.normal(size=3000), rng.choice(["none", "sale"], 3000)
    y = seasonal(3000) - 2 * price + 5 * (offer == "sale")
    model, informed, blind = BLSForecaster(seed=1), [], []
    for value, x in zip(y, pd.DataFrame({"price": price, "offer": offer}).to_dict("records"), strict=True):
        informed.append(model.forecast(1, [x])[0] - value)
        blind.append(model.forecast(1)[0] - value)
        model.learn_one(value, x)
    without = errors(BLSForecaster(seed=1).learn_then_forecast_many(y), y)[-1000:].mean()
    assert np.abs(informed[-1000:]).mean() < 0.4 * without
    assert np.abs(blind[-1000:]).mean() < 1.05 * without


def test_a_leading_indicator_needs_no_future_features():
    x = np.random.default_rng(0).normal(size=(2000, 1))
    y = 3 * np.roll(x[:, 0], 1)
    assert errors(BLSForecaster(seed=1).learn_then_forecast_many(y, x), y)[-500:].mean() < 0.4


@pytest.mark.parametrize("noise", [0.01, 100])
def test_intervals_hold_nine_in_ten_at_each_step(noise):
    y = np.random.default_rng(0).normal(0, noise, 20_000).cumsum()
    predicted = BLSForecaster(horizon=5, seed=1).step(y)
    for step in (1, 5):
        low, high = predicted.low[:-step, step - 1], predicted.high[:-step, step - 1]
        assert 0.88 < ((low < y[step:]) & (y[step:] < high))[2000:].mean() < 0.92
