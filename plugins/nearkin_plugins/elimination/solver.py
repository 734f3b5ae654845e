"""Decides how a model can be solved exactly, and at what cost; then solves it."""

import math
import random
import weakref

import numpy as np

from nearkin import registry
from nearkin.arrays import Array, require_memory
from nearkin.context import Context
from nearkin.errors import TooLargeError
from nearkin.kinds.mrf import MRF, InferenceProblem, Labeling, infer
from nearkin.method import NoOptions
from nearkin_plugins.kernels.mrf import buckets, mrf_of
from nearkin_plugins.kernels.mrf.network import Network
from nearkin_plugins.kernels.mrf.ordering import Interactions, Plan
from nearkin_plugins.kernels.mrf.passing import Passing, probabilities
from nearkin_plugins.kernels.mrf.structure import with_structure

LARGEST_TABLE = 1 << 26
# What "auto" finds cheap. A term costs as much as many entries, since Python handles it.
_CHEAP_ENTRIES = 1.2e8
_CHEAP_TERMS = 6000
_MOST_ATTEMPTS = 12

# What `suits` worked out, for `solve`.
_plans = weakref.WeakKeyDictionary[InferenceProblem, tuple[buckets.Terms, Plan]]()


def _is_forest(model: MRF) -> bool:
    links = len(model.edges) + sum(len(factor.sites) - 1 for factor in model.factors)
    if links >= max(len(model.unary), 1):
        return False
    shape_only = MRF(np.zeros((len(model.unary), 1), np.uint8))
    factors = tuple(f._replace(costs=np.zeros([1] * len(f.sites))) for f in model.factors)
    shape_only = shape_only.replace(
        edges=model.edges, weights=np.ones(len(model.edges)), factors=factors
    )
    return Network(shape_only, Context(threads=1)).walk.is_forest


def _is_too_wide(model: MRF) -> bool:
    """Return whether a grid, with all its labels live, is sure to need too large a table."""
    side = min(model.grid_shape or [0])
    return (
        side * math.log(model.label_count) > math.log(LARGEST_TABLE) and model.unary.max() < np.inf
    )


def _planned(problem: InferenceProblem) -> tuple[buckets.Terms, Plan]:
    """Return the best of a few orders, trying more while that costs less than it may save."""
    if problem in _plans:
        return _plans[problem]
    model = mrf_of(problem)
    terms = buckets.Terms.of(model)
    interactions, chance = Interactions(terms.sizes, terms.scopes), random.Random(0)
    plans = [interactions.following(terms.live, LARGEST_TABLE)]
    if model.grid_shape:
        by_columns = sorted(terms.live, key=lambda site: site % model.shape[1])
        plans.append(interactions.following(by_columns, LARGEST_TABLE))
    for attempt in range(_MOST_ATTEMPTS):
        entries = min(plan.entries for plan in plans)
        if min(entries, _CHEAP_ENTRIES) < 5000 * (attempt + 0.1) * len(terms.factors):
            break
        if attempt >= 2 and entries > 30 * _CHEAP_ENTRIES:
            break
        plans.append(interactions.least_fill(LARGEST_TABLE, chance))
    _plans[problem] = terms, min(plans, key=lambda plan: plan.entries)
    return _plans[problem]


def suits(problem: InferenceProblem) -> float:
    """Come first where an exact answer takes under about a second."""
    model = mrf_of(problem)
    if _is_forest(model):
        return 10
    terms = len(model.unary) + len(model.edges) + len(model.factors)
    if terms > _CHEAP_TERMS or _is_too_wide(model):
        return 0
    if len(model.edges) * model.label_count**2 > _CHEAP_ENTRIES / 16:
        return 0
    return 10 * (_planned(problem)[1].entries * (1 + 3 * problem.marginals) <= _CHEAP_ENTRIES)


def _sweep_forest(model: MRF, summing: bool, context: Context) -> Array:
    """Return the labels of least energy or, if summing, the marginals."""
    network = Network(model, context, summing)
    passing = Passing(network, network.walk.order, summing=summing)
    passing.sweep(True)
    if not summing:
        labels: Array = passing.decode()[: network.site_count].clip(max=model.label_counts - 1)
        return labels
    beliefs = network.unary.copy()
    passing.sweep(False, beliefs=beliefs)
    return probabilities(network.of_sites(beliefs))


def _proved_quickly(model: MRF, plan: Plan, context: Context) -> Array | None:
    """Return an optimum if a few rounds of TRW-S prove one, as they often do on real models."""
    if plan.entries < 1e6 or "trws" not in registry.current().entries("mrf_solvers"):
        return None
    found = infer(model, method="trws", polish=False, iterations=30, context=context)
    return found.labels.ravel() if found.feasible and found.bound == found.energy else None


def solve(problem: InferenceProblem, options: NoOptions, context: Context) -> Labeling:
    """Find the optimum and, if wanted, the marginals."""
    model, terms = mrf_of(problem), None
    labels: Array | None
    if _is_forest(model):
        structured = with_structure(model)
        labels = _sweep_forest(structured, False, context)
    else:
        terms, plan = (None, Plan([], math.inf)) if _is_too_wide(model) else _planned(problem)
        if terms is None or plan.entries == math.inf:
            raise TooLargeError(
                f"the model is too wide to solve exactly: it needs a table of over "
                f"{LARGEST_TABLE:,} entries; use trws, lbp or gbp"
            )
        require_memory((8 if problem.marginals else 1) * plan.entries, "exact inference")
        labels = _proved_quickly(model, plan, context)
        if labels is None:
            labels = buckets.minimize(terms, plan.order, context)
    energy = model.energy(labels.reshape(model.shape))
    if not problem.marginals:
        return Labeling(labels, bound=energy)

    marginals = np.zeros(model.unary.shape)
    if energy < math.inf and terms is None:
        marginals = _sweep_forest(structured, True, context)
    elif energy < math.inf and terms is not None:
        marginals[np.arange(len(labels)), labels] = 1
        for site, odds in buckets.marginalize(terms, plan.order, context):
            marginals[site, terms.live[site]] = odds
    return Labeling(labels, bound=energy, marginals=marginals)
