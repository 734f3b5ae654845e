"""The rounds of loopy belief propagation."""

import math

import numpy as np

from nearkin.arrays import Array
from nearkin.context import Context
from nearkin.kinds.mrf import MRF, InferenceProblem, Labeling
from nearkin_plugins.kernels.mrf import mrf_of
from nearkin_plugins.kernels.mrf.huge import hardening_huge_costs
from nearkin_plugins.kernels.mrf.incumbent import Incumbent
from nearkin_plugins.kernels.mrf.network import Network
from nearkin_plugins.kernels.mrf.passing import Passing, probabilities
from nearkin_plugins.kernels.mrf.structure import with_structure, without_structure
from nearkin_plugins.lbp import LBP, levels

_COARSE_ROUNDS = 6
_QUICK_WORK = 2e7


def _schedule(network: Network) -> tuple[Array, bool]:
    """Return an order of the nodes, and whether the graph is bipartite.

    The order is exact in one round on a forest, and goes by sides in other bipartite graphs.
    """
    model = network.model
    if min(model.grid_shape or [0]) > 1 and not model.factors:
        rows, columns = (np.arange(size) % 2 == 1 for size in model.shape)
        sides = (rows[:, None] ^ columns).ravel()
    elif network.walk.is_forest:
        return network.walk.order, True
    elif network.walk.is_bipartite:
        sides = (network.walk.depths & 1).astype(bool)
    else:
        return network.natural_order(), False
    return np.concatenate([np.flatnonzero(~sides), np.flatnonzero(sides)], dtype=np.int32), True


def _start_coarsely(passing: Passing, model: MRF, level_count: float, context: Context) -> bool:
    """Set a grid's messages from those of a grid of half the size, itself started so.

    Return whether that was done.
    """
    if level_count < 2 or not levels.can_halve(model) or context.expired:
        return False
    smaller = levels.halved(model)
    if context.expired:
        return False
    network = Network(smaller, context, passing.summing)
    coarse = Passing(network, _schedule(network)[0], summing=passing.summing, two_way=True)
    _start_coarsely(coarse, smaller, level_count - 1, context)
    with network.until_expiry(context):
        for _ in range(_COARSE_ROUNDS):
            coarse.sweep(False)
            coarse.sweep(True)
        levels.inherit(passing, coarse, context)
    return not context.expired


@hardening_huge_costs
def solve(problem: InferenceProblem, options: LBP, context: Context) -> Labeling:
    """Pass messages until the beliefs settle."""
    prepare = with_structure if options.messages == "efficient" else without_structure
    model, summing = prepare(mrf_of(problem)), problem.marginals
    network = Network(model, context, summing)
    order, is_bipartite = _schedule(network)
    damping = options.damping
    if damping is None:
        damping = 0 if is_bipartite else 0.5
    passing = Passing(network, order, summing=summing, damping=damping)
    level_count = options.levels or (1 if summing else math.inf)
    started = _start_coarsely(passing, model, level_count, context)

    most = problem.iterations
    if most is None:
        most = int(np.clip(2e9 // network.work, 100, 1000) if summing else 40)
    best = Incumbent(network)
    beliefs = network.unary if context.expired else network.unary.copy()
    done, residual = 0, math.inf
    with context.task("lbp", most) as task, network.until_expiry(context):
        while done < most and residual > options.tolerance and not context.expired:
            context.check()
            passing.sweep(False)
            _, change = passing.sweep(True, beliefs=beliefs)
            done, residual = done + 1, change if done else math.inf
            if options.decode == "best" and not summing:
                best.offer(passing.decode())
            task.advance()
    of_sites = network.of_sites(beliefs)
    best.offer(of_sites.argmin(axis=1))
    if options.decode == "best":
        # Messages that were never sent are not worth overrunning a time limit to read.
        late = context.expired and network.work > _QUICK_WORK and not started
        if (summing or not done) and not late:
            best.offer(passing.decode())
        best.make_feasible(of_sites, context)
    return Labeling(
        best.labels,
        bound=math.inf if best.hopeless else None,
        marginals=probabilities(of_sites) * (not best.hopeless) if summing else None,
        converged=residual <= options.tolerance,
        iterations=done,
        residual=residual,
        message_bytes=passing.messages.nbytes,
    )
