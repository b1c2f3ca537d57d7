"""All that depends on pandas' insides. Its public ways to read a row and to make a series cost four dicts."""

import sys
from functools import cache
from operator import getitem
from typing import Any

from numpy.typing import NDArray


@cache
def are_known() -> bool:
    """Whether this is a release that they are tested on."""
    return bool(sys.modules["pandas"].__version__.startswith("3."))


def first_row(frame: Any) -> list[Any]:
    """Of a frame that has no other. Each value keeps its column's type."""
    manager = frame._mgr
    blocks = [block.values.ravel().tolist() for block in manager.blocks]
    return [*map(getitem, map(blocks.__getitem__, manager.blknos.tolist()), manager.blklocs.tolist())]


def numeric_series(frame: Any, values: NDArray[Any]) -> Any:
    manager = sys.modules["pandas.core.internals.managers"].SingleBlockManager.from_array(values, frame.index)
    return frame._constructor_sliced_from_mgr(manager, manager.axes)
