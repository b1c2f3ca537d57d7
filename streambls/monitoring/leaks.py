"""Features that give the label away."""

import numpy as np
from scipy.stats import rankdata

from streambls.arrays import Floats, Ints
from streambls.compiled import kernel
from streambls.inputs.table import Table
from streambls.monitoring.report import MAX_NAMED, Drift
from streambls.monitoring.slots import NO_SLOT, Slots, with_rows
from streambls.storage import stored

_SAMPLE = 256
_REST = 8192
# A feature's error as a share of a naive guess's. The gap keeps a borderline feature from flapping.
_FLAG_BELOW = 0.05
_CLEAR_ABOVE = 0.25
# Rows with equal values must not stay in time order, or runs of labels would look like skill.
_SHUFFLE = np.argsort(np.arange(_SAMPLE) ** 3 * 2654435761 % 1000003)


@stored("monitoring.leaks")
class LeakDetector:
    """Now and then, takes a sample and asks how well each feature alone predicts the label.

    The sample holds only rows whose label differs from the one before, which balances rare classes.
    """

    def __init__(self, labels_are_classes: bool) -> None:
        self.leaks: frozenset[str] = frozenset()
        self._labels_are_classes = labels_are_classes
        self._n_labels = 0
        self._resume_at = 0
        self._start_sample()

    def observe(self, table: Table, labels: Floats) -> list[Drift]:
        drifts = []
        first, self._n_labels = self._n_labels, self._n_labels + len(labels)
        while self._resume_at < self._n_labels:
            rows = np.empty(_SAMPLE, np.int64)
            n_rows = _pick(labels, max(self._resume_at - first, 0), self._labels, self._filled, rows)
            if n_rows:
                self._keep(table, rows[:n_rows])
            if self._filled < _SAMPLE:
                break
            labels_seen = first + int(rows[n_rows - 1]) + 1
            if new := self._judge():
                drifts.append(Drift("leak", labels_seen, new, "alone predicts the label almost perfectly"))
            self._resume_at = labels_seen + _REST
            self._start_sample()
        return drifts

    def _start_sample(self) -> None:
        self._slots = Slots()
        self._features = np.empty((0, _SAMPLE))
        self._labels = np.zeros(_SAMPLE)
        self._filled = 0

    def _keep(self, table: Table, rows: Ints) -> None:
        values = table.values[rows]
        slots = self._slots.locate(table.columns, values)
        self._features = with_rows(self._features, len(self._slots), np.nan)
        kept = slots != NO_SLOT
        self._features[slots[kept], self._filled : self._filled + len(rows)] = values.T[kept]
        self._filled += len(rows)

    def _judge(self) -> tuple[str, ...]:
        """Update the suspects, and return the new ones."""
        shares = dict(zip(self._slots.names, self._error_shares(), strict=True))
        known = self.leaks
        self.leaks = frozenset(
            name for name, share in shares.items() if share < (_CLEAR_ABOVE if name in known else _FLAG_BELOW)
        )
        return tuple(sorted(self.leaks - known)[:MAX_NAMED])

    def _error_shares(self) -> Floats:
        """Sort by each feature and guess each label from its neighbour's: 0 is perfect, 1 is naive."""
        labels = self._labels if self._labels_are_classes else rankdata(self._labels)
        shuffled = labels[_SHUFFLE]
        by_feature = shuffled[np.argsort(self._features[:, _SHUFFLE], axis=1, kind="stable")]
        best = self._neighbour_error(np.sort(labels))
        # On a smooth series the previous label is nearly right, and a feature must do far better still.
        naive = min(self._neighbour_error(shuffled), self._neighbour_error(labels))
        if naive - best < _SAMPLE / 8:
            return np.ones(len(by_feature))
        shares: Floats = (self._neighbour_error(by_feature) - best) / (naive - best)
        return shares

    def _neighbour_error(self, labels: Floats) -> Floats:
        steps = np.abs(np.diff(labels))
        errors: Floats = (np.sign(steps) if self._labels_are_classes else steps).sum(axis=-1)
        return errors


@kernel
def _pick(labels: Floats, start: int, sample: Floats, filled: int, rows: Ints) -> int:
    n_rows = 0
    for row in range(start, len(labels)):
        at = filled + n_rows
        if at == _SAMPLE:
            break
        if at == 0 or labels[row] != sample[at - 1]:
            sample[at] = labels[row]
            rows[n_rows] = row
            n_rows += 1
    return n_rows
