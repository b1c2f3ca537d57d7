"""What a kind of network must provide."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from streambls.arrays import Floats
from streambls.nodes.graph import Graph


@dataclass(frozen=True, kw_only=True)
class Network(ABC):
    """A recipe for nodes. It holds no state, so one network can serve many models.

    Parameters
    ----------
    warm_up
        The steps that depend on data are fitted on this many first rows, then frozen. Until then the model
        is rebuilt each time its rows have doubled, so that it predicts from the first row.
    pixels
        For images: the number of pixels, if they are named 0, 1, 2 and so on like an array's columns, or else
        their names in order. Each image is then standardised as a whole, instead of each feature.
    """

    warm_up: int = 512
    pixels: int | Sequence[str] | None = None

    def __post_init__(self) -> None:
        check_counts(warm_up=self.warm_up)
        if isinstance(self.pixels, Iterable):
            object.__setattr__(self, "pixels", tuple(map(str, self.pixels)))
        elif self.pixels is not None:
            check_counts(pixels=self.pixels)

    @property
    def pixel_names(self) -> Sequence[str]:
        if isinstance(self.pixels, Sequence):
            return self.pixels
        return [str(position) for position in range(self.pixels or 0)]

    @property
    def ridge(self) -> float:
        """The ridge that suits these nodes, for a model that is given none."""
        return 1.0

    @abstractmethod
    def build(self, rows: Floats, rng: np.random.Generator) -> Graph:
        """Draw the nodes, given at least one row of scaled inputs."""

    @abstractmethod
    def add_enhancement_nodes(self, graph: Graph, n: int, rows: Floats, rng: np.random.Generator) -> None: ...

    @abstractmethod
    def add_feature_nodes(self, graph: Graph, n: int, rows: Floats, rng: np.random.Generator) -> None: ...


def check_counts(minimum: int = 1, **counts: object) -> None:
    for name, count in counts.items():
        if isinstance(count, bool) or not isinstance(count, Integral) or int(count) < minimum:
            raise ValueError(f"{name} must be a whole number, at least {minimum}, not {count!r}")


def check_positive(**values: float) -> None:
    for name, value in values.items():
        if not 0 < value < np.inf:
            raise ValueError(f"{name} must be a positive number, not {value!r}")
