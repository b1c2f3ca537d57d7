"""Blocks on top of each other (Liu, Chen, Feng, Feng and Zhang 2021).

Block i reads the output u of block i − 1, and fits y − Σ u over the blocks below it. The prediction is Σ u.
"""

import copy
from dataclasses import dataclass

import numpy as np

from streambls.arrays import Floats, Ints
from streambls.inputs.matrix import StandardisedInputs
from streambls.inputs.pixels import PixelInputs
from streambls.networks.fit import chunks
from streambls.networks.learner import NetworkLearner
from streambls.networks.recipe import Recipe
from streambls.nodes.dense import Dense
from streambls.nodes.graph import Graph
from streambls.readout.linear import NO_OFFSETS
from streambls.storage import stored


@stored("frozen-block")
@dataclass(frozen=True)
class FrozenBlock:
    inputs: StandardisedInputs | PixelInputs
    graph: Graph
    output: Dense

    def __call__(self, keys: Ints, values: Floats) -> Floats:
        outputs = np.empty((len(values), self.output.width))
        for part in chunks(len(values)):
            outputs[part] = self.output(self.graph.activations(self.inputs.read(keys, values[part])))
        return outputs


@stored("stack")
@dataclass(frozen=True)
class Stack:
    frozen: tuple[FrozenBlock, ...]
    top: NetworkLearner

    @property
    def n_blocks(self) -> int:
        return len(self.frozen) + 1

    @property
    def n_nodes(self) -> int:
        return sum(block.graph.n_nodes for block in self.frozen) + self.top.n_nodes

    def run(self, keys: Ints, values: Floats, targets: Floats, out: Floats) -> None:
        keys, values, offsets = self._climb(keys, values)
        self.top.run(keys, values, targets, out, offsets)

    def learn(self, keys: Ints, values: Floats, targets: Floats) -> None:
        keys, values, offsets = self._climb(keys, values)
        self.top.learn(keys, values, targets, offsets)

    def extended(self, recipe: Recipe, seed: int) -> Stack:
        """A new stack, with a frozen copy of the top block under an empty one."""
        readout = self.top.fit.readout
        coefficients = readout.coefficients()
        output = Dense(coefficients[1:].copy(), coefficients[0].copy())
        block = FrozenBlock(copy.deepcopy(self.top.inputs), copy.deepcopy(self.top.fit.graph), output)
        return Stack((*self.frozen, block), NetworkLearner(recipe, seed, below=readout))

    def _climb(self, keys: Ints, values: Floats) -> tuple[Ints, Floats, Floats]:
        """The top block's inputs, and the sum of the outputs below it."""
        total = NO_OFFSETS
        for block in self.frozen:
            values = block(keys, values)
            keys = 2 * np.arange(values.shape[1], dtype=np.int64)
            # A higher block was frozen later, and may know more classes.
            below, total = total, values.copy()
            total[: len(below), : below.shape[1]] += below
        return keys, values, total
