"""The accuracy that `--sharding partition` costs: each shard's model learns from its share of a stream.

uv run python -m benchmarks.sharding --data FOLDER

FOLDER holds streams/clf_*.csv.gz and streams/reg_*.csv.gz, each with a column `target`. Rows are dealt to the
shards at random, as keys that say nothing about the label would deal them.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from streambls import BLSClassifier, BLSRegressor

SHARD_COUNTS = (1, 4, 16)


def score(features: pd.DataFrame, target: pd.Series, is_classification: bool, shards: int) -> float:
    """Accuracy in per cent, or MAE, with each row predicted before its shard learns it."""
    owners = np.random.default_rng(0).integers(shards, size=len(target))
    total = 0.0
    for shard in range(shards):
        X, y = features[owners == shard], target[owners == shard]
        model = BLSClassifier(seed=1) if is_classification else BLSRegressor(seed=1)
        predicted, truth = model.predict_then_learn_many(X, y).to_numpy(), y.to_numpy()
        total += 100 * (predicted == truth).sum() if is_classification else np.abs(predicted - truth).sum()
    return total / len(target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--min-rows", type=int, default=15_000, help="leave out shorter streams")
    arguments = parser.parse_args()
    if not (paths := sorted((arguments.data / "streams").glob("*.csv.gz"))):
        parser.error(f"{arguments.data} has no streams/*.csv.gz")

    print("| stream | rows | score | single | 4 shards | 16 shards |\n|---|---|---|---|---|---|")
    for path in paths:
        features = pd.read_csv(path)
        if len(features) >= arguments.min_rows:
            target, is_classification = features.pop("target"), path.name.startswith("clf_")
            scores = [f"{score(features, target, is_classification, shards):.2f}" for shards in SHARD_COUNTS]
            name, measure = path.name[4:].removesuffix(".csv.gz"), "accuracy" if is_classification else "MAE"
            print("|", " | ".join([name, f"{len(target):,}", measure, *scores]), "|", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
