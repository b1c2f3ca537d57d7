"""A batch of predictions, each made from the rows before it."""

from dataclasses import dataclass
from typing import Any

from streambls.arrays import Floats, Ints
from streambls.readout.intervals import HALF_WIDTH
from streambls.storage import stored


@stored("class-predictions")
@dataclass(frozen=True)
class ClassPredictions:
    classes: list[Any]
    probabilities: Floats  # (rows, classes); 0 for a class not yet seen
    best: Ints  # index of the likeliest class; −1 before the first label
    known: Ints  # how many of the classes had been seen before each row

    def take(self, rows: Ints) -> ClassPredictions:
        return ClassPredictions(self.classes, self.probabilities[rows], self.best[rows], self.known[rows])


@stored("value-predictions")
@dataclass(frozen=True)
class ValuePredictions:
    """`low` and `high` bound the 90 % interval. All are NaN before the first label."""

    mean: Floats
    sd: Floats
    low: Floats
    high: Floats

    def take(self, rows: Ints) -> ValuePredictions:
        return ValuePredictions(self.mean[rows], self.sd[rows], self.low[rows], self.high[rows])

    @classmethod
    def gaussian(cls, mean: Floats, sd: Floats) -> ValuePredictions:
        return cls(mean, sd, mean - HALF_WIDTH * sd, mean + HALF_WIDTH * sd)
