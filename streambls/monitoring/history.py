"""The naive guess that the next label repeats the last one."""

import numpy as np

from streambls.arrays import Floats, Ints
from streambls.compiled import kernel
from streambls.storage import stored

_LENGTH = 4096


@stored("monitoring.history")
class LabelHistory:
    def __init__(self) -> None:
        self._ring = np.zeros(_LENGTH)
        self._n_labels = 0

    def previous(self, labels: Floats, delays: int | Ints) -> Floats:
        """For each label, the newest one known when its event was served, or else the oldest one kept.

        A baseline that saw labels which the model could not have seen would be no fair match for it.
        """
        previous = np.empty(len(labels))
        previous[:] = delays
        _look_back(labels, self._ring, self._n_labels, previous)
        self._n_labels += len(labels)
        return previous


@kernel
def _look_back(labels: Floats, ring: Floats, n_before: int, delays_then_labels: Floats) -> None:
    for row in range(len(labels)):
        at = n_before + row
        back = 1 + min(max(int(delays_then_labels[row]), 0), _LENGTH - 1)
        ring_at = max(at - back, 0) % _LENGTH
        delays_then_labels[row] = ring[ring_at] if at else labels[row]
        ring[at % _LENGTH] = labels[row]
