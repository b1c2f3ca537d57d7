"""Several read-outs' scores to one, by how well each has predicted.

Exponential weights with a variable share (Herbster and Warmuth): evidence accumulates while one expert
stays ahead, yet no share gets so small that it cannot take over within a few rows.
"""

import math

import numpy as np

from streambls.arrays import Floats
from streambls.compiled import kernel

# The rate of learning, and the part that is shared out again. A heavy tail needs the steadier mixture.
FOR_VALUES, FOR_CLASSES = (0.25, 0.01), (0.2, 0.0175)
# In nats. One row cannot hand the lead to another expert, as two huge labels may follow by chance.
_MOST_EVIDENCE = 2.0
# The first expert is the steadiest, and gets the benefit of the doubt.
_FAVOUR = 8.0


def new_shares(n_experts: int) -> Floats:
    odds = [_FAVOUR] + [1.0] * (n_experts - 1)
    return np.array([share / sum(odds) for share in odds])


@kernel
def reweigh(shares: Floats, losses: Floats, weight: float, rates: tuple[float, float]) -> None:
    """Learn from one row's losses. A row that every expert gets right changes nothing."""
    rate, sharing = rates
    least, average, total = losses[0], 0.0, 0.0
    for expert in range(len(shares)):
        least = min(least, losses[expert])
        average += shares[expert] * losses[expert]
    shared = min(sharing * weight * average, 0.1)
    for expert in range(len(shares)):
        shares[expert] *= math.exp(-min(rate * weight * (losses[expert] - least), _MOST_EVIDENCE))
        total += shares[expert]
    for expert in range(len(shares)):
        usual = (_FAVOUR if expert == 0 else 1.0) / (_FAVOUR + len(shares) - 1)
        shares[expert] = (1 - shared) * shares[expert] / total + shared * usual
