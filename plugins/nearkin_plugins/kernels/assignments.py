"""Linear assignment over a graph matching problem's candidates, for matchers to round with."""

import numpy as np

import nearkin as nk
from nearkin.arrays import Array
from nearkin_plugins.kernels import _matching
from nearkin_plugins.kernels.overtime import overdue

# SciPy's solver is the quicker on a full table, but cannot be interrupted.
_MOST_AT_ONCE = 4e8


def row_starts(problem: nk.GraphProblem) -> Array:
    """Return where each node's candidates begin, (n_a + 1,)."""
    nodes = np.arange(problem.n_a + 1)
    if problem.candidates is None:
        return nodes * problem.n_b
    return np.searchsorted(problem.candidates[:, 0], nodes)


def _greedily(problem: nk.GraphProblem, scores: Array) -> Array:
    """Give each node its best free one in a full table, starting with the highest scores."""
    table, targets = scores.reshape(problem.n_a, problem.n_b), np.full(problem.n_a, -1)
    closed = np.zeros(problem.n_b)
    for node in np.argsort(-table.max(axis=1), kind="stable")[: problem.n_b]:
        best = np.argmax(table[node] + closed)
        if table[node, best] >= 0 or not problem.partial:
            targets[node], closed[best] = best, -np.inf
    return targets


def _on_lists(problem: nk.GraphProblem, scores: Array, context: nk.Context) -> Array:
    # Each node gains a column of its own, which scores 0 and stands for no match.
    starts, nodes = row_starts(problem), np.arange(problem.n_a)
    ends = np.insert(problem.pairs()[:, 1], starts[1:], problem.n_b + nodes)
    costs = np.insert(-scores.astype(np.float64), starts[1:], 0)
    starts = starts + np.arange(problem.n_a + 1)
    held, owners = np.full(problem.n_a, -1), np.full(problem.n_a + problem.n_b, -1)
    prices, done = np.zeros(len(owners)), 0
    while done < problem.n_a:
        context.check()
        if problem.candidates is None and overdue(context):
            return _greedily(problem, scores)
        done = _matching.augment(starts, ends, costs, prices, held, owners, done)
    return np.where(ends[held] < problem.n_b, ends[held], -1)


def assign(problem: nk.GraphProblem, scores: Array, context: nk.Context) -> Array:
    """Return the targets with the highest total of ``scores``, which has one for each candidate.

    Where nodes may stay unmatched, none takes a negative score. Well past the time limit, a large
    table is assigned greedily.
    """
    if problem.candidates is not None:
        return _on_lists(problem, scores, context)
    if problem.size * min(problem.n_a, problem.n_b) > _MOST_AT_ONCE:
        if overdue(context):
            return _greedily(problem, scores)
        # With every score above 0, as many nodes are matched as can be.
        lift = 0.0 if problem.partial else float(np.ptp(scores) or 1) - float(scores.min())
        return _on_lists(problem, scores.astype(np.float64) + lift, context)
    from scipy.optimize import linear_sum_assignment

    table = scores.reshape(problem.n_a, problem.n_b)
    a, b = linear_sum_assignment(np.maximum(table, 0) if problem.partial else table, maximize=True)
    targets = np.full(problem.n_a, -1)
    targets[a] = np.where(table[a, b] < 0, -1, b) if problem.partial else b
    return targets


def indicator(problem: nk.GraphProblem, targets: Array) -> Array:
    """Return an assignment as a float32 vector of zeros and ones."""
    x = np.zeros(problem.size, np.float32)
    x[problem.chosen(targets).rows] = 1
    return x
