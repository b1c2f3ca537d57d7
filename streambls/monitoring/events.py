"""All that can be watched without labels."""

from collections.abc import Iterable

import numpy as np

from streambls.arrays import Bools, Floats
from streambls.inputs.table import Table
from streambls.monitoring.presence import Presence
from streambls.monitoring.report import MAX_NAMED, Drift
from streambls.monitoring.shift import WINDOW, ShiftDetector
from streambls.monitoring.slots import Slots
from streambls.storage import stored

_ONLY_SLOT = np.zeros(1, np.int64)


@stored("monitoring.events")
class EventWatcher:
    """Cuts events into windows by their count, and looks at each window as it closes."""

    def __init__(self, predicts_classes: bool) -> None:
        self.n_events = 0
        self.slots = Slots()
        self.inputs = ShiftDetector()
        self.predictions = ShiftDetector()
        self.presence = Presence()
        self.leaks: frozenset[str] = frozenset()
        self._prediction_is_text = np.array([predicts_classes])

    def observe(self, table: Table, predictions: Floats, labelled: Bools) -> list[Drift]:
        drifts = []
        start = 0
        while start < len(predictions):
            stop = min(start + WINDOW - self.n_events % WINDOW, len(predictions))
            values = table.values[start:stop]
            slots = self.slots.locate(table.columns, values)
            self.inputs.add(values, slots, self.slots.is_text)
            self.presence.add(values, slots, len(self.slots), labelled[start:stop])
            self.predictions.add(predictions[start:stop].reshape(-1, 1), _ONLY_SLOT, self._prediction_is_text)
            self.n_events += stop - start
            if self.n_events % WINDOW == 0:
                drifts += self._input_drift() + self._prediction_drift() + self._new_leaks()
            start = stop
        return drifts

    def _input_drift(self) -> list[Drift]:
        drifted = sorted(self.inputs.close_window(self.slots.is_text), key=lambda moved: -moved[1])
        if not drifted:
            return []
        detail = (
            f"{len(drifted)} of {len(self.slots)} inputs moved, by a distance of up to {drifted[0][1]:.2f}"
        )
        return [Drift("input", self.n_events, self._names(slot for slot, _ in drifted[:MAX_NAMED]), detail)]

    def _prediction_drift(self) -> list[Drift]:
        return [
            Drift("prediction", self.n_events, (), f"the predictions moved by a distance of {distance:.2f}")
            for _, distance in self.predictions.close_window(self._prediction_is_text)
        ]

    def _new_leaks(self) -> list[Drift]:
        self.presence.close_window()
        known, self.leaks = self.leaks, frozenset(self._names(self.presence.only_labelled()))
        if new := sorted(self.leaks - known)[:MAX_NAMED]:
            return [Drift("leak", self.n_events, tuple(new), "present only on events that carry their label")]
        return []

    def _names(self, slots: Iterable[int]) -> tuple[str, ...]:
        return tuple(self.slots.names[slot] for slot in slots)
