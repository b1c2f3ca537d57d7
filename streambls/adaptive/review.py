"""A review of the slow read-out on the window: forget, re-estimate the prior, grow, prune, relink."""

from typing import NamedTuple

import numpy as np

from streambls.adaptive.evidence import evidence_behind, noise_variance, refit
from streambls.adaptive.factors import SMOOTH
from streambls.adaptive.fit import NEW, Fit, read_fit, with_fit
from streambls.adaptive.forgetting import choose_memory
from streambls.adaptive.growth import Growing, add_random_nodes, add_useful_nodes
from streambls.adaptive.links import swap_links
from streambls.adaptive.proposals import FOR_CLASSES, FOR_VALUES
from streambls.adaptive.pruning import remove_nodes, strongest_first
from streambls.adaptive.rows import ALARM_LEVEL
from streambls.adaptive.sample import Sample, centred, take_sample
from streambls.adaptive.state import HELD, LEARNED, SURPRISE, USUAL_LOSS, State
from streambls.adaptive.window import SEARCHED_ROWS
from streambls.arrays import Floats
from streambls.matrices import extended
from streambls.storage import stored

_MIN_ROWS_TO_GROW, _MIN_ROWS_TO_SWAP, _MIN_ROWS_TO_SEARCH = 16, 64, 128

# glibc hands freed memory back to the system unless it has seen a block this large freed, and faulting
# a review's arrays in again each time would take a quarter of the review.
np.empty(6 << 20, np.uint8)


@stored("adaptive-width")
class Width(NamedTuple):
    """Random nodes fill the model up to `least`, and useful ones up to `most`."""

    least: int
    most: int


class Review(NamedTuple):
    state: State
    n_rows: int  # how many of the latest rows are still believed
    has_forgotten: bool
    is_improving: bool
    n_added: int
    n_removed: int


def review(state: State, n_rows: int, interval: int, width: Width, rng: np.random.Generator) -> Review:
    """The state is left as it was if this raises."""
    fit, sample = read_fit(state), take_sample(state, n_rows)
    offset = (sample.roots.T @ sample.Y)[0] / np.square(sample.roots).sum()
    sample, shift = centred(sample, offset), offset - state.offset[: len(offset)]
    # While the window holds the whole stream, all of it is fitted anew with the latest scales.
    past = evidence_behind(fit, shift, state.signals[HELD]) if n_rows < state.clock[LEARNED] else None
    held_out = 32 if state.signals[SURPRISE] > ALARM_LEVEL else min(max(interval // 4, 32), 256)
    memory = choose_memory(past, sample, held_out)
    sample = sample.last(memory.n_rows)
    fit = refit(fit, memory.evidence, sample)
    change = fit.prior / state.prior
    sample.A[:] *= change

    mean_squares = np.einsum("ij,ij->j", sample.z, sample.z) / len(sample.z)
    link_effects = fit.link_effects(mean_squares)
    noise = noise_variance(sample, sample.Y - sample.A @ fit.W, 0) * sample.freedom
    relevance, is_improving = _relevance(link_effects), False
    if len(sample.z) >= _MIN_ROWS_TO_GROW and mean_squares.any():
        growing = Growing(fit, sample, *memory.of_those_rows.rescaled(change).solve())
        fit, is_improving = _grow(rng, growing, relevance, width)
        n_nodes = len(fit.nodes.gains)
        fit = strongest_first(remove_nodes(fit, n_nodes - width.most, max(n_nodes - width.least, 0), noise))
    if not (np.isfinite(fit.W).all() and np.isfinite(fit.P).all()):
        raise np.linalg.LinAlgError("the fit is not finite")

    n_added = int((fit.origin == NEW).sum())
    n_removed = len(state.prior) + n_added - len(fit.prior)
    state = with_fit(state._replace(offset=extended(offset, 0, len(state.offset))), fit)
    state.signals[HELD], state.signals[USUAL_LOSS] = memory.evidence.held, noise
    if memory.has_forgotten or not sample.roots.all():
        # These have been making up for an error that is now gone.
        state.medium.weights[:] = state.fast.weights[:] = 0.0
    _refresh_search(state, sample, relevance)
    if len(sample.z) >= _MIN_ROWS_TO_SWAP:
        state = swap_links(state, link_effects, noise)
    return Review(state, len(sample.z), memory.has_forgotten, is_improving, n_added, n_removed)


def _grow(rng: np.random.Generator, growing: Growing, relevance: Floats, width: Width) -> tuple[Fit, bool]:
    """Also returns whether a search found much, which earns it a second."""
    n_rows = len(growing.sample.Y)
    if (lacking := min(width.least, n_rows) - len(growing.fit.nodes.gains)) > 0:
        growing = add_random_nodes(rng, growing, SMOOTH, lacking)
        if n_rows < _MIN_ROWS_TO_SEARCH:
            return growing.fit, False
    effort = FOR_CLASSES if growing.sample.Y.shape[1] > 1 else FOR_VALUES
    odds = relevance + 0.5 / len(relevance)
    growing, found_much = add_useful_nodes(rng, growing, odds, effort)
    if found_much:
        growing = add_useful_nodes(rng, growing, odds, effort)[0]
    return growing.fit, found_much


def _relevance(link_effects: Floats) -> Floats:
    """Shares that add up to one."""
    sizes = np.sqrt(link_effects) + 1e-150
    return sizes / sizes.sum()


def _refresh_search(state: State, sample: Sample, relevance: Floats) -> None:
    window, n_learned, z = state.window, state.clock[LEARNED], sample.z[-SEARCHED_ROWS:]
    window.searched[:, np.arange(n_learned - len(z), n_learned) % SEARCHED_ROWS] = z.T
    if len(z) >= _MIN_ROWS_TO_GROW:
        window.metric[:] = 4 * relevance + 0.8 / max(len(relevance), 1)
