"""CPU time of the default model beside river's adaptive random forest, in turn, on one core.

    uv run python -m benchmarks.speed --data FOLDER [PART ...]

A new model predicts and then learns each row, so growth is included. Figures are medians of three turns.
"""

import argparse
import gc
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import psutil
from river import forest
from river.datasets import synth
from river.evaluate import progressive_val_score
from river.metrics import Accuracy
from river.stream import iter_csv
from threadpoolctl import threadpool_limits

from benchmarks import streams as sources
from benchmarks.streams import Stream
from streambls import BLSClassifier, BLSRegressor, KeyedClassifier, load, save
from streambls.storage import dumps

TURNS = 3


def in_turn(*runs, clock=time.process_time):
    """The seconds of each run, as an array of shape (turns, runs)."""
    seconds = np.zeros((TURNS, len(runs)))
    for turn, which in np.ndindex(seconds.shape):
        gc.collect()  # So that no run pays for the garbage of the one before.
        start = clock()
        runs[which]()
        seconds[turn, which] = clock() - start
    return seconds


def report(name, seconds, n_rows, labels):
    """The first run is the peer's."""
    costs, ratios = np.median(seconds, axis=0) / n_rows * 1e6, np.median(seconds[:, :1] / seconds, axis=0)
    ours = (
        f"{label} {cost:.1f} µs ({ratio:.1f}x)"
        for label, cost, ratio in zip(labels, costs[1:], ratios[1:], strict=True)
    )
    print(f"{name}, {n_rows:,} rows: ARF {costs[0]:.0f} µs; " + "; ".join(ours), flush=True)


def new_model(stream):
    return (BLSRegressor if stream.is_regression else BLSClassifier)(seed=1)


def new_peer(stream):
    kind = forest.ARFRegressor if stream.is_regression else forest.ARFClassifier
    return kind(seed=1, nominal_attributes=stream.categories or None)


def one_by_one(model, rows, labels):
    for x, y in zip(rows, labels, strict=True):
        model.predict_one(x)
        model.learn_one(x, y)
    return model


def clusters(n_rows, n_features, n_classes):
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=n_rows)
    X = (
        rng.normal(size=(n_rows, n_features))
        + rng.normal(size=(n_classes, n_features))[y] * 3 / n_features**0.5
    )
    return Stream(
        f"{n_features} features, {n_classes} classes", pd.DataFrame(X).rename(columns=str), y.tolist()
    )


def streams(data):
    def named(name):
        return sources.read(data / "streams" / f"{name}.csv.gz")

    shapes = [(20_000, 5, 2), (10_000, 50, 2), (3000, 1000, 2), (10_000, 20, 10), (3000, 20, 100)]
    public = [*map(named, ["clf_electricity", "clf_weather", "clf_phishing"]), named("clf_adult").head(5000)]
    regression = map(named, ["reg_bike_hourly", "reg_friedman_drift", "reg_trump_approval"])
    for stream in [*public, *regression, *(clusters(*shape) for shape in shapes)]:
        compare(stream, stream.X.to_dict("records"))
    words = np.random.default_rng(0).zipf(1.3, (5000, 20)) % 5000
    rows, y = [{f"w{word}": 1.0 for word in row} for row in words], (words[:, :5].sum(axis=1) % 2).tolist()
    seconds = in_turn(
        lambda: one_by_one(forest.ARFClassifier(seed=1), rows, y),
        lambda: one_by_one(BLSClassifier(seed=1), rows, y),
    )
    report("sparse dicts", seconds, len(y), ["dicts"])


def further(data):
    """The long numeric streams of few features and classes among those that `accuracy` calls further.

    One more has clusters so tangled that the wide layer grows large.
    """
    tangled = sources.generated("tangled clusters", synth.RandomRBF(11, 11, 3, 10, 30), 20_000)
    for stream in [*sources.unseen(data), tangled]:
        is_narrow = stream.X.shape[1] <= 20 and len({*stream.y}) <= 5 and not stream.categories
        if is_narrow and len(stream.y) >= 5000:
            compare(stream, stream.X.to_dict("records"))


