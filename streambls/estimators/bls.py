"""The Broad Learning System."""

import copy
from typing import Self

import numpy as np

from streambls.adaptive.learner import AdaptiveLearner
from streambls.adaptive.state import N_EXPERTS
from streambls.arrays import Ints
from streambls.estimators.base import Estimator
from streambls.estimators.classifier import Classifier
from streambls.estimators.regressor import Regressor
from streambls.history.history import History
from streambls.inputs.schema import Schema
from streambls.learner import Learner
from streambls.networks.learner import NOT_MERGEABLE, NetworkLearner
from streambls.networks.recipe import Recipe, Solver
from streambls.nodes.network import Network
from streambls.readout.intervals import new_value_head
from streambls.readout.probabilities import new_class_head
from streambls.storage import stored


class _BLS(Estimator):
    def __init__(
        self,
        seed: int | None = None,
        nodes: Network | None = None,
        ridge: float | None = None,
        forgetting: float = 1.0,
        solver: Solver = "auto",
        window: int | None = None,
    ) -> None:
        is_classifier = isinstance(self, Classifier)
        learner: Learner
        if nodes is not None:
            learner = NetworkLearner(Recipe(nodes, is_classifier, ridge, forgetting, solver, window), seed)
        elif (ridge, forgetting, solver, window) == (None, 1.0, "auto", None):
            head = new_class_head(N_EXPERTS) if is_classifier else new_value_head(N_EXPERTS)
            learner = AdaptiveLearner(head, seed)
        else:
            raise ValueError(
                "ridge, forgetting, solver and window need nodes=: the default model sets its own"
            )
        super().__init__(learner, History(is_classifier, 1 + is_classifier) if nodes is None else None)
        self.schema = Schema(nodes.pixel_names if nodes else ())
        self.seed, self.nodes, self.ridge = seed, nodes, ridge
        self.forgetting, self.solver, self.window = forgetting, solver, window

    def fork(self) -> Self:
        """A model with the same nodes that has learned no rows, for `merge` to take back later.

        It needs the gram solver. From now on both models keep their present features and scales.
        """
        fork = copy.deepcopy(self, {id(self._learner): self._network_learner().fork()})
        fork.n_learned = 0
        return fork

    def _merge(self, other: Self, outputs: Ints) -> None:
        self._network_learner().merge(other._network_learner(), outputs)
        self.n_learned += other.n_learned
        self.schema.apply({**other.schema.fields, **self.schema.fields})

    def _network_learner(self) -> NetworkLearner:
        if not isinstance(self._learner, NetworkLearner):
            raise ValueError(NOT_MERGEABLE)
        return self._learner


@stored("bls-classifier")
class BLSClassifier(_BLS, Classifier):
    """A Broad Learning System that grows its own nodes and follows drift, with nothing to tune.

    Given `nodes`, it is instead a ridge regression on that network, and the other parameters apply.

    Parameters
    ----------
    seed
        Fixes the random nodes.
    nodes
        Any network from `streambls.nodes`.
    ridge
        The penalty on the output weights. By default the network chooses it.
    forgetting
        1 weighs all rows alike. 0.999 lets a row fade over at most about a thousand more, and follows drift.
    solver
        "recursive" updates the weights with each row, and suits streams. "gram" adds up rows and solves when
        asked: it suits batches, thousands of nodes and tiny ridges, and can `merge`, but cannot forget.
    window
        How many recent rows are kept for fitting new nodes. By default 8 for each node, and at least 2,048.
    """

    def merge(self, other: BLSClassifier) -> None:
        """Take in the rows that a `fork` has learned, exactly as if they had been learned here."""
        if not isinstance(other, BLSClassifier):
            raise ValueError(f"cannot merge a {type(other).__name__} into a BLSClassifier")
        with self._classes_of(np.arange(float(len(other.classes))), other.classes) as (_, outputs):
            self._merge(other, outputs.astype(np.int64))


@stored("bls-regressor")
class BLSRegressor(_BLS, Regressor):
    """`BLSClassifier` for a numeric target, with the same parameters."""

    def merge(self, other: BLSRegressor) -> None:
        """Take in the rows that a `fork` has learned, exactly as if they had been learned here."""
        if not isinstance(other, BLSRegressor):
            raise ValueError(f"cannot merge a {type(other).__name__} into a BLSRegressor")
        self._merge(other, np.zeros(1, np.int64))
