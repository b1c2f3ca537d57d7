"""Several read-outs' scores to one, by how well each has predicted lately."""

from streambls.arrays import Floats
from streambls.compiled import kernel

_MEMORY = 128


@kernel
def mix(losses: Floats, scores: Floats, n_outputs: int, out: Floats) -> None:
    """Weights fall with the 16th power of the recent loss, so a clear leader takes nearly all."""
    least = losses[0]
    for loss in losses:
        least = min(least, loss)
    for output in range(n_outputs):
        out[output] = 0.0
    total = 0.0
    for expert in range(len(losses)):
        share = max((least + 1e-300) / (losses[expert] + 1e-300), 1e-3) ** 16
        total += share
        for output in range(n_outputs):
            out[output] += share * scores[expert, output]
    for output in range(n_outputs):
        out[output] /= total


@kernel
def record_loss(losses: Floats, expert: int, loss: float) -> None:
    losses[expert] += (loss + 1e-250 - losses[expert]) / _MEMORY
