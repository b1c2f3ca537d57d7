"""The final answer: the narrow layer's, plus learned shares of how the wide layer and the terms differ.

The shares are a regression on rows as served. Should a change of concept make them wrong, the answer falls
back on the narrow layer's within a few rows.
"""

import math

from streambls.arrays import Floats
from streambls.compiled import internal
from streambls.history.terms import to_log_chances
from streambls.readout.guard import SEEN, SPREAD
from streambls.readout.recursion import update
from streambls.wide.state import (
    BIAS,
    CENTRE,
    DEVIATION,
    LEAST,
    LOSS_WITH,
    LOSS_WITHOUT,
    MOST,
    N_BLENDED,
    N_CLASSES,
    SHARPNESS,
    TERMS,
    TERMS_SCALE,
    TRUST,
    WIDE,
    WIDE_SCALE,
    State,
    Work,
)

_LEAST_LOG, _ROWS_TO_SEE_A_TAIL = -14.0, 4096
_LEAST_CHANCE = math.exp(_LEAST_LOG)


@internal
def share_of_blend(s: State) -> float:
    return 1 / (1 + math.exp(-s.sums[TRUST]))


@internal
def blend_classes(s: State, work: Work, narrow: Floats) -> None:
    """Log chances, as a linear function of the experts' own. A class that an expert lacks is left alone."""
    n_classes, features = s.counts[N_CLASSES], work.features
    for c in range(n_classes):
        own = work.blended[c] = math.log(max(narrow[c], _LEAST_CHANCE))
        wide, features[BIAS, c] = own, 0.5 * (c == 1)
        if len(work.weights) == 1 and c < 2:
            odds = work.scores[0] if c else -work.scores[0]
            wide = max(min(odds, 0.0) - math.log1p(math.exp(-abs(odds))), _LEAST_LOG)
        elif c < len(work.weights):
            score = min(max(work.scores[c], -1.0), 1.3)
            wide, features[BIAS, c] = math.log(0.5 * (score + math.sqrt(score * score + 0.002))), 3 * score
        terms = work.x[work.score_columns[c]] if work.score_columns[c] >= 0 else math.nan
        features[WIDE, c], features[SHARPNESS, c] = WIDE_SCALE * (wide - own), 0.2 * own
        features[TERMS, c] = TERMS_SCALE * (min(max(terms, _LEAST_LOG), 0.0) - own) if terms == terms else 0.0
        for j in range(N_BLENDED):
            work.blended[c] += s.blend.weights[0, j] * features[j, c]
    to_log_chances(work.blended[:n_classes])


@internal
def learn_classes(s: State, work: Work, narrow: Floats, truth: int, weight: float) -> None:
    """A Newton step on the odds of the true class against all others."""
    blend_classes(s, work, narrow)
    _judge(s, -math.log(max(narrow[truth], _LEAST_CHANCE)), -max(work.blended[truth], _LEAST_LOG), weight)
    others = 1e-300
    for j in range(N_BLENDED):
        work.step[j] = 0.0
    for c in range(s.counts[N_CLASSES]):
        chance = math.exp(work.blended[c]) * (c != truth)
        others += chance
        for j in range(N_BLENDED):
            work.step[j] += chance * (work.features[j, truth] - work.features[j, c])
    for j in range(N_BLENDED):
        work.step[j] /= others
    share = max(1 - others, 0.1)
    work.error[0] = 1 / share
    update(s.blend, work.step, work.error, 1, weight * others * share)


@internal
def blend_value(s: State, work: Work, narrow: float) -> float:
    wide, terms = narrow, work.x[work.score_columns[0]] if work.score_columns[0] >= 0 else math.nan
    if len(work.weights):
        wide = min(max(s.scale[CENTRE] + s.scale[DEVIATION] * work.scores[0], s.scale[LEAST]), s.scale[MOST])
    work.step[WIDE], work.step[BIAS] = WIDE_SCALE * (wide - narrow), 0.05 * s.guard[SPREAD]
    work.step[TERMS] = TERMS_SCALE * (terms - narrow) if terms == terms else 0.0
    blended = narrow
    for j in range(N_BLENDED):
        blended += s.blend.weights[0, j] * work.step[j]
    return blended


@internal
def learn_value(
    s: State, work: Work, narrow: float, blended: float, target: float, weight: float, unit: float
) -> None:
    """After `blend_value`. A unit that had seen this error would weigh large ones less, and bias the mean."""
    work.error[0] = min(max((target - blended) / unit, -1e3), 1e3)
    _judge(s, min(abs(target - narrow) / unit, 1e3) ** 2 / 2, work.error[0] ** 2 / 2, weight)
    for j in range(N_BLENDED):
        work.step[j] = min(max(work.step[j] / unit, -1e3), 1e3)
    # Until a heavy tail has shown itself, the rows would seem to prove that the answers are too high.
    work.step[BIAS] *= s.guard[SEEN] > _ROWS_TO_SEE_A_TAIL
    update(s.blend, work.step, work.error, 1, weight)


@internal
def _judge(s: State, without: float, with_blend: float, weight: float) -> None:
    s.sums[LOSS_WITHOUT] += weight * without
    s.sums[LOSS_WITH] += weight * with_blend
    s.sums[TRUST] = min(max(s.sums[TRUST] + min(max(weight * (without - with_blend), -4), 4) / 2, -6), 16)
