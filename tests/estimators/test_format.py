"""Stored estimators must open in every later release. Running this file writes a new sample."""

import lzma
from pathlib import Path

import numpy as np
from river import base

from streambls import (
    BLSClassifier,
    BLSRegressor,
    KeyedClassifier,
    KeyedRegressor,
    OSELMRegressor,
    StackedBLSClassifier,
)
from streambls.estimators.keyed import Keyed
from streambls.inputs.frames import to_table
from streambls.nodes import ELM, BroadNetwork
from streambls.storage import dumps, loads

SAMPLE = Path(__file__).with_name("estimators-1.bin.xz")
X = np.tile([[-2.0], [-1.0], [1.0], [2.0]], (6, 1))
Y = (X[:, 0] > 0).astype(int)


def step(model):
    """Predict and learn the rows."""
    is_keyed = isinstance(model, Keyed)
    served = model.step(["meter"] * len(X), X, Y) if is_keyed else model.step(to_table(X), Y)
    is_classifier = isinstance(model.model if is_keyed else model, base.Classifier)
    return served.probabilities[:, 1] if is_classifier else served.mean


def test_estimators_of_the_first_format_carry_on():
    models = loads(lzma.decompress(SAMPLE.read_bytes()))
    assert len(models) == 6
    for model in models:
        np.testing.assert_allclose(step(model), Y, atol=0.4, err_msg=type(model).__name__)


if __name__ == "__main__":
    stacked = StackedBLSClassifier(BroadNetwork(1, 2, 4, warm_up=8), ELM(4), seed=1)
    samples = [
        KeyedClassifier(BLSClassifier(seed=1), seed=1),
        KeyedRegressor(BLSRegressor(seed=1), seed=1),
        OSELMRegressor(8, ridge=0.01, seed=1),
        BLSClassifier(1, ELM(8), solver="gram"),
        BLSRegressor(1, ELM(8), ridge=0.01, solver="gram"),
        stacked,
    ]
    step(stacked)
    stacked.add_block()
    for each in samples:
        step(each)
    SAMPLE.write_bytes(lzma.compress(dumps(samples)))
