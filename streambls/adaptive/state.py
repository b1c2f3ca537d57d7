"""Everything that the default learner knows, and the scratch space for one row."""

from typing import NamedTuple

import numpy as np

from streambls.adaptive.nodes import FIRST_INPUT, Nodes, blank_factors, in_whole_vectors, new_nodes
from streambls.adaptive.tail import UNLINKED, Tail, new_tail
from streambls.adaptive.window import Search, Window, new_search, new_window
from streambls.arrays import Floats, Ints, Singles
from streambls.compiled import aligned, empty_aligned
from streambls.inputs.slots import Inputs, Slots, enlarged, new_inputs, new_slots
from streambls.matrices import extended
from streambls.readout.head import Head, new_work, output_room, with_room
from streambls.readout.probabilities import ClassHead
from streambls.readout.recursion import Recursion, new_recursion, with_outputs
from streambls.readout.spread import N_COLUMNS, Spread, new_spread
from streambls.storage import stored, within

# The experts. The first four are read-outs, and the three after SLOW learn what it gets wrong.
SLOW, TRACKER, MEDIUM, FAST, NEAREST, LATEST = range(6)
N_READOUTS, N_EXPERTS = 4, 6
MEDIUM_WIDTH, FAST_WIDTH = 24, 16
MAX_LINKS = 64
# Entries of `State.clock`, which count learned rows.
LEARNED, REVIEW_AT, ALARM_FROM, COPIED_AT = range(4)
# Entries of `State.signals`. HELD is the weight of the rows that the slow read-out stands for. Then come
# the range of the targets, how many are behind that, and whether the read-out has gone far outside it.
# DOUBT is the chance that was lately given to wrong classes.
MEAN_WEIGHT, HELD, USUAL_LOSS, SURPRISE, LEAST, MOST, N_RANGED, IS_WILD, DOUBT = range(9)
# Rows of `Work.vectors`.
UNLINKED_SUM, TARGET, ERRORS, PREDICTION, AS_SERVED = range(5)
# Entries of `Work.counts`: the length of the last row (or −1), its inputs and those of them that are new;
# the rows learned with this scratch space.
# Effects, if they are wanted, are on the output TOWARD, or else on the highest.
N_REMEMBERED, N_INPUTS, N_NEW_INPUTS, N_TAUGHT, TOWARD = range(5)
_MAX_REMEMBERED_VALUES = 4096


@stored(
    "adaptive-state",
    shapes={
        "slots.scales": ("slots", None),
        "links": ("links",),
        "tail.weights": ("slots", "outputs"),
        "prior": (None,),
        "offset": ("outputs",),
        "slow.weights": ("outputs", "padded"),
        "tracker": ("outputs", "padded"),
        "medium.weights": ("outputs", MEDIUM_WIDTH),
        "fast.weights": ("outputs", FAST_WIDTH),
        "copies": (2, N_READOUTS, "outputs", None),
        "window.metric": ("links",),
        "window.targets": (None, "outputs"),
        "head.shares": (N_EXPERTS,),
        "clock": (4,),
        "signals": (9,),
    },
    holds=lambda s: (
        len(s.offset) == output_room(s.head)
        and len(s.nodes.weights) == FIRST_INPUT + len(s.links)
        and len(s.prior) == 1 + len(s.links) + len(s.nodes.gains) <= len(s.slow.pending)
        and s.copies.shape[-1] == max(len(s.slow.pending), MEDIUM_WIDTH)
        and within(s.links, len(s.slots.scales))
        and within(s.tail.link_of, len(s.links), UNLINKED)
    ),
)
class State(NamedTuple):
    """The activations are a constant, the linked inputs and the nodes, in that order."""

    slots: Slots
    links: Ints  # the slot of each linked input
    tail: Tail
    nodes: Nodes
    prior: Floats  # the prior standard deviation of each activation's weight in the slow read-out
    offset: Floats  # what the slow read-out says when its weights are zero
    slow: Recursion
    tracker: Floats
    medium: Recursion
    fast: Recursion
    copies: Floats  # the read-outs' weights at two past moments, which score late labels
    window: Window
    head: Head
    spread: Spread
    clock: Ints
    signals: Floats


