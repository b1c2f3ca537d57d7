"""Keeping BLAS to one thread."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_blas_turn = threading.RLock()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Threads only slow small matrices down. The limit is the whole process's, so callers take turns."""
    with _blas_turn, _blas().limit(limits=1):
        yield


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")
