"""A progress bar that appears only when a fit turns out to be long, and only to a person."""

import time
from collections.abc import Iterable, Iterator

_QUIET_SECONDS = 2.0


def with_progress(parts: Iterable[slice], n_rows: int, title: str) -> Iterator[slice]:
    """Yield the parts of `n_rows` rows, each of which counts as done when the next is asked for."""
    remaining, start = iter(parts), time.monotonic()
    for part in remaining:
        yield part
        if time.monotonic() - start > _QUIET_SECONDS:
            yield from _with_bar(remaining, part.stop, n_rows, title)


def _with_bar(parts: Iterator[slice], done: int, n_rows: int, title: str) -> Iterator[slice]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    is_watched = console.is_terminal or console.is_jupyter
    with Progress(console=console, transient=True, disable=not is_watched, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=n_rows, completed=done)
        for part in parts:
            yield part
            bar.update(task, completed=part.stop)
