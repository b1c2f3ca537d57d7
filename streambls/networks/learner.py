"""The learner for a given network: inputs, nodes and a read-out, with the nodes fitted on the first rows."""

import copy
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streambls.arrays import Floats, Ints
from streambls.inputs.scale import CLIP
from streambls.learner import LABEL
from streambls.networks.fit import CHUNK_ROWS, Fit, NodeKind, add_nodes, chunks
from streambls.networks.guard import LabelGuard
from streambls.networks.progress import with_progress
from streambls.networks.recipe import Recipe
from streambls.readout.gram import GramReadout
from streambls.readout.linear import NO_OFFSETS, Readout
from streambls.storage import dumps, stored

NOT_MERGEABLE = 'only a model with given nodes and solver="gram" can be forked and merged'


@stored("raw-rows", shapes={"keys": ("columns",), "values": ("rows", "columns"), "targets": ("rows", None)})
class _Batch(NamedTuple):
    keys: Ints
    values: Floats
    targets: Floats
    offsets: Floats

    def rows(self, part: slice | Ints) -> _Batch:
        offsets = self.offsets[part] if len(self.offsets) else self.offsets
        return _Batch(self.keys, self.values[part], self.targets[part], offsets)

    def labelled(self) -> Ints:
        return np.flatnonzero(~np.isnan(self.targets[:, LABEL]))


@stored("warm-up")
@dataclass
class _WarmUp:
    """The first rows as they came. The model is rebuilt from them each time they double, and at the end."""

    size: int
    batches: list[_Batch] = field(default_factory=list)
    n_rows: int = 0

    def rebuilds(self, n_more: int) -> list[int]:
        """After how many of some more labelled rows a rebuild is due."""
        counts = {min(2**power, self.size) for power in range(self.size.bit_length() + 1)}
        return sorted(count - self.n_rows for count in counts if 0 < count - self.n_rows <= n_more)

    def keep(self, batch: _Batch) -> None:
        if len(labelled := batch.labelled()):
            self.batches.append(batch.rows(labelled)._replace(keys=batch.keys.copy()))
            self.n_rows += len(labelled)


