"""The latest labelled rows, in a ring. Reviews learn from them, and the nearest ones predict."""

from typing import NamedTuple

import numpy as np

from streambls.adaptive.nodes import FIRST_INPUT
from streambls.arrays import Floats, Ints, Singles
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
    """Scratch space."""

    lengths: Singles  # each searched row's distance from 0; a vector of them that starts with NaN is stale
    distances: Singles
    links: Ints  # those on which the row is not 0
    ages: Singles  # of each neighbour
    nearness: Singles


def new_window(n_outputs: int) -> Window:
    rows, targets = np.zeros(WINDOW_ROWS), np.zeros((WINDOW_ROWS, n_outputs))
    searched = np.zeros((0, SEARCHED_ROWS), np.float32)
    return Window(np.zeros((WINDOW_ROWS, 0)), targets, rows, rows.copy(), searched, np.zeros(0, np.float32))


def new_search(n_links: int) -> Search:
    rows, neighbours = empty_aligned((2, SEARCHED_ROWS), np.float32), empty_aligned((2, SINGLES), np.float32)
    rows[0] = np.nan
    return Search(rows[0], rows[1], np.empty(n_links, np.int64), neighbours[0], neighbours[1])


@kernel
def measure_distances(window: Window, read: Singles, search: Search) -> None:
    """As ‖past‖² − 2 past·z + ‖z‖², which need not read the links on which a sparse row is 0."""
    for i in range(0, SEARCHED_ROWS, SINGLES):
        if np.isnan(search.lengths[i]):
            length = filled(read, _LEAST_DISTANCE)
            for link in range(len(window.metric)):
                past = load(window.searched[link], i)
                length += window.metric[link] * past * past
            store(search.lengths, i, length)
    count, own = 0, 0.0
    for link in range(len(window.metric)):
        z, search.links[count] = read[FIRST_INPUT + link], link
        count, own = count + (z != 0), own + window.metric[link] * z * z
    for i in range(0, SEARCHED_ROWS, 4 * SINGLES):
        d0 = d1 = d2 = d3 = filled(read, own)
        for link in search.links[:count]:
            weight, past = (
                np.float32(-2) * window.metric[link] * read[FIRST_INPUT + link],
                window.searched[link],
            )
            d0, d1 = d0 + weight * load(past, i), d1 + weight * load(past, i + SINGLES)
            d2, d3 = d2 + weight * load(past, i + 2 * SINGLES), d3 + weight * load(past, i + 3 * SINGLES)
        for part, distance in enumerate((d0, d1, d2, d3)):
            store(search.distances, i + part * SINGLES, distance + load(search.lengths, i + part * SINGLES))


@kernel
def keep_searchable(window: Window, search: Search, read: Singles, n_learned: int) -> None:
    row = n_learned % SEARCHED_ROWS
    for link in range(len(window.metric)):
        window.searched[link, row] = read[FIRST_INPUT + link]
    search.lengths[row - row % SINGLES] = np.nan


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
