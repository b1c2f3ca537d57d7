"""The settings of a model on a given network, checked once."""

from dataclasses import dataclass
from typing import Literal

from streambls.inputs.matrix import StandardisedInputs
from streambls.inputs.pixels import PixelInputs
from streambls.nodes.network import Network, check_counts, check_positive
from streambls.readout.coding import Classes, Values
from streambls.readout.gram import GramReadout
from streambls.readout.intervals import new_value_head
from streambls.readout.linear import Readout
from streambls.readout.probabilities import new_class_head
from streambls.readout.recursive import RecursiveReadout
from streambls.storage import stored

Solver = Literal["auto", "recursive", "gram"]

# Past this width the recursion's matrix leaves the cache, and blocks through BLAS are faster.
_MAX_RECURSIVE_NODES = 1024
# The recursion starts from P = I / ridge. Below the first limit it loses digits that the block update needs,
# and below the second it can lose all of them.
_MIN_AUTOMATIC_RIDGE = 1e-3
_MIN_RECURSIVE_RIDGE = 1e-6


@stored("recipe")
@dataclass(frozen=True)
class Recipe:
    network: Network
    is_classifier: bool
    ridge: float | None = None
    forgetting: float = 1.0
    solver: Solver = "auto"
    window: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.network, Network):
            raise ValueError(
                f"nodes must be a network from streambls.nodes, such as ELM(256), not {self.network!r}"
            )
        check_positive(ridge=self._ridge)
        if not 0 < self.forgetting <= 1:
            raise ValueError(
                f"forgetting must be above 0 and at most 1, such as 0.999, not {self.forgetting!r}"
            )
        if self.solver not in ("auto", "recursive", "gram"):
            raise ValueError(f"solver must be auto, recursive or gram, not {self.solver!r}")
        if self.solver == "gram" and self.forgetting < 1:
            raise ValueError("the gram solver cannot forget: set forgetting=1, or choose another solver")
        if self._must_recurse and self._ridge < _MIN_RECURSIVE_RIDGE:
            raise ValueError(
                f"a ridge under {_MIN_RECURSIVE_RIDGE:g} needs the gram solver, and so forgetting=1"
            )
        if self.window is not None:
            check_counts(window=self.window)

    def new_inputs(self) -> StandardisedInputs | PixelInputs:
        return PixelInputs(self.network.pixel_names) if self.network.pixels else StandardisedInputs()

    def new_readout(self, n_nodes: int, typical_label: float) -> Readout:
        suits_recursion = n_nodes <= _MAX_RECURSIVE_NODES and self._ridge >= _MIN_AUTOMATIC_RIDGE
        if self._must_recurse or (self.solver == "auto" and suits_recursion):
            head = new_class_head(1) if self.is_classifier else new_value_head(1)
            return RecursiveReadout(n_nodes, head, self._ridge, self.forgetting)
        return GramReadout(n_nodes, Classes() if self.is_classifier else Values(typical_label), self._ridge)

    def window_size(self, n_nodes: int) -> int:
        return self.window or max(2048, 8 * n_nodes)

    @property
    def _ridge(self) -> float:
        if self.ridge is not None:
            return self.ridge
        # A small ridge is a wide prior, towards which forgetting would relax too fast.
        return self.network.ridge if self.forgetting == 1 else 1.0

    @property
    def _must_recurse(self) -> bool:
        return self.solver == "recursive" or self.forgetting < 1
