"""The latest labelled rows, in a ring. Reviews learn from them, and the nearest ones predict."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streambls.adaptive.nodes import FIRST_INPUT
from streambls.arrays import Floats, Singles
from streambls.compiled import kernel
from streambls.storage import stored

WINDOW_ROWS = 1024
SEARCHED_ROWS = 512
_NEIGHBOURS = 16


@stored("adaptive-window")
class Window(NamedTuple):
    raw: Floats  # (rows, links); as given, so that a review can apply the latest scales
    targets: Floats  # (rows, outputs)
    weights: Floats
    losses: Floats  # the slow read-out's, before it learned the row
    searched: Singles  # (links, searched rows); standardised
    metric: Singles  # the weight of each link in a distance


class Search(NamedTuple):
    """Scratch space. `ranks` is a view of `costs`: positive floats sort as their bits do."""

    distances: Singles
    costs: Singles
    ranks: NDArray[np.int32]
    nearest: NDArray[np.int32]


def new_window(n_outputs: int) -> Window:
    rows, targets = np.zeros(WINDOW_ROWS), np.zeros((WINDOW_ROWS, n_outputs))
    searched = np.zeros((0, SEARCHED_ROWS), np.float32)
    return Window(np.zeros((WINDOW_ROWS, 0)), targets, rows, rows.copy(), searched, np.zeros(0, np.float32))


def new_search(costs: Singles) -> Search:
    return Search(costs[0], costs[1], costs[1].view(np.int32), np.zeros(_NEIGHBOURS, np.int32))


@kernel
def measure_distances(window: Window, read: Singles, distances: Singles) -> None:
    for i in range(SEARCHED_ROWS):
        distances[i] = 0
    for link in range(len(window.metric)):
        z, weight, past = read[FIRST_INPUT + link], window.metric[link], window.searched[link]
        for i in range(SEARCHED_ROWS):
            distances[i] += weight * (past[i] - z) * (past[i] - z)


@kernel
def recall(
    targets: Floats, search: Search, n_learned: int, delay: int, ageing: float, n_outputs: int, out: Floats
) -> None:
    """The weighted mean target of near rows, among those that had been learned `delay` rows ago.

    A row's distance grows by the fraction `ageing` for each row of its age. The search is approximate:
    it takes the nearest of every sixteenth row, for each of the sixteen offsets, which needs no sorting.
    """
    costs, ranks, nearest, mask = search.costs, search.ranks, search.nearest, np.int32(SEARCHED_ROWS - 1)
    newest, oldest = np.int32((n_learned - 1) & mask), np.int32(min(n_learned, SEARCHED_ROWS))
    youngest = np.int32(min(delay, SEARCHED_ROWS * 3 // 4))
    for i in range(SEARCHED_ROWS):
        age = np.int32(np.int32(newest - np.int32(i)) & mask)
        cost = (search.distances[i] + np.float32(0.07)) * (
            np.float32(1) + np.float32(ageing) * np.float32(age)
        )
        costs[i] = cost if (age >= youngest) & (age < oldest) else np.float32(1e9) + np.float32(1e9) * age
    # The lowest bits of each cost make way for the row's position.
    for i in range(SEARCHED_ROWS):
        ranks[i] = np.int32((ranks[i] & ~mask) | np.int32(i))
    for lane in range(_NEIGHBOURS):
        best = ranks[lane]
        for i in range(_NEIGHBOURS, SEARCHED_ROWS, _NEIGHBOURS):
            best = min(best, ranks[i + lane])
        nearest[lane] = best & mask

    total = 1e-300
    for output in range(n_outputs):
        out[output] = 0.0
    for i in nearest:
        age = (newest - i) & mask
        nearness = (1.0 / np.float64(costs[i])) ** 3 if age < oldest else 0.0
        total += nearness
        row = targets[(n_learned - 1 - age) & (WINDOW_ROWS - 1)]
        for output in range(n_outputs):
            out[output] += nearness * row[output]
    for output in range(n_outputs):
        out[output] /= total
