"""Backtracking search of a kd-tree."""

import numpy as np
from numpy.typing import ArrayLike

import nearkin as nk
from nearkin.arrays import Array, aligned_empty, require_memory
from nearkin.kinds.index.vectors import as_like
from nearkin.options import convert
from nearkin_plugins.kdtree import LAYOUT, Backtracking, _kernels
from nearkin_plugins.kdtree.build import level_sizes
from nearkin_plugins.kernels.splitting import require_squarable

# Trees and queries of these sizes keep their squared distances within float32.
_SINGLE_RANGE = 1e-9, 1e15
_SORTED_AT_ONCE = 1 << 21
_CHUNK = 1 << 13
# Fewer queries than this are answered in the order given.
_UNSORTED = np.arange(128)
_DOUBLE, _ROW = map(np.dtype, ("float64", "int64"))


def _widened(array: Array, context: nk.Context) -> Array:
    require_memory(2 * array.nbytes, "the kd-tree in float64")
    wide = aligned_empty(array.shape, _DOUBLE)
    step = 1 + (1 << 20) // array[0].size
    context.map_chunks(lambda a, b: np.copyto(wide[a:b], array[a:b]), len(array), step)
    return wide


def _open(
    structure: nk.Structure, wide: bool, context: nk.Context
) -> "tuple[_kernels.Tree, float]":
    """Return the tree, in double precision if ``wide`` or if it must be, and its magnitude."""
    arrays = dict(structure.arrays)
    magnitude = float(np.abs(arrays["boxes"][-1]).max())
    fits = _SINGLE_RANGE[0] <= magnitude <= _SINGLE_RANGE[1]
    if arrays["points"].itemsize < 8 and (wide or not fits):
        arrays |= {name: _widened(arrays[name], context) for name in ("points", "boxes")}
    sizes = level_sizes(structure.count)
    tree = _kernels.Tree(arrays, sizes, structure.count, structure.metric == "l1")
    structure.cache[LAYOUT, wide] = tree, magnitude
    return tree, magnitude


def _prepare(
    structure: nk.Structure, queries: Array, context: nk.Context
) -> "tuple[_kernels.Tree, Array]":
    """Return the tree and the queries, in single precision if that will do, or else in double."""
    wide = queries.itemsize == 8
    tree, magnitude = structure.cache.get((LAYOUT, wide)) or _open(structure, wide, context)
    if queries.dtype is not tree.dtype:
        queries = queries.astype(tree.dtype, copy=False)
    largest = max(magnitude, tree.magnitude(queries))
    if largest > _SINGLE_RANGE[1] and queries.itemsize < 8:
        return _prepare(structure, queries.astype(_DOUBLE), context)
    require_squarable(largest)
    return tree, queries


def _visiting_order(
    tree: "_kernels.Tree", queries: Array, context: nk.Context
) -> tuple[Array, Array]:
    """Return the queries' numbers and leaves, in an order that keeps the tree in the cache."""
    leaves = np.empty(len(queries), np.int32)
    context.map_chunks(
        lambda start, stop: tree.locate(queries[start:stop], leaves[start:stop]),
        len(queries),
        1 << 15,
    )
    if 2 * np.count_nonzero(leaves[1:] == leaves[:-1]) > len(leaves):  # As from a scanner.
        return np.arange(len(leaves)), leaves
    cells = leaves >> max(int(leaves.max()).bit_length() - 16, 0)
    order = np.argsort(cells.astype(np.uint16), kind="stable")
    return order, leaves[order]


def _walk(
    problem: nk.SearchProblem, tolerance: float, visits: Array | None, context: nk.Context
) -> tuple[Array, Array]:
    structure = problem.structure
    tree, queries = _prepare(structure, problem.queries, context)
    shape = len(queries), problem.k
    distances, rows = np.empty(shape, queries.dtype), np.empty(shape, _ROW)

    def answer(order: Array, leaves: Array | None) -> None:
        while True:
            done = tree.search(problem, tolerance, queries, order, leaves, distances, rows, visits)
            if done == len(order):
                return
            context.check()
            order, leaves = order[done:], None if leaves is None else leaves[done:]

    def answer_sorted(first: int) -> None:
        order, leaves = _visiting_order(tree, queries[first : first + _SORTED_AT_ONCE], context)
        order += first
        context.map_chunks(
            lambda start, stop: answer(order[start:stop], leaves[start:stop]),
            len(order),
            _CHUNK,
            "searching",
        )

    if len(queries) <= len(_UNSORTED):
        answer(_UNSORTED[: len(queries)], None)
        return distances, rows
    with context.pool():
        for first in range(0, len(queries), _SORTED_AT_ONCE):
            answer_sorted(first)
    return distances, rows


def search(
    problem: nk.SearchProblem, options: Backtracking, context: nk.Context
) -> tuple[Array, Array]:
    """Return the distances and rows of each query's neighbours."""
    return _walk(problem, options.tolerance, None, context)


def count_visits(
    index: nk.Index,
    queries: ArrayLike,
    k: int = 10,
    *,
    threads: int | None = None,
    context: nk.Context | None = None,
) -> Array:
    """Count the points that a kd-tree measures to find each query's k nearest.

    The count is that of the tree as it was last built, under the index's default tolerance.

    Parameters
    ----------
    index
        Built by ``"kdtree"``.
    queries
        (n, dimension), or one vector.

    Returns
    -------
    numpy.ndarray
        (n,) int64.

    Examples
    --------
    >>> line = nk.build_index(np.arange(1000.0)[:, None], method="kdtree")
    >>> count_visits(line, [[5.2], [31.5]], k=2)
    array([32, 64])
    """
    structure = index.structure
    if structure.layout != LAYOUT:
        raise nk.InputError(f"index was built by {index.method!r}; wanted 'kdtree'")
    if convert(k, int, "k") < 1:
        raise nk.InputError(f"k is {k}; wanted 1 or more")
    array = as_like(queries, "queries", structure.metric, structure.dimension, structure.dtype)
    visits = np.zeros(len(array), np.int64)
    if len(array) and structure.count:
        problem = nk.SearchProblem(structure, array, min(k, structure.count))
        tolerance = index.searcher.get("tolerance", 0.0)
        _walk(problem, tolerance, visits, nk.Context.of(context, threads=threads))
    return visits
