"""Saying why a call takes long, when the reason is that kernels are being compiled."""

import logging
import math
import threading
import time
from typing import Any

from numba.core import event

log = logging.getLogger("streambls")

PATIENCE_SECONDS = 2.0


class CompilingNotice(event.Listener):  # type: ignore[misc]
    """Speaks once in each wait. Kernels that are compiled in quick succession make one wait.

    numba sends its events under its compiler's lock, so they nest and never overlap.
    """

    def __init__(self) -> None:
        self._depth = 0
        self._timer: threading.Timer | None = None
        self._speak_at, self._ended_at = math.inf, -math.inf

    def on_start(self, started: Any) -> None:
        self._depth += 1
        dispatcher = started.data["dispatcher"]
        if self._depth > 1 or not (dispatcher.py_func.__module__ or "").startswith("streambls"):
            return
        if (now := time.monotonic()) - self._ended_at > PATIENCE_SECONDS:
            self._speak_at = now + PATIENCE_SECONDS
        delay = min(self._speak_at - now, threading.TIMEOUT_MAX)
        self._timer = threading.Timer(delay, self._speak, [dispatcher.stats.cache_path is not None])
        self._timer.daemon = True
        self._timer.start()

    def on_end(self, _: Any) -> None:
        self._depth -= 1
        if self._timer and not self._depth:
            self._timer.cancel()
            self._timer.join()
            self._timer, self._ended_at = None, time.monotonic()

    def _speak(self, is_cached: bool) -> None:
        self._speak_at = math.inf
        log.warning(
            "streambls is compiling this kind of model, which can take half a minute. %s",
            "Later runs reuse the result."
            if is_cached
            else "To keep the result for later runs, set NUMBA_CACHE_DIR to a writable folder.",
        )


def announce_long_waits() -> None:
    event.register("numba:compile", CompilingNotice())