@stored("network-learner")
class NetworkLearner:
    def __init__(self, recipe: Recipe, seed: int | None, below: Readout | None = None) -> None:
        """A block in a stack is given the read-out of the block below it."""
        self.nodes_added = self.nodes_removed = 0
        self._recipe = recipe
        self._seed = int(np.random.default_rng(seed).integers(2**63))
        self.inputs = recipe.new_inputs()
        self._inputs_are_frozen = False
        self._warm_up: _WarmUp | None = _WarmUp(int(recipe.network.warm_up))
        self._growth: list[tuple[NodeKind, int]] = []
        self._class_room = 0
        self._guard: LabelGuard | None = None
        self._below = None if below is None else below.successor(0)
        self.fit = self._draw(np.zeros((1, self.inputs.width)), 0.0)

    @property
    def n_nodes(self) -> int:
        return self.fit.graph.n_nodes

    def run(
        self, keys: Ints, values: Floats, targets: Floats, out: Floats, offsets: Floats = NO_OFFSETS
    ) -> None:
        if self._warm_up is None and 0 < len(values) <= CHUNK_ROWS:
            self.fit.run(self._take(keys, values, targets), offsets, self._screen(targets), out)
            return
        batch, start = _Batch(keys, values, targets, offsets), 0
        for stop in self._rebuilds(batch):
            self._run_rows(batch, start, stop, out)
            self._rebuild()
            start = stop
        self._run_rows(batch, start, len(values), out)

    def learn(self, keys: Ints, values: Floats, targets: Floats, offsets: Floats = NO_OFFSETS) -> None:
        batch, start = _Batch(keys, values, targets, offsets), 0
        if rebuilds := self._rebuilds(batch):
            # With nothing to predict, only the last rebuild matters.
            start = rebuilds[-1]
            self._admit(batch.rows(slice(start)))
            self._rebuild()
        for part in with_progress(self.fit.learning_chunks(len(values), start), len(values), "Learning"):
            chunk = batch.rows(part)
            self.fit.learn(self._admit(chunk), chunk.offsets, self._screen(chunk.targets))

    def make_room(self, n_classes: int) -> None:
        if n_classes > self._class_room:
            self.fit.readout.make_room(n_classes)
            self._class_room = n_classes

    def add_enhancement_nodes(self, count: int) -> None:
        self._grow("enhancement", count)

    def add_feature_nodes(self, count: int) -> None:
        self._grow("feature", count)

    def prune_nodes(self, count: int) -> None:
        if count >= self.n_nodes:
            raise ValueError(f"cannot remove {count} nodes: the model has {self.n_nodes}, and must keep one")
        if count:
            self.fit.prune(count)
            self.nodes_removed += count

    def fork(self) -> NetworkLearner:
        """Freeze the nodes and the inputs' scales, and return a learner with the same and no rows."""
        empty = self._gram_readout().emptied()
        if self._warm_up is not None:
            if self._warm_up.n_rows == 0:
                raise ValueError("the nodes are fitted on the first rows, so learn some rows before forking")
            self._warm_up = None
        self._inputs_are_frozen = True
        # The memo keeps the large read-out from being copied.
        blank = Fit(self._recipe, copy.deepcopy(self.fit.graph), empty)
        return copy.deepcopy(self, {id(self.fit): blank})

    def merge(self, other: NetworkLearner, outputs: Ints) -> None:
        """Take in what the other has learned. `outputs` says which output here is each of the other's."""
        readout, others = self._gram_readout(), other._gram_readout()
        if dumps([self.inputs, self.fit.graph]) != dumps([other.inputs, other.fit.graph]):
            raise ValueError("the models have different nodes: make the second with first.fork()")
        readout.merge(others, outputs)
        self._warm_up = None

    def _gram_readout(self) -> GramReadout:
        if not isinstance(self.fit.readout, GramReadout):
            raise ValueError(NOT_MERGEABLE)
        return self.fit.readout

    def _run_rows(self, batch: _Batch, start: int, stop: int, out: Floats) -> None:
        for part in chunks(stop, start):
            chunk = batch.rows(part)
            self.fit.run(self._admit(chunk), chunk.offsets, self._screen(chunk.targets), out[part])

    def _admit(self, batch: _Batch) -> Floats:
        inputs = self._take(batch.keys, batch.values, batch.targets)
        if self._warm_up is not None:
            self._warm_up.keep(batch)
        return inputs

    def _take(self, keys: Ints, values: Floats, targets: Floats) -> Floats:
        if self._inputs_are_frozen:
            return self.inputs.read(keys, values)
        inputs = self.inputs.learn(keys, values, targets)
        self.fit.graph.accept_inputs(inputs.shape[1])
        return inputs

    def _screen(self, targets: Floats) -> Floats:
        return targets if self._guard is None else self._guard.screen(targets)

    def _rebuilds(self, batch: _Batch) -> list[int]:
        """The positions in the batch at which the model is to be rebuilt."""
        if self._warm_up is None:
            return []
        labelled = batch.labelled()
        return [int(labelled[count - 1]) + 1 for count in self._warm_up.rebuilds(len(labelled))]

    def _rebuild(self) -> None:
        assert self._warm_up is not None
        batches = self._warm_up.batches
        inputs = np.vstack([self.inputs.read(batch.keys, batch.values) for batch in batches])
        targets = np.vstack([batch.targets for batch in batches])
        offsets = np.vstack([batch.offsets for batch in batches])
        guard = None
        if not self._recipe.is_classifier:
            # Only with hindsight can a wild label be told among the very first.
            guard = LabelGuard(targets[:, LABEL])
            targets = guard.screen(targets)
        fit = self._draw(inputs, float(np.nanmean(targets[:, LABEL])))
        for part in fit.learning_chunks(len(inputs)):
            fit.learn(inputs[part], offsets[part], targets[part])
        if self.nodes_removed:
            fit.prune(self.nodes_removed)
        self.fit = fit
        # The recursion's head sees its own errors, and so guards later labels more closely by itself.
        self._guard = guard if isinstance(fit.readout, GramReadout) else None
        if self._warm_up.n_rows == self._warm_up.size:
            self._warm_up = None

    def _draw(self, inputs: Floats, typical_label: float) -> Fit:
        network = self._recipe.network
        inputs = _typical(inputs, self._seed)
        graph = network.build(inputs, self._rng(0))
        for step, (kind, count) in enumerate(self._growth, 1):
            add_nodes(network, graph, kind, count, inputs, self._rng(step))
        if self._below is None:
            readout = self._recipe.new_readout(graph.n_nodes, typical_label)
        else:
            readout = self._below.successor(graph.n_nodes)
        if self._class_room:
            readout.make_room(self._class_room)
        return Fit(self._recipe, graph, readout)

    def _grow(self, kind: NodeKind, count: int) -> None:
        if count:
            n_before = self.n_nodes
            self.fit.grow(kind, count, self.inputs.width, self._rng(len(self._growth) + 1))
            self._growth.append((kind, count))
            self.nodes_added += self.n_nodes - n_before

    def _rng(self, step: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, step])


def _typical(inputs: Floats, seed: int) -> Floats:
    """The rows to fit nodes on. The nodes are then frozen, so an accident must not shape them."""
    if len(inputs) > 1 and not np.ptp(inputs, axis=0).any():
        # The source is stuck. All that is known of its later rows is that they will be standardised.
        return np.random.default_rng(seed + 1).normal(size=inputs.shape)
    # Some networks are scaled to their largest input, which would be a clipped outlier.
    return np.where(np.abs(inputs) == CLIP, inputs / 2, inputs)
