"""The Broad Learning System."""

from streambls.adaptive.learner import AdaptiveLearner
from streambls.adaptive.state import N_EXPERTS
from streambls.estimators.classifier import Classifier
from streambls.estimators.regressor import Regressor
from streambls.readout.intervals import new_value_head
from streambls.readout.probabilities import new_class_head
from streambls.storage import stored


@stored("bls-classifier")
class BLSClassifier(Classifier):
    """A Broad Learning System that grows its own nodes and follows drift, with nothing to tune."""

    def __init__(self, seed: int | None = None) -> None:
        super().__init__(AdaptiveLearner(new_class_head(N_EXPERTS), seed))
        self.seed = seed


@stored("bls-regressor")
class BLSRegressor(Regressor):
    """A Broad Learning System that grows its own nodes and follows drift, with nothing to tune."""

    def __init__(self, seed: int | None = None) -> None:
        super().__init__(AdaptiveLearner(new_value_head(N_EXPERTS), seed))
        self.seed = seed
