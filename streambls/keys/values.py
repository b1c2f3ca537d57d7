"""A batch of rows through their keys' regressors."""

import math

from streambls.arrays import Floats
from streambls.compiled import internal, kernel
from streambls.keys.corrections import (
    COUNT,
    FIRST_FACT,
    N_LEVEL,
    OWN,
    Batch,
    Corrections,
    combine,
    learn_own,
    predict_own,
    reset,
)
from streambls.keys.levels import Levels
from streambls.readout.intervals import COVERAGE, HALF_WIDTH
from streambls.readout.votes import N_AGES, age_of

# The recursion's weights decay towards zero, so it learns the labels less a centre.
_CENTRE, _ERROR, _CEILING, _DOUBTS, _OFFSET, _CARRY = range(FIRST_FACT, FIRST_FACT + 6)
N_STRETCHES = N_AGES
_TRUSTED_COUNT = 4


@kernel
def regress(
    corrections: Corrections,
    batch: Batch,
    levels: Levels,
    stretches: Floats,
    means: Floats,
    sds: Floats,
) -> None:
    """Replace the shared model's means, which lack the offsets, and standard deviations by each key's."""
    own, offsets = batch.work[OWN], levels.offsets
    for i in range(len(means)):
        place = batch.places[i]
        if batch.is_new[i]:
            reset(batch, place)
        row = batch.bank[place, N_LEVEL:] if place >= 0 else batch.template[N_LEVEL:]
        label, shared = batch.labels[i], means[i] + offsets[i]
        predict_own(corrections, row, batch.inputs[i], batch.n_inputs[i], 1, batch.work)
        # The correction has already learned the errors of earlier offsets, so a move is taken back out of it.
        carry = row[_CARRY] + (row[_OFFSET] - offsets[i]) * row[COUNT] / (row[COUNT] + 1)
        own[0] += carry
        means[i] = shared
        if row[COUNT] > 0:
            means[i] = combine(row, shared, own[0], row[_CENTRE] + own[1])
        if row[COUNT] > 1:
            sds[i] = 1.25 * row[_ERROR] * math.exp(stretches[age_of(row[COUNT])])
        if label != label or place < 0:
            continue
        if row[COUNT] > 1:
            missed, age = 1.0 if abs(label - means[i]) > HALF_WIDTH * sds[i] else 0.0, age_of(row[COUNT])
            stretches[age] = min(max(stretches[age] + 0.03 * (missed - (1 - COVERAGE)), -3.0), 3.0)
        if levels.restarts[i]:
            reset(batch, place)
        elif _believe(batch, place, label, means[i]):
            row[_OFFSET], row[_CARRY] = offsets[i], carry
            _teach(
                corrections, row, batch.work, shared if shared == shared else label, label, batch.weights[i]
            )


@internal
def _believe(batch: Batch, place: int, label: float, mean: float) -> bool:
    """Whether to learn the label: a lone surprise is not, recurring ones are, and a run restarts the key."""
    row, error = batch.bank[place, N_LEVEL:], abs(label - mean)
    row[_CEILING] = max(0.99 * row[_CEILING], 12 * row[_ERROR], 1e-9 * abs(label))
    if row[COUNT] > _TRUSTED_COUNT and error > row[_CEILING]:
        row[_CEILING] = 2 * math.sqrt(row[_CEILING] * error)
        row[_DOUBTS] += 1
        if row[_DOUBTS] == 3:
            reset(batch, place)
        return False
    row[_DOUBTS] = 0.0
    if row[COUNT] > 0:
        # Early errors are far larger than later ones, so the mean leans on the recent.
        row[_ERROR] += (error + 1e-150 - row[_ERROR]) / min((row[COUNT] + 2) / 3, 48)
    return True


@internal
def _teach(
    corrections: Corrections, row: Floats, work: Floats, shared: float, label: float, weight: float
) -> None:
    own = work[OWN]
    if row[COUNT] == 0:
        row[_CENTRE] = label
    own[0], own[1] = label - shared - own[0], label - row[_CENTRE] - own[1]
    # At a key's first row there is only the shared model to go by, so it says nothing of the experts.
    losses = ((label - shared) ** 2, own[0] ** 2, own[1] ** 2) if row[COUNT] else (0.0, 0.0, 0.0)
    learn_own(corrections, row, work, 1, weight, losses)
