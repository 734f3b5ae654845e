"""The rounds of GBP, on a whole model or on each of its pieces."""

import math

import numpy as np

from nearkin.arrays import Array
from nearkin.context import Context
from nearkin.errors import InputError
from nearkin.kinds.mrf import InferenceProblem, Labeling
from nearkin_plugins.gbp import GBP, regions, split
from nearkin_plugins.gbp.state import State
from nearkin_plugins.kernels.mrf import mrf_of
from nearkin_plugins.kernels.mrf.huge import hardening_huge_costs
from nearkin_plugins.kernels.mrf.incumbent import Incumbent
from nearkin_plugins.kernels.mrf.network import Network
from nearkin_plugins.kernels.mrf.passing import probabilities
from nearkin_plugins.kernels.mrf.structure import with_structure

_ROUNDS, _ROUNDS_FOR_MARGINALS = 50, 500


def _run(
    network: Network,
    found: Array,
    problem: InferenceProblem,
    options: GBP,
    context: Context,
    cutoff: float = math.inf,
) -> Labeling:
    """Pass messages until they settle, or the bound reaches the best energy or the cutoff."""
    state, best = State(network, found, options, problem.marginals, context), Incumbent(network)
    most = problem.iterations
    if most is None:
        most = _ROUNDS_FOR_MARGINALS if problem.marginals else _ROUNDS
    done, residual, beliefs = 0, math.inf, state.beliefs[:, : network.label_count]
    calmest = math.inf
    with context.task("gbp" if cutoff == math.inf else None, most) as task:
        while True:
            best.offer(state.passing.decode())
            best.offer(beliefs.argmin(axis=1))
            goal = min(best.energy, cutoff)
            proved = state.bound >= goal or math.isclose(state.bound, goal, rel_tol=1e-12)
            if proved or residual <= options.tolerance or done == most or context.expired:
                break
            context.check()
            done, residual = done + 1, state.advance()
            # Where sums never settle, they tend to drift far off. The calmest round is safer.
            if problem.marginals and residual <= calmest:
                calmest, beliefs = residual, state.beliefs[:, : network.label_count].copy()
            task.advance()
    if not proved:
        best.make_feasible(beliefs, context)
    bound = math.inf if best.hopeless else min(state.bound, best.energy)
    return Labeling(
        best.labels,
        best.energy,
        bound=bound if bound > -math.inf else None,
        marginals=probabilities(beliefs) * (not best.hopeless) if problem.marginals else None,
        converged=proved or residual <= options.tolerance,
        iterations=done,
        residual=residual,
        message_bytes=state.message_bytes,
    )


def _run_in_pieces(
    network: Network,
    root: int,
    found: Array,
    problem: InferenceProblem,
    options: GBP,
    context: Context,
) -> Labeling:
    best = Labeling(np.zeros(network.site_count, np.int32), math.inf)
    bound, converged, rounds, message_bytes = math.inf, True, 0, 0
    for piece in split.pieces(network, root):
        context.check()
        if context.expired and best.feasible:
            bound, converged = -math.inf, False
            break
        if piece.floor >= best.energy:
            continue
        result = _run(Network(piece.model, context), found, problem, options, context, best.energy)
        if result.energy < best.energy:
            best = Labeling(
                piece.labels[np.arange(network.site_count), result.labels], result.energy
            )
        bound = min(bound, piece.floor if result.bound is None else result.bound)
        converged &= result.converged
        rounds = max(rounds, result.iterations or 0)
        message_bytes = max(message_bytes, result.message_bytes or 0)
    return best.replace(
        bound=min(bound, best.energy) if bound > -math.inf else None,
        converged=converged,
        iterations=rounds,
        message_bytes=message_bytes,
    )


@hardening_huge_costs
def solve(problem: InferenceProblem, options: GBP, context: Context) -> Labeling:
    """Find labels, or marginals."""
    if problem.marginals and options.updates == "dual":
        raise InputError("dual updates give no marginals; use updates='parent-to-child'")
    model, efficient = mrf_of(problem), options.messages == "efficient"
    network = Network(with_structure(model) if efficient else model, context)
    if options.regions is None:
        found = regions.found(model, problem.marginals)
    else:
        found = regions.given(options.regions, len(model.unary))
    splitting = efficient and options.split and not problem.marginals
    if splitting and (root := split.root_of(network)) is not None:
        return _run_in_pieces(network, root, found, problem, options, context)
    return _run(network, found, problem, options, context)
