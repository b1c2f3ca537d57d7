"""Labels as they were sent, to the one number each that batches and journals hold."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from streambls.arrays import Floats
from streambls.estimators.labels import MAX_CLASSES
from streambls.storage import stored
from streambls_services.records.dead_letters import Rejection, Rejections
from streambls_services.records.fields import read_numbers
from streambls_services.records.flatten import Leaf
from streambls_services.records.scalars import as_number, as_text, type_of

MAX_CLASS_LENGTH = 128

Class = bool | int | float | str


@stored("service.labels")
class Labels:
    """Numbers, which stand for themselves."""

    def __init__(self) -> None:
        self.classes: list[Class] = []

    def read(self, name: str, leaf: Leaf, rejections: Rejections) -> Floats:
        bad: Rejections = {}
        numbers = read_numbers(name, leaf, bad)
        for row, (_, reason) in bad.items():
            rejections.setdefault(row, Rejection("label", reason))
        return numbers

    def add(self, classes: Iterable[Class]) -> None:
        """Numbers need no register."""


@stored("service.class-labels")
class ClassLabels(Labels):
    """A class stands for its place in a register that only grows, so it outlives a change of model."""

    def __init__(self) -> None:
        super().__init__()
        self._places: dict[Class, int] = {}

    def read(self, name: str, leaf: Leaf, rejections: Rejections) -> Floats:
        values = leaf.values
        if not leaf.types <= {bool, int, float, str, type(None)}:
            values = [() if isinstance(value, dict | list) else _plain(value) for value in values]
        places: dict[Any, float] = dict.fromkeys(values, math.nan)
        errors = {}
        for value in places:
            try:
                places[value] = self._place(value)
            except ValueError as error:
                errors[value] = Rejection("label", f"field {name!r} {error}")
        if errors:
            for row, value in zip(leaf.rows.tolist(), values, strict=True):
                if value in errors:
                    rejections.setdefault(row, errors[value])
        return np.fromiter(map(places.__getitem__, values), np.float64, len(values))

    def add(self, classes: Iterable[Class]) -> None:
        """Takes a model's classes, in the model's spelling."""
        for value in map(_plain, classes):
            self.classes[int(self._place(value))] = value

    def places(self, classes: Iterable[Class]) -> list[int]:
        return [self._places[_identity(value)] for value in classes]

    def _place(self, value: Any) -> float:
        if value is None or value == "" or value != value:
            return math.nan
        if not isinstance(value, Class):
            raise ValueError("must be a string, a number or a boolean")
        if len(as_text(value)) > MAX_CLASS_LENGTH:
            raise ValueError(f"is longer than {MAX_CLASS_LENGTH} characters")
        identity = _identity(value)
        if identity not in self._places:
            if len(self.classes) == MAX_CLASSES:
                raise ValueError(
                    f"has more than {MAX_CLASSES:,} classes; for numbers, use the regression task"
                )
            self._places[identity] = len(self.classes)
            self.classes.append(value)
        return self._places[identity]


def _identity(value: Class) -> Class:
    """1, 1.0, "1", true and "true" are equal to Python, or are made so here."""
    if type_of(value) != "number":
        return value
    number = as_number(value)  # also refuses a magnitude that the model would
    return number if isinstance(value, str) else value


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    return value if isinstance(value, Class | tuple | None) else str(value)
