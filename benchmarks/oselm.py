"""OS-ELM with 128 nodes against pyoselm, in turn on one core: each batch is predicted, then learned.

uv run --with pyoselm python -m benchmarks.oselm --data FOLDER
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyoselm
from threadpoolctl import threadpool_limits

from streambls import OSELMClassifier

N_HIDDEN, BATCH, ROUNDS = 128, 256, 5


def batches(X, y):
    return [(X[start : start + BATCH], y[start : start + BATCH]) for start in range(0, len(X), BATCH)]


def peer(X, y):
    model = pyoselm.OSELMClassifier(n_hidden=N_HIDDEN, activation_func="sigmoid", random_state=1)
    return predict_and_learn(model.predict, model.partial_fit, X, y)


def ours(X, y):
    model = OSELMClassifier(N_HIDDEN, seed=1)
    return predict_and_learn(model.predict_many, model.learn_many, X, y)


def predict_and_learn(predict, learn, X, y):
    first, *others = batches(X, y)
    learn(*first)
    right = 0
    for rows, labels in others:
        right += np.sum(predict(rows) == labels)
        learn(rows, labels)
    return right / (len(y) - BATCH)


def ours_in_one_call(X, y):
    model = OSELMClassifier(N_HIDDEN, seed=1)
    return sum(
        np.sum(model.predict_then_learn_many(rows, labels) == labels) for rows, labels in batches(X, y)
    ) / len(y)


def ours_on_dicts(dicts, labels):
    model, right = OSELMClassifier(N_HIDDEN, seed=1), 0
    for x, label in zip(dicts, labels, strict=True):
        right += model.predict_one(x) == label
        model.learn_one(x, label)
    return right / len(labels)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    frame = pd.read_csv(parser.parse_args().data / "streams" / "clf_electricity.csv.gz")
    y = pd.factorize(frame.pop("target"))[0]
    # pyoselm does not scale its inputs, so both get them standardised.
    X = np.ascontiguousarray((frame - frame.mean()) / frame.std())
    runs = {
        "pyoselm, predict + partial_fit": (peer, X, y),
        "predict_many + learn_many": (ours, X, y),
        "predict_then_learn_many": (ours_in_one_call, X, y),
        "predict_one + learn_one": (ours_on_dicts, frame.to_dict("records"), y.tolist()),
    }
    seconds, accuracy = {name: [] for name in runs}, {}
    with threadpool_limits(1):
        for _ in range(ROUNDS):
            for name, (run, *arguments) in runs.items():
                start = time.process_time()
                accuracy[name] = run(*arguments)
                seconds[name].append(time.process_time() - start)
    baseline = np.array(next(iter(seconds.values())))
    for name, times in seconds.items():
        speed, cost = np.median(baseline / times), 1e6 * np.median(times) / len(y)
        print(f"{name}: {cost:.2f} us a row, {speed:.1f} times pyoselm's speed, {accuracy[name]:.1%} right")


if __name__ == "__main__":
    main()
