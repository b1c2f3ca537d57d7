"""Activation functions by name. Each overwrites its argument, since these arrays can be large."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from streambls.arrays import Floats
from streambls.compiled import internal

Activation = Literal["sigmoid", "tanh", "relu", "sine", "gaussian", "triangle", "step", "linear"]


def _sigmoid(v: Floats) -> Floats:
    # σ(v) = (1 + tanh(v / 2)) / 2 cannot overflow, and numpy vectorises tanh.
    v *= 0.5
    np.tanh(v, out=v)
    v += 1.0
    v *= 0.5
    return v


ACTIVATIONS: dict[Activation, Callable[[Floats], Floats]] = {
    "sigmoid": _sigmoid,
    "tanh": lambda v: np.tanh(v, out=v),
    "relu": lambda v: np.maximum(v, 0.0, out=v),
    "sine": lambda v: np.sin(v, out=v),
    "gaussian": lambda v: np.exp(-v * v, out=v),
    "triangle": lambda v: np.maximum(1.0 - np.abs(v), 0.0, out=v),
    "step": lambda v: np.heaviside(v, 1.0, out=v),
    "linear": lambda v: v,
}


def check_activation(name: str) -> None:
    if name not in ACTIVATIONS:
        raise ValueError(f"activation must be one of {', '.join(ACTIVATIONS)}, not {name!r}")


def layer_norm(v: Floats, epsilon: float = 1e-4) -> Floats:
    """Give each row mean 0 and variance 1 across its nodes, in place."""
    v -= v.mean(axis=-1, keepdims=True)
    v /= np.sqrt((v * v).mean(axis=-1, keepdims=True) + epsilon)
    return v


@internal
def fast_tanh(x: float) -> float:
    grown = _expm1(2 * x)
    return grown / (grown + 2)


@internal
def fast_sigmoid(x: float) -> float:
    return 1 / (2 + _expm1(-x))


@internal
def _expm1(x: float) -> float:
    """eˣ − 1, exact to rounding wherever tanh is not yet flat. Unlike the C library's, it vectorises."""
    t = min(max(x, -40.0), 40.0) / 128
    m = t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120 + t * (1 / 720 + t / 5040))))))
    for _ in range(7):
        m *= m + 2
    return m
