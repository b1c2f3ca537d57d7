"""Labels to targets and scores to predictions, for a read-out that learns without predicting.

Such a read-out never sees its own errors, so it cannot tune a head online. These codings have nothing to
tune.
"""

import numpy as np

from streambls.arrays import Floats
from streambls.readout.intervals import MEAN, SD
from streambls.storage import stored


@stored("gram-classes")
class Classes:
    """One-hot targets. Their least-squares scores estimate probabilities, but may leave [0, 1]."""

    needs_spread = False
    origin = 0.0

    def __init__(self) -> None:
        self.n_outputs = 0

    def encode(self, labels: Floats, room: int) -> Floats:
        return np.asarray(labels[:, None] == np.arange(room), np.float64)

    def note(self, labels: Floats) -> None:
        self.n_outputs = int(np.fmax.reduce(labels + 1, initial=self.n_outputs))

    def decode(self, scores: Floats, spread: Floats, labels: Floats, out: Floats) -> None:
        """The nearest probabilities over the classes known before each row, kept just above 0."""
        known = np.fmax.accumulate(np.append(self.n_outputs, labels + 1))[:-1, None]
        if n_classes := int(known.max(initial=0)):
            is_known = np.arange(n_classes) < known
            scores = np.where(is_known, scores[:, :n_classes], -1e30)
            sums = np.cumsum(-np.sort(-scores, axis=1), axis=1)
            level = ((sums - 1) / np.arange(1, n_classes + 1)).max(axis=1, keepdims=True)
            shares = np.maximum(scores - level, 0) + 1e-4
            np.divide(
                shares, shares.sum(axis=1, keepdims=True, where=is_known), out[:, :n_classes], where=is_known
            )


@stored("gram-values")
class Values:
    """One target, measured from an origin near the labels so that a large level costs no precision."""

    needs_spread = True
    n_outputs = 1

    def __init__(self, origin: float) -> None:
        self.origin = origin

    def encode(self, labels: Floats, room: int) -> Floats:
        return labels[:, None] - self.origin

    def note(self, labels: Floats) -> None:
        pass

    def decode(self, scores: Floats, spread: Floats, labels: Floats, out: Floats) -> None:
        out[:, MEAN], out[:, SD] = scores[:, 0] + self.origin, spread
