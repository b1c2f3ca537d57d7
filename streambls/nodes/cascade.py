"""Broad networks whose nodes form chains (after Chen, Liu and Feng 2019)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streambls.arrays import Floats
from streambls.nodes.activations import Activation, check_activation
from streambls.nodes.dense import random_layer
from streambls.nodes.graph import INPUTS, Graph
from streambls.nodes.network import Network, check_counts, check_positive
from streambls.storage import stored


@stored("nodes.cascade")
@dataclass(frozen=True)
class Cascade(Network):
    """Chains of feature layers on the inputs, and chains of enhancement layers on all the feature nodes.

    With the defaults there is one layer of each. docs/models.md lists the options of each published variant.

    Parameters
    ----------
    n_features, feature_depth, feature_chains
        The nodes in a feature layer, the layers in a chain, and the number of chains.
    n_enhancement, enhancement_depth, enhancement_chains
        The same for enhancement nodes.
    dense
        Each enhancement chain also reads the last layer of the chain before it, and the read-out sees only
        the last layer of each.
    activation, gain
        Those of all nodes, as in `ELM`.
    """

    n_features: int = 16
    feature_depth: int = 1
    feature_chains: int = 1
    n_enhancement: int = 48
    enhancement_depth: int = 1
    enhancement_chains: int = 1
    dense: bool = False
    activation: Activation = "tanh"
    gain: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_counts(
            n_features=self.n_features, feature_depth=self.feature_depth, feature_chains=self.feature_chains
        )
        check_counts(
            n_enhancement=self.n_enhancement,
            enhancement_depth=self.enhancement_depth,
            enhancement_chains=self.enhancement_chains,
        )
        check_activation(self.activation)
        check_positive(gain=self.gain)

    def build(self, rows: Floats, rng: np.random.Generator) -> Graph:
        graph = Graph(rows, rng)
        for _ in range(self.feature_chains):
            source = INPUTS
            for _ in range(self.feature_depth):
                source = self._add_layer(graph, self.n_features, [source], rows, rng)
                graph.features.append(source)
        previous: list[int] = []
        for _ in range(self.enhancement_chains):
            reads = graph.features + previous
            for depth in range(1, self.enhancement_depth + 1):
                hidden = self.dense and depth < self.enhancement_depth
                reads = [self._add_layer(graph, self.n_enhancement, reads, rows, rng, hidden)]
            previous = reads if self.dense else []
        return graph

    def add_enhancement_nodes(self, graph: Graph, n: int, rows: Floats, rng: np.random.Generator) -> None:
        self._add_layer(graph, n, graph.features, rows, rng)

    def add_feature_nodes(self, graph: Graph, n: int, rows: Floats, rng: np.random.Generator) -> None:
        graph.features.append(self._add_layer(graph, n, [INPUTS], rows, rng))

    def _add_layer(
        self,
        graph: Graph,
        n: int,
        reads: Sequence[int],
        rows: Floats,
        rng: np.random.Generator,
        hidden: bool = False,
    ) -> int:
        layer = random_layer(graph.signal(rows, reads), n, self.activation, rng, self.gain)
        return graph.add(layer, reads, 0 if hidden else n)
