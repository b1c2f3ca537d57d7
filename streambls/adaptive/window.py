"""The latest labelled rows, in a ring. Reviews learn from them, and the nearest ones predict."""

from typing import NamedTuple

import numpy as np

from streambls.adaptive.nodes import FIRST_INPUT
from streambls.arrays import Floats, Singles
from streambls.compiled import empty_aligned, kernel
from streambls.compiled.vectors import SINGLES, filled, load, store, where
from streambls.storage import stored

WINDOW_ROWS = 1024
SEARCHED_ROWS = 512
# From any start on, the ages of the rows of the ring.
_AGES = np.tile(np.arange(SEARCHED_ROWS, dtype=np.float32)[::-1], 2)
_LEAST_DISTANCE = 0.07


@stored(
    "adaptive-window",
    shapes={
        "raw": (WINDOW_ROWS, "links"),
        "targets": (WINDOW_ROWS, None),
        "weights": (WINDOW_ROWS,),
        "losses": (WINDOW_ROWS,),
        "searched": ("links", SEARCHED_ROWS),
        "metric": ("links",),
    },
)
class Window(NamedTuple):
    raw: Floats  # (rows, links); as given, so that a review can apply the latest scales
    targets: Floats  # (rows, outputs)
    weights: Floats
    losses: Floats  # the slow read-out's, before it learned the row
    searched: Singles  # (links, searched rows); standardised
    metric: Singles  # the weight of each link in a distance


class Search(NamedTuple):
    """Scratch space: each searched row's distance, and the age and the nearness of each neighbour."""

    distances: Singles
    ages: Singles
    nearness: Singles


def new_window(n_outputs: int) -> Window:
    rows, targets = np.zeros(WINDOW_ROWS), np.zeros((WINDOW_ROWS, n_outputs))
    searched = np.zeros((0, SEARCHED_ROWS), np.float32)
    return Window(np.zeros((WINDOW_ROWS, 0)), targets, rows, rows.copy(), searched, np.zeros(0, np.float32))


def new_search() -> Search:
    return Search(*(empty_aligned((size,), np.float32) for size in (SEARCHED_ROWS, SINGLES, SINGLES)))


@kernel
def measure_distances(window: Window, read: Singles, distances: Singles) -> None:
    for i in range(0, SEARCHED_ROWS, 4 * SINGLES):
        d0 = d1 = d2 = d3 = filled(distances, _LEAST_DISTANCE)
        for link in range(len(window.metric)):
            z, weight, past = read[FIRST_INPUT + link], window.metric[link], window.searched[link]
            e0, e1 = load(past, i) - z, load(past, i + SINGLES) - z
            e2, e3 = load(past, i + 2 * SINGLES) - z, load(past, i + 3 * SINGLES) - z
            d0, d1 = d0 + weight * e0 * e0, d1 + weight * e1 * e1
            d2, d3 = d2 + weight * e2 * e2, d3 + weight * e3 * e3
        for part, distance in enumerate((d0, d1, d2, d3)):
            store(distances, i + part * SINGLES, distance)


@kernel
def recall(
    targets: Floats, search: Search, n_learned: int, delay: int, ageing: float, n_outputs: int, out: Floats
) -> None:
    """The weighted mean target of near rows, among those that had been learned `delay` rows ago.

    A row's distance grows by the fraction `ageing` for each row of its age. The search is approximate:
    each lane keeps the nearest of its rows, which needs no sorting.
    """
    start, youngest = -n_learned % SEARCHED_ROWS, min(delay, SEARCHED_ROWS * 3 // 4)
    least, least_age = filled(search.distances, np.inf), filled(search.distances, 0)
    for i in range(0, SEARCHED_ROWS, SINGLES):
        age = load(_AGES, start + i)
        cost = load(search.distances, i) * (1 + ageing * age)
        if youngest or n_learned < SEARCHED_ROWS:
            cost = where(age < n_learned, where(age < youngest, 1e9 + 1e9 * age, cost), np.inf)
        least, least_age = min(least, cost), where(cost < least, age, least_age)
    nearness = 1 / least
    nearness *= nearness * nearness
    store(search.ages, 0, least_age)
    store(search.nearness, 0, nearness)
    sum_of_nearness = 1e-300
    for lane in range(SINGLES):
        sum_of_nearness += search.nearness[lane]
    for output in range(n_outputs):
        weighted = 0.0
        for lane in range(SINGLES):
            row = (n_learned - 1 - int(search.ages[lane])) & (WINDOW_ROWS - 1)
            weighted += search.nearness[lane] * targets[row, output]
        out[output] = weighted / sum_of_nearness