def compare(stream, rows):
    seconds = in_turn(
        lambda: one_by_one(new_peer(stream), rows, stream.y),
        lambda: one_by_one(new_model(stream), rows, stream.y),
        lambda: new_model(stream).predict_then_learn_many(stream.X, stream.y),
    )
    report(stream.name, seconds, len(rows), ["dicts", "one dataframe"])


def batches(data):
    stream = sources.read(data / "streams" / "clf_electricity.csv.gz")
    for size in (1, 10, 100, 1000, 10_000):
        compare_batches(stream.head(size * 5000), size)


def compare_batches(stream, size):
    rows, y, starts = stream.X.to_dict("records"), np.array(stream.y), range(0, len(stream.y), size)

    def runner(X):
        parts = [(X[start : start + size], y[start : start + size]) for start in starts]

        def run():
            model = new_model(stream)
            for part in parts:
                model.predict_then_learn_many(*part)

        return run

    tables = {
        "numpy": stream.X.to_numpy(),
        "pandas": stream.X,
        "polars": pl.DataFrame(stream.X.to_dict("list")),
    }
    seconds = in_turn(
        lambda: one_by_one(new_peer(stream), rows, stream.y),
        lambda: one_by_one(new_model(stream), rows, stream.y),
        *map(runner, tables.values()),
    )
    report(f"batches of {size:,}", seconds, len(y), ["dicts", *tables])


def late(data):
    stream = sources.read(data / "streams" / "clf_electricity.csv.gz")
    rows, delay = stream.X.to_dict("records"), 100

    def run(model, **told):
        for row, x in enumerate(rows):
            model.predict_one(x)
            if row >= delay:
                model.learn_one(rows[row - delay], stream.y[row - delay], **told)

    seconds = in_turn(lambda: run(new_peer(stream)), lambda: run(new_model(stream), delay=delay))
    report(f"labels {delay} rows late", seconds, len(rows), ["dicts"])


def keys(_):
    stream = clusters(50_000, 10, 2)
    rows, X = stream.X.to_dict("records"), stream.X.to_numpy()
    names = np.random.default_rng(0).integers(1000, size=len(rows)).tolist()

    def a_forest_for_each_key():
        models = defaultdict(lambda: new_peer(stream))
        for name, x, y in zip(names, rows, stream.y, strict=True):
            one_by_one(models[name], [x], [y])

    def keyed():
        model = KeyedClassifier(seed=1)
        for part in (slice(start, start + 1000) for start in range(0, len(rows), 1000)):
            model.step(names[part], X[part], stream.y[part])

    report("1,000 keys", in_turn(a_forest_for_each_key, keyed), len(rows), ["batches of 1,000"])


def files(data):
    stream = sources.read(data / "streams" / "clf_electricity.csv.gz")
    ours, peer = (
        one_by_one(new(stream), stream.X.to_dict("records"), stream.y) for new in (new_model, new_peer)
    )
    with tempfile.TemporaryDirectory() as folder:
        own, theirs = Path(folder, "model"), Path(folder, "pickle")
        seconds = in_turn(
            lambda: save(ours, own),
            lambda: load(own),
            lambda: theirs.write_bytes(pickle.dumps(peer)),
            lambda: pickle.loads(theirs.read_bytes()),
        )
        times = dict(
            zip(["save", "load", "ARF pickle", "ARF unpickle"], np.median(seconds, axis=0), strict=True)
        )
        print("; ".join(f"{name} {value * 1e3:.1f} ms" for name, value in times.items()))
        print(f"{own.stat().st_size / 1e3:.0f} kB; ARF {theirs.stat().st_size / 1e3:.0f} kB")

        compare_evaluate(Path(folder, "rows.csv"))


