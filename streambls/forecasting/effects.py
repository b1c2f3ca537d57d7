"""The effect of features on a series, for forecasts that know them in advance.

A series' own past is noisy with the effects of past features. So a series with features has a twin, which
holds its readings less their effects, and such a forecast is the twin's plus the effects to come.

The effects are learned from the difference between two readings one season apart, in which the season and
the level cancel. A series keeps a few readings for that, as anchors.
"""

import math
from typing import NamedTuple

import numpy as np

from streambls.arrays import Floats
from streambls.compiled import internal
from streambls.forecasting.series import (
    CHANGES,
    COUNT,
    MEAN,
    SCALE,
    WIDTH,
    Path,
    copy,
    lagged,
    main_period,
    reach,
)
from streambls.readout.bank import member, member_length, new_member
from streambls.readout.recursion import Recursion, new_recursion, predict, update
from streambls.storage import stored

# The first inputs also get bends, products with the season, and products with each other.
_N_BENT, _N_PAIRED = 8, 5
_N_ACTIVATIONS = 64
_OWN_WIDTH = 8

# A series' part: these, a mark for each input that is known in advance, its own read-out, and its anchors.
_UNIT, _VARIANCE, _COVARIANCE, _LAST_ERROR, _N_PAIRS, _IS_CHOOSY, _MARKS = range(7)
_OWN = _MARKS + WIDTH
_ANCHORS = _OWN + member_length(_OWN_WIDTH, 1)
_TAKEN_AT, _VALUE, _FEATURES = range(3)
_ANCHOR = _FEATURES + WIDTH
_NOW, _THEN, _SCORES = range(3)


@stored(
    "feature-effects",
    shapes={"shared.weights": (1, _N_ACTIVATIONS), "scratch": (2, _OWN_WIDTH), "presence": (WIDTH,)},
)
class Effects(NamedTuple):
    shared: Recursion
    scratch: Floats
    presence: Floats  # the share of readings that have each input


