"""The leading eigenvector, by power iteration."""

from contextlib import suppress

import numpy as np

import nearkin as nk
from nearkin_plugins.kernels.overtime import OverdueError, hurried_affinity
from nearkin_plugins.kernels.relaxations import Walk, rounded
from nearkin_plugins.spectral import Spectral

# Keeping some of the last vector stops the swinging that bipartite graphs cause.
_KEPT = 0.1


def solve(problem: nk.GraphProblem, options: Spectral, context: nk.Context) -> nk.Assignment:
    """Return the assignment nearest to the leading eigenvector."""
    affinity = hurried_affinity(problem, options.affinity, context)
    walk = Walk(problem, affinity)
    x = walk.start()
    with (
        context.task("spectral", options.iterations) as task,
        context.pool(),
        suppress(OverdueError),
    ):
        for _ in range(options.iterations):
            context.check()
            x, last = _KEPT * x + (1 - _KEPT) * walk.step(x), x
            if np.abs(x - last).sum() <= options.tolerance or context.expired:
                break
            task.advance()
    return rounded(affinity, x, context)
