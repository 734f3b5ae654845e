"""The rounds of RRWM: walk, sharpen, balance.

The paper divides W by its largest row sum. One factor for all of W cancels when the scores are
scaled to sum to 1, so it is left out.
"""

from contextlib import suppress

import numpy as np

import nearkin as nk
from nearkin.arrays import Array
from nearkin_plugins.kernels.overtime import OverdueError, hurried_affinity
from nearkin_plugins.kernels.relaxations import Walk, rounded
from nearkin_plugins.rrwm import Rrwm, _kernels
from nearkin_plugins.rrwm.sinkhorn import ListBalancer, TableBalancer


def scores(affinity: nk.Affinity, options: Rrwm, context: nk.Context) -> Array:
    """Return the walk's steady distribution over the candidates."""
    problem = affinity.problem
    walk = Walk(problem, affinity)
    balancer = (TableBalancer if problem.candidates is None else ListBalancer)(problem)
    x = earlier = mixed = walk.start()
    sharpened = np.empty(problem.size + _kernels.lanes(), np.float32)[: problem.size]
    sharpen, mix = _kernels.sharpen, _kernels.mix
    with context.task("rrwm", options.iterations) as task, context.pool(), suppress(OverdueError):
        for _ in range(options.iterations):
            x, last, before = walk.step(mixed), x, earlier
            change = sharpen(x, last, before, options.beta, sharpened)
            if change**0.5 <= options.tolerance or context.expired:
                break
            earlier = last
            mixed = balancer.balance(sharpened, options.sinkhorn_tolerance, context)
            mix(x, mixed, options.alpha)
            task.advance()
    return x


def solve(problem: nk.GraphProblem, options: Rrwm, context: nk.Context) -> nk.Assignment:
    """Return the assignment nearest to the steady distribution."""
    affinity = hurried_affinity(problem, options.affinity, context)
    return rounded(affinity, scores(affinity, options, context), context)
