"""Backtracking search of a kd-tree."""

import numpy as np
from numpy.typing import ArrayLike

import nearkin as nk
from nearkin.arrays import Array
from nearkin.kinds.index.vectors import as_like
from nearkin.options import convert
from nearkin_plugins.kdtree import LAYOUT, Backtracking, _kernels
from nearkin_plugins.kdtree.build import level_sizes
from nearkin_plugins.kernels.splitting import require_squarable

# Trees and queries of these sizes keep their squared distances within float32.
_SINGLE_RANGE = 1e-9, 1e15
_SORTED_AT_ONCE = 1 << 21
_CHUNK = 1 << 12
# Fewer queries than this are answered in the order given.
_UNSORTED = np.arange(256)
_SINGLE, _DOUBLE, _ROW = map(np.dtype, ("float32", "float64", "int64"))


def _open(structure: nk.Structure, wide: bool) -> "tuple[_kernels.Tree, float]":
    """Return the tree, in double precision if ``wide`` or if it must be, and its magnitude."""
    arrays = structure.arrays
    magnitude = float(np.abs(arrays["boxes"][-1]).max())
    narrow = arrays["points"].itemsize < 8 and _SINGLE_RANGE[0] <= magnitude <= _SINGLE_RANGE[1]
    dtype = _SINGLE if narrow and not wide else _DOUBLE
    points, boxes = (arrays[name].astype(dtype, copy=False) for name in ("points", "boxes"))
    shape = level_sizes(structure.count), structure.count, structure.metric == "l1"
    tree = _kernels.Tree(points, boxes, arrays["rows"], arrays["first_rows"], *shape)
    structure.cache[LAYOUT, wide] = tree, magnitude
    return tree, magnitude


def _prepare(structure: nk.Structure, queries: Array) -> "tuple[_kernels.Tree, Array]":
    """Return the tree and the queries, in single precision if that will do, or else in double."""
    wide = queries.itemsize == 8
    tree, magnitude = structure.cache.get((LAYOUT, wide)) or _open(structure, wide)
    if queries.dtype is not tree.dtype:
        queries = queries.astype(tree.dtype, copy=False)
    largest = max(magnitude, tree.magnitude(queries))
    if largest > _SINGLE_RANGE[1] and queries.itemsize < 8:
        return _prepare(structure, queries.astype(_DOUBLE))
    require_squarable(largest)
    return tree, queries


def _visiting_order(structure: nk.Structure, queries: Array, context: nk.Context) -> Array:
    """Return the queries' numbers from the tree's left to its right, so that it stays in cache."""
    axes, cuts = structure.arrays["axes"], structure.arrays["cuts"]
    cells = np.empty(len(queries), np.uint16)
    context.map_chunks(
        lambda start, stop: _kernels.locate(axes, cuts, queries[start:stop], cells[start:stop]),
        len(queries),
        1 << 16,
    )
    return np.argsort(cells, kind="stable")


def _walk(
    problem: nk.SearchProblem, tolerance: float, visits: Array | None, context: nk.Context
) -> tuple[Array, Array]:
    structure = problem.structure
    tree, queries = _prepare(structure, problem.queries)
    shape = len(queries), problem.k
    distances, rows = np.empty(shape, queries.dtype), np.empty(shape, _ROW)

    def answer(order: Array) -> None:
        while True:
            done = tree.search(problem, tolerance, queries, order, distances, rows, visits)
            if done == len(order):
                return
            context.check()
            order = order[done:]

    if len(queries) <= len(_UNSORTED):
        answer(_UNSORTED[: len(queries)])
        return distances, rows
    for first in range(0, len(queries), _SORTED_AT_ONCE):
        order = _visiting_order(structure, queries[first : first + _SORTED_AT_ONCE], context)
        order += first
        context.map(answer, [order[at : at + _CHUNK] for at in range(0, len(order), _CHUNK)])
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
