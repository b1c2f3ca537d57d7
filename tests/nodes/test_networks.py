"""Each network against a plain statement of its equations, and on a task that suits its structure."""

import numpy as np
import pytest
from scipy.signal import correlate
from sklearn.linear_model import Lasso, Ridge

from streambls.nodes import ELM, AutoEncoderELM, BroadNetwork, Cascade, ConvolutionalNetwork
from streambls.nodes.broad import lasso
from streambls.nodes.graph import Graph
from streambls.storage import dumps, loads

ROWS = np.random.default_rng(0).normal(size=(200, 36))
TABULAR = [
    ELM(20),
    ELM(20, layer_norm=True),
    AutoEncoderELM(6, depth=2, n_hidden=10),
    BroadNetwork(2, 3, 10),
    Cascade(4, 2, 2, 5, 2, 2, dense=True),
]
NETWORKS = [*TABULAR, ConvolutionalNetwork((6, 6), 3, 3, 2, 5)]


def build(network, rows=ROWS):
    return network.build(rows, np.random.default_rng(1))


def rng_after_graph():
    rng = np.random.default_rng(1)
    Graph(ROWS, rng)
    return rng


def affine(graph, number, *sources):
    layer = graph.groups[number].layer
    return np.hstack(sources) @ layer.weights + layer.bias


def held_out_error(network, rows, targets, n_train, ridge=1.0):
    nodes = build(network, rows[:n_train]).activations(rows)
    fit = Ridge(ridge).fit(nodes[:n_train], targets[:n_train])
    return np.mean((fit.predict(nodes[n_train:]) - targets[n_train:]) ** 2)


@pytest.mark.parametrize("n_hidden", [20, 600])
@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("sigmoid", lambda v: 1 / (1 + np.exp(-v))),
        ("tanh", np.tanh),
        ("relu", lambda v: v * (v > 0)),
        ("sine", np.sin),
        ("gaussian", lambda v: np.exp(-(v**2))),
        ("triangle", lambda v: (1 - abs(v)) * (abs(v) < 1)),
        ("step", lambda v: 1.0 * (v >= 0)),
        ("linear", lambda v: v),
    ],
)
def test_elm_follows_its_equation(name, function, n_hidden):
    graph = build(ELM(n_hidden, name, gain=2.0))
    sums = affine(graph, 0, ROWS)
    np.testing.assert_allclose(graph.activations(ROWS), function(sums), atol=1e-12)
    assert sums.std(axis=0).mean() == pytest.approx(2.0, rel=0.1)


def test_layer_norm_works_within_each_row():
    graph = build(ELM(20, "tanh", layer_norm=True))
    expected = [np.tanh((v - v.mean()) / np.sqrt(v.var() + 1e-4)) for v in affine(graph, 0, ROWS)]
    np.testing.assert_allclose(graph.activations(ROWS), expected, atol=1e-12)


def test_the_autoencoder_encodes_with_its_decoder_transposed():
    rng = rng_after_graph()
    left, _, right = np.linalg.svd(rng.normal(size=(36, 6)), full_matrices=False)
    centred = ROWS - ROWS.mean(axis=0)
    hidden = np.tanh(centred @ left @ right + rng.normal(size=6) / np.sqrt(6))
    sums = centred @ Ridge(1.0, fit_intercept=False).fit(hidden, centred).coef_
    codes = build(AutoEncoderELM(6)).activations(ROWS)[:, :6]
    np.testing.assert_allclose(codes, np.tanh(sums / sums.std()), atol=1e-10)


def test_the_autoencoder_finds_a_few_factors_behind_many_noisy_features():
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(2000, 2))
    rows = factors @ rng.normal(size=(2, 200)) + 3 * rng.normal(size=(2000, 200))
    targets = factors[:, 0] * factors[:, 1]
    coded = held_out_error(AutoEncoderELM(16, depth=2, n_hidden=64), rows, targets, 1000)
    assert coded < 0.5 * held_out_error(ELM(80), rows, targets, 1000)


