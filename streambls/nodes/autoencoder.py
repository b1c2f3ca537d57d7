"""The ELM auto-encoder (Kasun, Zhou, Huang and Vong 2013)."""

from dataclasses import dataclass

import numpy as np

from streambls.arrays import Floats
from streambls.nodes.activations import Activation, check_activation
from streambls.nodes.dense import Dense, nonzero, orthonormalised, random_layer
from streambls.nodes.graph import INPUTS, Graph
from streambls.nodes.network import Network, check_counts
from streambls.storage import stored

_DECODER_RIDGE = 1.0


@stored("nodes.autoencoder")
@dataclass(frozen=True)
class AutoEncoderELM(Network):
    """Codes learned by ELM auto-encoders, under a layer of random nodes.

    An auto-encoder is an ELM whose target is its input. Its output weights, transposed, become an encoder
    that favours the directions in which the first rows vary together. It suits many correlated, noisy
    features.

    Parameters
    ----------
    n_codes
        The size of each code.
    depth
        The number of auto-encoders, each of which encodes the code before it.
    n_hidden
        Random nodes on the last code. The read-out sees both.
    activation
        That of all nodes.
    """

    n_codes: int = 32
    depth: int = 1
    n_hidden: int = 128
    activation: Activation = "tanh"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_counts(n_codes=self.n_codes, depth=self.depth, n_hidden=self.n_hidden)
        check_activation(self.activation)

    def build(self, rows: Floats, rng: np.random.Generator) -> Graph:
        graph = Graph(rows, rng)
        self.add_feature_nodes(graph, self.n_codes, rows, rng)
        self.add_enhancement_nodes(graph, self.n_hidden, rows, rng)
        return graph

    def add_enhancement_nodes(self, graph: Graph, n: int, rows: Floats, rng: np.random.Generator) -> None:
        graph.add(random_layer(graph.signal(rows, graph.features), n, self.activation, rng), graph.features)

    def add_feature_nodes(self, graph: Graph, n: int, rows: Floats, rng: np.random.Generator) -> None:
        source = INPUTS
        for _ in range(self.depth - 1):
            source = graph.add(self._encoder(graph.signal(rows, [source]), n, rng), [source], n_shown=0)
        graph.add_features(self._encoder(graph.signal(rows, [source]), n, rng), [source])

    def _encoder(self, rows: Floats, n: int, rng: np.random.Generator) -> Dense:
        mean = rows.mean(axis=0)
        centred = rows - mean
        random = Dense(
            orthonormalised(rng.normal(size=(len(mean), n))), rng.normal(size=n) / np.sqrt(n), self.activation
        )
        hidden = random(centred)
        # B = (HᵀH + λI)⁻¹HᵀX, and the encoder is x ↦ xBᵀ.
        decoder = np.linalg.solve(hidden.T @ hidden + _DECODER_RIDGE * np.eye(n), hidden.T @ centred)
        weights = np.ascontiguousarray(decoder.T / nonzero((centred @ decoder.T).std()))
        return Dense(weights, -mean @ weights, self.activation)
