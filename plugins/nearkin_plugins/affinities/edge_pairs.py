"""The product that works out the affinity of each pair of edges afresh, a vector at a time."""

from collections.abc import Callable

import numpy as np

import nearkin as nk
from nearkin.arrays import Array
from nearkin.kinds.graphs import EdgeKernel, Graph
from nearkin_plugins.affinities import _kernels
from nearkin_plugins.affinities.directions import averaged

_PAIRS_PER_CALL = 1 << 24


def accepts(problem: nk.GraphProblem) -> bool:
    """Take graphs in which any node may match any."""
    return isinstance(problem.pairwise, EdgeKernel) and problem.candidates is None


def suits(problem: nk.GraphProblem) -> float:
    """Rank just above the explicit matrix."""
    return 2


def _direction(a: Graph, b: Graph, context: nk.Context) -> Callable[[Array], Array]:
    compare, block = _kernels.compare_edges, _kernels.block()
    centre = a.attributes.mean(axis=0) if len(a.ends) else 0  # It spares float32's digits.
    left = (a.attributes - centre).astype(np.float32)
    right = np.zeros((left.shape[1], len(b.ends) + block), np.float32)
    right[:, : len(b.ends)] = (b.attributes - centre).T
    sources = b.sources()
    edges_per_call = max(_PAIRS_PER_CALL // max(left.size, 1), 4 * block)
    cuts = [0, *(np.flatnonzero(np.diff(b.starts[1:] // edges_per_call)) + 1), len(b)]

    def multiply(x: Array) -> Array:
        out = np.zeros(x.shape, np.float32)

        def columns(at: int) -> None:
            gathered = np.empty((len(a), block), np.float32)
            compare(a, left, b, right, sources, x, out, gathered, cuts[at], cuts[at + 1])

        context.map(columns, range(len(cuts) - 1))
        return out

    return multiply


def build(problem: nk.GraphProblem, options: object, context: nk.Context) -> nk.Affinity:
    """Return the operator."""
    return averaged(problem, lambda a, b: _direction(a, b, context))
