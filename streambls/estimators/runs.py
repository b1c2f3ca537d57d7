"""A batch of examples through the histories, if the model has any, and then through its learner."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from streambls.arrays import Floats
from streambls.estimators.examples import LONGEST_DELAY, Examples
from streambls.estimators.reasons import Reasons, strongest
from streambls.history.answers import Answers
from streambls.history.history import History
from streambls.history.layout import VERSION
from streambls.history.rows import EARLIER, NEWS, OBSERVED, PREVIEWED, ROLE, TIME, UTC_OFFSET
from streambls.history.serving import serve_chunks
from streambls.inputs.rows import from_table
from streambls.inputs.table import Table
from streambls.learner import DELAY, IS_BLIND, LABEL, WEIGHT


class Wanted(NamedTuple):
    predictions: bool = True
    table: bool = False
    reasons: int = 0
    toward: int = -1  # the output that reasons speak for, or −1 for the highest


class Outcome(NamedTuple):
    out: Floats
    table: Table
    reasons: list[Reasons] | None


def run(
    learner: Any,
    history: History | None,
    examples: Examples,
    labels: Floats,
    news: Floats,
    n_learned: int,
    width: int,
    wanted: Wanted,
) -> Outcome:
    """The labels and the news are as the learner numbers them. A row of the outcome has `width` values."""
    table, is_event, targets = examples.table, examples.is_event, np.empty((len(examples), 4))
    targets[:, LABEL], targets[:, WEIGHT] = labels, examples.weights
    targets[:, DELAY] = np.minimum(examples.delays, LONGEST_DELAY)
    origins, is_labelled, out = examples.origins, examples.is_labelled, np.zeros((len(examples), width))
    if VERSION in table.columns:
        versions = table.values[:, table.columns.index(VERSION)]
        is_event, origins = is_event & np.isnan(versions), np.where(np.isnan(versions), origins, -1)
        waited = np.fmax(n_learned + np.cumsum(is_labelled) - is_labelled - versions, 0)
        targets[:, DELAY] = np.where(targets[:, DELAY] > 0, targets[:, DELAY], waited)
    targets[:, IS_BLIND] = is_event & (targets[:, DELAY] > 0)

    is_observed = is_event if examples.observes else is_event & is_labelled
    chunks: Any = [(slice(None), table)]
    answers = None
    if history and not history.pass_by(int(np.count_nonzero(is_observed))):
        turns = np.empty((len(examples), 5))
        turns[:, ROLE] = np.where(is_observed, OBSERVED, np.where(is_event, PREVIEWED, EARLIER))
        turns[:, TIME], turns[:, UTC_OFFSET], turns[:, NEWS] = examples.times, examples.utc_offsets, news
        chunks = serve_chunks(history, table, turns, origins)
        if (is_observed & ~is_labelled).any():
            answers = Answers(origins, is_event, width if history.has_classes else 1)

    tables, reasons, is_wanted = [], [], examples.is_event | is_labelled
    for part, served in chunks:
        keys, values, *_ = from_table(served)
        # An earlier event that only brings news is nothing to the learner.
        rows = slice(None) if np.count_nonzero(is_wanted[part]) == len(values) else is_wanted[part]
        given = keys, values[rows], targets[part][rows], out[part][rows]
        between = None
        if answers and answers.have_columns(keys):
            batch_rows = np.arange(*part.indices(len(examples)))
            between = partial(answers.pass_on, batch_rows[rows], *given[:2])
        if history and (wanted.reasons or between):
            effects = np.zeros((len(served), (len(keys) + 1) * bool(wanted.reasons)))
            learner.explain(*given, found := effects[rows], wanted.toward, between)
            effects[rows] = found
            reasons += strongest(served, effects[:, :-1], wanted.reasons) if wanted.reasons else []
        elif not wanted.predictions and hasattr(learner, "learn"):
            learner.learn(*given[:-1])
        else:
            learner.run(*given)
        out[part][rows] = given[-1]
        if wanted.table:
            if answers and between:
                answers.fill_in(served, batch_rows)
            tables.append(served)
    table = tables[0] if len(tables) == 1 else Table.stack(tables) if tables else table
    return Outcome(out, table, reasons if wanted.reasons and history else None)
