"""What a model for each key asks of the service."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from river.base import Classifier, Regressor

from streambls.estimators.keyed import Keyed
from streambls.estimators.keyed_forecaster import KeyedForecaster
from streambls.estimators.keyed_tables import KeyedClassifier, KeyedRegressor
from streambls.keys.directory import Directory
from streambls.storage import stored
from streambls_services.records.dead_letters import Rejection, Rejections

MAX_KEY_BYTES = 1024


@stored("service.key-limits")
class KeyLimits(NamedTuple):
    """Journalled with each batch, so that a restart may change them and yet replay exactly."""

    max_keys: int
    retire_after: float | None

    def impose(self, *directories: Directory) -> None:
        for directory in directories:
            directory.max_keys, directory.retire_after = self


def for_each_key(model: Any, seed: int) -> Any:
    """The model as the part that all keys share, unless it has keys already."""
    if isinstance(model, Keyed):
        return model
    if isinstance(model, Classifier):
        return KeyedClassifier(model, seed=seed)  # type: ignore[arg-type]
    if isinstance(model, Regressor):
        return KeyedRegressor(model, seed=seed)  # type: ignore[arg-type]
    return KeyedForecaster(model)


def refuse_long_keys(keys: Sequence[bytes | None]) -> Rejections:
    """Keys stay in memory, so their length is bounded as their number is."""
    if max(map(len, filter(None, keys)), default=0) <= MAX_KEY_BYTES:
        return {}
    rejection = Rejection("key", f"the key is longer than {MAX_KEY_BYTES:,} bytes")
    return {row: rejection for row, key in enumerate(keys) if key and len(key) > MAX_KEY_BYTES}