def test_admm_reaches_the_lasso_solution():
    codes, targets = ROWS[:20, :4] / 3, ROWS[:20, 4:9]
    expected = Lasso(0.5 / 20, fit_intercept=False, tol=1e-12).fit(codes, targets).coef_.T
    assert (expected == 0).any()
    np.testing.assert_allclose(lasso(codes, targets, sparsity=0.5, rounds=500), expected, atol=1e-8)


@pytest.mark.parametrize("n_enhancement", [4, 30])
def test_the_broad_network_follows_the_paper(n_enhancement):
    rng = rng_after_graph()
    inputs = np.c_[ROWS, np.full(200, 0.1)]
    windows = []
    for _ in range(2):
        R = inputs @ rng.uniform(-1, 1, (37, 3))
        R = 2 * (R - R.min(0)) / (R.max(0) - R.min(0)) - 1
        sparse = dual = np.zeros((3, 37))
        for _ in range(50):
            S = np.linalg.solve(R.T @ R + np.eye(3), R.T @ inputs + sparse - dual)
            sparse = np.maximum(S + dual - 1e-3, 0) - np.maximum(-S - dual - 1e-3, 0)
            dual = dual + S - sparse
        Z = inputs @ sparse.T
        windows.append((Z - Z.min(0)) / (Z.max(0) - Z.min(0)))
    Z = np.hstack(windows)

    graph = build(BroadNetwork(2, 3, n_enhancement))
    layer = graph.groups[1].layer
    weights = np.vstack([layer.weights, layer.bias / 0.1])
    weights /= np.linalg.norm(weights, 2)
    np.testing.assert_allclose(np.linalg.svd(weights, compute_uv=False), 1)
    V = np.c_[Z, np.full(200, 0.1)] @ weights
    np.testing.assert_allclose(graph.activations(ROWS), np.c_[Z, np.tanh(0.8 * V / abs(V).max())], atol=1e-10)


def test_a_new_window_brings_enhancement_nodes_that_read_it_alone():
    network = BroadNetwork(2, 3, 10, n_tied=5)
    graph = build(network)
    network.add_feature_nodes(graph, 4, ROWS, np.random.default_rng(2))
    network.add_enhancement_nodes(graph, 7, ROWS, np.random.default_rng(3))
    old, _, window, tied, general = np.split(graph.activations(ROWS), [6, 16, 20, 25], axis=1)
    np.testing.assert_allclose(tied, np.tanh(affine(graph, 3, window)), atol=1e-12)
    np.testing.assert_allclose(general, np.tanh(affine(graph, 4, old, window)), atol=1e-12)


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize("shape", [(3, 1, 1, 1), (1, 1, 3, 1), (3, 1, 3, 1), (1, 1, 2, 3), (2, 2, 2, 2)])
def test_cascades_follow_their_equations(shape, dense):
    feature_depth, feature_chains, depth, chains = shape
    graph = build(Cascade(4, feature_depth, feature_chains, 5, depth, chains, dense))
    numbers = iter(range(len(graph.groups)))

    def chain(sources, length):
        layers = [np.tanh(affine(graph, next(numbers), *sources))]
        return layers + (chain(layers, length - 1) if length > 1 else [])

    Z = [layer for _ in range(feature_chains) for layer in chain([ROWS], feature_depth)]
    H = []
    for _ in range(chains):
        H += chain(Z + H[-1:], depth)[-1:] if dense else chain(Z, depth)
    np.testing.assert_allclose(graph.activations(ROWS), np.hstack(Z + H), atol=1e-12)


def test_depth_helps_a_cascade_with_a_sharp_function():
    rows = np.random.default_rng(0).normal(size=(4000, 2))
    targets = np.sign(np.sin(3 * rows[:, 0]) * np.sin(3 * rows[:, 1]))
    deep = held_out_error(Cascade(16, 1, 1, 64, 4, gain=1.5), rows, targets, 3000)
    assert deep < 0.9 * held_out_error(Cascade(16, 1, 1, 256, gain=1.5), rows, targets, 3000)


