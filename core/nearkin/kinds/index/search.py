"""Searching a snapshot: its structure and its added rows, by count or by radius."""

from collections.abc import Callable

import numpy as np

from nearkin.arrays import Array, require_memory
from nearkin.context import Context
from nearkin.dispatch import Selection
from nearkin.kinds.index.snapshot import Snapshot, exact_structure, run_searcher, search_exactly
from nearkin.kinds.index.structure import Neighbors, RadiusNeighbors, SearchProblem, Structure
from nearkin.kinds.index.vectors import as_like

Finder = Callable[[Array, int, float], Neighbors]

# Below this share of the rows, approximate searches lose neighbours and a scan is as fast.
_SPARSE_SHARE = 0.05
_RADIUS_SLOTS = 1 << 21


def finder(
    snapshot: Snapshot, searcher: Selection, allowed: Array | None, context: Context
) -> Finder:
    """Return the function from (queries, k, max_distance) to neighbours among ``allowed`` rows."""
    structure = snapshot.structure
    # Each part is a structure, its searcher if not the exact one, its mask, and its rows.
    parts: list[tuple[Structure, Selection | None, Array | None, Array | int]] = []
    chosen = None if allowed is None else np.count_nonzero(allowed)
    if allowed is not None and chosen is not None and chosen <= _SPARSE_SHARE * len(allowed):
        rows = np.flatnonzero(allowed)
        vectors = snapshot.vectors(rows)
        if vectors is not None:
            parts.append((exact_structure(vectors, structure, context), None, None, rows))
    if not parts:
        split = structure.count
        parts.append((structure, searcher, None if allowed is None else allowed[:split], 0))
        if snapshot.added is not None:
            mask = None if allowed is None else allowed[split:]
            parts.append((snapshot.added_structure, None, mask, split))

    def find(queries: Array, k: int, max_distance: float) -> Neighbors:
        require_memory(len(queries) * k * 28, f"{k:,} neighbours for {len(queries):,} queries")
        answers = []
        for part, method, mask, numbering in parts:
            if not part.count or not len(queries):
                continue
            given = queries
            if part.dtype != structure.dtype:
                given = as_like(queries, "queries", part.metric, part.dimension, part.dtype)
            problem = SearchProblem(part, given, min(k, part.count), max_distance, mask)
            distances, rows = (
                run_searcher(method, problem, context)
                if method
                else search_exactly(problem, context)
            )
            if not isinstance(numbering, int):
                rows = _renumbered(rows, numbering)
            elif numbering:
                rows = np.where(rows < 0, -1, rows + numbering)
            answers.append((distances, rows))
        distances, rows = merge_neighbors(answers, len(queries), k)
        wide = "float64" in (queries.dtype, structure.dtype, parts[-1][0].dtype)
        if snapshot.ids is not None and snapshot.rows:
            rows = _renumbered(rows, snapshot.ids)
        return Neighbors(distances.astype(np.float64 if wide else np.float32, copy=False), rows)

    return find


def _renumbered(rows: Array, numbers: Array) -> Array:
    return np.where(rows < 0, -1, numbers[rows])


def merge_neighbors(answers: list[tuple[Array, Array]], queries: int, k: int) -> Neighbors:
    """Return the best k of several (distances, rows), padded. Ties go to the earlier answer."""
    if len(answers) == 1 and answers[0][1].shape[1] == k:
        return Neighbors(*answers[0])
    missing = (queries, max(0, k - sum(rows.shape[1] for _, rows in answers)))
    distances = np.hstack([*(d for d, _ in answers), np.full(missing, np.inf, np.float32)])
    rows = np.hstack([*(r for _, r in answers), np.full(missing, -1, np.int64)])
    if len(answers) < 2:
        return Neighbors(distances, rows)
    order = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return Neighbors(np.take_along_axis(distances, order, 1), np.take_along_axis(rows, order, 1))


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
        stop = min(len(queries), start + max(1, min(_RADIUS_SLOTS // k, 256 + 8 * start)))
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
            pending, min(len(pending), len(pending) * k // _RADIUS_SLOTS + 1)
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
