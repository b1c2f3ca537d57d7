"""Stacked BLS on ten small regression sets: RMSE after each block.

    uv run python -m benchmarks.stacked_uci --data FOLDER

FOLDER/uci holds the sets, each with a target `y` and a `split` column. The ridge is chosen on a quarter of
the training rows. Each figure is the median of five seeds.
"""

import argparse
import resource
import time
from pathlib import Path

import numpy as np
import pandas as pd

from streambls import StackedBLSRegressor
from streambls.nodes import BroadNetwork

RIDGES = [2**-30, 1e-6, 1e-4, 1e-3, 1e-2, 1e-1, 1.0]
N_BLOCKS = 3
SEEDS = range(5)


def rmse(model, rows):
    return np.sqrt(np.mean((model.predict_many(rows.drop(columns="y")) - rows.y) ** 2))


def errors(train, test, ridge, seed, n_blocks):
    """The training and test error after each block."""
    first, upper = BroadNetwork(5, 6, 41, warm_up=len(train)), BroadNetwork(1, 2, 8, warm_up=len(train))
    model = StackedBLSRegressor(
        first, upper, max_blocks=1, ridge=ridge, forgetting=1, solver="gram", seed=seed
    )
    for block in range(n_blocks):
        if block:
            model.add_block()
        model.learn_many(train.drop(columns="y"), train.y)
        yield rmse(model, train), rmse(model, test)


def median_errors(train, test, ridge, n_blocks):
    return np.median([list(errors(train, test, ridge, seed, n_blocks)) for seed in SEEDS], axis=0)


def choose_ridge(train):
    held_out = train.sample(frac=0.25, random_state=0)
    return min(RIDGES, key=lambda ridge: median_errors(train.drop(held_out.index), held_out, ridge, 1)[0, 1])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    print("| set | ridge | training, 1 to 3 blocks | test, 1 to 3 blocks | ms a fit |\n|---|---|---|---|---|")
    for path in sorted((parser.parse_args().data / "uci").glob("*.csv.gz")):
        rows = pd.read_csv(path)
        train, test = (rows[rows.split == part].drop(columns="split") for part in ("train", "test"))
        ridge, start = choose_ridge(train), time.perf_counter()
        columns = [
            ", ".join(f"{e:.5f}" for e in column) for column in median_errors(train, test, ridge, N_BLOCKS).T
        ]
        milliseconds = 1000 * (time.perf_counter() - start) / len(SEEDS)
        print(f"| {path.name.split('.')[0]} | {ridge:.0e} | {' | '.join(columns)} | {milliseconds:.0f} |")
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB")


if __name__ == "__main__":
    main()
