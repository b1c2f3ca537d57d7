"""What all series share, and how one is laid out in its row.

A row holds the clock and the series. Then come the parts that only features need: the series' own
corrections, and after those its effects and its twin. Rows of many series end early until they need them.
"""

from typing import NamedTuple

import numpy as np

from streambls.arrays import Floats
from streambls.forecasting.broad import LagNetwork
from streambls.forecasting.clock import CLOCK_SIZE, READING_SIZE
from streambls.forecasting.corrections import Correction, new_correction
from streambls.forecasting.direct import Direct, new_direct, new_direct_work
from streambls.forecasting.effects import Effects, holds_anchors, new_effects, new_effects_work
from streambls.forecasting.orelm import ORELMNetwork
from streambls.forecasting.series import LONG_SEASON, N_FACTS, SHORT_SEASON, WIDTH, Layout, Series, lay_out
from streambls.forecasting.trials import FED_STEPS, N_SHARES, new_stretches, new_trials, trial_length
from streambls.readout.tiers import new_own
from streambls.storage import stored

MAX_HORIZON = 10_000
# Entries of `Engine.tallies`.
DRAWS, N_SERIES = range(2)
SERIES, TWIN = range(2)

Network = LagNetwork | ORELMNetwork


def _is_laid_out(engine: Engine) -> bool:
    sizes, horizon = Layout(*np.diff(engine.layout, prepend=0).tolist()), engine.stretches.shape[1]
    corrections = len(new_own(engine.after_features.tiers)) + len(new_own(engine.with_features.tiers))
    return (
        (sizes.facts, sizes.features, sizes.ratios, sizes.shares) == (N_FACTS, WIDTH, horizon, N_SHARES)
        and (sizes.memory, sizes.own) == engine.network.part_lengths()
        and 0 < horizon <= MAX_HORIZON
        and sizes.trials % trial_length(horizon) == 0 <= sizes.trials
        and sizes.history.bit_count() == 1 <= sizes.history
        and 0 <= engine.direct.steps <= MAX_HORIZON
        and engine.effects_start == CLOCK_SIZE + engine.layout.own + corrections
        and holds_anchors(len(engine.template) - engine.layout.own - engine.effects_start)
    )


@stored(
    "forecast-engine",
    shapes={"stretches": (2, None, 2), "tallies": (2,), "template": (None,)},
    holds=_is_laid_out,
)
class Engine(NamedTuple):
    network: Network
    after_features: Correction
    with_features: Correction
    direct: Direct
    effects: Effects
    stretches: Floats
    tallies: Floats
    layout: Layout
    effects_start: int
    template: Floats
    finds_seasons: bool

    def row_lengths(self) -> tuple[int, int, int]:
        """With no features, with corrections, and with a twin as well."""
        return CLOCK_SIZE + self.layout.own, self.effects_start, len(self.template)


class Work(NamedTuple):
    network: Floats
    correction: Floats
    direct: Floats
    effects: Floats
    memory: Floats
    seasons: Floats
    row: Floats  # a copy of a series, to forecast from a reading that is still held
    means: Floats  # of the series and of its twin
    fed: Floats  # the network's own forecast
    departures: Floats  # of that from the direct one
    coming: Floats  # the features of this step and the last
    no_reading: Floats


def new_engine(
    parts: tuple[Network, Floats, Floats],
    horizon: int,
    history: int,
    seasons: tuple[int, int] | None,
    rng: np.random.Generator,
) -> Engine:
    network, memory, own = parts
    history = 1 << (history - 1).bit_length()
    (after_features, own_after), (with_features, own_with) = new_correction(1, rng), new_correction(2, rng)
    effects, own_effects = new_effects(history)
    facts = np.zeros(N_FACTS)
    facts[[SHORT_SEASON, LONG_SEASON]] = seasons or (0, 0)
    layout, series = lay_out(
        Series(
            facts=facts,
            memory=memory,
            features=np.full(WIDTH, np.nan),
            trials=new_trials(horizon, history),
            ratios=np.arange(1, horizon + 1, dtype=np.float64) ** 0.4,
            shares=np.zeros(N_SHARES),
            history=np.zeros(history),
            own=own,
        )
    )
    first_part = np.concatenate([np.zeros(CLOCK_SIZE), series, own_after, own_with])
    return Engine(
        network,
        after_features,
        with_features,
        new_direct(horizon if isinstance(network, LagNetwork) else None),
        effects,
        new_stretches(horizon),
        np.zeros(2),
        layout,
        len(first_part),
        np.concatenate([first_part, own_effects, np.zeros(len(series))]),
        seasons is None,
    )


def new_work(engine: Engine) -> Work:
    ends, corrections = engine.layout, (engine.after_features, engine.with_features)
    return Work(
        np.zeros((6, engine.network.work_width())),
        np.zeros((2, max(len(each.tiers.shared.pending) for each in corrections))),
        new_direct_work(),
        new_effects_work(),
        np.zeros(ends.memory - ends.facts),
        np.zeros((3, ends.history - ends.shares if engine.finds_seasons else 0)),
        np.zeros(len(engine.template)),
        np.zeros((2, MAX_HORIZON)),
        np.zeros(FED_STEPS if engine.direct.steps else MAX_HORIZON),
        np.zeros(FED_STEPS),
        np.zeros((2, WIDTH)),
        np.full(READING_SIZE, np.nan),
    )
