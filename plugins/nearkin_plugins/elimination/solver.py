"""Solves a model exactly, in the way that was planned."""

import math

import numpy as np

from nearkin import registry
from nearkin.arrays import Array, require_memory
from nearkin.context import Context
from nearkin.errors import TooLargeError
from nearkin.kinds.mrf import MRF, InferenceProblem, Labeling, infer
from nearkin.method import NoOptions
from nearkin_plugins.elimination.planning import LARGEST_TABLE, is_forest, is_too_wide, planned
from nearkin_plugins.kernels.mrf import buckets, mrf_of
from nearkin_plugins.kernels.mrf.network import Network
from nearkin_plugins.kernels.mrf.ordering import Plan
from nearkin_plugins.kernels.mrf.passing import Passing, probabilities
from nearkin_plugins.kernels.mrf.structure import with_structure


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
    if is_forest(model):
        structured = with_structure(model)
        labels = _sweep_forest(structured, False, context)
    else:
        terms, plan = (None, Plan([], math.inf)) if is_too_wide(model) else planned(problem)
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
