"""A forecaster for each key."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import numpy as np

from streambls.arrays import Floats
from streambls.estimators.contract import NO_EXTRAS, Extras, Served
from streambls.estimators.examples import Examples
from streambls.estimators.forecaster import (
    NO_PREVIEW,
    Features,
    Forecaster,
    check_direction,
    check_order,
    count_values,
    look_ahead,
    read_examples,
    read_features,
    read_readings,
    to_intervals,
    to_means,
    to_times,
)
from streambls.estimators.forecasters import BLSForecaster
from streambls.estimators.keyed import MAX_KEYS, Keyed, read_keys
from streambls.forecasting.forecasts import Forecasts
from streambls.forecasting.machine import is_in_advance
from streambls.inputs.frames import one_row
from streambls.inputs.table import Table
from streambls.keys.directory import NO_PLACE, Key, check_keys
from streambls.storage import stored

# Enough to find a week of hourly readings, in 4 kB.
KEY_HISTORY = 512


def _fits_engine(keyed: KeyedForecaster) -> bool:
    return len(keyed.directory.template) in keyed.model.machine.engine.row_lengths()


@stored("keyed-forecaster", holds=_fits_engine)
class KeyedForecaster(Keyed):
    """A series for each key. Each has its own history, seasons and correction, and all train one network.

    Parameters
    ----------
    model
        The forecaster whose network and settings the keys share. It may be trained already.
    max_keys
        Past this many keys, a new one's readings get NaN forecasts and count in `n_turned_away`.
    retire_after
        Forget a key that has had no reading for this long: in the units of `times`, or else in readings.
    seed
        Seeds the default model.

    Examples
    --------
    >>> model = KeyedForecaster(BLSForecaster(horizon=2, history=512, seed=1))
    >>> for day in range(600):
    ...     _ = model.step(["a", "b"], [[1, 2, 3][day % 3], [900, 500][day % 2]])
    >>> [round(value) for value in model.forecast("a") + model.forecast("b")]
    [1, 2, 900, 500]
    """

    task = "forecast"

    def __init__(
        self,
        model: Forecaster | None = None,
        max_keys: int = MAX_KEYS,
        retire_after: float | None = None,
        seed: int | None = None,
    ) -> None:
        model = BLSForecaster(history=KEY_HISTORY, seed=seed) if model is None else model
        if not isinstance(model, Forecaster):
            raise ValueError(f"the shared model must be a streambls forecaster, not a {type(model).__name__}")
        engine = model.machine.engine
        super().__init__(
            model, engine.template[: engine.row_lengths()[0]].copy(), max_keys, retire_after, seed
        )

    def step(
        self, keys: Any, y: Any, X: Any = None, times: Any = None, learn: bool = True, t: Any = None
    ) -> Forecasts:
        """Give each reading to its key's series, then forecast that series.

        `t` has the readings' own times, by which gaps are found. `times` only retires idle keys.
        """
        readings = read_readings(y, t)
        parts = read_keys(keys, times, len(readings))
        if t is not None and len(readings) > 1:
            check_order(_spans(parts["keys"], readings[:, 1]))
        with read_features(X, len(readings), self.schema, learn) as table:
            return self._read(parts["keys"], parts["timestamps"], readings, table, learn, awaits_future=False)

    def learn_one(self, y: float | None, x: Features = None, t: Any = None, *, key: Key = None) -> None:
        """Take a key's next reading. A batch given to `step` is many times faster."""
        check_direction(self.step([key], [y], one_row(x) if x else None, t=[t]).packed)

    def serve(self, examples: Examples, learn: bool = True, extras: Extras = NO_EXTRAS) -> Served:
        if examples.key_limits:
            self.directory.max_keys, self.directory.retire_after = examples.key_limits
        forecasts = self._read(examples.keys, examples.timestamps, *read_examples(examples), learn, True)
        return Served(forecasts, examples.table)

    def preview(self, examples: Examples, extras: Extras = NO_EXTRAS) -> Served:
        raise ValueError(NO_PREVIEW)

    def forecast(
        self, key: Key, horizon: int | None = None, xs: Sequence[Features] | None = None
    ) -> list[float]:
        return to_means(look_ahead(self.model, self._series(key), horizon, xs))

    def forecast_intervals(
        self, key: Key, horizon: int | None = None, xs: Sequence[Features] | None = None
    ) -> list[tuple[float, float]]:
        return to_intervals(look_ahead(self.model, self._series(key), horizon, xs))

    def forecast_times(self, key: Key, horizon: int | None = None) -> list[datetime]:
        return to_times(look_ahead(self.model, self._series(key), horizon, None))

    def _read(
        self,
        keys: Sequence[Key],
        timestamps: Floats | None,
        readings: Floats,
        table: Table,
        learn: bool,
        awaits_future: bool,
    ) -> Forecasts:
        machine = self.model.machine
        if table.columns:
            needs_twins = not awaits_future or any(map(is_in_advance, table.columns))
            self.directory.widen(
                machine.engine.template[: machine.engine.row_lengths()[1 + needs_twins]].copy()
            )
        places = self.directory.place(keys, np.ones(len(readings), np.bool_), timestamps)
        out = machine.read(
            self.directory.rows, places, readings, table, machine.horizon, learn, awaits_future
        )
        self.model.n_learned += count_values(readings) * learn
        return Forecasts(out)

    def _series(self, key: Key) -> Floats:
        """A bank of only this key's series."""
        (place,) = self.directory.find(check_keys([key], 1))
        if place == NO_PLACE:
            raise KeyError(f"there is no series for the key {key!r}")
        row = self.directory.rows[place]
        return np.concatenate([row, self.model.machine.engine.template[len(row) :]])[None]


def _spans(keys: Sequence[Key], times: Floats) -> Floats:
    series = np.fromiter(map(hash, keys), np.int64, len(keys))
    order = np.argsort(series, kind="stable")
    return np.diff(times[order])[np.diff(series[order]) == 0]  # type: ignore[no-any-return]
