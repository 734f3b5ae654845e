"""Backtracking search of a kd-tree."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

import nearkin as nk
from nearkin.arrays import Array
from nearkin.kinds.index.vectors import as_like
from nearkin.options import convert
from nearkin_plugins.kdtree import LAYOUT, Backtracking, _kernels
from nearkin_plugins.kdtree.build import level_sizes

# Trees and queries of these sizes keep their squared distances within range.
_SINGLE_RANGE = 1e-9, 1e15
_DOUBLE_RANGE = 1e-140, 1e150
_SORTED_AT_ONCE = 1 << 21
_CHUNK = 1 << 12


class _Tree(NamedTuple):
    """What the kernel reads, in its order."""

    points: Array
    boxes: Array
    rows: Array
    first_rows: Array
    sizes: Array


def _magnitude(array: Array) -> float:
    return max(-float(array.min()), float(array.max()))


def _tree(structure: nk.Structure, queries: Array) -> _Tree:
    """Return the tree in single precision if that will do for these queries, or else in double."""
    arrays, cache = structure.arrays, structure.cache
    if "magnitude" not in cache:
        cache["magnitude"] = _magnitude(arrays["boxes"][-1])
    own = cache["magnitude"]
    largest = max(own, _magnitude(queries))
    if largest > _DOUBLE_RANGE[1] or 0 < largest < _DOUBLE_RANGE[0]:
        raise nk.InputError(
            f"the largest coordinate is {largest:g}; a kd-tree wants it from "
            f"{_DOUBLE_RANGE[0]:g} to {_DOUBLE_RANGE[1]:g}, so scale the points"
        )
    narrow = queries.itemsize < 8 and arrays["points"].itemsize < 8
    fits = _SINGLE_RANGE[0] <= own and largest <= _SINGLE_RANGE[1]
    dtype = np.float32 if narrow and fits else np.float64
    if dtype not in cache:
        points, boxes = (arrays[name].astype(dtype, copy=False) for name in ("points", "boxes"))
        sizes = np.array(level_sizes(structure.count), np.int64)
        cache[dtype] = _Tree(points, boxes, arrays["rows"], arrays["first_rows"], sizes)
    tree: _Tree = cache[dtype]
    return tree


def _visiting_order(structure: nk.Structure, queries: Array, context: nk.Context) -> Array:
    """Return the queries' numbers from the tree's left to its right, so that it stays in cache."""
    if len(queries) < 256:
        return np.arange(len(queries))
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
    structure, k = problem.structure, problem.k
    tree = _tree(structure, problem.queries)
    queries = problem.queries.astype(tree.points.dtype, copy=False)
    distances = np.empty((len(queries), k), queries.dtype)
    rows = np.empty((len(queries), k), np.int64)
    rules = structure.metric == "l1", problem.max_distance, tolerance, problem.allowed

    def answer(order: Array) -> None:
        scratch = np.empty(k)
        while len(order):
            context.check()
            done = _kernels.search(*tree, *rules, queries, order, scratch, distances, rows, visits)
            order = order[done:]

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
