"""A batch of rows through their keys' classifiers."""

from streambls.arrays import Floats
from streambls.compiled import internal, kernel
from streambls.keys.corrections import (
    N_LEVEL,
    OWN,
    Batch,
    Corrections,
    combine,
    learn_own,
    predict_own,
    reset,
)
from streambls.readout.head import Head, count_outputs, emit, learn


@kernel
def classify(
    corrections: Corrections, batch: Batch, head: Head, head_work: Floats, scores: Floats, out: Floats
) -> None:
    """Replace the shared model's probabilities in `out` by each key's. One head calibrates them all."""
    own = batch.work[OWN]
    for i in range(len(out)):
        place = batch.places[i]
        if batch.is_new[i]:
            reset(batch, place)
        row = batch.bank[place, N_LEVEL:] if place >= 0 else batch.template[N_LEVEL:]
        label, n_classes, shared = batch.labels[i], count_outputs(head), scores[1]
        n_outputs = max(n_classes, int(label) + 1) if label == label else n_classes
        predict_own(corrections, row, batch.inputs[i], batch.n_inputs[i], n_outputs, batch.work)
        for c in range(n_outputs):
            shared[c] = out[i, c]
            scores[0, c] = combine(row, shared[c], own[2 * c], own[2 * c + 1])
        emit(head, scores[:1], head_work, out[i])
        if label != label:
            continue
        learn(head, scores[:1], head_work, out[i], label, batch.weights[i], scores[2])
        if place >= 0:
            _teach(corrections, row, batch.work, shared[:n_outputs], int(label), batch.weights[i])


@internal
def _teach(
    corrections: Corrections, row: Floats, work: Floats, shared: Floats, truth: int, weight: float
) -> None:
    own = work[OWN]
    shared_loss = corrected_loss = alone_loss = 0.0
    for c in range(len(shared)):
        target, corrected, alone = 1.0 if c == truth else 0.0, shared[c] + own[2 * c], own[2 * c + 1]
        shared_loss += (target - shared[c]) ** 2
        corrected_loss += (target - min(max(corrected, 0.0), 1.0)) ** 2
        alone_loss += (target - min(max(alone, 0.0), 1.0)) ** 2
        own[2 * c], own[2 * c + 1] = target - corrected, target - alone
    # The constant keeps a lucky first few rows, with almost no loss, from deciding the vote.
    losses = (shared_loss + 0.05, corrected_loss + 0.05, alone_loss + 0.05)
    learn_own(corrections, row, work, len(shared), weight, losses)
