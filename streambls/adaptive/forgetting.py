"""How much of its past the slow read-out should keep, decided on held-out rows."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from streambls.adaptive.evidence import Evidence, evidence_of
from streambls.adaptive.sample import Sample
from streambls.arrays import Floats
from streambls.matrices import plus_identity

_STRETCHES = (32, 64, 128, 256, 512)
_STANDARD_ERRORS, _BLOCK = 1.25, 8
_MIN_ROWS = 128
_MAX_HELD = 100_000


class Memory(NamedTuple):
    evidence: Evidence  # to go on with
    n_rows: int  # how many of the sample's latest rows are still believed
    of_those_rows: Evidence
    has_forgotten: bool


def choose_memory(past: Evidence | None, sample: Sample, held_out: int) -> Memory:
    """Keep the whole past, or little but a recent stretch.

    `past` includes the sample's rows, and is None if there are no others. Each recent stretch is fitted
    without its newest rows, and must predict those clearly better than the whole past does.
    """
    n_rows = len(sample.Y)
    stretches = _nested_evidence(sample)
    everything = past or stretches[n_rows]
    if n_rows < _MIN_ROWS and past is None:
        return Memory(everything, n_rows, everything, has_forgotten=False)
    tested = sample.last(max((size for size in stretches if size <= held_out), default=min(stretches)))
    # Neighbouring rows resemble each other, which would favour short stretches, so a gap is left out too.
    n_tested = len(tested.Y)
    gap = min((size for size in stretches if size >= 2 * n_tested), default=n_rows)

    def losses(evidence: Evidence) -> Floats:
        gram, moment = evidence.gram - stretches[gap].gram, evidence.moment - stretches[gap].moment
        # After a change of scale the difference need not be definite, so this is no Cholesky solve.
        errors = tested.Y - tested.A @ lapack.dgesv(plus_identity(gram).T, moment, overwrite_a=True)[2]
        return np.einsum("ij,ij->i", errors, errors)  # type: ignore[no-any-return]

    baseline = losses(everything)
    luck = min(_large_loss(sample.losses), baseline.max()) / n_tested

    # A tenth as much weight stays with the past, for what the stretch does not cover.
    options = {
        size: stretch.towards(everything, 0.1 * stretch.held / max(everything.held, stretch.held))
        for size, stretch in stretches.items()
        if size > gap and stretch is not everything
    }
    gains = {size: baseline - losses(evidence) for size, evidence in options.items()}
    advantages = {size: _assured_mean(gain) - luck for size, gain in gains.items()}
    best = max(advantages, key=advantages.__getitem__, default=None)
    if best is None or not advantages[best] > 0:
        kept = stretches[n_rows].towards(everything, _MAX_HELD / everything.held)
        return Memory(kept, n_rows, stretches[n_rows], has_forgotten=False)
    is_past_harmful = losses(stretches[best]).sum() < 0.8 * (baseline - gains[best]).sum()
    return Memory(stretches[best] if is_past_harmful else options[best], best, stretches[best], True)


def _nested_evidence(sample: Sample) -> dict[int, Evidence]:
    """Of the last so many rows, for several sizes up to all of them."""
    n_rows = len(sample.Y)
    nested: dict[int, Evidence] = {}
    for newer, size in pairwise([0, *(size for size in _STRETCHES if size <= 0.7 * n_rows), n_rows]):
        rows = slice(n_rows - size, n_rows - newer)
        block = evidence_of(sample.A[rows], sample.Y[rows], sample.roots[rows])
        nested[size] = block.plus(nested[newer]) if newer else block
    return nested


def _assured_mean(values: Floats) -> float:
    """The mean less some standard errors. Neighbouring rows may be alike, so blocks of them count too."""
    mean = values.sum() / len(values)
    rows = values - mean
    blocks = rows[len(rows) % _BLOCK :].reshape(-1, _BLOCK).sum(axis=1) / _BLOCK
    variance = max(rows @ rows / len(rows) ** 2, blocks @ blocks / max(len(blocks) * (len(blocks) - 1), 1))
    return float(mean - _STANDARD_ERRORS * variance**0.5)


def _large_loss(losses: Floats) -> float:
    """The size of the losses that make up most of the total. With rare classes, one such row can be luck."""
    return float(np.dot(losses / (losses.sum() + 1e-300), losses))
