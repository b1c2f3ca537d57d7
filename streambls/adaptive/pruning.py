"""Removing nodes from the slow read-out, and putting the rest in order."""

import numpy as np

from streambls.adaptive.fit import Fit
from streambls.adaptive.nodes import take
from streambls.readout.reshaping import least_useful, narrow


def remove_nodes(fit: Fit, least: int, most: int, noise: float) -> Fit:
    """Remove between `least` and `most` nodes: as many as explain no more than `noise` would."""
    first = fit.first_node
    is_kept = np.ones(len(fit.prior), bool)
    if noise > 0:
        # A node that has never been active can go whatever the width.
        is_kept[first:] = fit.P.diagonal()[first:] <= 1 - 1e-12
    is_kept[least_useful(fit.P, fit.W, first, least, most, noise)] = False
    if is_kept.all():
        return fit
    P, W = narrow(fit.P, fit.W, (~is_kept).nonzero()[0])
    nodes = take(fit.nodes, is_kept[first:].nonzero()[0])
    return Fit(P, W, fit.prior[is_kept], nodes, fit.origin[is_kept])


def strongest_first(fit: Fit) -> Fit:
    """The narrow read-outs see only the first nodes."""
    by_effect = (-fit.effects()[fit.first_node :]).argsort(kind="stable")
    order = np.concatenate([np.arange(fit.first_node), fit.first_node + by_effect])
    P = fit.P.take(order, axis=0).take(order, axis=1)
    return Fit(P, fit.W[order], fit.prior[order], take(fit.nodes, by_effect), fit.origin[order])
