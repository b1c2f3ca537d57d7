"""Convolutional BLS: our own reading, with filters found by spherical k-means on whitened patches."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streambls.arrays import Floats, Singles
from streambls.matrices import product
from streambls.nodes.dense import nonzero, random_layer
from streambls.nodes.graph import Graph
from streambls.nodes.network import Network, check_counts
from streambls.storage import stored

_SAMPLED_IMAGES = 256
_SAMPLED_PATCHES = 20_000
_KMEANS_ROUNDS = 5
# Added to each variance before whitening, as a share of the mean variance, so that noise is not amplified.
_WHITENING_FLOOR = 0.1
# Few enough that their patches stay in the cache until they are filtered.
_IMAGES_AT_ONCE = 8


@stored("nodes.convolution")
@dataclass
class Convolution:
    """Z = √pool(relu(X ∗ K)). Nodes are ordered by grid cell, then by filter."""

    image_shape: tuple[int, ...]
    filter_size: int
    filters: Singles
    """One column for each filter."""
    pooling: Singles
    """One row for each grid cell, which averages over the positions around it."""

    @property
    def width(self) -> int:
        return len(self.pooling) * len(self.filters.T)

    def __call__(self, rows: Floats) -> Floats:
        nodes = np.empty((len(rows), self.width))
        for start in range(0, len(rows), _IMAGES_AT_ONCE):
            images = _patches(rows[start : start + _IMAGES_AT_ONCE], self.image_shape, self.filter_size)
            for row, patches in enumerate(images, start):
                responses = product(patches, self.filters)
                nodes[row] = np.sqrt(product(self.pooling, np.maximum(responses, 0, out=responses))).ravel()
        return nodes


@stored("nodes.convolutional")
@dataclass(frozen=True)
class ConvolutionalNetwork(Network):
    """Feature nodes that filter an image and pool over a grid, so that small shifts change little.

    Parameters
    ----------
    image_shape
        (height, width), or (height, width, channels). A row holds the pixels in that order.
    n_filters, filter_size
        The number of square filters, and their side in pixels.
    grid
        Each filter's responses are pooled into `grid` by `grid` feature nodes.
    n_enhancement
        Random tanh nodes on all the feature nodes.
    """

    image_shape: tuple[int, ...]
    n_filters: int = 32
    filter_size: int = 5
    grid: int = 4
    n_enhancement: int = 256

    def __post_init__(self) -> None:
        super().__post_init__()
        check_counts(n_filters=self.n_filters, grid=self.grid)
        check_counts(minimum=2, filter_size=self.filter_size)
        check_counts(minimum=0, n_enhancement=self.n_enhancement)
        if len(self.image_shape) not in (2, 3) or min(self.image_shape) < 1:
            raise ValueError(
                f"image_shape must be (height, width) or (height, width, channels), not {self.image_shape}"
            )
        if min(self.image_shape[:2]) < self.filter_size + self.grid - 1:
            raise ValueError(
                f"images of shape {self.image_shape} are too small for this filter_size and grid"
            )
        if self.pixels is None:
            object.__setattr__(self, "pixels", math.prod(self.image_shape))
        if len(self.pixel_names) != math.prod(self.image_shape):
            raise ValueError(f"{len(self.pixel_names)} pixels do not fill the image_shape {self.image_shape}")

    def build(self, rows: Floats, rng: np.random.Generator) -> Graph:
        graph = Graph(rows, rng)
        self.add_feature_nodes(graph, self.n_filters * self.grid**2, rows, rng)
        if self.n_enhancement:
            self.add_enhancement_nodes(graph, self.n_enhancement, rows, rng)
        return graph

    def add_enhancement_nodes(self, graph: Graph, n: int, rows: Floats, rng: np.random.Generator) -> None:
        graph.add(random_layer(graph.signal(rows, graph.features), n, "tanh", rng), graph.features)

    def add_feature_nodes(self, graph: Graph, n: int, rows: Floats, rng: np.random.Generator) -> None:
        """Add as many filters as `n` nodes need."""
        patches = _patches(rng.permutation(rows)[:_SAMPLED_IMAGES], self.image_shape, self.filter_size)
        sample = rng.choice(patches.reshape(-1, patches.shape[-1]), _SAMPLED_PATCHES)
        filters = _learn_filters(sample.astype(np.float64), math.ceil(n / self.grid**2), rng)
        down, across = (_pooling(side - self.filter_size + 1, self.grid) for side in self.image_shape[:2])
        pooling = np.kron(down, across).astype(np.float32)
        graph.add_features(Convolution(self.image_shape, self.filter_size, filters, pooling), n_shown=n)


def _patches(rows: Floats, image_shape: tuple[int, ...], size: int) -> Singles:
    """An array of (image, position, pixel in the patch)."""
    height, width = image_shape[:2]
    images = rows.astype(np.float32).reshape(len(rows), height, width, -1)
    windows = sliding_window_view(images, (size, size), axis=(1, 2))
    return np.ascontiguousarray(windows).reshape(len(rows), -1, images.shape[-1] * size * size)


def _learn_filters(patches: Floats, n: int, rng: np.random.Generator) -> Singles:
    size = patches.shape[1]
    centring = np.eye(size) - 1 / size
    variances, axes = np.linalg.eigh(centring @ (patches.T @ patches / len(patches)) @ centring)
    whitening = centring @ (axes / np.sqrt(nonzero(variances + _WHITENING_FLOOR * variances.mean()))) @ axes.T
    whitened = patches @ whitening
    centres = rng.normal(size=(n, size))
    for _ in range(_KMEANS_ROUNDS):
        np.add.at(centres, (whitened @ centres.T).argmax(axis=1), whitened)
        centres /= np.linalg.norm(centres, axis=1, keepdims=True)
    return np.asarray(whitening @ centres.T, np.float32)


def _pooling(n_positions: int, grid: int) -> Floats:
    """Overlapping triangular averages, so that a stroke fades from one cell into the next."""
    cells = (np.arange(n_positions) + 0.5) * grid / n_positions - 0.5
    weights = np.maximum(1 - np.abs(cells - np.arange(grid)[:, None]), 0)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))