def new_effects(history: int) -> tuple[Effects, Floats]:
    """What the series share, and the part that each starts with."""
    effects = Effects(new_recursion(_N_ACTIVATIONS, 1, 0.999999), np.zeros((2, _OWN_WIDTH)), np.zeros(WIDTH))
    anchors = np.zeros(_ANCHOR * min(history * history // 65536 + 8, 256))
    return effects, np.concatenate([np.zeros(_OWN), new_member(_OWN_WIDTH, 1), anchors])


def new_effects_work() -> Floats:
    return np.zeros((3, _N_ACTIVATIONS))


def holds_anchors(length: int) -> bool:
    return length >= _ANCHORS + _ANCHOR


@internal
def anticipate(own: Floats, future: Floats) -> None:
    """From now on, only inputs that have come in advance have effects. The others stay in the twin."""
    for step in range(len(future)):
        for j in range(WIDTH):
            if future[step, j] == future[step, j]:
                own[_MARKS + j] = own[_IS_CHOOSY] = 1.0


@internal
def is_left_out(effects: Effects, j: int, latest: Floats, coming: Floats) -> bool:
    """Whether a step to come lacks a number that readings have. The inputs of categories are whole."""
    return bool(coming[j] != coming[j] and effects.presence[j] > 0.9 and abs(latest[j] % 1) > 0)


@internal
def is_complete(effects: Effects, own: Floats, latest: Floats, coming: Floats) -> bool:
    complete = True
    for j in range(WIDTH):
        complete &= not (_has_effect(own, j) and is_left_out(effects, j, latest, coming))
    return complete


@internal
def effect_of(effects: Effects, own: Floats, twin: Path, step: int, features: Floats, work: Floats) -> float:
    """At a step ahead of the twin, counted from 1."""
    _activate(own, _season_at(own, twin, step), features, work[_NOW])
    return own[_UNIT] * _score(effects, own, work[_NOW], work[_SCORES])  # type: ignore[no-any-return]


@internal
def learn_effect(
    effects: Effects, own: Floats, facts: Floats, twin: Path, value: float, features: Floats, work: Floats
) -> None:
    """Take the reading that follows the twin's last, after `effect_of`. The facts are the series' own."""
    for j in range(WIDTH):
        effects.presence[j] += ((features[j] == features[j]) + 1e-9 - effects.presence[j]) / 32
    # A unit that moved with every reading would make noise of a steady effect.
    if facts[CHANGES] <= 32 or not facts[SCALE] / 4 < own[_UNIT] < 4 * facts[SCALE]:
        own[_UNIT] = facts[SCALE]
    period, count, n_anchors = main_period(twin), twin.facts[COUNT], (len(own) - _ANCHORS) // _ANCHOR
    anchor = own[_ANCHORS + _ANCHOR * (int(count) % period % n_anchors) :]
    age = count - anchor[_TAKEN_AT]
    if anchor[_TAKEN_AT] > 0 and 0 < age < period:
        return
    is_due = anchor[_TAKEN_AT] > 0 and age == period
    if is_due and own[_UNIT] > 0:
        _activate(own, _season_at(own, twin, 1), anchor[_FEATURES:], work[_THEN])
        _learn_pair(effects, own, (value - anchor[_VALUE]) / own[_UNIT], work)
    # Where points of the season outnumber the anchors, they take turns.
    anchor[_TAKEN_AT], anchor[_VALUE] = 0.0 if is_due and period > n_anchors else count, value
    copy(features, anchor[_FEATURES:])


@internal
def _learn_pair(effects: Effects, own: Floats, difference: float, work: Floats) -> None:
    a, errors = work[_NOW], work[_SCORES]
    for j in range(_N_ACTIVATIONS):
        a[j] -= work[_THEN, j]
    a[_N_ACTIVATIONS - 1] = 0.3  # for a trend
    error = difference - _score(effects, own, a, errors)
    own[_N_PAIRS] += 1
    rate, variance = 1 / min(1 + own[_N_PAIRS] / 4, 256), own[_VARIANCE] if own[_N_PAIRS] > 1 else 1.0
    cut = min(max(error, -8 * math.sqrt(variance)), 8 * math.sqrt(variance))
    own[_VARIANCE] = variance + rate * (cut**2 + 1e-4 - variance)
    own[_COVARIANCE] += rate * (cut * own[_LAST_ERROR] + 1e-9 - own[_COVARIANCE])
    own[_LAST_ERROR] = cut
    # Errors that run alike say less than their number suggests.
    likeness = min(max(own[_COVARIANCE] / own[_VARIANCE], 0.0), 0.95)
    weight = (1 - likeness) / (1 + likeness) / own[_VARIANCE] * (abs(cut) + 1e-300) / (abs(error) + 1e-300)
    errors[0], errors[1] = error + errors[1], error
    update(effects.shared, a, errors, 1, weight)
    update(member(own[_OWN:_ANCHORS], effects.scratch, 0.99999), a, errors[1:], 1, weight)


@internal
def _score(effects: Effects, own: Floats, a: Floats, scores: Floats) -> float:
    predict(effects.shared.weights, a, 1, scores)
    predict(member(own[_OWN:_ANCHORS], effects.scratch, 1.0).weights, a, 1, scores[1:])
    return scores[0] + scores[1]  # type: ignore[no-any-return]


@internal
def _has_effect(own: Floats, j: int) -> bool:
    return bool(own[_MARKS + j] >= own[_IS_CHOOSY])


@internal
def _season_at(own: Floats, twin: Path, step: int) -> float:
    """How high the season stands at a step. The latest cycle is left out, since it holds the anchor."""
    period, total = main_period(twin), 0.0
    cycles = min(reach(twin) // period - 1, 8)
    if period == 1 or cycles < 1 or own[_UNIT] == 0:
        return 0.0
    for cycle in range(1, cycles + 1):
        total += lagged(twin, 1 + -step % period + cycle * period)
    return min(max((total / cycles - twin.facts[MEAN]) / (3 * own[_UNIT]), -5.0), 5.0)


@internal
def _activate(own: Floats, season: float, features: Floats, a: Floats) -> None:
    for j in range(WIDTH):
        a[j] = features[j] if features[j] == features[j] and _has_effect(own, j) else 0.0
    place = WIDTH
    for j in range(_N_BENT):
        a[place] = 0.5 * a[j] * season
        a[place + 1] = 0.5 * abs(a[j])
        a[place + 2] = 0.7 * max(a[j] - 1, 0.0)
        a[place + 3] = 0.7 * max(-a[j] - 1, 0.0)
        place += 4
    for j in range(_N_PAIRED):
        for k in range(j):
            a[place] = 0.3 * a[j] * a[k]
            place += 1
    a[_N_ACTIVATIONS - 1] = 0.0
