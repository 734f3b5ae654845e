"""The affinities between the edges of two graphs, listed as a sparse matrix."""

import numpy as np

import nearkin as nk
from nearkin.arrays import Array, require_memory
from nearkin.kinds.graphs import EdgeKernel, Graph, SparseMatrix
from nearkin_plugins.kernels import _matching
from nearkin_plugins.kernels.assignments import row_starts

_WORK = 1 << 21


def _list_direction(
    problem: nk.GraphProblem, a: Graph, b: Graph, context: nk.Context
) -> SparseMatrix:
    nodes_a, nodes_b = np.ascontiguousarray(problem.pairs().T)
    degrees_a, degrees_b = np.diff(a.starts), np.diff(b.starts)
    room = work = degrees_a[nodes_a] * degrees_b[nodes_b]
    starts = options = None
    if problem.candidates is not None:
        starts, options = row_starts(problem), nodes_b
        reach = np.bincount(a.sources(), np.diff(starts)[a.ends], len(a)).astype(np.int64)
        work = reach[nodes_a] + degrees_b[nodes_b]
        room = np.minimum(room, work)

    def list_rows(rows: slice | Array) -> tuple[Array, Array, Array]:
        left, right = nodes_a[rows], nodes_b[rows]
        counts, most = np.empty(len(left), np.int64), room[rows].sum()
        columns, values = np.empty(most, np.int32), np.empty(most, np.float32)
        size = _matching.list_affinities(
            a, b, starts, options, left, right, counts, columns, values
        )
        return counts, columns[:size].copy(), values[:size].copy()

    if room.sum() > 16 * _WORK:
        sample = list_rows(np.linspace(0, problem.size - 1, 32).astype(np.int64))[0]
        purpose = "listing the affinities (edges='knn' would cut them down)"
        require_memory(24 * sample.mean() * problem.size, purpose)
    cuts = [0, *(np.flatnonzero(np.diff(work.cumsum() // _WORK)) + 1), problem.size]
    parts = context.map(list_rows, list(map(slice, cuts, cuts[1:])))
    counts, columns, values = map(np.concatenate, zip(*parts))
    return SparseMatrix(np.append(0, counts.cumsum()), columns, values)


def listed(problem: nk.GraphProblem, kernel: EdgeKernel, context: nk.Context) -> SparseMatrix:
    """Return W off its diagonal, in float32, less the entries too small to count."""
    parts = [_list_direction(problem, a, b, context) for a, b in kernel.directions()]
    if len(parts) == 1:
        return parts[0]
    return SparseMatrix.of((parts[0].to_scipy() + parts[1].to_scipy()) * np.float32(0.5))
