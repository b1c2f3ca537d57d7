"""When the next review is due. Everything counts rows, so that batch edges change nothing."""

from dataclasses import dataclass

from streambls.adaptive.window import WINDOW_ROWS
from streambls.storage import stored

_EARLY_ROWS, _LONGEST_INTERVAL = 64, 8192
# A review costs its rows plus a fixed part, and each learned row earns _INCOME, which bounds the share of
# the time that reviews take. Routine ones leave a reserve, which pays for a burst of them after drift.
_FIXED_COST, _INCOME, _RESERVE, _MOST_SAVED = 300, 0.25, 8000, 16_000
_STARTING_SAVINGS, _BURST_ROWS = 14_000, 4096


@stored("adaptive-schedule")
@dataclass
class Schedule:
    first_row: int = 0  # rows before this one have left the window or have been disowned
    last_review: int = 0
    last_drift: int = 0
    interval: int = 0
    due: int = 0
    false_alarms: int = 0
    savings: float = _STARTING_SAVINGS

    def rows_to_review(self, n_learned: int) -> int:
        return min(n_learned - self.first_row, WINDOW_ROWS)

    def grant_burst(self, n_learned: int) -> None:
        """The model has been failing for hundreds of rows, which matters more than the budget."""
        self.last_drift, self.false_alarms, self.interval = n_learned, 0, 0
        self.savings, self.due = max(self.savings, _RESERVE / 2), n_learned

    def plan(
        self, n_learned: int, n_rows: int, has_forgotten: bool, is_improving: bool, has_classes: bool
    ) -> tuple[int, int]:
        """Note a review that kept `n_rows` rows. Returns when the next is due, and the earliest it may be."""
        earned = (n_learned - self.last_review) * _INCOME
        self.savings = min(self.savings + earned, _MOST_SAVED) - n_rows - _FIXED_COST
        self.first_row, self.last_review = n_learned - n_rows, n_learned
        if has_forgotten:
            self.last_drift, self.false_alarms = n_learned, self.false_alarms // 2
        elif n_learned < self.due:
            self.false_alarms += 1
        # Where errors come in runs, alarms are routine too.
        alarm_reserve = min(self.false_alarms, 3) * _RESERVE / 3
        if has_forgotten or n_rows < WINDOW_ROWS:
            # Values can be fitted ever more closely, and gain more from each review than classes do.
            pace = 3 if n_learned < _EARLY_ROWS else 1.5 if has_classes and not self.last_drift else 1
            self.interval = int(pace * n_rows)
        else:
            self.interval = min(max(self.interval * (1 if is_improving else 2), n_rows), _LONGEST_INTERVAL)
        is_urgent = n_learned + self.interval - self.last_drift <= _BURST_ROWS
        self.due = n_learned + max(self.interval, self._rows_until(alarm_reserve if is_urgent else _RESERVE))
        return self.due, n_learned + max(self._rows_until(alarm_reserve), 64)

    def _rows_until(self, savings: float) -> int:
        return int((savings - self.savings) / _INCOME)
