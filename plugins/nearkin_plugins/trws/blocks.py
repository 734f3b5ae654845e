"""Improves a small model's labelling by solving random blocks of low width exactly."""

import random

from nearkin.arrays import Array
from nearkin.context import Context
from nearkin.kinds.mrf import MRF
from nearkin_plugins.kernels.mrf import buckets
from nearkin_plugins.kernels.mrf.ordering import Interactions

_MOST_SITES = 1500
_MOST_TERMS = 12_000
_LARGEST_TABLE = 1 << 12
# How many blocks in a row may fail, and how many sites and terms all blocks may visit.
_PATIENCE = 6
_BUDGET = 40_000


def improved(model: MRF, labels: Array, bound: float, context: Context) -> Array:
    """Return labels whose energy is no higher."""
    terms = len(model.unary) + len(model.edges) + len(model.factors)
    if len(model.unary) > _MOST_SITES or terms > _MOST_TERMS or model.label_count > 64:
        return labels
    whole = buckets.Terms.of(model)
    interactions = Interactions(whole.sizes, whole.scopes)
    chance = random.Random(context.seed)
    energy, failures = model.energy(labels.reshape(model.shape)), 0
    for _ in range(_BUDGET // terms):
        if failures == _PATIENCE or context.expired or energy - bound <= 1e-12 * abs(bound):
            break
        order = interactions.block(_LARGEST_TABLE, chance)
        offer = buckets.minimize(whole.holding(labels, order), order, context)
        offered = model.energy(offer.reshape(model.shape))
        failures = 0 if offered < energy else failures + 1
        if offered <= energy:
            labels, energy = offer, offered
        if len(order) == len(whole.sizes):
            break
    return labels
