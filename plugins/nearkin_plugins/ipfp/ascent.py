"""The rounds of IPFP: project the gradient onto an assignment, and search the line to it.

The diagonal of W enters as a linear term, which is the same on assignments. As Wx is linear in x,
a round needs just one product.
"""

from contextlib import suppress

import numpy as np

import nearkin as nk
from nearkin.arrays import Array
from nearkin_plugins.ipfp import Ipfp
from nearkin_plugins.kernels.assignments import assign, indicator
from nearkin_plugins.kernels.outliers import without_outliers
from nearkin_plugins.kernels.overtime import OverdueError, hurried_affinity


def _dot(a: Array, b: Array) -> float:
    return float(np.einsum("i,i", a, b, dtype=np.float64))


def solve(problem: nk.GraphProblem, options: Ipfp, context: nk.Context) -> nk.Assignment:
    """Return the best assignment met on the way from the uniform start."""
    affinity = hurried_affinity(problem, options.affinity, context)
    unary = np.zeros(problem.size) if problem.unary is None else problem.sign * problem.unary
    x = np.full(
        problem.size, min(problem.n_a, problem.n_b, problem.size) / problem.size, np.float32
    )
    best, best_score = np.full(problem.n_a, -1), 0 if problem.partial else -np.inf
    if not problem.partial:  # Any full assignment will do, should the first products be given up.
        best[: problem.n_b] = np.arange(min(problem.n_a, problem.n_b))
    with context.task("ipfp", options.iterations) as task, context.pool(), suppress(OverdueError):
        pull = problem.sign * affinity.pairwise(x)
        for _ in range(options.iterations):
            context.check()
            gradient = 2 * pull + unary
            targets = assign(problem, gradient, context)
            corner = indicator(problem, targets)
            corner_pull = problem.sign * affinity.pairwise(corner)
            if (score := _dot(corner, corner_pull + unary)) >= best_score:
                best, best_score = targets, score
            way, turn = corner - x, corner_pull - pull
            slope, curvature = _dot(gradient, way), _dot(way, turn)
            if slope <= 1e-7 * abs(score) or context.expired:
                break
            step = 1.0 if curvature >= 0 else min(1.0, -slope / (2 * curvature))
            x, pull = x + step * way, pull + step * turn
            task.advance()
    return without_outliers(problem, best, context)
