"""Kumar and Torr's split of a model whose unlisted pairs are forbidden.

Once one site has a label, each of its neighbours has only the few labels compatible with that. So
the model is the best of L small ones, which are solved one at a time, and nothing is lost.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Array
from nearkin.kinds.mrf import MRF, RobustTruncated, Tables
from nearkin_plugins.kernels.mrf.incumbent import live_labels
from nearkin_plugins.kernels.mrf.network import Network

_MOST_LISTED = 0.3


class Piece(NamedTuple):
    """A small model, the original of each of its (n, C) labels, and a bound on its energy."""

    model: MRF
    labels: Array
    floor: float


def root_of(network: Network) -> int | None:
    """Return a site that neighbours all others, if there is one and splitting on it pays."""
    model, costs = network.model, network.model.pairwise
    if not isinstance(costs, RobustTruncated) or not len(model.edges):
        return None
    sparse = len(costs.costs) <= _MOST_LISTED * len(costs.starts) * model.label_count**2
    degrees = np.diff(network.first)
    hard = np.isinf(costs.constants).all() and model.weights.all()
    return int(degrees.argmax()) if sparse and hard and degrees.max() == len(degrees) - 1 else None


def pieces(network: Network, root: int) -> Iterator[Piece]:
    """Yield a piece for each label of the root that the constraints allow, the cheapest first."""
    model = network.model
    edges, (first, second) = np.arange(len(model.edges))[:, None, None], model.edges.T
    for label in np.argsort(model.unary[root], kind="stable"):
        live = live_labels(network, root, label)
        if live is None:
            continue
        counts = live.sum(axis=1, dtype=np.int32)
        labels = np.argsort(~live, axis=1, kind="stable")[:, : counts.max()].astype(np.int32)
        unary = np.take_along_axis(np.where(live, model.unary, np.inf), labels, axis=1)
        tables = model.pairwise.at(edges, labels[first, :, None], labels[second, None, :])
        tables = np.ascontiguousarray(tables)
        floor = unary.min(axis=1).sum() + model.weights @ tables.min(axis=(1, 2))
        small = model.replace(unary=unary, label_counts=counts, pairwise=Tables(tables))
        yield Piece(small, labels, float(floor))
