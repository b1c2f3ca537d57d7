"""Which inputs are linked to the read-outs and read by the nodes. The tail models the others."""

import numpy as np

from streambls.adaptive.fit import NEW, Fit, read_fit, rearranged, with_fit
from streambls.adaptive.nodes import FIRST_INPUT
from streambls.adaptive.state import LEARNED, MAX_LINKS, State
from streambls.adaptive.tail import MAX_PRECISION, UNLINKED, trust
from streambls.adaptive.window import WINDOW_ROWS
from streambls.arrays import Floats, Ints
from streambls.inputs.directory import USED
from streambls.inputs.slots import SEEN
from streambls.matrices import extended
from streambls.readout.head import count_outputs

_MOST_SWAPS = 16
_LEAST_SHARE = 0.005


def link_newcomers(state: State, slots: Ints, raw: Floats) -> State:
    """Link the unlinked among the inputs of the last row, as far as there is room."""
    new = np.flatnonzero(state.tail.link_of[slots] == UNLINKED)[: MAX_LINKS - len(state.links)]
    if not len(new):
        return state
    state = _relinked(state, np.arange(len(state.links)), slots[new])
    state.window.raw[(state.clock[LEARNED] - 1) % WINDOW_ROWS, -len(new) :] = raw[new]
    return state


def swap_links(state: State, link_effects: Floats, noise: float) -> State:
    """Give the links that matter least to the inputs that have proved themselves in the tail.

    A rare input stays in the tail, which needs no rows of it in the window.
    """
    tail, slots, n_links = state.tail, state.slots, len(state.links)
    used = slots.counters[USED]
    if used == n_links:
        return state
    is_common = slots.directory[:used, SEEN] >= min(_LEAST_SHARE * state.clock[LEARNED], MAX_PRECISION / 8)
    weights = tail.weights[:used, : count_outputs(state.head)]
    explained = np.square(weights).sum(axis=1) * tail.precisions[:used] - 6 * noise
    is_candidate = (tail.link_of[:used] == UNLINKED) & is_common
    effects = np.where(is_candidate, explained / min(state.clock[LEARNED], MAX_PRECISION), 0)
    best = np.argsort(-effects, kind="stable")[:_MOST_SWAPS]
    is_kept = is_common[state.links] | (used <= MAX_LINKS)
    held = np.append(link_effects * is_kept, np.zeros(MAX_LINKS - n_links))
    worst = np.argsort(held, kind="stable")[: len(best)]
    is_swapped = effects[best] > 2 * held[worst]
    is_kept[worst[is_swapped & (worst < n_links)]] = False
    if is_kept.all() and not is_swapped.any():
        return state
    return _relinked(state, np.flatnonzero(is_kept), best[is_swapped])


def _relinked(state: State, kept: Ints, new_slots: Ints) -> State:
    """Keep these links and add those slots. Weights move between the read-out and the tail."""
    fit, tail, window = read_fit(state), state.tail, state.window
    old, links = slice(1, fit.first_node), np.append(state.links[kept], new_slots)
    tail_weights = tail.weights[:, : fit.W.shape[1]]
    tail_weights[state.links] = fit.W[old] * fit.prior[old, None]
    tail.link_of[state.links] = UNLINKED
    tail.link_of[links] = np.arange(len(links))

    origin = np.concatenate([[0], 1 + kept, np.full(len(new_slots), NEW), fit.origin[fit.first_node :]])
    new_prior = fit.prior[old].mean() if len(state.links) else len(new_slots) ** -0.5
    P, W = rearranged(fit.P, fit.W, origin)
    # A weight must come with the evidence for it. Without any, each review would take it for a strong
    # effect under too tight a prior, and widen the prior, and with it the weight, without end.
    new = np.flatnonzero(origin == NEW)
    P[new, new] = 1 / (1 + tail.precisions[new_slots] * new_prior**2)
    W[new] = trust(tail) * tail_weights[new_slots] / new_prior * (1 - P[new, new, None])
    read = np.append(np.arange(FIRST_INPUT), FIRST_INPUT + kept)
    nodes = fit.nodes._replace(weights=extended(fit.nodes.weights[read], 0, FIRST_INPUT + len(links)))
    raw = window.raw if len(kept) == len(state.links) else window.raw.take(kept, axis=1)
    window = window._replace(
        raw=extended(raw, 1, len(links), np.nan),
        searched=extended(window.searched[kept], 0, len(links)),
        metric=extended(window.metric[kept], 0, len(links), 1 / max(len(links), 1)),
    )
    fit = Fit(P, W, np.where(origin == NEW, new_prior, fit.prior[origin]), nodes, origin)
    return with_fit(state._replace(links=links, window=window), fit)
