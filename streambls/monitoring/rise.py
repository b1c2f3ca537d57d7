"""A lasting rise in the model's error."""

import math
from typing import Any

import numpy as np
from river.drift import PageHinkley

from streambls.arrays import Floats, Ints
from streambls.compiled import kernel
from streambls.storage import stored

# A block ends once it has enough errors, so that its logarithm is about as noisy at any error rate.
_MIN_LABELS = 24
_MIN_ERRORS = 4
_MAX_LABELS = 256

# In standard deviations of a block.
_SLACK = 0.65
_THRESHOLD = 7.5
_CLIP = 3.0

_FIRST_SD = 0.6
_MIN_SD = 0.35
_MAX_CORRELATION = 0.25
_FEW_BLOCKS = 4
_MAX_BLOCKS = 256
_CALIBRATE_AT = (_FEW_BLOCKS, 12, 24, 48, 96, 192)
_RECENT_BLOCKS = 8
_ENOUGH_BLOCKS = 40

_LABELS, _ERRORS, _ROOTS, _ERROR_SIZE = range(4)


@stored("monitoring.rise")
class RiseDetector:
    """river's Page-Hinkley test, on the logarithm of the typical loss in blocks of labels.

    The test is never stored. It is rebuilt from the blocks that it has seen, so a restored detector
    raises exactly the alarms that the original would have raised.
    """

    _test: PageHinkley | None

    def __init__(self) -> None:
        self._open_block = np.array([0.0, 0.0, 0.0, 1.0])
        self._blocks: list[float] = []
        self._centre: float | None = None
        self._sd = _FIRST_SD
        self._rebuild()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_test"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._rebuild()

    def observe(self, losses: Floats) -> list[tuple[int, str]]:
        """The alarms, each with the number of these labels that it took."""
        capacity = len(losses) // _MIN_LABELS + 1
        levels, ends = np.empty(capacity), np.empty(capacity, np.int64)
        alarms = []
        for block in range(_cut_blocks(losses, self._open_block, levels, ends)):
            if detail := self._add_block(float(levels[block])):
                alarms.append((int(ends[block]), detail))
        return alarms

    def _add_block(self, level: float) -> str | None:
        if self._test is None or self._centre is None:
            self._blocks.append(level)
        else:
            # One wild label is not a drift.
            reach = _CLIP * self._sd
            self._blocks.append(min(max(level, self._centre - reach), self._centre + reach))
            self._test.update(self._blocks[-1])
            if self._test.drift_detected:
                return self._conclude()
        if len(self._blocks) == _MAX_BLOCKS:
            del self._blocks[: _MAX_BLOCKS // 4]
        if len(self._blocks) in _CALIBRATE_AT:
            self._calibrate()
        return None

    def _conclude(self) -> str | None:
        """A fall in the error is no alarm, but it too becomes the level to compare with."""
        before, after = np.mean(self._blocks[:-_FEW_BLOCKS]), np.mean(self._blocks[-_FEW_BLOCKS:])
        if after < before:
            self._blocks = self._blocks[-_FEW_BLOCKS:]
            self._calibrate()
            return None
        self._blocks, self._centre, self._test = [], None, None
        return f"the error rose from about {math.exp(before):.3g} to {math.exp(after):.3g} or more"

    def _calibrate(self) -> None:
        # The newest blocks may be the start of a drift.
        settled = np.array(self._blocks[: max(len(self._blocks) - _RECENT_BLOCKS, _FEW_BLOCKS)])
        self._centre = float(np.median(settled))
        # The noise of a few blocks says more about the model's learning curve than about the stream.
        if len(settled) >= _ENOUGH_BLOCKS:
            self._sd = max(_long_run_sd(settled), _MIN_SD)
        self._rebuild()

    def _rebuild(self) -> None:
        self._test = None
        if self._centre is not None:
            self._test = PageHinkley(
                min_instances=len(self._blocks) + 1,
                delta=_SLACK * self._sd,
                threshold=_THRESHOLD * self._sd,
                alpha=1.0,
            )
            for level in self._blocks:
                self._test.update(level)


def _long_run_sd(levels: Floats) -> float:
    """The standard deviation, widened where there are few levels and where errors come in bursts."""
    noise = 1 / math.sqrt(len(levels))
    deviations = levels - levels.mean()
    square = float(deviations @ deviations)
    correlation = float(deviations[1:] @ deviations[:-1]) / square if square else 0.0
    burstiness = 1 + 2 * min(max(correlation - noise, 0.0), _MAX_CORRELATION)
    return math.sqrt(square / (len(levels) - _FEW_BLOCKS)) * burstiness


@kernel
def _cut_blocks(losses: Floats, block: Floats, levels: Floats, ends: Ints) -> int:
    n_blocks = 0
    for row in range(len(losses)):
        if np.isnan(losses[row]):
            continue
        block[_LABELS] += 1
        block[_ERRORS] += losses[row] > 0
        # Square roots tame heavy tails.
        block[_ROOTS] += np.sqrt(losses[row])
        if block[_LABELS] >= (_MIN_LABELS if block[_ERRORS] >= _MIN_ERRORS else _MAX_LABELS):
            if block[_ERRORS]:
                block[_ERROR_SIZE] = (block[_ROOTS] / block[_ERRORS]) ** 2
            # A flawless block counts as half an error, which has a logarithm.
            levels[n_blocks] = np.log(block[_ERROR_SIZE]) + np.log(max(block[_ERRORS], 0.5) / block[_LABELS])
            ends[n_blocks] = row + 1
            n_blocks += 1
            block[_LABELS] = block[_ERRORS] = block[_ROOTS] = 0
    return n_blocks
