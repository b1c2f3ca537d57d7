"""A stored forecaster must open in every later release. Running this file writes a new sample."""

import lzma
from pathlib import Path

import numpy as np

from streambls import BLSForecaster, KeyedForecaster, ORELMForecaster
from streambls.nodes.recurrent import GatedFeatures
from streambls.storage import dumps, loads

SAMPLE = Path(__file__).with_name("forecasters-1.bin.xz")
CYCLE = [5.0, 9.0, 2.0, 7.0]


def test_forecasters_of_the_first_format_carry_on():
    for model in loads(lzma.decompress(SAMPLE.read_bytes())):
        forecasts = model.step(["meter"] * 4, CYCLE).mean[:, 0]
        np.testing.assert_allclose(forecasts, np.roll(CYCLE, -1), atol=0.5)


if __name__ == "__main__":
    broad = BLSForecaster(history=32, nodes=GatedFeatures(n_features=2, n_enhancements=2), seed=1)
    models = [KeyedForecaster(broad), KeyedForecaster(ORELMForecaster(n_hidden=8, window=4, seed=1))]
    for each in models:
        each.step(["meter"] * 400, CYCLE * 100)
    SAMPLE.write_bytes(lzma.compress(dumps(models)))
