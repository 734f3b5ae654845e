"""The product with a matrix that is held in memory."""

import numpy as np

import nearkin as nk
from nearkin.arrays import Array
from nearkin.kinds.graphs import DenseMatrix, EdgeKernel, Product, SparseMatrix
from nearkin_plugins.kernels.edge_affinities import listed


def accepts(problem: nk.GraphProblem) -> bool:
    """Take every form but quadratic assignment."""
    return not isinstance(problem.pairwise, Product)


def suits(problem: nk.GraphProblem) -> float:
    """Be the last resort."""
    return 1


def build(problem: nk.GraphProblem, options: object, context: nk.Context) -> nk.Affinity:
    """Return the operator."""
    matrix = problem.pairwise
    if isinstance(matrix, EdgeKernel):
        matrix = listed(problem, matrix, context)
    assert isinstance(matrix, DenseMatrix | SparseMatrix)
    values = problem.capped(matrix.values)
    if isinstance(matrix, SparseMatrix):
        return nk.Affinity(problem, matrix.replace(values=values).to_scipy().dot)

    def multiply(x: Array) -> Array:
        # Fixed blocks on one BLAS thread each give the same sums at any thread count.
        x = x.astype(values.dtype, copy=False)
        with nk.Context.of(context, threads=1).blas():
            parts = context.map_chunks(lambda start, stop: values[start:stop] @ x, len(x), 2048)
        return np.concatenate(parts)

    return nk.Affinity(problem, multiply)
