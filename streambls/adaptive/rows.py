import math
import numpy as np
from streambls.adaptive.nodes import CONSTANT, FIRST_INPUT, SQUARED_LENGTH, activate
from streambls.adaptive.state import *
from streambls.compiled import entry, kernel
from streambls.estimators.learner import DELAY, LABEL, WEIGHT
from streambls.inputs.slots import has_room, learn_inputs, read_inputs
from streambls.readout.head import count_outputs, emit, learn
from streambls.readout.recursion import predict, update

TAIL, TARGET, ERROR, OUT, BASE = range(5)

@entry
def run(handle, keys, values, lessons, out, start):
    return _run(handle.state[0], handle.state[1], keys, values, lessons, out, start)

@kernel
def _run(s, w, keys, values, lessons, out, start):
    for row in range(start, len(lessons)):
        label = lessons[row, LABEL]
        if label == label and not has_room(s.slots, values[row]):
            return row, -1
        n = count_outputs(s.head)
        count = read_inputs(s.slots, keys, values[row], w.inputs)
        _activate(s, w, count, n)
        _score(s, w, s.slow.weights, s.tracker, s.medium.weights, s.fast.weights, np.int64(0), n, w.scores)
        emit(s.head, w.scores, w.head, out[row])
        if label != label:
            continue
        weight, delay = lessons[row, WEIGHT], int(lessons[row, DELAY])
        scores, served = w.scores, out[row]
        s.counters[LAG] = delay
        if delay > 0:
            scores, served = w.served, w.vectors[OUT]
            old = s.copies[0]
            _score(s, w, old[SLOW], old[TRACKER], old[MEDIUM], old[FAST], delay, n, scores)
            emit(s.head, scores, w.head, served)
            if 3 * (s.counters[LEARNED] - s.counters[COPIED_AT]) >= 2 * delay:
                _copy(s)
        if len(w.debug):
            for e in range(N_EXPERTS):
                for c in range(n):
                    w.debug[s.counters[LEARNED], e, c] = scores[e, c]
        learn(s.head, scores, w.head, served, label, weight / (1 + min(delay, 100) * s.knobs[5]), w.vectors[TARGET])
        total = learn_inputs(s.slots, keys, values[row], w.inputs, count)
        _learn(s, w, count, total, n, weight)
        if s.counters[LEARNED] >= s.counters[REVIEW_AT] or (total > count and len(s.metric) < MAX_LINKS):
            return row + 1, total
    return len(lessons), -1

@kernel
def _copy(s):
    s.counters[COPIED_AT] = s.counters[LEARNED]
    for e, weights in enumerate((s.slow.weights, s.tracker, s.medium.weights, s.fast.weights)):
        for c in range(len(weights)):
            for j in range(weights.shape[1]):
                s.copies[0, e, c, j] = s.copies[1, e, c, j]
                s.copies[1, e, c, j] = weights[c, j]

@kernel
def _activate(s, w, count, n):
    read, tail, d = w.read, w.vectors[TAIL], len(s.metric)
    unit, slow, medium, fast = w.a[0], w.a[1], w.a[2], w.a[3]
    for j in range(d):
        read[FIRST_INPUT + j] = 0
        unit[1 + j] = 0
    for c in range(n):
        tail[c] = 0
    length = 0.0
    for i in range(count):
        slot, z = w.inputs.slots[i], w.inputs.standard[i]
        link = s.link_of[slot]
        if link >= 0:
            read[FIRST_INPUT + link] = z
            unit[1 + link] = z
            length += z * z
        else:
            for c in range(n):
                tail[c] += z * s.tail_weights[slot, c]
    read[SQUARED_LENGTH] = length
    activate(s.nodes, read, w.factors, w.nodes)
    unit[0] = 1
    rest = unit[1 + d:]
    for k in range(len(w.nodes)):
        rest[k] = w.nodes[k]
    for j in range(len(s.prior)):
        slow[j] = unit[j] * s.prior[j]
    mp, fp = math.sqrt(s.knobs[2]), math.sqrt(s.knobs[3])
    m, f = len(s.medium.pending), len(s.fast.pending)
    for j in range(m):
        medium[j] = unit[j] * (mp / math.sqrt(m / 2))
    for j in range(f):
        fast[j] = unit[j] * (fp / math.sqrt(f / 2))
    medium[0], fast[0] = mp, fp
    dist = w.distances
    for i in range(len(dist)):
        dist[i] = 0
    for j in range(d):
        z, importance, past = read[FIRST_INPUT + j], s.metric[j], s.memory_inputs[j]
        for i in range(len(dist)):
            dist[i] += importance * (past[i] - z) * (past[i] - z)

@kernel
def _score(s, w, slow, tracker, medium, fast, delay, n, scores):
    predict(slow, w.a[1], n, scores[SLOW])
    predict(tracker, w.a[1], n, scores[TRACKER])
    predict(medium, w.a[2], n, scores[MEDIUM])
    predict(fast, w.a[3], n, scores[FAST])
    trust = _trust(s)
    _recall(s, w, delay, n, np.float32(0), np.float32(s.knobs[6]), scores[MEMORY])
    _recall(s, w, delay, n, np.float32(s.knobs[4]), np.float32(s.knobs[12]), scores[RECENT])
    for c in range(n):
        base = scores[SLOW, c] = scores[SLOW, c] + s.offset[c] + trust * w.vectors[TAIL, c]
        scores[MEMORY, c] += trust * w.vectors[TAIL, c]
        scores[RECENT, c] += trust * w.vectors[TAIL, c]
        scores[TRACKER, c] += base
        scores[MEDIUM, c] += base
        scores[FAST, c] += base

