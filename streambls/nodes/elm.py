"""The extreme learning machine (Huang, Zhu and Siew 2006)."""

from dataclasses import dataclass

import numpy as np

from streambls.arrays import Floats
from streambls.nodes.activations import Activation, check_activation
from streambls.nodes.dense import random_layer
from streambls.nodes.graph import INPUTS, Graph
from streambls.nodes.network import Network, check_counts, check_positive
from streambls.storage import stored


@stored("nodes.elm")
@dataclass(frozen=True)
class ELM(Network):
    """One layer of random nodes: H = activation(XW + b).

    Parameters
    ----------
    n_hidden
        The number of nodes.
    activation
        One of sigmoid, tanh, relu, sine, gaussian, triangle, step and linear.
    gain
        The standard deviation of a node's sum. Larger gains fit sharper functions, and need more nodes.
    layer_norm
        Normalise each row's sums across the nodes before the activation.
    """

    n_hidden: int = 128
    activation: Activation = "sigmoid"
    gain: float = 1.5
    layer_norm: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_counts(n_hidden=self.n_hidden)
        check_activation(self.activation)
        check_positive(gain=self.gain)

    def build(self, rows: Floats, rng: np.random.Generator) -> Graph:
        graph = Graph(rows, rng)
        self.add_enhancement_nodes(graph, self.n_hidden, rows, rng)
        return graph

    def add_enhancement_nodes(self, graph: Graph, n: int, rows: Floats, rng: np.random.Generator) -> None:
        # A lone node has no neighbours to be normalised against.
        graph.add(random_layer(rows, n, self.activation, rng, self.gain, self.layer_norm and n > 1), [INPUTS])

    def add_feature_nodes(self, graph: Graph, n: int, rows: Floats, rng: np.random.Generator) -> None:
        """An ELM has no feature layer, so these are linear nodes that only the read-out sees."""
        graph.add(random_layer(rows, n, "linear", rng), [INPUTS])
