"""Searching all the parts of a snapshot, by count or by radius."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Array, require_memory
from nearkin.context import Context
from nearkin.kinds.index.part import Engine, Ids
from nearkin.kinds.index.snapshot import Snapshot
from nearkin.kinds.index.structure import Neighbors, RadiusNeighbors, merge_neighbors
from nearkin.kinds.index.vectors import as_like

#: From (queries, k, max_distance) to neighbours.
Finder = Callable[[Array, int, float], Neighbors]

# Below this share of the rows, approximate searches lose neighbours and a scan is as fast.
_SPARSE_SHARE = 0.05
_SLOTS_AT_ONCE = 1 << 21


class _Source(NamedTuple):
    engine: Engine
    allowed: Array | None
    ids: Ids


def _sources(
    snapshot: Snapshot, main: Engine, allowed: Array | None, context: Context
) -> list[_Source]:
    sources, metric = [], main.structure.metric
    for part in snapshot.parts:
        mask, count = part.alive, part.count
        if allowed is not None and count:
            rows = part.rows_of(allowed)
            mask = np.zeros(part.ids.count, bool)
            mask[rows[rows >= 0]] = True
            count = int(np.count_nonzero(mask))
        if not count:
            continue
        if mask is not None and count <= _SPARSE_SHARE * len(mask):
            rows = np.flatnonzero(mask)
            if (vectors := snapshot.vectors(part, rows)) is not None:
                ids = Ids(count, 0, part.ids.at(rows))
                sources.append(_Source(Engine.exact(vectors, metric, context), None, ids))
                continue
        engine = main if part is snapshot.parts[0] else part.engine(metric)
        sources.append(_Source(engine, mask, part.ids))
    return sources


def _distance_type(snapshot: Snapshot, queries: Array) -> type[np.floating]:
    added = (part.vectors.dtype for part in snapshot.parts if part.vectors is not None)
    wide = any(dtype.itemsize == 8 for dtype in (queries.dtype, snapshot.dtype, *added))
    return np.float64 if wide else np.float32


def _find(
    snapshot: Snapshot,
    sources: list[_Source],
    context: Context,
    queries: Array,
    k: int,
    max_distance: float,
) -> Neighbors:
    require_memory(len(queries) * k * 28, f"{k:,} neighbours for {len(queries):,} queries")
    answers: list[tuple[Array, Array]] = []
    for engine, allowed, ids in sources if len(queries) else ():
        like, given = engine.structure, queries
        if like.dtype != snapshot.engine.structure.dtype:
            given = as_like(queries, "queries", like.metric, like.dimension, like.dtype)
        distances, rows = engine.search(given, k, max_distance, allowed, context)
        if len(queries) == 1:  # Added rows seldom beat the first k, and then need no merging.
            if answers and rows[0, 0] < 0:
                continue
            if rows.shape[1] == k:
                max_distance = min(max_distance, float(distances[0, -1]))
        answers.append((distances, ids.at(rows)))
    distances, found = merge_neighbors(answers, len(queries), k)
    return Neighbors(distances.astype(_distance_type(snapshot, queries), copy=False), found)


def finder(snapshot: Snapshot, main: Engine, allowed: Array | None, context: Context) -> Finder:
    """Return the search among the ``allowed`` ids, with ``main`` reading the structure."""
    return functools.partial(_find, snapshot, _sources(snapshot, main, allowed, context), context)


def nearest(
    snapshot: Snapshot, main: Engine, queries: Array, k: int, max_distance: float, context: Context
) -> Neighbors:
    """Return the k nearest of all rows, by a short way where there is nothing to merge."""
    part = snapshot.parts[0]
    plain = len(snapshot.parts) == 1 and part.alive is None and k <= part.ids.count
    if not plain or not 0 < len(queries) * k < _SLOTS_AT_ONCE:
        return finder(snapshot, main, None, context)(queries, k, max_distance)
    distances, rows = main.search(queries, k, max_distance, None, context)
    size = 8 if queries.itemsize == 8 or snapshot.dtype.itemsize == 8 else 4
    if distances.itemsize != size:
        distances = distances.astype(np.float64 if size == 8 else np.float32)
    return Neighbors(distances, part.ids.at(rows))


def within_radius(find: Finder, queries: Array, radius: float, most: int) -> RadiusNeighbors:
    """Return all neighbours within ``radius``, among ``most`` rows, from k-nearest searches.

    Each block of queries starts from a k that would have served most of the block before it. The
    queries that fill their k go again with more.
    """
    counts = np.zeros(len(queries) + 1, np.int64)
    empty = find(queries[:0], 1, radius)
    blocks = [(empty.distances.ravel(), empty.indices.ravel())]
    start, k, total = 0, 32, 0
    while start < len(queries):
        stop = min(len(queries), start + max(1, min(_SLOTS_AT_ONCE // k, 256 + 8 * start)))
        owners, distances, indices = _all_within(find, queries[start:stop], radius, k, most)
        counts[start + 1 : stop + 1] = np.bincount(owners, minlength=stop - start)
        blocks.append((distances, indices))
        total += len(owners)
        if stop >= len(queries) // 100:
            require_memory(total * 24 * len(queries) / stop, f"the result for radius {radius:g}")
        k = int(1.5 * np.quantile(counts[start + 1 : stop + 1], 0.95)) + 8
        start = stop
    distances, indices = (np.concatenate(column) for column in zip(*blocks))
    return RadiusNeighbors(np.cumsum(counts), distances, indices)


def _all_within(
    find: Finder, queries: Array, radius: float, k: int, most: int
) -> tuple[Array, ...]:
    """Return the query, distance and id of each result, ordered by query."""
    pieces = []
    pending = np.arange(len(queries))
    while len(pending):
        k = max(1, min(k, most))
        again = []
        for group in np.array_split(
            pending, min(len(pending), len(pending) * k // _SLOTS_AT_ONCE + 1)
        ):
            distances, indices = find(queries[group], k, radius)
            found = indices >= 0
            full = found[:, -1] & (k < most)
            found[full] = False
            pieces.append((np.repeat(group, found.sum(axis=1)), distances[found], indices[found]))
            again.append(group[full])
        pending = np.concatenate(again)
        k *= 8
    if len(pieces) == 1:
        return pieces[0]
    columns = [np.concatenate(column) for column in zip(*pieces)]
    order = np.argsort(columns[0], kind="stable")
    return tuple(column[order] for column in columns)
