"""Costs such as 1e9 or 1e30, which stand for hard constraints.

Messages that cancel such a cost lose all other digits, and decoding may pay one where a search
would not. So a solver first gets the model with infinities in their place.
"""

import functools
import math
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from nearkin.arrays import Array
from nearkin.context import Context
from nearkin.kinds.mrf import MRF, InferenceProblem, Labeling, RobustTruncated, Tables, Truncated
from nearkin.kinds.mrf.costs import weighted
from nearkin_plugins.kernels.mrf import mrf_of

Options = TypeVar("Options")
Solver = Callable[[InferenceProblem, Options, Context], Labeling]

HUGE = 1e8
_STIFF = 1e10


def _listed(model: MRF) -> dict[str, Array]:
    """Return the arrays of pairwise costs, before their weights."""
    if isinstance(model.pairwise, RobustTruncated):
        return {"costs": model.pairwise.costs, "constants": model.pairwise.constants}
    return {"costs": model.pairwise.costs} if isinstance(model.pairwise, Tables) else {}


def _steps(model: MRF, distance: int) -> Array:
    """Return what each edge of a truncated distance costs at 1, or at -1 for the furthest."""
    if not isinstance(model.pairwise, Truncated) or model.label_count == 1:
        return np.zeros(0)
    return weighted(model.weights, model.pairwise.profile(model.label_count)[distance])


def _holds_huge(costs: Array) -> bool:
    if costs.dtype.kind != "f" and costs.itemsize < 4:
        return False
    highest = costs.max(initial=0)
    return bool(
        highest >= HUGE and (highest < np.inf or ((costs >= HUGE) & (costs < np.inf)).any())
    )


def _has_gap(model: MRF) -> bool:
    """Return whether there are huge costs, each well above what all the others can come to."""
    tables = [model.unary, *(factor.costs for factor in model.factors), *_listed(model).values()]
    steps = _steps(model, 1)
    if not any(map(_holds_huge, [*tables, steps])) or model.weights.min(initial=0) < 0:
        return False
    weights = model.weights[model.weights > 0] if _listed(model) else np.ones(1)
    ordinary = [*(costs[costs < HUGE] for costs in tables), _steps(model, -1)[steps < HUGE]]
    largest = max(np.abs(costs, dtype=float).max(initial=1) for costs in ordinary)
    least = min(c[c >= HUGE].astype(float).min(initial=np.inf) for c in [*tables, steps])
    terms = len(model.unary) + len(model.edges) + len(model.factors)
    return bool(4 * terms * largest * weights.max(initial=1) < least * weights.min(initial=1))


def _hardened(model: MRF) -> MRF:
    """Return the model with infinities for its huge costs."""

    def hard(costs: Array) -> Array:
        return np.where(costs >= HUGE, np.inf, costs)

    pairwise = model.pairwise.replace(**{k: hard(v) for k, v in _listed(model).items()})
    steps = _steps(model, 1)
    if _holds_huge(steps):
        if (steps[steps != 0] >= HUGE).all():
            pairwise = pairwise.replace(weight=math.inf)
        else:
            # A formula cannot be infinite on some edges alone. Lowering them keeps a bound true.
            lowered = model.weights * (_STIFF / steps.clip(_STIFF))
            model = model.replace(weights=lowered)
    factors = tuple(factor._replace(costs=hard(factor.costs)) for factor in model.factors)
    return model.replace(unary=hard(model.unary), pairwise=pairwise, factors=factors)


def hardening_huge_costs(solve: Solver[Options]) -> Solver[Options]:
    """Wrap a solver, so that it pays a huge cost only if it finds no way round them all."""

    @functools.wraps(solve)
    def run(problem: InferenceProblem, options: Options, context: Context) -> Labeling:
        model = mrf_of(problem)
        if not _has_gap(model):
            return solve(problem, options, context)
        hard = _hardened(model)
        found = solve(problem.replace(model=hard), options, context)
        if hard.energy(found.labels.reshape(model.shape)) < math.inf:
            return found
        return solve(problem, options, context)

    return run
