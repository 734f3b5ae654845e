"""What the matchers that relax x'Wx to real vectors share."""

import numpy as np

import nearkin as nk
from nearkin.arrays import Array
from nearkin.kinds.graphs import EdgeKernel
from nearkin_plugins.kernels.assignments import assign, indicator
from nearkin_plugins.kernels.outliers import without_outliers
from nearkin_plugins.kernels.overtime import overdue

# A walk's scores stay above this, clear of the subnormal numbers that slow arithmetic down.
_FLOOR = np.float32(1e-18)


def accepts(problem: nk.GraphProblem) -> bool | str:
    """Decline hard constraints, which rounding could break."""
    return problem.cap is None or "it cannot keep to infinite or huge costs; 'anneal' can"


class Walk:
    """Steps by W, turned so that larger is better, and raised so that no entry is negative.

    Raising adds the same to every assignment of one size, so the best stays the best.
    """

    def __init__(self, problem: nk.GraphProblem, affinity: nk.Affinity) -> None:
        self.problem, self.affinity = problem, affinity
        low, high = sorted(problem.sign * bound for bound in problem.pairwise.bounds())
        unary = None if problem.unary is None else problem.sign * problem.unary
        if unary is not None:
            unary = unary - unary.min(initial=0)
        unit = max(high - low, 0 if unary is None else unary.max(), 1e-300)
        self.factor, self.lift = problem.sign / unit, -low / unit
        self.unary = None if unary is None else (unary / unit).astype(np.float32)
        self.nodes = problem.pairs().T if self.lift else ()

    def start(self) -> Array:
        """Return equal scores that sum to 1."""
        return np.full(self.problem.size, 1 / self.problem.size, np.float32)

    def step(self, x: Array) -> Array:
        """Return the product with ``x``, in float32 and scaled to sum to 1."""
        product = self.affinity.pairwise(x)
        if self.factor != 1:
            product = product * np.float64(self.factor)
        if self.lift:
            rivals = sum(np.bincount(side, x)[side] for side in self.nodes) - x
            product = product + self.lift * (x.sum(dtype=np.float64) - rivals)
        if self.unary is not None:
            product += self.unary * x
        product = np.maximum(product, _FLOOR, dtype=np.float32)
        product /= product.sum()
        return product


def rounded(affinity: nk.Affinity, scores: Array, context: nk.Context) -> nk.Assignment:
    """Return the assignment nearest to positive scores, less any matches that only cost."""
    problem = affinity.problem
    if problem.partial and overdue(context) and scores.min() == scores.max():
        return nk.Assignment(np.full(problem.n_a, -1))  # No product was finished.
    targets = assign(problem, scores, context)
    while problem.partial and not isinstance(problem.pairwise, EdgeKernel):
        x, chosen = indicator(problem, targets), problem.chosen(targets)
        worth = problem.sign * (affinity.matvec(x) + affinity.pairwise(x))[chosen.rows]
        if worth.min(initial=0) >= 0:
            break
        context.check()
        worst = np.argsort(worth)[: 1 + np.count_nonzero(worth < 0) // 8]
        targets[chosen.a[worst]] = -1
    return without_outliers(problem, targets, context)
