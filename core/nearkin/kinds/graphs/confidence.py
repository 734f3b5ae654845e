"""How well the other matches bear out each match."""

from contextlib import nullcontext

import numpy as np

from nearkin.arrays import Array
from nearkin.context import Context
from nearkin.kinds.graphs.problem import GraphProblem
from nearkin.kinds.graphs.terms import EdgeKernel, Picked, Product


def _margins(problem: GraphProblem, chosen: Picked, sums: Array) -> Array:
    """Return where each match stands, from its node's mean candidate (0) to its best (1)."""
    gains = 2 * sums if problem.unary is None else 2 * sums + problem.unary
    gains = problem.sign * problem.capped(gains)
    nodes = problem.pairs()[:, 0]
    means = np.bincount(nodes, gains)[chosen.a] / np.bincount(nodes)[chosen.a]
    best = np.full(problem.n_a, -np.inf)
    np.maximum.at(best, nodes, gains)
    room = best[chosen.a] - means
    lead = gains[chosen.rows] - means
    alone = (np.bincount(nodes)[chosen.a] == 1).astype(np.float64)
    return np.asarray(np.divide(lead, room, out=alone, where=room > 0).clip(0, 1))


def assess(problem: GraphProblem, chosen: Picked, context: Context) -> tuple[Array, float]:
    """Return each match's confidence, from 0 to 1, and the exact objective."""
    if isinstance(problem.pairwise, EdgeKernel):
        links = problem.pairwise.links(chosen)
        confidence, total = links.means(len(chosen.rows)), links.values.sum()
    else:
        # Once woken, BLAS's own threads would spin, and take the cores from the next call's.
        multiplies = isinstance(problem.pairwise, Product)
        with Context.of(context, threads=1).blas() if multiplies else nullcontext():
            sums = problem.pairwise.sums(chosen)
        confidence, total = _margins(problem, chosen, sums), sums[chosen.rows].sum()
    if problem.unary is not None:
        total += problem.unary[chosen.rows].sum()
    return confidence, float(total)
