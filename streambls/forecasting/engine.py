"""Readings in, forecasts out, for any network and any number of series.

A network predicts one step, and forecasts further by reading its own predictions. So it learns only
values that have been observed, and a forecast changes nothing but scratch memory.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from streambls.arrays import Bools, Floats, Ints
from streambls.compiled import by_first_argument, internal, kernel
from streambls.forecasting.broad import LagNetwork, learn_broad, predict_broad
from streambls.forecasting.orelm import ORELMNetwork, learn_orelm, predict_orelm
from streambls.forecasting.outside import (
    WIDTH,
    Outside,
    is_known,
    learn_outside,
    new_outside,
    predict_outside,
)
from streambls.forecasting.seasons import search_seasons
from streambls.forecasting.series import (
    COUNT,
    ERROR,
    GAP,
    LONG_SEASON,
    N_FACTS,
    NEXT_SEARCH,
    SCALE,
    SHORT_SEASON,
    Layout,
    Path,
    Series,
    append,
    believe,
    follow_jump,
    has_broken,
    is_doubted,
    lagged,
    lay_out,
    measure,
    restart,
    view,
)
from streambls.forecasting.spread import score_trial, spread, start_trial
from streambls.storage import stored

MEANS, SDS = range(2)
Network = LagNetwork | ORELMNetwork

_predict: Callable[..., float] = by_first_argument({LagNetwork: predict_broad, ORELMNetwork: predict_orelm})
_learn: Callable[..., None] = by_first_argument({LagNetwork: learn_broad, ORELMNetwork: learn_orelm})


@stored("forecast-engine")
class Engine(NamedTuple):
    """All that the series share."""

    network: Network
    after_features: Outside
    with_features: Outside
    stretches: Floats
    layout: Layout
    template: Floats
    finds_seasons: bool


class Work(NamedTuple):
    network: Floats
    after_features: Floats
    with_features: Floats
    memory: Floats
    seasons: Floats
    no_features: Floats


def new_engine(
    parts: tuple[Network, Floats, Floats],
    horizon: int,
    history: int,
    seasons: tuple[int, int] | None,
    rng: np.random.Generator,
) -> Engine:
    network, memory, own = parts
    (after_features, own_after), (with_features, own_with) = new_outside(1, rng), new_outside(2, rng)
    facts = np.zeros(N_FACTS)
    facts[[SHORT_SEASON, LONG_SEASON]] = seasons or (0, 0)
    layout, template = lay_out(
        Series(
            facts=facts,
            memory=memory,
            outside=np.full(WIDTH, np.nan),
            trial=np.zeros(horizon),
            ratios=np.arange(1, horizon + 1, dtype=np.float64) ** 0.3,
            history=np.zeros(1 << (history - 1).bit_length()),
            own=own,
            own_outside=np.concatenate([own_after, own_with]),
        )
    )
    stretches = np.zeros((horizon, 2))
    return Engine(network, after_features, with_features, stretches, layout, template, seasons is None)


def new_work(engine: Engine, network_width: int) -> Work:
    ends, outside_width = engine.layout, len(engine.with_features.tiers.shared.pending)
    return Work(
        np.zeros((6, network_width)),
        np.zeros((2, outside_width)),
        np.zeros((2, outside_width)),
        np.zeros(ends.memory - ends.facts),
        np.zeros((3, ends.history - ends.ratios if engine.finds_seasons else 0)),
        np.full((1, WIDTH), np.nan),
    )


@kernel
def run(
    bound: Any,
    bank: Floats,
    places: Ints,
    is_new: Bools,
    values: Floats,
    features: Floats,
    learns: bool,
    out: Floats,
) -> None:
    """Give each value to the series at its place; then forecast into `out`, of shape (2, rows, steps).

    The steps are the horizon, or none. Unless it `learns`, the series move on and the weights stay
    as they are.
    """
    engine, work = bound.state
    for i in range(len(values)):
        if places[i] < 0:
            continue
        row = bank[places[i]]
        if is_new[i]:
            _copy(engine.template[: len(row)], row)
        series = view(row, engine.layout)
        _read(engine, work, series, values[i], features[i], learns)
        # Now and then a forecast is kept as a trial for the intervals, even if nobody asked for one.
        is_trial, is_asked = start_trial(series), out.shape[2] > 0
        means = out[MEANS, i] if is_asked else series.trial
        if is_trial or is_asked:
            _forecast(engine, work, series, work.no_features, means, out[SDS, i])
        if is_trial:
            _copy(means, series.trial)


@internal
def _read(engine: Engine, work: Work, series: Series, value: float, features: Floats, learns: bool) -> None:
    facts, is_gap = series.facts, value != value
    path = Path(facts, series.history, series.trial, np.int64(0))  # type: ignore[arg-type]
    score_trial(series, engine.stretches, value)
    if not is_gap and has_broken(facts, value):
        restart(series)
    if facts[COUNT] > 0:
        follow_jump(series, value)
        blind = _predict(engine.network, series, path, series.memory, work.network)
        expected = blind + _add_outside(engine, work, series, path, blind, series.outside, features)
        value = expected if is_gap else believe(facts, value, expected)
        if not is_gap and not is_doubted(facts):
            if learns:
                _teach(engine, work, series, path, features, value, blind, expected)
            measure(facts, value - lagged(path, 1), value - expected)
        facts[GAP] = facts[GAP] + 1 if is_gap else 0
    if value == value:
        append(series, value)
    _copy(features, series.outside)
    if engine.finds_seasons and facts[COUNT] >= max(facts[NEXT_SEARCH], 12):
        search_seasons(path, work.seasons)


@internal
def _teach(
    engine: Engine,
    work: Work,
    series: Series,
    path: Path,
    features: Floats,
    value: float,
    blind: float,
    expected: float,
) -> None:
    facts = series.facts
    if facts[SCALE] == 0:
        return
    # Large errors count as in a Huber loss, and a value after a gap has filled-in values for lags.
    weight = 1 / max(1.0, abs(value - expected) / (3 * facts[ERROR] + 1e-3 * facts[SCALE])) / (1 + facts[GAP])
    _learn(engine.network, series, path, work.network, value, weight)
    half = len(series.own_outside) // 2
    if is_known(series.outside):
        own = series.own_outside[:half]
        predict_outside(
            engine.after_features, own, path, blind, series.outside, features, work.after_features
        )
        learn_outside(engine.after_features, own, path, work.after_features, value - blind, weight)
    if is_known(features):
        own = series.own_outside[half:]
        learn_outside(engine.with_features, own, path, work.with_features, value - blind, weight)


@kernel
def look_ahead(bound: Any, row: Floats, features: Floats, out: Floats) -> None:
    """Forecast into `out`, of shape (2, steps), given the features of as many steps as are known."""
    engine, work = bound.state
    _forecast(engine, work, view(row, engine.layout), features, out[MEANS], out[SDS])


@internal
def _forecast(
    engine: Engine, work: Work, series: Series, features: Floats, means: Floats, sds: Floats
) -> None:
    """Before a series' first value this leaves the outputs alone."""
    if series.facts[COUNT] == 0:
        return
    _copy(series.memory, work.memory)
    before = series.outside
    for step in range(len(means)):
        path = Path(series.facts, series.history, means, step)
        now = features[step] if step < len(features) else work.no_features[0]
        blind = _predict(engine.network, series, path, work.memory, work.network)
        means[step] = blind + _add_outside(engine, work, series, path, blind, before, now)
        before = now
    for step in range(len(sds)):
        sds[step] = spread(series, engine.stretches, step)


@internal
def _add_outside(
    engine: Engine, work: Work, series: Series, path: Path, blind: float, before: Floats, now: Floats
) -> float:
    half = len(series.own_outside) // 2
    if is_known(now):
        outside, own, scratch = engine.with_features, series.own_outside[half:], work.with_features
    elif is_known(before):
        outside, own, scratch = engine.after_features, series.own_outside[:half], work.after_features
    else:
        return 0.0
    return predict_outside(outside, own, path, blind, before, now, scratch)


@internal
def _copy(source: Floats, destination: Floats) -> None:
    for j in range(len(source)):
        destination[j] = source[j]