class Work(NamedTuple):
    inputs: Inputs
    read: Singles
    padded_nodes: Nodes
    factors: Singles
    nodes: Singles
    activations: Floats  # as each read-out takes them; the tracker's row holds them unscaled
    scores: Floats
    served_scores: Floats
    vectors: Floats
    head: Floats
    search: Search
    cells: Ints
    occluded: Singles  # the nodes' sums, and then the nodes, with one input left out
    # For each row of a call, if they are wanted: the prediction as it was served, and each column's effect.
    as_served: Floats
    effects: Floats
    # The row that all of the above were computed for.
    last_keys: Ints
    last_values: Floats
    counts: Ints


def new_state(head: Head) -> State:
    slots, n_outputs = new_slots(), output_room(head)
    slow = new_recursion(1, n_outputs)
    return State(
        slots=slots,
        links=np.zeros(0, np.int64),
        tail=new_tail(len(slots.scales), n_outputs),
        nodes=new_nodes(*blank_factors(FIRST_INPUT, 0)),
        prior=np.array([3.0]),
        offset=np.zeros(n_outputs),
        slow=slow,
        tracker=np.zeros_like(slow.weights),
        medium=new_recursion(MEDIUM_WIDTH, n_outputs, 0.9993),
        fast=new_recursion(FAST_WIDTH, n_outputs, 0.92),
        copies=new_copies(slow),
        window=new_window(n_outputs),
        head=head,
        spread=new_spread(),
        # The first value sets the level at once.
        clock=np.array([0, 4 if isinstance(head, ClassHead) else 1, 0, 0]),
        signals=np.zeros(9),
    )


def new_copies(slow: Recursion) -> Floats:
    n_outputs, width = slow.weights.shape
    copies = np.zeros((2, N_READOUTS, n_outputs, max(width, MEDIUM_WIDTH)))
    copies[:, SLOW, :, :width] = slow.weights
    return copies


def new_scratch(state: State, n_noted: int, n_effects: int) -> Work:
    n_outputs, n_remembered = max(len(state.offset), 2), min(len(state.slots.scales), _MAX_REMEMBERED_VALUES)
    nodes = in_whole_vectors(state.nodes)
    return Work(
        inputs=new_inputs(state.slots),
        read=np.zeros(len(state.nodes.weights), np.float32),
        padded_nodes=nodes,
        factors=empty_aligned(nodes.shapes.shape, np.float32),
        nodes=empty_aligned(nodes.gains.shape, np.float32),
        activations=aligned(np.zeros((N_READOUTS, state.copies.shape[-1]))),
        scores=np.zeros((N_EXPERTS, n_outputs)),
        served_scores=np.zeros((N_EXPERTS, n_outputs)),
        vectors=np.zeros((5, max(n_outputs, N_COLUMNS))),
        head=new_work(state.head),
        search=new_search(len(state.links)),
        cells=np.zeros(1 + len(state.links), np.int64),
        occluded=empty_aligned((len(nodes.shapes) + len(nodes.gains),), np.float32),
        as_served=np.zeros((n_noted, n_outputs)),
        effects=np.zeros((n_noted, n_effects)),
        last_keys=np.zeros(n_remembered, np.int64),
        last_values=np.zeros(n_remembered),
        counts=np.array([-1, 0, 0, 0, 0]),
    )


def with_aligned_readouts(state: State) -> State:
    window = state.window._replace(searched=aligned(state.window.searched))
    return state._replace(
        slow=aligned(state.slow), medium=aligned(state.medium), fast=aligned(state.fast), window=window
    )


def with_more_slots(state: State) -> State:
    slots, tail = enlarged(state.slots), state.tail
    size = len(slots.scales)
    tail = tail._replace(
        link_of=extended(tail.link_of, 0, size, UNLINKED),
        weights=extended(tail.weights, 0, size),
        precisions=extended(tail.precisions, 0, size),
    )
    return state._replace(slots=slots, tail=tail)


def with_classes(state: State, n_classes: int) -> State:
    assert isinstance(state.head, ClassHead)
    return state._replace(
        tail=state.tail._replace(weights=extended(state.tail.weights, 1, n_classes)),
        offset=extended(state.offset, 0, n_classes),
        slow=with_outputs(state.slow, n_classes),
        tracker=extended(state.tracker, 0, n_classes),
        medium=with_outputs(state.medium, n_classes),
        fast=with_outputs(state.fast, n_classes),
        copies=extended(state.copies, 2, n_classes),
        window=state.window._replace(targets=extended(state.window.targets, 1, n_classes)),
        head=with_room(state.head, n_classes),
    )
