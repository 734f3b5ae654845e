"""Finds a graph's short cycles, and numbers their edges."""

from collections.abc import Sequence

import numpy as np

from nearkin.arrays import Array, require_memory
from nearkin.errors import InputError
from nearkin.kinds.mrf import MRF

_HUB = 16


def _keys(a: Array, b: Array) -> Array:
    return np.asarray(np.minimum(a, b).astype(np.int64) << 32 | np.maximum(a, b))


def _wedges(edges: Array, rising: bool) -> tuple[Array, Array, Array]:
    """Return the paths (i, j, k) in which i is the least and, if ``rising``, j < k too."""
    arcs = np.sort(edges, axis=1)
    onward = arcs if rising else np.concatenate([arcs, arcs[:, ::-1]])
    keys = np.sort(onward[:, 0].astype(np.int64) << 32 | onward[:, 1])
    i, j = arcs[np.argsort(_keys(*arcs.T))].T.astype(np.int64)
    first = np.searchsorted(keys, j << 32 | i, "right")
    counts = np.searchsorted(keys, j + 1 << 32) - first
    require_memory(80 * counts.sum(), "finding the graph's cycles")
    places = np.arange(counts.sum()) + np.repeat(first - (np.cumsum(counts) - counts), counts)
    return np.repeat(i, counts), np.repeat(j, counts), keys[places] & 0xFFFFFFFF


def _triangles(edges: Array) -> Array:
    i, j, k = _wedges(edges, rising=True)
    return np.stack([i, j, k, np.full_like(i, -1)], axis=1)[np.isin(_keys(i, k), _keys(*edges.T))]


def _faces(edges: Array) -> Array:
    """Return cycles of four: of the paths between two sites, each with the next."""
    i, j, k = _wedges(edges, rising=False)
    order = np.argsort(_keys(i, k), kind="stable")
    i, j, k = i[order], j[order], k[order]
    at = np.flatnonzero(np.diff(_keys(i, k)) == 0)
    return np.stack([i[at], j[at], k[at], j[at + 1]], axis=1)


def _sides(regions: Array) -> tuple[Array, Array]:
    """Return a mask of the sides that exist, and the site at which each ends."""
    following = np.roll(regions, -1, axis=1)
    return regions >= 0, np.where(following < 0, regions[:, :1], following)


def _independent(regions: Array) -> Array:
    """Drop each cycle that brings no new edge, unless no edge is in over two, as on a surface."""
    present, following = _sides(regions)
    keys = _keys(regions, following)
    if np.unique(keys[present], return_counts=True)[1].max(initial=0) <= 2:
        return regions
    _, first = np.unique(keys[present], return_index=True)
    return regions[np.unique(np.nonzero(present)[0][first])]


def found(model: MRF, summing: bool) -> Array:
    """Return regions, (r, 4) sites with -1 last in a triple.

    Marginals suffer where regions overlap heavily, so for them only independent cycles are kept.
    """
    # With hubs numbered first, no path runs through one, so paths do not outnumber edges by far.
    degrees = np.bincount(model.edges.ravel(), minlength=len(model.unary))
    sites = np.argsort(np.where(degrees > _HUB, -degrees, 0), kind="stable")
    edges = np.argsort(sites)[model.edges]
    cycles = _triangles(edges)
    if summing or not len(cycles):
        cycles = _independent(cycles if len(cycles) else _faces(edges))
    return np.append(sites, -1)[cycles]


def given(regions: Sequence[Sequence[int]], site_count: int) -> Array:
    """Return a user's regions, checked, without repeats and in the same form."""
    rows = {}
    for number, region in enumerate(regions):
        inside = all(0 <= site < site_count for site in region)
        if not inside or len(region) not in (3, 4) or len(set(region)) < len(region):
            raise InputError(
                f"region {number} is {list(region)}; wanted three or four different sites "
                f"from 0 to {site_count - 1}"
            )
        rows[frozenset(region)] = [*region, -1][:4]
    return np.array(list(rows.values()), np.int64).reshape(-1, 4)


def numbered(regions: Array, edges: Array) -> tuple[Array, Array]:
    """Return the edges, with any that regions need added, and the half that starts each side."""
    present, following = _sides(regions)
    wanted = _keys(regions, following)[present]
    keys = _keys(*edges.T)
    missing = np.setdiff1d(wanted, keys)
    edges = np.concatenate([edges, np.stack([missing >> 32, missing & 0xFFFFFFFF], axis=1)])
    keys = np.concatenate([keys, missing])
    order = np.argsort(keys)
    numbers = order[np.searchsorted(keys[order], wanted)]
    cycles = np.full(regions.shape, -1)
    cycles[present] = 2 * numbers + (edges[numbers, 0] != regions[present])
    return edges.astype(np.int32), cycles


def slots_of(cycles: Array) -> tuple[Array, int]:
    """Return where each side's message is kept, and how many are.

    An edge's table is its own costs plus its messages, so the last of those need not be kept. That
    halves them where no edge has over two regions, as on a grid. Such a side has -1 if it is the
    edge's only one, else -2 minus the other's slot.
    """
    present = cycles >= 0
    _, first, group, counts = np.unique(
        cycles[present] >> 1, return_index=True, return_inverse=True, return_counts=True
    )
    sharing, leader = counts[group], first[group]
    kept = (sharing > 2) | ((sharing == 2) & (leader == np.arange(len(group))))
    places = np.cumsum(kept) - 1
    slots = np.full(cycles.shape, -1)
    slots[present] = np.where(kept, places, np.where(sharing == 1, -1, -2 - places[leader]))
    return slots, int(kept.sum())
