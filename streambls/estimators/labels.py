"""Labels to the numbers that a learner takes, and the register of classes."""

import math
from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import count, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streambls.arrays import Floats
from streambls.inputs.table import MAX_MAGNITUDE
from streambls.inputs.values import is_missing, number

MAX_CLASSES = 1000
NO_ROOM = -1
TOO_MANY_CLASSES = (
    f"the label has more than {MAX_CLASSES:,} distinct values, which is a classifier's limit: "
    "if it is a quantity, use regression"
)

Labels = Sequence[Any] | NDArray[Any]

_TRUTHS = {"true": True, "false": False}


def class_identity(label: Any) -> Any:
    """A string is the number or boolean that is written so: "1" is 1, but "01" and "1.10" are only text."""
    if not isinstance(label, str):
        return label
    for kind in (int, float):
        with suppress(ValueError):
            if repr(value := kind(label)) == label and (kind is int or math.isfinite(value)):
                return value
    return _TRUTHS.get(label.lower(), label)


@lru_cache(16)
def positive_place(classes: tuple[Hashable, ...], declared: Hashable | None) -> int:
    """The place of the declared class, or else of true or 1; −1 if it is not there."""
    wanted = True if declared is None else class_identity(declared)
    return next((place for place, label in enumerate(classes) if class_identity(label) == wanted), -1)


def place_classes(
    known: Sequence[Any], labels: Floats, spellings: Sequence[Any], limit: float | None = None
) -> tuple[list[Any], Floats]:
    """The register with the new classes of some labels, and each label's place in it, or `NO_ROOM`.

    The labels are places in `spellings`, or NaN. A class keeps the spelling of its first label.
    """
    classes, places = list(known), dict(zip(known, count()))
    found = [places.get(spelling, NO_ROOM) for spelling in spellings]
    # The last place is that of no label.
    given = np.fmin(labels, len(found)).astype(np.int64)
    if NO_ROOM in found:
        places = dict(zip(map(class_identity, known), count()))
        for stranger in dict.fromkeys(given[np.array([*found, 0])[given] == NO_ROOM].tolist()):
            identity = class_identity(spellings[stranger])
            if identity not in places and len(classes) < (limit or MAX_CLASSES):
                places[identity] = len(classes)
                classes.append(spellings[stranger])
            found[stranger] = places.get(identity, NO_ROOM)
    return classes, np.array([*found, np.nan])[given]


def number_labels(labels: Labels) -> tuple[Floats, list[Any]]:
    """Each label's place among the distinct ones, or NaN for None; and those."""
    labels = labels.tolist() if isinstance(labels, np.ndarray) else labels
    try:
        distinct = dict.fromkeys(labels)
    except TypeError as error:
        raise ValueError(f"a label must be a string, a number or a boolean ({error})") from None
    distinct.pop(None, None)
    places = dict(zip(distinct, count()))
    numbers = np.fromiter(map(places.get, labels, repeat(np.nan)), np.float64, len(labels))
    return numbers, list(map(_as_class, distinct))


def encode_values(labels: Labels) -> Floats:
    """Each label as a float, or NaN where it is missing."""
    values = np.asarray(
        labels if isinstance(labels, np.ndarray) or None not in labels else _none_to_nan(labels)
    )
    if values.dtype.kind in "biuf" and values.ndim == 1:
        values = values.astype(np.float64)
        if not (np.abs(values) > MAX_MAGNITUDE).any():
            return values
    return np.array(
        [np.nan if is_missing(y) else number(y, f"the label in row {row}") for row, y in enumerate(labels)]
    )


def _none_to_nan(labels: Sequence[Any]) -> list[Any]:
    return [np.nan if label is None else label for label in labels]


def _as_class(label: Any) -> Any:
    if type(label) in (str, int, bool):
        return label
    if is_missing(label):
        raise ValueError(f"a label is {label}, but must be a class")
    if isinstance(label, float | np.floating):
        number(label, "a label")
    return label.item() if isinstance(label, np.generic) else label