@kernel
def _recall(s, w, delay, n, ageing, floor, out):
    size, learned = len(w.distances), s.counters[LEARNED]
    newest, skip, held = np.int32((learned - 1) % size), np.int32(min(delay, size * 3 // 4)), np.int32(min(learned, size))
    near, one, mask = w.nearness, np.float32(1), np.int32(size - 1)
    for i in range(size):
        age = np.int32((newest - np.int32(i)) & mask)
        near[i] = (w.distances[i] + floor) * (one + ageing * np.float32(age)) if (age >= skip) & (age < held) else np.float32(1e9)
    bits, best = w.bits, w.best
    for i in range(size):
        bits[i] = np.int32((bits[i] & ~mask) | np.int32(i))
    for j in range(16):
        best[j] = bits[j]
    for i in range(16, size, 16):
        for j in range(16):
            best[j] = min(best[j], bits[i + j])
    least = 1e9
    for j in range(16):
        least = min(least, near[best[j] & mask])
    for c in range(n):
        out[c] = 0
    total = 0.0
    for j in range(16):
        i = best[j] & mask
        q = (least / near[i]) ** s.knobs[11]
        total += q
        at = (learned - 1 - ((newest - i) & mask)) % len(s.window_weights)
        for c in range(n):
            out[c] += q * s.window_targets[at, c]
    for c in range(n):
        out[c] /= total

@kernel
def _err(target, score, drag, n):
    e = target - score
    return e * (1 - drag) if n > 1 and (e < 0 if target > 0.5 else e > 0) else e

@kernel
def _trust(s):
    return min(max((s.signals[TAIL_CROSS] + 1e-300) / (s.signals[TAIL_SQUARE] + 1e-300), 0.0), 1.0)

@kernel
def _learn(s, w, count, total, known, weight):
    n, target, error, tail, scores = count_outputs(s.head), w.vectors[TARGET], w.vectors[ERROR], w.vectors[TAIL], w.scores
    learned, signals = s.counters[LEARNED], s.signals
    for c in range(known, n):
        tail[c] = 0
        for e in range(N_EXPERTS):
            scores[e, c] = 0
    trust = _trust(s)
    loss = cross = square = 0.0
    for c in range(n):
        error[c] = _err(target[c], scores[SLOW, c], s.knobs[8], n)
        loss += error[c] ** 2
        cross += tail[c] * (error[c] + trust * tail[c])
        square += tail[c] ** 2
    if square > 0:
        signals[TAIL_CROSS] += (cross - signals[TAIL_CROSS]) / 512
        signals[TAIL_SQUARE] += (square - signals[TAIL_SQUARE]) / 512
    slow_weight = weight * (s.knobs[9] if n > 1 and loss < 0.01 else 1.0)
    leverage = update(s.slow, w.a[1], error, n, slow_weight)
    signals[EFFECTIVE_ROWS] += weight
    # alarm
    loss = loss / (1 + leverage) + 1e-250
    ratio = min(loss / (signals[USUAL_LOSS] + 1e-250), 8.0)
    signals[USUAL_LOSS] += (loss - signals[USUAL_LOSS]) / min(learned + 1, 512)
    signals[SURPRISE] = max(signals[SURPRISE] + ratio - 1.6, 0.0)
    if signals[SURPRISE] > s.knobs[7]:
        s.counters[REVIEW_AT] = min(s.counters[REVIEW_AT], max(s.counters[ALARM_FROM], learned + 32))

    at, slot_at = learned % len(s.window_weights), learned % len(w.distances)
    s.window_weights[at] = weight
    s.window_losses[at] = loss * weight
    for c in range(n):
        s.window_targets[at, c] = target[c] - trust * tail[c]
    for j in range(len(s.metric)):
        s.window_raw[at, j] = np.nan
        s.memory_inputs[j, slot_at] = w.read[FIRST_INPUT + j]
    spread, unlinked = 1 / weight + leverage, 0
    for i in range(total):
        slot = w.inputs.slots[i]
        if i >= count:
            s.tail_precision[slot] = 0
            for c in range(n):
                s.tail_weights[slot, c] = 0
        if s.link_of[slot] >= 0:
            s.window_raw[at, s.link_of[slot]] = w.inputs.raw[i]
        else:
            unlinked += 1
    if unlinked:
        prior = 4.0 + unlinked / 4
        for i in range(total):
            slot = w.inputs.slots[i]
            if s.link_of[slot] < 0:
                spread += w.inputs.standard[i] ** 2 / (prior + s.tail_precision[slot])
        for c in range(n):
            error[c] = (error[c] - (1 - trust) * tail[c]) / spread
        for i in range(total):
            slot, z = w.inputs.slots[i], w.inputs.standard[i]
            if s.link_of[slot] < 0:
                gain = z / (prior + s.tail_precision[slot])
                s.tail_precision[slot] = min(s.tail_precision[slot] + z * z / spread, 4096.0)
                for c in range(n):
                    s.tail_weights[slot, c] += gain * error[c]
    boost = max(signals[EFFECTIVE_ROWS] / s.knobs[0], 1.0)
    k = s.slow.scratch[0]
    for c in range(n):
        step = _err(target[c], scores[TRACKER, c], s.knobs[10], n) * (boost - 1) / (1 / weight + boost * leverage)
        weights = s.tracker[c]
        for j in range(len(k)):
            moved = s.knobs[1] * weights[j] + step * k[j]
            weights[j] = moved if abs(moved) > 1e-150 else 0.0
    for c in range(n):
        error[c] = _err(target[c], scores[MEDIUM, c], s.knobs[10], n)
    update(s.medium, w.a[2], error, n, weight)
    for c in range(n):
        error[c] = _err(target[c], scores[FAST, c], s.knobs[10], n)
    update(s.fast, w.a[3], error, n, weight)
    s.counters[LEARNED] += 1
