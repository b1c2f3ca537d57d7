"""Features of a moment in time."""

import numpy as np

from streambls.arrays import Floats

_HOUR = 3600.0
_DAY = 24 * _HOUR
_WEEKDAY_OF_EPOCH = 3


def time_features(seconds: Floats) -> dict[str, Floats]:
    """The hour, with its fraction, and the weekday, from Monday as 0, of wall-clock seconds since 1970."""
    days, rest = np.divmod(seconds, _DAY)
    return {"hour": rest / _HOUR, "weekday": (days + _WEEKDAY_OF_EPOCH) % 7}
