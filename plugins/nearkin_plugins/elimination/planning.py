"""Decides how a model can be solved exactly, and at what cost."""

import math
import random
import weakref

import numpy as np

from nearkin.context import Context
from nearkin.kinds.mrf import MRF, InferenceProblem
from nearkin_plugins.elimination import has_few_terms, may_be_forest
from nearkin_plugins.kernels.mrf import buckets, mrf_of
from nearkin_plugins.kernels.mrf.network import Network
from nearkin_plugins.kernels.mrf.ordering import Interactions, Plan

LARGEST_TABLE = 1 << 26
# What "auto" finds cheap.
_CHEAP_ENTRIES = 1.2e8
_MOST_ATTEMPTS = 12

# What `is_cheap` worked out, for `solve`.
_plans = weakref.WeakKeyDictionary[InferenceProblem, tuple[buckets.Terms, Plan]]()


def is_forest(model: MRF) -> bool:
    """Return whether the model has no cycle."""
    if not may_be_forest(model):
        return False
    shape_only = MRF(np.zeros((len(model.unary), 1), np.uint8))
    factors = tuple(f._replace(costs=np.zeros([1] * len(f.sites))) for f in model.factors)
    shape_only = shape_only.replace(
        edges=model.edges, weights=np.ones(len(model.edges)), factors=factors
    )
    return Network(shape_only, Context(threads=1)).walk.is_forest


def is_too_wide(model: MRF) -> bool:
    """Return whether a grid, with all its labels live, is sure to need too large a table."""
    side = min(model.grid_shape or [0])
    return (
        side * math.log(model.label_count) > math.log(LARGEST_TABLE) and model.unary.max() < np.inf
    )


def planned(problem: InferenceProblem) -> tuple[buckets.Terms, Plan]:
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


def is_cheap(problem: InferenceProblem) -> bool:
    """Return whether an exact answer takes under about a second."""
    model = mrf_of(problem)
    if is_forest(model):
        return True
    if not has_few_terms(model) or is_too_wide(model):
        return False
    if len(model.edges) * model.label_count**2 > _CHEAP_ENTRIES / 16:
        return False
    return planned(problem)[1].entries * (1 + 3 * problem.marginals) <= _CHEAP_ENTRIES