@pytest.mark.parametrize("shape", [(4, 9), (4, 3, 3)])
def test_convolution_follows_its_equation(shape):
    graph = build(ConvolutionalNetwork(shape, n_filters=3, filter_size=2, grid=2, n_enhancement=0))
    layer = graph.groups[0].layer
    for row, nodes in zip(ROWS[:6], graph.activations(ROWS), strict=False):
        image = np.atleast_3d(row.reshape(shape)).transpose(2, 0, 1)
        maps = [correlate(image, kernel.reshape(-1, 2, 2), "valid").ravel() for kernel in layer.filters.T]
        np.testing.assert_allclose(nodes**2, (layer.pooling @ np.maximum(maps, 0).T).ravel(), atol=1e-5)
    np.testing.assert_allclose(layer.pooling.sum(axis=1), 1, atol=1e-6)


def test_convolution_recognises_shifted_shapes():
    rng = np.random.default_rng(0)
    shapes = [np.eye(4), np.eye(4)[::-1]]
    labels = rng.integers(2, size=600)
    images = 0.1 * rng.normal(size=(600, 14, 14))
    for image, label, (top, left) in zip(images, labels, rng.integers(10, size=(600, 2)), strict=True):
        image[top : top + 4, left : left + 4] += shapes[label]
    rows = images.reshape(600, -1)
    convolved = held_out_error(ConvolutionalNetwork((14, 14), 16, 3, 2, 0), rows, labels, 300, ridge=0.01)
    assert convolved < 0.2 * held_out_error(ELM(64), rows, labels, 300)


@pytest.mark.parametrize("network", NETWORKS, ids=repr)
class TestEveryNetwork:
    def test_a_row_gives_the_same_bits_in_any_batch_and_after_storage(self, network):
        graph = build(network)
        one_by_one = [loads(dumps(graph)).activations(row[None])[0] for row in ROWS[:9]]
        np.testing.assert_array_equal(graph.activations(ROWS)[:9], one_by_one)

    def test_growth_and_removal_leave_the_other_nodes_alone(self, network):
        graph, rng = build(network), np.random.default_rng(2)
        before = graph.activations(ROWS)
        network.add_feature_nodes(graph, 3, ROWS, rng)
        network.add_enhancement_nodes(graph, 5, ROWS, rng)
        grown = graph.activations(ROWS)
        assert grown.shape[1] == graph.n_nodes >= before.shape[1] + 8
        np.testing.assert_array_equal(grown[:, : before.shape[1]], before)
        removed = np.array([0, 7, graph.n_nodes - 2])
        graph.remove(removed)
        np.testing.assert_allclose(graph.activations(ROWS), np.delete(grown, removed, axis=1), atol=1e-14)

    def test_nodes_drawn_on_one_blank_row_respond_to_later_rows(self, network):
        nodes = build(network, np.zeros((1, 36))).activations(ROWS)
        assert np.isfinite(nodes).all()
        assert nodes.std(axis=0).max() > 0.01


@pytest.mark.parametrize("network", TABULAR, ids=repr)
def test_late_inputs_are_used_and_their_batch_does_not_matter(network):
    at_once, stepwise = build(network, ROWS[:, :3]), build(network, ROWS[:, :3])
    before = at_once.activations(ROWS[:, :3].copy())
    at_once.accept_inputs(6)
    stepwise.accept_inputs(4)
    stepwise.accept_inputs(6)
    np.testing.assert_array_equal(at_once.activations(ROWS[:, :6] * [1, 1, 1, 0, 0, 0]), before)
    np.testing.assert_array_equal(at_once.activations(ROWS[:, :6]), stepwise.activations(ROWS[:, :6]))
    assert not np.allclose(at_once.activations(ROWS[:, :6]), before)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: ELM(0), "n_hidden"),
        (lambda: ELM(2.5), "n_hidden"),
        (lambda: ELM(activation="sinus"), "sine"),
        (lambda: BroadNetwork(shrinkage=float("nan")), "shrinkage"),
        (lambda: Cascade(warm_up=0), "warm_up"),
        (lambda: ConvolutionalNetwork((784,)), "image_shape"),
        (lambda: ConvolutionalNetwork((4, 4)), "too small"),
    ],
)
def test_a_bad_setting_is_named(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()
