"""Each key's level, taken out of the labels that the shared regressor learns.

Keys whose levels lie far apart would otherwise look like noise to it, and drown the concept that they share.
A key's offset is its mean less the overall one, shrunk by n τ² / (n τ² + σ²) as in a random-effects model,
where τ² is the variance between keys and σ² that within one. Where keys are alike, τ² and the offsets vanish.
"""

import math

from streambls.arrays import Bools, Floats
from streambls.compiled import kernel
from streambls.keys.corrections import N_LEVEL, Batch

_COUNT, _MEAN, _SPREAD, _DOUBTS, _LAST, _CALM, _WAS_UNCHECKED = range(7)
_SEEN, _OVERALL, _ANCHOR, _N_PAIRS, _WITHIN, _TOTAL = range(6)
N_POOLED = 6
_MEMORY = 4096
_TRUSTED_PAIRS = 8
# The mean that offsets are taken from stops moving, or the shared model would have to chase it.
_ANCHOR_ROWS = 64


@kernel
def take_offsets(batch: Batch, pooled: Floats, offsets: Floats, weights: Floats, restarts: Bools) -> None:
    """Each row's offset, from the rows before it, and its weight, which is low while the offset is unsure.

    `restarts` is set where the key should start afresh after the row.
    """
    for i in range(len(offsets)):
        place, label = batch.places[i], batch.labels[i]
        row = batch.bank[place] if place >= 0 else batch.template
        if batch.is_new[i]:
            _clear(row[:N_LEVEL])
        within = pooled[_WITHIN] ** 2 + 1e-300
        chance = 1.05 + 6 / math.sqrt(pooled[_N_PAIRS] + 1)
        between = max(pooled[_TOTAL] ** 2 - chance * within, 0.0)
        unsure = within / (row[_COUNT] * between + within)
        offsets[i] = (1 - unsure) * (row[_MEAN] - pooled[_ANCHOR])
        noise = max(within, row[_SPREAD] ** 2 / 25) + 4 * unsure * between
        weights[i] = batch.weights[i] * max(within / noise, 1e-6)
        if label == label and place >= 0:
            _observe(row, pooled, label)
            if row[_CALM] == 4:
                # Among a key's first labels was an outlier, which nothing could tell at the time.
                if row[_WAS_UNCHECKED]:
                    _clear(pooled)
                _clear(row[:N_LEVEL])
                restarts[i] = True


@kernel
def _observe(row: Floats, pooled: Floats, label: float) -> None:
    """Spreads are mean absolute deviations, and a lone outlier is left out."""
    step = label - row[_MEAN]
    if row[_COUNT] > 4 and abs(step) > 12 * row[_SPREAD] > 0:
        row[_DOUBTS] += 1
        if row[_DOUBTS] < 3:
            return
        row[_COUNT] = 0.0
    row[_DOUBTS] = 0.0
    if pooled[_N_PAIRS] <= _TRUSTED_PAIRS:
        row[_WAS_UNCHECKED] = 1.0
    count, change, row[_LAST] = row[_COUNT], abs(label - row[_LAST]), label
    if count > 0 and change > 0:
        row[_CALM] = row[_CALM] + 1 if count < 16 and change < 0.02 * row[_SPREAD] else 0.0
    if count > 0:
        pooled[_N_PAIRS] = min(pooled[_N_PAIRS] + 1, _MEMORY)
        _move(pooled, _WITHIN, abs(step) * math.sqrt(count / (count + 1)))
        _move(pooled, _TOTAL, abs(label - pooled[_OVERALL]))
        row[_SPREAD] += (abs(step) - row[_SPREAD]) / min(count, 64)
    row[_COUNT] = min(count + 1, _MEMORY)
    row[_MEAN] += (label - row[_MEAN]) / row[_COUNT]
    pooled[_SEEN] += 1
    shift, limit = (
        label - pooled[_OVERALL],
        30 * pooled[_TOTAL] if pooled[_N_PAIRS] > _TRUSTED_PAIRS else math.inf,
    )
    pooled[_OVERALL] += min(max(shift, -limit), limit) / pooled[_SEEN]
    if pooled[_SEEN] <= _ANCHOR_ROWS:
        pooled[_ANCHOR] = pooled[_OVERALL]


@kernel
def _move(pooled: Floats, spread: int, deviation: float) -> None:
    if pooled[_N_PAIRS] > _TRUSTED_PAIRS and pooled[spread] > 0:
        deviation = min(deviation, 30 * pooled[spread])
    pooled[spread] += (deviation - pooled[spread]) / pooled[_N_PAIRS]


@kernel
def _clear(floats: Floats) -> None:
    for j in range(len(floats)):
        floats[j] = 0.0
