"""Labels to the numbers that a learner takes."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streambls.arrays import Floats
from streambls.inputs.table import MAX_MAGNITUDE
from streambls.inputs.values import is_missing, number

MAX_CLASSES = 1000

Labels = Sequence[Any] | NDArray[Any]


def encode_classes(known: dict[Any, int], labels: Labels) -> tuple[dict[Any, int], Floats]:
    """The classes with any new ones added, and each label's index, or NaN for None. `known` stays as is."""
    labels = labels.tolist() if isinstance(labels, np.ndarray) else labels
    try:
        distinct = dict.fromkeys(labels)
    except TypeError as error:
        raise ValueError(f"a label must be a string, a number or a boolean ({error})") from None
    if new := [_as_class(label) for label in distinct if label is not None and label not in known]:
        if len(known) + len(new) > MAX_CLASSES:
            raise ValueError(
                f"the label has more than {MAX_CLASSES:,} distinct values, which is a classifier's limit: "
                "if it is a quantity, use regression"
            )
        known = known | {label: index for index, label in enumerate(new, len(known))}
    return known, np.fromiter(map(known.get, labels, repeat(np.nan)), np.float64, len(labels))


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
    if is_missing(label):
        raise ValueError(f"a label is {label}, but must be a class")
    if isinstance(label, float | np.floating):
        number(label, "a label")
    return label.item() if isinstance(label, np.generic) else label
