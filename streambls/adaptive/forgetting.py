"""How much of its past the slow read-out should keep, decided on held-out rows."""

from itertools import pairwise

import numpy as np
from scipy.linalg import lapack

from streambls.adaptive.evidence import Evidence, evidence_of
from streambls.adaptive.sample import Sample
from streambls.arrays import Floats

_STRETCHES = (32, 64, 128, 256, 512)
_STANDARD_ERRORS, _BLOCK = 1.25, 8
_MIN_ROWS = 128
_MAX_HELD = 100_000


def choose_memory(past: Evidence | None, sample: Sample, held_out: int) -> tuple[Evidence, int | None]:
    """The evidence to go on with, and how many recent rows it rests on if the rest was dropped.

    `past` includes the sample's rows, and is None if there are no others. Each recent stretch is fitted
    without its newest rows, and must predict those clearly better than the whole past does.
    """
    n_rows = len(sample.Y)
    stretches = _nested_evidence(sample)
    everything = past or stretches[n_rows]
    if n_rows < _MIN_ROWS and past is None:
        return everything, None
    tested = sample.last(max((size for size in stretches if size <= held_out), default=min(stretches)))
    # Neighbouring rows resemble each other, which would favour short stretches, so a gap is left out too.
    n_tested = len(tested.Y)
    gap = min((size for size in stretches if size >= 2 * n_tested), default=n_rows)

    def losses(evidence: Evidence) -> Floats:
        gram, moment, _ = evidence.plus(stretches[gap], -1.0)
        # After a change of scale the difference need not be definite, so this is no Cholesky solve.
        W = lapack.dgesv(gram + np.eye(len(gram)), moment)[2]
        return np.square(tested.Y - tested.A @ W).sum(axis=1)  # type: ignore[no-any-return]

    baseline, large_loss = losses(everything), _large_loss(sample.losses)

    def advantage(evidence: Evidence) -> float:
        gains = baseline - losses(evidence)
        return float(
            gains.mean()
            - _STANDARD_ERRORS * _standard_error(gains)
            - min(large_loss, baseline.max()) / n_tested
        )

    # A tenth as much weight stays with the past, for what the stretch does not cover.
    options = {
        size: stretch.towards(everything, 0.1 * stretch.held / max(everything.held, stretch.held))
        for size, stretch in stretches.items()
        if size > gap and stretch is not everything
    }
    advantages = {size: advantage(evidence) for size, evidence in options.items()}
    best = max(advantages, key=advantages.__getitem__, default=None)
    if best is None or not advantages[best] > 0:
        return stretches[n_rows].towards(everything, min(1.0, _MAX_HELD / everything.held)), None
    is_past_harmful = losses(stretches[best]).sum() < 0.8 * losses(options[best]).sum()
    return stretches[best] if is_past_harmful else options[best], best


def _nested_evidence(sample: Sample) -> dict[int, Evidence]:
    """Of the last so many rows, for several sizes up to all of them."""
    n_rows = len(sample.Y)
    nested: dict[int, Evidence] = {}
    for newer, size in pairwise([0, *(size for size in _STRETCHES if size <= 0.7 * n_rows), n_rows]):
        rows = slice(n_rows - size, n_rows - newer)
        block = evidence_of(sample.A[rows], sample.Y[rows], sample.roots[rows])
        nested[size] = block.plus(nested[newer]) if newer else block
    return nested


def _standard_error(values: Floats) -> float:
    """Of the mean. Neighbouring rows may be alike, so it is also estimated from blocks of them."""
    blocks = values[len(values) % _BLOCK :].reshape(-1, _BLOCK).mean(axis=1)
    return float(np.sqrt(max(values.var() / len(values), blocks.var() / max(len(blocks) - 1, 1))))


def _large_loss(losses: Floats) -> float:
    """The size of the losses that make up most of the total. With rare classes, one such row can be luck."""
    return float(np.dot(losses / (losses.sum() + 1e-300), losses))
