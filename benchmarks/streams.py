"""The streams that the accuracy and speed benchmarks share."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from river.datasets import synth
from sklearn import datasets


class Stream(NamedTuple):
    name: str
    X: pd.DataFrame
    y: list
    is_regression: bool = False

    @property
    def categories(self):
        return list(self.X.select_dtypes(exclude=["number", "bool"]))

    def head(self, n_rows):
        return self._replace(X=self.X[:n_rows], y=self.y[:n_rows])


def read(path: Path) -> Stream:
    frame, name = pd.read_csv(path), path.name.removesuffix(".csv.gz")
    # river's trees cannot take a missing category, so every model gets a category for it.
    frame = frame.fillna(dict.fromkeys(frame.select_dtypes(exclude="number"), "?"))
    return Stream(name, frame.drop(columns="target"), frame["target"].tolist(), name.startswith("reg_"))


def public(data: Path) -> list[Stream]:
    return [read(path) for path in sorted((data / "streams").glob("*.csv.gz"))]


def generated(name, generator, n_rows, is_regression=False) -> Stream:
    rows, labels = zip(*generator.take(n_rows), strict=True)
    return Stream(name, pd.DataFrame(list(rows)), list(labels), is_regression)


def unseen(data: Path) -> list[Stream]:
    """Few defaults were chosen on these; docs/benchmarks.md says which."""
    rng = np.random.default_rng(2027)

    def shuffled(name, X, y, is_regression=False):
        order = rng.permutation(len(y))
        return Stream(name, pd.DataFrame(np.asarray(X)[order]), np.asarray(y)[order].tolist(), is_regression)

    def table(name):
        frame = pd.read_csv(data / "uci" / f"{name}.csv.gz")
        return shuffled(f"table: {name}", frame.drop(columns=["y", "split"]), frame["y"], is_regression=True)

    flips = [generated("", synth.Sine(classification_function=i % 4, seed=i), 500) for i in range(20)]
    wide = rng.normal(size=(6000, 300))
    return [
        generated("50 classes", synth.RandomRBF(7, 7, n_classes=50, n_features=8, n_centroids=150), 10_000),
        generated("moving clusters", synth.RandomRBFDrift(7, 7, 4, 12, 40, 0.003, 40), 10_000),
        Stream("new concept each 500 rows", pd.concat([s.X for s in flips]), [y for s in flips for y in s.y]),
        generated("turning plane", synth.Hyperplane(7, 20, 10, mag_change=0.005), 10_000),
        generated("fixed plane", synth.Hyperplane(7, 15, 0, noise_percentage=0.0), 10_000),
        generated("random tree", synth.RandomTree(7, 7, 3, 8, 4, max_tree_depth=7), 10_000),
        generated("LED with drift", synth.LEDDrift(7, 0.1, True, 4), 6000),
        generated("mixed", synth.Mixed(seed=7), 6000),
        shuffled("3 of 300 features", wide, np.abs(wide[:, 5]) + wide[:, 105] > wide[:, 205] + 0.8),
        shuffled("table: wine", *datasets.load_wine(return_X_y=True)),
        shuffled("table: iris", *datasets.load_iris(return_X_y=True)),
        generated(
            "Friedman, local drift", synth.FriedmanDrift("lea", (3000, 5000, 7000), seed=7), 9000, True
        ),
        generated("Mv", synth.Mv(seed=7), 6000, True),
        *map(table, ["bodyfat", "cleveland", "mortgage", "strike", "weather_izmir"]),
    ]
