"""A trial on the terminal."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

import msgspec
from rich.console import Console
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

from streambls.monitoring.rare import RARE_SHARE
from streambls_services.errors import printable_json
from streambls_services.evaluation.result import PEER_NAMES, Result
from streambls_services.metrics.quality import spread_steps
from streambls_services.metrics.reports import LabelOutcome

_RANKING_NAMES = {
    "average_precision": "average precision",
    "alert_precision": "precision of alerts",
    "alert_recall": "recall of alerts",
    "alert_rate": "share of alerts",
}
_SCORE_NAMES = {
    "accuracy": "accuracy",
    "recent_accuracy": "recent accuracy",
    "log_loss": "log loss",
    "roc_auc": "ROC AUC",
    "calibration_error": "calibration error",
    "mae": "MAE",
    "recent_mae": "recent MAE",
    "rmse": "RMSE",
    "coverage": "90 % interval coverage",
}
_SHARES = {"accuracy", "recent_accuracy", "coverage", "alert_precision", "alert_recall", "alert_rate"}
_STEP_NAMES = {
    "mae": "MAE",
    "naive_mae": "seasonal naive",
    "rmse": "RMSE",
    "naive_rmse": "seasonal naive",
    "coverage": "coverage",
}
_MOST_LINES = 30
_MOST_STEPS = 12


@contextmanager
def progress_bar(n_rows: int) -> Iterator[Callable[[int], None]]:
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task("Evaluating", total=n_rows)
        yield lambda rows: progress.advance(bar, rows)


def print_json(result: Result) -> None:
    summary = {
        "task": result.task,
        "task_reason": result.task_reason or None,
        "rows": result.counts.events,
        "labels": result.counts.learned,
        "delay": result.script.delay_rows,
        "time_field": result.script.time_field,
        "label_window": result.label_window,
        "expired_labels": result.counts.labels[LabelOutcome.EXPIRED],
        "defaulted_labels": result.counts.labels[LabelOutcome.DEFAULTED],
        **({} if result.positive_class is None else {"positive_class": result.positive_class}),
        result.measure: None,
        **result.scores,
        "baseline": result.baseline_name,
        "nodes": result.history[-1].nodes,
        **({"compare": result.peers} if result.peers else {}),
        **({"steps": result.steps} if result.task == "forecast" else {}),
        **({"quantile_coverage": held} if (held := result.counts.quantile_coverage) else {}),
        "drifts": [drift._asdict() for drift in result.drifts],
        "columns": [column._asdict() for column in result.columns],
        "warnings": result.warnings,
    }
    print(msgspec.json.format(printable_json(msgspec.json.encode(summary).decode())))


def print_summary(result: Result) -> None:
    console = Console(highlight=False, markup=False, emoji=False)
    counts = result.counts
    nodes = "" if result.model.uses_records else f" Nodes at the end: {result.history[-1].nodes:,}."
    console.print(
        f"{counts.events:,} rows, {counts.learned:,} labels{_lateness(result)}.{nodes}", soft_wrap=True
    )
    why = f", since {result.task_reason}" * bool(result.task_reason)
    console.print(f"Task: {result.task}{why}.", soft_wrap=True)
    if (share := result.scores.get("baseline_average_precision")) is not None:
        console.print(f"Positive class: {result.positive_class!r}, with {100 * share:.3g} % of the labels.")
    console.print()
    console.print(
        _scores(result) if result.scores else "No row came after the first label, so none is scored."
    )
    if result.steps:
        console.print()
        console.print(_steps(result))

    drifts = [(f"{row:,}", kind, ", ".join(names), detail) for kind, row, names, detail in result.drifts]
    console.print()
    console.print(
        _listing(("row", "drift", "features", "detail"), drifts) if drifts else "No drift was found."
    )
    console.print()
    console.print(_listing(("column", "role", "read as", "note"), result.columns))


def _lateness(result: Result) -> str:
    counts, delay = result.counts, result.script.delay_rows
    n_joined, n_defaulted = counts.labels[LabelOutcome.JOINED], counts.labels[LabelOutcome.DEFAULTED]
    words = f", each {delay:,} rows late" * bool(delay)
    if n_joined and not delay:
        age = timedelta(seconds=round(counts.label_age.total / n_joined))
        words = f", of which {n_joined:,} came" * bool(n_defaulted) + f", on average {age} late"
    return words + f"; {n_defaulted:,} took the deadline label" * bool(n_defaulted)


def _scores(result: Result) -> Table:
    table = Table("", box=None, pad_edge=False)
    for name in (
        "streambls",
        f"naive ({result.baseline_name})",
        *(PEER_NAMES[name] for name in result.peers),
    ):
        table.add_column(name, justify="right")
    # Always answering with the usual class is nearly always right, so accuracy says little of a rare one.
    is_rare = result.scores.get("baseline_average_precision", 1) < RARE_SHARE
    for key, name in (_RANKING_NAMES | _SCORE_NAMES if is_rare else _SCORE_NAMES | _RANKING_NAMES).items():
        if key in result.scores:
            naive = f"recent_baseline_{result.measure}" if key.startswith("recent") else f"baseline_{key}"
            peers = (scores.get(key) for scores in result.peers.values())
            scores = (result.scores[key], result.scores.get(naive), *peers)
            table.add_row(name, *(_shown(key, score) for score in scores))
    for level, share in result.counts.quantile_coverage.items():
        table.add_row(f"labels within quantile {level}", _shown("coverage", share))
    return table


def _steps(result: Result) -> Table:
    table = Table(box=None, pad_edge=False)
    for name in ("step ahead", *_STEP_NAMES.values()):
        table.add_column(name, justify="right")
    for place in spread_steps(len(result.steps), _MOST_STEPS):
        scores = result.steps[place - 1]
        table.add_row(f"{scores['step']:,}", *(_shown(key, scores[key]) for key in _STEP_NAMES))
    return table


def _shown(key: str, score: float | None) -> str:
    if score is None:
        return ""
    return f"{100 * score:.2f} %" if key in _SHARES else f"{score:.4g}"


def _listing(headers: tuple[str, ...], lines: Sequence[Sequence[str]]) -> Table:
    table = Table(box=None, pad_edge=False, caption_justify="left")
    for header in headers:
        table.add_column(header, overflow="fold")
    for line in lines[:_MOST_LINES]:
        table.add_row(*(Text(cell if cell.isprintable() else repr(cell)) for cell in line))
    if len(lines) > _MOST_LINES:
        table.caption = f"and {len(lines) - _MOST_LINES:,} more; --json lists all"
    return table
