"""The MRF of a graph matching problem: a site for each node, labelled by its candidates.

Its energy is the objective, turned so that smaller is better. Two sites that share an edge may not
take the same node. In a small graph all sites share one; in a large one, clashes are settled after.
"""

from typing import NamedTuple

import numpy as np

import nearkin as nk
from nearkin.arrays import Array, require_memory
from nearkin.kinds.graphs import EdgeKernel, SparseMatrix
from nearkin_plugins.bp import Bp
from nearkin_plugins.kernels.assignments import assign, row_starts
from nearkin_plugins.kernels.outliers import without_outliers

_MOST_ALL_JOINED = 16
_ENTRIES_AT_ONCE = 1 << 18


class Field(NamedTuple):
    """The model, and the candidate that each (site, label) stands for, or -1 for no match."""

    mrf: nk.MRF
    candidates: Array


def _labels(problem: nk.GraphProblem, flipped: bool) -> Array:
    if problem.candidates is None:
        table = np.arange(problem.size).reshape(problem.n_a, problem.n_b)
        table = table.T if flipped else table
    else:
        starts = row_starts(problem)
        width = int(np.diff(starts).max())
        require_memory(32 * problem.n_a * width, "the labels of the MRF")
        table = starts[:-1, None] + np.arange(width)
        table[table >= starts[1:, None]] = -1
    # Where any node may match any, and no match costs anything, leaving one out gains nothing.
    rewarding = problem.candidates is None and isinstance(problem.pairwise, EdgeKernel)
    if problem.partial and not rewarding:
        return np.pad(table, ((0, 0), (0, 1)), constant_values=-1)
    return table


def _edges(problem: nk.GraphProblem, count: int, flipped: bool) -> Array:
    pairwise = problem.pairwise
    if count <= _MOST_ALL_JOINED or not isinstance(pairwise, EdgeKernel | SparseMatrix):
        return np.stack(np.triu_indices(count, 1), axis=1)
    if isinstance(pairwise, EdgeKernel):
        graph = pairwise.b if flipped else pairwise.a
        first, second = graph.sources().astype(np.int64), graph.ends
    else:
        sites = problem.pairs()[:, int(flipped)]
        first, second = np.repeat(sites, np.diff(pairwise.starts)), sites[pairwise.columns]
    keys = np.unique(np.minimum(first, second) * count + np.maximum(first, second))
    return np.stack(np.divmod(keys, count), axis=1)


def field_of(problem: nk.GraphProblem, cutoff: float, context: nk.Context) -> Field:
    """Return the MRF whose sites are the smaller graph's nodes, or those that have lists."""
    flipped = problem.candidates is None and problem.n_a > problem.n_b
    labels = _labels(problem, flipped)
    edges, width = _edges(problem, len(labels), flipped), labels.shape[1]
    require_memory(40 * len(edges) * width**2, "the tables of the MRF (try method='anneal')")
    real = labels >= 0
    taken = np.where(real, problem.pairs()[labels, int(not flipped)], -1)
    own = np.zeros(problem.size) if problem.unary is None else -problem.sign * problem.unary
    unary = np.where(real, problem.capped(own)[labels], 0.0)
    tables = np.empty((len(edges), width, width))

    def fill(start: int, stop: int) -> None:
        first, second = edges[start:stop].T
        values = problem.entries(labels[first, :, None].clip(0), labels[second, None].clip(0))
        both = real[first, :, None] & real[second, None]
        costs = np.where(both, -2 * problem.sign * problem.capped(values), 0)
        tables[start:stop] = np.where(
            both & (taken[first, :, None] == taken[second, None]), np.inf, costs
        )

    context.map_chunks(fill, len(edges), 1 + _ENTRIES_AT_ONCE // width**2)
    if not len(edges):
        return Field(nk.MRF(unary), labels)
    rewarding = not np.any((tables > 0) & (tables < np.inf))
    if not rewarding or problem.candidates is not None or not real.all():
        return Field(nk.MRF(unary, edges, tables), labels)
    costs = nk.RobustTruncated.from_tables(tables, cutoff * min(tables.min(), 0), distinct=True)
    return Field(nk.MRF(unary, edges, costs), labels)


def _one_to_one(problem: nk.GraphProblem, rows: Array, context: nk.Context) -> Array:
    """Return targets that keep as many of these candidates as can be, and the best of the rest."""
    picked = problem.pick(rows)
    if len(set(picked.a.tolist())) == len(set(picked.b.tolist())) == len(rows):
        targets = np.full(problem.n_a, -1)
        targets[picked.a] = picked.b
        return targets
    x = np.zeros(problem.size, np.float32)
    x[rows] = 1
    affinity = problem.affinity(context)
    gains = problem.sign * (affinity.matvec(x) + affinity.pairwise(x)).astype(np.float64)
    gains /= np.abs(gains).max() or 1
    # Candidates that join late may clash with each other, so none does unless it must.
    scores = np.where(x > 0, gains + 4, -1 if problem.partial else gains)
    return assign(problem, scores, context)


def solve(problem: nk.GraphProblem, options: Bp, context: nk.Context) -> nk.Assignment:
    """Return the assignment that the MRF's best labelling stands for."""
    mrf, candidates = field_of(problem, options.cutoff, context)
    labels = nk.infer(
        mrf, method=options.solver, iterations=options.iterations, context=context
    ).labels
    rows = candidates[np.arange(len(labels)), labels]
    return without_outliers(problem, _one_to_one(problem, rows[rows >= 0], context), context)
