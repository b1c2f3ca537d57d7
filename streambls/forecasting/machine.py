"""An engine made ready to run."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from streambls.arrays import Floats
from streambls.compiled import aligned, bind
from streambls.forecasting.engine import Engine, Work, look_ahead, new_work, run
from streambls.forecasting.outside import WIDTH
from streambls.inputs.folding import Folder
from streambls.inputs.rows import Rows
from streambls.keys.directory import Places
from streambls.storage import stored

NO_FEATURES = np.full((1, WIDTH), np.nan)
_FIRST_ROW, _IS_OLD, _NO_FORECAST = np.zeros(1, np.int64), np.zeros(1, np.bool_), np.zeros((2, 1, 0))


class _State(NamedTuple):
    engine: Engine
    work: Work


@stored("forecast-machine")
class Machine:
    """Holds what the series share. The series themselves are rows of a bank, which the caller keeps."""

    def __init__(self, engine: Engine, network_width: int) -> None:
        self.engine = aligned(engine)
        self.network_width = network_width
        self.folder = Folder(WIDTH)

    def fold(self, rows: Rows, learn: bool) -> Floats:
        # A reading with no features leaves their scales alone, as it does when they are not folded at all.
        return self.folder.fold(rows, (rows.values == rows.values).any(axis=1) & learn).inputs

    def read(
        self, bank: Floats, places: Places, values: Floats, features: Floats, forecast: bool, learn: bool
    ) -> Floats:
        """Means and standard deviations after each reading, of shape (2, rows, horizon or 0), or NaN."""
        out = np.full((2, len(values), len(self.engine.stretches) * forecast), np.nan)
        self._calls[0](bank, places.rows, places.is_new, values, features, learn, out)
        return out

    def read_one(self, bank: Floats, value: float, features: Floats) -> None:
        """As `read`, for a bank of one series and with no forecast, at half the cost of a call."""
        self._calls[0](bank, _FIRST_ROW, _IS_OLD, np.array((value,)), features, True, _NO_FORECAST)

    def look_ahead(self, series: Floats, features: Floats, steps: int) -> Floats:
        """Means and standard deviations, of shape (2, steps); zeros before the series' first value."""
        out = np.zeros((2, steps))
        self._calls[1](series, features, out)
        return out

    @cached_property
    def _calls(self) -> tuple[Any, Any]:
        state = _State(self.engine, aligned(new_work(self.engine, self.network_width)))
        vector, matrix = np.zeros(1), np.zeros((1, 1))
        return (
            bind(run, state, matrix, _FIRST_ROW, _IS_OLD, vector, matrix, True, _NO_FORECAST),
            bind(look_ahead, state, vector, matrix, matrix),
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_calls"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, engine=aligned(state["engine"]))
