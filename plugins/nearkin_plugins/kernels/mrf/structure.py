"""Finds the structure in dense tables, so that they get fast messages too."""

import math

import numpy as np

from nearkin.arrays import Array
from nearkin.kinds.mrf import MRF, RobustTruncated, Tables, Truncated

# Lists beat vectorised tables only for enough labels, of which few enough are compatible.
_FEWEST_LABELS = 12
_MOST_LISTED = 0.25


def with_structure(model: MRF) -> MRF:
    """Return the same energy, with dense tables in a faster form wherever they have one."""
    if not isinstance(model.pairwise, Tables) or model.label_count < 2 or not len(model.edges):
        return model
    tables = model.pairwise.costs
    return _as_distances(model, tables) or _as_lists(model, tables) or model


def without_structure(model: MRF) -> MRF:
    """Return the same energy, with dense tables."""
    return model.replace(pairwise=Tables(model.pairwise.dense(model.label_count)))


def _as_distances(model: MRF, tables: Array) -> MRF | None:
    """Match each table to offset + step * min(|a - b| ** power, cap), with one power and cap."""
    if not np.isfinite(tables[:, 0]).all():
        return None
    offsets, steps = tables[:, 0, 0], tables[:, 0, 1] - tables[:, 0, 0]
    steepest = steps.argmax()
    if steps[steepest] <= 0 or (steps * model.weights).min() < 0:
        return None
    profile = (tables[steepest, 0] - offsets[steepest]) / steps[steepest]
    for power in (1, 2):
        shape = Truncated(1, max(profile[-1], 1), power)
        pattern = shape.dense(model.label_count)
        chunk = max(1, (1 << 16) // pattern.size)
        if all(
            _close(tables[part], offsets[part, None, None] + steps[part, None, None] * pattern)
            for part in (slice(start, start + chunk) for start in range(0, len(tables), chunk))
        ):
            unary, constant = model.unary, (model.weights * offsets).sum()
            if constant:
                unary = unary.astype(np.float64)
                unary[0] += constant
            return model.replace(unary=unary, pairwise=shape, weights=model.weights * steps)
    return None


def _close(found: Array, wanted: Array) -> bool:
    """Return whether two tables differ only by the last digits' rounding."""
    return bool((np.abs(found - wanted) <= 1e-15 * np.abs(wanted)).all())


def _as_lists(model: MRF, tables: Array) -> MRF | None:
    size = model.label_count
    if size < _FEWEST_LABELS:
        return None
    distinct = bool(np.isinf(np.diagonal(tables, axis1=1, axis2=2)).all())
    # In a flat table, each diagonal entry is followed by `size` others.
    others = tables.reshape(len(tables), -1)[:, :-1].reshape(-1, size - 1, size + 1)[..., 1:]
    constants = (others if distinct else tables).max(axis=(1, 2))
    if np.count_nonzero(tables < constants[:, None, None]) > _MOST_LISTED * tables.size:
        return None
    if len(tables) == 1:
        tables, constants = tables[0], constants[0]
    lists = RobustTruncated.from_tables(tables, constants, distinct)
    return model.replace(pairwise=lists.fitted(len(model.edges), size))


def with_plain_weights(model: MRF) -> MRF:
    """Return the same energy, in tables if a formula or a list would need a sign or an infinity."""
    costs = model.pairwise
    if isinstance(costs, Truncated) and costs.weight < 0:
        costs = Truncated(-costs.weight, costs.cap, costs.power)
        model = model.replace(pairwise=costs, weights=-model.weights)
    infinite = isinstance(costs, Truncated) and costs.weight == math.inf
    return without_structure(model) if infinite or model.weights.min(initial=0) < 0 else model
