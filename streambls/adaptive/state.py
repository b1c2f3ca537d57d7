from typing import NamedTuple
import numpy as np
from streambls.adaptive.nodes import Nodes
from streambls.arrays import Floats, Ints, Singles
from streambls.inputs.slots import Inputs, Slots
from streambls.readout.head import Head
from streambls.readout.recursion import Recursion
from streambls.storage import stored

SLOW, TRACKER, MEDIUM, FAST, MEMORY, RECENT = range(6)
N_EXPERTS = 6
LEARNED, REVIEW_AT, COPIED_AT, ALARM_FROM, LAG = range(5)
USUAL_LOSS, SURPRISE, TAIL_CROSS, TAIL_SQUARE, EFFECTIVE_ROWS = range(5)
MAX_LINKS = 64

@stored("adaptive-state")
class State(NamedTuple):
    slots: Slots
    link_of: Ints
    tail_weights: Floats
    tail_precision: Floats
    nodes: Nodes
    prior: Floats
    offset: Floats
    slow: Recursion
    tracker: Floats
    medium: Recursion
    fast: Recursion
    copies: Floats
    window_raw: Floats
    window_targets: Floats
    window_weights: Floats
    window_losses: Floats
    memory_inputs: Singles
    metric: Singles
    head: Head
    counters: Ints
    signals: Floats
    knobs: Floats

class Work(NamedTuple):
    inputs: Inputs
    read: Singles
    factors: Singles
    nodes: Singles
    a: Floats
    scores: Floats
    served: Floats
    vectors: Floats
    head: Floats
    distances: Singles
    nearness: Singles
    bits: Singles
    best: Singles
    debug: Floats
