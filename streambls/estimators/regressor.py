"""river's regressor interface over a learner."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import narwhals.stable.v2 as nw
import numpy as np
from river import base
from river.utils.dataframe import to_native_frame
from scipy.special import ndtri

from streambls.arrays import Floats
from streambls.estimators.base import Estimator, check_delay
from streambls.estimators.contract import Extras, Served
from streambls.estimators.examples import MAX_WEIGHT, Examples, check_amount
from streambls.estimators.locking import locks_itself
from streambls.estimators.predictions import ValuePredictions
from streambls.estimators.runs import Wanted
from streambls.estimators.series import series_like
from streambls.inputs.dicts import from_dict
from streambls.inputs.frames import is_matrix, one_row, only_row
from streambls.inputs.table import MAX_MAGNITUDE
from streambls.inputs.values import number
from streambls.readout.intervals import MEAN, SD
from streambls.readout.spread import FIRST_QUANTILE, HIGH, LOW, N_COLUMNS, interpolate

if TYPE_CHECKING:
    from river.proba import Gaussian

_USUAL_LABELS = frozenset({float, int, np.float64})


class Regressor(Estimator, base.Regressor):
    task = "regression"

    @locks_itself
    def learn_one(self, x: dict[Any, Any], y: float, w: float = 1.0, delay: float = 0) -> None:
        """Learn a row. For a late label, `delay` is how many rows were learned since the row was served."""
        with self._lock:
            rows = from_dict(x, self.schema)
            if type(y) not in _USUAL_LABELS or not abs(y) <= MAX_MAGNITUDE:
                y = number(y, "the label")
            if delay != 0:
                delay = check_delay(delay)
            if w == 1.0 or check_amount(w, "weight", MAX_WEIGHT) > 0:
                self._learn_row(x, rows, y, y, w, delay)

    @locks_itself
    def predict_one(self, x: dict[Any, Any]) -> float:
        with self._lock:
            return self._predict_row(x)[MEAN]

    def predict_dist_one(self, x: dict[Any, Any]) -> "Gaussian":  # noqa: UP037 (help() would evaluate it)
        """A Gaussian whose central 90 % is as wide as the row's interval, which may itself be skewed."""
        from river.proba import Gaussian  # It takes a second to import, and few callers need it.

        out = self._predict_row(x)
        return Gaussian._from_state(n=max(self.n_learned, 1), m=out[MEAN], var=out[SD] ** 2, ddof=0)

    def predict_many(self, X: Any) -> Any:
        """A series of X's kind, or an array for an array."""
        if x := only_row(X, self.schema):
            return series_like(X, np.array([self.predict_one(x)]))
        return _means(self._step_unlabelled(X).predictions, X)

    def predict_quantiles_one(
        self, x: dict[Any, Any], quantiles: Sequence[float] = (0.05, 0.5, 0.95)
    ) -> dict[float, float]:
        """For each level, the value that the label of a row like this stays below that often."""
        return dict(zip(quantiles, self._quantiles(one_row(x), quantiles)[0].tolist(), strict=True))

    def predict_quantiles_many(self, X: Any, quantiles: Sequence[float] = (0.05, 0.5, 0.95)) -> Any:
        """A dataframe of X's kind with a column for each level, or an array for an array."""
        values = self._quantiles(X, quantiles)
        return (
            values if is_matrix(X) else to_native_frame(values, like=nw.from_native(X), columns=[*quantiles])
        )

    def predict_then_learn_many(
        self, X: Any, y: Any, w: Any = 1.0, time: Any = None, label_time: Any = None
    ) -> Any:
        """Predict each row from the rows before it only, then learn it. Returns what `predict_many` does.

        With each event's `time` and each label's `label_time`, a label is learned at the time that it came.
        """
        if time is None and label_time is None and (example := self._only_example(X, y, w)):
            mean = self.predict_one(example[0])
            self.learn_one(*example)
            return series_like(X, np.array([mean]))
        return _means(self._step_labelled(X, y, w, time, label_time), X)

    def _quantiles(self, X: Any, levels: Sequence[float]) -> Floats:
        if not len(levels) or not all(0 < number(level, "a quantile") < 1 for level in levels):
            raise ValueError(f"quantiles must be above 0 and below 1, such as (0.5, 0.9), not {levels!r}")
        return np.nan_to_num(self._step_unlabelled(X, Extras(tuple(levels))).quantiles)  # type: ignore[arg-type]

    def _serve(self, examples: Examples, extras: Extras, wanted: Wanted) -> Served:
        is_new, news = self.n_learned == 0, examples.labels if examples.news is None else examples.news
        out, table, reasons = self._run(
            examples, examples.labels, news, N_COLUMNS if self._history else 2, wanted
        )
        if is_new:
            labelled = np.flatnonzero(examples.is_labelled)
            out[: labelled[0] + 1 if len(labelled) else None] = np.nan
        mean, sd = out[:, MEAN].copy(), out[:, SD].copy()
        if not self._history:
            quantiles = mean[:, None] + sd[:, None] * ndtri(extras.quantiles) if extras.quantiles else None
            return Served(ValuePredictions.gaussian(mean, sd), table, quantiles)
        quantiles = (
            mean[:, None] + interpolate(out[:, FIRST_QUANTILE:], extras.quantiles)
            if extras.quantiles
            else None
        )
        return Served(
            ValuePredictions(mean, sd, mean + out[:, LOW], mean + out[:, HIGH]), table, quantiles, reasons
        )


def _means(predictions: ValuePredictions, X: Any) -> Any:
    """river's regressors say 0 before the first label."""
    return series_like(X, np.where(np.isnan(predictions.mean), 0.0, predictions.mean))
