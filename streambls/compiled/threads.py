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
    with _blas_turn:
        counts = [(library, count) for library in _libraries() if (count := library.num_threads) > 1]
        try:
            for library, _ in counts:
                library.set_num_threads(1)
            yield
        finally:
            for library, count in counts:
                library.set_num_threads(count)


@cache
def _libraries() -> list[Any]:
    """threadpoolctl's own `limit` first describes each library, which takes ten times as long."""
    return ThreadpoolController().select(user_api="blas").lib_controllers  # type: ignore[no-any-return]
