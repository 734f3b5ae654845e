"""The product for quadratic assignment: (A kron B) vec(X) is A X B'."""

import numpy as np

import nearkin as nk
from nearkin.arrays import Array
from nearkin.kinds.graphs import Product


def accepts(problem: nk.GraphProblem) -> bool:
    """Take quadratic assignment alone."""
    return isinstance(problem.pairwise, Product)


def suits(problem: nk.GraphProblem) -> float:
    """Have no rival."""
    return 1


def build(problem: nk.GraphProblem, options: object, context: nk.Context) -> nk.Affinity:
    """Return the operator."""
    product = problem.pairwise
    assert isinstance(product, Product)

    def multiply(x: Array) -> Array:
        table = x.reshape(problem.n_a, problem.n_b).astype(np.float64)

        def rows(start: int, stop: int) -> Array:
            return np.asarray((product.a[:, start:stop] @ table @ product.b.mT).sum(axis=0))

        with nk.Context.of(context, threads=1).blas():
            return np.concatenate(context.map_chunks(rows, problem.n_a, 256)).ravel()

    return nk.Affinity(problem, multiply)
