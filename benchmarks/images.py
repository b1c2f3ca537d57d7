"""MNIST and Fashion-MNIST: accuracy, time and peak memory of the wide models.

    uv run python -m benchmarks.images --data FOLDER published | grown | convolutional | stacked | select

FOLDER holds mnist.npz. The settings were chosen by `select`, which holds out the last 10,000 training images
and never reads a test image. The published BLS keeps the paper's settings.
"""

import argparse
import gzip
import resource
import time
import timeit
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dsyrk
from threadpoolctl import threadpool_info

from streambls import BLSClassifier, StackedBLSClassifier
from streambls.nodes import BroadNetwork, ConvolutionalNetwork

PUBLISHED = BroadNetwork(n_windows=10, window_nodes=10, n_enhancement=11_000, pixels=784, warm_up=4096)
PUBLISHED_RIDGE = 2**-30
# Filters, their size, the grid, and enhancement nodes.
CANDIDATES = {
    "mnist": [(256, 7, 4, 0), (160, 9, 4, 1500), (192, 7, 4, 3500), (160, 7, 5, 2500)],
    "fashion": [(112, 5, 6, 0), (64, 5, 8, 0), (64, 5, 6, 1800)],
}
CHOSEN = {"mnist": (192, 7, 4, 3500), "fashion": (64, 5, 6, 1800)}


class Split(NamedTuple):
    X: np.ndarray
    y: np.ndarray

    def rows(self, start, stop):
        return Split(self.X[start:stop], self.y[start:stop])


def read(name, part, options):
    if name == "mnist":
        with np.load(options.data / "mnist.npz") as arrays:
            return Split(arrays[f"x_{part}"].reshape(-1, 784), arrays[f"y_{part}"])
    prefix = options.fashion / {"train": "train", "test": "t10k"}[part]
    with gzip.open(f"{prefix}-images-idx3-ubyte.gz") as X, gzip.open(f"{prefix}-labels-idx1-ubyte.gz") as y:
        images = np.frombuffer(X.read(), np.uint8, offset=16).reshape(-1, 784)
        return Split(images, np.frombuffer(y.read(), np.uint8, offset=8))


def accuracy(model, split):
    return f"{100 * np.mean(model.predict_many(split.X) == split.y):.2f} %"


def timed(model, split, change):
    """The seconds that a change takes, up to and including the solve that the next prediction needs."""
    start = time.perf_counter()
    change()
    model.predict_many(split.X[:1])
    return time.perf_counter() - start


def fit(model, split):
    return timed(model, split, partial(model.learn_many, *split))


def dsyrk_seconds(n_rows, n_nodes):
    """What dsyrk alone needs for these rows, from its best rate on 4,096 of them."""
    rows = np.random.default_rng(0).normal(size=(4096, n_nodes))
    gram = np.zeros((n_nodes, n_nodes), order="F")
    run = partial(dsyrk, 1.0, rows.T, beta=1.0, c=gram, lower=True, overwrite_c=True)
    return min(timeit.repeat(run, number=1, repeat=2)) * n_rows / len(rows)


def peak_memory():
    return f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f} GB"


def published(options):
    train, test = read("mnist", "train", options), read("mnist", "test", options)
    model = BLSClassifier(1, PUBLISHED, PUBLISHED_RIDGE)
    seconds = fit(model, train)
    print(f"mnist, {model.n_nodes} nodes: {accuracy(model, test)}, {seconds:.1f} s, {peak_memory()}")
    ideal = dsyrk_seconds(len(train.y), model.n_nodes)
    print(f"dsyrk alone: {ideal:.1f} s, so the whole fit runs at {ideal / seconds:.0%} of its rate")


def grown(options):
    """Reach the published size by steps of rows, of enhancement nodes, and of a window with its own nodes."""
    train, test = read("mnist", "train", options), read("mnist", "test", options)
    network = replace(PUBLISHED, n_windows=9, n_enhancement=8000, n_tied=500)
    model = BLSClassifier(1, network, PUBLISHED_RIDGE)
    steps = {
        "learn 50,000 rows": partial(model.learn_many, *train.rows(0, 50_000)),
        "add a window of 10 with 500 tied nodes": partial(model.add_feature_nodes, 10),
        "add 1,250 enhancement nodes": partial(model.add_enhancement_nodes, 1250),
        "learn 10,000 more rows": partial(model.learn_many, *train.rows(50_000, None)),
        "add 1,250 more enhancement nodes": partial(model.add_enhancement_nodes, 1250),
    }
    for name, step in steps.items():
        seconds = timed(model, train, step)
        share = seconds / dsyrk_seconds(model.n_learned, model.n_nodes)
        print(f"{name}: {model.n_nodes} nodes, {accuracy(model, test)}, {seconds:.1f} s", end="")
        print(f", {share:.0%} of the dsyrk in a refit")
    print(f"{peak_memory()}, with the matrices of the dsyrk runs")


def convolutional(options):
    for name, settings in CHOSEN.items():
        model = BLSClassifier(1, ConvolutionalNetwork((28, 28), *settings))
        seconds = fit(model, read(name, "train", options))
        score = accuracy(model, read(name, "test", options))
        print(f"{name}, {model.n_nodes} nodes: {score}, {seconds:.1f} s, {peak_memory()}")


def stacked(options):
    """Untuned: the published network at 3,000 nodes, under two blocks of 500."""
    first, upper = replace(PUBLISHED, n_enhancement=3000), BroadNetwork(2, 10, 500, warm_up=4096)
    for name in CHOSEN:
        train, test = read(name, "train", options), read(name, "test", options)
        model = StackedBLSClassifier(first, upper, max_blocks=1, ridge=PUBLISHED_RIDGE, forgetting=1, seed=1)
        for block in range(1, 4):
            if block > 1:
                model.add_block()
            seconds = fit(model, train)
            probabilities = model.predict_proba_many(train.X)
            truth = train.y[:, None] == model.classes
            brier = np.square(probabilities - truth).sum(axis=1).mean()
            print(
                f"{name}, block {block}: training {accuracy(model, train)} (Brier score {brier:.4f}), "
                f"test {accuracy(model, test)}, {seconds:.1f} s, {peak_memory()}"
            )


def select(options):
    for name, candidates in CANDIDATES.items():
        train = read(name, "train", options)
        for settings in candidates:
            model = BLSClassifier(1, ConvolutionalNetwork((28, 28), *settings))
            model.learn_many(*train.rows(0, 50_000))
            print(f"{name}, {settings}: {accuracy(model, train.rows(50_000, None))} on the held-out images")


def main():
    tasks = {task.__name__: task for task in (published, grown, convolutional, stacked, select)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument(
        "--fashion",
        type=Path,
        default=Path("/usr/share/datasets/fashion-mnist"),
        help="the idx files, as in Debian's dataset-fashion-mnist",
    )
    options = parser.parse_args()
    blas = {
        (pool["architecture"], pool["num_threads"]) for pool in threadpool_info() if "architecture" in pool
    }
    print(f"BLAS kernels and threads: {blas}")
    # Loading or compiling the kernels is no part of a fit.
    BLSClassifier(1, replace(PUBLISHED, n_enhancement=8), solver="gram").learn_many(np.eye(784)[:2], [0, 1])
    tasks[options.task](options)


if __name__ == "__main__":
    main()
