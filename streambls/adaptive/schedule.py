"""When the next review is due. Everything counts rows, so that batch edges change nothing."""

from dataclasses import dataclass

from streambls.adaptive.window import WINDOW_ROWS
from streambls.storage import stored

_LONGEST_INTERVAL = 8192
# A review costs its rows plus a fixed part, and each learned row earns _INCOME. That bounds the share of
# the time that reviews take, while savings pay for a burst of them after drift.
_FIXED_COST, _INCOME, _MOST_SAVED = 400, 0.7, 8192


@stored("adaptive-schedule")
@dataclass
class Schedule:
    first_row: int = 0  # rows before this one have left the window or have been disowned
    last_review: int = 0
    interval: int = 0
    savings: float = _MOST_SAVED

    def rows_to_review(self, n_learned: int) -> int:
        return min(n_learned - self.first_row, WINDOW_ROWS)

    def plan(self, n_learned: int, n_rows: int, has_forgotten: bool, is_improving: bool) -> tuple[int, int]:
        """Note a review that kept `n_rows` rows. Returns when the next is due, and the earliest it may be."""
        earned = (n_learned - self.last_review) * _INCOME
        self.savings = min(self.savings + earned, _MOST_SAVED) - n_rows - _FIXED_COST
        self.first_row, self.last_review = n_learned - n_rows, n_learned
        if has_forgotten or n_rows < WINDOW_ROWS:
            self.interval = max(n_rows, 3)
        else:
            self.interval = min(max(self.interval * (1 if is_improving else 2), n_rows), _LONGEST_INTERVAL)
        wait = int(max(-self.savings, 0) / _INCOME)
        return n_learned + max(self.interval, wait), n_learned + max(wait, 64)
