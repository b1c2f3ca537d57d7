"""The running standardisation of one quantity, in a row of `N_STATISTICS` floats that starts as zeros.

It shrugs off an outlier, even among the first values, and yet follows a real change of level or unit.
"""

import math

from streambls.arrays import Floats
from streambls.compiled import kernel

COUNT, MEAN, VARIANCE, CENTRE, GAIN, CLIPPED_SHARE, LAST, RUN_LOW, RUN_HIGH, RUN_LENGTH = range(10)
N_STATISTICS = 10

CLIP = 6.0
# After this many values the scale in use moves only for a material change, so that it does not
# jitter under the weights that were learned on it.
SETTLED_COUNT = 512
_TRUSTED_COUNT = 8


@kernel
def standardise(scale: Floats, value: float) -> float:
    limit = CLIP if scale[COUNT] > CLIP * CLIP else math.sqrt(scale[COUNT])
    return min(max((value - scale[CENTRE]) * scale[GAIN], -limit), limit)


@kernel
def observe(scale: Floats, value: float) -> None:
    spread = math.sqrt(scale[VARIANCE])
    if _has_moved_away(scale, value, spread) | _has_collapsed(scale, value, spread):
        for statistic in range(N_STATISTICS):
            scale[statistic] = 0.0
        spread = 0.0
    step = value - scale[MEAN]
    if scale[COUNT] >= _TRUSTED_COUNT and spread > 0:
        step = min(max(step, -CLIP * spread), CLIP * spread)
    scale[COUNT] += 1
    rate = 1 / scale[COUNT]
    scale[MEAN] += rate * step
    scale[VARIANCE] = (1 - rate) * (scale[VARIANCE] + rate * step * step)

    stretch = scale[VARIANCE] * scale[GAIN] * scale[GAIN]
    shift = (scale[MEAN] - scale[CENTRE]) * scale[GAIN]
    if scale[COUNT] <= SETTLED_COUNT or abs(shift) > 0.5 or not 0.4 < stretch < 2.5:
        scale[CENTRE] = scale[MEAN]
        scale[GAIN] = 1 / math.sqrt(scale[VARIANCE]) if scale[VARIANCE] > 1e-280 else 0.0


@kernel
def _has_moved_away(scale: Floats, value: float, spread: float) -> bool:
    """Whether most of the recent values were clipped."""
    clipped = 1.0 if abs(value - scale[MEAN]) > CLIP * spread else 0.0
    # The small constant keeps the share from decaying into slow subnormal numbers.
    scale[CLIPPED_SHARE] += (clipped + 1e-9 - scale[CLIPPED_SHARE]) / 32
    return bool(scale[CLIPPED_SHARE] > 0.5)


@kernel
def _has_collapsed(scale: Floats, value: float, spread: float) -> bool:
    """Whether the values have long varied within a sliver of the spread, which must then be an artefact."""
    if value == scale[LAST]:
        return False
    scale[LAST] = value
    scale[RUN_LOW] = min(scale[RUN_LOW], value)
    scale[RUN_HIGH] = max(scale[RUN_HIGH], value)
    scale[RUN_LENGTH] += 1
    if scale[RUN_HIGH] - scale[RUN_LOW] > spread * max(1e-3, 4 / (40 + scale[COUNT])):
        scale[RUN_LOW] = scale[RUN_HIGH] = value
        scale[RUN_LENGTH] = 0.0
    return bool(scale[RUN_LENGTH] >= min(24 + scale[COUNT] / 16, 512))