def compare_evaluate(path):
    million = clusters(1_000_000, 10, 2)
    pl.DataFrame(million.X.to_dict("list") | {"target": million.y}).write_csv(path)
    ours = wall_seconds("-m", "streambls_services", "evaluate", path, "--target", "target", "--json")
    rows, start = iter_csv(path, "target", dict.fromkeys(million.X, float)), time.perf_counter()
    progressive_val_score(rows, new_peer(million), Accuracy())
    peer = time.perf_counter() - start
    print(f"evaluate, a million rows of 10 features: {ours:.1f} s of wall time; river and ARF {peer:.0f} s")


def scaling(_):
    for n_rows in (100_000, 1_000_000):
        stream = clusters(n_rows, 10, 2)
        model, start = new_model(stream), time.process_time()
        model.predict_then_learn_many(stream.X, stream.y)
        print(
            f"{n_rows:,} rows: {time.process_time() - start:.2f} s, model of {len(dumps(model)) / 1e3:.0f} kB"
        )


def entities(_):
    rng, model, process = np.random.default_rng(0), BLSClassifier(seed=1), psutil.Process()
    for first in range(0, 1_000_000, 20_000):
        cards = rng.permutation(np.repeat(np.arange(first, first + 20_000), 2))
        X = pd.DataFrame({"card": [f"c{card}" for card in cards], "amount": rng.lognormal(size=len(cards))})
        model.learn_many(X, (X.amount > 8) | (cards % 50 == 0))
        if not first:
            before = process.memory_info().rss
    print(f"{model.sizes().entities:,} entities add {(process.memory_info().rss - before) / 1e6:.0f} MB")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model")
        saving, loading = np.median(in_turn(lambda: save(model, path), lambda: load(path)), axis=0)
        print(f"{path.stat().st_size / 1e6:.0f} MB; save {saving:.2f} s; load {loading:.2f} s")


ROW = "m.learn_one({'x': 1}, 1); m.predict_one({'x': 2})"
FIRST_CALLS = {
    "a first prediction": f"import streambls; m = streambls.BLSClassifier(); {ROW}",
    "2,000 events with ids": "import streambls; m = streambls.BLSClassifier()\n"
    "for n in range(2000): m.learn_one({'x': n * 0.37 % 1, 'card': f'c{n % 50}'}, n % 3 == 0)",
    "a keyed forecast": "import streambls; m = streambls.KeyedForecaster()\nm.step([0], [1]); m.forecast(0)",
}


def start(_):
    print(f"streambls --help: {wall_seconds('-m', 'streambls_services', '--help'):.2f} s of wall time")
    peer = wall_seconds("-c", f"from river import forest; m = forest.ARFClassifier(); {ROW}")
    print(f"a first prediction of ARF: {peer:.2f} s")
    for name, code in FIRST_CALLS.items():
        warm, cold = wall_seconds("-c", code), wall_seconds("-c", code, is_cold=True)
        print(f"{name}: {warm:.2f} s; with nothing compiled {cold:.1f} s", flush=True)


def wall_seconds(*arguments, is_cold=False):
    def run():
        with tempfile.TemporaryDirectory() as empty:
            variables = os.environ | {"NUMBA_CACHE_DIR": empty} if is_cold else None
            subprocess.run([sys.executable, *arguments], env=variables, check=True, capture_output=True)

    return statistics.median(in_turn(run, clock=time.perf_counter)[:, 0])


if __name__ == "__main__":
    parts = {
        part.__name__: part
        for part in (streams, further, batches, late, keys, files, scaling, entities, start)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("parts", nargs="*", default=list(parts), help=" | ".join(parts))
    arguments = parser.parse_args()
    for kind in (BLSClassifier, BLSRegressor):
        kind().learn_many(*clusters(300, 5, 2)[1:3])
        kind().predict_one({"x": 1.0})
    with threadpool_limits(1):
        for name in arguments.parts:
            parts[name](arguments.data)
