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


def _schedule(network: Network) -> Array:
    """Return an order of the nodes: exact in one round on a forest, by sides if bipartite."""
    walk = network.walk
    if walk.is_forest:
        return walk.order
    if walk.is_bipartite:
        return np.argsort((walk.depths & 1).astype(bool), kind="stable").astype(np.int32)
    return network.natural_order()


def _start_coarsely(passing: Passing, model: MRF, level_count: float, context: Context) -> None:
    """Set a grid's messages from those of a grid of half the size, itself started so."""
    if level_count < 2 or not levels.can_halve(model) or context.expired:
        return
    smaller = levels.halved(model)
    network = Network(smaller, context, passing.summing)
    coarse = Passing(network, _schedule(network), summing=passing.summing, two_way=True)
    _start_coarsely(coarse, smaller, level_count - 1, context)
    for _ in range(_COARSE_ROUNDS):
        if context.expired:
            return
        coarse.sweep(False)
        coarse.sweep(True)
    levels.inherit(passing, coarse)


@hardening_huge_costs
def solve(problem: InferenceProblem, options: LBP, context: Context) -> Labeling:
    """Pass messages until the beliefs settle."""
    prepare = with_structure if options.messages == "efficient" else without_structure
    model, summing = prepare(mrf_of(problem)), problem.marginals
    network = Network(model, context, summing)
    damping = options.damping
    if damping is None:
        damping = 0 if network.walk.is_bipartite else 0.5
    passing = Passing(network, _schedule(network), summing=summing, damping=damping)
    _start_coarsely(passing, model, options.levels or (1 if summing else math.inf), context)

    most = problem.iterations
    if most is None:
        most = int(np.clip(2e9 // network.work, 100, 1000) if summing else 40)
    best, beliefs = Incumbent(network), network.unary.copy()
    done, residual = 0, math.inf
    with context.task("lbp", most) as task:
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
