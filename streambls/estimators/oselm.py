"""The online sequential extreme learning machine (Liang, Huang, Saratchandran and Sundararajan 2006)."""

from streambls.estimators.base import Estimator
from streambls.estimators.classifier import Classifier
from streambls.estimators.regressor import Regressor
from streambls.networks.learner import NetworkLearner
from streambls.networks.recipe import Recipe
from streambls.nodes.activations import Activation
from streambls.nodes.elm import ELM
from streambls.storage import stored


class _OSELM(Estimator):
    def __init__(
        self,
        n_hidden: int = 128,
        activation: Activation = "sigmoid",
        ridge: float | None = None,
        forgetting: float = 1.0,
        seed: int | None = None,
    ) -> None:
        recipe = Recipe(ELM(n_hidden, activation), isinstance(self, Classifier), ridge, forgetting)
        super().__init__(NetworkLearner(recipe, seed))
        self.n_hidden, self.activation, self.seed = n_hidden, activation, seed
        self.ridge, self.forgetting = ridge, forgetting


@stored("oselm-classifier")
class OSELMClassifier(_OSELM, Classifier):
    """The classic model: a fixed layer of random nodes, and ridge regression that is exact after every row.

    It needs no initial batch. A row costs about `n_hidden`² operations. `BLSClassifier` is usually more
    accurate.

    Parameters
    ----------
    n_hidden
        The number of nodes.
    activation
        One of sigmoid, tanh, relu, sine, gaussian, triangle, step and linear.
    ridge
        The penalty on the output weights.
    forgetting
        1 weighs all rows alike. 0.999 lets a row fade over at most about a thousand more, and follows drift.
    seed
        Fixes the random nodes.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> model = OSELMClassifier(seed=1)
    >>> evaluate.progressive_val_score(datasets.Bananas(), model, metrics.Accuracy()).get() > 0.85
    True
    """


@stored("oselm-regressor")
class OSELMRegressor(_OSELM, Regressor):
    """`OSELMClassifier` for a numeric target, with the same parameters.

    Examples
    --------
    >>> model = OSELMRegressor(n_hidden=32, ridge=0.01, seed=1)
    >>> for i in range(1000):
    ...     model.learn_one({"side": i % 10}, (i % 10) ** 2)
    >>> round(model.predict_one({"side": 7}))
    49
    """
