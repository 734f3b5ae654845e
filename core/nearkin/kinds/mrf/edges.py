"""Checks a model's edges, and adds up those that repeat."""

import numpy as np
from numpy.typing import ArrayLike

from nearkin.arrays import Array, as_array, as_numbers, require_memory
from nearkin.errors import InputError
from nearkin.kinds.mrf.costs import (
    Pairwise,
    RobustTruncated,
    Tables,
    Truncated,
    as_costs,
    weighted,
)


def as_edges(edges: ArrayLike, site_count: int) -> Array:
    """Return a private int32 (m, 2) copy, in which each edge joins two of the sites."""
    ends = as_array(edges, "edges", np.int64, ("m", 2))
    bad = (ends < 0) | (ends >= site_count) | (ends[:, :1] == ends[:, 1:])
    if bad.any():
        edge = np.argwhere(bad)[0, 0]
        raise InputError(
            f"edge {edge} is {tuple(ends[edge].tolist())}; wanted two different sites "
            f"from 0 to {site_count - 1}"
        )
    return ends.astype(np.int32)


def grid_edges(height: int, width: int) -> Array:
    """Return the edges of a 4-connected grid: the horizontal ones by rows, then the vertical."""
    sites = np.arange(height * width, dtype=np.int32).reshape(height, width)
    first = np.concatenate([sites[:, :-1].ravel(), sites[:-1].ravel()])
    second = np.concatenate([sites[:, 1:].ravel(), sites[1:].ravel()])
    return np.stack([first, second], axis=1)


def as_weights(weights: ArrayLike | None, name: str, shape: tuple[int, ...]) -> Array:
    """Return flat float64 weights, from None, one number or an array of the given shape."""
    given = as_numbers(1.0 if weights is None else weights, name)
    checked = as_array(given, name, np.float64, shape if given.ndim else ())
    return np.broadcast_to(checked, shape).ravel()


def as_pairwise(pairwise: Pairwise | ArrayLike, weights: Array, label_count: int) -> Pairwise:
    """Return costs that suit edges with these weights."""
    if not isinstance(pairwise, Pairwise):
        pairwise = Tables(as_costs(pairwise, "pairwise"))
    pairwise = pairwise.fitted(len(weights), label_count)
    if weights.min(initial=0) < 0:
        hard = np.isinf(pairwise.dense(label_count)).any(axis=(1, 2)) & (weights < 0)
        if hard.any():
            raise InputError(f"edge {hard.argmax()} has a negative weight on an infinite cost")
    return pairwise


def without_repeats(
    edges: Array, pairwise: Pairwise, weights: Array, label_count: int
) -> tuple[Array, Pairwise, Array]:
    """Return the same costs with one edge for each pair of sites, facing as its first did."""
    low, high = np.minimum(*edges.T), np.maximum(*edges.T)
    keys = low.astype(np.int64) << 32 | high
    if np.diff(np.sort(keys)).all():
        return edges, pairwise, weights
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    if isinstance(pairwise, Truncated):
        return edges[first], pairwise, np.bincount(group, weights)
    flipped = edges[:, 0] != edges[first[group], 0]
    if pairwise.shared:
        table = pairwise.dense(label_count)[0]
        if not flipped.any() or np.array_equal(table, table.T):
            return edges[first], pairwise, np.bincount(group, weights)
    copies = 3 + isinstance(pairwise, RobustTruncated)
    require_memory(8 * copies * len(edges) * label_count**2, "adding up the repeated edges")
    tables = weighted(weights[:, None, None], pairwise.dense(label_count))
    tables[flipped] = tables[flipped].transpose(0, 2, 1)
    sums = np.zeros((len(first), label_count, label_count))
    np.add.at(sums, group, tables)
    return edges[first], Tables(sums), np.ones(len(first))
