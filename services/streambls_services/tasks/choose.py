"""The task that a shard's settings ask for."""

from collections.abc import Callable
from typing import Any

from streambls_services.shard.settings import ShardSettings
from streambls_services.tasks.base import Task
from streambls_services.tasks.classification import Classification
from streambls_services.tasks.forecast import Forecast
from streambls_services.tasks.regression import Regression

_TASKS: dict[str, Callable[[Any], Task]] = {
    "classification": Classification,
    "regression": Regression,
    "forecast": Forecast,
}


def new_task(settings: ShardSettings, model: Any) -> Task:
    return _TASKS[settings.task](model)
