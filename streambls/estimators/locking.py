"""One thread at a time in each model, as kernels change its arrays in place and check no bounds."""

from collections.abc import Callable
from functools import wraps
from threading import RLock
from types import FunctionType
from typing import Any, Self

from river import base


def locks_itself[Method: Callable[..., Any]](method: Method) -> Method:
    """For a one-row method, which takes `_lock` in its own body to save the call of a wrapper."""
    vars(method)["is_locked"] = True
    return method


class Locked(base.Estimator):
    """Each public method of a subclass holds the instance's lock. A copy has a lock of its own."""

    __slots__ = ("_lock",)
    _lock: RLock

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        instance = super().__new__(cls)
        instance._lock = RLock()
        return instance

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name, method in [*vars(cls).items()]:
            if isinstance(method, FunctionType) and name[0] != "_" and not hasattr(method, "is_locked"):
                setattr(cls, name, _holding_lock(method))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self).copy()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._lock = RLock()
        for name, value in state.items():
            object.__setattr__(self, name, value)


def _holding_lock(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def locked(self: Locked, *args: Any, **kwargs: Any) -> Any:
        with self._lock:
            return method(self, *args, **kwargs)

    return locks_itself(locked)
